"""Finds the steps of a plan that are for a person. ralphterm never ticks those."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ralphterm.plan.boxes import ADDED_STEP
from ralphterm.plan.clauses import WRITING_VERB
from ralphterm.plan.labels import letters_and_digits, plain, read_label
from ralphterm.plan.manual_wording import read_manual
from ralphterm.plan.model import LINE_END, Manual, Plan, Step, Task
from ralphterm.secrets import unredacted
from ralphterm.text import digest

_NEW_BLOCK = re.compile(r"\s*(?:$|[-*+#>|]|```|~~~|[0-9]+[.)] )")
_NO_WORK = re.compile(r"[\W_]*(?:$|depends on\b)", re.I)
_NOTHING = re.compile(
    r"\W*(?:none|n/?a|nothing|no(?: manual)? steps?)(?: \w+)?\W*(?:$|[(\u2013\u2014-])", re.I
)
# Not every "add" or "write", which a person also does while testing.
_CHANGES_CODE = re.compile(
    r"(?:fix|address|resolve|implement|refactor|document)\b"
    r"|(?:add|write|create|update) .*\b(?:tests|docs|documentation|readme|changelog)\b",
    re.I,
)
_SMALL_WORDS = frozenset(
    ["a", "an", "and", "by", "for", "in", "is", "it", "of", "on", "or", "that", "the", "this", "to", "with"]
)
# A quotation of fewer words than this could be part of any sentence.
_SHORTEST_QUOTATION = 3


class ManualStep(NamedTuple):
    """An open step that waits for a person."""

    task_id: str
    line: int
    text: str
    # What the implementer said of it, if that is more than its text.
    remark: str = ""
    # False for a task with no box, whose heading is on the line.
    has_box: bool = True


def manual_steps(plan: Plan) -> list[ManualStep]:
    """Return the open steps that are for a person, in the plan's order.

    Those that implementers left are among them if the plan went through `with_left_steps`.
    """
    return [step for task in plan.tasks for step in manual_steps_of(task)]


def manual_steps_of(task: Task) -> list[ManualStep]:
    """Return the task's open steps that are for a person."""
    if not task.steps:
        is_open = task.pending and task.manual != "no"
        return [ManualStep(task.id, task.line, task.title, has_box=False)] if is_open else []
    return [
        ManualStep(
            task.id, step.line, task.title if step.text == ADDED_STEP else plain(step.text), step.remark
        )
        for step in task.steps
        if not step.done and (step.is_left or step.manual != "no")
    ]


def read_manual_steps(task: Task) -> Task:
    """Return the task with `manual` set on it and its steps, from their wording."""
    lines = LINE_END.split(task.text)
    kinds = {step: read_manual(_paragraph(lines, task, step)) for step in task.steps}
    is_box = bool(task.steps) and task.steps[0].line == task.line
    own = kinds[task.steps[0]] if is_box else read_manual(task.title)
    if own == "no" and all(kind == "no" for kind in kinds.values()):
        return task
    kinds |= {step: own for step in task.steps if step.text == ADDED_STEP}
    for step in with_nested(task, [step for step, kind in kinds.items() if kind == "wholly"]):
        kinds[step] = "wholly"
    if own != "no" and task.steps and not is_box and ".git/hooks" in task.title:
        # An agent can still write what the hook calls. If no step names the folder, any may be meant.
        own = "partly"
        if all(kind == "no" for kind in kinds.values()):
            kinds = dict.fromkeys(kinds, "partly")
    if own == "wholly":
        # "Manual testing" may still have a step such as "Fix what you find".
        kinds = {step: _under_manual_title(step, kind) for step, kind in kinds.items()}
    elif all(kind == "wholly" for kind in kinds.values()) and _asks_for_work(task, lines):
        kinds = dict.fromkeys(kinds, "partly")
    return task._replace(manual=own, steps=tuple(step._replace(manual=kinds[step]) for step in task.steps))


def with_nested(task: Task, steps: Iterable[Step]) -> list[Step]:
    """Return these steps of the task, and those that are nested in them."""
    lines, wanted = LINE_END.split(task.text), set(steps)
    found = []
    outer: int | None = None
    for step in task.steps:
        line = "".join(lines[step.line - task.line : step.line - task.line + 1]).expandtabs(4)
        margin = len(line) - len(line.lstrip(" >"))
        if outer is None or margin <= outer:
            outer = margin if step in wanted else None
        if outer is not None:
            found.append(step)
    return found


def steps_left_by(task: Task, remarks: Iterable[str]) -> dict[str, str]:
    """Return the text of each open step that an implementer's MANUAL lines leave, with what they add to it.

    A line that fits no step leaves every box open, since any of them may be the one that was not done.
    """
    left: dict[str, str] = {}
    for remark in remarks:
        named = _steps_named(task, remark)
        steps = with_nested(task, named) if named else task.steps
        texts = [step.text for step in steps if not step.done]
        if not task.steps or (task.line_to_add and not named):
            texts.append(ADDED_STEP)
        for text in texts:
            is_only_quotation = f" {_words(remark)} " in f" {_words(text)} "
            left[text] = " ".join(filter(None, (left.get(text), "" if is_only_quotation else remark)))
    return left


def steps_that_mention(task: Task, name: re.Pattern[str]) -> list[str]:
    """Return the text of each open step that has the name, and of the steps that are nested in those.

    If the task has it only outside its steps, any of them may be meant, so all are returned.
    """
    if not name.search(f"{task.title}\n{task.text}"):
        return []
    lines = LINE_END.split(task.text)
    named = [step for step in task.steps if name.search(_paragraph(lines, task, step))]
    texts = [step.text for step in (with_nested(task, named) if named else task.steps) if not step.done]
    return [*texts, ADDED_STEP] if not task.steps or (task.line_to_add and not named) else texts


def fits_a_step(task: Task, remark: str) -> bool:
    """Return whether an implementer's MANUAL line names one of the task's steps."""
    return bool(_steps_named(task, remark))


def says_nothing_is_left(remark: str) -> bool:
    """Return whether the line was a `MANUAL: none`."""
    return bool(_NOTHING.match(remark))


def step_key(plan_name: str, title: str, step: str) -> str:
    """Return a short digest by which a commit names a step. Renumbering does not change it."""
    return digest(plan_name, _words(title), _words(read_label(step).title))[:12]


def mark_left(task: Task, remarks: Mapping[Step, str]) -> Task:
    """Return the task with these steps marked as left for a person."""
    steps = (
        step._replace(is_left=True, remark=remarks[step]) if step in remarks else step for step in task.steps
    )
    return task._replace(steps=tuple(steps))


def _under_manual_title(step: Step, kind: Manual) -> Manual:
    is_work = kind != "wholly" and _CHANGES_CODE.match(read_label(step.text).title)
    return "partly" if is_work else "wholly"


def _paragraph(lines: list[str], task: Task, step: Step) -> str:
    """Return the step's text, with the lines that it wraps onto."""
    text = [step.text]
    index = step.line - task.line + 1
    while 0 < index < len(lines) and not _NEW_BLOCK.match(lines[index]):
        text.append(lines[index])
        index += 1
    return " ".join(text)


def _asks_for_work(task: Task, lines: list[str]) -> bool:
    """Return whether a task asks for more than its boxes, by its title or by the text above them."""
    above = lines[1 : task.steps[0].line - task.line] if task.steps else []
    return bool(WRITING_VERB.match(task.title)) or not all(map(_NO_WORK.match, above))


def _steps_named(task: Task, remark: str) -> list[Step]:
    """Return the steps that a remark quotes, names by id or rewords. In doubt there are several."""
    bare = re.sub(r"^[\W_]*(?:[xX]\] )?", "", unredacted(remark, (step.text for step in task.steps)))
    label = read_label(bare)
    said = _words(label.title)
    titles = {step: _words(read_label(step.text).title) for step in task.steps}
    titles = {step: title for step, title in titles.items() if title and said}
    if same := [step for step, title in titles.items() if title == said]:
        return same
    quoted = [
        step
        for step, title in titles.items()
        if f" {said} " in f" {title} " or (f" {title} " in f" {said} " and _is_quotation(title, label.title))
    ]
    # The label of "T017 needs a phone" is an id, and its title no quotation.
    by_id = [step for step in task.steps if label.id and read_label(step.text).id == label.id]
    longest = [
        step
        for step in quoted
        if not any(f" {titles[step]} " in f" {titles[other]} " != f" {titles[step]} " for other in quoted)
    ]
    return [*by_id, *longest] or _reworded(said, titles)


def _is_quotation(title: str, remark: str) -> bool:
    """Return whether a step's title in a remark is quoted, and not there by chance."""
    opening = re.split(r"[(:;,.\u2013\u2014]| - | because ", remark)[0]
    return len(title.split()) >= _SHORTEST_QUOTATION or _words(opening) == title


def _reworded(said: str, titles: Mapping[Step, str]) -> list[Step]:
    """Return the steps that share two words or more with the remark, and two thirds of the shorter one's."""

    def stems(words: str) -> set[str]:
        return {re.sub(r"(?:ing|ed|ly|es|e|s)$", "", word) for word in set(words.split()) - _SMALL_WORDS}

    wanted = stems(said)
    shared = {step: len(wanted & stems(title)) for step, title in titles.items()}
    return [
        step
        for step, count in shared.items()
        if count > 1 and 3 * count >= 2 * min(len(wanted), len(stems(titles[step])))
    ]


def _words(text: str) -> str:
    return letters_and_digits(text.casefold())
