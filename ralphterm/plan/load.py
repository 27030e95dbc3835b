"""Finds plan files, and reads their text."""

import os
import stat
from difflib import get_close_matches
from pathlib import Path

from ralphterm.errors import Refusal
from ralphterm.files import PLANS_FOLDER, as_on_disk
from ralphterm.plan.model import MAX_BYTES, check_size

# What Spec Kit, Kiro, OpenSpec and their like keep beside a list of tasks.
_COMPANIONS = (
    "spec.md",
    "requirements.md",
    "bugfix.md",
    "prd.md",
    "proposal.md",
    "design.md",
    "plan.md",
    "research.md",
    "data-model.md",
    "quickstart.md",
    "context.md",
)
_COMPANION_FOLDERS = ("contracts", "specs")
_COMPLETED = "completed"
_SAVE_AS_UTF8 = "Save it as UTF-8."


def read_text(path: Path, name: str) -> str:
    """Return a plan file's text, or refuse one that is unreadable, too large or not UTF-8."""
    return _decode(_read_bytes(path, name), name)


def archive_path(plan: Path) -> Path:
    """Return the path that the plan moves to when it is finished."""
    return plan if plan.parent.name == _COMPLETED else plan.parent / _COMPLETED / plan.name


def find_plan(argument: str, cwd: Path, root: Path | None, or_archived: bool = False) -> Path:
    """Return the plan that a command-line argument names.

    That is a path, or a unique name in docs/plans/: the whole name, else the name after its date,
    else a part. With `or_archived`, it may be a finished plan.
    """
    path = cwd / os.path.expanduser(argument)
    if os.path.lexists(path) and not os.path.isdir(path):
        return as_on_disk(path)
    folders = dict.fromkeys(Path(os.path.realpath(base)) / PLANS_FOLDER for base in (cwd, root) if base)
    plans = [plan for folder in folders for plan in _entries(folder) if plan.suffix.lower() == ".md"]
    wanted = argument.casefold().removesuffix(".md")
    stems = {plan: plan.stem.casefold() for plan in plans}
    matches = (
        [plan for plan in plans if argument in (plan.name, plan.stem)]
        or [plan for plan in plans if wanted in (stems[plan], stems[plan].lstrip("0123456789-_"))]
        # A file name that is mistyped must not start some other plan.
        or [plan for plan in plans if f"-{argument.casefold()}-" in f"-{stems[plan]}-" and not path.is_dir()]
    )
    if len(matches) == 1 and wanted:
        return matches[0]
    if len(matches) > 1:
        shown = ", ".join(os.path.relpath(plan, cwd) for plan in matches[:5])
        raise Refusal(
            f"{len(matches)} plans match {argument}: {shown}.", "Give the path of the one you mean."
        )
    if os.path.isdir(path):
        inside = [entry.name for entry in _entries(path) if entry.name.lower() in ("tasks.md", "plan.md")]
        remedy = f"Did you mean {Path(argument, inside[-1])}?" if inside else "Name the plan's Markdown file."
        raise Refusal(f"{argument or '.'} is a folder, not a plan.", remedy)
    for former in (path, *(folder / f"{argument.removesuffix('.md')}.md" for folder in folders)):
        if os.path.isfile(finished := archive_path(former)):
            if or_archived:
                return finished
            raise Refusal(
                f"The plan {argument} is finished, and archived as {os.path.relpath(finished, cwd)}."
            )
    raise Refusal(f"The plan {argument} does not exist.", _suggestion(path, plans, cwd))


def companions(path: Path) -> list[Path]:
    """Return the documents beside the plan that explain it, such as its spec and design."""
    beside = {entry.name.lower(): entry for entry in _entries(path.parent) if entry != path}
    stem = path.stem.lower().removesuffix("-plan").removesuffix("-implementation")
    names = [*_COMPANIONS, f"{stem}-design.md", f"{stem}-spec.md"]
    found = [beside[name] for name in names if name in beside]
    # Beside any other file, a folder called specs is more likely the project's own.
    if path.name.lower() == "tasks.md":
        for folder in (beside[name] for name in _COMPANION_FOLDERS if name in beside):
            found += [file for entry in _entries(folder) for file in (entry, entry / "spec.md")]
    return [file for file in found if os.path.isfile(file)]


def _read_bytes(path: Path, name: str) -> bytes:
    try:
        mode = path.stat().st_mode
        if stat.S_ISDIR(mode):
            raise Refusal(f"Cannot read {name}: it is a folder.", "Name the plan's Markdown file in it.")
        if not stat.S_ISREG(mode):
            raise Refusal(f"Cannot read {name}: it is not a regular file.", "Save the plan to a file first.")
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except FileNotFoundError:
        raise Refusal(f"Cannot read {name}: it does not exist.", "Check the path.") from None
    except OSError as error:
        raise Refusal(
            f"Cannot read {name}: {error.strerror}.", "Check the path and its permissions."
        ) from None
    check_size(len(data), name)
    return data


def _decode(data: bytes, name: str) -> str:
    if b"\0" in data:
        raise Refusal(
            f"Cannot read {name}: it is not UTF-8 text. It has NUL bytes, as UTF-16 and binary files do.",
            _SAVE_AS_UTF8,
        )
    try:
        return data.decode("utf-8")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        cause = f"Cannot read {name}: it is not UTF-8 (byte 0x{data[error.start]:02x} on line {line})."
        raise Refusal(cause, _SAVE_AS_UTF8) from None


def _suggestion(path: Path, plans: list[Path], cwd: Path) -> str:
    beside = [entry for entry in _entries(path.parent) if entry.suffix.lower() == ".md"]
    known = {plan.stem: plan for plan in [*plans, *beside]}
    if close := get_close_matches(path.stem, known, n=1):
        return f"Did you mean {os.path.relpath(known[close[0]], cwd)}?"
    return f"Give the path of a Markdown file, or the name of one in {PLANS_FOLDER}/."


def _entries(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except OSError:
        return []
