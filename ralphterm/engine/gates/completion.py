"""Step 1: the implementer works, and says whether it is done."""

import re

from ralphterm.agents.markers import BLOCKED, COMPLETED, NEXT_PASS
from ralphterm.engine.context import Attempt
from ralphterm.engine.custody.nested import nested_failure, nested_fingerprint
from ralphterm.engine.failure import GateFailed
from ralphterm.engine.gates.leaks import require_no_new_secret
from ralphterm.records.work import Reply
from ralphterm.text import listing, one_line
from ralphterm.threads import blocking

IMPLEMENTER = "implementer"
_GENERATED = re.compile(
    r"(^|/)(__pycache__|\.\w*_?cache|\.hypothesis|\.coverage|\.DS_Store|node_modules|\.?venv|target|dist)(/|$)"
    r"|\.(py[co]|o|class|egg-info/)$"
)
_CONFLICT_MARKER = re.compile(rb"^(<{7}|>{7}) [0-9a-f]{40}", re.M)


async def implement(attempt: Attempt) -> None:
    with attempt.gate("completion") as note:
        if attempt.work.nested_changes:
            await blocking(_require_nested_changes_gone, attempt)
        if attempt.run.settings.verify_only:
            note.status = "skipped"
        else:
            agent, ignored = attempt.run.implementer, attempt.site.snapshots.ignored
            reply = await attempt.ask(
                "implementer",
                agent,
                IMPLEMENTER,
                IMPLEMENTER,
                lambda: _prompt(attempt),
                attempt.run.origin.asides,
            )
            report_new_ignored_files(attempt, ignored)
            _require_completion(attempt, reply)
            if not attempt.needs_commit:
                note.detail = reply.text
        await blocking(_require_conflicts_resolved, attempt)
        await require_no_new_secret(attempt)


def _require_completion(attempt: Attempt, reply: Reply) -> None:
    if reply.marker == BLOCKED:
        raise GateFailed(
            f"the implementer is blocked: {one_line(reply.remark, 500) or 'it gave no reason'}",
            reply.text,
            budget=None,
            blocked=True,
            remedy="Clear the obstacle, or answer it with --note TEXT.",
        )
    if reply.failure:
        raise GateFailed(f"the implementer {reply.failure}", reply.text)
    if reply.marker == COMPLETED or not attempt.needs_gates:
        return
    if not reply.is_custom:
        raise GateFailed(f"the implementer ended without saying {COMPLETED}", reply.text)
    if not attempt.work.progress.changed_files:
        raise GateFailed(f"the implementer changed no file and did not say {COMPLETED}", reply.text)


def report_new_ignored_files(attempt: Attempt, earlier: frozenset[str]) -> None:
    if new := [path for path in attempt.site.snapshots.ignored - earlier if not _GENERATED.search(path)]:
        text = f"New files that git ignores, which validation can see but no commit will hold: {listing(new)}"
        attempt.site.warn(text, attempt.work)
        attempt.work.progress.observations.append(text)


def _require_nested_changes_gone(attempt: Attempt) -> None:
    now, work = nested_fingerprint(attempt.site), attempt.work
    if remaining := [path for path in work.nested_changes if path in now and not path.endswith("/")]:
        raise nested_failure(remaining)
    work.nested_changes = []


def _require_conflicts_resolved(attempt: Attempt) -> None:
    objects, work = attempt.site.objects, attempt.work
    work.conflicted = [
        path
        for path in work.conflicted
        if _CONFLICT_MARKER.search(objects.content(objects.lookup(work.candidate, path)))
    ]
    if work.conflicted:
        raise GateFailed(f"git's conflict markers are still in {listing(work.conflicted)}")


def _prompt(attempt: Attempt) -> str:
    run, work = attempt.run, attempt.work
    return run.prompts.render(
        "implementer.md",
        **attempt.prompt_values(),
        feedback=work.feedback,
        earlier_findings=work.findings if work.feedback and work.feedback.gate != "review" else None,
        changed_files=listing(attempt.changes, 50),
        validation_commands=run.validation_commands,
        reviewed=bool(run.reviewers),
        protected=", ".join(run.settings.protect),
        missing_folders=", ".join(attempt.terms.missing_folders),
        checks=run.checks,
        paces_itself=NEXT_PASS in run.origin.asides,
    )
