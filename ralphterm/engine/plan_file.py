"""The plan on disk, and the ticks that a run adds to it."""

from pathlib import Path

from ralphterm.engine.custody.site import Site
from ralphterm.files import write_user_file
from ralphterm.plan.load import read_plan
from ralphterm.plan.model import Plan, TasksBy
from ralphterm.plan.tick import match_task, tick
from ralphterm.vcs.objects import Entry


class PlanFile:
    def __init__(
        self, site: Site, name: str, plan: Plan, tasks_by: TasksBy | None, entry: Entry | None
    ) -> None:
        self.path, self.name, self.plan, self.tasks_by = site.root / name, name, plan, tasks_by
        # None for a plan that is not committed: git ignores it, or it is outside the repository.
        self.entry = entry
        # Whether git stores other bytes than are on disk, as it does with line ends.
        self.is_converted = site.objects.content(entry) != plan.text.encode()
        self.text = plan.text
        self._ticked: list[str] = []

    def with_tick(self, task_id: str) -> str:
        return tick(self.plan, [*self._ticked, task_id])

    def tick(self, task_id: str, title: str, scratch: Path) -> None:
        ticked = self.with_tick(task_id)
        if self.path.exists() and self.path.read_bytes() == self.text.encode():
            write_user_file(self.path, ticked.encode(), scratch)
        else:
            tick_as_it_stands(self.path, task_id, title, self.tasks_by, scratch)
        self.text = ticked
        self._ticked.append(task_id)


def tick_as_it_stands(path: Path, task_id: str, title: str, tasks_by: TasksBy | None, scratch: Path) -> None:
    """Tick a plan that someone may have edited since it was read."""
    if path.exists():
        plan = read_plan(path, tasks_by)
        if (task := match_task(plan, task_id, title)) and task.pending:
            write_user_file(path, tick(plan, [task.id]).encode(), scratch)
