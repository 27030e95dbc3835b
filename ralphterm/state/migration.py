"""Reads what version 1 stored: its JSON files, and the documents in its restore points and state files."""

import json
import re
import shlex
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import Field

from ralphterm.errors import Refusal
from ralphterm.files import file_lock, is_locked
from ralphterm.model import Model
from ralphterm.state.database import Database
from ralphterm.state.documents import FORMAT_VERSION, ConfigSignature

# The kind of document in a file, by the start of the file's name.
_KINDS = {
    "AcceptedUncommitted": "accepted-uncommitted",
    "Doubted": "suspect-config",
    "Goals": "goals",
    "Holds": "holds",
    "HookedCommit": "hooked-commit",
    "LastRewind": "last-rewind",
    "Loop": "loop",
    "PauseAsked": "pause",
    "PlanState": "plan",
    "Rewinding": "rewinding",
    "ReworkCounts": "rework-counts",
    "RunMark": "run",
    "Work": "task",
    "WorkspaceState": "workspace",
}
_ACCEPTED_LOG = "trail.jsonl"
# Nothing reads this any more, so it is only deleted.
_UNUSED = "IgnoredAtStart.json"
_ENDED_BY_ARCHIVING = {
    "approval",
    "request",
    "planners_wording",
    "versions",
    "exchange",
    "comments",
    "edits",
    "released",
    "task_notes",
}


class Guarded(Model):
    """The files that no call was allowed to change, by absolute path."""

    # Files, and folders with all that is in them.
    places: list[str]
    # The mode and the SHA-256 of each file that was there.
    files: dict[str, tuple[int, str]]


class Head(Model):
    commit: str


class Watch(Model):
    """The state at the start of a call that version 1 made in the user's own files."""

    kind: str
    # Who was called, in words, and the keys of the replies.
    caller: str
    keys: list[str]
    # What its git commands wrote in the reflog.
    mark: str
    head: Head
    guarded: Guarded
    protect: list[str]
    user_config: ConfigSignature


class Version1(Model):
    """Where version 1 had a task's files."""

    # The whole working tree without and with the work, so both have the user's uncommitted changes.
    before: str
    after: str
    # The worktree in `.ralphterm/workspaces`, if the work was not done in the checkout.
    lane: str | None = Field(default=None, pattern=r"^jobs\.\d+$")
    watch: Watch | None = None


def upgrade_work(content: Any) -> Any:
    """Return a task's stored fields in today's format. Version 1 worked in the checkout or a worktree."""
    if not (isinstance(content, dict) and content.get("version") == 1):
        return content
    before, after, landing = map(content.get, ("before", "after", "landing"))
    is_in_checkout = before != after and not (content.get("parked") or content.get("lane"))
    has_files = is_in_checkout or any(map(content.get, ("lane", "watch", "switching", "landing")))
    return content | {
        "version": FORMAT_VERSION,
        "phase": {"name": "landing", **landing} if isinstance(landing, dict) else {"name": "idle"},
        "history": _findings_in(content.get("history")),
        "in_checkout": (before, after) if is_in_checkout else None,
        "version_1": content if has_files else None,
    }


def upgrade_hold(content: Any) -> Any:
    """Return a hold's stored fields in today's format. Version 1 stored text, with a line for each ask."""
    if not isinstance(content, dict) or "reasons" in content:
        return content
    remedy, _, command = str(content.get("remedy", "")).partition("To continue: ")
    causes = str(content.get("reason", "")).split("\n")
    reasons = _reasons_in(causes, remedy.strip(), content.get("asks") or [])
    return content | {"reasons": reasons, "command": command or None}


def upgrade_plan_state(content: Any) -> Any:
    """Return a plan's stored fields in today's format.

    Version 1 kept the state of a plan that it took for renamed or archived, and marked it so.
    """
    if not (isinstance(content, dict) and content.get("version") == 1):
        return content
    content = content | {"version": FORMAT_VERSION, "is_known": True}
    if content.get("was_renamed"):
        # The state under the new name has taken these over.
        content |= {"edits": None, "is_draft": False, "owes_report": False, "owes_review": False}
    if content.get("is_archived"):
        content = {name: value for name, value in content.items() if name not in _ENDED_BY_ARCHIVING}
    return content


def import_version_1_files(data_dir: Path, database: Database) -> None:
    """Move the JSON files into the database. After a kill, doing it again gives the same rows."""
    if not _version_1_files(data_dir):
        return
    with file_lock(data_dir / "migration.lock"):
        files = _version_1_files(data_dir)
        _require_no_running_process({path.parent for path in files})
        with database.transaction():
            _require_no_replaced_row(files, database)
            for path in files:
                if path.name == _ACCEPTED_LOG:
                    _import_accepted_log(path, database)
                elif path.name != _UNUSED:
                    _import_document(path, database)
        # The files go only once their content would outlast a power cut.
        database.execute("PRAGMA wal_checkpoint(FULL)")
        for path in files:
            path.unlink()


def _reasons_in(causes: list[str], remedy: str, asks: list[Any]) -> list[dict[str, Any]]:
    """Pair each line of a hold with its ask and its remedy. Both lines begin with the ask's subject."""
    asks_by_subject = {f"Task {ask[1]}" if ask[1] else "The plan": ask for ask in asks}
    remedies = remedy.split("\n")
    reasons = []
    for cause in causes:
        subject = next(
            (each for each in asks_by_subject if cause.startswith(f"{each} ") or len(causes) == 1), ""
        )
        prefix = f"{subject}: "
        advice = next((line.removeprefix(prefix) for line in remedies if line.startswith(prefix)), "")
        if len(causes) == 1 and not advice:
            advice = remedy
        ask = asks_by_subject.pop(subject, None)
        reasons.append({"why": "other", "ask": ask, "text": cause, "advice": advice})
    return reasons


def _findings_in(history: object) -> list[str]:
    """Split the one text in which version 1 kept what the turns of a goal had found."""
    return list(filter(None, re.split(r"\n(?=After turn \d+: )", str(history or ""))))


def _version_1_files(data_dir: Path) -> list[Path]:
    found = data_dir.glob("checkouts/*/*.json*")
    return sorted(path for path in found if path.name in (_ACCEPTED_LOG, _UNUSED) or _kind_of(path))


def _kind_of(path: Path) -> str | None:
    return _KINDS.get(path.stem.partition("-")[0]) if path.suffix == ".json" else None


def _require_no_running_process(folders: set[Path]) -> None:
    for folder in sorted(folders):
        for lock in filter(is_locked, (folder / "lock", folder / "goal.lock", *folder.glob("loop-*.lock"))):
            pid = lock.read_text()
            with suppress(OSError, Refusal):
                pid = pid or _last_whole_line(folder / "RunMark.json")["pid"]
            raise Refusal(
                "An earlier version of ralphterm is still running in this repository.",
                f"Wait for it to end, or end it with `kill {pid}`." if pid else "Wait for it to end.",
            )


def _require_no_replaced_row(files: list[Path], database: Database) -> None:
    """Refuse files that would replace a different row, such as one with a hold.

    Version 1 writes those if it is used after the upgrade, since it cannot see the database.
    """
    query = "SELECT content FROM documents WHERE checkout = ? AND kind = ? AND key = ?"
    clashing = [
        path
        for path in files
        for (content,) in database.query(query, *_key_of(path))
        if content != json.dumps(_last_whole_line(path))
    ]
    if clashing:
        raise Refusal(
            "An earlier version of ralphterm was used here after the upgrade. It saw no holds or approvals, "
            "and what it stored would replace them.",
            f"Drop that with `rm {shlex.join(map(str, clashing))}`, which leaves your files and commits as "
            "they are. Then repeat its command with this version.",
        )


def _key_of(path: Path) -> tuple[str, str | None, str]:
    """Return the checkout, kind and key of a file's row."""
    return path.parent.name, _kind_of(path), path.stem.partition("-")[2]


def _import_document(path: Path, database: Database) -> None:
    row = *_key_of(path), path.stat().st_mtime, json.dumps(_last_whole_line(path))
    database.execute("INSERT OR REPLACE INTO documents VALUES (?, ?, ?, ?, ?)", *row)


def _import_accepted_log(path: Path, database: Database) -> None:
    checkout = path.parent.name
    known = {
        row for (row,) in database.query("SELECT content FROM accepted_log WHERE checkout = ?", checkout)
    }
    for entry in map(json.dumps, _whole_lines(path)):
        if entry not in known:
            database.execute("INSERT INTO accepted_log (checkout, content) VALUES (?, ?)", checkout, entry)


def _last_whole_line(path: Path) -> dict[str, Any]:
    if not (lines := _whole_lines(path)):
        raise Refusal(
            f"{path}, which an earlier version of ralphterm wrote, is damaged.",
            "Restore it from a backup, or delete it. Unfinished work stays in your files and in the points "
            "that `ralphterm rewind` lists.",
        )
    return lines[-1]


def _whole_lines(path: Path) -> list[dict[str, Any]]:
    """Return a file's JSON objects. Version 1 appended one for each change, and a kill could cut it."""
    found = []
    for line in path.read_bytes().split(b"\n"):
        with suppress(ValueError):
            found.append(json.loads(line))
    return [each for each in found if isinstance(each, dict)]
