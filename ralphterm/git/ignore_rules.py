"""Asks git what its ignore rules say of some paths, whether or not it tracks them."""

import os
from collections.abc import Collection
from pathlib import Path
from tempfile import TemporaryDirectory

from ralphterm.git.command import Git, nul_separated
from ralphterm.git.objects import Objects, prefixes

GITIGNORE = ".gitignore"


def ignored_on_disk(git: Git, root: Path, paths: Collection[str]) -> set[str]:
    """Return those of the paths that the rules under `root` ignore."""
    return {path.removeprefix("./") for path in _check_ignore(git, root, paths)}


def ignored_by_tree(objects: Objects, tree: str, paths: Collection[str]) -> set[str]:
    """Return those of the paths that the rules in the tree ignore, whatever is on disk."""
    if not paths:
        return set()
    folders = {folder for path in paths for folder in ("", *prefixes(path)[:-1])}
    with TemporaryDirectory() as scratch:
        for name in (os.path.join(folder, GITIGNORE) for folder in folders):
            if rules := objects.lookup(tree, name):
                Path(scratch, name).parent.mkdir(parents=True, exist_ok=True)
                Path(scratch, name).write_bytes(objects.content(rules))
        return ignored_on_disk(objects.git, Path(scratch), paths)


def included_again(git: Git, root: Path, paths: Collection[str]) -> set[str]:
    """Return those of the paths that a rule with `!` and their name keeps from being ignored."""
    fields = _check_ignore(git, root, paths, "-v")
    rules = zip(fields[2::4], fields[3::4], strict=True)
    return {path[2:] for rule, path in rules if rule[0] == "!" and os.path.basename(path) in rule}


def _check_ignore(git: Git, root: Path, paths: Collection[str], *options: str) -> list[str]:
    if not paths:
        return []
    # The command refuses literal pathspecs, so `./` keeps a leading colon from being read as magic.
    place = "-C", str(root), "--work-tree", str(root), "--no-literal-pathspecs"
    names = nul_separated(f"./{path}" for path in paths)
    asking = "check-ignore", "--no-index", *options, "-z", "--stdin"
    return os.fsdecode(git.attempt(*place, *asking, stdin=names, ok=(0, 1))[1]).split("\0")[:-1]
