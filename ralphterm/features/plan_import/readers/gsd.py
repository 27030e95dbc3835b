"""Reads GSD plans: `<task>` elements, or the `<feature>` of a test-first plan, among other elements.

They only look like XML. Their text has bare `<` and `&`, so no XML parser takes them.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from ralphterm.errors import Refusal
from ralphterm.features.plan_import.fields import ids_in, items_in, natural_order, text_of, trimmed
from ralphterm.features.plan_import.model import SourcePlan, SourceTask, keep_written_order, state_of
from ralphterm.features.plan_import.source_file import SourceFile
from ralphterm.plan.fences import pair_fences
from ralphterm.plan.model import Source

_OPENING = re.compile(r"(?:^|(?<=>))[ \t]*<([a-z][\w-]*)((?:\s[^<>]*)?)(?<!/)>", re.M)
_WORK_TAG = re.compile(r"[ \t]*(?:<tasks>[ \t]*)?<(?:task|feature)[\s>]")
_TASK_LABEL = re.compile(r"Task +[0-9][\w.]* *[:.\u2013\u2014-] +", re.I)
_PLAN_NAME = re.compile(r"(?:(.*)-)?PLAN\.md", re.I)
_UNFINISHED = re.compile(
    r"^status:\W*(?:partial|halted|blocked|failed|paused|incomplete|in.progress)", re.M | re.I
)
_NAMES = ("name", "n")
_TITLES = (*_NAMES, "decision", "what-built", "action")
_CRITERIA = ("done", "acceptance_criteria")
# These tell GSD's own executor which workflow to follow and where to write its summary.
_FOR_GSD = ("execution_context", "output", "o")


class _Element(NamedTuple):
    # Empty for the text between elements.
    name: str
    attributes: str
    content: str
    # All of it, as written.
    text: str


def matches(file: SourceFile) -> bool:
    is_gsds = file.has_keys("phase") or re.search(r"^[ \t]*<(?:objective|tasks|action)>", file.body, re.M)
    return bool(is_gsds) and _has_work(file.body)


def read(files: list[SourceFile]) -> list[SourcePlan]:
    files = sorted(files, key=lambda file: (natural_order(str(file.path.parent)), natural_order(file.name)))
    plans = {file: _plan(file) for file in files}
    last_task = {file: plan.tasks[-1].id for file, plan in plans.items()}
    phase_before: list[SourceFile] = []
    # Each folder is a phase. They run one after another, and so do the waves of one phase.
    for _, members in groupby(files, key=lambda file: file.path.parent):
        phase = list(members)
        for index, file in enumerate(phase):
            first = plans[file].tasks[0]
            before = [*phase_before, *(other for other in phase[:index] if _runs_before(other, file))]
            first.follows += [last_task[other] for other in before]
            for id_ in ids_in(file.fields.get("depends_on")):
                named = [last_task[other] for other in files if _is_named(id_, other.path, file.path)]
                first.depends_on += named or [id_]
        phase_before = phase
    if len(files) == 1:
        _shorten_ids(plans[files[0]], _plan_id(files[0]))
    return list(plans.values())


def _plan(file: SourceFile) -> SourcePlan:
    elements = list(_ungrouped(file.body, file.name))
    # Beside tasks, a feature only describes them.
    kind = "task" if any(each.name == "task" for each in elements) else "feature"
    work = [each for each in elements if each.name == kind]
    if not work:
        raise Refusal(f"No `<task>` of {file.name} can be read.", "Check its tags.")
    is_done = _has_summary(file.path)
    tasks = [
        _task(each, f"{_plan_id(file)}/{number}", is_done, file.name) for number, each in enumerate(work, 1)
    ]
    keep_written_order(tasks)
    criteria = [
        item for each in elements if each.name == "success_criteria" for item in items_in(each.content)
    ]
    if isinstance(must_haves := file.fields.get("must_haves"), dict):
        criteria += items_in(must_haves.get("truths"))
    # The criteria of a finished plan stay as text, and are not judged again.
    read_apart = (kind, *_FOR_GSD, *(() if is_done else ("success_criteria",)))
    parts = [*(each.text for each in elements if each.name not in read_apart), trimmed(file.front_matter)]
    objective = next((each.content for each in elements if each.name == "objective"), "")
    return SourcePlan(
        source=file.name,
        title=re.split(r"\n|(?<=\w)\.(?: |$)", objective, maxsplit=1)[0] or f"GSD plan {_plan_id(file)}",
        tasks=tasks,
        text="\n\n".join(filter(None, parts)),
        criteria=[] if is_done else criteria,
        is_done_elsewhere=lambda id_: any(
            _is_named(id_, path, file.path) and _has_summary(path)
            for path in file.path.parent.parent.glob("*/*PLAN.md")
        ),
    )


def _task(element: _Element, id_: str, is_done: bool, name: str) -> SourceTask:
    parts = list(_elements(element.content, name))
    attributes = dict(re.findall(r"""([\w-]+)=["']([^"']*)["']""", element.attributes))
    titles = (each.content for key in _TITLES for each in parts if each.name == key)
    title = next(titles, "").partition("\n")[0]
    label = _TASK_LABEL.match(title)
    texts = [
        each.text
        for each in parts
        if each.name not in _CRITERIA and not (each.name in _NAMES and each.content == title)
    ]
    return SourceTask(
        id=id_,
        title=title[label.end() :] if label else title,
        state="done" if is_done else state_of(attributes.get("status", "")),
        text="\n".join(
            [*texts, *(f"{key}: {value}" for key, value in attributes.items() if value != "auto")]
        ),
        criteria=[item for each in parts if each.name in _CRITERIA for item in items_in(each.content)],
        is_checkpoint=attributes.get("type", "").startswith("checkpoint"),
        is_manual=attributes.get("type", "").startswith("checkpoint:human"),
    )


def _has_work(text: str) -> bool:
    fenced = pair_fences(Source(text)).lines()
    lines = enumerate(text.split("\n"), 1)
    return any(_WORK_TAG.match(line) for number, line in lines if number not in fenced)


def _ungrouped(text: str, name: str) -> Iterator[_Element]:
    """Yield the elements, with the content of each that groups tasks, such as `<tasks>`, in its place."""
    for each in _elements(text, name):
        if each.name not in ("", "task", "feature") and _has_work(each.content):
            yield from _ungrouped(each.content, name)
        else:
            yield each


def _elements(text: str, name: str) -> Iterator[_Element]:
    """Yield the outermost elements, and the text between them. Nothing is left out."""
    position = search_from = 0
    while opening := _OPENING.search(text, search_from):
        closing = _closing(text, opening)
        if not closing and opening[1] in ("task", "feature"):
            raise Refusal(f"A `<{opening[1]}>` in {name} is not closed.", f"Add its `</{opening[1]}>`.")
        search_from = closing.end() if closing else opening.end()
        if closing:
            if between := trimmed(text[position : opening.start()]):
                yield _Element("", "", between, between)
            content = text[opening.end() : closing.start()]
            yield _Element(
                opening[1], opening[2], trimmed(content), trimmed(text[opening.start() : closing.end()])
            )
            position = closing.end()
    if rest := trimmed(text[position:]):
        yield _Element("", "", rest, rest)


def _closing(text: str, opening: re.Match[str]) -> re.Match[str] | None:
    """Return the tag that closes an element, past code spans and examples of the same element."""
    tag = re.escape(opening[1])
    tags = re.compile(rf"`</?{tag}\b[^`\n]*`|(?P<opens>^[ \t]*<{tag}[\s>])|(?P<closes></{tag}>)", re.M)
    depth = 1
    for found in tags.finditer(text, opening.end()):
        depth += bool(found["opens"]) - bool(found["closes"])
        if not depth:
            return found
    return None


def _plan_id(file: SourceFile) -> str:
    """Return the plan's id, such as `02-01`."""
    return _id_in_name(file.path) or f"{file.path.parent.name}/{file.path.stem}"


def _id_in_name(path: Path) -> str:
    found = _PLAN_NAME.fullmatch(path.name)
    return (found[1] or "") if found else ""


def _is_named(reference: str, plan: Path, referrer: Path) -> bool:
    """Return whether a `depends_on` entry, such as `02-01` or just `01` in the same phase, names the plan."""
    wanted = natural_order(re.sub(r"(?i)^plan\W*|-?PLAN(?:\.md)?$", "", reference))
    id_ = natural_order(_id_in_name(plan))
    return bool(id_) and (wanted == id_ or (plan.parent == referrer.parent and wanted == id_[-1:]))


def _runs_before(earlier: SourceFile, file: SourceFile) -> bool:
    """Return whether a plan waits for an earlier one of its phase. Plans from before `depends_on` all do."""
    if not file.has_keys("depends_on"):
        return True
    waves = [natural_order(text_of(each.fields.get("wave"))) for each in (earlier, file)]
    return all(waves) and waves[0] < waves[1]


def _has_summary(plan: Path) -> bool:
    """Return whether GSD has carried out the plan, which it records by a summary beside it."""
    summary = plan.with_name(re.sub(r"PLAN\.md$", "SUMMARY.md", plan.name))
    with suppress(OSError):
        return summary != plan and not _UNFINISHED.search(summary.read_text(errors="replace"))
    return False


def _shorten_ids(plan: SourcePlan, plan_id: str) -> None:
    """Give the tasks of a plan that is imported alone their own numbers."""
    for task in plan.tasks:
        task.id = task.id.removeprefix(f"{plan_id}/")
        task.follows = [id_.removeprefix(f"{plan_id}/") for id_ in task.follows]
