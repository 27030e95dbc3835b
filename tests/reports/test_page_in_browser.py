"""The report as Chromium shows it. Screenshots are left in each test's temporary folder."""

from contextlib import closing

import pytest

from ralphterm.reports.html.page import render_page
from ralphterm.reports.html.report_data import read_report_data
from tests.reports.browser import CHROMIUM, Browser
from tests.reports.journals import hostile_story, ordinary_story

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")
OPEN_ALL = "document.querySelectorAll('details').forEach(each => each.open = true)"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with closing(Browser(tmp_path_factory.mktemp("browser"))) as browser:
        yield browser


def page_of(story, folder):
    page = folder / "report.html"
    page.write_bytes(b"".join(render_page(read_report_data(story.write(folder / "run"), ()))))
    return page


def test_it_fits_each_screen_and_scheme_and_loads_nothing(browser, tmp_path):
    page = page_of(ordinary_story(), tmp_path)
    for width, scheme, paper in (
        (1200, "light", "255, 255, 255"),
        (1200, "dark", "18, 22, 27"),
        (360, "light", "255, 255, 255"),
    ):
        browser.open(page, width, scheme)
        browser.ask("document.querySelectorAll('.excerpt').forEach(each => each.open = true)")
        browser.screenshot(tmp_path / f"{scheme}-{width}.png")
        browser.ask(OPEN_ALL)

        assert browser.ask("getComputedStyle(document.body).backgroundColor") == f"rgb({paper})"
        assert browser.ask("document.documentElement.scrollWidth") <= width
        assert (browser.requests, browser.complaints) == ([page.as_uri()], [])


def test_the_failure_shows_at_once_and_the_rest_on_a_click(browser, tmp_path):
    browser.open(page_of(ordinary_story(), tmp_path))
    assert "FAILED test_limits.py::test_header" in browser.visible_text
    assert "1\timplementer\t$0.84\t5m00s\t2\t82,000\t4,600" in browser.visible_text
    assert "All\treviewer\t—\t2m00s\t2\t—\t—" in browser.visible_text

    for selector, text in (("#task-2 .excerpt summary", "return 429"), (".row a", "never refills")):
        assert text not in browser.visible_text
        browser.click(selector)
        assert text in browser.visible_text


def test_a_bar_lies_where_its_gate_did_in_time(browser, tmp_path):
    browser.open(page_of(ordinary_story(), tmp_path))
    shares = browser.ask("""{
        const bar = document.querySelector('.row .review');
        const box = bar.getBoundingClientRect(), row = bar.closest('svg').getBoundingClientRect();
        [(box.left - row.left) / row.width, box.width / row.width]
    }""")
    assert shares == pytest.approx([240 / 800, 60 / 800], abs=0.002)


def test_foreign_text_stays_text_and_the_policy_would_stop_a_script(browser, tmp_path):
    page = page_of(hostile_story(), tmp_path)
    browser.open(page)
    browser.ask(OPEN_ALL)

    assert browser.ask("document.querySelectorAll('script, img, [onerror]').length") == 0
    assert "<script>document.title='taken'</script>" in browser.visible_text
    assert not set(browser.visible_text) & set("\x00\x1b\u202e")
    assert (browser.requests, browser.complaints) == ([page.as_uri()], [])

    page.write_bytes(page.read_bytes().replace(b"<main>", b"<main><script>document.title='taken'</script>"))
    browser.open(page)
    assert browser.ask("document.title") != "taken"
    assert "Content Security Policy" in browser.complaints[0]
