"""The install commands, run with the real tools in a stand-in for a working copy."""

import json
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from ralphterm.errors import RalphtermError
from ralphterm.git.command import Git
from ralphterm.git.objects import Objects
from ralphterm.workspace.packages import installs
from ralphterm.workspace.packages.requirements import applies
from tests.support.project import files_under
from tests.toolchains.install import WHEELS
from tests.toolchains.tools import NO_REGISTRY, make_venv, shell, with_tools
from tests.toolchains.verdicts import suggested_setup

ONE = "1.0.0"


class Scenario:
    """A checkout whose files, once `begin` is called, are a task's copy at another path."""

    def __init__(self, project, registry, objects):
        self.project, self.registry, self.objects = project, registry, objects
        self.root = project.root
        self.write({".gitignore": "node_modules/\n.venv/\n*.egg-info\ntarget/\n.yarn/\n__pycache__/\n"})

    def use(self, *tools):
        with_tools(self.project, *tools)
        env, url = self.project.env, self.registry.url
        env |= {"npm_config_registry": url, "PIP_FIND_LINKS": f"{WHEELS} {self.registry.wheels}"}
        env["UV_FIND_LINKS"] = f"{WHEELS},{self.registry.wheels}"
        if "yarn-berry" in tools:
            env |= {"YARN_NPM_REGISTRY_SERVER": url, "YARN_NODE_LINKER": "node-modules"}
        elif "yarn" in tools:
            env["YARN_REGISTRY"] = url

    def write(self, files):
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                path.unlink()
            else:
                path.write_text(content if isinstance(content, str) else json.dumps(content))

    def edit(self, name, old, new):
        text = (self.root / name).read_text()
        assert old in text
        self.write({name: text.replace(old, new)})

    def sh(self, command, folder="", **options):
        return shell(self.project, command, cwd=self.root / folder, **options)

    def tree(self):
        self.project.git("--work-tree", str(self.root), "add", "-A")
        return self.project.git("write-tree")

    def begin(self):
        """Copy the checkout, and act on that copy from now on."""
        self.base = self.installed_for = self.tree()
        checkout, self.root = self.root, self.root.with_name("copy")
        shutil.copytree(checkout, self.root, symlinks=True)
        for pattern in ("bin/*", "lib/*/*/*.pth", "lib/*/*/__editable__*.py", "lib/*/*/*/direct_url.json"):
            for file in self.root.glob(f"**/.venv/{pattern}"):
                if file.is_file() and not file.is_symlink():
                    file.write_bytes(file.read_bytes().replace(bytes(checkout), bytes(self.root)))

    def installs(self, env=None, **options):
        env = self.project.env | (env or {})
        return installs.installs_for(
            self.objects, self.installed_for, self.tree(), self.base, self.root, env, **options
        )

    def install(self, **options):
        """Run the installs, and return the files that they changed, all of which they must have named."""
        before = self.tree()
        needed = self.installs(**options)
        for install in needed:
            self.sh(install.command, install.folder, env=dict(install.variables))
        self.installed_for = self.tree()
        changed = set(self.objects.changes(before, self.installed_for))
        named = [name for install in needed for name in install.lock_files]
        assert all(any(Path(path).is_relative_to(name) for name in named) for path in changed), changed
        return changed

    def commands(self):
        return installs.update_commands(
            self.objects, self.base, self.tree(), self.project.root, self.project.env
        )

    def out_of_date(self, root=None):
        return {
            each.folder
            for each in installs.out_of_date_projects(self.objects, self.tree(), root or self.root)
        }

    def modules(self, folder=""):
        """Return the versions of the packages that Node finds from this folder."""
        found = {}
        for place in (self.root, self.root / folder):
            manifests = (json.loads(path.read_text()) for path in place.glob("node_modules/*/package.json"))
            found |= {manifest["name"]: manifest.get("version") for manifest in manifests}
        return found

    def wheels(self, folder=""):
        found = (self.root / folder).glob(".venv/lib/*/site-packages/*.dist-info")
        return {name: version for name, version in (path.stem.split("-") for path in found) if name != "pip"}


@pytest.fixture
def scenario(project, registry):
    git = Git(project.root, project.root / ".git", project.env)
    with closing(Objects(git, project.outside)) as objects:
        yield Scenario(project, registry, objects)


def package(name="app", **dependencies):
    return {"name": name, "version": ONE, "private": True, "dependencies": dependencies}


def pyproject(*dependencies, name="app", rest=""):
    head = f'[project]\nname = "{name}"\nversion = "1.0.0"\nrequires-python = ">=3.11"\n'
    return f"{head}dependencies = {list(dependencies)}\n{rest}"


EXTRAS = """
[project.optional-dependencies]
fast = ["speedup"]
other = ["unused"]
[dependency-groups]
lint = ["linter"]
"""
HATCH = '[build-system]\nrequires = ["hatchling"]\nbuild-backend = "hatchling.build"\n'
NODE_TOOLS = [
    ("npm", "package-lock.json"),
    ("pnpm", "pnpm-lock.yaml"),
    ("yarn", "yarn.lock"),
    ("yarn-berry", "yarn.lock"),
    ("bun", "bun.lock"),
]


@pytest.mark.parametrize(("tool", "lock"), NODE_TOOLS)
def test_a_workspace_gains_loses_and_upgrades_packages(scenario, tool, lock):
    scenario.use(tool)
    scenario.write(
        {
            "package.json": package() | {"workspaces": ["parts/*"]},
            "parts/a/package.json": package("a", left=ONE, unused=ONE),
        }
    )
    if tool == "pnpm":
        scenario.write({"pnpm-workspace.yaml": "packages:\n  - 'parts/*' # all\n"})
    scenario.sh(f"{tool.removesuffix('-berry')} install")
    scenario.begin()
    users = files_under(scenario.project.root / "node_modules")
    scenario.project.env["CI"] = "true"
    scenario.write({"parts/a/package.json": package("a", left="2.0.0", right=ONE)})

    assert scenario.install() == ({lock, "parts/a/package.json"} if tool == "yarn-berry" else {lock})

    assert scenario.modules("parts/a") | {"a": ONE} == {"a": ONE, "left": "2.0.0", "right": ONE}
    assert not (scenario.root / "node_modules/.pnpm/node_modules/inner").exists()
    assert files_under(scenario.project.root / "node_modules") == users
    assert scenario.commands() == [f"{tool.removesuffix('-berry')} install"]
    if tool in ("npm", "pnpm"):
        assert (scenario.out_of_date(), scenario.out_of_date(scenario.project.root)) == (set(), {""})

    # A later task's copy, which has the packages of another tree.
    scenario.project.git("--work-tree", str(scenario.root), "read-tree", "-u", "--reset", scenario.base)
    assert scenario.install() == set()
    assert {"left": ONE, "unused": ONE}.items() <= scenario.modules("parts/a").items()
    assert "right" not in scenario.modules("parts/a")


@pytest.mark.parametrize("tool", ["npm", "pnpm"])
def test_a_project_with_no_lock_file_gets_none(scenario, tool):
    scenario.use(tool)
    scenario.write({"web/package.json": package(unused=ONE)})
    scenario.sh(f"{tool} install && rm *lock*", "web")
    scenario.begin()
    scenario.write({"web/package.json": package(right=ONE)})
    # The user's packages came from another store.
    scenario.project.env["npm_config_store_dir"] = str(scenario.project.outside / "store")

    assert scenario.install() == set()
    assert scenario.modules("web") == {"right": ONE}
    assert scenario.commands()[0].startswith(f"(cd web && {tool} install")


@pytest.mark.slow
def test_npm_changes_a_lock_file_that_the_task_wrote_only_if_it_is_wrong(scenario):
    scenario.use("npm")
    scenario.write({"package.json": {"dependencies": {"left": ONE}}})
    scenario.sh("npm install")
    scenario.begin()
    scenario.edit("package.json", ONE, "2.0.0")
    scenario.edit("package-lock.json", '"left": "1.0.0"', '"left": "2.0.0"')

    assert scenario.install() == {"package-lock.json"}
    assert scenario.modules()["left"] == "2.0.0"

    scenario.installed_for = scenario.base
    scenario.edit("package-lock.json", '"requires": true', '"requires":   true')
    assert scenario.install() == set()
    assert scenario.modules() == {"left": "2.0.0"}


def test_a_moved_manifest_takes_its_packages_along(scenario):
    scenario.use("npm")
    scenario.write({"package.json": package(right=ONE)})
    scenario.sh("npm install")
    scenario.begin()
    scenario.sh("mkdir web && mv package*.json web")

    scenario.install()

    assert (scenario.modules(), scenario.modules("web")) == ({}, {"right": ONE})


@pytest.mark.slow
@pytest.mark.parametrize("command", ["npm install --omit=dev", "pnpm install --prod"])
def test_an_install_without_development_packages_is_not_out_of_date(scenario, command):
    scenario.use(command.split()[0])
    elsewhere = package("elsewhere") | {"os": ["aix"]}
    extra = {"devDependencies": {"linter": ONE}, "optionalDependencies": {"elsewhere": "file:elsewhere"}}
    scenario.write({"package.json": package(right=ONE) | extra, "elsewhere/package.json": elsewhere})
    scenario.sh(command)

    assert scenario.out_of_date() == set()

    scenario.write({"package.json": package(right=ONE, unused=ONE) | extra})
    scenario.sh(command + (" --package-lock-only" if command.startswith("npm") else " --lockfile-only"))
    scenario.begin()
    stale = installs.out_of_date_projects(scenario.objects, scenario.base, scenario.project.root)
    assert stale == {("", "node")} and scenario.install(also=stale) == set()
    assert "unused" in scenario.modules()
    assert installs.out_of_date_projects(scenario.objects, scenario.base, scenario.root) == set()


@pytest.mark.slow
def test_uv_keeps_extras_groups_and_what_was_added_by_hand(scenario):
    scenario.use("uv")
    scenario.write(
        {"api/pyproject.toml": pyproject("left==1.0.0", rest=EXTRAS + HATCH), "api/app/__init__.py": ""}
    )
    scenario.sh("uv sync --extra fast --group lint", "api")
    assert scenario.out_of_date() == set()
    scenario.sh("uv pip install byhand", "api")
    assert scenario.out_of_date() == set()
    scenario.begin()
    scenario.edit("api/pyproject.toml", "left==1.0.0", "left==2.0.0")
    scenario.edit("api/pyproject.toml", '"speedup"', '"speedup", "right"')

    assert scenario.install() == {"api/uv.lock"}

    wanted = dict.fromkeys(["app", "byhand", "linter", "right", "speedup"], ONE) | {"left": "2.0.0"}
    assert scenario.wheels("api") == wanted
    assert scenario.out_of_date(scenario.project.root) == {"api"}

    commands = scenario.commands()
    scenario.project.git("checkout-index", "-af")
    scenario.root = scenario.project.root
    scenario.sh(" && ".join(commands))
    assert scenario.wheels("api") == wanted


def test_a_member_of_a_uv_workspace_loses_a_package(scenario):
    scenario.use("uv")
    workspace = '[tool.uv.workspace]\nmembers = ["parts/*"]\n'
    scenario.write(
        {
            "pyproject.toml": pyproject(rest=workspace),
            "parts/a/pyproject.toml": pyproject("left==1.0.0", name="a"),
        }
    )
    scenario.sh("uv sync --all-packages")
    scenario.begin()
    scenario.edit("parts/a/pyproject.toml", "left==1.0.0", "right")

    assert scenario.install() == {"uv.lock"}
    assert scenario.wheels() == {"right": ONE}


@pytest.mark.slow
@pytest.mark.parametrize("tool", ["pip", "uv"])
def test_requirements_files_are_followed_with_or_without_pip(scenario, tool):
    scenario.use(tool)
    scenario.write(
        {
            "requirements.txt": "-r deps/base.txt\n",
            "deps/base.txt": "left==1.0.0  # why\nspeedup==1.0.0\nunused; sys_platform == 'win32'\n",
            "requirements-dev.txt": "-r requirements.txt\nlinter==1.0.0\n",
            "docs/requirements.txt": "unused\n",
        }
    )
    if tool == "pip":
        make_venv(scenario.project)
    else:
        scenario.sh("uv venv")
    scenario.sh(f"{'.venv/bin/pip' if tool == 'pip' else 'uv pip'} install -r requirements-dev.txt")
    assert scenario.out_of_date() == set()
    scenario.begin()
    scenario.write({"deps/base.txt": "left==2.0.0\nright==1.0.0\n"})
    assert scenario.out_of_date() == {""}

    assert scenario.install() == set()
    assert scenario.wheels() == {"left": "2.0.0", "right": ONE, "linter": ONE}

    scenario.write({"requirements.txt": None, "requirements-dev.txt": None})
    scenario.install()
    assert scenario.wheels() == {}


SETUP = """from setuptools import setup
extras = {"fast": ["speedup"], "other": ["unused"]}
setup(name="app", version="1.0.0", packages=["app"], install_requires=["left==1.0.0"], extras_require=extras)
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tool", "name", "text"),
    [("pip", "pyproject.toml", pyproject("left==1.0.0", rest=EXTRAS + HATCH)), ("uv", "setup.py", SETUP)],
    ids=["pyproject", "setup"],
)
def test_an_editable_install_keeps_its_extras_and_loses_what_was_removed(scenario, tool, name, text):
    scenario.use("uv", "pip")
    scenario.write({name: text, "app/__init__.py": ""})
    if tool == "pip":
        make_venv(scenario.project)
    else:
        scenario.sh("uv venv")
    scenario.sh("uv pip install -e '.[fast]'")
    scenario.begin()
    scenario.edit(name, "left==1.0.0", "right")

    scenario.install()

    assert scenario.wheels() == dict.fromkeys(["app", "right", "speedup"], ONE)
    assert scenario.sh(".venv/bin/python -I -c 'import app; print(app.__file__)'").stdout.startswith(
        str(scenario.root)
    )


@pytest.mark.slow
def test_poetry_updates_its_lock_file_and_the_venv_in_the_copy(scenario):
    scenario.use("poetry", "uv")
    source = "[tool.poetry]\npackage-mode = false\n"
    source += f'[[tool.poetry.source]]\nname = "here"\nurl = "{scenario.registry.url}/simple"\n'
    scenario.write({"pyproject.toml": pyproject("left==1.0.0", rest=EXTRAS + source)})
    scenario.sh("uv venv && poetry install --extras fast")
    scenario.begin()
    scenario.edit("pyproject.toml", "left==1.0.0", "right")

    assert scenario.install() == {"poetry.lock"}
    assert scenario.wheels() == dict.fromkeys(["linter", "right", "speedup"], ONE)


def crate(name, dependencies=""):
    return f'[package]\nname = "{name}"\nversion = "1.0.0"\nedition = "2021"\n[dependencies]\n{dependencies}'


def test_cargo_gets_a_lock_file_that_has_the_new_crate(scenario):
    scenario.use("cargo")
    scenario.write(
        {
            "Cargo.toml": crate("app"),
            "src/lib.rs": "",
            "part/Cargo.toml": crate("part"),
            "part/src/lib.rs": "",
        }
    )
    scenario.sh("cargo generate-lockfile")
    scenario.begin()
    scenario.write({"Cargo.toml": crate("app", 'part = { path = "part" }\n')})

    assert scenario.install() == {"Cargo.lock"}
    scenario.sh("cargo check --locked")
    assert scenario.commands() == []


def test_go_gets_sums_and_vendored_files_for_a_new_module(scenario):
    scenario.use("go")
    scenario.project.env |= {"GOPROXY": scenario.registry.url, "GOFLAGS": "-modcacherw"}
    module = "module example.test/app\n\ngo 1.19\n"
    local = "require example.test/part v0.0.0\nreplace example.test/part => ./part\n"
    main = 'package app\nimport _ "example.test/part"\n'
    scenario.write(
        {
            "go.mod": module + local,
            "app.go": main,
            "part/go.mod": "module example.test/part\n",
            "part/part.go": "package part\n",
        }
    )
    scenario.sh("go mod vendor")
    scenario.begin()
    scenario.write(
        {
            "go.mod": module + local + "require example.test/right v1.0.0\n",
            "app.go": main + 'import _ "example.test/right"\n',
        }
    )

    assert {"go.sum", "vendor/example.test/right/right.go"} <= scenario.install()
    scenario.sh("go list -deps ./... && go list -mod=readonly -deps ./...")


def test_only_what_bears_on_packages_counts_as_a_change(scenario):
    scenario.write(
        {
            "package.json": package(left=ONE),
            "pyproject.toml": pyproject("left"),
            "requirements.txt": "left\n",
            "Cargo.toml": crate("app"),
        }
    )
    scenario.begin()
    scenario.write(
        {
            "package.json": package(left=ONE) | {"scripts": {"test": "jest"}},
            "pyproject.toml": pyproject("left", rest="[tool.ruff]\nline-length = 80\n"),
            "requirements.txt": "# why\nleft\n",
            "Cargo.toml": crate("app", "[profile.release]\nlto = true\n"),
            "tests/fixtures/a/package.json": package(nothing=ONE),
            "tests/fixtures/b/requirements.txt": "nothing\n",
            "app/setup.py": "def set_up(): ...\n",
            "notes.txt": "left\n",
        }
    )

    assert installs.manifest_changes(scenario.objects, scenario.base, scenario.tree()) == set()
    assert (scenario.installs(), scenario.commands()) == ([], [])

    changed = {
        "package.json": "{ broken",
        "web/package.json": "[]",
        "pyproject.toml": "project = 1\n[[",
        "go.mod": "module a\n",
    }
    scenario.write(changed)
    assert installs.manifest_changes(scenario.objects, scenario.base, scenario.tree()) == set(changed)
    assert scenario.out_of_date() == set()


@pytest.mark.parametrize(
    ("lock", "variable"),
    [
        ("", ""),
        ("", "VIRTUAL_ENV"),
        ("", "CONDA_PREFIX"),
        ("poetry.lock", ""),
        ("uv.lock", "UV_PROJECT_ENVIRONMENT"),
    ],
)
def test_an_environment_outside_the_copy_asks_for_setup_only_if_dependencies_changed(
    scenario, lock, variable
):
    scenario.use("uv", "poetry")
    env = {variable: str(scenario.project.outside)} if variable else {}
    scenario.write({"pyproject.toml": pyproject("left")} | ({lock: ""} if lock else {}))
    scenario.begin()
    scenario.edit("pyproject.toml", ONE, "1.1.0")

    assert [install.lock_files for install in scenario.installs(env)] == ([(lock,)] if lock else [])

    scenario.edit("pyproject.toml", "left", "right")
    with pytest.raises(RalphtermError, match="outside the working copy") as raised:
        scenario.installs(env)
    assert "workspace.setup" in raised.value.remedy
    assert len(scenario.commands()) == 1


def test_a_missing_tool_and_a_linked_node_modules_are_errors(scenario):
    scenario.write({".gitignore": "node_modules\n", "package.json": package(left=ONE), "pnpm-lock.yaml": ""})
    scenario.begin()
    scenario.write({"package.json": package(right=ONE)})

    with pytest.raises(RalphtermError, match="`pnpm` is not on PATH"):
        scenario.installs()

    (scenario.root / "node_modules").symlink_to(scenario.project.outside)
    with pytest.raises(RalphtermError, match="outside the working copy"):
        scenario.installs()


@pytest.mark.parametrize(
    ("name", "text", "example"),
    [
        ("Gemfile", 'gem "right"', "bundle install"),
        ("composer.json", '{"require": {"a/right": "1"}}', "composer install"),
        ("composer.lock", "changed", "composer install"),
        ("my site/Gemfile", 'gem "right"', "cd 'my site' && bundle install"),
    ],
)
def test_a_tool_with_no_install_command_asks_for_setup(scenario, name, text, example):
    scenario.begin()
    scenario.write({name: text})

    with pytest.raises(RalphtermError, match=name) as raised:
        scenario.installs()
    assert suggested_setup(raised.value.remedy) == [example]
    assert len(scenario.commands()) == 1


@pytest.mark.parametrize(
    ("files", "ending"),
    [
        ({}, "pip install -e '.[fast]' linter"),
        ({"requirements-dev.txt": "byhand\n"}, "pip install -r requirements-dev.txt -e '.[fast]' linter"),
        ({"uv.lock": ""}, "uv sync --extra fast --group lint"),
        ({"poetry.lock": ""}, "poetry install --extras fast"),
    ],
    ids=["pip", "requirements", "uv", "poetry"],
)
def test_the_setup_for_an_environment_outside_the_copy_keeps_the_users_extras(scenario, files, ending):
    scenario.use("uv")
    scenario.write({"pyproject.toml": pyproject("left", rest=EXTRAS)} | files)
    scenario.sh("uv venv ../env && uv pip install -p ../env left speedup linter byhand")
    scenario.project.env["VIRTUAL_ENV"] = str(scenario.root.with_name("env"))
    scenario.begin()
    scenario.edit("pyproject.toml", "left", "right")

    with pytest.raises(RalphtermError, match="outside the working copy") as raised:
        scenario.installs()

    assert "under [workspace] in .ralphterm.toml" in raised.value.remedy
    (command,) = suggested_setup(raised.value.remedy)
    assert command.endswith(ending)


def test_the_setup_keeps_extras_that_only_a_build_can_tell(scenario):
    scenario.use("uv")
    scenario.write({"setup.py": SETUP, "app/__init__.py": ""})
    scenario.sh("uv venv ../env && uv pip install -p ../env -e '.[fast]'")
    scenario.begin()
    scenario.edit("setup.py", "left==1.0.0", "right")

    with pytest.raises(RalphtermError) as raised:
        scenario.installs(
            {"VIRTUAL_ENV": str(scenario.root.with_name("env"))}, checkout=scenario.project.root
        )

    assert suggested_setup(raised.value.remedy)[0].endswith("pip install -e '.[fast]'")


@pytest.mark.parametrize(
    ("marker", "holds"),
    [
        ("python_version < '3.9'", False),
        ("python_full_version >= '3.11.2' and (os_name == 'posix' or os_name == 'nt')", True),
        ("python_full_version == '3.11.*'", True),
        ("'win' in os_name", False),
        ("extra == 'Fast_er'", True),
        ("nonsense ==", False),
    ],
)
def test_markers(marker, holds):
    assert applies(marker, "3.11.7", "fast-er") == holds


INSTALL_MISSING_PACKAGE = {
    "npm": "npm install nothing --registry $address",
    "pnpm": "pnpm add nothing --registry $address",
    "yarn": "npm_config_registry=$address YARN_REGISTRY=$address yarn install --non-interactive",
    "yarn-berry": "YARN_NPM_REGISTRY_SERVER=$address yarn add nothing",
    "bun": "bun add nothing --registry $address",
    "pip": "export PIP_NO_INDEX=0 PIP_RETRIES=0 PIP_INDEX_URL=$address; ",
    "uv": "uv pip install nothing --no-config --target here -i $address",
    "cargo": "CARGO_NET_OFFLINE=false CARGO_NET_RETRY=0"
    " CARGO_REGISTRIES_HERE_INDEX=sparse+$address cargo tree",
    "go": "GOPROXY=$address go get example.test/nothing@v1.0.0",
    "poetry": "sed s,ADDRESS,$address, template > pyproject.toml && poetry lock",
}


@pytest.mark.parametrize("tool", INSTALL_MISSING_PACKAGE)
def test_a_registry_that_is_down_is_told_from_a_package_that_is_not_there(scenario, tool):
    scenario.use(tool)
    scenario.write({"package.json": package(nothing=ONE), "go.mod": "module a\n", "src/lib.rs": ""})
    scenario.write({"Cargo.toml": crate("app", 'nothing = { version = "1", registry = "here" }\n')})
    if tool == "poetry":
        scenario.write(
            {
                "template": pyproject(
                    "nothing", rest='[[tool.poetry.source]]\nname = "here"\nurl = "ADDRESS"\n'
                )
            }
        )
        # Poetry sleeps for seconds between its tries, and has no setting for that.
        scenario.write({"no_sleep/sitecustomize.py": "import time\ntime.sleep = lambda seconds: None\n"})
        scenario.project.env["PYTHONPATH"] = str(scenario.root / "no_sleep")
    command = INSTALL_MISSING_PACKAGE[tool]
    if tool == "pip":
        make_venv(scenario.project)
        scenario.begin()
        scenario.write({"requirements.txt": "nothing\n"})
        command += scenario.installs()[0].command

    for url, is_down in (
        (NO_REGISTRY, True),
        (f"{scenario.registry.url}/down", True),
        (scenario.registry.url, False),
    ):
        # Yarn 1 waits a long time before it gives up on a 503.
        if tool == "yarn" and url.endswith("/down"):
            continue
        done = scenario.sh(command, env={"address": f"{url}/"}, check=False)
        assert done.returncode != 0
        assert installs.is_network_failure(done.stdout) == is_down, done.stdout
