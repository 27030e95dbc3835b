"""Finds a tree's Python projects: their roots, lock files, members and lists of requirements."""

from pathlib import Path

from ralphterm.workspace.packages.manifests import (
    Tree,
    is_data_folder,
    join,
    matches,
    parent,
    relative,
    strings,
    table,
    upward,
)
from ralphterm.workspace.packages.requirements import (
    MANIFESTS,
    PIPFILE,
    PYPROJECT,
    RequirementLists,
    Source,
    canonical,
    file_requirements,
    is_requirements_file,
    project_folder,
    project_requirements,
)
from ralphterm.workspace.packages.venv import venv_in

LOCK_FILES = {"uv.lock": "uv", "poetry.lock": "poetry", "pdm.lock": "pdm"}


def lock_file(tree: Tree, folder: str, root: Path) -> str:
    """Return the name of the project's lock file, tracked or not, or the empty string."""
    if not tree.has(join(folder, PYPROJECT)):
        return ""
    tracked = (name for name in LOCK_FILES if tree.has(join(folder, name)))
    return next(tracked, "") or next((name for name in LOCK_FILES if (root / folder / name).exists()), "")


def project_root_of(tree: Tree, folder: str, root: Path) -> str:
    """Return the nearest folder with an environment, a lock file or a Pipfile, or else the root."""
    return next(
        (
            above
            for above in upward(folder)
            if lock_file(tree, above, root) or tree.has(join(above, PIPFILE)) or venv_in(root / above)
        ),
        "",
    )


def workspace_members(tree: Tree, project_root: str) -> list[str]:
    """Return the project's folder, then those of the other members of its uv workspace."""
    workspace = tree.table(join(project_root, PYPROJECT), "tool", "uv", "workspace")
    patterns = [
        *strings(workspace.get("members")),
        *(f"!{path}" for path in strings(workspace.get("exclude"))),
    ]
    others = tree.folders_with(PYPROJECT) if patterns else []
    return [
        project_root,
        *(
            folder
            for folder in others
            if folder != project_root and matches(relative(folder, project_root), patterns)
        ),
    ]


def path_dependencies(tree: Tree, folder: str) -> set[str]:
    """Return the folders that the project depends on by path."""
    manifest = join(folder, PYPROJECT)
    groups = tree.table(manifest, "tool", "poetry", "group").values()
    tables = [
        tree.table(manifest, "tool", "uv", "sources"),
        tree.table(manifest, "tool", "poetry", "dependencies"),
    ]
    specs = [
        table(spec)
        for found in (*tables, *(table(group, "dependencies") for group in groups))
        for spec in found.values()
    ]
    listed = {
        need.folder for need in file_requirements(tree, join(folder, "requirements.txt")) if need.folder
    }
    return listed | {join(folder, str(spec["path"])) for spec in specs if "path" in spec}


def requirement_lists(tree: Tree, project_root: str, root: Path) -> RequirementLists:
    """Return every list of requirements that the project's environment may be there for."""
    if lock_file(tree, project_root, root):
        folders, files = workspace_members(tree, project_root), []
    else:
        folders = [
            folder
            for folder in tree.folders_with(*MANIFESTS)
            if project_root_of(tree, folder, root) == project_root
        ]
        files = [
            path
            for path in filter(is_requirements_file, tree.paths)
            if project_root_of(tree, parent(path), root) == project_root
        ]
    lists = {
        source: needs for folder in folders for source, needs in project_requirements(tree, folder).items()
    }
    lists |= {Source("file", project_folder(path), path): file_requirements(tree, path) for path in files}
    return {
        source: needs
        for source, needs in lists.items()
        if source.folder == project_root or not is_data_folder(source.folder)
    }


def default_groups(tree: Tree, project_root: str) -> list[str]:
    """Return the dependency groups that a plain `uv sync` installs."""
    manifest = join(project_root, PYPROJECT)
    named = tree.table(manifest, "tool", "uv").get("default-groups", ["dev"])
    if named == "all":
        named = list(tree.table(manifest, "dependency-groups"))
    return [canonical(name) for name in strings(named)]
