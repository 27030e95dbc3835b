"""The first gate: the implementer works, and says whether it is done."""

import os
import re
import shlex

from ralphterm.agents.markers import BLOCKED, COMMIT, COMPLETED, NEXT_PASS
from ralphterm.agents.notes import notes_of
from ralphterm.events import PassReplied
from ralphterm.files import COPY_PREFIX
from ralphterm.git.status import read_status
from ralphterm.run.attempt import Attempt
from ralphterm.run.commit_message.body import account_of, without_paths_of_copies
from ralphterm.run.commit_message.search import convention_for_prompt
from ralphterm.run.gates.build_output import known_builds
from ralphterm.run.gates.manual_steps import earlier_remarks, leave_manual_steps, steps_by_wording
from ralphterm.run.gates.new_secrets import require_no_new_secret
from ralphterm.run.gates.protected_steps import protected_steps
from ralphterm.state.task import IMPLEMENTER, OpenQuestion, Reply, TaskState
from ralphterm.text import listing, one_line
from ralphterm.threads import blocking
from ralphterm.workspace.copy_changes import observe
from ralphterm.workspace.failures import GateFailed
from ralphterm.workspace.stopped_work import owned_files

_EXPECTED = (
    f"\n\n[ralphterm] What was expected is a last line with only the word {COMPLETED} on it, or with "
    f"{BLOCKED}: and the reason, not indented and not in a code block."
)
_CONFLICT_MARKER = re.compile(rb"^(<{7}|>{7}) [0-9a-f]{40}", re.M)


async def implement(attempt: Attempt) -> None:
    """Call the implementer, and check that it finished and left nothing that cannot be committed."""
    with attempt.gate("completion") as note:
        if attempt.run.settings.verify_only:
            note.status = "skipped"
            leave_manual_steps(attempt, None)
        else:
            reply = await attempt.ask(
                "implementer",
                attempt.implementer,
                IMPLEMENTER,
                IMPLEMENTER,
                lambda: _prompt(attempt),
                (*attempt.run.source.asides, COMMIT),
            )
            leave_manual_steps(attempt, reply)
            if attempt.run.source.kind == "loop":
                attempt.run.records.emit(PassReplied(task_id=attempt.work.task_id, text=reply.text))
            _require_completion(attempt, reply)
            if attempt.run.source.kind == "plan":
                _keep_for_later_tasks(attempt, reply)
            if not attempt.needs_commit:
                note.detail = reply.text
            if attempt.work.is_empty and attempt.needs_gates:
                await blocking(_point_out_changes_in_checkout, attempt)
        await blocking(_require_conflicts_resolved, attempt)
        attempt.run.source.check_work(attempt.work)
        await require_no_new_secret(attempt)
        await blocking(_require_no_path_of_copy, attempt)


def _require_completion(attempt: Attempt, reply: Reply) -> None:
    """Fail unless the implementer said that it is done. A custom command may just change files."""
    work = attempt.work
    if reply.marker == BLOCKED:
        text, progress = one_line(reply.remark, 2000) or "It gave no reason.", work.progress
        work.set_question(OpenQuestion(text=text, guidance_given=progress.guidance_given, note=progress.note))
        say = f"ralphterm say TEXT --task {shlex.quote(work.task_id)}"
        raise GateFailed(
            f"the implementer is blocked: {one_line(reply.remark, 500) or 'it gave no reason'}",
            reply.text,
            budget=None,
            blocked=True,
            remedy=f"Clear the obstacle, or answer with `{say}` or with --note TEXT.",
        )
    if reply.failure:
        raise GateFailed(f"the implementer {reply.failure}", reply.text)
    work.set_question(None)
    if reply.marker == COMPLETED or not attempt.needs_gates:
        return
    detail = reply.text.rstrip() + _EXPECTED
    if not reply.is_custom:
        raise GateFailed(f"the implementer ended without saying {COMPLETED}", detail)
    if not (work.progress.changed_files or protected_steps(attempt)):
        raise GateFailed(f"the implementer changed no file and did not say {COMPLETED}", detail)


def _keep_for_later_tasks(attempt: Attempt, reply: Reply) -> None:
    """Note what later tasks are told of this one."""
    progress, copies = attempt.work.progress, attempt.run.copies.recipe.folder
    progress.notes = [without_paths_of_copies(note, copies) for note in notes_of(reply)]
    account = account_of(reply, copies).partition("\n\n")[0]
    files = f"Files: {listing(attempt.changes, 5)}" if attempt.changes else ""
    progress.account = attempt.run.secrets.redact(f"{one_line(account)} {one_line(files)}".strip())


def _point_out_changes_in_checkout(attempt: Attempt) -> None:
    """Name the files that an implementer which changed nothing may have written in the checkout."""
    run, work = attempt.run, attempt.work
    status = read_status(attempt.target.checkout)
    known = {work.plan, *run.documents.uncommitted, *run.documents.names}
    known |= attempt.target.accepted_uncommitted()
    for other in attempt.target.store.unfinished():
        known |= owned_files(attempt.target.objects, other)
    if files := (status.changed | status.untracked) - known:
        text = (
            f"The task's diff is empty, but the checkout has changed during the run: {listing(files)}. "
            "If the implementer wrote there, and not in its working copy, no commit has that work."
        )
        observe(attempt.target, work, text)


def _require_no_path_of_copy(attempt: Attempt) -> None:
    """Fail if the work names a copy's path, which passes validation only while that exists."""
    objects = attempt.target.objects
    prefix = os.fsencode(f"{attempt.run.copies.recipe.folder}/{COPY_PREFIX}")
    files = [
        path
        for path, (old, new) in attempt.changes.items()
        if prefix in objects.content(new) and prefix not in objects.content(old)
    ]
    if files:
        raise GateFailed(
            f"the attempt wrote the path of a working copy into {listing(files)}",
            "That folder is removed when the run ends. Use a path relative to the file or to the repository.",
        )


def _require_conflicts_resolved(attempt: Attempt) -> None:
    objects, work = attempt.target.objects, attempt.work
    work.set_conflicted(
        path
        for path in work.conflicted
        if _CONFLICT_MARKER.search(objects.content(objects.lookup(work.candidate, path)))
    )
    if work.conflicted:
        raise GateFailed(f"git's conflict markers are still in {listing(work.conflicted)}")


def _is_in_feedback(work: TaskState) -> bool:
    """Whether the feedback quotes the implementer's last reply already."""
    return bool(work.feedback and work.last_reply in work.feedback.detail)


def _prompt(attempt: Attempt) -> str:
    run, work, earlier = attempt.run, attempt.work, attempt.earlier_tasks
    work.progress.guidance_given = [each.id for each in run.guidance.given_to(run.source, work)]
    work.progress.notes_given = list(earlier.notes)
    return run.config.prompts.render(
        "implementer.md",
        **attempt.prompt_values(),
        earlier_tasks=earlier.lines,
        earlier_notes=[f"From task {task_id}: {note}" for note, task_id in earlier.notes.items()],
        feedback=work.feedback,
        # The runner has by now dropped a session that this call cannot resume.
        resumed=bool(work.session),
        last_reply="" if work.session or _is_in_feedback(work) else work.last_reply,
        earlier_findings=work.findings if work.feedback and work.feedback.gate != "review" else None,
        changed_files=listing(attempt.changes, 50),
        validation_commands=[*known_builds(attempt, work.candidate), *attempt.validation().commands],
        edited_files=listing(work.joined, 50),
        conflicted_files=listing(work.conflicted, 50),
        reviewed=bool(run.config.reviewers),
        protected=", ".join(run.settings.protect),
        missing_folders=listing(run.copies.left_out, 30),
        checks=run.config.checks,
        manual_steps=steps_by_wording(attempt),
        left_earlier=earlier_remarks(attempt),
        commit_convention=convention_for_prompt(run),
        paces_itself=NEXT_PASS in run.source.asides,
    )
