"""Commits with the real commitlint, husky and both commitizens. The agents are scripted."""

import json

import pytest

from tests.support.project import PLAN, WORK
from tests.toolchains.install import MODULES
from tests.toolchains.tools import shell, with_tools

pytestmark = pytest.mark.slow

ONCE = ["implementer 1 1", "reviewer 1 1"]
SENTENCE = "The parser now reads lists of any length, because users keep long ones."
REPLIES = f"echo '{SENTENCE} {SENTENCE}'; echo 'COMMIT: feat(parser): Read long lists.'; {WORK}"


def with_commitlint(project, **rules):
    with_tools(project, "commitlint", "husky")
    config = {
        "extends": [str(MODULES / "@commitlint/config-conventional/lib/index.js")],
        "rules": {name.replace("_", "-"): [2, *rule] for name, rule in rules.items()},
    }
    project.commit({".commitlintrc.json": json.dumps(config), "package.json": "{}"})


def test_commitlint_under_husky(project):
    with_commitlint(project)
    project.commit({".husky/commit-msg": 'commitlint --edit "$1"\n'})
    shell(project, "husky")
    project.agents(REPLIES)
    project.run()

    assert project.task_commits() == ["feat(parser): read long lists"] and project.calls == ONCE
    assert " ".join(project.git("log", "-1", "--format=%b").split()).startswith(f"{SENTENCE} {SENTENCE}")
    assert (project.records / "commit-msg.log").read_text().count("$ commit-msg") == 1
    assert not (project.records / "prepare-commit-msg.log").exists()


def test_commitlint_with_rules_of_its_own_in_a_plain_hook(project):
    with_commitlint(
        project,
        type_enum=["always", ["add", "mend"]],
        scope_enum=["always", ["core", "web"]],
        scope_empty=["never"],
        header_max_length=["always", 30],
        body_max_line_length=["always", 40],
    )
    project.hook("commit-msg", "commitlint --edit")
    project.agents(REPLIES)
    project.run()

    assert project.task_commits() == ["add(core): read long lists"] and project.calls == ONCE
    assert "The parser now reads lists of any\n" in project.git("log", "-1", "--format=%b")
    assert "Types: add, mend." in project.record("implementer.prompt.md")


def test_a_setting_that_commitlint_refuses_for_its_case_is_put_in_lower_case(project):
    with_commitlint(project)
    project.commit(
        {".ralphterm.toml": 'commit_message = "feat: {title}"\n', PLAN: "## Task 1: API docs\n- [ ] a\n"}
    )
    project.hook("commit-msg", 'commitlint --edit "$1"')
    project.agents()
    project.run()
    assert project.task_commits() == ["feat: api docs"] and project.calls == ONCE


def test_commitizens_check(project):
    with_tools(project, "commitizen")
    # Behind a script, as the pre-commit framework has it, so that only its refusal shows what it is.
    check = project.script(project.outside / "check", 'cz check --allow-abort --commit-msg-file "$1"')
    project.hook("commit-msg", f'{check} "$1"')
    project.agents(REPLIES)
    project.run()
    assert project.task_commits() == ["feat(parser): read long lists"] and project.calls == ONCE


@pytest.mark.parametrize("script", ["exec < /dev/tty && git-cz --hook || true", "git-cz --hook"])
def test_commitizens_questions_hold_nothing_up(project, script):
    with_tools(project, "git-cz")
    project.commit({".czrc": json.dumps({"path": str(MODULES / "cz-conventional-changelog")})})
    project.hook("prepare-commit-msg", script)
    project.agents(REPLIES)
    project.run()
    assert project.task_commits() == ["feat(parser): read long lists"] and project.calls == ONCE
