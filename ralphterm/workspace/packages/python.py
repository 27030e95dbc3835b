"""Works out the install commands of uv, Poetry, PDM, Pipenv and pip."""

import os
import re
import shlex
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from ralphterm.workspace.packages.manifests import (
    Install,
    InstallRequest,
    Tree,
    chain_commands,
    changed_files,
    is_data_folder,
    is_side_project,
    items,
    join,
    name_of,
    outside_copy_error,
    parent,
    relative,
    strings,
    table,
    upward,
)
from ralphterm.workspace.packages.outside_venvs import USE_OWN_VENV, outside_venv
from ralphterm.workspace.packages.python_projects import (
    LOCK_FILES,
    default_groups,
    lock_file,
    path_dependencies,
    project_root_of,
    requirement_lists,
    workspace_members,
)
from ralphterm.workspace.packages.requirements import (
    MANIFESTS,
    PIPFILE,
    PIPFILE_LOCK,
    PYPROJECT,
    Requirement,
    Source,
    canonical,
    included_files,
    is_requirements_file,
    lines_of,
    locked_versions,
    parse,
    pipfile_requirements,
    project_folder,
)
from ralphterm.workspace.packages.venv import (
    Venv,
    active_environment,
    flatten,
    lists_in_use,
    unneeded_packages,
    venv_in,
)

_DEPENDENCY_KEYS = (
    "project.dependencies",
    "project.optional-dependencies",
    "dependency-groups",
    "tool.pdm.dev-dependencies",
    "tool.pdm.resolution",
    *(f"tool.poetry.{key}" for key in ("dependencies", "dev-dependencies", "group", "extras")),
    *(
        f"tool.uv.{key}"
        for key in ("sources", "dev-dependencies", "override-dependencies", "constraint-dependencies")
    ),
)
_INSTALL_KEYS = (
    "build-system",
    "tool.uv",
    "tool.pdm.source",
    "tool.setuptools",
    "tool.hatch.build",
    "tool.hatch.metadata",
    *(
        f"project.{key}"
        for key in ("name", "version", "requires-python", "dynamic", "scripts", "entry-points")
    ),
    *(f"tool.poetry.{key}" for key in ("name", "source", "scripts", "plugins", "packages")),
)

# Each updates the lock file if it has to, and keeps the versions that it can.
_LOCK_COMMANDS = {
    "uv": "uv lock",
    # Poetry 1 upgrades everything unless told otherwise, and Poetry 2 has dropped the option.
    "poetry": "{ poetry check --lock >/dev/null 2>&1 ||"
    " poetry lock --no-interaction $(poetry --version | grep -q 'version 1\\.' && echo --no-update); }",
    "pdm": "{ pdm lock --check >/dev/null 2>&1 || pdm lock --update-reuse; }",
    "pipenv": "{ pipenv verify >/dev/null 2>&1 || pipenv upgrade; }",
}

# For the tools whose `run` installs nothing, the first install with a lock file and without one.
FIRST_INSTALLS = {
    # Many projects cannot be installed themselves, and do not say so.
    "poetry": ("{ poetry install --no-interaction || poetry install --no-interaction --no-root; }",) * 2,
    "pdm": ("pdm sync", "pdm install"),
    "pipenv": ("pipenv sync --dev", "pipenv install --dev"),
}
# With these, each makes the project's `.venv` whatever its settings say.
_MAKE_OWN_VENV = USE_OWN_VENV | {
    "POETRY_VIRTUALENVS_CREATE": "true",
    # Otherwise Poetry keeps to the empty environment that `poetry run` has made elsewhere.
    "POETRY_VIRTUALENVS_PATH": ".venv/none",
    "PDM_USE_VENV": "1",
    "PDM_VENV_IN_PROJECT": "1",
    "PDM_IGNORE_SAVED_PYTHON": "1",
}


def install_inputs(tree: Tree, path: str) -> object:
    name = name_of(path)
    if name == PYPROJECT:
        return tree.part(path, (*_DEPENDENCY_KEYS, *_INSTALL_KEYS)) or None
    if name == "setup.cfg":
        return re.findall(r"(?m)^\[options.*(?:\n(?!\[).*)*?(?=\s*(?:^\[|\Z))", tree.text(path)) or None
    if name == PIPFILE:
        return tree.objects.lookup(tree.oid, path) and tree.part(path, tree.table(path).keys() - {"scripts"})
    if name in ("setup.py", "uv.toml", PIPFILE_LOCK, *LOCK_FILES):
        # Any package may have a module called setup.
        is_module = name == "setup.py" and not re.search(r"setuptools|distutils|skbuild", tree.text(path))
        return None if is_module else tree.objects.lookup(tree.oid, path)
    if name.endswith((".txt", ".in")) and _is_read_by_pip(tree, path):
        return sorted(lines_of(tree, path)) or None
    return None


def is_used(tree: Tree, path: str, checkout: Path | None) -> bool:
    folder = project_folder(path)
    return (
        not is_data_folder(folder)
        or bool(checkout and venv_in(checkout / folder))
        or any(
            folder in (*path_dependencies(tree, above), *workspace_members(tree, above)[1:])
            for above in upward(folder)
        )
    )


def installs(request: InstallRequest) -> Iterator[Install]:
    tree, root = request.tree, request.root
    changes = _changes_by_project(request.installed_for, tree, root)
    by_task = _changes_by_project(request.base, tree, root)
    unlocked = {
        project_root
        for project_root, paths in by_task.items()
        if (lock := lock_file(tree, project_root, root)) and join(project_root, lock) not in paths
    }
    also = {
        project_root
        for project_root in request.also
        if project_root_of(tree, project_root, root) == project_root
        and requirement_lists(tree, project_root, root)
    }
    first = {folder: tool for folder, tool in sorted(request.first) if tool in FIRST_INSTALLS}
    for project_root, tool in first.items():
        yield _first_install(request, project_root, tool, project_root in by_task)
    for project_root in sorted({*changes, *unlocked, *also} - first.keys()):
        if install := _Project(
            request, project_root, changes.get(project_root, set()), project_root in by_task
        ).install():
            yield install


def _first_install(request: InstallRequest, project_root: str, tool: str, changed_by_task: bool) -> Install:
    """Return the install that makes the project's environment, with its default groups."""
    request.require_tool(tool, project_root)
    name = next((name for name, owner in LOCK_FILES.items() if owner == tool), PIPFILE_LOCK)
    lock = join(project_root, name)
    with_lock, without_lock = FIRST_INSTALLS[tool]
    if not request.tree.has(lock):
        return Install(project_root, without_lock, _MAKE_OWN_VENV)
    if not changed_by_task:
        return Install(project_root, with_lock, _MAKE_OWN_VENV)
    return Install(project_root, chain_commands([_LOCK_COMMANDS[tool], with_lock]), _MAKE_OWN_VENV, (lock,))


class _Project:
    """Everything that is installed into one environment."""

    def __init__(
        self, request: InstallRequest, project_root: str, changes: set[str], changed_by_task: bool
    ) -> None:
        self.request = request
        self.project_root = project_root
        self.changes = changes
        self.tree = request.tree
        self.root = request.root
        self.lock = lock_file(self.tree, project_root, self.root)
        self.tool = LOCK_FILES.get(self.lock, "pip")
        # Many projects that pip installs have a Pipfile too, so that counts only if it changed.
        is_pipenvs = any(name_of(path) in (PIPFILE, PIPFILE_LOCK) for path in changes)
        if not self.lock and is_pipenvs and self.tree.has(join(project_root, PIPFILE)):
            self.lock, self.tool = PIPFILE_LOCK, "pipenv"
        is_tracked = bool(self.lock) and self.tree.has(join(project_root, self.lock))
        self.may_update = bool(self.lock) and (changed_by_task or not is_tracked)
        self.lock_files = (join(project_root, self.lock),) if changed_by_task and is_tracked else ()
        self.old, self.new = (
            pipfile_requirements(tree, project_root)
            if self.tool == "pipenv"
            else requirement_lists(tree, project_root, self.root)
            for tree in (request.installed_for, self.tree)
        )
        # In a copy it is `.venv`.
        is_checkout = request.for_user or self.root == request.checkout
        self.outside = outside_venv(self.root / project_root, request.env) if is_checkout else None

    @cached_property
    def venv(self) -> Venv | None:
        """The environment that the user's commands use, or None for the system's."""
        env, folder = self.request.env, self.root / self.project_root
        if self.tool == "uv" and env.get("UV_PROJECT_ENVIRONMENT"):
            return Venv(folder / env["UV_PROJECT_ENVIRONMENT"], self.root)
        own = venv_in(folder) or self.outside
        if path := active_environment(env):
            active = Venv(Path(path), self.root)
            if self.request.is_inside(active.path):
                is_in_use = active.path.parent.resolve() == folder.resolve() or not (own or self.project_root)
            else:
                # It may be active only because ralphterm is installed there.
                is_in_use = self._could_run_project(active) or not (own or self.tool == "uv")
            if is_in_use:
                return active
        if own:
            return Venv(own, self.root)
        return Venv(folder / ".venv", self.root) if self.tool == "uv" else None

    def _could_run_project(self, venv: Venv) -> bool:
        name = self.tree.table(join(self.project_root, PYPROJECT), "project").get("name")
        usual = [source for source in self.old if source.kind != "group" and self._is_default(source)]
        needs = venv.applicable(flatten(self.old, usual))
        return canonical(str(name)) in venv.installed or (bool(needs) and all(map(venv.has, needs)))

    def _is_default(self, source: Source) -> bool:
        """Say whether the plain install command takes this list."""
        if source.folder != self.project_root:
            return False
        if source.kind == "file":
            return source.name == join(self.project_root, "requirements.txt")
        if source.kind == "group" and self.tool == "poetry":
            groups = self.tree.table(join(self.project_root, PYPROJECT), "tool", "poetry", "group")
            return not any(
                canonical(name) == source.name and table(groups, name).get("optional") for name in groups
            )
        if source.kind == "group" and self.tool == "uv":
            return source.name in default_groups(self.tree, self.project_root)
        if source.kind == "group":
            return self.tool == "pdm"
        return source.kind == "main"

    def install(self) -> Install | None:
        """Return the install that the changes call for, if any. Raise if it would be outside the copy."""
        request, venv = self.request, self.venv
        redirected = request.env.get("PIP_TARGET") or request.env.get("PIP_PREFIX")
        if is_data_folder(self.project_root) and not (venv and venv.installed):
            return None
        if venv and (request.for_user or self.outside or (request.is_inside(venv.path) and not redirected)):
            is_unused = (
                self.project_root not in request.also
                and is_side_project(self.project_root)
                and not venv.installed
            )
            return self._only_lock() if is_unused else self._install_into(venv)

        old = request.installed_for
        paths = [path for path in self.changes if not is_side_project(project_folder(path))]
        is_same = all(
            _declared_dependencies(old, path) == _declared_dependencies(self.tree, path) for path in paths
        )
        if is_same and self.project_root not in request.also:
            return self._only_lock()
        command = self._command_for_outside(paths)
        if request.for_user:
            return Install(self.project_root, command)
        where = redirected or (venv and venv.path.resolve())
        own = "the system's Python" if self.tool == "pip" else f"{self.tool}'s own environment"
        examples = {
            "uv": f"UV_PROJECT_ENVIRONMENT=.venv {command}",
            "pip": f"python3 -m venv --clear .venv && .venv/bin/{command}",
        }
        example = examples.get(
            self.tool, f"python3 -m venv --clear .venv && . .venv/bin/activate && {command}"
        )
        raise outside_copy_error(self.project_root, where or own, example, self.changes)

    def _command_for_outside(self, changed: list[str]) -> str:
        """Return a plain install command, with the extras, groups and files of the user's environment."""
        sources = sorted(filter(self._is_default, self.new))
        venv = None
        if self.venv:
            # An environment outside the copy has the project installed from the checkout.
            venv = Venv(self.venv.path, self.request.checkout or self.root)
            _, sources = self._lists_in_use(venv)
        if self.tool == "uv":
            # The user's own additions stay, but a copy must lose what the task removed.
            keep = ["--inexact"] if self.request.for_user else []
            return shlex.join(["uv", "sync", *keep, *self._uv_options(sources)])
        if self.tool == "poetry":
            return shlex.join(["poetry", "install", *self._poetry_options(sources)])
        if self.tool in ("pdm", "pipenv"):
            return shlex.join([self.tool, "install", *self._sync_options(sources)])

        files = {source.name for source in sources if source.kind == "file"}
        folders = {
            source.folder
            for source in sources
            if source.kind in ("main", "extra")
            and (self.new[source] or (venv and venv.from_folder(source.folder)))
        }
        if not (venv and venv.installed and (files or folders)):
            # Nothing shows what the user has, so the changed files are the best guess.
            present = list(filter(self.tree.has, changed))
            files.update(filter(is_requirements_file, present))
            folders.update(parent(path) for path in present if name_of(path) in MANIFESTS)
        words = _options("-r", {relative(path, self.project_root) for path in files})
        words += _options("-e", {self._with_extras(folder, sources) for folder in folders})
        words += [need.text for source in sources if source.kind == "group" for need in self._named(source)]
        return shlex.join(["pip", "install", *(words or ["-r", "requirements.txt"])])

    def _with_extras(self, folder: str, sources: list[Source]) -> str:
        """Return pip's argument for a local project with its extras among `sources`, such as `.[dev]`."""
        path = relative(folder, self.project_root)
        if not path.startswith("."):
            path = f"./{path}"
        extras = [source.name for source in sources if source.kind == "extra" and source.folder == folder]
        return f"{path}[{','.join(extras)}]" if extras else path

    def _named(self, source: Source) -> list[Requirement]:
        """Return a list's requirements for pip. The project's own name must never reach a registry."""
        own = canonical(str(self.tree.table(join(source.folder, PYPROJECT), "project").get("name")))
        return [need for need in self.new[source] if need.text and need.name != own]

    def _only_lock(self) -> Install | None:
        """Return an install that only updates the lock file, if the task's changes need one."""
        if not self.lock_files:
            return None
        self.request.require_tool(self.tool, self.project_root)
        return Install(self.project_root, _LOCK_COMMANDS[self.tool], {}, self.lock_files)

    def _lists_in_use(self, venv: Venv) -> tuple[set[Source], list[Source]]:
        """Return the lists of either tree that the environment is for, and those of them to install."""
        self._add_built_lists(venv)
        chosen = lists_in_use(venv, self.old, self.new, self._is_default)
        if not venv.installed:
            chosen |= set(filter(self._is_default, self.new))
        return chosen, self._without_conflicts(sorted(chosen & self.new.keys()))

    def _install_into(self, venv: Venv) -> Install | None:
        chosen, wanted = self._lists_in_use(venv)
        if self.lock:
            self.request.require_tool(self.tool, self.project_root)
        elif self._is_affected(chosen):
            wanted = self._for_pip(venv, wanted)
        else:
            return None

        path = os.path.relpath(venv.path, self.root / self.project_root)
        install = self._install_command(venv, path, wanted)
        removal = self._removal_command(venv, path, self._stale(venv, chosen, wanted))
        if not (install or removal):
            return None
        if self.request.for_user:
            return Install(self.project_root, chain_commands([removal, install]))
        if install and self.tool == "pip" and not install.startswith("uv "):
            # Only in its log does pip tell a registry that is down from a package that is not there.
            log = shlex.quote(f"{path}/pip.log")
            report = f"{{ grep 'Could not fetch URL' {log}; false; }}"
            install = f"rm -f {log} && {{ {install} --log {log} || {report}; }}"
        steps = [install]
        if self.may_update and self.tool != "uv":
            steps.insert(0, _LOCK_COMMANDS[self.tool])
        if removal:
            # Nothing is removed until the registry has answered, so a second try finds the same extras.
            steps += [removal, install]
        return Install(self.project_root, chain_commands(steps), self._variables(venv), self.lock_files)

    def _is_affected(self, chosen: set[Source]) -> bool:
        """Say whether the changes matter to an environment that is for these lists."""
        if self.project_root in self.request.also:
            return True
        if any(self.old.get(source) != self.new.get(source) for source in chosen):
            return True
        return any(
            not is_side_project(project_folder(file)) or Source("main", parent(file)) in chosen
            for file in self.changes
        )

    def _install_command(self, venv: Venv, path: str, sources: list[Source]) -> str:
        if self.tool == "uv":
            # Without --inexact, uv also removes what the user installed by hand.
            words = ["uv", "sync", "--inexact"]
            if not (self.may_update or self.request.for_user):
                words.append("--frozen")
            return shlex.join(words + self._uv_options(sources))
        if self.tool == "poetry":
            words = ["poetry", "install"]
            if not self.request.for_user:
                words.append("--no-interaction")
            if venv.installed and not venv.from_folder(self.project_root):
                words.append("--no-root")
            return shlex.join(words + self._poetry_options(sources))
        if self.tool in ("pdm", "pipenv"):
            lacks_project = self.tool == "pdm" and venv.installed and not venv.from_folder(self.project_root)
            own = ["--no-self"] if lacks_project else []
            return shlex.join([self.tool, "sync", *own, *self._sync_options(sources)])
        arguments = self._pip_arguments(venv, sources)
        return shlex.join(self._pip(venv, path, "install") + arguments) if arguments else ""

    def _removal_command(self, venv: Venv, path: str, names: list[str]) -> str:
        if not names:
            return ""
        if self.tool == "uv":
            return shlex.join(["uv", "pip", "uninstall", "--python", path, *names])
        return shlex.join(self._pip(venv, path, "uninstall") + names)

    def _variables(self, venv: Venv) -> dict[str, str]:
        variables = {
            "VIRTUAL_ENV": str(venv.path),
            "UV_PROJECT_ENVIRONMENT": str(venv.path),
            # Hard links would let an edit in the copy reach uv's cache.
            "UV_LINK_MODE": "copy",
            "PIP_USER": "0",
            "PIP_NO_INPUT": "1",
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        }
        if self.tool == "pdm":
            variables["PDM_PYTHON"] = str(venv.path / "bin/python")
        if self.tool == "pipenv":
            variables |= {"PIPENV_IGNORE_VIRTUALENVS": "0", "PIPENV_VENV_IN_PROJECT": "1"}
        if self.tool == "poetry":
            # Poetry passes over any active environment while conda's base is active.
            variables["CONDA_DEFAULT_ENV"] = ""
        return variables

    def _add_built_lists(self, venv: Venv) -> None:
        """Add the extras that only a build can tell, as the last build told them."""
        for package in venv.installed.values():
            if package.folder is None or Source("main", package.folder) not in self.old:
                continue
            project = self.tree.table(join(package.folder, PYPROJECT), "project")
            is_built = not (project or self.lock) or "optional-dependencies" in strings(
                project.get("dynamic")
            )
            for extra in package.extras if is_built else []:
                source = Source("extra", package.folder, extra)
                self.old.setdefault(source, venv.for_extra(package, extra))
                if Source("main", package.folder) in self.new:
                    self.new.setdefault(source, [])

    def _without_conflicts(self, sources: list[Source]) -> list[Source]:
        """Keep only the first of the extras or groups that `tool.uv.conflicts` sets against each other."""
        for conflict in items(
            self.tree.table(join(self.project_root, PYPROJECT), "tool", "uv").get("conflicts")
        ):
            named = {
                (kind, canonical(str(name))) for item in items(conflict) for kind, name in table(item).items()
            }
            rivals = [source for source in sources if (source.kind, source.name) in named]
            sources = [source for source in sources if source not in rivals[1:]]
        return sources

    def _for_pip(self, venv: Venv, sources: list[Source]) -> list[Source]:
        """Return these lists less Poetry's own, which pip can install only through the project itself."""
        return [
            source
            for source in sources
            if all(need.text for need in self.new[source])
            or (source.kind != "group" and venv.from_folder(source.folder))
        ]

    def _stale(self, venv: Venv, chosen: set[Source], wanted: list[Source]) -> list[str]:
        """Return the packages to uninstall, since the new tree may no longer need them."""

        def projects(sources: set[Source] | list[Source]) -> list[Requirement]:
            return [
                Requirement(
                    "",
                    frozenset(s.name for s in sources if s.kind == "extra" and s.folder == folder),
                    folder=folder,
                )
                for folder in {source.folder for source in sources if source.kind == "main"}
            ]

        old_lock = lock_file(self.request.installed_for, self.project_root, self.root)
        old_lock = self.lock if self.tool == "pipenv" else old_lock
        before = (
            locked_versions(self.request.installed_for, join(self.project_root, old_lock)) if old_lock else {}
        )
        after = locked_versions(self.tree, join(self.project_root, self.lock)) if self.lock else {}
        changed = {name for name in after if before.get(name) != after[name]}
        folders = {project_folder(path) for path in self.changes} | set(self.request.also)
        changed |= {package.name for package in venv.installed.values() if package.folder in folders}
        # A changed pin or constraint can replace any package.
        for path in self.changes:
            if path.endswith(".txt") and not self.lock:
                lines = {*lines_of(self.tree, path)} - {*lines_of(self.request.installed_for, path)}
                changed |= {parse(line).name for line in lines}
        were = [*flatten(self.old, chosen), *projects(chosen & self.old.keys())]
        return unneeded_packages(venv, were, [*flatten(self.new, wanted), *projects(wanted)], changed)

    def _uv_options(self, sources: list[Source]) -> list[str]:
        words = []
        if any(source.folder != self.project_root for source in sources if source.kind == "main"):
            words.append("--all-packages")
        else:
            sources = [source for source in sources if source.folder == self.project_root]
        return words + self._list_options(sources, extra="--extra", add="--group", drop="--no-group")

    def _poetry_options(self, sources: list[Source]) -> list[str]:
        return self._list_options(sources, extra="--extras", add="--with", drop="--without")

    def _sync_options(self, sources: list[Source]) -> list[str]:
        """Return the options with which PDM or Pipenv installs these lists."""
        if self.tool == "pdm":
            return self._list_options(sources, extra="--group", add="--group", drop="--without")
        groups = sorted(source.name for source in sources if source.kind == "group")
        if groups == ["dev-packages"]:
            return ["--dev"]
        return ["--categories", " ".join(["packages", *groups])] if groups else []

    def _list_options(self, sources: list[Source], extra: str, add: str, drop: str) -> list[str]:
        """Return the options that name these extras, and add or drop groups to arrive at these."""
        extras = {source.name for source in sources if source.kind == "extra"}
        groups = {source.name for source in sources if source.kind == "group"}
        defaults = {source.name for source in self.new if source.kind == "group" and self._is_default(source)}
        return _options(extra, extras) + _options(add, groups - defaults) + _options(drop, defaults - groups)

    def _pip(self, venv: Venv, path: str, verb: str) -> list[str]:
        """Return the start of `pip install` or `pip uninstall` for an environment that may lack pip."""
        python = f"{path}/bin/python"
        action = [verb, "-y"] if verb == "uninstall" else [verb]
        if "pip" in venv.installed:
            return [python, "-m", "pip", *action]
        if not self.request.has_tool("uv", self.project_root) and self.request.has_tool(
            "pip", self.project_root
        ):
            return ["pip", "--python", python, *action]
        self.request.require_tool("uv", self.project_root)
        return ["uv", "pip", verb, "--python", path]

    def _pip_arguments(self, venv: Venv, sources: list[Source]) -> list[str]:
        files = [source for source in sources if source.kind == "file"]
        words = [word for source in files for word in ("-r", relative(source.name, self.project_root))]
        listed = {need.folder for need in flatten(self.new, files)}
        with_extras = {source.folder for source in sources if source.kind == "extra"}
        for source in sources:
            package = venv.from_folder(source.folder)
            is_listed = source.folder in listed
            if source.kind == "main" and package and (source.folder in with_extras or not is_listed):
                if package.is_editable or not self.request.for_user:
                    words.append("-e")
                words.append(self._with_extras(source.folder, sources))
            elif source.kind == "group" or (source.kind != "file" and not package and not is_listed):
                words += [need.text for need in self._named(source)]
        return words


def _is_read_by_pip(tree: Tree, path: str) -> bool:
    if is_requirements_file(path) or re.fullmatch(r".*constraints.*\.txt", name_of(path)):
        return True
    usual = (
        join(folder, name)
        for folder in upward(parent(path))
        for name in ("requirements.txt", "requirements-dev.txt")
    )
    return any(tree.has(file) and path in included_files(tree, file) for file in usual)


def _declared_dependencies(tree: Tree, path: str) -> object:
    """Return what the file says about dependencies alone, to compare between trees."""
    name = name_of(path)
    if name == PYPROJECT:
        return tree.part(path, _DEPENDENCY_KEYS) or None
    if name in (*LOCK_FILES, PIPFILE_LOCK):
        return {
            package: versions for package, versions in locked_versions(tree, path).items() if versions
        } or None
    if name == "setup.py":
        # The list may be built in any way, so only what is plainly something else is left out.
        about = r"(?m)#.*|\b(\w*version\w*|\w*description|author\w*|url|license) *= *(\".*?\"|'.*?')|\s"
        return re.sub(about, "", tree.text(path)) if "_require" in tree.text(path) else None
    if name == "setup.cfg":
        lists = r"(?m)^install_requires.*(?:\n[ \t].*)*|^\[options.extras_require.*(?:\n[^[\n].*)*"
        return re.findall(lists, tree.text(path)) or None
    return None if name == "uv.toml" else install_inputs(tree, path)


def _changes_by_project(old: Tree, new: Tree, root: Path) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for path in changed_files(install_inputs, old, new):
        folder = project_folder(path)
        for tree in (old, new):
            project_root = project_root_of(tree, folder, root)
            users = {
                project_root_of(tree, user, root)
                for user in tree.folders_with(PYPROJECT, "requirements.txt")
                if name_of(path) in MANIFESTS and folder in path_dependencies(tree, user)
            }
            if lock_file(tree, project_root, root):
                is_own = folder in workspace_members(tree, project_root) and name_of(path) in (
                    *MANIFESTS,
                    *LOCK_FILES,
                    "uv.toml",
                )
                # Dependencies that are declared as dynamic come from such a file.
                is_own |= name_of(path) in str(tree.part(join(project_root, PYPROJECT), _INSTALL_KEYS))
            else:
                is_own = folder == project_root or not is_data_folder(folder)
            if is_own:
                users.add(project_root)
            for user in users:
                found.setdefault(user, set()).add(path)
    return found


def _options(option: str, values: set[str]) -> list[str]:
    return [word for value in sorted(values) for word in (option, value)]
