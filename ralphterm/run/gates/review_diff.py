"""Lays out a diff for reviewers and the judge: source first and whole, then summaries of the rest."""

import posixpath
import re
from pathlib import Path
from typing import NamedTuple

from ralphterm.files import write_or_link
from ralphterm.git.objects import Objects
from ralphterm.git.patches import FilePatch, readable_patches
from ralphterm.run.gates.generated_files import FileKind, FileKinds
from ralphterm.secrets import Secrets
from ralphterm.text import byte_size, digest, listing, one_line
from ralphterm.workspace.packages.lock_files import new_hosts, package_changes

# In bytes of diff. The first is what one prompt takes.
LONGEST_DIFF = 120_000
# A new file may only be named or marked as generated, so up to this size it is read like source.
_LONGEST_NEW_FILE = 30_000
# A summarised file's diff is shown as well up to this size, if there is room.
_LONGEST_EXTRA = 8_000
_SAMPLE = 1_000
_POSITIONS = re.compile(r"^(?:index |@@ ).*", re.M)


class Section(NamedTuple):
    """What a prompt shows of one file, or of a piece of it."""

    path: str
    text: bytes


class Part(NamedTuple):
    """As much of a diff as one prompt takes."""

    text: str
    paths: list[str]
    # A digest that stays the same in another run, and when only line numbers change.
    identity: str


class ReviewDiff:
    """The change between two trees, in the order to read it. `file` gets all of it if a prompt does not."""

    def __init__(
        self, objects: Objects, old: str, new: str, patch: bytes, secrets: Secrets, file: Path
    ) -> None:
        self._objects, self._old, self._new, self._file = objects, old, new, file
        self._kinds = FileKinds(objects, old)
        self._patches = readable_patches(objects, old, new, patch, secrets)
        self._source: list[FilePatch] = []
        self._said_to_be_generated: list[FilePatch] = []
        self._summaries: list[Section] = []
        self._extras: list[Section] = []
        line = 1
        for each in self._patches:
            self._sort_in(each, line)
            line += each.text.count(b"\n")

    def parts(self, limit: int = LONGEST_DIFF) -> list[Part]:
        """Return one part or more, which together have every line of source and every summary."""
        whole = (*self._source, *self._said_to_be_generated)
        sections = [Section(each.path, piece) for each in whole for piece in each.pieces(limit)]
        groups: list[list[Section]] = [[]]
        room = limit
        for section in (*sections, *self._summaries):
            if len(section.text) > room and groups[-1]:
                groups.append([])
                room = limit
            groups[-1].append(section)
            room -= len(section.text)
        for section in self._extras:
            if len(section.text) <= room:
                groups[-1].append(section)
                room -= len(section.text)
        if self._summaries or len(groups) > 1:
            text = b"".join(each.text for each in self._patches)
            write_or_link(self._file, text, self._file.with_name("diff.patch"))
        return [self._part(group) for group in groups]

    def abridged(self, limit: int) -> str:
        """Return the first part, and name the files that it leaves out."""
        first, *rest = self.parts(limit)
        if not rest:
            return first.text
        names = listing({one_line(path) for part in rest for path in part.paths}, 200)
        return (
            f"{first.text}[ralphterm] There is no room here for the rest, which changes: {names}\n"
            f"[ralphterm] Read it in the whole diff, which is in {self._file}\n"
        )

    def _part(self, sections: list[Section]) -> Part:
        text = b"".join(section.text for section in sections).decode(errors="replace")
        paths = list(dict.fromkeys(section.path for section in sections))
        return Part(text, paths, digest(_POSITIONS.sub("", text.replace(str(self._file), ""))))

    def _sort_in(self, patch: FilePatch, line: int) -> None:
        """Decide how to show a file, whose diff starts at this line of the whole."""
        entries = self._objects.lookup(self._old, patch.old_path), self._objects.lookup(self._new, patch.path)
        old, new = map(self._objects.content, entries)
        was, now = self._kinds.of(patch.old_path, old), self._kinds.of(patch.path, new)
        is_new, kind = not entries[0], now if entries[1] else was
        # What was source stays source, whatever the work renames it to or writes at its top.
        if kind == "source" or (not is_new and was != kind) or patch.is_binary:
            self._source.append(patch)
            return
        packages = package_changes(posixpath.basename(patch.path), old, new) if kind == "lock file" else []
        is_doubtful = is_new and not packages
        if is_doubtful and len(patch.text) <= _LONGEST_NEW_FILE:
            self._said_to_be_generated.append(patch)
            return
        lines = [_description(patch, kind, len(new) if entries[1] else None), *packages]
        if kind == "lock file":
            lines += _lock_file_notes(packages, old, new)
        if is_doubtful:
            lines.append("It is new, and only its name or its first lines say what it is. Check that.")
        lines.append(f"Its diff starts at line {line} of {self._file}")
        summary = "".join(f"[ralphterm] {each}\n" for each in lines).encode(errors="replace")
        if is_doubtful:
            summary += b"[ralphterm] It begins:\n" + patch.text[:_SAMPLE].rstrip(b"\n") + b"\n"
        self._summaries.append(Section(patch.path, b"\n" + summary))
        if not packages and len(patch.text) <= _LONGEST_EXTRA:
            self._extras.append(Section(patch.path, patch.text))


def _description(patch: FilePatch, kind: FileKind, size: int | None) -> str:
    """Return the first line of a file's summary. `size` is None if it was deleted."""
    state = "deleted" if size is None else byte_size(size)
    if patch.old_path != patch.path:
        state += f", moved from {one_line(patch.old_path, 1000)}"
    added, removed = patch.line_counts()
    return f"Summary of {one_line(patch.path, 1000)}: a {kind}, {state}, lines +{added:,} -{removed:,}"


def _lock_file_notes(packages: list[str], old: bytes, new: bytes) -> list[str]:
    notes = [] if packages else ["No change of a package or its version could be read from it."]
    if hosts := new_hosts(old, new):
        notes.append(f"Hosts that it did not name before: {hosts}")
    return notes
