"""An attempt's files, as much of each as the page has room for."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from ralphterm.records.run_records import attempt_place
from ralphterm.text import plain, printable

# In bytes: the most of one file, of all together, and what a file keeps however many there are.
LONGEST, ALL_TOGETHER, SHORTEST = 200_000, 12_000_000, 1_000

# In the order of the page. Raw logs, prompts and the reviewer's copies of the diff are left to the folder.
_TITLES = {
    r"diff\.patch": "Diff",
    r"validation.*\.log": "Validation output",
    r"check\.log": "Check output",
    r"judge.*\.reply\.md": "Judge's reply",
    r"judge.*(?<!\.raw)\.log": "Judge's transcript",
    r"reviewer.*\.reply\.md": "Reviewer's reply",
    r"implementer.*\.reply\.md": "Implementer's reply",
    r"implementer.*(?<!\.raw)\.log": "Implementer's transcript",
    r"reviewer.*(?<!\.raw)\.log": "Reviewer's transcript",
    r".*(?<!\.raw)\.log": "Hook output",
}
_BINARY_DATA = re.compile(r"^GIT binary patch\n(?:(?!diff --git ).*\n?)*", re.M)
_DIFF_LINES = (
    ("file", ("diff --git ",)),
    ("meta", ("+++ b/", "--- a/", '+++ "b/', '--- "a/', "+++ /dev/null", "--- /dev/null", "index ", "@@")),
    ("added", ("+",)),
    ("removed", ("-",)),
)


class Exhibit(NamedTuple):
    title: str
    path: Path
    # From the run's folder.
    name: str
    size: int

    def passages(self, limit: int) -> Iterator[tuple[str, str]]:
        """Stretches of the text, each with its kind. The file is read only now."""
        is_diff = self.path.suffix == ".patch"
        # A diff is read from its start, and a log for how it ended.
        head_size = self.size if self.size <= limit else limit * (3 if is_diff else 1) // 4
        try:
            with self.path.open("rb") as file:
                head = file.read(head_size)
                file.seek(max(head_size, self.size - (limit - head_size)))
                tail = file.read(min(self.size, limit) - head_size)
        except OSError as error:
            yield "cut", f"It cannot be read: {error.strerror}."
            return
        if tail:
            head, tail = head[: head.rfind(b"\n") + 1] or head, tail[tail.find(b"\n") + 1 :] or tail
        yield from _stretches(head, is_diff)
        if tail:
            cut = self.size - len(head) - len(tail)
            yield "cut", f"{cut:,} bytes are cut here. The whole text is {self.name} in the run's folder."
            yield from _stretches(tail, is_diff)


def exhibits_of(run: Path, task_id: str, attempt: int) -> list[Exhibit]:
    """Found by the folder's layout. A path in the journal may be another machine's, or made up."""
    place = attempt_place(task_id, attempt)
    folder = run / place
    # A link could lead to any file of the reader's, and put it on a page that is then shared.
    if os.path.realpath(folder) != str(folder) or not os.path.isdir(folder):
        return []
    sizes = {}
    for entry in os.scandir(folder):
        # A run that is going on renames files.
        with suppress(OSError):
            if entry.is_file(follow_symlinks=False):
                sizes[entry.name] = entry.stat().st_size
    return [
        Exhibit(title, folder / name, f"{place}/{name}", sizes.pop(name))
        for pattern, title in _TITLES.items()
        for name in sorted(filter(re.compile(pattern).fullmatch, sizes), key=lambda name: (len(name), name))
    ]


def fair_limit(sizes: list[int]) -> int:
    """The most bytes of any one text. What short texts leave unused goes to the long ones."""
    room = ALL_TOGETHER
    for done, size in enumerate(sorted(sizes)):
        share = room // (len(sizes) - done)
        if size > share:
            return max(SHORTEST, min(LONGEST, share))
        room -= size
    return LONGEST


def _stretches(data: bytes, is_diff: bool) -> Iterator[tuple[str, str]]:
    text = data.decode(errors="replace")
    if not is_diff:
        yield "text", printable(text)
        return
    # Line by line, so that a carriage return in a file cannot pass for a line of the diff.
    lines = _BINARY_DATA.sub("(binary content)\n", text).removesuffix("\n").split("\n")
    for kind, group in groupby(lines, _kind_of_line):
        yield kind, "".join(plain(line.removesuffix("\r")).replace("\n", "↵") + "\n" for line in group)


def _kind_of_line(line: str) -> str:
    return next((kind for kind, starts in _DIFF_LINES if line.startswith(starts)), "text")
