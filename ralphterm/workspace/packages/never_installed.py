"""Tells which of a tree's projects have no packages at all, and which packages they declare."""

import re
from collections.abc import Collection
from pathlib import Path

from ralphterm.workspace.packages import node
from ralphterm.workspace.packages.manifests import Project, Tree, is_data_folder, join, upward
from ralphterm.workspace.packages.requirements import (
    MANIFESTS,
    PIPFILE,
    PYPROJECT,
    canonical,
    file_requirements,
    is_requirements_file,
    pipfile_requirements,
    project_folder,
    project_requirements,
)
from ralphterm.workspace.packages.venv import SEEDS, Venv, venv_in

# What a package's name often has beside its module's, as in PyYAML and python-dateutil.
_AFFIXES = re.compile(r"^(python-|py)|-(python|py|binary)$")
# Common modules whose package has quite another name.
_PACKAGES_BY_MODULE = {
    "attr": "attrs",
    "bs4": "beautifulsoup4",
    "cv2": "opencv-python",
    "git": "gitpython",
    "pil": "pillow",
    "rest-framework": "djangorestframework",
    "sklearn": "scikit-learn",
}


def project_around(tree: Tree, folder: str, tool: str) -> Project | None:
    """Return the project that the tool works on when it is run in this folder, if there is one."""
    if tool == node.NODE:
        found = node.project_around(tree, folder)
    else:
        found = next((above for above in upward(folder) if tree.has(join(above, _manifest_of(tool)))), None)
    return None if found is None else Project(found, tool)


def lacks_packages(tree: Tree, project: Project, root: Path) -> bool:
    """Say whether the project needs packages, and has none under `root`."""
    folder, tool = project
    if tool == node.NODE:
        return node.lacks_packages(tree, folder, root)
    lists = (pipfile_requirements if tool == "pipenv" else project_requirements)(tree, folder)
    venv = venv_in(root / folder)
    return any(lists.values()) and not (venv and Venv(venv, root).installed.keys() - SEEDS)


def packages_for_modules(tree: Tree, modules: Collection[str]) -> set[str]:
    """Return the tree's declared Python packages that, going by their names, have these modules."""
    lists = [file_requirements(tree, path) for path in tree.paths if _is_own_requirements_file(path)]
    for folder in tree.folders_with(*MANIFESTS, PIPFILE):
        if not is_data_folder(folder):
            lists += [
                *project_requirements(tree, folder).values(),
                *pipfile_requirements(tree, folder).values(),
            ]
    names = {_PACKAGES_BY_MODULE.get(name, name) for name in map(canonical, modules)}
    declared = {need.name for needs in lists for need in needs}
    return {name for name in declared if name in names or _AFFIXES.sub("", name) in names}


def _manifest_of(tool: str) -> str:
    return PIPFILE if tool == "pipenv" else PYPROJECT


def _is_own_requirements_file(path: str) -> bool:
    return is_requirements_file(path) and not is_data_folder(project_folder(path))
