"""Logs that outgrow their limit: what is kept of them, and what is still read from all of the output."""

import random
import re

import pytest

from ralphterm.process import log_file
from ralphterm.process.log_file import LogFile, length_of_output
from ralphterm.process.transcript import CommandTranscript, Transcript, without_redrawn_frames
from ralphterm.reports.logs import Tail
from ralphterm.secrets import Secrets
from tests.support.project import WORK

NOTE = r"\n\[\.\.\. ralphterm cut ([\d,]+) bytes of this log here \.\.\.\]\n"
SECRET = "sk-live-0123456789"
LARGEST, KEPT = 3000, 500


@pytest.fixture
def log(tmp_path, monkeypatch):
    for name, size in (("LARGEST_LOG", LARGEST), ("_KEPT", KEPT), ("_LONGEST_PART_LINE", 50)):
        monkeypatch.setattr(log_file, name, size)
    return tmp_path / "log"


@pytest.mark.parametrize("line_end", ["\n", ""])
@pytest.mark.parametrize(
    ("longest_piece", "longest_write"), [(40, 40), (2000, 2000), (50_000, 50_000), (9000, 70)]
)
def test_both_ends_are_kept_and_the_cut_is_counted(log, longest_piece, longest_write, line_end):
    output = "".join(f"é€😀{number}{line_end}" for number in range(1500)).encode()
    chance, written = random.Random(1), 0
    while written < len(output):
        piece = output[written : written + chance.randint(1, longest_piece)]
        # Each command opens the log again.
        with LogFile(log) as file:
            for start in range(0, len(piece), longest_write):
                file.write(piece[start : start + longest_write])
                assert log.stat().st_size <= LARGEST
        written += len(piece)
        assert log.stat().st_size <= LARGEST and length_of_output(log) == written

    start, missing, end = (part.encode() for part in re.split(NOTE, log.read_text()))
    assert output.startswith(start) and output.endswith(end)
    assert len(start) > KEPT - 5 and len(end) >= KEPT
    assert len(start) + int(missing.replace(b",", b"")) + len(end) == len(output)


def test_no_part_of_a_secret_is_left_at_a_cut(log):
    raw = log.with_name("raw")
    with Transcript(log, raw, Secrets({"API_TOKEN": SECRET})) as transcript:
        for character in SECRET * 400:
            transcript.feed(character.encode())
    for text in (log.read_text(), raw.read_text()):
        assert re.search(NOTE, text) and not re.search("sk-|789", re.sub(NOTE, "", text))


@pytest.mark.parametrize(("lines_between_looks", "misses_lines"), [(20, False), (900, True)])
def test_a_follower_sees_no_line_twice_and_is_told_of_a_gap(log, lines_between_looks, misses_lines):
    tail, seen = Tail(log), []
    with LogFile(log) as file:
        for number in range(1, 3601):
            file.write(b"line %04d.\n" % number)
            if number % lines_between_looks == 0:
                file.flush()
                seen += [line for lines in tail.read(False) for line in lines]
    whole = [line for line in seen if re.fullmatch(r"line \d+\.", line)]
    assert whole == sorted(set(whole)) and whole[-1] == "line 3600."
    assert (len(whole) < 3600) == any("ralphterm cut" in line for line in seen) == misses_lines


def test_frames_that_fill_a_log_leave_earlier_commands_in_its_final_text(log):
    passing = "a test passed\n" * 100
    for output in (passing, "\rworking" * 1000 + "\rfailed"):
        with CommandTranscript(log, Secrets()) as transcript:
            transcript.feed(output.encode())
    assert re.search(NOTE, log.read_text())
    assert without_redrawn_frames(log).read_text() == f"{passing}failed"


def test_a_marker_counts_even_if_it_is_cut_out_of_the_log(project):
    flood = "yes 'A line of a long build log, which goes on and on.' | head -n 60000"
    project.plan(1, validation=(f"{flood}; {flood}",))
    project.agents(
        f"{flood}; {WORK}; {flood}",
        f"{flood}; echo 'BLOCKING: it loses data'; {flood}; echo REVIEW_PASS",
    )
    assert "it loses data" in project.run("--max-review-retries", "0", expect=1).stdout
    assert project.summary["tasks"][0]["gates"]["completion"] == "passed"
    for name in ("implementer.log", "implementer.raw.log", "validation.log", "reviewer.log"):
        text = project.record(name)
        assert len(text) <= 5e6 and re.search(NOTE, text) and "BLOCKING" not in text


def test_the_end_of_a_flood_reaches_the_log_while_the_agent_is_silent(project):
    flood = "yes 'A line of a long build log, which goes on and on.' | head -n 120000; echo The end."
    wait = 'until grep -qx "The end." "${RALPHTERM_PROMPT_FILE%.prompt.md}.log"; do sleep 0.05; done'
    project.agents(f"{flood}; {wait}; {WORK}")
    project.run("--timeout", "20s")


@pytest.mark.slow
def test_an_agent_that_prints_for_ever_is_ended_and_its_work_is_kept(project):
    project.agents(f"{WORK}; yes $(printf %01000d 0)")
    result = project.run(expect=1)
    assert "limit of 250.0 MB" in " ".join((result.stdout + result.stderr).split())
    assert project.task_commits() == [] and project.status() == "?? task-1.txt"


def test_the_temporary_files_of_a_call_go_with_it(project):
    listing = 'ls "$(dirname "$RALPHTERM_REPLY_FILE")/.." > "$OUT/left"; echo REVIEW_PASS'
    project.agents(f'touch "$RALPHTERM_REPLY_FILE.more"; {WORK}', listing)
    project.run()
    assert (project.outside / "left").read_text().split() == ["call-2"]


def test_a_reply_file_is_kept_whole(project):
    project.agents(
        f'({WORK}; yes "Some more words of the reply." | head -n 200000) > "$RALPHTERM_REPLY_FILE"'
    )
    project.run()
    assert project.record("implementer.reply.md").count("\n") == 200_001
