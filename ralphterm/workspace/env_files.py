"""Finds a checkout's ignored `.env` files, and reads their variables."""

import codecs
import io
import os
import re
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from dotenv.parser import parse_stream
from dotenv.variables import parse_variables
from pathspec import GitIgnoreSpec

from ralphterm.git.checkout import Checkout
from ralphterm.git.objects import prefixes
from ralphterm.secret_rules import Variable
from ralphterm.workspace.copies.kinds import kind_of

_ENV_FILE = re.compile(r"\.env(rc)?([._-].*)?|.*\.env(\..*)?|\.flaskenv|\.dev\.vars(\..*)?", re.I)
# Examples, and code that only has such a name.
_OTHER_FILE = re.compile(r".*[._-](example|sample|template|dist|[cm]?[jt]s|py)|(example|sample)\.env", re.I)
_LARGEST_FILE = 1024 * 1024
# Of each untracked folder, which can hold a whole data set, only this many are searched, the nearest first.
_MOST_FOLDERS = 200
# An assignment that is commented out, or that only a shell or another library would accept.
_LOOSE_ASSIGNMENT = re.compile(r"[\s#]*(?:[a-z]+ (?:-x )?)?(?P<name>[\w.-]+)(?: *= *|: +)(?P<value>.+)")


def env_files(checkout: Checkout, copied: Collection[str] = ()) -> list[Path]:
    """Return the ignored `.env` files of the checkout and its submodules, and any that the globs name."""
    root, git = checkout.root, checkout.git
    paths = []
    for entry in git.fields("ls-files", "-z", "--others", "--directory"):
        files = _files_below(root, entry) if entry.endswith("/") else [entry]
        paths += [path for path in files if _is_env_file(root, path)]
    if paths:
        named = {path.relative_to(root).as_posix() for glob in copied for path in root.glob(glob)}
        for path in git.fields("ls-files", "-z", "--others", "--exclude-standard", "--", *paths):
            if path in paths and named.isdisjoint(prefixes(path)) and not _is_ignored_at_head(checkout, path):
                paths.remove(path)
    inner = (file for submodule in checkout.submodules().values() for file in env_files(submodule))
    return [*(root / path for path in paths), *inner]


def read_env_file(path: Path) -> list[Variable]:
    """Return every value that the file gives a variable, as written and with `${NAME}` filled in."""
    variables: list[Variable] = []
    for binding in parse_stream(io.StringIO(_text_of(path), newline=None)):
        if binding.key and binding.value is not None:
            filled = "".join(part.resolve(dict(variables)) for part in parse_variables(binding.value))
            variables += [(binding.key, value) for value in dict.fromkeys((binding.value, filled))]
        else:
            variables += _loose_assignments(binding.original.string)
    return variables


def _loose_assignments(text: str) -> Iterator[Variable]:
    for line in text.splitlines():
        if found := _LOOSE_ASSIGNMENT.fullmatch(line):
            value = found["value"].partition(" #")[0].strip(" \t;").strip("'\"`")
            # With a space, it is more likely a sentence in a comment.
            if " " not in value:
                yield found["name"], value


def _text_of(path: Path) -> str:
    with suppress(OSError), path.open("rb") as file:
        content = file.read(_LARGEST_FILE)
        # PowerShell writes UTF-16.
        if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            return content.decode("utf-16", "replace")
        return os.fsdecode(content.removeprefix(codecs.BOM_UTF8).replace(b"\0", b"\n"))
    return ""


def _is_env_file(root: Path, path: str) -> bool:
    name = os.path.basename(path)
    # Only a regular file, since reading a named pipe could wait for ever.
    return bool(_ENV_FILE.fullmatch(name)) and not _OTHER_FILE.fullmatch(name) and os.path.isfile(root / path)


def _files_below(root: Path, top: str) -> Iterator[str]:
    """Yield the files below an untracked folder, outside packages and caches."""
    waiting = deque([top.rstrip("/")])
    for _ in range(_MOST_FOLDERS):
        if not waiting:
            return
        folder = waiting.popleft()
        with suppress(OSError), os.scandir(root / folder) as entries:
            is_folder = {entry.name: entry.is_dir(follow_symlinks=False) for entry in entries}
            if kind_of(os.path.basename(folder), is_folder, None) in ("data", "build"):
                waiting += (f"{folder}/{name}" for name in is_folder if is_folder[name] and name != ".git")
                yield from (f"{folder}/{name}" for name in is_folder if not is_folder[name])


def _is_ignored_at_head(checkout: Checkout, path: str) -> bool:
    """Whether a committed `.gitignore` names the path. A stopped task may have changed the one on disk."""
    for folder in ("", *(f"{each}/" for each in prefixes(path)[:-1])):
        rules = checkout.git.attempt("cat-file", "blob", f"HEAD:{folder}.gitignore", ok=(0, 128))[1]
        # git passes over a pattern that makes no sense, and pathspec refuses it.
        with suppress(ValueError):
            if GitIgnoreSpec.from_lines(os.fsdecode(rules).splitlines()).match_file(path[len(folder) :]):
                return True
    return False
