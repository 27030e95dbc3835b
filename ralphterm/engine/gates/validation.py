"""Step 2: the pre-commit hook, then the validation commands."""

from pathlib import Path

from ralphterm.engine.context import Attempt
from ralphterm.engine.failure import GateFailed
from ralphterm.engine.gates.leaks import require_no_new_secret
from ralphterm.engine.workspaces.redirection import keeping_redirection
from ralphterm.events import Notice
from ralphterm.plan.shell import shell_arguments
from ralphterm.text import digest, excerpt, listing, one_line

LONGEST_OUTPUT = 16_000


async def validate(attempt: Attempt) -> None:
    progress = attempt.work.progress
    already = progress.validated == _subject(attempt)
    if attempt.site.hooks.has("pre-commit") and not already:
        await _pre_commit(attempt)
    if attempt.run.validation_commands:
        with attempt.gate("validation") as note:
            if already:
                note.detail = "It has passed on these same files already."
            else:
                await _run_commands(attempt)
    progress.validated = _subject(attempt)


def is_validated(attempt: Attempt) -> bool:
    return attempt.work.progress.validated == _subject(attempt)


def _subject(attempt: Attempt) -> str:
    return digest(attempt.work.after, attempt.work.candidate, attempt.run.validation_commands)


async def _pre_commit(attempt: Attempt) -> None:
    work = attempt.work
    with attempt.gate("pre-commit"):
        # A formatter fails when it changes something, and passes on its own result.
        for _ in range(2):
            candidate = work.candidate
            failure = await attempt.run_hook(attempt.site, "pre-commit", candidate)
            if work.candidate == candidate:
                break
            _note_changes(attempt, "The pre-commit hook", candidate)
        if failure:
            raise GateFailed(
                f"the pre-commit hook {failure}", excerpt(attempt.folder / "pre-commit.log", LONGEST_OUTPUT)
            )
        await require_no_new_secret(attempt)


async def _run_commands(attempt: Attempt) -> None:
    work, log = attempt.work, attempt.folder / "validation.log"
    candidate, head = work.candidate, work.head
    if log.exists():
        log.rename(log.with_name(f"validation-earlier-{len(list(log.parent.glob('validation*')))}.log"))
    async with attempt.watched("check", "validation") as env:
        for command in attempt.run.validation_commands:
            attempt.announce(command, log)
            if failure := await attempt.execute(
                shell_arguments(keeping_redirection(command, env)), attempt.terms.cwd, env, log, command
            ):
                raise _failed(command, failure, log)
    work.progress.validation_log = str(log)
    if work.head != head:
        # Someone committed meanwhile, so the commands did not all see this tree.
        await _run_commands(attempt)
    elif work.candidate != candidate:
        _note_changes(attempt, "Validation", candidate)
        await require_no_new_secret(attempt)


def _failed(command: str, failure: str, log: Path) -> GateFailed:
    return GateFailed(
        f"the validation command `{one_line(command, 100)}` {failure}", excerpt(log, LONGEST_OUTPUT)
    )


def _note_changes(attempt: Attempt, who: str, earlier: str) -> None:
    changed = attempt.site.objects.changes(earlier, attempt.work.candidate)
    text = f"{who} changed {listing(changed)}. That is now part of the task's diff."
    attempt.work.progress.observations.append(text)
    attempt.run.records.emit(Notice(level="info", task_id=attempt.task.id, text=text))
