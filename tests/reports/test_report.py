"""`ralphterm report`, for runs in every state."""

import json
import shutil
import tracemalloc

import pytest

from ralphterm import events
from ralphterm.errors import Refusal
from ralphterm.reports.html import task_cards
from ralphterm.reports.html.page import render_page
from ralphterm.reports.html.report_data import read_report_data
from ralphterm.reports.journal import choose_run
from ralphterm.reports.run_records import RunRecords
from ralphterm.secrets import Secrets
from tests.reports.journals import Story, large_story, ordinary_story
from tests.support.project import WORK


def rendered(folder):
    return b"".join(render_page(read_report_data(folder, ()))).decode()


def test_a_run_with_jobs_here_and_then_from_a_copy_with_no_repository(project):
    project.plan(2, ["echo tested-$((6 * 7))"])
    project.agents(f"echo thinking aloud; {WORK}", "echo Looks sound; echo REVIEW_PASS")
    project.run("--jobs", "2")

    answer = json.loads(project.cli("report", "--json").stdout)
    page = project.records.resolve() / "report.html"
    assert answer == {"run_id": project.summary["run_id"], "state": "passed", "path": str(page)}
    text = page.read_text()
    assert all(part in text for part in ("+work 1", "+work 2", "tested-42", "Looks sound", "thinking aloud"))
    assert project.status() == ""

    shutil.move(project.records.resolve(), project.outside / "copy")
    project.cli("report", "copy", "--output", "new/page.html", cwd=project.outside)
    assert (project.outside / "new/page.html").read_text() == text


def test_a_run_that_goes_on_and_is_then_killed(project):
    project.pipe("go")
    project.agents('touch "$OUT/begun"; cat "$OUT/go"', None)
    run = project.run_until("begun")
    try:
        assert json.loads(project.cli("report", "--json").stdout)["state"] == "running"
        project.cli("report", "--output", "page.html")
    finally:
        # The agent goes too, when its terminal closes.
        run.kill()
        run.wait()
    assert json.loads(project.cli("report", "--json").stdout)["state"] == "killed"
    killed = project.records.resolve()
    before = rendered(killed)

    project.agents(WORK, None)
    project.run()
    assert "run_ended" in (killed / "events.jsonl").read_text()
    assert rendered(killed) == before


def test_the_timeline_says_what_each_task_waited_for(tmp_path):
    story = Story({"1": "One", "2": "Two"}, jobs=2)
    story.add(events.WaitStarted, task_id="2", waits_for="dependency", task_ids=["1"])
    story.attempt("1")
    story.gate("1", "completion", 30)
    story.gate("1", "lint", 10)
    story.add(events.WaitStarted, task_id="2", waits_for="person", task_ids=[])
    story.now += 5
    page = rendered(story.end("held").write(tmp_path / "waits"))

    assert "Waited 40.0s for task 1; 5.0s for a person." in page
    assert "Attempt 1: implementing passed" in page and "Attempt 1: lint passed" in page
    limited = rendered(ordinary_story().write(tmp_path / "limited"))
    assert "Waited 2m00s for writer to be available (rate limit)." in limited


def test_a_held_run_and_a_torn_journal(tmp_path):
    story = Story({"1": "One"})
    story.add(events.TaskEnded, task_id="1", status="held", reason="It is a checkpoint.")
    journal = story.end("held", "It waits.", "Add --task 1.").write(tmp_path) / "events.jsonl"
    assert all(
        part in rendered(tmp_path) for part in ("It is a checkpoint.", "Add --task 1.", ": held</title>")
    )

    journal.write_bytes(journal.read_bytes()[:-20])
    assert ": killed</title>" in rendered(tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [('"schema_version":1', '"schema_version":99', "newer ralphterm"), ("run_started", "", "does not begin")],
)
def test_a_journal_that_cannot_be_read_is_refused(tmp_path, old, new, cause):
    journal = ordinary_story().write(tmp_path) / "events.jsonl"
    journal.write_text(journal.read_text().replace(old, new))
    with pytest.raises(Refusal, match=cause):
        rendered(tmp_path)


def test_no_file_outside_the_runs_folder_is_shown(tmp_path):
    (tmp_path / "implementer.log").write_text("private words")
    story = ordinary_story()
    story.add(
        events.GateStarted, task_id="2", gate="review", subject="x", log=str(tmp_path / "implementer.log")
    )
    run = story.write(tmp_path / "run")
    (run / "tasks/2/attempt-1/reviewer.log").symlink_to(tmp_path / "implementer.log")
    (run / "tasks/1").mkdir()
    (run / "tasks/1/attempt-1").symlink_to(tmp_path)

    assert "private words" not in rendered(run)
    assert "Edit app.py" in rendered(run)


@pytest.mark.parametrize("task_id", ["1.2", "..", "a/b ü", "x" * 300], ids=lambda name: name[:5])
def test_files_are_looked_for_where_a_run_puts_them(tmp_path, task_id):
    (tmp_path / "runs").mkdir()
    records = RunRecords(tmp_path, "run", Secrets({}))
    records.close()
    (patch := records.attempt_folder(task_id, 3) / "diff.patch").touch()
    assert [excerpt.path for excerpt in task_cards.excerpts_of(records.folder, task_id, 3)] == [patch]


def test_a_huge_transcript_is_cut_visibly_and_never_held_whole(tmp_path):
    with (ordinary_story().write(tmp_path) / "tasks/2/attempt-1/implementer.log").open("ab") as log:
        log.write(b"early\n" * 10_000)
        log.truncate(200_000_000)
        log.write(b"late\n" * 40_000 + b"the last line\n")
    tracemalloc.start()
    try:
        page, peak = rendered(tmp_path), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

    assert all(part in page for part in ("Edit app.py", "the last line", "200,000,0", "bytes are cut here"))
    assert len(page) < 300_000 and peak < 20_000_000


def test_a_thousand_tasks_share_the_pages_room(tmp_path):
    story = large_story("short")
    story.files = {
        f"tasks/{task}/attempt-1/implementer.log": "a line of it\n" * 2000 for task in story.titles
    }
    page = rendered(story.write(tmp_path))
    assert page.count("bytes are cut here") == 1000
    assert 0.9 < len(page) / task_cards.ALL_TOGETHER < 1.4


def test_choosing_a_run(tmp_path):
    with pytest.raises(Refusal, match="no run yet"):
        choose_run("latest", tmp_path)
    first, second = (Story({}).write(tmp_path / name) for name in ("20240101-aaa", "20240202-bbb"))

    assert [choose_run(word, tmp_path) for word in ("latest", "202401", "bbb")] == [second, first, second]
    for word, cause in (
        ("2024", "fits several"),
        ("ccc", "There is no run"),
        ("x" * 5000, "There is no run"),
    ):
        with pytest.raises(Refusal, match=cause):
            choose_run(word, tmp_path)
