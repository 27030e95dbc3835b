"""The validation gate: the pre-commit hook, then the validation commands, in a copy that no agent uses."""

from ralphterm.events import Notice
from ralphterm.run.attempt import Attempt
from ralphterm.run.gates.collisions import may_be_collision, wait_to_repeat
from ralphterm.run.gates.commands import run_pre_commit
from ralphterm.run.gates.found_commands import run_and_prove
from ralphterm.run.gates.hook_obstacles import require_usable_hook
from ralphterm.run.gates.new_secrets import require_no_new_secret
from ralphterm.run.gates.overlap_trial import try_on_passed_work, turn_to_validate
from ralphterm.run.gates.ports import require_free_port
from ralphterm.run.gates.proof import require_proof
from ralphterm.run.gates.question import quoted_output
from ralphterm.run.gates.repeats import Verdict, confirm, run_once
from ralphterm.run.gates.shared_resources import note_collision
from ralphterm.run.gates.validation_failure import failure_of_gate
from ralphterm.run.suite import LONGEST_OUTPUT, Outcome
from ralphterm.text import digest, listing
from ralphterm.threads import blocking
from ralphterm.workspace.copies.snapshot import NewFiles
from ralphterm.workspace.copies.working_copy import WorkingCopy
from ralphterm.workspace.copy_changes import observe, take_changes
from ralphterm.workspace.failures import GateFailed


async def validate(attempt: Attempt) -> None:
    """Validate the work, unless this same tree has passed. Raise GateFailed if it fails."""
    run, work = attempt.run, attempt.work
    if is_validated(attempt):
        if attempt.validation().commands:
            with attempt.gate("validation") as note:
                is_whole = has_passed_validation(attempt) and attempt.validation().is_all_required
                note.status = "passed" if is_whole else "skipped"
                note.detail = "Not run again: these same files have passed already."
        return
    changes_packages = await blocking(run.copies.packages.are_changed, work.base, work.candidate)
    if changes_packages or attempt.validation().commands or run.target.hooks.has("pre-commit"):
        async with turn_to_validate(attempt) as is_untried, attempt.copy_for_checks() as copy:
            if changes_packages:
                await _update_lock_files(attempt, copy)
            await _validate_in(attempt, copy)
            if is_untried and not await try_on_passed_work(attempt, copy):
                await _validate_in(attempt, copy)
        work.progress.validated = _subject(attempt)
        await blocking(run.target.store.write, work)
    work.progress.validated = _subject(attempt)


def is_validated(attempt: Attempt) -> bool:
    """Return whether the work's present tree has been through the present commands."""
    return attempt.work.progress.validated == _subject(attempt)


def has_passed_validation(attempt: Attempt) -> bool:
    """Return whether it has, and there was a command whose result counts."""
    counts = bool(attempt.validation().required) and not attempt.work.progress.is_untested
    return counts and is_validated(attempt)


def _subject(attempt: Attempt) -> str:
    """Return a digest of the work's tree, the required commands and any pre-commit hook."""
    run = attempt.run
    hook = [run.target.hooks.script("pre-commit")] if run.target.hooks.has("pre-commit") else []
    return digest(run.suite.without_plan(attempt.work.candidate), attempt.validation().required, *hook)


async def _update_lock_files(attempt: Attempt, copy: WorkingCopy) -> None:
    """Install the packages that the work asks for, and add the changed lock files to it."""
    work, copies = attempt.work, attempt.run.copies
    earlier = work.candidate
    with attempt.gate("install"):
        await blocking(copies.packages.record_user_packages)
        tree = await blocking(copies.packages.with_checkouts_paths, copy, work.base, earlier)
        tree = await attempt.lay_out(copy, tree, staged=tree)
        changed = attempt.target.objects.changes(earlier, tree)
        if protected := list(filter(copies.recipe.rules.is_protected, changed)):
            raise GateFailed(f"the install changed protected files: {listing(protected)}")
        work.set_trees(candidate=tree)
        await _note_changes(attempt, "The install", earlier)


async def _validate_in(attempt: Attempt, copy: WorkingCopy) -> None:
    await _pre_commit(attempt, copy)
    if not attempt.validation().commands:
        return
    attempt.run.suite.announce(attempt.run.suite.for_work(attempt.work))
    with attempt.gate("validation") as note:
        outcome, reasons = await run_and_prove(attempt, copy)
        if reasons:
            note.status, note.reason = "skipped", "; ".join(reasons)
        if not outcome:
            return
        commands = attempt.validation().required
        verdict = await _verdict(attempt, copy, outcome)
        if (changed := await _take_into_work(attempt, copy, "Validation", "none")) and not verdict.failure:
            await _pre_commit(attempt, copy)
            # What it changes this time is left out, so the commit is just the tree that passed.
            verdict = await _verdict(attempt, copy, await run_once(attempt, copy, commands))
        if verdict.failure:
            raise failure_of_gate(attempt, verdict)
        if changed:
            note.detail = "It was run again on its own changes."
        slow = attempt.run.source.more_validation
        await require_proof(attempt, copy, [command for command in commands if command not in slow])
        if attempt.work.progress.is_untested:
            note.status, note.reason = "skipped", "no test loads the source yet"


async def _verdict(attempt: Attempt, copy: WorkingCopy, outcome: Outcome) -> Verdict:
    # A task that was moved forward is not blamed, but tried again in its place.
    if attempt.is_early:
        return Verdict(outcome.failure)
    return await confirm(attempt, copy, attempt.validation().required, outcome)


async def _pre_commit(attempt: Attempt, copy: WorkingCopy) -> None:
    if not attempt.run.target.hooks.has("pre-commit"):
        return
    with attempt.gate("pre-commit"):
        first = last = await _run_hook_on_work(attempt, copy)
        if first.failure:
            await blocking(require_free_port, attempt, first.failure)
            await require_usable_hook(attempt, copy, first.failure)
            if first.was_shared and not attempt.is_early:
                last = await _repeat_hook(attempt, copy, first)
        if last.failure:
            raise GateFailed(
                f"the pre-commit hook {last.failure.how}",
                quoted_output(last.log, LONGEST_OUTPUT),
                may_be_collision=may_be_collision(first, last) and not attempt.is_early,
            )


async def _repeat_hook(attempt: Attempt, copy: WorkingCopy, first: Outcome) -> Outcome:
    """Run the hook again while nothing else starts, since it may run the tests and have met another's."""
    assert first.failure

    async def fails_without_work() -> bool:
        return bool((await run_pre_commit(attempt, copy, attempt.work.base)).failure)

    async with attempt.slots.for_tests(is_repeat=True) as slot:
        await wait_to_repeat(attempt, slot, first, fails_without_work)
        outcome = await _run_hook_on_work(attempt, copy)
    if not outcome.failure:
        observe(
            attempt.target, attempt.work, "The pre-commit hook failed beside other work, and then passed."
        )
        note_collision(attempt, first.failure)
    return outcome


async def _run_hook_on_work(attempt: Attempt, copy: WorkingCopy) -> Outcome:
    """Run the pre-commit hook, and add what it changes to the work."""
    # A formatter fails when it changes something, and passes on its own result.
    for _ in range(2):
        outcome = await run_pre_commit(attempt, copy, attempt.work.candidate)
        if not await _take_into_work(attempt, copy, "The pre-commit hook", "staged"):
            break
    return outcome


async def _take_into_work(attempt: Attempt, copy: WorkingCopy, who: str, new_files: NewFiles) -> bool:
    """Add what the last command changed in the copy to the work. Return whether it changed any file."""
    target, work = attempt.target, attempt.work
    rules = attempt.run.copies.recipe.rules
    earlier = work.candidate
    if not copy.root.is_dir() or copy.shown_tree != earlier:
        return False
    snapshot = await blocking(copy.snapshot, new_files)
    tree = await blocking(attempt.run.copies.packages.with_checkouts_paths, copy, earlier, snapshot.tree)
    forbidden = await blocking(take_changes, target, work, snapshot._replace(tree=tree), rules, who.lower())
    if protected := [path for path in forbidden if rules.is_protected(path)]:
        raise GateFailed(f"{who.lower()} changed protected files: {listing(protected)}")
    return await _note_changes(attempt, who, earlier)


async def _note_changes(attempt: Attempt, who: str, earlier: str) -> bool:
    """Tell the user and the reviewer what has changed since the tree `earlier`, and return if any has."""
    work = attempt.work
    if changed := attempt.target.objects.changes(earlier, work.candidate):
        text = f"{who} changed {listing(changed)}. That is now part of the task's diff."
        work.progress.observations.append(text)
        attempt.run.records.emit(Notice(level="info", task_id=attempt.task.id, text=text))
        await require_no_new_secret(attempt)
    return bool(changed)
