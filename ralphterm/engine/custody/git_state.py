"""Puts back what a call did to git itself: settings, HEAD, branches, the index and the stash."""

import re
from contextlib import suppress
from pathlib import Path

from ralphterm.engine.custody.site import Site
from ralphterm.errors import RalphtermError
from ralphterm.records.state import Watch, Work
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


def put_back_history(site: Site, work: Work, watch: Watch, watched: bool) -> list[str]:
    """Fold the call's commits back into the working tree. Returns what was undone, in words."""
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
    stashed, unstashed = _stash_changes(site, watch)
    undone = []
    if dropped or stashed or unstashed or staged != watch.staged:
        point = site.points.save(
            f"Git state after {watch.caller} of task {work.task_id}",
            staged or work.after,
            head.commit,
            commits=[*sorted(dropped), *stashed, *unstashed],
        )
        if dropped:
            undone.append(
                f"committed or moved HEAD. That was folded back into the attempt and saved as {point}"
            )
        if stashed or unstashed:
            undone.append(f"changed the stash. The entries concerned are the parents of {point}")
    if site.head.disturbed:
        site.head.put_back(head, moves)
    if site.staging.disturbed:
        site.staging.put_back(watch.staged)
    if moves.by_someone_else:
        old, new = site.objects.tree_of(head.commit), site.head_tree()
        site.staging.move(watch.staged, merge_or_ours(site.objects, old, new, watch.staged))
    if watched:
        for commit in stashed:
            site.stash.drop(commit)
        if site.in_place:
            site.stash.bring_back(watch.stash)
    if moves.by_someone_else:
        _require_no_mix(site, watch, moves, watched)
    return undone


def _stash_changes(site: Site, watch: Watch) -> tuple[list[str], list[str]]:
    """Every worktree shares one stash, so a new entry is the call's only if it names the call's branch."""
    if site.is_pooled:
        # Another task's agent may be about to pop it.
        return [], []
    now = site.stash.entries()
    label = f"n {watch.head.branch_name or '(no branch)'}: "
    added = [entry.split()[0] for entry in now if entry not in watch.stash and label in entry]
    return added, [entry.split()[0] for entry in watch.stash if entry not in now]


def _require_no_mix(site: Site, watch: Watch, moves: Moves, watched: bool) -> None:
    now, ancestor = site.head.read(), site.head.is_ancestor
    buried = [
        commit
        for commit in moves.agent_commits
        if ancestor(commit, now.commit) and not ancestor(commit, watch.head.commit)
    ]
    if buried:
        raise HistoryMixed(
            f"Someone committed on top of the agent's commit {buried[0][:12]}, "
            "which no gate has seen, so it cannot be folded back.",
            f"Check it, or take it out with `git rebase -i {watch.head.commit[:12]}`.",
        )
    if watched and now.branch != watch.head.branch:
        raise HistoryMixed(
            f"Someone switched {site.root} to {now.branch_name or 'a detached HEAD'} during the run.",
            "Switch back, or use --workspace-id to keep the checkout for yourself.",
        )


class HistoryMixed(RalphtermError):
    """Someone else moved HEAD in a way that the run cannot carry on from."""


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
