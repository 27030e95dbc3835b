"""What `prune` removed, and what it kept."""

from pathlib import Path

from ralphterm.records.pruning import OldFolder
from ralphterm.text import byte_size, counted, one_line
from ralphterm.ui.screen import Screen
from ralphterm.vcs.saved_points import SavedPoint


def show_pruned(
    folders: list[OldFolder],
    points: list[SavedPoint],
    ignored: list[Path],
    holds: list[str],
    dry_run: bool,
    screen: Screen,
) -> None:
    gone = [folder for folder in folders if not folder.kept_because]
    kept = [folder for folder in folders if folder.kept_because]
    runs, calls = ([folder.id for folder in gone if folder.kind == kind] for kind in ("runs", "planning"))
    size, verb = sum(folder.bytes for folder in gone), "Would remove" if dry_run else "Removed"
    if screen.as_json:
        screen.document(
            {
                "dry_run": dry_run,
                "runs": runs,
                "planning": calls,
                "bytes": size,
                "points": [{"id": p.id, "title": p.title, "kept": not p.is_routine} for p in points],
                "ignored": list(map(str, ignored)),
                "holds": holds,
                "kept": [{"id": folder.id, "reason": folder.kept_because} for folder in kept],
            }
        )
        return
    for folder in gone:
        screen.say(f"{verb} {folder.kind}/{folder.id}")
    for folder in kept:
        screen.say(f"Kept {folder.kind}/{folder.id}, because {folder.kept_because}.")
    for point in points:
        if not point.is_routine:
            screen.say(f"{verb} {point.ref}, which may hold an only copy: {one_line(point.title)}", "warning")
    for path in ignored:
        screen.say(f"{verb} {path}, which may hold an only copy of files that git ignores.", "warning")
    for plan in holds:
        screen.say(f"{verb} the hold of {one_line(plan)}, which is no longer there.")
    things = f"{counted(len(runs), 'run')} and {counted(len(calls), 'planner call')} ({byte_size(size)})"
    also = f", and {counted(len(points), 'restore point')}" if points else ""
    screen.say(f"{verb} {things}{also}." if gone or points or ignored or holds else "Nothing is removed.")
