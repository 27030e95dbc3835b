"""Takes in what version 1 left on disk. It worked in the user's checkout, and in worktrees inside it."""

import hashlib
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path

from ralphterm.errors import RalphtermError, Refusal
from ralphterm.files import remove_path, write_user_file
from ralphterm.git.checkout import Checkout
from ralphterm.git.objects import merge, merge_or_ours
from ralphterm.git.status import require_no_conflicts, unsaved_nested_work
from ralphterm.git.worktrees import git_dir_named_by, remove_worktree
from ralphterm.model import display_name
from ralphterm.state.documents import RunMark, WorkspaceState
from ralphterm.state.migration import Version1, Watch
from ralphterm.state.store import Busy, Store
from ralphterm.state.task import TaskState
from ralphterm.text import listing
from ralphterm.workspace.copies.recipe import ForbiddenPaths
from ralphterm.workspace.copies.saved_files import SavedFiles
from ralphterm.workspace.copy_changes import check_user_config
from ralphterm.workspace.named.location import inner_folder, inner_job_worktrees, restore_links
from ralphterm.workspace.named.workspace import save_ignored_files
from ralphterm.workspace.stopped_work import finish_switch, note_joined_edits, resume, unstage
from ralphterm.workspace.target import Target
from ralphterm.workspace.user_edits import users_untracked


def has_left_files(caller: Checkout, works: list[TaskState]) -> bool:
    """Return whether version 1 left work or worktrees that are not taken in yet."""
    return any(work.version_1 for work in works) or bool(inner_job_worktrees(caller))


def mend_switches(target: Target, work: TaskState) -> None:
    """Make a half-done change of the checkout's files safe to finish.

    Version 1 had git write the files. git removes each one first, and may have been killed just then.
    """
    objects = target.objects

    def mended(old: str, new: str) -> tuple[str, str]:
        paths = objects.changes(old, new)
        now = target.files.read(old, paths)
        unwritten = [path for path in paths if not objects.content(objects.lookup(now, path))]
        return objects.take_from(old, now, unwritten), new

    if work.switching:
        work.begin_switch(*mended(*work.switching))
    if work.landing and work.landing.switch:
        work.landing.switch = mended(*work.landing.switch)


def take_in(
    target: Target, works: list[TaskState], mark: RunMark | None, exists: bool
) -> RalphtermError | None:
    """Take version 1's files into the tasks' work, and remove its worktrees. The target must be locked.

    Return an error to stop with once, if the user must check some changes. `exists` is False if the worktree
    is gone.
    """
    doubts: list[str] = []
    for work in works:
        if not (left := work.version_1) or work.is_accepted:
            continue
        if not (mark and mark.version == 1):
            # Only the store of the run that was killed can say which files to put back.
            left.watch = None
        if left.watch:
            for key in left.watch.keys:
                work.progress.replies.pop(key, None)
            check_user_config(target, work, left.watch.user_config, left.watch.caller)
        if left.lane:
            doubts += _take_from_worktree(target, work, left, mark)
        elif exists:
            target.checkout.require_no_operation()
            require_no_conflicts(target.checkout)
            if left.watch and mark:
                doubts += _settle_call(target, work, left, mark)
            _take_from_checkout(target, work)
        work.end_upgrade()
        target.store.write(work)
    _remove_job_worktrees(target)
    if not doubts:
        return None
    return RalphtermError(
        "An earlier version of ralphterm was killed during a call, so it is not known whether the agent or "
        f"you made these changes. {' '.join(dict.fromkeys(doubts))}",
        "Check them, then run the command again.",
    )


def _take_from_checkout(target: Target, work: TaskState) -> None:
    """Convert work that is in the checkout. Version 1 owned hunks, and a task now owns whole files."""
    if work.switching:
        finish_switch(target, work)
    if not work.in_checkout:
        return
    objects, (before, after) = target.objects, work.in_checkout
    changes = objects.changes(before, after)
    deleted = [path for path, change in changes.items() if not change.new]
    # `git rm --cached`, with a new line in `.gitignore`.
    work.set_untracked({*work.untracked, *target.files.ignored(deleted)})
    owned = changes.keys() - {*work.untracked}
    shared = owned & objects.changes(work.base, before).keys()
    shown = objects.take_from(work.base, after, owned - shared)
    if shared:
        _take_out_of_shared_files(target, work, owned, shared, shown)
    else:
        work.show_in_checkout(work.base, shown)
        _save_point(target, work)


def _take_out_of_shared_files(
    target: Target, work: TaskState, owned: set[str], shared: set[str], shown: str
) -> None:
    """Take the work out of the checkout, since the `shared` files also have changes of the user's.

    `shown` is the task's base with its other files.
    """
    assert work.in_checkout
    objects, (before, after) = target.objects, work.in_checkout
    whole = work.base, shown
    base = target.base_tree()
    now = target.files.read(base, shared)
    # A later edit is the user's, unless it touches the task's lines.
    users = merge_or_ours(objects, after, before, objects.take_from(after, now, shared))
    users, mixed = merge(objects, work.base, base, objects.take_from(work.base, users, shared))
    users = objects.take_from(users, now, mixed)
    tasks, conflicts = merge(objects, users, base, now)
    apart = shared - mixed - conflicts
    point = target.points.save(
        f"Before taking task {work.task_id} out of your files",
        target.current_tree(owned),
        target.head.read().commit,
        trees={"candidate": work.candidate},
    )
    work.set_trees(
        base=objects.take_from(work.base, base, apart),
        candidate=objects.take_from(work.candidate, tasks, apart),
    )
    # The files that are wholly the task's go too, so that the checkout is not left with half a change.
    work.show_in_checkout(*whole)
    resume(target, work)
    old, new = work.in_checkout[::-1] if work.in_checkout else (base, base)
    staged = objects.changes(target.head_tree(), target.staged_tree()).keys()
    same = apart - objects.changes(target.staged_tree(), now).keys()
    unstage(target, work, {*objects.changes(old, new), *(staged & same)})
    work.leave_checkout()
    work.begin_switch(objects.take_from(old, now, apart), objects.take_from(new, users, apart))
    _save_point(target, work)
    target.store.write(work)
    finish_switch(target, work)
    target.warn(
        f"Both you and task {work.task_id} of {display_name(work.plan)} have uncommitted changes in "
        f"{listing(shared)}, and a task now owns whole files. So the task's work is taken out of "
        f"{target.root}, and comes back with that task. The files as they were are saved as {point}."
    )
    if shared - apart:
        target.warn(
            f"Your changes to {listing(shared - apart)} are mixed with the task's, so those files "
            "were left as they are."
        )


def _settle_call(target: Target, work: TaskState, left: Version1, mark: RunMark) -> list[str]:
    """Sort out what changed in the checkout during a killed call, and return what the user must check."""
    assert left.watch
    objects, watch, status, head = target.objects, left.watch, target.status(), target.head.read()
    paths = {*status.changed, *objects.changes(target.head_tree(), left.after)}
    paths |= {path for path in users_untracked(target, status) if not path.endswith("/")}
    now = target.files.read(target.head_tree(), paths)
    point = target.points.save(
        f"As the killed run left task {work.task_id}", now, head.commit, trees={"before-call": left.after}
    )
    doubts, arrived = _moves_of_head(target, watch, head.commit)
    doubts += _put_back_guarded(target, watch, mark, lambda name: name in arrived)
    rules, changed = _rules(target, work, watch, mark), objects.changes(left.after, now).keys() - arrived
    users = changed & objects.changes(work.base, left.before).keys()
    if protected := set(filter(rules.is_protected, changed - users)):
        target.files.switch(now, objects.take_from(now, left.after, protected))
        doubts.append(f"No agent may change {listing(protected)}, so that was undone.")
    changed = {path for path in changed if not rules.forbids(path)}
    own = objects.changes(left.before, left.after).keys()
    if watch.kind == "implementer" and (new := changed - users - own):
        after = objects.take_from(left.after, now, new)
        work.set_trees(candidate=objects.take_from(work.candidate, now, new))
        work.show_in_checkout(left.before, after)
        own = objects.changes(left.before, after).keys()
    if tasks := changed & own:
        doubts.append(
            f"Task {work.task_id} takes the changes to {listing(tasks)}. Commit or stash any that are yours."
        )
    if others := changed - own:
        doubts.append(f"The changes to {listing(others)} count as yours.")
    if users:
        earlier = target.points.beside(point, "before-call")
        doubts.append(f"`git restore --source {earlier} -- PATH` gives a file as it was before the call.")
    left.watch = None
    return [*doubts, f"The files as they were found are saved as {point}."] if doubts else []


def _moves_of_head(target: Target, watch: Watch, commit: str) -> tuple[list[str], set[str]]:
    """Return what to say if HEAD has moved during the call, and the files that others committed."""
    objects, start = target.objects, watch.head.commit
    if commit == start:
        return [], set()
    if target.head.marked_commits(watch.mark):
        text = (
            f"{watch.caller.capitalize()} made commits that no gate has passed: see "
            f"`git log -p {start[:12]}..`, and undo them with `git reset {start[:12]}` if none is yours."
        )
        return [text], set()
    arrived = set(objects.changes(objects.tree_of(start), target.head_tree()))
    return [f"HEAD has moved: see `git log -p {start[:12]}..`."], arrived


def _rules(target: Target, work: TaskState, watch: Watch, mark: RunMark) -> ForbiddenPaths:
    places = (target.inside(_moved(target, mark, place)) for place in watch.guarded.places)
    return ForbiddenPaths(places=list(filter(None, places)), globs=watch.protect, plans=[work.plan])


def _put_back_guarded(
    target: Target, watch: Watch, mark: RunMark, is_skipped: Callable[[str], bool]
) -> list[str]:
    """Put the plan, the config and the hooks back from version 1's copies, after saving them."""
    then = {_moved(target, mark, path): state for path, state in watch.guarded.files.items()}
    now = {
        path: (path.lstat().st_mode, hashlib.sha256(_content(path)).hexdigest())
        for place in watch.guarded.places
        for path in _files_in(_moved(target, mark, place))
    }
    saved, undone, left_alone = SavedFiles.new(target.caller.data_dir, "killed-run"), [], []
    for path in sorted({path for path, _ in now.items() ^ then.items()}):
        root = target.root if target.inside(path) else target.caller.common_dir
        copy = target.scratch / "guarded" / then[path][1] if path in then else None
        if (name := target.inside(path)) and is_skipped(name):
            continue
        # Everyday commands write git's own config, and other repositories may share files outside.
        if path == target.caller.common_dir / "config" or not path.is_relative_to(root):
            left_alone.append(str(path))
            continue
        content = copy.read_bytes() if copy and copy.exists() else None
        if copy and content is None:
            left_alone.append(str(path))
            continue
        undone.append(str(path.relative_to(root)))
        saved.save(root, undone[-1:])
        remove_path(path)
        if content is not None and stat.S_ISLNK(then[path][0]):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.symlink_to(os.fsdecode(content))
        elif content is not None:
            write_user_file(path, content, target.scratch, stat.S_IMODE(then[path][0]))
    doubts = [f"Still changed: {listing(left_alone)}."] if left_alone else []
    if undone:
        doubts.append(f"No agent may change {listing(undone)}, so that was undone and put in {saved.folder}.")
    return doubts


def _moved(target: Target, mark: RunMark, path: str) -> Path:
    """Return where the path is now, in case the repository was moved or copied after the kill."""
    for old, new in ((mark.roots[1], target.caller.common_dir), (mark.roots[0], target.caller.root)):
        if Path(path).is_relative_to(old):
            return new / Path(path).relative_to(old)
    return Path(path)


def _files_in(place: Path) -> Iterator[Path]:
    if place.is_symlink() or place.is_file():
        yield place
    elif place.is_dir():
        for path in place.iterdir():
            if not path.name.endswith(".sample") and path.name != "__pycache__":
                yield from _files_in(path)


def _content(path: Path) -> bytes:
    return os.fsencode(os.readlink(path)) if path.is_symlink() else path.read_bytes()


def _take_from_worktree(target: Target, work: TaskState, left: Version1, mark: RunMark | None) -> list[str]:
    """Take the files of the task's worktree into its work, and return what the user must check."""
    path = inner_folder(target.caller) / (left.lane or "")
    if not _is_worktree(target.caller, path):
        return []
    objects, earlier = target.objects, work.candidate
    rules, doubts = ForbiddenPaths(plans=[work.plan]), []
    with closing(_target_at(target, path)) as worktree:
        if left.watch and mark:
            rules = _rules(worktree, work, left.watch, mark)
            # Its own protected files are removed with it, but it shared the hooks with the checkout.
            doubts = _put_back_guarded(worktree, left.watch, mark, lambda _: True)
        now = _files_of(worktree, left.after)
        # What the set-up left is nobody's work.
        edited = objects.changes(left.after, now).keys() - objects.changes(work.base, left.before).keys()
    work.set_trees(
        candidate=objects.take_from(earlier, now, (name for name in edited if not rules.forbids(name)))
    )
    work.end_upgrade()
    if not left.watch:
        note_joined_edits(target, work, earlier, work.candidate)
    _save_point(target, work)
    target.say(f"The work of task {work.task_id} is taken from {path}, and comes back with that task.")
    return doubts


def _remove_job_worktrees(target: Target) -> None:
    """Remove the worktrees of --jobs that hold no task's work, and that no run is using."""
    caller = target.caller
    if not (paths := inner_job_worktrees(caller)):
        return
    works = (work for store in Store.all_of(caller) for work in store.unfinished())
    with_work = {work.version_1.lane for work in works if work.version_1}
    for path in paths:
        store = Store.of(caller, path)
        if path.name in with_work:
            continue
        with suppress(Busy), store.held():
            state = store.read(WorkspaceState)
            is_half_made = state and state.stage == "creating"
            if _is_worktree(caller, path) and not is_half_made:
                _save_worktree(target, path)
            elif path.exists() and not is_half_made:
                # Nothing says whose these files are.
                continue
            remove_worktree(caller, path)
            store.clear()
    with suppress(OSError):
        inner_folder(caller).rmdir()
    restore_links(caller)


def _save_worktree(target: Target, path: Path) -> None:
    with closing(_target_at(target, path)) as worktree:
        tree = _files_of(worktree, worktree.head_tree())
        point = target.points.save(
            f"Before removing {path.name}",
            tree,
            worktree.head.read().commit,
            trees={"staged": worktree.staged_tree()},
            is_of_copy=True,
        )
        target.say(f"Removed {path}, which an earlier version made. Its files are saved as {point}.")
        for line in save_ignored_files(worktree, path.name, tree):
            target.warn(line)


def _files_of(target: Target, known: str) -> str:
    """Return a tree of the worktree's files, without ignored ones that the tree `known` lacks."""
    status, head = target.status(), target.head_tree()
    if nested := unsaved_nested_work(target.root, target.objects, head, status):
        raise Refusal(
            f"{target.root} has work in a submodule or nested repository, which no restore point can hold: "
            f"{listing(nested)}.",
            "Push it, move it out or delete it, then run the command again.",
        )
    changes = target.objects.changes(head, known)
    dropped = target.files.ignored([path for path, change in changes.items() if not change.new])
    tree = target.files.read(head, {*status.changed, *status.untracked, *changes})
    return target.objects.take_from(tree, known, dropped)


def _is_worktree(caller: Checkout, path: Path) -> bool:
    git_dir = git_dir_named_by(path)
    return bool(git_dir and git_dir.is_dir() and git_dir.parent == caller.common_dir / "worktrees")


def _target_at(target: Target, path: Path) -> Target:
    return Target(Checkout.around(path, target.git.env), target.caller, target.store, "", target.notify)


def _save_point(target: Target, work: TaskState) -> None:
    """Save a restore point, which keeps git from deleting the trees that the work now names."""
    taken_in = work.model_copy(update={"version_1": None})
    target.save_point(f"Task {work.task_id} as the earlier version left it", taken_in, is_routine=True)
