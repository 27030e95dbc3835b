"""The unfinished work that earlier runs left, matched to the plan as it is now."""

from collections.abc import Callable

from ralphterm.engine.custody.site import Site
from ralphterm.engine.origin import STAGES
from ralphterm.engine.workspaces import lanes
from ralphterm.plan.model import Task
from ralphterm.records.work import Work
from ralphterm.words import is_label


class Backlog:
    def __init__(self, site: Site, name: str, open_task_of: Callable[[Work], Task | None]) -> None:
        self.by_task: dict[str, Work] = {}
        self._of_other_plans: list[Work] = []
        for work in site.store.unfinished():
            if work.plan not in (name, STAGES):
                self._of_other_plans.append(work)
                continue
            task = open_task_of(work) if work.plan == name else None
            if task and task.id not in self.by_task:
                work.task_id, work.title, work.text = task.id, task.title, task.text
                self.by_task[task.id] = work
                continue
            if work.lane:
                lanes.take_work_from(site, work)
            if not work.is_empty and work.plan == name:
                point = site.save_point(f"Task {work.task_id} left the plan unfinished", work)
                gone = (
                    "belongs to another branch" if is_label(name) else "is now ticked or gone from the plan"
                )
                site.warn(
                    f"Task {work.task_id} was unfinished, and {gone}. "
                    f"Its work is yours, and is saved as {point}."
                )
            site.store.delete(Work, work.key)

    @property
    def everything(self) -> list[Work]:
        return [*self.by_task.values(), *self._of_other_plans]
