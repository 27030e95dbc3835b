"""With one job, every task is done in the run's own checkout."""

from ralphterm.engine.context import Run
from ralphterm.engine.custody import unfinished
from ralphterm.engine.custody.by_hand import require_committed, resume_with_fix
from ralphterm.engine.custody.keeper import Post, Terms
from ralphterm.engine.queueing.places import Delivery
from ralphterm.engine.scheduling.backlog import Backlog
from ralphterm.plan.model import Task
from ralphterm.records.work import Work
from ralphterm.text import listing
from ralphterm.threads import blocking


class InPlace:
    capacity = 1

    def __init__(self, run: Run, terms: Terms, backlog: Backlog) -> None:
        self._run, self._site, self._terms, self._backlog = run, run.target, terms, backlog
        self._no_commit = run.settings.no_commit
        self._set_aside: list[Work] = []

    def head(self) -> str:
        return self._site.head.read().commit

    async def occupy(self, task: Task, base: str) -> Post:
        work = await blocking(self._bring_in, task)
        if self._run.settings.verify_only:
            await blocking(require_committed, self._site, work, self._no_commit)
        return Post(self._site, work, self._terms)

    def move(self, post: Post, base: str, with_conflicts: bool) -> bool:
        """Nothing is ever queued ahead, and the work follows HEAD by being in its working tree."""
        return True

    def as_commit(self, post: Post) -> str:
        return post.work.head

    def delivery(self, post: Post) -> Delivery:
        return Delivery(post.work.head, post.work.staged, None)

    def vacate(self, post: Post, keep: bool) -> None:
        work = post.work
        if not (work.is_accepted or work.is_empty) and work.is_settled and self._site.checkout.exists:
            self._site.save_point(f"Task {work.task_id} as the run left it", work, is_routine=True)

    def close(self) -> None:
        unfinished.give_back(self._site, self._set_aside, self._no_commit)

    def _bring_in(self, task: Task) -> Work:
        site, work = self._site, self._backlog.by_task.pop(task.id, None)
        if parked := unfinished.set_aside(site, self._backlog.everything, self._no_commit):
            self._set_aside += parked
            site.guard.accept_changes(self._terms.guarded, site.inside)
        if not work:
            work = unfinished.begin(site, self._run.origin.name, task, self._no_commit)
            self._run.origin.brief(work, is_new=True)
            return work
        self._run.origin.brief(work, is_new=False)
        if not self._run.settings.verify_only:
            unfinished.resume(site, work, self._no_commit)
        elif edits := resume_with_fix(site, work, self._no_commit):
            site.say(
                f"What you changed since task {task.id} stopped is taken as part of it: {listing(edits)}."
            )
        return work
