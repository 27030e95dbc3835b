"""Describes what a rewind did or would do, as values for `ui` to show."""

import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ralphterm.errors import RalphtermError
from ralphterm.features.rewind.points import Point, PointIndex
from ralphterm.features.rewind.rewind import Rewind, RewindPart
from ralphterm.files import shown, write_atomically
from ralphterm.git.patches import patch_between, without_binary_data
from ralphterm.model import GOAL, is_label
from ralphterm.secrets import Secrets
from ralphterm.state.goals import Goals, GoalStore
from ralphterm.state.rewinds import AcceptedTask
from ralphterm.text import counted, listing
from ralphterm.workspace.target import Target

# Where a preview's diff is cut.
_MOST_FILES, _MOST_BYTES = 200, 1_000_000


@dataclass(frozen=True)
class RewindResult:
    """What a rewind did. Its fields are the keys of `rewind POINT --json`."""

    id: str
    title: str
    only: RewindPart | None
    # None if nothing had to change.
    undo_id: str | None
    head: str
    commits_dropped: list[str]
    commits_restored: list[str]
    # The user's commits since the point.
    commits_kept: list[str]
    files_changed: list[str]
    overridden: list[str]
    tasks_opened: list[str]
    tasks_ticked: list[str]
    tasks_set_aside: list[str]
    context_changed: bool
    # The state of the goal, if the rewind changed it.
    goal: str | None
    prompt: str | None = None
    prompt_file: str | None = None
    send_again: str | None = None


@dataclass(frozen=True)
class RewindPreview:
    """What a rewind would do, as the picker shows it."""

    # Phrases such as "drops 2 commits".
    effects: list[str]
    # Why the rewind would be refused.
    obstacle: str | None
    diff: str
    prompt: str | None
    # How many lines of the prompt come before the task's own text.
    lines_before_task: int

    @property
    def changes_nothing(self) -> bool:
        return not (self.effects or self.obstacle)

    @property
    def summary(self) -> str:
        if self.effects:
            return f"Rewinding {', '.join(self.effects)}."
        return "" if self.obstacle else "Rewinding changes nothing."


def result_of(target: Target, rewind: Rewind, undo_point: str | None, cwd: Path) -> RewindResult:
    """Describe a rewind that has been executed, and write the point's prompt to a file for editing."""
    point, branch = rewind.point, rewind.branch
    prompt = _read_prompt(target, point) if rewind.only != "code" else None
    file = _editable_copy(target, point, prompt) if prompt else None
    return RewindResult(
        id=point.id,
        title=point.title,
        only=rewind.only,
        undo_id=undo_point and undo_point.rpartition("/")[2],
        head=target.head.read().commit,
        commits_dropped=[commit.id for commit in branch.dropped] if branch else [],
        commits_restored=[commit.id for commit in branch.returning] if branch else [],
        commits_kept=[commit.id for commit in branch.kept] if branch else [],
        files_changed=sorted(target.objects.changes(*rewind.files)),
        overridden=sorted(rewind.overlaps),
        tasks_opened=_task_ids(branch.to_open, but_not=branch.to_tick) if branch else [],
        tasks_ticked=_task_ids(branch.done_again, but_not=branch.to_open) if branch else [],
        tasks_set_aside=[
            work.task_id for work in rewind.works if branch and not (work.in_checkout or work.is_empty)
        ],
        context_changed=rewind.changes_context,
        goal=_new_state_of_goal(*rewind.goals),
        prompt=prompt,
        prompt_file=str(file) if file else None,
        send_again=_command_to_send(target, point, shown(file, cwd)) if file else None,
    )


def preview(
    target: Target, point_index: PointIndex, secrets: Secrets, point_id: str, only: RewindPart | None
) -> RewindPreview:
    """Work out a rewind without executing it. If it is refused, the diff leads to the point's tree."""
    point, objects = point_index.choose(point_id), target.objects
    obstacle = prompt = None
    try:
        prompt = _read_prompt(target, point)
        rewind = Rewind(target, point_index, point, only)
        effects = _effects(target, rewind)
        old, new = rewind.files
        if rewind.overlaps:
            obstacle = f"It overlaps your own edits in {listing(rewind.overlaps)}, so it needs --force."
    except RalphtermError as refusal:
        effects, obstacle = [], refusal.cause
        old, new = target.current_tree(), point.tree
    paths = sorted(objects.changes(old, new))
    patch = patch_between(objects, old, objects.take_from(old, new, paths[:_MOST_FILES]), secrets)
    patch = without_binary_data(patch)
    diff = patch[:_MOST_BYTES].decode(errors="replace")
    if len(paths) > _MOST_FILES or len(patch) > _MOST_BYTES:
        diff += f"\n[... cut here. `git diff {point.ref}` shows all that changed since ...]"
    return RewindPreview(effects, obstacle, diff, prompt, _lines_before_task(prompt, point))


def _lines_before_task(prompt: str | None, point: Point) -> int:
    if not prompt:
        return 0
    # The last place, since the whole plan may be quoted above it.
    start = prompt.rfind(point.metadata.works[0].text.strip())
    return prompt.count("\n", 0, max(start, 0))


def _effects(target: Target, rewind: Rewind) -> list[str]:
    counts = [("changes", len(target.objects.changes(*rewind.files)), "file")]
    if branch := rewind.branch:
        counts += [
            ("drops", len(branch.dropped), "commit"),
            ("brings back", len(branch.returning), "commit"),
            ("opens", len(branch.to_open), "task"),
        ]
    effects = [f"{verb} {counted(number, noun)}" for verb, number, noun in counts if number]
    if rewind.changes_context:
        effects.append("changes the context")
    if rewind.goals[0].achieved != rewind.goals[1].achieved:
        effects.append("changes whether the goal is met")
    return effects


def _task_ids(tasks: Iterable[AcceptedTask], but_not: Iterable[AcceptedTask]) -> list[str]:
    """Return the ids of those tasks that belong to a plan, each once."""
    excluded = {(task.plan, task.task_id) for task in but_not}
    found = dict.fromkeys((task.plan, task.task_id) for task in tasks if not is_label(task.plan))
    return [task_id for plan, task_id in found if (plan, task_id) not in excluded]


def _new_state_of_goal(before: Goals, after: Goals) -> str | None:
    if after.current and not before.current:
        return "paused"
    if before.current and not after.current:
        return "achieved"
    return None


def _read_prompt(target: Target, point: Point) -> str | None:
    """Return the implementer's prompt, or None if the point has none or the run's records are gone."""
    if not point.metadata.prompt:
        return None
    path = target.checkout.data_dir / "runs" / point.metadata.prompt.path
    return path.read_text(errors="replace") if path.is_file() else None


def _editable_copy(target: Target, point: Point, prompt: str) -> Path:
    path = target.caller.open_own_folder() / "prompts" / f"{point.id}.md"
    # One that is there may have been edited.
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        write_atomically(path, prompt.encode())
    return path


def _command_to_send(target: Target, point: Point, file: str) -> str | None:
    """Return the command that continues the point's task with this file as its note, if there is one."""
    command = point.metadata.prompt and point.metadata.prompt.command
    if not command:
        return None
    work = point.metadata.works[0]
    note = f'--note "$(cat {shlex.quote(file)})"'
    if not is_label(work.plan):
        # A note goes to every task of its run.
        only_this = "" if "--task" in shlex.split(command) else f" --task {shlex.quote(work.task_id)}"
        return f"{command}{only_this} {note}"
    goal = GoalStore(target.caller).read().current
    if work.plan == GOAL and goal and goal.condition == work.text:
        return f"{command} {note}"
    return None
