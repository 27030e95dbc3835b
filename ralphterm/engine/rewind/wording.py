"""A plan's words are the user's, even once a task has committed them. Only its archiving is rewound."""

from collections.abc import Iterable
from pathlib import Path

from ralphterm.engine.origin import STAGES
from ralphterm.errors import Refusal
from ralphterm.plan.load import archived
from ralphterm.plan.wording import fingerprint
from ralphterm.records.rewind_state import AcceptedTask
from ralphterm.vcs.objects import Entry, Objects
from ralphterm.words import is_label


def plans_of(tasks: Iterable[AcceptedTask]) -> set[str]:
    """Those that these tasks were ticked in, or that they archived."""
    plans = set()
    for task in tasks:
        if not is_label(task.plan):
            plans.add(task.plan)
        for file in map(Path, task.files if task.plan == STAGES else ()):
            if archived(former := file.parent.parent / file.name) == file != former:
                plans.add(str(former))
    return plans


def with_wording(objects: Objects, rewound: str, current: str, plans: set[str]) -> str:
    """The tree `rewound`, with these plans as `current` has them."""
    return objects.edit(rewound, {plan: _entry(objects, rewound, current, plan) for plan in plans})


def _entry(objects: Objects, rewound: str, current: str, plan: str) -> Entry | None:
    entry, in_archive = objects.lookup(current, plan), str(archived(Path(plan)))
    was_archived, is_archived = (objects.lookup(tree, in_archive) for tree in (current, rewound))
    if entry and was_archived and not is_archived and in_archive != plan:
        raise Refusal(
            f"The rewind would bring {in_archive} back to {plan}, and another file has that name now.",
            "Rename that file.",
        )
    if not entry:
        return None if is_archived else was_archived
    if was_archived or not is_archived:
        return entry
    # It goes into the archive again, unless it was edited while it was out.
    texts = (objects.content(each).decode(errors="replace") for each in (entry, is_archived))
    return None if len(set(map(fingerprint, texts))) == 1 else entry
