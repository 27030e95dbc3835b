"""The unfinished work that earlier runs left, matched to the plan as it is now."""

from collections.abc import Callable

from ralphterm.engine.custody.ownership import task_paths
from ralphterm.engine.custody.site import Site
from ralphterm.engine.custody.unfinished import give_back, is_vacant
from ralphterm.engine.origin import STAGES
from ralphterm.engine.workspaces import lanes
from ralphterm.engine.workspaces.standing import parked
from ralphterm.plan.model import Task
from ralphterm.records.work import Work
from ralphterm.text import listing
from ralphterm.words import is_label


class Backlog:
    def __init__(
        self,
        site: Site,
        name: str,
        task_of: Callable[[Work], Task | None],
        was_called: Callable[[str], bool] = lambda _: False,
    ) -> None:
        self._site, self._name = site, name
        self.by_task: dict[str, Work] = {}
        self._others: list[Work] = []
        for work in site.store.unfinished():
            work.plan = name if was_called(work.plan) else work.plan
            task = task_of(work) if work.plan == name else None
            if work.plan not in (name, STAGES):
                self._take_plan_from(work)
                self._others.append(work)
            elif task and task.pending and task.id not in self.by_task:
                work.task_id, work.title, work.text = task.id, task.title, task.text
                self.by_task[task.id] = work
            elif not (task or is_label(work.plan)) and not (work.lane or work.is_empty):
                # Left where it is, rejected work could make another task's validation pass.
                work.is_orphan = True
                self._others.append(work)
            else:
                self._release(work)

    @property
    def everything(self) -> list[Work]:
        return [*self.by_task.values(), *self._others]

    def release_orphans(self, no_commit: bool) -> None:
        """Once the run's tasks are through. If one still has the working tree, a later run does it."""
        site = self._site
        orphans = [work for work in self._others if work.is_orphan and work.is_settled]
        for work in orphans if site.checkout.exists else ():
            give_back(site, [work], no_commit)
            if work.is_in_checkout or is_vacant(site):
                self._release(work)
                self._others.remove(work)

    def _take_plan_from(self, work: Work) -> None:
        """A plan that is being run must not be set aside, though it may have been taken for a task's file."""
        objects = self._site.objects
        if work.is_in_checkout and self._name in task_paths(objects, work):
            work.before = objects.take_from(work.before, work.after, {self._name})
            work.candidate = objects.take_from(work.candidate, work.base, {self._name})
            self._site.store.write(work)

    def _release(self, work: Work) -> None:
        site, is_in_checkout = self._site, work.is_in_checkout
        if work.lane:
            lanes.take_work_from(site, work)
            # The point shows `after`, which lacks what the user did in that worktree.
            work = parked(work, work.head)
        if not work.is_empty and work.plan == self._name:
            point = site.save_point(f"Task {work.task_id} left the plan unfinished", work)
            gone = (
                "belongs to another branch" if is_label(work.plan) else "is now ticked or gone from the plan"
            )
            fate = "is yours, and is saved" if is_in_checkout else "is not in the working tree, but is saved"
            site.warn(f"Task {work.task_id} was unfinished, and {gone}. Its work {fate} as {point}.")
            edited = site.objects.changes(work.base, work.candidate).keys() & set(work.joined)
            if edited and not is_in_checkout:
                site.warn(
                    f"Your edits to {listing(edited)} had joined it, and are saved with it. "
                    f"`git restore --source {point} -- PATH` takes a file from there."
                )
        site.store.delete(Work, work.key)
