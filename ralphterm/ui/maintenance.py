"""Shows the results of `doctor` and `prune`."""

from dataclasses import asdict
from pathlib import Path

from ralphterm.features.doctor.finding import Finding
from ralphterm.features.prune import OldFolder
from ralphterm.state.restore_points import SavedPoint
from ralphterm.text import byte_size, counted, one_line
from ralphterm.ui.screen import Screen

_TONES = {"ok": "good", "warning": "warning", "fault": "bad"}
_MARGIN = " " * 9


def show_finding(finding: Finding, screen: Screen) -> None:
    if screen.as_json:
        return
    screen.say(f"{finding.status:<9}{finding.check}: {one_line(finding.text, 2000)}", _TONES[finding.status])
    for line in finding.output.strip().splitlines():
        screen.say(f"{_MARGIN}| {line}", "quote")
    if finding.remedy:
        screen.say(f"{_MARGIN}remedy: {one_line(finding.remedy, 2000)}")


def show_conclusion(findings: list[Finding], screen: Screen) -> None:
    """Show how many faults and warnings `doctor` found, or all its findings as JSON."""
    faults, warnings = (sum(each.status == status for each in findings) for status in ("fault", "warning"))
    if screen.as_json:
        screen.document({"schema_version": 1, "ok": not faults, "findings": list(map(asdict, findings))})
    else:
        screen.say(f"{counted(faults, 'fault')}, {counted(warnings, 'warning')}.", "heading")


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
    size = sum(folder.bytes for folder in gone)
    verb = "Would remove" if dry_run else "Removed"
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
            screen.say(
                f"{verb} {point.ref}, which may hold the only copy of some work: {one_line(point.title)}",
                "warning",
            )
    for path in ignored:
        screen.say(f"{verb} {path}, which may hold the only copy of files that git ignores.", "warning")
    for plan in holds:
        screen.say(f"{verb} the hold of {one_line(plan)}, which is no longer there.")
    things = f"{counted(len(runs), 'run')} and {counted(len(calls), 'planner call')} ({byte_size(size)})"
    also = f", and {counted(len(points), 'restore point')}" if points else ""
    screen.say(f"{verb} {things}{also}." if gone or points or ignored or holds else "Nothing is removed.")
