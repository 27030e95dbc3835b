"""Reviews all that a branch has changed, and has the findings fixed."""

from ralphterm.errors import Refusal
from ralphterm.git.checkout import Checkout
from ralphterm.git.refs import branch_base
from ralphterm.git.status import Status
from ralphterm.run.ad_hoc import Fixes, files_unseen_by_stage, stage, unlisted_task
from ralphterm.run.commit_message.search import try_commit_message
from ralphterm.run.config import RunConfig
from ralphterm.run.context import RunContext
from ralphterm.run.gates.review import review
from ralphterm.run.request import RunRequest
from ralphterm.run.task_source import FIXES, TaskSource
from ralphterm.run.workflow import Workflow
from ralphterm.state.task import Feedback
from ralphterm.text import listing
from ralphterm.workspace.failures import GateFailed

_FIX = unlisted_task(
    "fixes",
    "Fix what the branch's review found",
    "Put right what the review of the whole branch found, and change nothing else.",
)


class BranchReview(Workflow):
    """The workflow of `ralphterm review`."""

    def __init__(self, request: RunRequest, caller: Checkout, base: str | None, fix: bool) -> None:
        self.config = config = RunConfig(request, caller, writes=fix)
        config.require_reviewer("`ralphterm review`")
        self._fix = fix
        workspace = config.workspace
        tip = workspace.tip() if workspace else "HEAD"
        if not tip:
            raise Refusal("That workspace has no branch to review.", "`ralphterm workspace list` shows them.")
        self._since = config.base_commit = branch_base(caller, tip, base, request.env)
        config.settle(["implementer", "reviewer"] if fix else ["reviewer"])

    async def execute(self, run: RunContext) -> None:
        if self._fix:
            await run.prepare_workspace()
        status = run.target.status()
        run.start(TaskSource(FIXES, "fix"), status)
        await review_branch(run, self._since, self._fix, status)
        run.guidance.end()


async def review_branch(run: RunContext, since: str, fix: bool, status: Status | None = None) -> None:
    """Review the changes after `since`, and with `fix` have the findings fixed. Raise unless they pass.

    `status` is the target's, if that was just read.
    """
    fixes = Fixes(run, _FIX)
    fixes.since = since
    if fix:
        with run.taking_tasks_from(fixes):
            await try_commit_message(run, fixes.task)
    unfinished = [
        work
        for work in run.target.store.unfinished()
        if work.plan == FIXES and work.task_id == _FIX.id and fixes.claim(work)
    ]
    # The review of a fix is one of the whole branch, so none has to come before fixes that are under way.
    if fix and any(not work.is_empty or work.progress.replies for work in unfinished):
        await fixes.execute(run)
        return
    try:
        await _review_once(run, since, status)
    except GateFailed as failure:
        if failure.budget != "review":
            raise
        if not fix:
            failure.remedy = (
                "The findings are above and in the records. `review --fix` has an agent fix them."
            )
            failure.can_continue = False
            raise
        reason = "The branch as a whole failed its review."
        fixes.feedback = Feedback(gate="review", reason=reason, detail=failure.detail)
        await fixes.execute(run)


async def _review_once(run: RunContext, since: str, status: Status | None) -> None:
    target = run.target
    # A pass must not rest on uncommitted work, unless the run commits nothing.
    tree = target.base_tree() if run.settings.no_commit else target.head_tree()
    if target.objects.tree_of(since) == tree:
        target.warn(f"Nothing has changed since {since[:12]}, so there is nothing to review.")
        return
    if uncommitted := files_unseen_by_stage(run, tree, status):
        target.warn(f"Uncommitted changes are not reviewed: {listing(uncommitted)}.")
    if accepted := target.objects.changes(target.head_tree(), tree).keys() - {run.source.name}:
        target.warn(
            "The review includes work that was accepted under --no-commit, and is uncommitted: "
            f"{listing(accepted)}."
        )
    task = unlisted_task("review", "The review of the branch")
    async with stage(run, task, since, tree) as attempt:
        await review(attempt)
