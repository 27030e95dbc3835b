"""The forms in which a commit message is offered to the hooks, from the fullest to the plainest."""

from collections.abc import Iterator
from typing import NamedTuple

from ralphterm.git.convention import Convention
from ralphterm.run.commit_message.body import wrapped
from ralphterm.run.commit_message.subject import Change, write_subject

_SHORT_SUBJECT = 50


class Form(NamedTuple):
    """One way to write a message in a convention."""

    convention: Convention
    has_account: bool = True
    has_proposal: bool = True
    # Whether the changed files may choose the prefix and the scope.
    has_paths: bool = True
    # In the place of the one that fits the change.
    prefix: str | None = None

    def with_rules(self, **rules: object) -> "Form":
        return self._replace(convention=self.convention._replace(**rules))  # type: ignore[arg-type]

    def write(self, change: Change) -> str | None:
        """Return the message without ralphterm's trailers, or None if it cannot be written in this form."""
        convention = self.convention
        if not self.has_proposal:
            change = change._replace(proposal="")
        if not self.has_paths:
            change = change._replace(paths=())
        subject = write_subject(convention, change, self.prefix)
        # A `commit_message` of several lines has its own body.
        if subject is None or "\n" in subject:
            return subject
        body = change.body if self.has_account else ""
        if convention.needs_body and not body:
            body = f"This is task {change.task_id} of {change.plan}."
        return f"{subject}\n\n{wrapped(body, convention.longest_body_line)}".rstrip()


def forms_of(convention: Convention) -> Iterator[Form]:
    """Yield the fullest form, then ever plainer ones, then those for a hook that wants something more."""
    yield (form := Form(convention))
    yield (form := form._replace(has_account=False))
    if convention.scope == "fitting":
        yield (form := form.with_rules(scope="never"))
    if convention.case != "all-lower":
        yield form.with_rules(case="lower")
    yield (form := form._replace(has_proposal=False))
    short = form.with_rules(longest_subject=min(convention.longest_subject, _SHORT_SUBJECT))
    yield short
    # As it was tried before any agent started, when there were no changed files.
    yield form._replace(has_paths=False)
    yield short._replace(has_paths=False)
    yield form.with_rules(case="all-lower")
    yield short.with_rules(case="all-lower")
    for each in (form, short):
        yield each.with_rules(case="capital")
        if convention.kind == "type":
            usual = () if convention.has_fixed_prefixes else ("feat", "chore", "fix")
            yield from (each._replace(prefix=prefix) for prefix in (*convention.prefixes[:1], *usual))
            yield each.with_rules(scope="always")
        yield each._replace(has_account=True).with_rules(needs_body=True)
