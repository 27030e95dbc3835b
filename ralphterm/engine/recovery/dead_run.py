"""Puts in order what a dead run left, before anything that its agent could have edited is read."""

import os
import shutil
from contextlib import closing
from pathlib import Path

from ralphterm.engine.custody.settlement import Settlement
from ralphterm.engine.custody.site import Site
from ralphterm.engine.custody.unfinished import finish_switch
from ralphterm.engine.failure import GateFailed
from ralphterm.engine.landing import finish_landing
from ralphterm.engine.origin import FIXES, STAGES
from ralphterm.engine.recording import end_records, run_patch, with_unfinished
from ralphterm.engine.signals import send_signal
from ralphterm.engine.workspaces.workspace import Workspace
from ralphterm.errors import RalphtermError
from ralphterm.events import KILLED, Notice, Notify, RunEnded, TaskEnded
from ralphterm.process.leftovers import end_dead_run
from ralphterm.records.rewind_state import Rewinding
from ralphterm.records.run_records import RunRecords
from ralphterm.records.state import RunMark
from ralphterm.records.store import Store
from ralphterm.records.work import HookedCommit, IgnoredAtStart, Work
from ralphterm.secrets import Secrets
from ralphterm.vcs.checkout import Checkout
from ralphterm.vcs.locks import clear_stale_locks
from ralphterm.vcs.snapshots import Ignored


def recover_if_dead(caller: Checkout, notify: Notify) -> None:
    store = Store(caller, caller.root)
    if (store.read(RunMark) or store.read(Rewinding)) and not store.is_held():
        with store.held():
            recover(caller, caller, store, notify)


def recover(checkout: Checkout | None, caller: Checkout, store: Store, notify: Notify) -> None:
    """The store must be held. `checkout` is None if the worktree has vanished."""
    if rewinding := store.read(Rewinding):
        # Here, so that a run does not pay for importing it.
        from ralphterm.engine.recovery.rewinding import finish_dead_rewind

        finish_dead_rewind(checkout, caller, store, rewinding, notify)
    mark = store.read(RunMark)
    if not mark:
        return
    moves = dict(zip(mark.roots, (caller.root, caller.common_dir), strict=True))
    # In a copy of the repository, the run may be going on in the original.
    lives_elsewhere = mark.roots[1] != str(caller.common_dir) and send_signal(mark, 0)
    ended = 0 if lives_elsewhere else end_dead_run(mark.token)
    leftovers = f" Ended what it left running ({ended})." if ended else ""
    notify(Notice(level="info", text=f"Run {mark.run_id} did not end in good order.{leftovers}"))
    if not lives_elsewhere:
        shutil.rmtree(mark.temporary_folder, ignore_errors=True)
    for lock in store.scratch.glob("**/*.lock"):
        lock.unlink()
    stored = store.read(IgnoredAtStart)
    ignored = Ignored(frozenset(stored.paths), stored.at_ns) if stored else None
    with closing(Site(checkout or caller, caller, store, mark.run_id, notify, ignored)) as target:
        works = store.unfinished()
        for watch in filter(None, (work.watch for work in works)):
            watch.guarded.follow(moves)
        stops = [_settle(target, work, bool(checkout)) for work in works]
        if checkout:
            clear_stale_locks(checkout, target.head.read().branch)
        for work in works:
            if work.landing:
                (finish_landing if checkout else _landing_in_vanished_worktree)(target, work)
        amended: dict[str, str] = {}
        if checkout and (hooked := store.read(HookedCommit)):
            from ralphterm.engine.custody.amends import settle_hook

            amended[hooked.commit], stop = settle_hook(target, hooked)
            stops.append(stop)
        _end_records(target, mark, works, amended)
        for work in works:
            # No run resumes a stage, so what has changed since the kill joins nothing and is the user's.
            if work.plan == STAGES:
                store.delete(Work, work.key)
    store.delete(RunMark)
    for stop in stops:
        if stop and not isinstance(stop, GateFailed):
            raise stop


def _settle(target: Site, work: Work, target_exists: bool) -> RalphtermError | None:
    lane = Workspace(target.caller, work.lane) if work.lane else None
    if not (lane.exists if lane else target_exists):
        _give_up_on_call(target, work)
    elif work.watch:
        return Settlement(
            target.lane(lane.checkout()) if lane else target, work, work.watch, watched=False
        ).carry_out()
    elif work.switching:
        finish_switch(target, work)
    return None


def _give_up_on_call(site: Site, work: Work) -> None:
    """The worktree is gone, but what the call did to the repository is not."""
    if watch := work.watch:
        common = site.checkout.common_dir
        changed = [path for path in site.guard.changed(watch.guarded) if Path(path).is_relative_to(common)]
        lasting = [path for path in changed if not Path(path).is_relative_to(common / "worktrees")]
        files = {path: Path(path).read_bytes() for path in lasting if os.path.isfile(path)}
        tip = site.head.marked_tip(watch.head.branch, watch.mark) if watch.head.branch else None
        title = f"Task {work.task_id} when its worktree vanished"
        site.points.save(title, work.after, work.head, commits=tip[:1] if tip else (), files=files)
        site.guard.put_back(watch.guarded, lasting)
        if tip and watch.head.branch:
            site.git("update-ref", watch.head.branch, tip[1])
        for key in watch.keys:
            work.progress.replies.pop(key, None)
    work.watch = work.switching = None
    site.store.write(work)


def _landing_in_vanished_worktree(site: Site, work: Work) -> None:
    commit = work.landing and work.landing.commit
    if commit and site.git("for-each-ref", "--contains", commit, "refs/heads"):
        site.store.delete(Work, work.key)
        work.is_accepted = True
    else:
        work.landing = None
        site.store.write(work)


def _end_records(site: Site, mark: RunMark, works: list[Work], amended: dict[str, str]) -> None:
    if not (site.checkout.data_dir / "runs" / mark.run_id / "events.jsonl").exists():
        return
    secrets = Secrets(os.environ)
    with closing(RunRecords(site.checkout.data_dir, mark.run_id, secrets)) as records:
        if not records.earlier_events:
            return
        open_tasks = {task.id for task in records.summary.tasks if task.status != "accepted"}
        for work in works:
            if (
                work.is_accepted
                and work.landing
                and work.plan in (mark.plan, FIXES)
                and work.task_id in open_tasks
            ):
                commit = work.landing.commit
                records.emit(
                    TaskEnded(
                        task_id=work.task_id, status="accepted", commit=commit, empty_diff=work.is_empty
                    )
                )
        for task in records.summary.tasks_and_stages:
            if (commit := amended.get(task.commit or "", task.commit)) != task.commit:
                records.emit(
                    TaskEnded(task_id=task.id, status="accepted", commit=commit, empty_diff=task.empty_diff)
                )
        head = records.summary.head_commit
        patch = run_patch(records, site.objects, with_unfinished(records, site.objects, head, works), secrets)
        if any(isinstance(event, RunEnded) for event in records.earlier_events):
            records.write(patch)
        else:
            end_records(records, patch, head, "interrupted", RalphtermError(KILLED))
