"""Says what has to be installed so that a folder's packages are those of a tree."""

import re
import shlex
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from ralphterm.errors import RalphtermError
from ralphterm.git.objects import Objects
from ralphterm.text import printable
from ralphterm.workspace.packages import (
    bundler_and_composer,
    cargo_and_go,
    node,
    node_modules,
    python,
    venv_state,
)
from ralphterm.workspace.packages.manifests import (
    Install,
    InstallRequest,
    NeedsSetup,
    Project,
    Tree,
    changed_files,
)
from ralphterm.workspace.packages.npm_paths import as_in_checkout

_STATUS = r"(?:5\d\d|429)"
_UNREACHABLE = re.compile(
    "|".join(
        [
            # Node's codes, which npm, pnpm and Yarn pass on, and Bun's.
            r"\b(?:ECONNREFUSED|ECONNRESET|ENOTFOUND|EAI_AGAIN|E(?:SOCKET)?TIMEDOUT|E(?:NET|HOST)UNREACH)\b",
            r"ERR_SOCKET_TIMEOUT|FETCH_ERROR|network timeout|socket hang up|Timeout awaiting",
            r"trouble with your network connection|tunneling socket could not be established",
            r"Connection(?:Refused|Closed)|FailedToOpenSocket|Timeout downloading|DNSResolveFailed",
            # The system's words, and those of curl, Go and Rust.
            r"connection (?:refused|reset by peer|timed out|aborted)|network is unreachable|no route to host",
            r"failure in name resolution|name or service not known|nodename nor servname",
            r"no such host|dns error",
            r"could(?: not|n't) (?:resolve (?:host|proxy)|connect to server)|server misbehaving",
            r"(?:operation|read|request) timed out|(?:i/o|TLS handshake) timeout|timeout was reached",
            r"All attempts to connect to \S+ failed|(?:Connect|Read)TimeoutError|NewConnectionError",
            # A registry that answers, and is down or overloaded.
            rf"\b(?:code E|ERR_PNPM_FETCH_|Response Code: |too many |HTTP error ){_STATUS}\b",
            rf"\b{_STATUS}:? (?:Internal Server|Server Error|Bad Gateway)",
            rf"\b{_STATUS} Service (?:Temporarily )?Unavailable",
            rf"\b{_STATUS} (?:Gateway Time-?out|Too Many Requests)",
            rf"HTTP response from .*, got {_STATUS}\b|GET \S+ - {_STATUS}\b",
        ]
    ),
    re.IGNORECASE,
)

_TOOLCHAINS = (node, python, cargo_and_go, bundler_and_composer)
_PYTHON = "python"
_OUT_OF_DATE_TOOLCHAINS = {node.NODE: node, _PYTHON: python}


def is_network_failure(output: str) -> bool:
    """Say whether an install's output shows that the registry was down or out of reach."""
    # Some tools wrap their lines.
    return _UNREACHABLE.search(" ".join(printable(output).replace("│", " ").split())) is not None


def manifest_changes(
    objects: Objects, old_tree: str, new_tree: str, checkout: Path | None = None
) -> set[str]:
    """Return the manifests, lock files and install settings whose changes affect what is installed.

    A project in a folder such as fixtures/ or vendor/ counts only if the checkout has packages for it.
    """
    old, new = Tree(objects, old_tree), Tree(objects, new_tree)
    return {
        path
        for toolchain in _TOOLCHAINS
        for path in changed_files(toolchain.install_inputs, old, new)
        if toolchain.is_used(old, path, checkout) or toolchain.is_used(new, path, checkout)
    }


def with_checkouts_paths(objects: Objects, old_tree: str, new_tree: str, copy: Path, checkout: Path) -> str:
    """Return the new tree, with the copy's name and paths taken out of its manifests and lock files."""
    paths = manifest_changes(objects, old_tree, new_tree, checkout)
    return as_in_checkout(Tree(objects, old_tree), Tree(objects, new_tree), paths, copy, checkout)


def without_outside_changes(
    objects: Objects, old_tree: str, new_tree: str, checkout: Path, env: Mapping[str, str]
) -> str:
    """Return the old tree, with the new one's files for what only `workspace.setup` can install."""
    new = Tree(objects, new_tree)
    for toolchain in _TOOLCHAINS:
        # Each error names the files of one project, so ask until none is left.
        tried = None
        while old_tree not in (tried, new_tree):
            tried = old_tree
            # Any other error is reported when a copy needs the packages.
            with suppress(RalphtermError):
                try:
                    old = Tree(objects, old_tree)
                    list(toolchain.installs(InstallRequest(old, new, new, checkout, env, checkout=checkout)))
                except NeedsSetup as error:
                    old_tree = objects.take_from(old_tree, new_tree, error.paths)
    return old_tree


def installs_for(
    objects: Objects,
    installed_for: str,
    tree: str,
    base: str,
    root: Path,
    env: Mapping[str, str],
    *,
    also: Collection[Project] = (),
    checkout: Path | None = None,
    first: Collection[Project] = (),
) -> list[Install]:
    """Return what to run, in order, at `root`, which shows `tree` and has the packages of `installed_for`.

    A lock file is updated only if the task, which began at `base`, changed it or its manifests. The projects
    in `also` are installed in any case, and those in `first` for the first time.
    """
    trees = Tree(objects, installed_for), Tree(objects, tree), Tree(objects, base)
    found: list[Install] = []
    for toolchain in _TOOLCHAINS:
        folders = {folder for folder, tool in also if _OUT_OF_DATE_TOOLCHAINS[tool] is toolchain}
        found += toolchain.installs(InstallRequest(*trees, root, env, folders, checkout, first=first))
    return found


def out_of_date_projects(
    objects: Objects, tree: str, checkout: Path, env: Mapping[str, str] = {}
) -> set[Project]:
    """Return the projects whose installed packages are known not to be those of `tree`."""
    files = Tree(objects, tree)
    return {
        *(Project(folder, node.NODE) for folder in node_modules.out_of_date(files, checkout)),
        *(Project(folder, _PYTHON) for folder in venv_state.out_of_date(files, checkout, env)),
    }


def tree_installed_for(objects: Objects, tree: str, checkout: Path) -> str:
    """Return `tree`, with the manifests of an earlier one whose packages are still installed."""
    new = Tree(objects, tree)
    if not (old := venv_state.tree_with_dropped(new, checkout, _checked_out_before(objects))):
        return tree
    return objects.take_from(tree, old.oid, changed_files(python.install_inputs, old, new))


def update_commands(
    objects: Objects, old_tree: str, new_tree: str, checkout: Path, env: Mapping[str, str]
) -> list[str]:
    """Return what the user types at the checkout's root to bring its packages to the new tree."""
    commands = []
    for toolchain in _TOOLCHAINS:
        # This is advice at the end of a run, which must not fail for want of it.
        with suppress(RalphtermError, OSError):
            new = Tree(objects, new_tree)
            for folder, command, _, _ in toolchain.installs(
                InstallRequest(Tree(objects, old_tree), new, new, checkout, env, for_user=True)
            ):
                commands.append(f"(cd {shlex.quote(folder)} && {command})" if folder else command)
    return commands


def _checked_out_before(objects: Objects) -> Iterator[tuple[Tree, float]]:
    """Yield the trees in HEAD's reflog, newest first, each with the time at which HEAD left it."""
    options = ["--walk-reflogs", "--no-show-signature", "--date=unix", "--format=%T %gd", "-n200"]
    log = objects.git.attempt("log", *options, "HEAD", "--", ok=(0, 128))[1].decode()
    for (_, moved_at), (tree, _) in pairwise(re.findall(r"(?m)^(\w+) .*@\{(\d+)\}$", log)):
        # git rounds the time down.
        yield Tree(objects, tree), int(moved_at) + 1
