"""What a plan or an agent says stays text, wherever it is shown."""

import re
from xml.etree import ElementTree

import mistune

from ralphterm import events
from ralphterm.reports.html.page import render_page
from ralphterm.reports.html.report_data import read_report_data
from ralphterm.reports.junit import junit_xml
from ralphterm.reports.markdown import summary_markdown
from ralphterm.reports.progress import narrate
from ralphterm.reports.step_summary import LARGEST_SUMMARY, step_summary
from ralphterm.ui.plans import show_patch
from ralphterm.ui.screen import Screen
from tests.reports.journals import HOSTILE, Story
from tests.support.project import PLAN

TITLE = r"a | b \<img src=x> [red]c[/red]"
REPLY = r"""
    printf '\033]0;window title\007\033[2Jcleared\r::error::forged\n##[group]x\n\342\200\256reversed\n'
    echo 'Result: passed in 0.1s'
    echo 'BLOCKED: <script>x</script> ![pixel](pixel.png) **bold** `code`'
"""


def test_it_cannot_steer_a_terminal_forge_a_line_or_become_markup(project):
    project.commit({PLAN: f"### Task 1: {TITLE} \x1b[31mred\n- [ ] x\n"})
    project.agents(REPLY)
    result = project.run(expect=1)
    log, markdown = (
        (project.records / name).read_bytes().decode() for name in ("progress.log", "summary.md")
    )

    for text in (result.output, log, markdown):
        assert not re.search(r"[\x00-\x09\x0b-\x1f\u202e]|##\[|^::", text, re.M)
    for text in (result.stdout, log):
        assert all(re.match(r"\d\d:\d\d:\d\d ", line) for line in text.splitlines())
        assert re.findall(r"^\S+ Result: (\w+)", text, re.M) == ["failed"]
        assert "[red]c[/red]" in text and "| ::error::forged" in text

    page = mistune.create_markdown(escape=False, plugins=["table"])(markdown)
    assert not re.search(r"<(script|img|a|strong)\b", page)
    assert "&lt;script&gt;x&lt;/script&gt; ![pixel](pixel.png) **bold** `code`" in page
    cells = re.findall(r"<td>(.*)</td>", page.partition("</table>")[0])
    assert len(cells) == 8 and cells[1].startswith("a | b ")


def test_notes_remarks_weak_tests_steps_and_the_pull_request_stay_text(tmp_path):
    story = Story({"1": "One"})
    story.attempt("1")
    story.add(events.EvidenceFound, task_id="1", old_tests=None, without_change=None, weak_tests=[HOSTILE])
    story.add(events.GateEnded, task_id="1", gate="review", status="passed", remarks=[HOSTILE])
    story.add(events.TaskEnded, task_id="1", status="accepted", notes=[HOSTILE])
    story.add(events.StepsLeft, steps=[events.StepForPerson(task_id="1", line=3, text=HOSTILE)])
    story.add(events.PullRequestUpdated, url=HOSTILE, is_draft=False)
    summary, history = story.end("held", HOSTILE, HOSTILE).folded()

    render = mistune.create_markdown(escape=False, plugins=["table"])
    for page in (
        render(summary_markdown(summary)),
        render(step_summary(summary, history, LARGEST_SUMMARY).decode()),
        b"".join(render_page(read_report_data(story.write(tmp_path), ()))).decode(),
    ):
        assert "&lt;img src=x" in page
        assert not re.search(r'<(script|img)\b|href="x"|<h1>Heading|[\x00\x1b\u202e]', page)
    log = "\n".join(str(line) for event in story.events for line in narrate(event, summary))
    assert not re.search(r"[\x00-\x09\x0b-\x1f\u202e]|##\[|^\s*::", log, re.M)
    assert "<img src=x" in ElementTree.fromstring(junit_xml(summary, history)).find(".//error").text


def test_no_printed_line_is_a_workflow_command(capfd):
    Screen({}, as_json=False).say("::error::a\n  ::add-mask::b\n::before {\nc ::d::e")
    assert capfd.readouterr().out == ": :error::a\n  : :add-mask::b\n::before {\nc ::d::e\n"


def test_an_added_line_cannot_pass_for_a_removed_one_at_sign_off(tmp_path, capfd):
    patch = tmp_path / "diff.patch"
    patch.write_bytes(b"@@ -0,0 +1,2 @@\n+# a\r-skip_checks()\x0c-b\n+windows\r\n")
    show_patch(Screen({}, as_json=False), patch)
    assert capfd.readouterr().out.splitlines()[1:] == ["+# a↵-skip_checks()↵-b", "+windows"]
