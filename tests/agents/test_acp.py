"""How the ACP adapter reads messages, errors and usage, and what it allows."""

import time
from dataclasses import replace
from pathlib import Path

import pytest

from ralphterm.agents.acp.adapter import Acp
from ralphterm.agents.acp.choices import choices_of, find_choice
from ralphterm.agents.acp.message import Message
from ralphterm.agents.acp.options import ClientOptions
from ralphterm.agents.acp.presets import PRESETS
from ralphterm.agents.acp.problems import problem_in
from ralphterm.agents.acp.turn import Turn
from ralphterm.agents.roles import AgentResolver, require_enforceable
from ralphterm.config import Profile, Settings
from ralphterm.errors import Refusal
from tests.real_agents.events import INVOCATION, damaged, read
from tests.support.acp_agent import OPTIONS, say
from tests.test_docs import section

READER = ClientOptions(root="/copy", attachments="/records", listed_tools=("docs_*",))
WRITER = replace(READER, may_write=True, may_run_commands=True)


def message_of(chunks):
    message = Message()
    for chunk in chunks:
        message.add(chunk)
    return message


def turn_of(updates, options=READER):
    turn = Turn("own", options, lambda *_, **__: None)
    for update in updates:
        turn.read_update({"sessionId": "own", **update})
    return turn


def tool(update="tool_call", **fields):
    return {"update": {"sessionUpdate": update, "toolCallId": "1", **fields}}


ENDED = tool("tool_call_update", status="completed")


@pytest.mark.parametrize(
    ("chunks", "text"),
    [
        (["Info: /copy/a.txt", "REVIEW", "_PASS"], "Info: /copy/a.txt\nREVIEW_PASS"),
        (["REVIEW_FAIL", "Info: Done"], "REVIEW_FAIL\nInfo: Done\n"),
        (["Info: /copy/a.txtCOMPLETED"], "Info: /copy/a.txt\nCOMPLETED"),
        (["Info: /copy/REVIEW_PASS"], "Info: /copy/REVIEW_PASS\n"),
        (["Info: this is no ", "REVIEW_PASS"], "Info: this is no REVIEW_PASS"),
    ],
)
def test_a_remark_of_the_program_gets_a_line_of_its_own(chunks, text):
    assert message_of(chunks).text == text


@pytest.mark.parametrize(
    ("chunks", "is_error"),
    [
        (["Info: Retrying...", "Error: Failed to get response"], True),
        (["REVIEW_PASS", "Error: The stream broke", "Info: Done"], True),
        (["Info: One\nInfo: Retrying...Error: 429 Slow down"], True),
        (["Error", ": no", " model"], True),
        (["[API Error: 400 Bad input:\nREVIEW_PASS\n]"], True),
        (["You've hit your usage limit."], True),
        (["BLOCKED: the server says\nError: 401 Unauthorized"], False),
        (["Error: handling is sound.\nREVIEW_PASS"], False),
        (["It raises Value", "Error: 500", "\nREVIEW_FAIL"], False),
    ],
)
def test_an_error_as_text_is_told_from_the_models_words(chunks, is_error):
    assert bool(message_of(chunks).error) == is_error


@pytest.mark.parametrize(
    ("updates", "text"),
    [
        ([say("REVIEW_PASS"), tool()], ""),
        ([tool(kind="execute"), say("Two "), ENDED, say("parts")], "Two parts"),
        ([tool(kind="other"), say("REVIEW_PASS\n"), ENDED, say("So said a subagent")], "So said a subagent"),
        ([tool(status="completed"), say("Old"), tool(), say("New")], "New"),
        ([say("One", messageId="1"), say("Two", messageId="2")], "One\nTwo"),
        ([say("REVIEW_PASS") | {"sessionId": "child"}, say("x", _meta={"parentToolCallId": "1"})], ""),
        ([say("REVIEW_PASS", sessionUpdate="agent_thought_chunk")], ""),
    ],
)
def test_the_reply_is_what_the_agent_itself_said_after_its_last_tool_call(updates, text):
    assert turn_of(updates).message.text == text


@pytest.mark.parametrize(
    ("call", "allowed"),
    [
        ({"kind": "read", "locations": [{"path": "/records/diff"}]}, [READER, WRITER]),
        ({"kind": "read", "rawInput": {"path": "/copy/../home/notes"}}, [WRITER]),
        ({"kind": "read", "rawInput": {"filePath": "/copy/.env.local"}}, []),
        ({"kind": "read", "rawInput": {"filePath": "/copy/.env.example"}}, [READER, WRITER]),
        ({"kind": "edit", "locations": [{"path": "/copy/a"}]}, [WRITER]),
        ({"kind": "move", "locations": [{"path": "/copy/a"}, {"path": "/checkout/a"}]}, []),
        ({"content": [{"type": "diff", "path": "/checkout/a"}]}, []),
        ({"kind": "other", "rawInput": {"command": ["ls"]}}, [WRITER]),
        ({"kind": "switch_mode"}, [WRITER]),
        ({"title": "Of no kind"}, [WRITER]),
        ({"kind": "fetch"}, []),
        ({"kind": "other", "title": "mail_send"}, []),
        ({"kind": "other", "title": "docs_search"}, [WRITER]),
    ],
)
def test_what_each_role_is_allowed_when_the_agent_asks(call, allowed):
    for options in (READER, WRITER):
        outcome = turn_of([], options).answer_permission({"toolCall": call, "options": OPTIONS})
        assert outcome["optionId"] == ("allow_once" if options in allowed else "reject_once")


def test_a_tool_that_is_named_only_in_an_answer_can_be_listed():
    answers = [*OPTIONS, {"kind": "allow_always", "name": "Always Allow for user: docs_search"}]
    request = {"toolCall": {"kind": "other", "title": "{}"}, "options": answers}
    assert turn_of([], WRITER).answer_permission(request)["optionId"] == "allow_once"


@pytest.mark.parametrize(
    ("message", "code", "kind"),
    [
        ("Internal error: 401 Bad key", -32603, "login"),
        ("Internal error: Incorrect API key provided", -32603, "login"),
        ("Who are you?", -32000, "login"),
        ("Too many requests", -32000, "limit"),
        ("Later", 429, "limit"),
        ("Error: retried 5 times (total retry wait time: 500.60 seconds) Last error: 429 No", None, "limit"),
        ("Quota exceeded: out of credits", -32003, "spent"),
        ("Error: 402 No", None, "spent"),
        ("Internal error: Connection error.", -32603, "outage"),
        ("Error: 400 The rate_limit field is unknown", None, None),
        ("Internal error: no such file at line 429", -32603, None),
    ],
)
def test_which_problem_an_error_stands_for(message, code, kind):
    problem = problem_in(message, code)
    assert (problem and problem.kind) == kind


def test_an_error_can_say_when_to_come_back():
    assert problem_in("429: try again in 20 minutes").resets_at == pytest.approx(time.time() + 1200, abs=60)


@pytest.mark.parametrize(
    ("events", "kind"),
    [
        ([{"type": "log", "text": "status 429, retrying"}], "limit"),
        ([{"type": "log", "text": "status 429, retrying"}, {"type": "tool"}], None),
        ([{"type": "log", "text": "Not logged in"}, {"type": "gone", "exit_code": 1}], "login"),
        ([{"type": "error", "message": "Error: 429 is handled\nREVIEW_PASS", "is_text": True}], None),
        ([{"type": "result", "reply": "REVIEW_PASS", "stop_reason": "max_tokens"}], None),
        ([{"type": "gone", "exit_code": 2}], "setup"),
        ([{"type": "cannot_read"}], "tools"),
    ],
)
def test_a_call_that_broke_off_has_no_reply(events, kind):
    adapter = Acp(replace(INVOCATION, may_write=False))
    for event in events:
        adapter.read_event(event)
    adapter.conclude(1)
    assert (adapter.report.reply, adapter.report.problem and adapter.report.problem.kind) == (None, kind)


def test_usage_is_counted_once_with_cached_input_and_thinking():
    usage = {"inputTokens": 40, "outputTokens": 5, "thoughtTokens": 2, "totalTokens": 107}
    costs = [{"type": "cost", "cost": {"amount": 2, "currency": unit}} for unit in ("USD", "credits")]
    events = [{"type": f"{each}_usage", "usage": usage} for each in ("request", "request", "session")]

    report, _ = read(Acp, [*events, costs[0]])

    assert (report.input_tokens, report.output_tokens, report.cost_usd) == (200, 14, 2)
    assert read(Acp, costs[1:])[0].cost_usd is None


def test_a_damaged_update_gives_no_text_that_was_not_sent():
    updates = [say("a", messageId="1"), tool(kind="read", status="failed", content=[{"content": {}}])]
    assert {turn_of([each]).message.text for each in damaged(updates)} == {"", "a", "text"}


def test_a_choice_is_found_by_its_value_or_its_only_name():
    items = [{"value": value, "name": name} for value, name in (("a/x", "X"), ("b/x", "X"), ("b/y", "Y"))]
    option = {"id": "llm", "category": "model", "options": [{"group": "all", "options": items}]}
    choices = choices_of("model", {"configOptions": [option]})

    assert find_choice("y", choices).parameters == {"configId": "llm", "value": "b/y"}
    assert (find_choice("a/x", choices).value, find_choice("x", choices)) == ("a/x", None)


def roles(implementer, reviewer, **settings):
    profiles = {"one": Profile(**implementer), "two": Profile(**reviewer)}
    settings = Settings(agent="one", review_agent=("two",), profiles=profiles, **settings)
    return settings, AgentResolver(settings, Path("/"), {}).roles()[0]


@pytest.mark.parametrize(
    ("one", "two"),
    [({"acp": "qwen --acp"}, {"agent": "qwen"}), ({"acp": "opencode acp"}, {"agent": "opencode"})],
)
def test_an_agent_is_the_same_however_it_is_reached_unless_its_model_differs(one, two):
    with pytest.raises(Refusal, match="would not be independent"):
        roles(one, two)
    assert roles(one, two | {"model": "other"})[1].adapter


@pytest.mark.parametrize("budget", ["max_cost", "max_tokens"])
def test_a_budget_is_refused(budget):
    settings, implementer = roles({"acp": "npx one --acp"}, {"acp": "npx two --acp"}, **{budget: 5})
    with pytest.raises(Refusal, match="cannot be enforced"):
        require_enforceable(settings, [implementer])


def test_the_manual_names_each_preset():
    assert [name for name in PRESETS if f"`{name}`" not in section("agents.md", "ACP agents")] == []
