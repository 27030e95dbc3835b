"""Writes and checks the state file: a zip of the manifest, a git pack and the records."""

import json
import os
import shutil
import stat
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

from ralphterm.errors import Refusal
from ralphterm.features.transfer.manifest import FORMAT, FORMAT_VERSION, ExportedRun, Manifest
from ralphterm.git.objects import prefixes
from ralphterm.secrets import Secrets, StreamRedactor
from ralphterm.state.documents import FORMAT_VERSION as STORE_VERSION
from ralphterm.text import one_line

MANIFEST, PACK = "manifest.json", "objects.pack"
LARGEST_CONTENT = 8 * 2**30
# For the members that are read into memory whole.
LARGEST_DOCUMENT = 256 * 2**20
_DOCUMENTS = (MANIFEST, "events.jsonl", "summary.json", "summary.md")
_CHUNK, _TOO_SHORT_TO_SHRINK = 2**20, 256
_UNREADABLE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, LookupError, OSError)
_EXPORT_AGAIN = "Export it again with `ralphterm state export`, and copy it as a binary file."


def member_name(run: ExportedRun, name: str) -> str:
    return f"runs/{run.id}/{name}"


def require_replaceable(path: Path) -> None:
    """Refuse to write over any file but an earlier export, in case the name was mistyped."""
    if not path.parent.is_dir():
        raise Refusal(f"There is no folder {path.parent}.", "Make it, or name a file in another.")
    if not path.exists() or (path.is_file() and not path.stat().st_size):
        return
    with suppress(*_UNREADABLE):
        if path.is_file():
            with zipfile.ZipFile(path) as earlier:
                if {MANIFEST, PACK} <= set(earlier.namelist()):
                    return
    raise Refusal(f"{path} exists, and is not an earlier export.", "Name another file.")


def write_archive(
    path: Path, manifest: Manifest, pack: Callable[[], bytes], runs: Path, secrets: Secrets
) -> None:
    """Write the state file atomically, with secrets redacted. `runs` is the folder of all runs."""
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".ralphterm-state-")
    try:
        with (
            open(descriptor, "wb") as file,
            zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        ):
            archive.writestr(MANIFEST, secrets.redact(json.dumps(manifest.model_dump(), indent=1)))
            for run in manifest.runs:
                for name in run.files:
                    _add_record(archive, member_name(run, name), f"{runs}/{run.id}/{name}", secrets)
            archive.writestr(PACK, pack(), zipfile.ZIP_STORED)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)


def damaged(path: Path, how: str) -> Refusal:
    """Return the error for a state file that cannot be used."""
    return Refusal(f"{path} is damaged, or is not a state file: {how}.", _EXPORT_AGAIN)


class StateFile(NamedTuple):
    """An open state file, in which all is checked but the content of the records."""

    path: Path
    archive: zipfile.ZipFile
    manifest: Manifest

    def pieces(self, name: str) -> Iterator[bytes]:
        """Yield a member's content. Only its end tells whether it is damaged, so use none of it before."""
        try:
            with self.archive.open(name) as member:
                while piece := member.read(_CHUNK):
                    yield piece
        except _UNREADABLE:
            raise damaged(self.path, f"{one_line(name, 200)} in it cannot be read") from None

    def check(self, name: str) -> None:
        """Refuse if the member is damaged."""
        for _ in self.pieces(name):
            pass


@contextmanager
def opened_state_file(path: Path, destination: Path) -> Iterator[StateFile]:
    """Check the state file's manifest, its list of members and its pack, and then yield it."""
    if not path.is_file() or not os.access(path, os.R_OK):
        raise Refusal(f"{path} is not a readable file.", "Name a file that `ralphterm state export` wrote.")
    try:
        archive = zipfile.ZipFile(path)
    except _UNREADABLE:
        raise damaged(path, "it is not a complete zip file") from None
    with archive:
        try:
            _check_sizes(path, archive, destination)
            manifest = _read_manifest(path, archive)
            _check_members(path, archive, manifest)
        except _UNREADABLE:
            raise damaged(path, "its content cannot be read") from None
        file = StateFile(path, archive, manifest)
        file.check(PACK)
        yield file


def _add_record(archive: zipfile.ZipFile, name: str, source: str, secrets: Secrets) -> None:
    # Redact again, since this environment may know secrets that the run's did not.
    redactor = StreamRedactor(secrets)
    with open(source, "rb", buffering=0) as file:
        size = os.fstat(file.fileno()).st_size
        archive.compression = zipfile.ZIP_DEFLATED if _shrinks(file, size) else zipfile.ZIP_STORED
        with archive.open(name, "w", force_zip64=size > _CHUNK) as member:
            while chunk := file.read(min(size + 1, _CHUNK)):
                member.write(redactor.feed(chunk))
            member.write(redactor.feed(b"", last=True))


def _shrinks(file: IO[bytes], size: int) -> bool:
    """Return whether the file is worth compressing. That is slowest where it gains least."""
    if size <= _CHUNK:
        return size > _TOO_SHORT_TO_SHRINK
    sample = b"".join(os.pread(file.fileno(), 2**12, offset) for offset in range(0, size, size // 32))
    return len(zlib.compress(sample, 1)) < 0.7 * len(sample)


def _check_sizes(path: Path, archive: zipfile.ZipFile, destination: Path) -> None:
    # zipfile reads no further than the size that a member states.
    members = archive.infolist()
    total = sum(member.file_size for member in members)
    documents = [member.file_size for member in members if os.path.basename(member.filename) in _DOCUMENTS]
    if total > LARGEST_CONTENT or max(documents, default=0) > LARGEST_DOCUMENT:
        raise Refusal(
            f"{path} is too large: it unpacks to {total:,} bytes.",
            "Run `ralphterm prune --older-than D` where it came from, and export again.",
        )
    if total > shutil.disk_usage(destination).free:
        raise Refusal(f"{path} unpacks to {total:,} bytes, which do not fit.", "Free some disk space.")


def _read_manifest(path: Path, archive: zipfile.ZipFile) -> Manifest:
    with archive.open(MANIFEST) as member:
        content = json.loads(member.read(LARGEST_DOCUMENT))
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise damaged(path, "its manifest is of another kind")
    newer = Refusal(f"{path} was written by a newer ralphterm.", "Upgrade ralphterm.")
    if isinstance(content["version"], int) and content["version"] > FORMAT_VERSION:
        raise newer
    try:
        manifest = Manifest.model_validate(content)
    except ValueError:
        raise damaged(path, "its manifest has a path or a value that is not allowed") from None
    if any(work.version > STORE_VERSION for each in manifest.checkouts for work in each.works):
        raise newer
    return manifest


def _check_members(path: Path, archive: zipfile.ZipFile, manifest: Manifest) -> None:
    records = {member_name(run, name) for run in manifest.runs for name in run.files}
    if sorted(archive.namelist()) != sorted({MANIFEST, PACK, *records}):
        raise damaged(path, "its files are not those that its manifest lists")
    folders = {name.rpartition("/")[0] for name in records}
    if any(prefix in records for folder in folders for prefix in prefixes(folder)):
        raise damaged(path, "it has a file and a folder of one name")
    for member in archive.infolist():
        if stat.S_IFMT(member.external_attr >> 16) not in (0, stat.S_IFREG):
            raise damaged(path, "it holds a link or a special file")
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise damaged(path, "it is compressed in an unknown way")
