"""The restore point that every attempt begins with."""

from ralphterm.engine.context import Attempt
from ralphterm.engine.gates.completion import IMPLEMENTER
from ralphterm.records.rewind_state import Prompt
from ralphterm.records.run_records import attempt_place


def save_before_attempt(attempt: Attempt) -> None:
    run, task = attempt.run, attempt.task
    path = f"{run.id}/{attempt_place(task.id, attempt.number)}/{IMPLEMENTER}.prompt.md"
    attempt.site.save_point(
        f"Before attempt {attempt.number} of task {task.id}: {task.title}",
        attempt.work,
        is_routine=True,
        prompt=Prompt(path=path, command=run.target.command_to_continue),
    )
