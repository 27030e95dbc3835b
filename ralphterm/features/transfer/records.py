"""Finds and imports the records of runs, and compares the runs that two clones know."""

import io
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import from_json, to_json

from ralphterm.features.transfer.archive import StateFile, member_name
from ralphterm.features.transfer.manifest import ExportedCheckout, ExportedRun, Manifest, is_inside
from ralphterm.features.transfer.moved_plans import new_paths
from ralphterm.files import point_link, remove_folders
from ralphterm.git.checkout import Checkout
from ralphterm.git.objects import prefixes
from ralphterm.reports.journal import latest_run
from ralphterm.state.plan import PlanState
from ralphterm.state.store import Store


class RunHistories:
    """The runs of this clone and of a state file, compared to tell which has the newer state of a plan."""

    def __init__(self, own: list[ExportedRun], exported: list[ExportedRun]) -> None:
        own_ids, exported_ids = {run.id for run in own}, {run.id for run in exported}
        self._own = {(run.workspace_id, run.plan) for run in own}
        self._only_own = {(run.workspace_id, run.plan) for run in own if run.id not in exported_ids}
        self._only_exported = {(run.workspace_id, run.plan) for run in exported if run.id not in own_ids}

    def updated_plans(self, exported: ExportedCheckout) -> set[str]:
        """Return the plans for which the file has a run that this clone lacks, or that never ran here."""
        place = exported.workspace_id
        # A plan that was run in a workspace is also a file of the caller's.
        named = {*exported.plans, *exported.holds, *(work.plan for work in exported.works)}
        never_run = {plan for plan in named if not self._was_run(plan, place)}
        return never_run | {plan for where, plan in self._only_exported if where == place}

    def has_diverged(self, workspace_id: str | None, plan: str) -> bool:
        """Return whether the plan's state here is not one that the file's runs led to."""
        return (workspace_id, plan) in self._only_own or (workspace_id, plan) not in self._own

    def has_run_in(self, workspace_id: str) -> bool:
        return any(place == workspace_id for place, _ in self._own)

    def _was_run(self, plan: str, place: str | None) -> bool:
        return any(name == plan and place in (None, where) for where, name in self._own)


def known_runs(caller: Checkout) -> list[ExportedRun]:
    """Return the runs that this clone has records of, each with the path that its plan has now."""
    moved = new_paths(Store.shared(caller).read_all(PlanState))
    runs = []
    for journal in sorted(caller.data_dir.glob("runs/[0-9]*/events.jsonl")):
        with suppress(ValueError, LookupError, TypeError), journal.open("rb") as file:
            started = json.loads(file.readline())
            workspace_id = started["workspace"] and Path(started["workspace"]).name
            plan = moved.get(started["plan"], started["plan"])
            runs.append(ExportedRun(id=journal.parent.name, plan=plan, workspace_id=workspace_id))
    return runs


def files_of(folder: Path) -> list[str]:
    """Return the files below the folder. Links are left out, since they could lead to any file."""
    places, names = [""], []
    for place in places:
        with suppress(OSError), os.scandir(f"{folder}/{place}") as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    places.append(f"{place}{entry.name}/")
                elif entry.is_file(follow_symlinks=False):
                    names.append(place + entry.name)
    return sorted(filter(is_inside, names))


def path_within_runs(path: str | None) -> str:
    """Return a record's path relative to the folder of all runs, or "" if it is not in there."""
    _, found, rest = (path or "").rpartition("/ralphterm/runs/")
    return rest if found and is_inside(rest) else ""


class PathRewriter:
    """Rewrites paths into the exporting clone as paths into this one."""

    def __init__(self, manifest: Manifest, caller: Checkout) -> None:
        self.runs = caller.data_dir / "runs"
        self._new = {manifest.root: str(caller.root), manifest.data_dir: str(caller.data_dir)}
        old = "|".join(map(re.escape, sorted(self._new, key=len, reverse=True)))
        self._old = re.compile(rf"(?<![\w./-])({old})(?![\w-]|\.\w)")
        # Each old path starts with this, which is far quicker to look for.
        self._start = manifest.root if manifest.data_dir.startswith(manifest.root) else "/"
        # A backslash may spell either of the others.
        self._signs = self._start.encode(errors="surrogatepass"), b'"log"', b"\\"

    def text(self, text: str) -> str:
        return self._old.sub(lambda found: self._new[found[0]], text) if self._start in text else text

    def record(self, name: str | None) -> str:
        """Return the full path for one that is relative to the folder of all runs."""
        return f"{self.runs}/{name}" if name else ""

    def value(self, value: Any) -> Any:
        """Return a JSON value with the paths in all its strings rewritten."""
        if isinstance(value, dict):
            # A log is opened by whoever reads the journal, so it may only be one of the records.
            return {
                key: (self.record(path_within_runs(str(item))) or None) if key == "log" else self.value(item)
                for key, item in value.items()
            }
        if isinstance(value, list):
            return list(map(self.value, value))
        return self.text(value) if isinstance(value, str) else value

    def event(self, line: bytes) -> bytes:
        """Return a journal's line with its paths rewritten, or unchanged if it is not JSON."""
        if not any(sign in line for sign in self._signs):
            return line
        try:
            return json.dumps(self.value(json.loads(line))).encode() + b"\n"
        except (ValueError, RecursionError):
            # Such as the line that a kill cut short.
            return line

    def summary(self, content: bytes) -> bytes:
        """Return `summary.json` with its paths rewritten. Indenting it with `json` would be slow."""
        compact = self.event(content)
        try:
            return to_json(from_json(compact), indent=2) + b"\n"
        except ValueError:
            # It is not JSON, or has a path that is not UTF-8.
            return compact


class UnpackedRuns(NamedTuple):
    """The records of the runs that this clone lacks, in a temporary folder."""

    folder: Path
    ids: list[str]

    def admit(self, manifest: Manifest, caller: Checkout) -> None:
        """Move them to the other runs, each atomically."""
        runs = caller.data_dir / "runs"
        for run_id in self.ids:
            os.rename(self.folder / run_id, runs / run_id)
        if manifest.latest and _has_latest_run(manifest, latest_run(caller), has_new_runs=bool(self.ids)):
            point_link(runs / "latest", manifest.latest)


@contextmanager
def unpacked_runs(file: StateFile, caller: Checkout) -> Iterator[UnpackedRuns]:
    """Check all records of the state file, and unpack those of new runs in the same reading.

    The caller's checkout must be locked. What a kill leaves is removed by the next import or run there.
    """
    paths = PathRewriter(file.manifest, caller)
    unpacked = UnpackedRuns(Store.of(caller, caller.root).scratch / "import", [])
    remove_folders(unpacked.folder)
    unpacked.folder.mkdir(mode=0o700, parents=True)
    try:
        for run in file.manifest.runs:
            if os.path.lexists(paths.runs / run.id):
                for name in run.files:
                    file.check(member_name(run, name))
            else:
                _unpack_run(file, run, f"{unpacked.folder}/{run.id}", paths)
                unpacked.ids.append(run.id)
        yield unpacked
    finally:
        remove_folders(unpacked.folder)


def _has_latest_run(manifest: Manifest, own_latest: str | None, has_new_runs: bool) -> bool:
    """Return whether the file's latest run is to be this clone's latest too."""
    ids = {run.id for run in manifest.runs}
    if not manifest.latest or manifest.latest not in ids:
        return False
    if not own_latest:
        return True
    return has_new_runs and (own_latest in ids or own_latest < manifest.latest)


def _unpack_run(file: StateFile, run: ExportedRun, draft: str, paths: PathRewriter) -> None:
    os.mkdir(draft, 0o700)
    parents = {name.rpartition("/")[0] for name in run.files} - {""}
    for folder in sorted({each for parent in parents for each in prefixes(parent)}):
        os.mkdir(f"{draft}/{folder}")
    for name in run.files:
        pieces = file.pieces(member_name(run, name))
        # Given a size for its buffer, `open` does not ask whether the file is a terminal.
        with open(f"{draft}/{name}", "xb", io.DEFAULT_BUFFER_SIZE) as record:
            if name == "events.jsonl":
                record.writelines(map(paths.event, io.BytesIO(b"".join(pieces))))
            elif name == "summary.json":
                record.write(paths.summary(b"".join(pieces)))
            elif name == "summary.md":
                record.write(os.fsencode(paths.text(os.fsdecode(b"".join(pieces)))))
            else:
                record.writelines(pieces)
