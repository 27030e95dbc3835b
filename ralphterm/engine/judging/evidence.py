"""Checks the places that a judge cites against the tree."""

import os
import re
from pathlib import Path

from ralphterm.vcs.objects import Objects

_URL = re.compile(r"\b[a-z][a-z0-9+.-]{1,15}://\S+")
_LINES = re.compile(r"(?::L?|#L)\d{1,9}(?:[-\u2013,]L?\d{1,9})*(?!\w)")
# Where a path can begin, in the text before its line number.
_STARTS = re.compile(r"(?<![^\s`'\"(\[{<*,;:=])(?=\S)|(?<=[\s`]_)")
# What is surely meant as a file, unlike a time of day, an address with its port, or an image's tag.
_LOOKS_LIKE_PATH = re.compile(
    r"(?![\w.-]+\.(?:com|org|net|io|dev)/)[^/]*/.*[^\d/].*|.*\.(?!(?:com|org|net|io|dev|local)$)[A-Za-z]\w{0,9}|\w*file"
)
_NOTHING = re.compile(r"[\W_]*(|n/?a|none|no evidence|evidence|unknown|tbd|todo|yes|ok|met|true)[\W_]*", re.I)
_LONGEST_PATH = 400


class Evidence:
    def __init__(self, objects: Objects, tree: str, root: Path, cwd: Path) -> None:
        self._objects, self._tree, self._root, self._cwd = objects, tree, root, cwd
        self._lengths: dict[str, int] = {}

    def flaw(self, text: str) -> str | None:
        """Why the text is no evidence. One place that was made up discredits the rest."""
        if _NOTHING.fullmatch(text):
            return "gave no evidence"
        text = _URL.sub(" ", text)
        for cited in _LINES.finditer(text):
            before = text[max(0, cited.start() - _LONGEST_PATH) : cited.start()].rstrip("`*")
            # Longest first, since a path can hold spaces.
            names = [before[start.start() :] for start in _STARTS.finditer(before)]
            length = next((found for name in names if (found := self._length(name)) is not None), None)
            if length is None and not (names and _LOOKS_LIKE_PATH.fullmatch(names[-1])):
                continue
            if not all(0 < int(line) <= (length or 0) for line in re.findall(r"\d+", cited[0])):
                return f"cited {names[-1]}{cited[0]}, which is not in the tree"
        return None

    def _length(self, name: str) -> int | None:
        """In lines. None if there is no such file."""
        for folder in (self._root, self._cwd):
            if entry := self._objects.lookup(self._tree, os.path.relpath(folder / name, self._root)):
                if entry.oid not in self._lengths:
                    self._lengths[entry.oid] = len(self._objects.content(entry).splitlines())
                return self._lengths[entry.oid]
        return None
