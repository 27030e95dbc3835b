"""The options. None means "not given", so that a variable or a config file can speak."""

from typing import Annotated

from typer import Argument, Option

from ralphterm.cli import completion

Plan = Annotated[
    str,
    Argument(
        metavar="PLAN",
        help="A path, or a unique name in docs/plans/.",
        show_default=False,
        autocompletion=completion.plans,
    ),
]
Line = Annotated[int, Argument(metavar="LINE", help="A line of the plan, counted from 1.")]
Json = Annotated[
    bool | None, Option("--json/--no-json", help="Print one JSON document, and nothing else on stdout.")
]
TasksBy = Annotated[
    str | None,
    Option(metavar="heading|box", help="What counts as a task, if the plan can be read both ways."),
]

Agent = Annotated[
    str | None,
    Option(metavar="NAME", help="The implementer: a built-in agent (default claude) or a profile."),
]
AgentCommand = Annotated[
    str | None, Option(metavar="CMD", help="Any program as the implementer. Its stdin is the prompt.")
]
Model = Annotated[str | None, Option(metavar="M", help="The built-in implementer's model.")]
ReviewAgent = Annotated[
    list[str] | None,
    Option(metavar="NAME", help="A built-in reviewer or a profile. Repeatable; all must pass."),
]
ReviewCommand = Annotated[
    list[str] | None, Option(metavar="CMD", help="Any program as a reviewer. Repeatable.")
]
ReviewModel = Annotated[str | None, Option(metavar="M", help="The built-in reviewers' model.")]
RequireReview = Annotated[bool | None, Option(help="Refuse to start without a reviewer.")]
MaxReviewRetries = Annotated[
    str | None, Option(metavar="N", help="New attempts after a failed review (default 1).")
]
MaxFixRetries = Annotated[
    str | None, Option(metavar="N", help="New attempts after a failure before review (default 1).")
]
Validate = Annotated[
    list[str] | None,
    Option(metavar="CMD", help="A validation command, after the plan's and the config's. Repeatable."),
]
Timeout = Annotated[
    str | None, Option(metavar="D", help="The limit for each agent call and each command (default 60m).")
]
IdleTimeout = Annotated[
    str | None, Option(metavar="D", help="How long one of them may print nothing (default 15m).")
]

MaxWait = Annotated[
    str | None, Option(metavar="D", help="How long to wait out a rate limit or outage (default 6h).")
]
MaxTime = Annotated[str | None, Option(metavar="D", help="Hold the run after this long.")]
MaxCost = Annotated[
    str | None, Option(metavar="USD", help="Hold the run once agents have reported this cost.")
]
MaxTokens = Annotated[
    str | None, Option(metavar="N", help="Hold the run once agents have reported this many tokens.")
]
Jobs = Annotated[str | None, Option(metavar="N", help="The most agent calls at one time (default 1).")]
NoSpeculate = Annotated[
    bool | None,
    Option("--no-speculate/--speculate", help="Start no task before those that it depends on are accepted."),
]
Hold = Annotated[
    str | None, Option(metavar="off|ask|always", help="When a plan must be approved first (default ask).")
]
Edits = Annotated[
    str | None, Option(metavar="auto|review", help="With review, each task's diff waits for sign-off.")
]
Planner = Annotated[
    str | None,
    Option(metavar="NAME", help="The planner: a built-in agent or a profile (default: the implementer)."),
]
Judge = Annotated[
    str | None,
    Option(metavar="NAME", help="The judge: a built-in agent or a profile (default: the first reviewer)."),
]
WorkspaceId = Annotated[
    str | None,
    Option(
        metavar="ID",
        help="Run in a worktree of its own, on the branch ralphterm/ID.",
        autocompletion=completion.workspace_ids_to_run_in,
    ),
]
DryRun = Annotated[bool | None, Option(help="Show what would happen, and change nothing.")]
NoCommit = Annotated[
    bool | None, Option("--no-commit/--commit", help="Tick accepted tasks and leave their work uncommitted.")
]
Task = Annotated[str | None, Option(metavar="ID", help="Run only this task.")]
Skip = Annotated[
    list[str] | None, Option(metavar="ID", help="Leave this task open and go on with the rest. Repeatable.")
]
VerifyOnly = Annotated[
    bool | None, Option(help="Run the gates on the current task's work as it stands, with no implementer.")
]
Note = Annotated[str | None, Option(metavar="TEXT", help="Guidance for this run's prompts.")]
Junit = Annotated[str | None, Option(metavar="FILE", help="Write JUnit XML, with a test case per task.")]
FinalReview = Annotated[
    bool | None,
    Option(help="After the last task, review all of the plan's work together, and fix what is found."),
]
Archive = Annotated[bool | None, Option(help="Move the finished plan into completed/ beside it.")]
