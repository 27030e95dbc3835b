"""`ralphterm plan import`."""

from typing import Annotated, Any

import typer

from ralphterm.cli import options
from ralphterm.cli.invocation import Invocation
from ralphterm.cli.options import with_agent_options
from ralphterm.cli.plan import offer_review
from ralphterm.cli.plan_session import PlanSession
from ralphterm.errors import Refusal
from ralphterm.features.plan_import.importer import Importer
from ralphterm.features.plan_review.planner import save_draft

Sources = Annotated[
    list[str] | None,
    typer.Argument(metavar="SOURCE", help="A file, a tool's folder, '#123', or an issue's URL."),
]
Labels = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="Take the open issues with this label. If repeated, with all of them."),
]
Tag = Annotated[
    str | None, typer.Option(metavar="NAME", help="The Task Master tag to take (default: the current one).")
]


@with_agent_options
def import_(
    flags: dict[str, Any],
    sources: Sources = None,
    label: Labels = None,
    tag: Tag = None,
    json: options.Json = None,
) -> int:
    """Write a draft in docs/plans/ from another tool's tasks, any document, or GitHub issues."""
    session = PlanSession(Invocation.current(), flags | {"json": json})
    arguments, labels = sources or [], label or []
    if not arguments and not labels:
        raise Refusal(
            "There is nothing to import.",
            "Name a file, an issue or a --label. Put '#123' in quotes, or the shell takes it for a comment.",
        )
    if not all(map(str.strip, labels)):
        raise Refusal("The label is empty.", "Give --label the name of one.")
    caller, settings = session.caller, session.settings
    cwd, env = session.invocation.cwd, session.invocation.env
    importer = Importer(caller, settings, cwd, env, session.screen.notice, lambda: session.planner)
    draft = importer.draft(arguments, labels, tag)
    plan_review = save_draft(caller, settings, draft.subject, draft.text, draft.request)
    return offer_review(session, plan_review, "Drafted")
