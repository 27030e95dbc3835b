"""Takes a plan's tasks through the pipeline, one after another, in one working tree."""

import asyncio

from ralphterm.engine.attempt import carry_out
from ralphterm.engine.context import Run
from ralphterm.engine.custody import unfinished
from ralphterm.engine.custody.keeper import Terms
from ralphterm.engine.custody.site import Site
from ralphterm.engine.failure import GateFailed
from ralphterm.errors import Held, Interrupted, RalphtermError
from ralphterm.events import Notice, TaskEnded, TaskStatus
from ralphterm.plan.model import Task
from ralphterm.plan.tick import match_task
from ralphterm.records.state import Work
from ralphterm.text import listing


class TaskList:
    def __init__(self, run: Run, site: Site, terms: Terms) -> None:
        self._run, self._site, self._terms = run, site, terms
        self._no_commit = run.settings.no_commit
        self._unfinished: dict[str, Work] = {}
        self._of_other_plans: list[Work] = []
        self._parked_now: list[Work] = []
        self.current: Work | None = None

    async def carry_out(self, tasks: list[Task]) -> None:
        await asyncio.to_thread(self._find_unfinished)
        tasks = in_dependency_order(tasks, self._run.plan_file.plan.tasks)
        if self._run.settings.verify_only:
            begun = [
                task for task in tasks if task.id in self._unfinished and not self._unfinished[task.id].parked
            ]
            tasks = (begun or tasks)[:1]
        try:
            for task in tasks:
                self._run.supervisor.check_interrupt()
                await self._carry_out(task)
        finally:
            await asyncio.to_thread(self._leave_in_order)

    async def _carry_out(self, task: Task) -> None:
        try:
            if task.checkpoint and self._run.settings.task != task.id and task.id not in self._unfinished:
                raise Held(
                    f"Task {task.id} is a checkpoint, which waits for a person.",
                    f"To let it go ahead, run it alone by adding --task {task.id}.",
                )
            self.current = await asyncio.to_thread(self._bring_in, task)
            await carry_out(self._run, self._site, self._terms, self.current, task)
            self.current = None
        except Interrupted:
            raise
        except RalphtermError as error:
            blocked = isinstance(error, GateFailed) and error.blocked
            status: TaskStatus = "held" if isinstance(error, Held) else "blocked" if blocked else "failed"
            self._run.records.emit(TaskEnded(task_id=task.id, status=status, reason=error.cause))
            if error.cause[0].islower():
                error.cause = (
                    f"Task {task.id} {'stopped' if blocked else 'failed'}: {error.cause.rstrip('.')}."
                )
            raise

    def _find_unfinished(self) -> None:
        plan_file = self._run.plan_file
        for work in self._site.store.unfinished():
            if work.plan != plan_file.name:
                self._of_other_plans.append(work)
            elif (
                (task := match_task(plan_file.plan, work.task_id, work.title))
                and task.pending
                and task.id not in self._unfinished
            ):
                work.task_id, work.title = task.id, task.title
                self._unfinished[task.id] = work
            else:
                if not work.is_empty:
                    point = self._site.save_point(f"Task {work.task_id} left the plan unfinished", work)
                    self._site.warn(
                        f"Task {work.task_id} was unfinished, and is now ticked or gone from the "
                        f"plan. Its work is yours, and is saved as {point}."
                    )
                self._site.store.delete(Work, work.key)

    def _bring_in(self, task: Task) -> Work:
        site, work = self._site, self._unfinished.pop(task.id, None)
        for other in (*self._unfinished.values(), *self._of_other_plans):
            if not other.parked and not other.is_empty and unfinished.park(site, other, self._no_commit):
                self._parked_now.append(other)
        if not work:
            return unfinished.begin(site, self._run.plan_file.name, task.id, task.title, self._no_commit)
        left_as = work.model_copy()
        unfinished.resume(site, work, self._no_commit)
        if (
            self._run.settings.verify_only
            and left_as.is_empty
            and unfinished.take_over_edits(site, work, left_as)
        ):
            self._say(f"Task {task.id} had no work of its own, so what you changed since is taken for it.")
        if not work.is_empty:
            self._say(
                f"Task {task.id} carries on from its work in "
                f"{listing(site.objects.changes(work.base, work.candidate))}."
            )
        return work

    def _leave_in_order(self) -> None:
        site, work = self._site, self.current
        if not site.checkout.exists or (work and not work.is_settled):
            return
        if work and not work.is_empty:
            site.save_point(f"Task {work.task_id} as the run left it", work)
        elif parked := [other for other in self._parked_now if other.parked]:
            unfinished.unpark(site, parked[0], self._no_commit, with_conflicts=False)

    def _say(self, text: str) -> None:
        self._site.notify(Notice(level="info", text=text))


def in_dependency_order(wanted: list[Task], everything: tuple[Task, ...]) -> list[Task]:
    """The plan's order, except that a task waits for a later one that it depends on."""
    by_id, ordered, seen = {task.id: task for task in everything}, [], set()
    stack = [(task, False) for task in reversed(everything)]
    while stack:
        task, ready = stack.pop()
        if ready:
            ordered.append(task)
        elif task.id not in seen:
            seen.add(task.id)
            stack += [(task, True), *((by_id[other], False) for other in reversed(task.depends_on))]
    ids = {task.id for task in wanted}
    return [task for task in ordered if task.id in ids]
