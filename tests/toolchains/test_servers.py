"""A server that is running in the checkout passes no broken work, and costs no retry."""

import socket
import sys

import pytest

from tests.support.project import WORK, wait_for
from tests.toolchains.install import MODULES
from tests.toolchains.tools import with_tools
from tests.toolchains.verdicts import assert_good_lands_and_broken_does_not

pytestmark = pytest.mark.slow

PAGE_TEST = """
const { test, expect } = require("@playwright/test");
test("page", async ({ request }) => expect(await (await request.get("/")).text()).toBe("right\\n"));
"""
CONFIG = """
const url = "http://127.0.0.1:{port}";
module.exports = {{
  use: {{ baseURL: url }},
  webServer: {{ command: "node server.js", url, reuseExistingServer: {reuse} }},
}};
"""
SERVER = """
const page = (_, response) => response.end(require("fs").readFileSync("index.html"));
require("http").createServer(page).listen({port}, "127.0.0.1");
"""
BREAK = "echo wrong > index.html"


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def serve(project, port):
    """The user's dev server. The project ends it."""
    process = project.start("-m", "http.server", "--bind", "127.0.0.1", port, program=[sys.executable])

    def is_up():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    wait_for(is_up)
    return process


def site(project, port, reuse):
    with_tools(project, "playwright")
    project.env["NODE_PATH"] = str(MODULES.resolve())
    project.commit(
        {
            ".gitignore": "test-results/\n",
            "index.html": "right\n",
            "server.js": SERVER.format(port=port),
            "page.spec.js": PAGE_TEST,
            "playwright.config.js": CONFIG.format(port=port, reuse=reuse),
        }
    )
    project.plan(validation=["playwright test"])
    project.agents(f"{BREAK}; echo COMPLETED")


def assert_stops_for_the_port(project, port, server, *flags):
    result = project.run(*flags, expect=1)
    assert f"port {port}, which process {server.pid} " in " ".join(result.output.split())
    assert project.calls == ["implementer 1 1"] and project.task_commits() == []


def test_playwright_with_its_usual_setting_does_not_reuse_the_dev_server(project, port):
    site(project, port, "!process.env.CI")
    assert_stops_for_the_port(project, port, serve(project, port))


def test_playwright_that_always_reuses_is_held_once_a_dev_server_is_running(project, port):
    site(project, port, "true")
    assert_good_lands_and_broken_does_not(project, "playwright test", "touch good", BREAK, "wrong")
    project.write({"index.html": "right\n"})
    serve(project, port)

    result = project.run(env={"RALPHTERM_HOLD": "ask"}, expect=3)

    assert "do not look at the task's work" in " ".join(result.output.split())
    assert project.task_commits() == ["task: Thing 1"]


@pytest.mark.parametrize(
    ("command", "code"),
    [
        ("node server", SERVER),
        ("python server", "import socket\nADDRESS = '127.0.0.1', {port}\nsocket.socket().bind(ADDRESS)\n"),
    ],
    ids=["node", "python"],
)
def test_a_busy_port_stops_the_run_and_the_same_work_goes_on_later(project, port, command, code):
    with_tools(project, "node")
    project.commit({"server": code.format(port=port)})
    project.agents()
    assert_stops_for_the_port(project, port, serve(project, port), "--validate", command)

    project.run("--validate", "true")

    assert [call for call in project.calls if "implementer" in call] == ["implementer 1 1"]


def test_a_test_that_only_speaks_of_a_busy_port_fails_like_any_other(project, port):
    project.commit({"settings": f"database = {port}\n"})
    serve(project, port)
    project.agents(f"[ $RALPHTERM_ATTEMPT = 1 ] || touch mended; {WORK}")
    project.run("--validate", "echo '10:22:53 passed: it says when the port is in use'; ls mended")
