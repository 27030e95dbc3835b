"""Asks the judge about a plan's acceptance criteria or a goal, and checks the places that it cites."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from ralphterm.agents.markers import CRITERION, DENIAL, takes_back
from ralphterm.errors import Unmet
from ralphterm.events import CriteriaJudged, Criterion
from ralphterm.git.objects import Objects
from ralphterm.run.ad_hoc import files_unseen_by_stage, stage, unlisted_task
from ralphterm.run.attempt import Attempt
from ralphterm.run.context import RunContext
from ralphterm.run.gates.build_output import with_build
from ralphterm.run.gates.commands import run_commands
from ralphterm.run.gates.diff_checks import observations
from ralphterm.run.gates.question import Question, diff_under_review, quoted_output
from ralphterm.run.gates.review_diff import LONGEST_DIFF
from ralphterm.state.task import Reply
from ralphterm.text import listing, one_line

_URL = re.compile(r"\b[a-z][a-z0-9+.-]{1,15}://\S+")
_LINES = re.compile(r"(?::L?|#L)\d{1,9}(?:[-\u2013,]L?\d{1,9})*(?!\w)")
# Where a path can begin, in the text before its line number.
_STARTS = re.compile(r"(?<![^\s`'\"(\[{<*,;:=])(?=\S)|(?<=[\s`]_)")
# What is surely meant as a file, unlike a time of day, an address with its port, or an image's tag.
_LOOKS_LIKE_PATH = re.compile(
    r"(?![\w.-]+\.(?:com|org|net|io|dev)/)[^/]*/.*[^\d/].*|.*\.(?!(?:com|org|net|io|dev|local)$)[A-Za-z]\w{0,9}|\w*file"
)
_NOTHING = re.compile(r"[\W_]*(|n/?a|none|no evidence|evidence|unknown|tbd|todo|yes|ok|met|true)[\W_]*", re.I)
_LONGEST_PATH = 400
_VERDICT = re.compile(
    r"#?(\d{1,6})[*_:.)\s]+(MET|UNMET|NOT[ _]MET)[*_]*\s*(?:[:\u2013\u2014-][*_]*\s*(.*)|\.?)",
    re.S,
)
_REMEDY = (
    "A judge must exit 0 and give a line `CRITERION n MET: evidence` or `CRITERION n UNMET: reason` for each."
)


class Evidence:
    """Checks the files and lines that a judge cites against the tree that it judged."""

    def __init__(self, objects: Objects, tree: str, root: Path, cwd: Path) -> None:
        self._objects = objects
        self._tree = tree
        self._root = root
        self._cwd = cwd
        self._line_counts: dict[str, int] = {}

    def flaw(self, text: str) -> str | None:
        """Return why the text is no evidence, or None. One place that was made up discredits the rest."""
        if _NOTHING.fullmatch(text):
            return "gave no evidence"
        text = _URL.sub(" ", text)
        for cited in _LINES.finditer(text):
            before = text[max(0, cited.start() - _LONGEST_PATH) : cited.start()].rstrip("`*")
            # Longest first, since a path can hold spaces.
            names = [before[start.start() :] for start in _STARTS.finditer(before)]
            length = next((found for name in names if (found := self._line_count(name)) is not None), None)
            if length is None and not (names and _LOOKS_LIKE_PATH.fullmatch(names[-1])):
                continue
            if not all(0 < int(line) <= (length or 0) for line in re.findall(r"\d+", cited[0])):
                return f"cited {names[-1]}{cited[0]}, which is not in the tree"
        return None

    def _line_count(self, name: str) -> int | None:
        """Return how many lines the file has, or None if the tree has no such file."""
        for folder in (self._root, self._cwd):
            if entry := self._objects.lookup(self._tree, os.path.relpath(folder / name, self._root)):
                if entry.oid not in self._line_counts:
                    self._line_counts[entry.oid] = len(self._objects.content(entry).splitlines())
                return self._line_counts[entry.oid]
        return None


def question_to_judge(attempt: Attempt, remedy: str, **subject: object) -> Question:
    """Return the question for the judge. `subject` is the prompt's `criteria` or its `goal`."""
    defaults = {"criteria": None, "goal": None, "validation_output": quoted_output(_passed_log(attempt))}

    def prompt(asked_again: str | None) -> str:
        return attempt.run.config.prompts.render(
            "judge.md",
            **attempt.prompt_values(),
            **(defaults | subject),
            asked_again=asked_again,
            validation_commands=attempt.validation().required,
            observations=observations(attempt, None),
            diff=diff_under_review(attempt).abridged(LONGEST_DIFF // 2),
        )

    return Question(attempt, "judge", attempt.run.config.judge, "judge", "judge", prompt, remedy)


def _passed_log(attempt: Attempt) -> Path | None:
    """Return the log of a validation in this run on the judged files."""
    return attempt.run.suite.passed_log(attempt.work.candidate, attempt.validation().required)


async def _validation_output(attempt: Attempt) -> str:
    """Return the output of validation on the judged files. It runs now if this run has none."""
    log, commands = _passed_log(attempt), attempt.validation().required
    if log or not commands:
        return quoted_output(log)
    new_log = attempt.folder / "check.log"
    with attempt.gate("check") as note:
        async with attempt.copy_for_checks() as copy:
            lines = with_build(attempt, commands)
            if failure := (await run_commands(attempt, copy, attempt.work.candidate, lines, new_log)).failure:
                note.status, note.reason = "failed", str(failure)
                attempt.work.progress.observations.append(f"Validation fails on these files: {failure}")
    return quoted_output(new_log)


async def report_on_criteria(run: RunContext, criteria: Sequence[str], since: str) -> None:
    """Have the judge check the changes after `since`, and raise Unmet unless each criterion is met."""
    if uncommitted := files_unseen_by_stage(run, run.target.base_tree()):
        run.target.warn(f"Uncommitted changes are not judged: {listing(uncommitted)}.")
    async with stage(
        run, unlisted_task("criteria", "The report on the acceptance criteria"), since
    ) as attempt:
        await _judge(attempt, criteria)


async def _judge(attempt: Attempt, criteria: Sequence[str]) -> None:
    output = await _validation_output(attempt)
    copy = await attempt.own_copy()
    report = _CriteriaReport(
        criteria, Evidence(attempt.target.objects, attempt.work.candidate, copy.root, copy.cwd)
    )
    question = question_to_judge(attempt, _REMEDY, criteria=criteria, validation_output=output)
    with attempt.gate("judge") as note:
        try:
            await question._replace(fault_of=report.read, asides=(CRITERION,)).answer()
        finally:
            attempt.run.records.emit(CriteriaJudged(criteria=report.verdicts))
        if unmet := [(number, each) for number, each in enumerate(report.verdicts, 1) if not each.met]:
            note.status, note.reason = "failed", f"the judge finds {len(unmet)} of {len(criteria)} unmet"
    if unmet:
        reasons = (f"Criterion {number} is unmet: {one_line(each.evidence, 300)}" for number, each in unmet)
        raise Unmet(
            f"Every task is accepted. {' '.join(reason.rstrip('.') + '.' for reason in reasons)}",
            "Add a task for what is missing, or fix it yourself and commit that.",
        )


class _CriteriaReport:
    """The judge's verdict on each criterion."""

    def __init__(self, criteria: Sequence[str], evidence: Evidence) -> None:
        self._criteria, self._evidence = criteria, evidence
        self.verdicts = [Criterion(text=text, met=None, evidence="") for text in criteria]

    def read(self, reply: Reply) -> str | None:
        """Take the verdicts from a reply. Return what is wrong with it, or None if it is complete."""
        if reply.failure:
            return reply.failure
        found = (_VERDICT.fullmatch(remark) for _, remark in reversed(reply.asides))
        said = {int(line[1]): (line[2] == "MET", line[3] or "") for line in found if line}
        flaws = []
        for number, text in enumerate(self._criteria, 1):
            met, evidence = said.get(number, (None, ""))
            is_doubted = re.match(DENIAL, evidence) or takes_back(
                reply.text, rf"{CRITERION}\W+{number}\W+MET", rf"{CRITERION}\W+{number}\W+(?:UN|NOT[ _])MET"
            )
            flaw = "said both met and unmet" if met and is_doubted else self._flaw(met, evidence)
            if flaw:
                flaws.append(f"{flaw} (criterion {number})")
            self.verdicts[number - 1] = Criterion(text=text, met=None if flaw else met, evidence=evidence)
        return one_line("; ".join(flaws), 2000) or None

    def _flaw(self, met: bool | None, evidence: str) -> str | None:
        if met is None:
            return "gave no verdict"
        if met:
            return self._evidence.flaw(evidence)
        return None if evidence else "gave no reason"
