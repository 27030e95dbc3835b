"""Works out the install commands of npm, pnpm, Yarn and Bun."""

import json
import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from ralphterm.workspace.packages.manifests import (
    Install,
    InstallRequest,
    Project,
    Tree,
    chain_commands,
    changed_files,
    is_data_folder,
    is_side_project,
    join,
    matches,
    name_of,
    outside_copy_error,
    parent,
    relative,
    strings,
    table,
    upward,
)

MANIFEST = "package.json"
NODE = "node"
_LOCK_FILES = {
    "pnpm-lock.yaml": "pnpm",
    "yarn.lock": "yarn",
    "bun.lock": "bun",
    "bun.lockb": "bun",
    "npm-shrinkwrap.json": "npm",
    "package-lock.json": "npm",
}
_CONFIG_FILES = {".npmrc", ".pnpmfile.cjs", ".yarnrc", ".yarnrc.yml", "bunfig.toml", "pnpm-workspace.yaml"}
# What each tool leaves in node_modules.
_RECORDS = {
    ".modules.yaml": "pnpm",
    ".yarn-integrity": "yarn",
    ".yarn-state.yml": "yarn",
    ".package-lock.json": "npm",
}
_PACKAGES = ("node_modules", ".pnp.cjs", ".pnp.loader.mjs")

_KINDS = ("dependencies", "devDependencies", "optionalDependencies", "peerDependencies")
_DEPENDENCY_KEYS = (
    *_KINDS,
    "overrides",
    "resolutions",
    "pnpm",
    "workspaces",
    "catalog",
    "catalogs",
    "dependenciesMeta",
    "peerDependenciesMeta",
    "patchedDependencies",
)
_INSTALL_KEYS = (
    "name",
    "version",
    "bin",
    "packageManager",
    "trustedDependencies",
    "installConfig",
    "scripts.preinstall",
    "scripts.install",
    "scripts.postinstall",
)

_NPM_CHECK = "npm ls --package-lock-only --all >/dev/null 2>&1"
_YARN_1_LINKS = Path(__file__).with_name("yarn_1_links.cjs")


class _Commands(NamedTuple):
    """A package manager's install command, and its options."""

    command: str
    update_lock: str
    keep_lock: str
    no_lock: str
    only_lock: str

    def install(self, has_lock: bool, may_update: bool, only_lock: bool) -> str:
        words = [self.command]
        if may_update:
            words.append(self.update_lock)
        else:
            words.append(self.keep_lock if has_lock else self.no_lock)
        if only_lock:
            words.append(self.only_lock)
        return " ".join(filter(None, words))


_COMMANDS = {
    "npm": _Commands(
        "npm install --no-audit --no-fund",
        update_lock="--save --package-lock",
        keep_lock="--no-save",
        no_lock="--no-package-lock",
        only_lock="--package-lock-only --ignore-scripts",
    ),
    # It asks before it replaces packages from another store. Hard links would let an edit reach the store.
    "pnpm": _Commands(
        "pnpm install --config.confirm-modules-purge=false --config.package-import-method=clone-or-copy"
        " --config.modules-cache-max-age=0 --config.optimistic-repeat-install=false",
        update_lock="--no-frozen-lockfile",
        keep_lock="--frozen-lockfile",
        no_lock="--no-lockfile --no-frozen-lockfile",
        only_lock="--lockfile-only",
    ),
    "yarn": _Commands(
        "yarn install --non-interactive",
        update_lock="",
        keep_lock="--pure-lockfile",
        no_lock="--no-lockfile",
        only_lock="",
    ),
    "berry": _Commands(
        "yarn install",
        update_lock="--no-immutable",
        keep_lock="--immutable",
        no_lock="--no-immutable",
        only_lock="--mode=update-lockfile",
    ),
    "bun": _Commands(
        "bun install --backend=copyfile",
        update_lock="",
        keep_lock="--frozen-lockfile",
        no_lock="--no-save",
        only_lock="--lockfile-only",
    ),
}


def install_inputs(tree: Tree, path: str) -> object:
    name = name_of(path)
    if name == MANIFEST:
        return tree.part(path, (*_DEPENDENCY_KEYS, *_INSTALL_KEYS))
    if name in _LOCK_FILES or name in _CONFIG_FILES or _is_patch(path):
        return tree.objects.lookup(tree.oid, path) if tree.has(join(_folder_of(path), MANIFEST)) else None
    return None


def is_used(tree: Tree, path: str, checkout: Path | None) -> bool:
    project = _project_of(tree, _folder_of(path))
    return not is_data_folder(project) or bool(checkout and _is_installed(tree, project, checkout))


def installs(request: InstallRequest) -> Iterator[Install]:
    old, tree = request.installed_for, request.tree
    changes, by_task = _changes_by_project(old, tree), _changes_by_project(request.base, tree)
    unlocked = {
        folder
        for folder, paths in by_task.items()
        if _has_lock(tree, folder) and not any(name_of(path) in _LOCK_FILES for path in paths)
    }
    if changes and (leftovers := _leftovers(request)):
        yield Install("", shlex.join(["rm", "-rf", "--", *leftovers]))
    folders = {
        *changes,
        *unlocked,
        *request.also,
        *(each.folder for each in request.first if each.tool == NODE),
    }
    if any(
        name_of(path) in (MANIFEST, "pnpm-workspace.yaml") for paths in changes.values() for path in paths
    ):
        folders |= _projects(tree) - _projects(old)
    for folder in sorted(folders):
        if tree.has(join(folder, MANIFEST)) and _project_of(tree, folder) == folder:
            yield from _install(request, folder, changes.get(folder, set()), by_task.get(folder, set()))


def tool_of(tree: Tree, folder: str, root: Path) -> tuple[str, str]:
    """Return the project's package manager, and the name of its lock file, tracked or not, if any."""
    locks = [name for name in _LOCK_FILES if tree.has(join(folder, name))]
    locks = locks or [name for name in _LOCK_FILES if (root / folder / name).exists()]
    named = str(tree.table(join(folder, MANIFEST)).get("packageManager")).partition("@")[0]
    hints = []
    if named in _LOCK_FILES.values():
        hints.append(named)
    hints += [tool for name, tool in _RECORDS.items() if (root / folder / "node_modules" / name).exists()]
    if tree.has(join(folder, "pnpm-workspace.yaml")):
        hints.append("pnpm")
    hinted = [name for tool in hints for name in locks if _LOCK_FILES[name] == tool]
    if lock := next(iter(hinted or locks), ""):
        return _LOCK_FILES[lock], lock
    return next(iter(hints), "npm"), ""


def project_around(tree: Tree, folder: str) -> str | None:
    """Return the project whose packages a command in this folder uses, if there is one."""
    nearest = next((above for above in upward(folder) if tree.has(join(above, MANIFEST))), None)
    return None if nearest is None else _project_of(tree, nearest)


def declared_packages(tree: Tree, project: str) -> set[str]:
    """Return the direct dependencies of the project and of its workspace's members."""
    return {name for member in _members(tree, project) for name in _dependencies(tree, member)}


def lacks_packages(tree: Tree, project: str, root: Path) -> bool:
    """Say whether the project needs packages, and has none under `root`."""
    return _needs_packages(tree, project) and not _is_installed(tree, project, root)


def yarn_1_variables(env: Mapping[str, str]) -> dict[str, str]:
    """Return the variables with which Yarn 1 can install `file:../lib` in a working copy."""
    preload = f"--require {json.dumps(str(_YARN_1_LINKS), ensure_ascii=False)}"
    return {"NODE_OPTIONS": f"{env.get('NODE_OPTIONS', '')} {preload}".strip()}


def _is_patch(path: str) -> bool:
    return path.endswith(".patch") and name_of(parent(path)) == "patches"


def _folder_of(path: str) -> str:
    """Return the folder of the package that a manifest, lock file or patch belongs to."""
    return parent(parent(path)) if _is_patch(path) else parent(path)


def _workspace_patterns(tree: Tree, folder: str) -> list[str]:
    listed = tree.table(join(folder, MANIFEST)).get("workspaces")
    patterns = strings(listed) or strings(table(listed).get("packages"))
    yaml = re.sub(r"(?m)(^|\s)#.*", "", tree.text(join(folder, "pnpm-workspace.yaml")))
    if block := re.search(r"""(?m)^["']?packages["']? *:(\s*\[[^]]*]|(?:\s*\n *- .*)+)""", yaml):
        patterns += [word for word in re.findall(r"""(?:\{.*?}|[^\s"',[\]])+""", block[1]) if word != "-"]
    return patterns


def _dependencies(tree: Tree, folder: str) -> dict[str, object]:
    return {name: spec for kind in _KINDS for name, spec in tree.table(join(folder, MANIFEST), kind).items()}


def _is_member(tree: Tree, folder: str, of: str) -> bool:
    return folder != of and matches(relative(folder, of), _workspace_patterns(tree, of))


def _local_folders(tree: Tree, folder: str) -> set[str]:
    """Return the folders that this package depends on by path, directly or not."""
    found = [folder]
    for package in found:
        for spec in _dependencies(tree, package).values():
            path = re.fullmatch(r"(?:file:|link:|portal:|(?=\.\.?/))(.+)", str(spec))
            if path and join(package, path[1]) not in found:
                found.append(join(package, path[1]))
    return set(found[1:])


def _has_lock(tree: Tree, folder: str) -> bool:
    return any(tree.has(join(folder, name)) for name in _LOCK_FILES)


def _project_of(tree: Tree, folder: str) -> str:
    """Return the folder whose install gives this package its dependencies."""
    for above in upward(folder):
        if _is_member(tree, folder, above):
            return above
    if not _has_lock(tree, folder):
        for above in upward(folder):
            if folder in _local_folders(tree, above):
                return _project_of(tree, above)
    return folder


def _projects(tree: Tree) -> set[str]:
    return {_project_of(tree, folder) for folder in tree.folders_with(MANIFEST)}


def _changes_by_project(old: Tree, new: Tree) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for path in changed_files(install_inputs, old, new):
        folder = _folder_of(path)
        for tree in (old, new):
            if tree.has(join(folder, MANIFEST)):
                users = [user for user in tree.folders_with(MANIFEST) if folder in _local_folders(tree, user)]
                for user in (folder, *users):
                    found.setdefault(_project_of(tree, user), set()).add(path)
    return found


def _leftovers(request: InstallRequest) -> list[str]:
    """Return the packages of manifests that are gone or have changed projects, which Node would find."""
    old, tree = request.installed_for, request.tree
    paths = [
        join(folder, name)
        for folder in old.folders_with(MANIFEST)
        if not tree.has(join(folder, MANIFEST)) or _project_of(old, folder) != _project_of(tree, folder)
        for name in _PACKAGES
    ]
    return [
        path
        for path in paths
        if (request.root / path).exists()
        and request.is_inside(request.root / parent(path))
        and not _is_tracked(tree, path)
    ]


def _is_tracked(tree: Tree, path: str) -> bool:
    return tree.has(path) or any(other.startswith(f"{path}/") for other in tree.paths)


def _members(tree: Tree, project: str) -> list[str]:
    return [folder for folder in tree.folders_with(MANIFEST) if _project_of(tree, folder) == project]


def _needs_packages(tree: Tree, project: str) -> bool:
    members = _members(tree, project)
    return len(members) > 1 or any(_dependencies(tree, member) for member in members)


def _is_installed(tree: Tree, project: str, root: Path) -> bool:
    """Say whether the project has packages under `root`. A fixture's tracked ones do not count."""
    return any(
        _has_packages(root / member)
        and not (is_data_folder(project) and _is_tracked(tree, join(member, "node_modules")))
        for member in _members(tree, project)
    )


def _has_packages(folder: Path) -> bool:
    # Tools keep caches in node_modules, under names that start with a dot.
    return (folder / ".pnp.cjs").exists() or any(folder.glob("node_modules/[!.]*"))


def _install(request: InstallRequest, folder: str, changes: set[str], by_task: set[str]) -> Iterator[Install]:
    """Yield one project's install, if it needs one.

    `changes` are its files that differ from what is installed, and `by_task` those that the task changed.
    """
    old, tree, root = request.installed_for, request.tree, request.root
    tool, lock = tool_of(tree, folder, root)
    is_tracked = bool(lock) and tree.has(join(folder, lock))
    may_update = bool(lock) and (bool(by_task) or not is_tracked)
    members = _members(tree, folder)
    modules = [root / member / "node_modules" for member in members]
    if outside := [path for path in modules if not (request.for_user or request.is_inside(path))]:
        is_asked_for = folder in request.also or _is_first(request, folder)
        if is_asked_for or any(_dependencies_differ(old, tree, path) for path in changes):
            raise outside_copy_error(
                folder, outside[0].resolve(), f"rm node_modules && {tool} install", changes
            )
        return

    is_wanted = _wants_packages(request, folder, is_tracked)
    # A project that the user never installed still has a lock file to keep true.
    if not is_wanted and (not (is_tracked and by_task) or is_data_folder(folder)):
        return
    request.require_tool(tool, folder)
    if request.for_user:
        options = " --no-package-lock" if tool == "npm" and not lock else ""
        yield Install(folder, f"{tool} install{options}")
        return
    if tool == "yarn" and _is_yarn_berry(tree, folder):
        tool = "berry"

    commands = _COMMANDS[tool]
    steps = [commands.install(has_lock=bool(lock), may_update=may_update, only_lock=not is_wanted)]
    if tool == "npm" and may_update and join(folder, lock) in by_task:
        # `npm install` would also reword a lock file that is right.
        keep_lock = commands.install(has_lock=True, may_update=False, only_lock=not is_wanted)
        steps = [f"if {_NPM_CHECK}; then {keep_lock}; else {steps[0]}; fi"]
    # Bun leaves removed packages behind, and a patch cannot be taken back.
    if tool == "bun" or any(map(_is_patch, changes)):
        stale = [path for member in members if not _is_tracked(tree, path := join(member, "node_modules"))]
        steps.insert(0, shlex.join(["rm", "-rf", "--", *(relative(path, folder) for path in stale)]))

    rewritten = []
    if may_update:
        rewritten += [join(folder, name) for name in (lock, ".pnp.cjs", ".yarn/cache")]
        if tool == "berry":
            # It also sorts and indents the manifests.
            rewritten += [join(member, MANIFEST) for member in members]
    lock_files = tuple(path for path in rewritten if _is_tracked(tree, path))
    yield Install(folder, chain_commands(steps), _variables(request, folder, tool), lock_files)


def _wants_packages(request: InstallRequest, folder: str, has_tracked_lock: bool) -> bool:
    """Say whether to install the project's packages, rather than at most update its lock file."""
    tree = request.tree
    if folder in request.also or _is_first(request, folder) or _is_installed(tree, folder, request.root):
        return True
    if not _needs_packages(tree, folder):
        return False
    if not folder:
        return True
    if _needs_packages(request.installed_for, folder):
        # The user could have installed it, and has not.
        return False
    return not is_data_folder(folder) and (has_tracked_lock or not is_side_project(folder))


def _is_first(request: InstallRequest, folder: str) -> bool:
    return Project(folder, NODE) in request.first


def _is_yarn_berry(tree: Tree, folder: str) -> bool:
    return "\n__metadata:" in tree.text(join(folder, "yarn.lock")) or tree.has(join(folder, ".yarnrc.yml"))


def _variables(request: InstallRequest, folder: str, tool: str) -> dict[str, str]:
    variables = {"COREPACK_ENABLE_DOWNLOAD_PROMPT": "0", "COREPACK_ENABLE_AUTO_PIN": "0"}
    for_development = request.tree.table(join(folder, MANIFEST), "devDependencies")
    modules = request.root / folder / "node_modules"
    is_for_development = _is_first(request, folder) or any(
        (modules / name).exists() for name in for_development
    )
    if request.env.get("NODE_ENV") == "production" and is_for_development:
        variables["NODE_ENV"] = "development"
    if tool == "yarn":
        variables |= yarn_1_variables(request.env)
    return variables


def _dependencies_differ(old: Tree, new: Tree, path: str) -> bool:
    """Say whether the file's change is to dependencies, and not only to a name, version or setting."""
    if name_of(path) == MANIFEST:
        return (old.part(path, _DEPENDENCY_KEYS) or None) != (new.part(path, _DEPENDENCY_KEYS) or None)
    if _LOCK_FILES.get(name_of(path)) == "npm" and new.table(path, "packages"):
        # The entry with no name is the project itself, whose version is in there.
        return old.table(path, "packages") | {"": 0} != new.table(path, "packages") | {"": 0}
    return name_of(path) not in _CONFIG_FILES - {"pnpm-workspace.yaml"}
