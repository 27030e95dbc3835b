"""Reads Backlog.md tasks, each of which is a Markdown file with front matter."""

import os
import re
from contextlib import suppress
from functools import partial
from pathlib import Path

import yaml

from ralphterm.errors import Refusal
from ralphterm.features.plan_import.fields import ids_in, items_in, labelled, natural_order, text_of, trimmed
from ralphterm.features.plan_import.model import SourcePlan, SourceTask, State, state_of
from ralphterm.features.plan_import.source_file import SourceFile
from ralphterm.plan.fences import pair_fences
from ralphterm.plan.model import Source

_MARKER = re.compile(r"^<!-- [A-Z_:]+:(?:BEGIN|END) -->[ \t]*\n?", re.M)
_CRITERIA_HEADING = re.compile(r"## +Acceptance Criteria\b", re.I)
_CRITERION_NUMBER = re.compile(r"^#[0-9]+ +")
_PREFIX = re.compile(r"^[A-Za-z]+-")
_READ_APART = ("id", "title", "status", "dependencies", "ordinal", "onStatusChange")


def matches(file: SourceFile) -> bool:
    # Decision records and pages of documentation have the first three too.
    own_keys = ("created_date", "assignee", "dependencies")
    return file.has_keys("id", "title", "status") and any(map(file.has_keys, own_keys))


def read(files: list[SourceFile]) -> list[SourcePlan]:
    files = sorted(files, key=lambda file: _number(text_of(file.fields.get("id"))))
    folders = list(dict.fromkeys(file.path.parent for file in files))
    done_statuses = {folder: _done_status(folder) for folder in folders}
    tasks = [_task(file, done_statuses[file.path.parent]) for file in files]
    # A project that changed its prefix still has `task-4` in the files that refer to BACK-04.
    by_number = {_number(task.id): task for task in tasks}
    by_id = {task.id.lower(): task for task in tasks}

    def find(id_: str) -> SourceTask | None:
        return by_id.get(id_.lower()) or by_number.get(_number(id_))

    for file, task in zip(files, tasks, strict=True):
        task.depends_on = [other.id if (other := find(id_)) else id_ for id_ in task.depends_on]
        for parent in filter(None, map(find, ids_in(file.fields.get("parent_task_id")))):
            # A parent is finished after its subtasks.
            parent.follows.append(task.id)
    source, title = os.path.dirname(files[0].name) or ".", "Backlog tasks"
    if len(files) == 1:
        source, title = files[0].name, tasks[0].title
    return [SourcePlan(source, title, tasks, is_done_elsewhere=partial(_is_done_nearby, folders[0]))]


def _number(id_: str) -> tuple[tuple[int, str], ...]:
    return tuple(natural_order(_PREFIX.sub("", id_)))


def _done_status(folder: Path) -> str | None:
    """Return the last of the project's statuses, which Backlog.md takes for done."""
    for path in (folder.parent / "config.yml", folder.parent.parent / "backlog.config.yml"):
        with suppress(OSError, LookupError, TypeError, yaml.YAMLError):
            return str(yaml.load(path.read_bytes(), yaml.BaseLoader)["statuses"][-1]).lower()
    return None


def _state(file: SourceFile, done_status: str | None) -> State:
    status = text_of(file.fields.get("status"))
    # Drafts have a folder of their own, so one is here only if it was asked for.
    state = "open" if status.lower() == "draft" else state_of(status)
    # Some boards end with a column such as Blocked, and have their Done before it.
    is_last_column = status.lower() == done_status and "block" not in status.lower()
    return "done" if state == "open" and is_last_column else state


def _is_done_nearby(folder: Path, id_: str) -> bool:
    for path in (*folder.parent.glob("tasks/*.md"), *folder.parent.glob("completed/*.md")):
        if _number(path.name.partition(" ")[0]) == _number(id_):
            with suppress(Refusal):
                return _state(SourceFile(path, path.name), _done_status(folder)) == "done"
    return False


def _task(file: SourceFile, done_status: str | None) -> SourceTask:
    text, criteria = _split_off_criteria(_MARKER.sub("", file.body))
    return SourceTask(
        id=text_of(file.fields.get("id")).upper(),
        title=text_of(file.fields.get("title")),
        state=_state(file, done_status),
        status=text_of(file.fields.get("status")),
        text=trimmed(f"{trimmed(text)}\n\n{labelled(file.fields, without=_READ_APART)}"),
        depends_on=ids_in(file.fields.get("dependencies")),
        criteria=[_CRITERION_NUMBER.sub("", item) for item in items_in(criteria)],
    )


def _split_off_criteria(body: str) -> tuple[str, str]:
    """Return the text outside the Acceptance Criteria sections, and the text in them."""
    fenced = pair_fences(Source(body)).lines()
    text, criteria, is_criteria = [], [], False
    for number, line in enumerate(body.split("\n"), 1):
        is_heading = line.startswith("## ") and number not in fenced
        if is_heading:
            is_criteria = bool(_CRITERIA_HEADING.match(line))
        if not is_criteria:
            text.append(line)
        elif not is_heading:
            criteria.append(line)
    return "\n".join(text), "\n".join(criteria)
