"""Which run a word means."""

import os
from pathlib import Path

from ralphterm.errors import Refusal
from ralphterm.text import listing, one_line


def is_run_folder(path: Path) -> bool:
    return os.path.isfile(path / "events.jsonl")


def choose_run(word: str, runs: Path | None) -> Path:
    """`runs` is the repository's folder of runs, if there is a repository."""
    if runs and "/" not in word and is_run_folder(runs / word):
        return (runs / word).resolve()
    if is_run_folder(Path(word)):
        return Path(word).resolve()
    # An id starts with the time, so the last is the newest.
    known = (
        sorted(path for path in runs.glob("*") if is_run_folder(path) and not path.is_symlink())
        if runs
        else []
    )
    if not known:
        raise Refusal("This repository has no run yet.", "Start one with `ralphterm run PLAN`.")
    if word == "latest":
        return known[-1]
    matches = [path for path in known if path.name.startswith(word) or path.name.endswith(word)]
    if not matches:
        newest = listing(path.name for path in known[-3:])
        raise Refusal(
            f"There is no run `{one_line(word, 60)}`.", f"Name a run's folder or its id, such as {newest}."
        )
    if len(matches) > 1:
        names = listing((path.name for path in matches), 5)
        raise Refusal(f"`{word}` fits several runs: {names}.", "Give more of the id.")
    return matches[0]
