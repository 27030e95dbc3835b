"""Which of the new files in a copy are committed, and what becomes of the others."""

import re

import pytest

from tests.rewind.looking import point, rewind
from tests.support.project import PLAN, WORK

WRITE = 'write() { mkdir -p "$(dirname "$1")"; echo agent > "$1"; }'


def saved(project):
    """Return the names and texts of the files that were saved apart from the commits."""
    (folder,) = (project.root / ".git/ralphterm/ignored").iterdir()
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("ignored", "users", "added", "also"),
    [
        ("vendor/bundle", "vendor/bundle/gem.rb", "vendor/javascript/chart.js", ":"),
        (".yarn/*\n!.yarn/patches", ".yarn/install-state.gz", ".yarn/patches/fix.patch", ":"),
        (".nx/cache", ".nx/cache/run.json", ".nx/workflows/agents.yaml", ":"),
        ("vendor", "vendor/bundle/gem.rb", "vendor/own.rb", "git add -f vendor/own.rb"),
        (".bundle", ".bundle/config", ".bundle/README", ": > .gitignore"),
    ],
)
def test_a_tasks_new_file_among_the_users_packages_is_committed_and_theirs_are_not(
    project, ignored, users, added, also
):
    project.commit({".gitignore": f"{ignored}\n"})
    project.write({users: "mine\n"})
    project.plan(2, [f"test -f {users} -a -f {added}"])
    project.agents(f"mkdir -p $(dirname {added}); echo $RALPHTERM_TASK_ID >> {added}; {also}; {WORK}")
    said = project.run().stdout

    assert project.git("show", f"HEAD:{added}").split() == ["1", "2"]
    assert not project.git("ls-files", users) and project.read(users) == "mine\n"
    assert "To copy them in" not in said


def test_what_the_setup_put_among_packages_is_in_no_commit_though_git_would_add_it(project):
    project.commit({".ralphterm.toml": '[workspace]\nsetup = ["mkdir -p vendor/a && touch vendor/a/b"]\n'})
    project.agents(f"touch vendor/a/own; {WORK}")
    project.run()
    assert project.git("ls-files", "vendor").split() == ["vendor/a/own"]


@pytest.mark.parametrize("path", [".bundle/config", "local.txt"])
@pytest.mark.parametrize("how", [": > .gitignore", "git add -f {}"])
def test_a_change_to_an_ignored_file_of_the_users_that_git_would_add_is_saved_and_named(project, path, how):
    project.commit({".gitignore": ".bundle\nlocal.txt\n"})
    project.write({path: "mine\n"})
    project.agents(f"echo agent > {path}; {how.format(path)}; {WORK}")
    said = project.run().stdout

    assert f"which no commit will hold: {path}" in said and saved(project) == {path: "agent\n"}
    assert project.read(path) == "mine\n" and not project.git("ls-files", path)


@pytest.mark.parametrize("how", [": > .gitignore", "git add -f ."])
def test_the_users_private_files_are_named_if_a_task_would_have_git_add_them(project, how):
    project.commit({".gitignore": ".env\nvendor/\nold\n"})
    project.write({".env": "A=1\n", "old/yarn.lock": "", "vendor/contract.pdf": "1\n"})
    project.agents(f"{how}; {WORK}")
    said = project.run().stdout

    assert "no commit will hold: .env, old/yarn.lock, vendor/contract.pdf" in said
    assert not project.git("ls-files", ".env", "old", "vendor")


@pytest.mark.parametrize("path", ["flake.lock", "api/uv.lock", ".yarn/patches/a.patch", "vendor/modules.txt"])
@pytest.mark.parametrize("how", [": > .gitignore", "git add -f {}"])
@pytest.mark.parametrize("text", ["mine", "agent"])
def test_a_task_can_begin_to_track_a_lock_file_or_vendored_packages(project, path, how, text):
    project.commit({".gitignore": "*.lock\n.yarn\nvendor/\n", "api/main.py": ""})
    project.write({path: "mine\n"})
    project.plan(2, [f"grep -q {text} {path}"])
    change = ":" if text == "mine" else f"echo {text} > {path}"
    project.agents(f"if [ $RALPHTERM_TASK_ID = 1 ]; then {change}; {how.format(path)}; fi; {WORK}")
    said = project.run().stdout

    assert project.git("show", f"HEAD^:{path}") == project.read(path).strip() == text
    assert project.status() == "" and "warning" not in said
    if text != "mine":
        kept = re.search(r"Your ignored version is saved as (\S+)\.", said)[1]
        assert project.git("show", f"{kept}:{path}") == "mine"


@pytest.mark.parametrize("how", [": > .gitignore", "git add -f vendor"])
def test_a_rewind_leaves_on_disk_the_vendored_packages_that_the_user_had(project, how):
    project.commit({".gitignore": "vendor\n"})
    project.write({"vendor/modules.txt": "a\n", "vendor/a/a.go": "patched\n"})
    project.agents(f"{how}; {WORK}")
    project.run()
    tracked = ["vendor/a/a.go", "vendor/modules.txt"]
    assert project.git("ls-files", "vendor").split() == tracked

    undo = rewind(project, point(project, "attempt 1"))["undo_id"]
    assert project.read("vendor/a/a.go") == "patched\n"
    assert project.status() == "" and not project.git("ls-files", "vendor")
    rewind(project, undo)
    assert project.git("ls-files", "vendor").split() == tracked and not project.git("diff", "HEAD")


@pytest.mark.parametrize("how", ["git add Cargo.lock", "echo '*.log' > .gitignore"])
def test_a_lock_file_that_the_setup_made_is_committed_only_after_a_git_add(project, how):
    project.commit({".ralphterm.toml": '[workspace]\nsetup = ["echo made > Cargo.lock"]\n'})
    project.agents(f"{how}; {WORK}")
    project.run()
    assert ("Cargo.lock" in project.committed()) == how.startswith("git add")


def test_a_lock_file_under_workspace_copy_is_never_committed(project):
    project.commit({".ralphterm.toml": '[workspace]\ncopy = ["Cargo.lock"]\n'})
    project.write({"Cargo.lock": "mine\n"})
    project.agents(f"{WORK}; git add -A")
    project.run()
    assert project.committed() == {PLAN, "task-1.txt"}


@pytest.mark.parametrize("is_the_users", [True, False])
def test_a_folder_that_is_also_an_environment_gets_the_tasks_files_and_not_the_tools(project, is_the_users):
    environment = ["envoy/pyvenv.cfg", "envoy/bin/activate", "envoy/lib/site.py"]
    project.write(dict.fromkeys([*environment, "envoy/mine.py"], "mine\n") if is_the_users else {})
    made = ["envoy/mine.py", "envoy/lib/new.py"] if is_the_users else environment
    writes = "; ".join(f"write {path}" for path in made)
    project.plan(2)
    project.agents(f"{WRITE}; {writes}; write envoy/app/part$RALPHTERM_TASK_ID.py")
    project.run()

    assert project.git("ls-files", "envoy").split() == ["envoy/app/part1.py", "envoy/app/part2.py"]
    if is_the_users:
        assert saved(project) == {"envoy/mine.py": "agent\n"} and project.read("envoy/mine.py") == "mine\n"


def test_reports_and_programs_that_an_agent_leaves_are_neither_committed_nor_handed_over(project):
    project.commit({".gitignore": "/app\ncoverage.*\n"})
    project.agents(f"cp /bin/sh app; pwd | tee .coverage coverage.xml > coverage.out; {WORK}")
    assert "warning" not in project.run().stdout and project.committed() == {PLAN, "task-1.txt"}


@pytest.mark.parametrize("inside", ["node_modules/a/index.js", "env/pyvenv.cfg"])
def test_a_tracked_folder_that_looks_like_a_tools_can_be_moved(project, inside):
    project.commit({f"test/old/{inside}": "fixture\n"})
    project.agents("mv test/old test/new")
    project.run()
    assert project.git("ls-files", "test").split() == [f"test/new/{inside}"]


@pytest.mark.parametrize(
    ("rules", "also", "is_committed"),
    [
        ("node_modules\n!test/**/node_modules", ":", True),
        ("/node_modules", "git add test", True),
        ("/node_modules", ":", False),
        ("*.log\n!*/", ":", False),
    ],
)
def test_a_new_folder_like_a_tools_is_committed_if_it_is_asked_for_and_else_named(
    project, rules, also, is_committed
):
    project.commit({".gitignore": f"{rules}\n"})
    project.agents(f"{WRITE}; write test/app/node_modules/a.js; {also}; {WORK}")
    said = project.run().stdout

    assert bool(project.git("ls-files", "test")) == is_committed
    assert ("`git add`: test/app/node_modules" in said) != is_committed


def test_a_retry_that_changes_the_rules_drops_only_what_they_ignore_anew(project):
    project.commit({"api/.gitignore": "vendor/\n"})
    project.plan(1, ["test -f ok"])
    first = "write api/vendor/own.php; git add -f api/vendor; write api/out.tmp"
    second = "echo '*.tmp' >> api/.gitignore; write ok"
    project.agents(f"{WRITE}; if [ $RALPHTERM_ATTEMPT = 1 ]; then {first}; else {second}; fi")
    project.run()
    assert project.committed() == {PLAN, "ok", "api/.gitignore", "api/vendor/own.php"}


def test_an_install_does_not_make_an_agents_file_among_packages_the_users(project):
    config = '[workspace]\nsetup = ["mkdir -p .yarn && date +%N > .yarn/state"]\n'
    project.commit({".gitignore": ".yarn\n", "package.json": "{}", ".ralphterm.toml": config})
    project.plan(2)
    first = """echo '{"dependencies": {"a": "1"}}' > package.json; write .yarn/patches/a.patch"""
    second = "printf '.yarn/*\\n!.yarn/patches\\n' > .gitignore"
    project.agents(f"{WRITE}; if [ $RALPHTERM_TASK_ID = 1 ]; then {first}; else {second}; fi")
    project.run()
    assert project.git("ls-files", ".yarn").split() == [".yarn/patches/a.patch"]


def test_a_hook_that_adds_everything_does_not_commit_validations_cache(project):
    project.commit({".gitignore": ".nx/cache\n"})
    project.write({".nx/cache/a": ""})
    project.plan(2, ["mkdir -p .nx/data .gradle && touch .nx/data/db .gradle/db"])
    project.hook("pre-commit", "git add -A")
    project.agents()
    project.run()
    assert not project.git("ls-files", ".nx", ".gradle")


@pytest.mark.parametrize("committed", [{}, {"api/.gitignore": "*.log\n"}])
def test_the_users_uncommitted_ignore_rules_keep_an_agents_files_out(project, committed):
    project.commit({"api/main.py": "", **committed})
    project.write({"api/.gitignore": "*.log\n.env\n"})
    project.agents(f"echo DEBUG=1 > api/.env; {WORK}")
    project.run()
    assert project.committed() == {PLAN, "task-1.txt"} and project.read("api/.gitignore") == "*.log\n.env\n"


def test_those_rules_do_not_get_in_the_way_of_a_task_in_a_workspace(project):
    project.commit({".gitignore": "*.log\n"})
    project.write({".gitignore": "*.log\nmine\n"})
    project.agents("echo theirs >> .gitignore")
    project.run("--workspace-id", "w")
    assert project.git("show", "ralphterm/w:.gitignore").split() == ["*.log", "theirs"]
