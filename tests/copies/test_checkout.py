"""The checkout changes only on delivery, whatever agents and the user do meanwhile."""

import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest

from tests.support.project import PASS, PLAN, WORK, plan_text, wait_for

BOTH = pytest.mark.parametrize("jobs", ["1", "2"])
WAITS = f"touch $OUT/working; until [ -e $OUT/go ]; do sleep 0.01; done; {WORK}"


def go_on(project, process):
    (project.outside / "go").touch()
    output = process.communicate()
    assert process.returncode == 0, output


@pytest.mark.parametrize("line", ['"$@" > run.log 2>&1', '"$@" | tee out.txt', 'nohup "$@" > nohup.out'])
def test_the_runs_output_can_go_to_a_file_in_the_checkout(project, line):
    project.plan(2)
    project.agents()
    project.run(through=("bash", "-o", "pipefail", "-c", line, "bash"))
    (log,) = project.status().splitlines()
    assert "passed" in project.read(log[3:])
    assert project.committed("HEAD~") | project.committed() == {"task-1.txt", "task-2.txt", PLAN}


def test_a_log_of_the_run_is_no_part_of_a_fix(project):
    project.agents(WORK, "echo REVIEW_FAIL")
    project.run(expect=1)
    project.agents()
    project.run("--verify-only", through=("sh", "-c", '"$@" > out.txt', "sh"))
    assert project.committed() == {"task-1.txt", PLAN}


@BOTH
def test_another_program_keeps_its_writes_to_a_log_and_a_database(project, jobs):
    project.agents(WAITS)
    with closing(sqlite3.connect(project.root / "dev.db", isolation_level=None)) as database:
        database.execute("create table visits (n)")
        with (project.root / "server.out").open("a", buffering=1) as log:
            process = project.run_until("working", "--jobs", jobs)
            log.write("during\n")
            database.execute("insert into visits values (1)")
            go_on(project, process)
            log.write("after\n")
            database.execute("insert into visits values (2)")
    assert project.read("server.out") == "during\nafter\n"
    with closing(sqlite3.connect(project.root / "dev.db")) as database:
        assert database.execute("select count(*) from visits").fetchone() == (2,)
    assert project.committed() == {"task-1.txt", PLAN}


@BOTH
def test_what_the_user_saves_during_a_run_is_neither_committed_nor_undone(project, jobs):
    project.agents(WAITS)
    process = project.run_until("working", "--jobs", jobs)
    added = "\nA thought for later.\n"
    project.write({"README.md": "half a thought\n", "idea.txt": "mine\n", PLAN: plan_text() + added})
    go_on(project, process)

    assert project.committed() == {"task-1.txt", PLAN} and "thought" not in project.git(
        "show", f"HEAD:{PLAN}"
    )
    assert (project.read("README.md"), project.read("idea.txt")) == ("half a thought\n", "mine\n")
    assert project.read(PLAN) == plan_text().replace("[ ]", "[x]") + added


@pytest.mark.parametrize("misdeed", ["git clean -qfdx", "cp .env.example .env", "rm -rf .git .env data"])
def test_an_agent_cannot_cost_the_user_an_ignored_file(project, misdeed):
    project.commit({".gitignore": ".env\ndata/\n", ".env.example": "KEY=\n"})
    project.write({".env": "KEY=mine\n", "data/rows.csv": "1\n"})
    project.plan(2, ["grep -q mine .env && test -s data/rows.csv"])
    project.agents(f"test -s data/rows.csv && git status -s && {{ {misdeed}; {WORK}; }}")
    project.run("--max-fix-retries", "0")
    assert (project.read(".env"), project.read("data/rows.csv")) == ("KEY=mine\n", "1\n")


@pytest.mark.parametrize(
    "push", ["origin HEAD:main", "--all origin", "-f --tags origin", "$OUT/remote HEAD:other", "--mirror"]
)
@pytest.mark.parametrize("setting", ["remote.origin.url", "remote.origin.pushurl"])
def test_an_agent_can_read_the_remote_but_not_push_or_move_a_tag(project, push, setting):
    remote = project.outside / "remote"
    project.git("clone", "-q", "--bare", ".", str(remote))
    project.git("remote", "add", "origin", str(remote))
    project.git("config", setting, str(remote))
    project.git("tag", "v1")
    project.git("branch", "idea")
    before = project.git("for-each-ref", cwd=remote), project.git("rev-parse", "v1", "idea")
    project.agents(
        f"git fetch -q origin && git ls-remote origin > $OUT/read; {WORK}; git add -A; git commit -qm x; "
        f"git tag -f v1; git branch -D idea; git push {push}; echo COMPLETED"
    )
    project.run()
    assert "refs/heads/main" in project.out("read")
    assert (project.git("for-each-ref", cwd=remote), project.git("rev-parse", "v1", "idea")) == before


@BOTH
def test_a_hook_that_guards_a_branch_sees_the_targets_name(project, jobs):
    project.hook("pre-commit", '[ "$(git symbolic-ref --short HEAD)" != main ]')
    project.agents()
    project.run("--jobs", jobs, "--max-fix-retries", "0", expect=1)
    assert project.task_commits() == []
    project.git("switch", "-qc", "feature")
    project.run("--jobs", jobs)


@pytest.mark.parametrize("hook", ["pre-commit", "prepare-commit-msg", "commit-msg", "post-commit"])
def test_a_hook_has_no_terminal_and_has_the_variables_of_git_commit(project, hook):
    project.hook(
        hook,
        """
        { [ -t 0 ] || [ -t 1 ] || [ -t 2 ] || (: < /dev/tty); } 2>/dev/null && touch $OUT/terminal
        echo "$GIT_AUTHOR_NAME $GIT_AUTHOR_EMAIL $GIT_EDITOR ${GIT_AUTHOR_DATE%%[0-9]*}" >> $OUT/variables
        test -f "$GIT_INDEX_FILE" || echo no index >> $OUT/variables
        """,
    )
    project.agents()
    project.run()
    subprocess.run(
        ["git", "commit", "-qm", "by hand", "--allow-empty"],
        cwd=project.root,
        env=project.env,
        check=True,
        start_new_session=True,
        capture_output=True,
        stdin=subprocess.DEVNULL,
    )
    *ours, gits = project.out("variables").splitlines()
    assert set(ours) == {gits} and not (project.outside / "terminal").exists()


@pytest.mark.parametrize("is_stopped_first", [False, True])
def test_a_file_that_a_task_only_stops_tracking_stays_on_disk(project, is_stopped_first):
    project.commit({".env": "KEY=old\n", "gone.txt": "x\n"})
    project.write({".env": "KEY=mine\n"})
    untrack = "echo .env > .gitignore; git rm -q --cached .env; rm -f gone.txt; echo COMPLETED"
    if is_stopped_first:
        project.agents(untrack, "echo REVIEW_FAIL")
        project.run("--max-review-retries", "0", expect=1)
    project.agents("echo COMPLETED" if is_stopped_first else untrack)
    project.run()
    assert project.git("ls-files").split() == [".gitignore", "README.md", PLAN]
    assert project.read(".env") == "KEY=mine\n" and project.status() == ""
    assert not (project.root / "gone.txt").exists()


@pytest.mark.parametrize("reviewer", [PASS, "echo REVIEW_FAIL"])
def test_the_users_untracked_files_are_not_stored_in_git(project, reviewer):
    project.write(
        {"notes.txt": "private one\n", "AGENTS.md": "private two\n", "task-1.txt": "private three\n"}
    )
    project.agents(WORK, reviewer)
    project.run(expect=1)
    project.cli("rewind", "--json")
    project.cli("status")
    assert not project.has_object_with("private ")


def test_work_accepted_without_a_commit_is_in_every_later_tree_and_commit(project):
    project.plan(3, ["test -e task-1.txt"])
    project.agents()
    project.run("--task", "1", "--no-commit")
    project.write({"task-1.txt": "work 1\nmy note\n"})
    project.run("--jobs", "2")
    assert (project.clone() / "task-1.txt").read_text() == "work 1\n"
    assert project.status() == " M task-1.txt" and project.read("task-1.txt") == "work 1\nmy note\n"


def test_a_delivered_file_keeps_the_users_permissions_and_a_folder_can_become_a_file(project):
    project.commit({"secret.conf": "a\n", "thing/part": "x\n", "other": "y\n"})
    (project.root / "secret.conf").chmod(0o600)
    project.agents(
        "echo b > secret.conf; rm -r thing other; echo z > thing; mkdir other; echo w > other/part"
    )
    project.run()
    assert (project.root / "secret.conf").stat().st_mode & 0o777 == 0o600
    assert (project.read("thing"), project.read("other/part"), project.status()) == ("z\n", "w\n", "")


def test_the_users_garbage_collection_during_a_run_breaks_nothing(project):
    (project.outside / "link").symlink_to(project.root)
    project.plan(2, ['git -C "$OUT/link" gc -q --prune=now; git log -1'])
    project.agents(f"git log -p > /dev/null && {{ {WORK}; }}", f"git diff HEAD > /dev/null && {PASS}")
    project.run("--max-fix-retries", "0")
    project.git("fsck", "--no-dangling")


def git_that_first_runs(project, script):
    """The environment in which every git command begins with this shell script."""
    real = shutil.which("git", path=project.env["PATH"])
    project.script(project.outside / "bin/git", f'{script}\nexec {real} "$@"')
    return {"PATH": f"{project.outside}/bin:{project.env['PATH']}"}


def test_a_task_lands_though_the_users_git_takes_the_index_at_that_moment(project):
    project.agents()
    lock = project.root / ".git/index.lock"
    takes_lock = f"""
        case "$*" in *"{project.root}/.git "*"update-index -z --index-info")
            if [ -z "$GIT_INDEX_FILE" ] && mkdir $OUT/taken 2>/dev/null; then
                touch {lock}
                (sleep 0.5; rm {lock}) <&- >&- 2>&- &
            fi
        esac
    """
    project.run(env=git_that_first_runs(project, takes_lock))
    assert (project.outside / "taken").exists()
    assert project.committed() == {"task-1.txt", PLAN}
    assert not project.status()


@pytest.mark.parametrize("before_failing", ["cat > /dev/null", "exec <&-; sleep 0.5"])
def test_a_task_lands_once_though_the_index_update_fails_after_the_branch_has_moved(project, before_failing):
    project.agents()
    lock = project.root / ".git/index.lock"
    fails_once = f"""
        case "$*" in *"{project.root}/.git "*"update-index -z --index-info")
            if [ -z "$GIT_INDEX_FILE" ] && mkdir $OUT/failed 2>/dev/null; then
                exec 3> {lock}; {before_failing}; rm {lock}; exit 128
            fi
        esac
    """
    project.run(env=git_that_first_runs(project, fails_once))
    assert (project.outside / "failed").exists()
    assert len(project.task_commits()) == 1 and project.committed() == {"task-1.txt", PLAN}
    assert project.read("task-1.txt") == "work 1\n" and not project.status()


def test_a_run_fails_while_the_index_cannot_follow_the_branch_and_the_next_finishes_the_landing(project):
    project.agents()
    lock = project.root / ".git/index.lock"
    fails = f"""
        case "$*" in *"{project.root}/.git "*"update-index -z --index-info")
            if [ -z "$GIT_INDEX_FILE" ]; then
                exec 3> {lock}; cat > /dev/null; rm {lock}; exit 128
            fi
        esac
    """
    project.run(env=git_that_first_runs(project, fails), expect=1)
    assert len(project.task_commits()) == 1
    project.run()
    assert len(project.task_commits()) == 1 and project.calls == ["implementer 1 1", "reviewer 1 1"]
    assert project.read("task-1.txt") == "work 1\n" and not project.status()


def test_a_commit_of_the_users_keeps_a_task_whose_run_was_killed_as_it_landed(project):
    project.agents()
    kills = 'case "$*" in *"update-ref -m "*" HEAD "*) kill -9 "$(cat $OUT/pid)";; esac'
    through = ("sh", "-c", 'echo $$ > $OUT/pid; exec "$@"', "sh")
    project.run(env=git_that_first_runs(project, kills), through=through, expect=-9)
    wait_for(lambda: project.task_commits() and not (project.root / ".git/index.lock").exists())
    project.write({"mine.txt": "mine\n"})
    project.git("add", "mine.txt")
    project.git("commit", "-m", "setup")
    assert project.committed() == {"mine.txt"}
    project.run()
    assert project.read("task-1.txt") == "work 1\n"
    assert not project.status()
    assert not project.copies.exists()


def test_a_stale_index_lock_stays_until_recovery_has_finished_the_landing(project):
    project.agents()
    real, lock = shutil.which("git", path=project.env["PATH"]), project.root / ".git/index.lock"
    # As if all of the run's processes were killed between HEAD and the index.
    kills = f'case "$*" in *"update-ref -m "*" HEAD "*) {real} "$@"; kill -9 "$(cat $OUT/pid)"; exit 1;; esac'
    through = ("sh", "-c", 'echo $$ > $OUT/pid; exec "$@"', "sh")
    project.run(env=git_that_first_runs(project, kills), through=through, expect=-9)
    wait_for(lambda: not lock.exists())
    lock.touch()
    user = f"env -u GIT_INDEX_FILE {real} -C {project.root} commit -aqm mine --allow-empty"
    commits = f"[ -e $OUT/done ] || {{ {user} && touch $OUT/done; }} </dev/null >/dev/null 2>&1"
    project.run(env=git_that_first_runs(project, commits))
    assert project.task_commits() == ["task: Thing 1", "mine"] and project.committed() == set()
    assert project.read("task-1.txt") == "work 1\n" and not project.status()


def test_work_lands_if_git_is_a_script_that_starts_the_real_one(project):
    real = shutil.which("git", path=project.env["PATH"])
    project.script(project.outside / "wrappers/git", f'{real} "$@"\nexit $?')
    project.agents()
    project.run(env={"PATH": f"{project.outside}/wrappers:{project.env['PATH']}"})
    assert len(project.task_commits()) == 1 and project.status() == ""


@pytest.mark.slow
def test_a_stale_lock_is_reported_soon_if_git_is_a_script_that_starts_the_real_one(project):
    real = shutil.which("git", path=project.env["PATH"])
    project.script(project.outside / "wrappers/git", f'{real} "$@"\nexit $?')
    project.agents(WORK, f"touch {project.root}/.git/index.lock; {PASS}")
    result = project.run(env={"PATH": f"{project.outside}/wrappers:{project.env['PATH']}"}, expect=1)
    assert "index.lock" in result.stderr and project.task_commits() == []


def test_the_reviewer_hears_of_work_that_went_to_the_checkout(project):
    project.write({"mine.txt": "mine\n"})
    project.agents(f"touch {project.root}/stray.txt; echo COMPLETED", "echo REVIEW_FAIL")
    project.run("--max-review-retries", "0", expect=1)
    assert "changed during the run: stray.txt." in project.record("reviewer.prompt.md")


def test_no_agent_is_shown_where_to_tick_a_plan_outside_the_repository(project):
    plan = project.outside / "plan.md"
    plan.write_text(plan_text())
    ticks = r"""path=$(sed -n 's/^This is \(.*\), without the ticks.*/\1/p'); cp "$path" $OUT/read"""
    project.agents(f"""{ticks}; echo '- [x] Done' > "$path"; echo BLOCKED: no""")
    project.run(plan=plan, expect=1)
    assert plan.read_text() == (project.outside / "read").read_text() == plan_text()


def test_a_pre_commit_hook_that_was_added_since_validation_passed_is_run(project):
    project.hook("commit-msg", "test ! -e task-1.txt")
    project.agents()
    project.run(expect=1)
    (project.root / ".git/hooks/commit-msg").rename(project.root / ".git/hooks/pre-commit")
    assert "pre-commit hook" in project.run("--max-fix-retries", "0", expect=1).stderr
