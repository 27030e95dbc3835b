"""The entries that a call in a working copy adds to Claude Code's config file. No CLI is started."""

import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from ralphterm.agents import claude_trust
from ralphterm.agents.adapter import AgentInvocation
from ralphterm.agents.claude import Claude
from ralphterm.agents.claude_interactive import ClaudeInteractive
from ralphterm.errors import RalphtermError

TRUSTED = {"hasTrustDialogAccepted": True}


class Home:
    def __init__(self, folder):
        self.folder, self.config, self.lock = folder, folder / ".claude.json", folder / ".claude.json.lock"
        self.start = {"name": "é \ud83d", "projects": {str(folder / "app"): TRUSTED}}
        self.config.write_text(json.dumps(self.start))

    def read(self):
        return json.loads(self.config.read_bytes())

    def trusts(self, name):
        return self.read()["projects"].get(str(self.folder / name), {}).get("hasTrustDialogAccepted", False)

    def call(self, name="copy", adapter=ClaudeInteractive):
        root = self.folder / name
        invocation = AgentInvocation(
            True, None, root, root, root, root / "reply", checkout=self.folder / "app"
        )
        return adapter(invocation).running({"HOME": str(self.folder)})


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path)


def test_an_entry_goes_with_the_last_call_that_uses_it_even_if_that_fails(home):
    with pytest.raises(KeyError), home.call():
        with home.call():
            pass
        assert home.trusts("copy")
        raise KeyError

    assert home.read() == home.start


def test_calls_side_by_side_lose_none_of_each_others_changes(home):
    def call(number):
        with home.call(f"copy-{number % 5}"):
            return home.trusts(f"copy-{number % 5}")

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(call, range(40)))

    assert home.read() == home.start


def test_what_is_written_under_claudes_lock_is_waited_for_and_kept(home):
    def write_and_unlock():
        home.config.write_text(json.dumps({**home.start, "theme": "dark"}))
        home.lock.rmdir()

    home.lock.mkdir()
    threading.Timer(0.2, write_and_unlock).start()

    with home.call():
        assert home.trusts("copy") and home.read()["theme"] == "dark"


def test_the_entry_and_the_lock_of_a_killed_call_go_with_the_next(home):
    killed = f"""
import os, pathlib
from ralphterm.agents.claude_trust import TemporaryTrust
home = pathlib.Path({str(home.folder)!r})
TemporaryTrust(home / ".claude.json", {{home / "old": [home / "app"]}}).add()
"""
    subprocess.run([sys.executable, "-c", killed], check=True)
    home.lock.mkdir()
    os.utime(home.lock, (0, 0))
    assert home.trusts("old")

    with home.call():
        assert not home.trusts("old")

    assert home.read() == home.start and not home.lock.exists()


def test_a_lock_that_stays_stops_only_the_agent_that_needs_trust(home, monkeypatch):
    monkeypatch.setattr(claude_trust, "LOCK_TIMEOUT", 0)
    home.lock.mkdir()

    with home.call(adapter=Claude):
        assert home.read() == home.start
    with pytest.raises(RalphtermError, match="another program holds"), home.call():
        pass


def test_a_linked_config_stays_a_link_and_keeps_its_mode(home):
    target = home.config.rename(home.folder / "dotfiles.json")
    target.chmod(0o640)
    home.config.symlink_to(target)

    with home.call():
        assert home.trusts("copy")

    assert home.config.is_symlink() and target.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("content", ['{"projects": {', "[]", '{"projects": 1}', '{"projects": {}}'])
def test_a_config_that_is_broken_or_trusts_nothing_is_not_written(home, content):
    home.config.write_text(content)

    with home.call():
        assert home.config.read_text() == content
