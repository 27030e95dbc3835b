"""What a run gives GitHub Actions."""

import json
import re
from html.parser import HTMLParser

import mistune
import pytest

from ralphterm import events
from ralphterm.reports.html.page import render_page
from ralphterm.reports.html.report_data import read_report_data
from ralphterm.reports.step_summary import LARGEST_SUMMARY, step_summary
from ralphterm.ui.github_log import annotations, workflow_command
from tests.reports.journals import HOSTILE, Story, hostile_story, large_story
from tests.support.project import PLAN, WORK, plan_text

STEP_FILES = ["GITHUB_ENV", "GITHUB_OUTPUT", "GITHUB_PATH", "GITHUB_STATE", "GITHUB_STEP_SUMMARY"]


@pytest.fixture
def project(project):
    project.env |= {"GITHUB_ACTIONS": "true", **{name: str(project.outside / name) for name in STEP_FILES}}
    return project


def commands(log):
    """The lines that the runner would act on."""
    return [line for line in log.splitlines() if line.lstrip().startswith("::") or "##[" in line]


def test_groups_an_annotation_and_a_summary_that_nobody_else_can_write(project):
    peek = 'env >> "$OUT/inherited"'
    project.commit({PLAN: plan_text(2, [peek]).replace("Thing 2", "50%, ##[error]a::b")})
    project.commit({".ralphterm.toml": """on_finish = 'env > "$OUT/on_finish"'"""})
    (project.outside / "words").write_text(HOSTILE + "\nREVIEW_FAIL\n")
    (project.outside / "GITHUB_STEP_SUMMARY").write_text("Earlier")
    project.agents(
        f"{peek}; {WORK}", f'{peek}; [ $RALPHTERM_TASK_ID = 1 ] && echo REVIEW_PASS || cat "$OUT/words"'
    )
    result = project.run("--max-review-retries", "0", expect=1)

    *groups, annotation = commands(result.output)
    assert groups == [
        "::group::Task 1: Thing 1 (attempt 1)",
        "::endgroup::",
        "::group::Task 2: 50%25, ## [error]a::b (attempt 1)",
        "::endgroup::",
    ]
    assert annotation.startswith(
        f"::error file={PLAN},line=9,title=Task 2 failed%3A 50%25%2C ## [error]a%3A%3Ab::"
        "the reviewer said REVIEW_FAIL%0A"
    )
    assert project.out("GITHUB_STEP_SUMMARY").startswith(f"Earlier\n\n<h2>❌ <code>{PLAN}</code>: failed")
    assert re.findall(r"^GITHUB_\w+", project.out("inherited"), re.M) == ["GITHUB_ACTIONS"] * 6
    assert set(STEP_FILES) < set(re.findall(r"^GITHUB_\w+", project.out("on_finish"), re.M))


def test_with_jobs_each_group_holds_one_task_and_stdout_only_the_document(project):
    project.commit({PLAN: plan_text(2).replace("Thing 2\n", "Thing 2\nDepends on: none\n")})
    project.pipe("meet")
    meet = 'if [ $RALPHTERM_TASK_ID = 1 ]; then cat "$OUT/meet"; else echo > "$OUT/meet"; fi'
    project.agents(f"{meet}; {WORK}")
    result = project.run("--jobs", "2", "--json")

    assert json.loads(result.stdout)["result"] == "passed"
    assert [line.split("::")[1] for line in commands(result.stderr)] == ["group", "endgroup"] * 2
    for task, lines in re.findall(r"::group::Task (\d).*?\n(.*?)::endgroup::", result.stderr, re.S):
        assert set(re.findall(r"^\S+ \[(\d)\]", lines, re.M)) == {task}
        assert "implementing passed" in lines and "review passed" in lines


def test_a_refusal_is_annotated_and_a_broken_summary_file_only_warns(project):
    project.agents()
    (project.outside / "GITHUB_STEP_SUMMARY").mkdir()
    result = project.run("--json", "--task", "9", expect=2)

    assert commands(result.stderr) == [
        "::error title=ralphterm::The plan has no task `9`.%0AIts tasks are 1."
    ]
    assert result.stdout == "" and "warning: Cannot write the step summary" in result.stderr


@pytest.mark.parametrize(("result", "level"), [("failed", "error"), ("held", "warning")])
def test_a_stop_outside_any_task_is_annotated(result, level):
    story = Story({"1": "One"}, plan="plan.md").end(result, "Why.", "How.")
    assert annotations(*story.folded(), {}) == [
        f"::{level} file=plan.md,title=ralphterm%3A {result}::Why.%0AHow.\n"
    ]


def test_foreign_text_cannot_leave_a_command():
    (line,) = workflow_command("error", HOSTILE, file=HOSTILE, title=HOSTILE).splitlines()
    properties, message = line.removeprefix("::error ").split("::", 1)
    assert [pair.split("=")[0] for pair in properties.split(",")] == ["file", "title"]
    assert "%250A" in message and "##[" not in line


class Rendered(HTMLParser):
    def __init__(self, markdown):
        super().__init__()
        self.tags, self.prose, self.code, self._in_code = set(), "", "", False
        self.feed(mistune.html(markdown))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self._in_code |= tag in ("code", "pre")

    def handle_endtag(self, tag):
        self._in_code &= tag not in ("code", "pre")

    def handle_data(self, data):
        self.code += data * self._in_code
        self.prose += data * (not self._in_code)


def test_foreign_text_in_the_summary_is_only_ever_code():
    page = Rendered(step_summary(*hostile_story().folded(), LARGEST_SUMMARY).decode())
    assert page.tags == {"h2", "h3", "p", "pre", "code", "table", "tr", "th", "td", "ul", "li"}
    assert "[link](x) ![image](x) | ``` @someone" in page.code
    assert not any(word in page.prose for word in ("forged", "someone", "Heading", "alert"))


def test_the_summary_fits_its_room_and_says_what_it_left_out():
    folded = large_story("é" * 3000).folded()
    for room in (LARGEST_SUMMARY, 2000):
        content = step_summary(*folded, room)
        assert len(content) <= room and b"more tasks." in content and b"They all failed." in content
    assert step_summary(*folded, 10) == b""


def test_showing_a_plan_gives_the_runner_no_command(project):
    script = "## Validation Commands\n```sh\ncat <<END\n::error::forged\nEND\n```\n"
    project.write({PLAN: f"{script}\n### Task 1: ::error::forged\n- [ ] Do it\n"})
    project.agents()
    for shown in (project.cli("plan", "show", PLAN), project.run("--dry-run")):
        assert "forged" in shown.stdout and commands(shown.output) == []


def test_the_summary_and_the_page_link_to_the_pull_request(tmp_path):
    story, url = Story({"1": "One"}), "https://github.com/octo/app/pull/7"
    story.add(events.PullRequestUpdated, url=url, is_draft=False)
    page = b"".join(render_page(read_report_data(story.end("passed").write(tmp_path), ())))
    assert f'href="{url}"'.encode() in page
    assert f'href="{url}"'.encode() in step_summary(*story.folded(), LARGEST_SUMMARY)
