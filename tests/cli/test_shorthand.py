"""Commands as people type them in other tools."""

import json
import shlex

import pytest

from ralphterm.cli.main import build_app
from ralphterm.errors import Refusal

GROUPS = build_app().commands


def parsed(line):
    """Return the name of the command that the line runs, and the values that were given to it."""
    name, *words = shlex.split(line)
    context = GROUPS[name].make_context(name, words)
    _, command, rest = GROUPS[name].resolve_command(context, [*context._protected_args, *context.args])
    return command.name, command.make_context(command.name, rest).params


@pytest.mark.parametrize(
    ("short", "long"),
    [
        ("goal 'stop all flaky tests'", "goal start 'stop all flaky tests'"),
        ("goal 所有测试通过", "goal start 所有测试通过"),
        ("goal --check make --json 'It builds'", "goal start 'It builds' --check make --json"),
        ("goal -- '-v is quiet'", "goal start -- '-v is quiet'"),
        ("goal stop", "goal pause"),
        ("goal continue --max-turns 2", "goal resume --max-turns 2"),
        ("loop 10m 'Fix one error'", "loop start 'Fix one error' --every 10m"),
        ("loop --max-passes 3 1h30m tidy", "loop start tidy --every 1h30m --max-passes 3"),
        ("loop 10m", "loop start --every 10m"),
        ("loop '10 more tests' --every 1h", "loop start '10 more tests' --every 1h"),
        ("loop stop ab12", "loop cancel ab12"),
        ("plan open p", "plan review p"),
    ],
)
def test_a_short_form_means_the_long_one(short, long):
    assert parsed(short) == parsed(long)


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("goal staus", "Did you mean `ralphterm goal status`?"),
        ("goal Status --json", "Did you mean `ralphterm goal status`?"),
        ("goal ' status'", "`ralphterm goal status`"),
        ("goal --json status", "Type `ralphterm goal status`"),
        ("goal help", "See `ralphterm goal --help`"),
        ("goal strat 'It builds'", "Did you mean `ralphterm goal start`?"),
        ("goal all tests pass", "`ralphterm goal start 'all tests pass'`"),
        ("goal ''", "--help"),
        ("loop cancle ab12", "Did you mean `ralphterm loop cancel`?"),
        ("loop 10m stop", "Type `ralphterm loop stop`"),
        ("loop 10m 'Fix it' --every=1h", "Give one"),
    ],
)
def test_what_may_be_a_mistyped_command_is_refused(line, advice):
    with pytest.raises(Refusal) as refused:
        parsed(line)
    assert advice in refused.value.remedy


def test_no_mistake_starts_an_agent(project):
    project.agents()
    for words in (["goal", "staus"], ["goal"], ["loop"], ["loop", "10", "Fix it"], ["loop", "1h", "a", "b"]):
        project.cli(*words, *project.agent_flags, expect=2)
    assert project.calls == []


def test_a_goal_is_started_stopped_and_continued(project):
    judge = "[ $RALPHTERM_ATTEMPT$RALPHTERM_TASK_ID = 1judge-1 ] && echo GOAL_NOT_MET || echo GOAL_MET"
    project.agents(reviewer=f"[ $RALPHTERM_ROLE = judge ] || exec echo REVIEW_PASS\n{judge}")
    project.cli("goal", "It is done", "--max-turns", "1", *project.agent_flags, expect=3)
    project.cli("goal", "stop")
    project.cli("goal", "continue", "--max-turns", "1")
    goal = json.loads(project.cli("goal", "status", "--json").stdout)
    assert (goal["condition"], goal["state"], goal["turns"]) == ("It is done", "achieved", 2)
