"""The unfinished work that earlier runs left, matched to the plan as it is now."""

from ralphterm.engine.custody.site import Site
from ralphterm.engine.plan_file import PlanFile
from ralphterm.engine.workspaces import lanes
from ralphterm.plan.tick import match_task
from ralphterm.records.state import Work


class Backlog:
    def __init__(self, site: Site, plan_file: PlanFile) -> None:
        self.by_task: dict[str, Work] = {}
        self._of_other_plans: list[Work] = []
        for work in site.store.unfinished():
            if work.plan != plan_file.name:
                self._of_other_plans.append(work)
                continue
            task = match_task(plan_file.plan, work.task_id, work.title, work.text)
            if task and task.pending and task.id not in self.by_task:
                work.task_id, work.title, work.text = task.id, task.title, task.text
                self.by_task[task.id] = work
                continue
            if work.lane:
                lanes.take_work_from(site, work)
            if not work.is_empty:
                point = site.save_point(f"Task {work.task_id} left the plan unfinished", work)
                site.warn(
                    f"Task {work.task_id} was unfinished, and is now ticked or gone from the plan. "
                    f"Its work is yours, and is saved as {point}."
                )
            site.store.delete(Work, work.key)

    @property
    def everything(self) -> list[Work]:
        return [*self.by_task.values(), *self._of_other_plans]
