"""Notices changes where a snapshot does not look: in nested repositories, and in the caller's checkout."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from ralphterm.files import signature
from ralphterm.vcs.git import Git, GitFailed

# For each uncommitted file a value that any write changes, and for each repository (`path/`) its commit.
Fingerprint = dict[str, str]


def of_repository(root: Path, env: Mapping[str, str], prefix: str = "") -> Fingerprint:
    if not (root / ".git").exists():
        # A submodule that is not checked out: git sees nothing that is written there.
        files = (Path(folder, name) for folder, _, names in os.walk(root) for name in names)
        return {f"{prefix}{path.relative_to(root)}": str(signature(path)) for path in files}
    flags = ["--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--no-renames", "--untracked-files=all"]
    try:
        rows = Git(root, root / ".git", env).fields("--no-optional-locks", "status", *flags)
    except GitFailed as error:
        return {prefix: error.stderr}
    found = {}
    for row in rows:
        if row.startswith("# branch.oid "):
            found[prefix] = row.split()[-1]
        elif not row.startswith("#"):
            path = row.split(" ", {"1": 8, "u": 10}.get(row[0], 1))[-1].rstrip("/")
            if (root / path / ".git").exists():
                found |= of_repository(root / path, env, f"{prefix}{path}/")
            else:
                found[prefix + path] = str(signature(root / path))
    return found


def of_nested(root: Path, paths: Iterable[str], env: Mapping[str, str]) -> Fingerprint:
    found: Fingerprint = {}
    for path in paths:
        found |= of_repository(root / path, env, f"{path}/")
    return found


def differences(before: Fingerprint, after: Fingerprint) -> set[str]:
    return {path for path, _ in before.items() ^ after.items()}
