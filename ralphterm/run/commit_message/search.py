"""Finds a commit message that the repository's hooks accept: once before any agent starts, and on landing."""

import os
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from ralphterm.agents.public_text import clean_issue_text
from ralphterm.errors import Refusal
from ralphterm.git.convention import (
    CONVENTIONAL,
    DEFAULT,
    STANDARD_TYPES,
    TITLE_ALONE,
    WITH_TICKET,
    Convention,
    asks_for_conventional,
    convention_of,
    corrected,
    read_subjects,
)
from ralphterm.plan.model import Task
from ralphterm.process.log_file import length_of_output
from ralphterm.process.terminal import needs_terminal
from ralphterm.run.attempt import Attempt
from ralphterm.run.commit_message.body import account_of, proposed_subject
from ralphterm.run.commit_message.forms import Form, forms_of
from ralphterm.run.commit_message.subject import Change
from ralphterm.run.context import RunContext
from ralphterm.state.left_steps import left_step_trailers
from ralphterm.state.task import TaskState
from ralphterm.text import one_line
from ralphterm.threads import blocking
from ralphterm.workspace.copies.working_copy import WorkingCopy
from ralphterm.workspace.failures import TaskFailed

_PREPARE = "prepare-commit-msg"
# Each with its arguments after the message's file.
_HOOKS = {_PREPARE: ("message",), "commit-msg": ()}
_MOST_TRIES = 40
# Prompt libraries exit as on Ctrl-C when their input ends.
_QUESTION_ABORTED = 130
_SAMPLE_BODY = "This message is only tried, and is not committed."


class _Refused(NamedTuple):
    """A hook's refusal of a message."""

    hook: str
    failure: str
    output: str
    log: Path
    subject: str
    # The hook was ended, as by a time-out, so it would take no other message either.
    is_final: bool

    @property
    def cause(self) -> str:
        said = f" It said: {one_line(self.output, 400)}" if self.output else ""
        return f"the {self.hook} hook {self.failure} on the message `{self.subject}`.{said}"


class _Accepted(NamedTuple):
    form: Form
    # As the hooks left it.
    message: bytes


def commit_convention(run: RunContext) -> Convention:
    """Return the convention that the run's commits follow: the setting's, the history's or the hooks'."""
    if run.convention is None:
        target = run.target
        if layout := run.settings.commit_message:
            run.convention = Convention(layout)
        elif run.settings.no_commit:
            run.convention = DEFAULT
        else:
            scripts = "\n".join(map(target.hooks.script, _hooks_of(run)))
            by_hooks = CONVENTIONAL if asks_for_conventional(scripts) else DEFAULT
            run.convention = convention_of(read_subjects(target.git)) or by_hooks
    return run.convention


def convention_for_prompt(run: RunContext) -> str:
    """Describe the subject that the implementer is to propose. Return "" if the convention needs none."""
    convention = commit_convention(run)
    if convention.kind in (None, "ticket"):
        return ""
    prefixes, scopes = convention.prefixes, convention.scopes
    if convention.kind == "type":
        has_scope = convention.scope == "always" or (bool(scopes) and convention.scope == "fitting")
        form = "type(scope): what it does" if has_scope else "type: what it does"
        prefixes = prefixes if convention.has_fixed_prefixes else (*prefixes, *STANDARD_TYPES)
        sentences = [f"Its form is `{form}`.", f"Types: {', '.join(dict.fromkeys(prefixes))}."]
        if has_scope and scopes:
            sentences.append(f"Scopes: {', '.join(scopes[:30])}.")
    else:
        sentences = [f"Prefixes in use: {', '.join(prefixes[:30])}."]
    sentences.append(f"Keep it to {convention.longest_subject} characters.")
    if convention.examples:
        sentences.append(f"Examples: {' | '.join(convention.examples)}")
    return one_line(" ".join(sentences), 2000)


async def try_commit_message(run: RunContext, task: Task) -> None:
    """Settle the convention by offering the task's message to the hooks, in a copy. Refuse if none fits.

    It does so once in a run, and only where there is a message hook.
    """
    if run.has_tried_message or not _hooks_of(run):
        return
    run.agents.check()
    target, copies = run.target, run.copies
    base = await blocking(target.base_tree)
    head = await blocking(target.base_commit, base)
    # A task goes back to the copy that it was kept in.
    copy = await copies.acquire(next(iter(copies.former_names), None))
    try:
        work = TaskState.new(run.source.name, task, head, base)
        tree = await blocking(lambda: target.objects.edit(base, run.source.ticks(work)))
        search = _Search(run, copy, run.records.folder, lambda _: copies.show(copy, head, tree, tree))
        outcome = await search.offer(_change(run, task)._replace(body=_SAMPLE_BODY))
    finally:
        await copies.release(copy)
    if isinstance(outcome, _Refused):
        raise Refusal(f"No commit could be made, since {outcome.cause}", _remedy(outcome))
    convention, prefix = outcome.form.convention, outcome.form.prefix
    if convention.scope == "never":
        # The scope may not have been the fault, and landing leaves it out again if it is.
        convention = convention._replace(scope="fitting")
    if prefix:
        convention = convention._replace(prefixes=tuple(dict.fromkeys((prefix, *convention.prefixes))))
    run.convention, run.has_tried_message = convention, True


async def commit_message(attempt: Attempt, reply_key: str = "") -> str:
    """Return the task's commit message, after the repository's hooks have checked or changed it.

    `reply_key` names the reply that describes the work. If the hooks refuse every form, the task stops, and
    keeps the gates that it has passed.
    """
    run, target, work = attempt.run, attempt.target, attempt.work
    change = _change(run, attempt.task)._replace(
        paths=[path for path in attempt.changes if path != work.plan]
    )
    if reply := work.progress.replies.get(reply_key):
        # Again, since the reply may be from a run that did not know a secret.
        asides = [(word, run.secrets.redact(remark)) for word, remark in reply.asides]
        reply = reply.model_copy(update={"text": run.secrets.redact(reply.text), "asides": asides})
        proposal, body = proposed_subject(reply), account_of(reply, run.copies.recipe.folder)
        if run.config.is_from_issue:
            proposal, body = clean_issue_text(proposal), clean_issue_text(body)
        change = change._replace(proposal=proposal, body=body)
    trailers = [*_trailers(run, change), *left_step_trailers(work)]
    if not _hooks_of(run):
        convention = await blocking(commit_convention, run)
        text = Form(convention).write(change) or Form(DEFAULT).write(change) or ""
        return run.secrets.redact(_with_trailers(text, trailers))

    copy = await attempt.own_copy()
    tree = await blocking(lambda: target.objects.edit(work.candidate, run.source.ticks(work)))

    async def before_hook(name: str) -> None:
        await attempt.lay_out(copy, tree, staged=tree)
        attempt.announce(name, attempt.folder / f"{name}.log")

    with attempt.gate("commit"):
        outcome = await _Search(run, copy, attempt.folder, before_hook).offer(change)
        if isinstance(outcome, _Refused):
            remedy = f"{_remedy(outcome)} The task is not implemented or reviewed again."
            raise TaskFailed(outcome.cause, outcome.output, remedy)
    options = [
        "--no-divider",
        "--if-exists=replace",
        *(f"--trailer={each}" for each in _trailers(run, change)),
    ]
    # There is one of these for each step.
    options += ["--if-exists=addIfDifferent", *(f"--trailer={each}" for each in left_step_trailers(work))]
    text = await blocking(target.git, "interpret-trailers", *options, stdin=outcome.message)
    return run.secrets.redact(text) + "\n"


class _Search:
    """Offers the forms of a message to the hooks in one copy, with their output in the folder `logs`."""

    def __init__(
        self, run: RunContext, copy: WorkingCopy, logs: Path, before_hook: Callable[[str], Awaitable[None]]
    ) -> None:
        self._run, self._copy, self._logs, self._before_hook = run, copy, logs, before_hook
        self._tried: set[str] = set()

    async def offer(self, change: Change) -> _Accepted | _Refused:
        """Return the first form that the hooks accept, or else their first refusal."""
        conventions = [await blocking(commit_convention, self._run)]
        is_free = not self._run.settings.commit_message
        if is_free and (not self._run.has_tried_message or conventions[0].kind == "ticket"):
            conventions += [DEFAULT, CONVENTIONAL, TITLE_ALONE, *WITH_TICKET]
        waiting = deque((each, form) for each in conventions for form in forms_of(each))
        refusals: list[_Refused] = []
        while waiting and len(refusals) < _MOST_TRIES:
            convention, form = waiting.popleft()
            outcome = await self._try(form, change)
            if isinstance(outcome, _Accepted):
                # It may have been the subject that was refused, and not the body.
                fuller = await self._try(form._replace(has_account=True), change)
                return fuller if isinstance(fuller, _Accepted) else outcome
            if outcome:
                if outcome.is_final:
                    return outcome
                refusals.append(outcome)
                wants_type = is_free and not convention.kind and asks_for_conventional(outcome.output)
                better = corrected(CONVENTIONAL if wants_type else convention, outcome.output)
                if better != convention:
                    waiting.extendleft((better, each) for each in reversed(list(forms_of(better))))
        return refusals[0]

    async def _try(self, form: Form, change: Change) -> _Accepted | _Refused | None:
        """Run the hooks on one form. Return None if that gives no message that is yet to be tried."""
        run, text = self._run, form.write(change)
        if text is None or text in self._tried:
            return None
        self._tried.add(text)
        # Where git puts it, since some hooks look there and not at their argument.
        file = self._copy.root / ".git/COMMIT_EDITMSG"
        message = run.secrets.redact(_with_trailers(text, _trailers(run, change))).encode(errors="replace")
        for name in _hooks_of(run):
            await self._before_hook(name)
            file.unlink(missing_ok=True)
            file.write_bytes(message)
            log, subject = self._logs / f"{name}.log", text.partition("\n")[0]
            start = length_of_output(log)
            result = await run.run_hook(
                self._copy, name, [str(file), *_HOOKS[name]], log, f"{name}: {subject}"
            )
            output = _without_echo(_output_since(log, start), message)
            if file.is_symlink():
                # It could lead to a file that the sandbox hides from the hook.
                file.unlink()
                file.write_bytes(message)
            if not result.failure:
                message = file.read_bytes()
            elif name == _PREPARE and (result.exit_code == _QUESTION_ABORTED or needs_terminal(output)):
                run.skipped_hooks.add(name)
                run.target.warn(f"The {name} hook needs a terminal to ask a person, so it is left out.")
            else:
                return _Refused(name, result.failure, output, log, subject, is_final=result.exit_code < 0)
        return _Accepted(form, message)


def _hooks_of(run: RunContext) -> list[str]:
    if run.settings.no_commit:
        return []
    return [name for name in _HOOKS if run.target.hooks.has(name) and name not in run.skipped_hooks]


def _change(run: RunContext, task: Task) -> Change:
    # Redacted first, since a secret that is cut short or put in lower case would not be found.
    redact, summary = run.secrets.redact, run.records.summary
    title = redact(task.title)
    if run.config.is_from_issue:
        title = clean_issue_text(title) or f"Task {task.id}"
    return Change(
        one_line(redact(task.id)),
        one_line(title, 500),
        one_line(redact(summary.plan)),
        summary.branch or "",
    )


def _trailers(run: RunContext, change: Change) -> list[str]:
    return [f"Ralphterm-Task: {change.task_id}", f"Ralphterm-Run: {run.id}"]


def _with_trailers(text: str, trailers: Sequence[str]) -> str:
    return "\n".join([text, "", *trailers, ""])


def _output_since(log: Path, start: int) -> str:
    """Return what the last hook printed, without the log's own lines before and after it."""
    with log.open("rb") as file:
        file.seek(-min(length_of_output(log) - start, 8000), os.SEEK_END)
        return "\n".join(file.read().decode(errors="replace").splitlines()[1:-1]).strip()


def _without_echo(output: str, message: bytes) -> str:
    """Return the output without the lines that repeat the message, which would crowd out the reason."""
    echoed = {line.strip() for line in message.decode(errors="replace").splitlines()}
    return "\n".join(line for line in output.splitlines() if line.strip() not in echoed)


def _remedy(refused: _Refused) -> str:
    return (
        f"Every form that was tried is in {refused.log}. Set `commit_message` in .ralphterm.toml to one that "
        "the hook accepts, or correct the hook."
    )
