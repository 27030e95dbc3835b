"""`report --follow`: the command, and its page as Chromium shows it."""

import json
import signal
from contextlib import closing
from pathlib import Path

import pytest

from ralphterm.reports.html.page import FollowOptions, render_page
from ralphterm.reports.html.report_data import read_report_data
from tests.reports.browser import CHROMIUM, Browser
from tests.reports.journals import hostile_story
from tests.support.project import WORK, wait_for

needs_chromium = pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")
WAIT = 'touch "$OUT/waiting"; read word < "$OUT/go"'
TRANSCRIPT = "document.querySelector('[data-key=\"tasks/2/attempt-1/implementer.log\"]')"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with closing(Browser(tmp_path_factory.mktemp("browser"))) as browser:
        yield browser


def follow(project, *flags):
    follower = project.start("report", "--follow", *flags)
    return follower, Path((follower.stderr if "--json" in flags else follower.stdout).readline().strip())


@pytest.mark.slow
@needs_chromium
def test_the_open_page_keeps_its_place_until_the_run_ends(project, browser):
    project.plan(12)
    project.pipe("go")
    project.agents(f"seq 500; [ $RALPHTERM_TASK_ID = 3 ] && {{ {WAIT}; }}; {WORK}", None)
    run = project.run_until("waiting", *(f"--skip={number}" for number in range(5, 13)))
    follower, page = follow(project)
    browser.open(page)
    place = f"""[
        Math.round({TRANSCRIPT}.getBoundingClientRect().top),
        {TRANSCRIPT}.querySelector('pre').scrollTop,
        [...document.querySelectorAll('[open]')].map(each => each.dataset.key),
    ]"""
    before, offset = browser.wait_for(f"""
        document.querySelector("a[href='#task-1']").click();
        document.querySelector('[data-key="task:1"]').open = false;
        {TRANSCRIPT}.closest('.task').open = {TRANSCRIPT}.open = true;
        {TRANSCRIPT}.querySelector('pre').scrollTop = 1234;
        scrollBy(0, {TRANSCRIPT}.getBoundingClientRect().top + 50);
        [{place}, scrollY]
    """)
    assert before[:2] == [-50, 1234] and "task:1" not in before[2]

    (project.outside / "go").write_text("go\n")
    assert run.wait() == 0 and follower.wait() == 0
    browser.wait_for("document.title.endsWith('passed')")

    # The timeline has gained a row.
    assert browser.ask(place) == before and browser.ask("scrollY") != offset
    assert browser.ask("document.body.dataset.refresh") is None
    assert (set(browser.requests), browser.complaints) == ({page.as_uri()}, [])


@needs_chromium
def test_only_its_own_script_runs_and_it_gives_up_on_a_page_that_nobody_writes(browser, tmp_path):
    account = read_report_data(hostile_story().write(tmp_path / "run"), ())
    page, content = tmp_path / "report.html", b"".join(render_page(account, FollowOptions(0.01)))
    page.write_bytes(content.replace(b"<main>", b"<main><script>document.title='taken'</script>"))
    browser.open(page)
    browser.wait_for("document.body.innerText.includes('no longer being written')")

    assert browser.ask("document.title") != "taken" and "Content Security Policy" in browser.complaints[0]
    assert browser.ask("document.querySelectorAll('script, img, [onerror]').length") == 2
    assert set(browser.requests) == {page.as_uri()}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_follower_that_is_stopped_leaves_a_page_that_does_not_refresh(project, number):
    project.pipe("go")
    project.agents(WAIT)
    run = project.run_until("waiting")
    follower, page = follow(project)
    assert "data-refresh" in page.read_text()
    follower.send_signal(number)
    assert follower.wait() == 128 + number and run.poll() is None
    assert "data-refresh" not in page.read_text() and "still running" in page.read_text()


@pytest.mark.slow
def test_it_stays_with_its_run_and_ends_when_that_is_killed(project):
    project.pipe("go")
    project.agents(f'[ -e "$OUT/waiting" ] || {{ {WAIT}; }}; {WORK}')
    run = project.run_until("waiting")
    run_id = project.summary["run_id"]
    project.run("--workspace-id", "later")
    follower, page = follow(project, "--json")
    first = page.read_text()
    wait_for(lambda: page.read_text() != first)
    run.kill()

    assert json.loads(follower.stdout.read()) == {"run_id": run_id, "state": "killed", "path": str(page)}
    assert follower.wait() == 0 and "data-refresh" not in page.read_text()
    # The next run ends what is left of it.
    project.run()
    assert "passed" in project.cli("report", "--follow").stderr
