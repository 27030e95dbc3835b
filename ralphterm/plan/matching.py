"""Finds a task again in a plan that was edited. In doubt it finds none, so that no work is skipped."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator

from ralphterm.plan.boxes import ADDED_STEP, without_boxes
from ralphterm.plan.labels import letters_and_digits, read_label
from ralphterm.plan.model import Plan, Task
from ralphterm.secrets import unredacted

_Words = tuple[str, ...]

_ARTICLES = {"a", "an", "the"}
# Fewer words than this, such as "Implement" and "Test", could be the body of any task.
_MIN_BODY_WORDS = 4


def match_task(plan: Plan, id: str, title: str, text: str = "") -> Task | None:
    """Return the task with this title, or with this id and a rewording of it.

    Given the task's earlier `text`, it also finds one with a wholly new title above the same body.
    """
    return _Index(plan).find(id, title, text)


def task_finder(plan: Plan) -> Callable[[str, str, str], Task | None]:
    """Return `match_task` for this plan, for finding many tasks in it."""
    return _Index(plan).find


def tasks_ahead(source: Plan, target: Plan) -> list[tuple[Task, Task]]:
    """Return the tasks that are done in the source and open in the target, each as it is in both plans.

    One that only waits for a person in the source counts, if the target still has it for an agent to do.
    """
    return [
        (old, new)
        for old, new in _same_tasks(source, target)
        if (new.pending and not old.pending) or (new.needs_agent and not old.needs_agent)
    ]


def has_new_step(task: Task, earlier_text: str) -> bool:
    """Return whether the task has an open step that its earlier text did not ask for."""
    earlier = letters_and_digits(unredacted(earlier_text, [task.text], without_boxes))
    steps = [step for step in task.steps if not step.done and step.text != ADDED_STEP]
    return any(letters_and_digits(step.text) not in earlier for step in steps)


def is_part_of(step: str, earlier: str) -> bool:
    """Return whether a step says nothing that this earlier wording did not."""
    return letters_and_digits(read_label(step).title) in letters_and_digits(earlier)


def plain_words(step: str) -> _Words:
    """Return a step's words, without its id, case and punctuation."""
    return _words(read_label(step).title)


def _same_tasks(source: Plan, target: Plan) -> Iterator[tuple[Task, Task]]:
    """Yield each task as it is in both plans, unless the target asks for a step that the source lacks."""
    sources, targets = _Index(source), _Index(target)
    for old in source.tasks:
        new = targets.find(old.id, old.title, old.text)
        # It has to hold both ways, or two tasks of the source could claim one of the target.
        if not new or sources.find(new.id, new.title, new.text) is not old:
            continue
        same_title = max(len(sources.by_title[_words(old.title)]), len(targets.by_title[_words(new.title)]))
        if same_title > 1 and not _told_apart(old, new, sources, targets):
            continue
        if not _gained_steps(old, new):
            yield old, new


class _Index:
    """A plan's tasks by id, title and body."""

    def __init__(self, plan: Plan) -> None:
        self.by_id = {task.id: task for task in plan.tasks}
        self.by_title: dict[_Words, list[Task]] = {}
        self.by_body: dict[_Words, list[Task]] = {}
        for task in plan.tasks:
            self.by_title.setdefault(_words(task.title), []).append(task)
            self.by_body.setdefault(_body(task.text), []).append(task)
        # For each task, how many with the same title stand above it.
        self.rank = {task.id: rank for tasks in self.by_title.values() for rank, task in enumerate(tasks)}

    def find(self, id_: str, title: str, text: str) -> Task | None:
        # What is stored of a task lacks any secret that the plan has.
        tasks = self.by_id.values()
        title = unredacted(title, (task.title for task in tasks))
        text = unredacted(text, (task.text for task in tasks), without_boxes)
        words, body = _words(title), _body(text)
        same_title = self.by_title.get(words, [])
        if len(same_title) == 1:
            return same_title[0]
        same_body = self.by_body.get(body, []) if body else []
        if same_title and len(same_body) == 1 and _words(same_body[0].title) == words:
            return same_body[0]
        task = self.by_id.get(id_)
        if not task:
            return None
        if same_title:
            return task if _words(task.title) == words else None
        is_known_by_body = len(same_body) == 1 and same_body[0] is task and len(set(body)) >= _MIN_BODY_WORDS
        return task if is_known_by_body or _is_rewording(words, _words(task.title)) else None


def _told_apart(old: Task, new: Task, sources: _Index, targets: _Index) -> bool:
    """Return whether these are the same one of several tasks with one title, such as "Run the tests".

    The id does not tell, since tasks get renumbered.
    """
    body, words = _body(old.text), _words(old.title)
    if body and body == _body(new.text) and len(sources.by_body[body]) == 1:
        return True
    same_count = len(sources.by_title[words]) == len(targets.by_title.get(words, []))
    return same_count and sources.rank[old.id] == targets.rank[new.id]


def _gained_steps(old: Task, new: Task) -> bool:
    """Return whether the new task has an open step that the old one lacks, even in other words."""
    had = Counter(_step_words(old))
    wanted = Counter(_step_words(new, only_open=True))
    changed = list((wanted - had).elements())
    spare = list((had - Counter(_step_words(new))).elements())
    # A rewording keeps the order of the steps, so one pass pairs them.
    remaining = iter(spare)
    return not all(any(_is_rewording(step, earlier) for earlier in remaining) for step in changed)


def _step_words(task: Task, *, only_open: bool = False) -> list[_Words]:
    return [
        plain_words(step.text)
        for step in task.steps
        if step.line != task.line and step.text != ADDED_STEP and not (only_open and step.done)
    ]


def _is_rewording(one: _Words, other: _Words) -> bool:
    """Return whether words were only added, dropped or moved.

    A word that is replaced makes other work, as with login and logout.
    """
    fewer, more = sorted((set(one), set(other)), key=len)
    return (fewer <= more and 3 * len(fewer) >= len(more)) or fewer - _ARTICLES == more - _ARTICLES


def _words(text: str) -> _Words:
    parts = unicodedata.normalize("NFC", text).casefold().split()
    return tuple(word for part in parts if (word := part.strip("*_`.,:;!?()\"'-")))


def _body(text: str) -> _Words:
    """Return the words of a task's text below its first line."""
    return _words(without_boxes(text.replace("\r", "\n").partition("\n")[2]))
