"""Notices changed dependencies of Bundler and Composer, whose install is left to `workspace.setup`."""

from collections.abc import Iterator
from pathlib import Path

from ralphterm.workspace.packages.manifests import (
    Install,
    InstallRequest,
    Tree,
    changed_files,
    is_data_folder,
    is_side_project,
    name_of,
    parent,
    unknown_tool_error,
)

_COMMANDS = {
    **dict.fromkeys(("Gemfile", "Gemfile.lock"), "bundle install"),
    **dict.fromkeys(("composer.json", "composer.lock"), "composer install"),
}


def install_inputs(tree: Tree, path: str) -> object:
    if name_of(path) == "composer.json":
        return tree.part(path, ("require", "require-dev", "repositories", "autoload", "autoload-dev")) or None
    return tree.objects.lookup(tree.oid, path) if name_of(path) in _COMMANDS else None


def is_used(tree: Tree, path: str, checkout: Path | None) -> bool:
    return not is_data_folder(parent(path))


def installs(request: InstallRequest) -> Iterator[Install]:
    paths = changed_files(install_inputs, request.installed_for, request.tree)
    needed = {(parent(path), _COMMANDS[name_of(path)]): path for path in sorted(paths)}
    for (folder, command), path in needed.items():
        if is_side_project(folder):
            continue
        if not request.for_user:
            raise unknown_tool_error(path, command)
        yield Install(folder, command)
