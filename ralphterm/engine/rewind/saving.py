"""The restore point that every attempt begins with."""

from ralphterm.engine.context import Attempt


def save_before_attempt(attempt: Attempt) -> None:
    task = attempt.task
    attempt.site.save_point(f"Before attempt {attempt.number} of task {task.id}: {task.title}", attempt.work)
