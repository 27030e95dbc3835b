"""With several jobs, tasks are done in worktrees that are prepared once and reused."""

import asyncio
import os
from collections.abc import Callable
from contextlib import AsyncExitStack, ExitStack

from ralphterm.engine.context import Run
from ralphterm.engine.custody import unfinished
from ralphterm.engine.custody.keeper import Keeper, Post, Terms
from ralphterm.engine.custody.site import Site
from ralphterm.engine.custody.stashes import drop_stashes_of_pool
from ralphterm.engine.failure import TaskFailed
from ralphterm.engine.plan_file import PlanFile
from ralphterm.engine.queueing.places import Delivery
from ralphterm.engine.scheduling.backlog import Backlog
from ralphterm.engine.scheduling.lane import Lane
from ralphterm.engine.workspaces import lanes
from ralphterm.engine.workspaces.preparation import prepare_workspace
from ralphterm.engine.workspaces.redirection import warn_of_installs_from_lanes
from ralphterm.engine.workspaces.workspace import Workspace
from ralphterm.errors import RalphtermError
from ralphterm.plan.model import Task
from ralphterm.records.work import UsersFiles, Work
from ralphterm.text import listing
from ralphterm.threads import blocking
from ralphterm.vcs.merge import merge


class Pool:
    def __init__(
        self,
        run: Run,
        plan: PlanFile,
        terms_for: Callable[[Site], Terms],
        backlog: Backlog,
        tasks: list[Task],
    ) -> None:
        self._run, self._target, self._terms_for, self._backlog = run, run.target, terms_for, backlog
        self._objects, self._plan = run.target.objects, plan.name
        self._plan_file = plan
        # A task that waits for its review or its turn to land keeps its worktree.
        self.capacity = 2 * run.settings.jobs
        self._lanes: dict[Site, Lane] = {}
        self._idle: list[Lane] = []
        # A task goes back to the path that it was kept at, where an editor may still be open.
        self._former_lanes = {
            task_id: work.former_lane for task_id, work in backlog.by_task.items() if work.former_lane
        }
        self._held = ExitStack()
        self._locks: dict[str, ExitStack] = {}
        self._building = asyncio.Semaphore(os.cpu_count() or 1)
        for task in tasks:
            if (work := backlog.by_task.get(task.id)) and not work.parked:
                unfinished.park(self._target, work, no_commit=False)
        self._set_aside = unfinished.set_aside(self._target, backlog.everything, no_commit=False)
        self._branch = self._target.head.read().branch
        self._expected = self._target.current_tree()
        self._at_start = self._target.head_tree(), self._expected
        self._reported: set[str] = set()
        # The plan as it stands goes into every worktree, until a commit has it.
        self._uncommitted_plan = (
            {self._plan: entry} if (entry := self._objects.lookup(self._expected, self._plan)) else {}
        )

    def head(self) -> str:
        commit, tree = self._target.head.read().commit, self._target.head_tree()
        with_plan = self._objects.edit(tree, self._uncommitted_plan)
        return (
            commit if with_plan == tree else self._objects.private_commit(with_plan, [commit], "Add the plan")
        )

    async def occupy(self, task: Task, base: str) -> Post:
        if (work := self._backlog.by_task.get(task.id)) and work.lane:
            # It has waited for a person in a worktree that this run kept.
            self._former_lanes[task.id] = work.lane
            self._locks.pop(work.lane).close()
            await blocking(lanes.take_work_from, self._target, work)
        former = self._former_lanes.get(task.id)
        lane = self._idle.pop() if self._idle and not former else await self._new_lane(base, former)
        return Post(lane.site, await blocking(self._bring_in, lane, task, base), lane.terms)

    def move(self, post: Post, base: str, with_conflicts: bool) -> bool:
        work, tree = post.work, self._objects.tree_of(base)
        if work.lane and self._alike(work.base, tree):
            return True
        moved = merge(self._objects, work.base, tree, work.candidate)
        if moved.conflicts and not with_conflicts:
            return False
        if moved.conflicts:
            post.site.save_point(f"Task {work.task_id} before its conflict", work)
            unfinished.note_conflicts(work, moved.conflicts)
        self._lanes[post.site].lay_out(work, base, moved.tree)
        return not moved.conflicts

    def as_commit(self, post: Post) -> str:
        work = post.work
        return self._objects.private_commit(
            work.candidate, [work.head], f"Task {work.task_id}, not accepted yet"
        )

    def delivery(self, post: Post) -> Delivery | None:
        target, objects, work = self._target, self._objects, post.work
        Keeper(post).uphold()
        head, base = target.head.read(), target.head_tree()
        if head.branch != self._branch or target.checkout.operation_under_way():
            raise RalphtermError(
                f"Someone switched branch, or began a merge or rebase, in {target.root} during the run.",
                "Go back to the branch, or use --workspace-id to keep the checkout for yourself.",
            )
        if (committed := objects.lookup(base, self._plan)) != self._plan_file.committed:
            # The user has committed an edit to the plan, which no task's commit may take back.
            self._plan_file.read_again(committed)
            self._uncommitted_plan = {}
        if not self._alike(work.base, base):
            return None
        current, staged = self._look_at_checkout(), target.staged_tree()
        candidate = objects.take_from(
            work.candidate, base, objects.changes(base, work.candidate).keys() & {self._plan}
        )
        working = merge(objects, base, current, candidate)
        # git would overwrite an ignored file without a word.
        added = [path for path, (old, _) in objects.changes(current, working.tree).items() if not old]
        in_the_way = {path for path in added if os.path.isfile(target.root / path)}
        if overlaps := working.conflicts | merge(objects, base, staged, candidate).conflicts | in_the_way:
            raise TaskFailed(
                f"the task's changes overlap your uncommitted work in {listing(overlaps)}",
                remedy="Commit or stash your changes to those files.",
            )
        self._expected = working.tree
        return Delivery(head.commit, staged, (current, working.tree))

    def vacate(self, post: Post, keep: bool) -> str | None:
        work, lane = post.work, self._lanes[post.site]
        if not work.is_accepted:
            self._backlog.by_task[work.task_id] = work
        if work.is_accepted:
            self._uncommitted_plan = {}
        elif not work.is_settled or not lane.site.checkout.exists:
            del self._lanes[post.site]
            return None
        else:
            post.site.save_point(f"Task {work.task_id} as the run left it", work, is_routine=True)
            if keep and (not work.is_empty or work.nested_changes):
                del self._lanes[post.site]
                # What is newer than this is the user's.
                lane.workspace.save()
                return str(lane.site.root)
            work.lane, work.parked = None, True
            post.site.store.write(work)
        self._idle.append(lane)
        return None

    def close(self) -> None:
        self._held.close()
        if self._target.checkout.exists:
            self._look_at_checkout()
            self._doubt_edits_meanwhile()
            drop_stashes_of_pool(self._target)
            self._target.known_tree = None
            unfinished.give_back(self._target, self._set_aside, no_commit=False)
        warn_of_installs_from_lanes(self._target, self._run.env)
        lanes.remove_unused(self._target, just_used=True)

    async def _new_lane(self, base: str, name: str | None) -> Lane:
        run = self._run
        async with AsyncExitStack() as building:
            # A few at a time, so that the first agents start while the last worktrees are made.
            await building.enter_async_context(self._building)
            lock, reserved = self._held.enter_context(ExitStack()), set(self._former_lanes.values())
            workspace, site = await blocking(lanes.create, lock, self._target, base, name, reserved)
            self._locks[workspace.id] = lock
            if run.settings.workspace.setup:
                await building.aclose()
            await prepare_workspace(workspace, site, run.settings.workspace, run.supervisor, run.env)
            self._lanes[site] = await blocking(self._furnish, workspace, site, base)
        return self._lanes[site]

    def _furnish(self, workspace: Workspace, site: Site, base: str) -> Lane:
        if not (copy := site.root / self._plan).exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(self._plan_file.text.encode())
            workspace.save()
        changes = self._objects.changes(self._objects.tree_of(base), site.current_tree())
        furniture = {path: new for path, (old, new) in changes.items() if not old}
        return Lane(workspace, site, self._terms_for(site), furniture)

    def _bring_in(self, lane: Lane, task: Task, base: str) -> Work:
        tree = self._objects.tree_of(base)
        if not (work := self._backlog.by_task.pop(task.id, None)):
            work = Work.new(self._plan, task, base, tree, tree, tree)
            work.users_files = UsersFiles(base=self._at_start[0], tree=self._at_start[1])
        self.move(Post(lane.site, work, lane.terms), base, with_conflicts=True)
        return work

    def _doubt_edits_meanwhile(self) -> None:
        """What changed in the checkout during the run may be a fix for a task that had failed, or not."""
        for work in self._backlog.by_task.values():
            if self._reported and work.is_settled:
                work.users_files.doubtful = sorted({*work.users_files.doubtful, *self._reported})
                self._target.store.write(work)

    def _look_at_checkout(self) -> str:
        """No agent works there, so a change is the user's, or that of an agent that left its worktree."""
        current = self._target.snapshots.take(thorough=False)
        changed = set(self._objects.changes(self._expected, current)) - {self._plan}
        plan = self._plan_file
        if not plan.path.exists() or plan.path.read_bytes() != plan.text.encode():
            changed.add(self._plan)
        if changed := changed - self._reported:
            self._reported |= changed
            self._target.warn(
                "You, or an agent that reached outside its workspace, "
                f"changed {listing(changed)} in {self._target.root}. Nothing there was undone."
            )
        return current

    def _alike(self, one: str, other: str) -> bool:
        """Whether two trees are the same, ticks aside."""
        return self._objects.changes(one, other).keys() <= {self._plan}
