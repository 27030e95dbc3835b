"""Compares the packages in a venv with a tree's lock file or requirements."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from ralphterm.workspace.packages.manifests import Tree, changed_files, join
from ralphterm.workspace.packages.outside_venvs import outside_venv
from ralphterm.workspace.packages.python import install_inputs
from ralphterm.workspace.packages.python_projects import (
    LOCK_FILES,
    default_groups,
    lock_file,
    requirement_lists,
)
from ralphterm.workspace.packages.requirements import MANIFESTS, Requirement, Source, locked_versions
from ralphterm.workspace.packages.venv import SEEDS, Venv, flatten, is_same_version, venv_in


def out_of_date(tree: Tree, checkout: Path, env: Mapping[str, str]) -> Iterator[str]:
    """Yield the folders of the projects whose venv is known to differ from what the tree asks for."""
    for project_root, venv in _venvs(tree, checkout, env):
        if _differs(tree, project_root, checkout, venv):
            yield project_root


def tree_with_dropped(tree: Tree, checkout: Path, earlier: Iterable[tuple[Tree, float]]) -> Tree | None:
    """Find the tree that asked for an installed package which `tree` does not, as before a pull.

    `earlier` has the trees that were checked out, newest first, each with the time until which it was.
    """
    unasked = {}
    for project_root, venv in _venvs(tree, checkout):
        for name in venv.installed.keys() - _asked_for(tree, project_root, checkout, venv) - SEEDS:
            unasked[name, project_root] = venv
    for old, until in earlier if unasked else ():
        # One that was installed since then is the user's own addition.
        unasked = {key: venv for key, venv in unasked.items() if venv.installed[key[0]].installed_at < until}
        if not unasked:
            break
        if not changed_files(install_inputs, old, tree):
            continue
        venvs = {project_root: venv for (_, project_root), venv in unasked.items()}
        for project_root, venv in venvs.items():
            if any((name, project_root) in unasked for name in _asked_for(old, project_root, checkout, venv)):
                return old
    return None


def _venvs(tree: Tree, checkout: Path, env: Mapping[str, str] = {}) -> Iterator[tuple[str, Venv]]:
    for project_root in tree.folders_with(*MANIFESTS, "requirements.txt"):
        if path := venv_in(checkout / project_root) or outside_venv(checkout / project_root, env):
            yield project_root, Venv(path, checkout)


def _asked_for(tree: Tree, project_root: str, checkout: Path, venv: Venv) -> set[str]:
    """Return the installed packages that any of the project's lists needs."""
    lists = requirement_lists(tree, project_root, checkout)
    projects = [Requirement("", folder=source.folder) for source in lists if source.kind == "main"]
    own = {package.name for need in projects if (package := venv.find(need))}
    return own | venv.reached_from(venv.applicable(flatten(lists, lists)))


def _differs(tree: Tree, project_root: str, checkout: Path, venv: Venv) -> bool:
    if not venv.installed.keys() - SEEDS:
        return False
    if (project := venv.from_folder(project_root)) and not project.is_editable:
        # Tests would import the code as it was when it was installed.
        return True
    lists = {
        source: [need for need in venv.applicable(needs) if need.name]
        for source, needs in requirement_lists(tree, project_root, checkout).items()
    }
    lock = lock_file(tree, project_root, checkout)
    versions = locked_versions(tree, join(project_root, lock)) if lock else {}
    if any(
        versions.get(name) and not any(is_same_version(package.version, other) for other in versions[name])
        for name, package in venv.installed.items()
    ):
        return True
    requirements_txt = Source("file", project_root, join(project_root, "requirements.txt"))
    main = lists.get(requirements_txt) or lists.get(Source("main", project_root), [])
    # With none of them there, the venv may be for something else.
    if main and not any(map(venv.find, main)) and not venv.from_folder(project_root):
        return False
    # A lock file may override a pin.
    if not all(map(venv.find, main)) or (not lock and any(map(venv.has_other_version, main))):
        return True
    if LOCK_FILES.get(lock) != "uv":
        return False

    # A default group that is only partly installed has gained a package since.
    whole = [source for source, needs in lists.items() if all(map(venv.has, needs))]
    projects = [Requirement("", folder=source.folder) for source in lists if source.kind == "main"]
    explained = venv.reached_from([*flatten(lists, whole), *projects])
    groups = {Source("group", project_root, name) for name in default_groups(tree, project_root)}
    needs = flatten(lists, groups.difference(whole))
    return any(venv.find(need) and need.name not in explained for need in needs)
