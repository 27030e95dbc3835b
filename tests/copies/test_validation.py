"""Validation sees the commit, the packages and the user's ignored files, and nothing else."""

import shlex
import subprocess

import pytest

from tests.support.project import PLAN, WORK

BOTH = pytest.mark.parametrize("jobs", ["1", "2"])


@BOTH
@pytest.mark.parametrize(
    ("work", "check", "named"),
    [
        ("mkdir -p lib; echo code > lib/util.sh", "test -s lib/util.sh", "lib/util.sh"),
        ("mkdir -p uploads", "test -d uploads", "uploads/"),
        ("mkdir -p dist; echo built > dist/app", "test -s dist/app", "dist/"),
        ("echo patched > node_modules/pkg/index.js", "grep -q patched node_modules/pkg/*", "pkg/index.js"),
        ("mkdir -p node_modules/new; touch node_modules/new/a", "test -e node_modules/new/a", "new/a"),
        ("echo FLAG=1 >> .env", "grep -q FLAG .env", ".env"),
    ],
)
def test_work_that_needs_what_no_commit_holds_fails_and_is_told_why(project, jobs, work, check, named):
    project.commit({".gitignore": "lib/\ndist/\nnode_modules/\n.env\n"})
    project.write({"node_modules/pkg/index.js": "original\n", ".env": "A=1\n"})
    project.plan(1, [check])
    project.agents(f"sleep 0.02; {work}; {WORK}")
    project.run("--jobs", jobs, expect=1)
    assert project.task_commits() == []
    assert named in project.record("implementer.prompt.md", attempt=2).partition("Validation ran without")[2]


@pytest.mark.parametrize("mend", [": > .gitignore", "git add -f lib/util.sh"])
def test_a_hidden_file_lands_once_git_tracks_it(project, mend):
    project.commit({".gitignore": "lib/\n"})
    project.plan(1, ["test -s lib/util.sh"])
    project.agents(
        f"if [ $RALPHTERM_ATTEMPT = 1 ]; then mkdir lib; echo code > lib/util.sh; else {mend}; fi; {WORK}"
    )
    assert "To copy them in" not in project.run().stdout
    assert (project.clone() / "lib/util.sh").read_text() == "code\n" and project.status() == ""


@pytest.mark.parametrize("is_tracked", [False, True])
def test_work_that_needs_an_uncommitted_file_of_the_users_fails_and_it_is_named(project, is_tracked):
    project.commit({"check.sh": "grep needed helper.txt", **({"helper.txt": "old\n"} if is_tracked else {})})
    project.write({"helper.txt": "needed\n", ".ralphterm.toml": ""})
    project.plan(1, ["sh -x check.sh"])
    project.agents()
    result = project.run(expect=1)
    assert "do not see your uncommitted changes to helper.txt" in result.stdout
    assert "helper.txt" in result.stderr and project.summary["tasks"][0]["uncommitted_files"] == [
        "helper.txt"
    ]


def test_a_validation_script_that_is_not_committed_spends_no_retry(project):
    project.write({"check.sh": "true\n"})
    project.agents()
    assert "commit them" in project.run("--validate", "sh check.sh", expect=1).stderr
    assert project.calls == ["implementer 1 1"]


def test_a_failure_that_is_not_for_the_named_uncommitted_file_is_retried(project):
    project.write({"notes.txt": "mine\n"})
    project.agents('echo "$RALPHTERM_ATTEMPT" > count; echo COMPLETED')
    project.run("--validate", "test ! -e notes.txt && grep 2 count")
    assert project.task_commits() == ["task: Thing 1"]


def test_a_lock_file_that_git_ignores_is_not_handed_over(project):
    project.commit({".gitignore": "Cargo.lock\n"})
    project.agents("touch Cargo.lock work; echo COMPLETED")
    assert "Cargo.lock" not in project.run().output


@pytest.mark.parametrize(
    "litter",
    [
        "mkdir empty",
        "echo x > untracked.txt",
        "mkdir -p dist; echo x > dist/app",
        "mkdir -p src/__pycache__; echo x > src/__pycache__/a.pyc",
        "echo more >> .env",
        "rm -r data",
        "echo x > data/new; chmod 700 data/rows.csv",
        "echo patched > node_modules/pkg/index.js; mkdir node_modules/other",
        "rm -r node_modules",
        "git tag mine; git config user.name Other; git commit -qm x",
    ],
)
def test_what_an_earlier_validation_left_is_gone(project, litter):
    project.commit({".gitignore": "dist/\nnode_modules/\n.env\ndata/\n__pycache__/\n", "src/a.py": ""})
    project.write({"node_modules/pkg/index.js": "original\n", ".env": "A=1\n", "data/rows.csv": "1\n"})
    files = "find . -name .git -prune -o ! -name 'task-*' ! -name plan.md"
    look = (
        f"{{ {files} -printf '%p %m\\n' | sort; cat .env node_modules/*/*; git tag; git config user.name; }}"
    )
    project.plan(2, [f"{look} > $OUT/seen-$(ls task-* | wc -l); {litter}"])
    project.agents()
    project.run("--max-fix-retries", "0")
    assert project.out("seen-1") == project.out("seen-2") and "original" in project.out("seen-1")


@pytest.mark.parametrize(
    ("rewrite", "installs"),
    [
        ("echo patched > $P/index.js; ln -sf other $P/link; chmod 700 $P", 2),
        ("rm -r $P; ln -s $OUT $P", 2),
        # The user's folder cannot come back without undoing the install in it.
        ("rm -r node_modules", 4),
    ],
)
def test_installed_files_that_validation_rewrites_come_back_without_an_install(project, rewrite, installs):
    setup = "mkdir -p $P; echo original > $P/index.js; ln -sf index.js $P/link; pwd >> $OUT/installs"
    project.commit({".gitignore": "node_modules/\n", ".ralphterm.toml": f"workspace.setup = ['{setup}']\n"})
    project.write({"node_modules/mine/index.js": "mine\n"})
    look = "{ find node_modules -printf '%p %m %l\\n' | sort; cat node_modules/*/*; }"
    project.plan(4, [f"{look} > $OUT/seen-$(ls task-* | wc -l); pwd > $OUT/checks; {rewrite}"])
    project.agents()
    project.run("--max-fix-retries", "0", env={"P": "node_modules/pkg"})
    (seen,) = {project.out(f"seen-{number}") for number in range(1, 5)}
    assert seen.endswith("mine\noriginal\noriginal")
    assert project.out("installs").split().count(project.out("checks")) == installs


def test_a_cache_is_warm_and_stays(project):
    project.commit({".gitignore": ".mypy_cache/\n"})
    project.write({".mypy_cache/seen": "user\n"})
    project.plan(2, ["echo run >> .mypy_cache/seen; cp .mypy_cache/seen $OUT"])
    project.agents()
    project.run()
    assert (
        project.out("seen").split() == ["user", "run", "run"] and project.read(".mypy_cache/seen") == "user\n"
    )


@pytest.mark.parametrize(("given", "seen"), [({}, "true"), ({"CI": "0"}, "0")])
def test_it_gets_ci_unless_that_is_set(project, given, seen):
    project.plan(1, ['echo "$CI" > $OUT/ci'])
    project.agents(f'echo "[$CI]" > $OUT/agent; {WORK}')
    project.run(env=given)
    assert project.out("ci") == seen and project.out("agent") == f"[{given.get('CI', '')}]"
    assert "CI=true" in project.record("implementer.prompt.md")


def test_git_sees_its_files_as_in_a_fresh_clone(project):
    project.plan(1, ["git ls-files --error-unmatch task-1.txt && git diff --exit-code"])
    project.agents()
    project.run("--max-fix-retries", "0")


@pytest.mark.parametrize("work", ['echo "$PWD/data" > path.conf', 'ln -s "$PWD/README.md" link'])
def test_work_that_names_its_copy_does_not_land(project, work):
    project.agents(f"{work}; {WORK}")
    assert "path of a working copy" in project.run("--max-fix-retries", "0", expect=1).stderr


def test_a_failure_is_told_with_the_paths_of_the_agents_own_copy(project):
    project.plan(1, ['echo "$PWD/broken.py:3"; false'])
    project.agents(f"pwd > $OUT/place; {WORK}")
    project.run(expect=1)
    assert f"{project.out('place')}/broken.py:3" in project.record("implementer.prompt.md", attempt=2)


@BOTH
def test_an_agents_ignored_files_reach_later_implementers_and_are_handed_over(project, jobs):
    project.commit({".gitignore": "*.state\ndist/\nnode_modules/\n.ruff_cache/\n"})
    project.write({"old.state": "mine\n"})
    project.plan(3, ["test ! -e new.state && test $(cat old.state) = mine"])
    junk = "mkdir -p dist node_modules .ruff_cache; touch dist/a node_modules/a .ruff_cache/a"
    project.agents(f'echo "$RALPHTERM_TASK_ID" | tee -a old.state >> new.state; {junk}; {WORK}')
    project.run("--jobs", jobs, "--task", "1")
    said = project.run("--jobs", jobs).stdout

    assert project.read("old.state") == "mine\n" and not (project.root / "new.state").exists()
    assert "new.state, old.state. You have your own old.state, " in said
    command = said.partition("To copy them in: ")[2].splitlines()[0]
    # Some versions of `cp` fail when they pass over a file.
    subprocess.run(shlex.split(command), check=False)
    assert (project.read("new.state"), project.read("old.state")) == ("1\n2\n3\n", "mine\n")
    subprocess.run(shlex.split(command.replace("-Rn", "-R")), check=True)
    assert project.read("old.state") == "mine\n1\n2\n3\n"
    assert not (project.root / "dist").exists() and project.committed() == {"task-3.txt", PLAN}


def test_the_users_newer_ignored_file_outranks_an_agents(project):
    project.commit({".gitignore": ".env\n"})
    project.plan(2)
    project.agents(f"cat .env > $OUT/seen; echo agent > .env; {WORK}")
    project.run("--task", "1")
    project.write({".env": "mine\n"})
    project.run()
    assert project.out("seen") == "mine"
