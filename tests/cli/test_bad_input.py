"""Each of these exits 2 with a cause and a remedy, starts no agent and changes nothing."""

import os
import subprocess

import pytest

from tests.support.project import PLAN, plan_text


@pytest.fixture(autouse=True)
def agents(project):
    project.agents()


def test_a_missing_plan(project, refused):
    said = refused(*project.run_arguments(plan="docs/plans/plna.md"))
    assert "docs/plans/plna.md does not exist" in said
    assert f"Did you mean {PLAN}?" in said


@pytest.mark.parametrize(
    ("content", "cause"),
    [(plan_text().encode("utf-16"), "not UTF-8"), (b"# Notes\n\nOnly prose.\n", "no tasks"), (b"", "empty")],
    ids=["utf-16", "prose", "empty"],
)
def test_a_file_that_is_no_plan(project, refused, content, cause):
    project.write({PLAN: content})
    assert cause in refused(*project.run_arguments())


def test_a_folder_as_the_plan(project, refused):
    assert "is a folder" in refused(*project.run_arguments(plan="docs"))


@pytest.mark.skipif(os.geteuid() == 0, reason="root can read any file")
def test_a_plan_without_permission_to_read(project, refused, tmp_path):
    plan = tmp_path / "private.md"
    plan.touch(mode=0)
    assert "Permission denied" in refused(*project.run_arguments(plan=plan))


def test_a_folder_that_is_no_repository(project, refused):
    (project.outside / "plan.md").write_text(plan_text())
    ceiling = {"GIT_CEILING_DIRECTORIES": str(project.outside.parent)}
    assert "git init" in refused(*project.run_arguments(plan="plan.md"), cwd=project.outside, env=ceiling)


def test_a_repository_with_no_commit(project, refused):
    project.git("update-ref", "-d", "HEAD")
    assert "no commit yet" in refused(*project.run_arguments())


def test_no_git_identity(project, refused, no_identity):
    assert "git config user.email" in refused(*project.run_arguments())


def test_in_ci_it_commits_as_ralphterm_and_writes_no_git_config(project, no_identity):
    config = project.read(".git/config")
    project.run(env={"CI": "true"})
    assert project.git("log", "-1", "--format=%an, %cn: %s") == "ralphterm, ralphterm: task: Thing 1"
    assert project.read(".git/config") == config
    assert os.listdir(project.env["HOME"]) == []


@pytest.mark.parametrize("operation", ["merge", "rebase", "cherry-pick"])
def test_a_git_operation_in_progress(project, refused, operation):
    project.git("switch", "-qc", "other")
    project.commit({"README.md": "theirs\n"})
    project.git("switch", "-q", "main")
    project.commit({"README.md": "ours\n"})
    subprocess.run(["git", operation, "other"], cwd=project.root, env=project.env, capture_output=True)
    assert f"git {operation} --abort" in refused(*project.run_arguments())


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "`claude` is not on PATH"),
        (["--agent", "codex"], "`codex` is not on PATH"),
        (["--agent", "clod"], "no built-in agent or profile `clod`"),
        (["--agent-command", "no-such-agent --go"], "`no-such-agent` was not found"),
        (["--agent-command", "./README.md"], "not executable"),
        (["--agent-command", "sh -c 'true"], "Cannot split"),
        (["--agent-command", "true", "--review-command", "no-such-agent"], "`no-such-agent` was not found"),
    ],
)
def test_an_agent_that_cannot_be_started(refused, flags, cause):
    assert cause in refused("run", PLAN, *flags)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--timeout", "soon"], "--timeout cannot be 'soon'"),
        (["--idle-timeout", "15"], "--idle-timeout cannot be '15'"),
        (["--max-review-retries", "many"], "--max-review-retries cannot be 'many'"),
        (["--task", "9"], "no task `9`"),
        (["--skip", "9"], "no task `9`"),
        (["--task", "1", "--skip", "1"], "both name task 1"),
    ],
)
def test_a_bad_value(project, refused, flags, cause):
    assert cause in refused(*project.run_arguments(*flags))


def test_a_bad_duration_for_cleanup(refused):
    assert "--older-than cannot be 'old'" in refused("workspace", "cleanup", "--older-than", "old")


@pytest.mark.parametrize("bad_id", ["../x", "-f", "", "a/b", "a b", ".", "a..b", "x.lock", "x\n", "x" * 65])
def test_a_bad_workspace_id(project, refused, bad_id):
    assert "cannot be a workspace id" in refused(*project.run_arguments("--workspace-id", bad_id))
    for command in ("create", "cleanup"):
        assert "cannot be a workspace id" in refused("workspace", command, "--", bad_id)


def test_an_unknown_key_in_the_config(project, refused):
    project.write({".ralphterm.toml": "require_reveiw = true\n"})
    assert "Did you mean `require_review`?" in refused(*project.run_arguments(), cwd=project.root / "docs")


def test_a_refusal_shows_no_escape_code_or_secret(project, refused):
    secret = "a-value-of-some-length"
    said = refused(*project.run_arguments(plan=f"\x1b[2Jx\n{secret}.md"), env={"MY_TOKEN": secret})
    assert "\x1b" not in said and secret not in said
