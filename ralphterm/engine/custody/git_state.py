"""Puts back what a call did to git itself: settings, HEAD, branches and the index."""

import re
import shlex
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ralphterm.engine.custody.site import Site
from ralphterm.errors import RalphtermError
from ralphterm.records.work import Watch, Work
from ralphterm.vcs.git import GitFailed
from ralphterm.vcs.guard import content_of
from ralphterm.vcs.head import Moves
from ralphterm.vcs.locks import clear_stale_locks
from ralphterm.vcs.merge import merge_or_ours

# Sections that bear on hooks, snapshots or commits. Others change whenever someone pushes or adds a remote.
_SENSITIVE = re.compile(r"(author|commit|committer|core|diff|extensions|filter|gpg|hook|include|merge|user)")


def put_back_settings(site: Site, watch: Watch, changed: list[str]) -> dict[str, bytes]:
    """This comes before any other git command, which the settings could steer. Returns what was undone."""
    undone = {}
    for path in changed:
        if not Path(path).is_relative_to(site.checkout.common_dir) or "hooks" in Path(path).parts:
            continue
        if path == str(site.checkout.common_dir / "config") and _is_harmless(site, watch, path):
            site.guard.accept(watch.guarded, path)
        else:
            undone[path] = content_of(path) if Path(path).is_file() else b""
    site.guard.put_back(watch.guarded, list(undone))
    return undone


class Undone(NamedTuple):
    # What the call left staged, and the restore point with its commits if it made any.
    staged: str | None
    point: str | None
    # Set if someone else moved HEAD in a way that the run cannot carry on from.
    stop: RalphtermError | None


def put_back_history(site: Site, work: Work, watch: Watch, watched: bool) -> Undone:
    """Fold the call's commits back into the working tree."""
    head = watch.head
    clear_stale_locks(site.checkout, head.branch)
    moves = (
        site.head.moves_since(head, watch.mark, watched, site.is_pooled) if site.head.disturbed else Moves()
    )
    if operation := site.checkout.operation_under_way():
        if moves.by_someone_else or not (watched or moves.agent_commits or site.is_pooled):
            site.checkout.require_at_rest()
        site.git(operation, "--quit")
    staged = site.staging.tree() if site.staging.disturbed else watch.staged
    dropped = {old for old, new in moves.rewinds.values() if old != new} | moves.agent_commits
    point = None
    if dropped or staged != watch.staged:
        title = f"Git state after {watch.caller} of task {work.task_id}"
        point = site.points.save(title, staged or work.after, head.commit, commits=sorted(dropped))
    if site.head.disturbed:
        site.head.put_back(head, moves)
    if site.staging.disturbed:
        site.staging.put_back(watch.staged)
    if moves.by_someone_else:
        old, new = site.objects.tree_of(head.commit), site.head_tree()
        site.staging.move(watch.staged, merge_or_ours(site.objects, old, new, watch.staged))
    stop = _mix_up(site, watch, moves, watched) if moves.by_someone_else else None
    return Undone(staged, point if dropped else None, stop)


def keep_deleted_branches(site: Site) -> None:
    """An agent or the user may have deleted one, so it is only saved. Its reflog went with it."""
    earlier = dict(site.head.branches)
    if len(earlier) < 2:
        return
    site.head.branches.clear()
    site.head.note_branches()
    for ref in sorted(earlier.keys() - site.head.branches.keys()):
        name, commit = ref.removeprefix("refs/heads/"), earlier[ref]
        if not site.git("for-each-ref", "--count=1", "--contains", commit, "refs/heads", "refs/remotes"):
            site.points.save(
                f"The deleted branch {name}", site.head_tree(), site.head.read().commit, commits=[commit]
            )
            site.warn(
                f"The branch {name} was deleted during the run, with commits that no other has. "
                f"If that was not you, `git branch {shlex.quote(name)} {commit[:12]}` brings it back."
            )


def _mix_up(site: Site, watch: Watch, moves: Moves, watched: bool) -> RalphtermError | None:
    now, ancestor = site.head.read(), site.head.is_ancestor
    buried = [
        commit
        for commit in moves.agent_commits
        if ancestor(commit, now.commit) and not ancestor(commit, watch.head.commit)
    ]
    if buried:
        return RalphtermError(
            f"Someone committed on top of the agent's commit {buried[0][:12]}, "
            "which no gate has seen, so it cannot be folded back.",
            f"Check it, or take it out with `git rebase -i {watch.head.commit[:12]}`.",
        )
    if watched and now.branch != watch.head.branch:
        return RalphtermError(
            f"Someone switched {site.root} to {now.branch_name or 'a detached HEAD'} during the run.",
            "Switch back, or use --workspace-id to keep the checkout for yourself.",
        )
    return None


def _is_harmless(site: Site, watch: Watch, path: str) -> bool:
    with suppress(GitFailed, KeyError):
        old, new = (
            [
                item
                for item in site.git.fields("config", "--file", str(file), "-z", "--list")
                if _SENSITIVE.match(item)
            ]
            for file in (site.guard.copy_of(watch.guarded, path), path)
        )
        return old == new
    return False
