"""The home folder that gives a call of Gemini its settings. No CLI runs here."""

import json
import os
from dataclasses import replace

import pytest

from ralphterm.agents.gemini import Gemini
from ralphterm.agents.roles import AgentResolver
from ralphterm.config import Profile, Settings
from ralphterm.errors import Refusal
from tests.real_agents.clis import write_json
from tests.real_agents.events import INVOCATION


def prepared(tmp_path, users_settings, **fields):
    """Return an adapter that is ready to start, and the folder of the settings that it would get."""
    write_json(tmp_path / "home/.gemini/settings.json", users_settings)
    adapter = Gemini(replace(INVOCATION, reply_file=tmp_path / "reply.md", **fields))
    variables = adapter.variables({"HOME": str(tmp_path / "home")})
    return adapter, tmp_path / variables.get("GEMINI_CLI_HOME", "home") / ".gemini"


@pytest.mark.parametrize(("shell", "seconds"), [({"pager": "cat"}, 3240), ({"inactivityTimeout": 7}, 7)])
def test_a_command_may_be_silent_for_most_of_the_idle_timeout_unless_the_user_says(tmp_path, shell, seconds):
    users = {"tools": {"shell": shell, "exclude": ["glob"]}, "ui": {"theme": "own"}}
    _, folder = prepared(tmp_path, users, idle_timeout=3600)

    tools = users["tools"] | {"shell": shell | {"inactivityTimeout": seconds}}
    assert json.loads((folder / "settings.json").read_text()) == users | {"tools": tools}
    assert json.loads((tmp_path / "home/.gemini/settings.json").read_text()) == users


def test_a_login_that_the_call_renews_is_kept(tmp_path):
    write_json(login := tmp_path / "home/.gemini/oauth_creds.json", "old")
    adapter, folder = prepared(tmp_path, {})

    with adapter.running({}):
        assert (folder / login.name).read_text() == '"old"'
        (folder / login.name).unlink()
        (folder / login.name).write_text("new")

    assert login.read_text() == "new"


@pytest.mark.parametrize("logs_in_again", [True, False])
def test_a_renewed_login_does_not_undo_what_the_user_did_since(tmp_path, logs_in_again):
    write_json(login := tmp_path / "home/.gemini/oauth_creds.json", "old")
    adapter, folder = prepared(tmp_path, {})

    with adapter.running({}):
        (folder / login.name).unlink()
        (folder / login.name).write_text("renewed")
        os.utime(folder / login.name, (1, 1))
        login.unlink()
        if logs_in_again:
            login.write_text("another account")

    assert login.read_text() == "another account" if logs_in_again else not login.exists()


def test_an_effort_that_gemini_does_not_have_is_refused(tmp_path):
    settings = Settings(profiles={"gemini": Profile(effort="max")})
    with pytest.raises(Refusal, match="effort `max`"):
        AgentResolver(settings, tmp_path, {}).named("gemini", None)
