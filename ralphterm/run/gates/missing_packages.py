"""Finds out whether a command failed for lack of packages that were never installed."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from ralphterm.git.objects import Objects
from ralphterm.run.gates.test_commands import Call, calls_of
from ralphterm.run.suite import Failure
from ralphterm.text import excerpt, printable
from ralphterm.workspace.copies.working_copy import WorkingCopy
from ralphterm.workspace.packages import node
from ralphterm.workspace.packages.manifests import Project, Tree, join
from ralphterm.workspace.packages.never_installed import lacks_packages, packages_for_modules, project_around
from ralphterm.workspace.packages.python import FIRST_INSTALLS
from ralphterm.workspace.packages.venv import active_environment

_MOST_OUTPUT = 200_000
_NODE_MANAGER = re.compile(r"(corepack +)?(npm|pnpm|yarn|bun)(\s|$)")
_RUNS_NODE_PACKAGE = re.compile(r"\b(npx|bunx|pnpm exec)\s")
_IN_NODE_MODULES = re.compile(r"(node +(-\S+ +)*)?\S*node_modules/")
_OTHER_FOLDER = re.compile(r"""\s(?:--prefix|--cwd|--dir|-C)[ =]+["']?([^\s"']+)""")
# What Node, Bun, TypeScript and bundlers say of a package that is not there.
_NO_NODE_PACKAGE = re.compile(
    r"""(?:Cannot find (?:module|package)|(?:Could not|Can't|Failed to) resolve(?: import)?):? """
    r"""['"]((?:@[\w.-]+/)?\w[\w.-]*)"""
)
# What package managers say of a project with no packages. Yarn 2 and later run no script in one.
_NO_NODE_MODULES = re.compile(
    r"node_modules (missing|state file)|seem to (have been installed|be present in your lockfile)"
    r"|spawn(Sync)? \S+ ENOENT"
)
_PYTHON_RUNNER = re.compile(rf"\b({'|'.join(FIRST_INSTALLS)}) run\s")
_NO_PYTHON_MODULE = re.compile(r"No module named '?(\w+)(?![\w.])")
_NO_COMMAND = re.compile(r"(?i)command\b.*\bnot (be )?found")


def projects_to_install(
    objects: Objects, tree: str, copy: WorkingCopy, script: str, cwd: str, failure: Failure
) -> set[Project]:
    """Return the projects that have no packages in the copy, and that the failed script needs."""
    files, output = Tree(objects, tree), _output(failure.log)
    calls = calls_of(script, objects, tree, cwd)
    found = {
        *_node_projects(files, calls, output, failure),
        *_python_projects(files, copy, calls, output, failure),
    }
    return {each for each in found if each and lacks_packages(files, each, copy.root)}


def declared_but_missing(objects: Objects, tree: str, log: Path) -> frozenset[str]:
    """Return the Python packages that the tree declares, and that the log says could not be imported."""
    # A test that is skipped for want of a package is not why the command failed.
    modules = set(_NO_PYTHON_MODULE.findall(re.sub(r"(?m)^SKIPPED .*", "", _output(log))))
    return frozenset(packages_for_modules(Tree(objects, tree), modules) if modules else ())


def _output(log: Path) -> str:
    return printable(excerpt(log, _MOST_OUTPUT))


def _node_projects(
    tree: Tree, calls: Sequence[Call], output: str, failure: Failure
) -> Iterator[Project | None]:
    """Yield the projects whose programs the calls run, and those that declare a missing package."""
    managers = [
        found[2]
        for call in calls
        for text in (*call.callers, call.text)
        if (found := _NODE_MANAGER.match(text))
    ]
    # What is missing then is the package manager.
    if failure.missing in (*managers, "node", "npx", "bunx"):
        return
    names = set(_NO_NODE_PACKAGE.findall(output))
    if managers and failure.missing:
        names.add(failure.missing)
    is_any_missing = bool(failure.missing or _NO_NODE_MODULES.search(output))
    entered = set()
    for call in calls:
        other = _OTHER_FOLDER.search(call.text) if _NODE_MANAGER.match(call.text) else None
        project = project_around(tree, join(call.folder, other[1] if other else ""), node.NODE)
        entered.add(project)
        is_in_script = any(map(_NODE_MANAGER.match, call.callers))
        if (
            _NODE_MANAGER.match(call.text)
            or _RUNS_NODE_PACKAGE.search(call.wrappers)
            or _IN_NODE_MODULES.match(call.text)
            or (is_in_script and is_any_missing)
        ):
            yield project
    for folder in tree.folders_with(node.MANIFEST) if names else ():
        project = project_around(tree, folder, node.NODE)
        is_involved = project in entered or f"{folder}/" in output
        if project and is_involved and names & node.declared_packages(tree, project.folder):
            yield project


def _python_projects(
    tree: Tree, copy: WorkingCopy, calls: Sequence[Call], output: str, failure: Failure
) -> Iterator[Project | None]:
    """Yield the projects in which a call such as `poetry run` did not find a program or a module."""
    is_any_missing = failure.missing or _NO_PYTHON_MODULE.search(output) or _NO_COMMAND.search(output)
    # The tools would install into an active environment, which is not the copy's.
    if not is_any_missing or active_environment(copy.env):
        return
    for call in calls:
        if (runner := _PYTHON_RUNNER.search(call.wrappers)) and runner[1] != failure.missing:
            yield project_around(tree, join("", call.folder), runner[1])
