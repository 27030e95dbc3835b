"""Decides which of a call's changes to the working tree stand. It computes trees and touches no file."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache

from ralphterm.engine.custody.ownership import separate, task_paths, user_paths
from ralphterm.records.work import Progress, Work
from ralphterm.vcs.objects import Objects


@dataclass
class Ruling:
    working: str
    candidate: str
    # Files that no call may change.
    off_limits: set[str] = field(default_factory=set)
    # Files where the call's changes meet the user's.
    overlaps: frozenset[str] = frozenset()


def rule_on_writer(objects: Objects, work: Work, tree: str, off_limits: set[str], is_check: bool) -> Ruling:
    changes = objects.changes(work.after, tree)
    plans = {work.plan, *(work.watch.plans if work.watch else ())}
    if gone := {plan for plan in plans & changes.keys() if not changes[plan].new}:
        # Plans often say to move the plan when it is done.
        off_limits = off_limits | {
            new for new, old in objects.renames(work.after, tree).items() if old in gone
        }
    undone = set(off_limits)
    if is_check and changes:
        undone |= user_paths(objects, work) - task_paths(objects, work)
    candidate, working, overlaps = separate(
        objects, work, objects.take_from(tree, work.after, undone & changes.keys())
    )
    return Ruling(working, candidate, off_limits, overlaps)


def leave_to_user(objects: Objects, work: Work, tree: str, overlaps: frozenset[str]) -> set[str]:
    """After a kill, a rewritten file of the user's is most likely their own doing, so it stays as it is."""
    rewritten = {
        path for path in overlaps & user_paths(objects, work) if objects.content(objects.lookup(tree, path))
    }
    if rewritten & task_paths(objects, work):
        work.progress = Progress()
    work.before = objects.take_from(work.before, tree, rewritten)
    work.after = objects.take_from(work.after, tree, rewritten)
    work.candidate = objects.take_from(work.candidate, work.base, rewritten)
    work.exact = {path: exact for path, exact in work.exact.items() if path not in rewritten}
    return rewritten


@lru_cache
def matcher(globs: tuple[str, ...]) -> Callable[[str], bool]:
    """Whether a path matches globs that are written as in `.gitignore`."""
    if not globs:
        return lambda _: False
    from pathspec import GitIgnoreSpec

    return GitIgnoreSpec.from_lines(glob.removeprefix("./") for glob in globs).match_file
