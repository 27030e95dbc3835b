"""A plan under review: its comments, steps and approval. The reader and the plain commands share it."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Literal

from ralphterm.config import Settings
from ralphterm.errors import Ask, Refusal
from ralphterm.files import shown, write_user_file
from ralphterm.git.checkout import Checkout
from ralphterm.model import EditPolicy, Mode
from ralphterm.plan.compare import changed_lines, fingerprint, follow_lines, lines_of
from ralphterm.plan.edit_steps import edited_task
from ralphterm.plan.load import read_text
from ralphterm.plan.matching import task_finder
from ralphterm.plan.model import Plan
from ralphterm.plan.parse import parse_plan
from ralphterm.plan.ticks import open_all_boxes
from ralphterm.run.approvals import PendingApprovals, is_approved, why_held
from ralphterm.state.holds import checkout_states
from ralphterm.state.plan import Approval, Comment, PlanState, StartingContext
from ralphterm.state.plan_store import mode_of, set_edit_policy
from ralphterm.state.step_edits import StepEdit, StepEdits
from ralphterm.state.store import Store

Status = Literal["pending", "approved", "not-implemented"]
_REMEDY = "Guide its agents with `ralphterm say`, add a task to the plan, or wait for the run to end."


class PlanReview(PendingApprovals):
    """A plan's text as a person was shown it, and what they can do with it."""

    def __init__(self, caller: Checkout, path: Path, settings: Settings) -> None:
        self.path = Path(os.path.realpath(path))
        name = shown(self.path, caller.root)
        self._store = Store.of(caller, caller.root)
        self.text = read_text(self.path, name)
        # The text that the person was first shown.
        self._first_text = self.text
        self._parse = lru_cache(maxsize=1)(parse_plan)
        super().__init__(caller, name, settings)

    def reload(self) -> None:
        """Read the file again. If it was deleted, write it back as it was last shown."""
        self._require_not_moved()
        if not self.path.exists():
            write_user_file(self.path, self.text.encode(), self._store.opened().scratch, 0o644)
        self.text = read_text(self.path, self.name)

    def parsed(self) -> Plan:
        return self._parse(self.text, self.settings.tasks_by, self.name)

    @property
    def status(self) -> Status:
        state = self.plan_store.read()
        if is_approved(state, self.text) and not state.doubted_commands:
            return "approved"
        return "not-implemented" if state.was_cancelled else "pending"

    @property
    def edits(self) -> EditPolicy:
        return self.plan_store.read().edits or self.settings.edits

    def mode(self) -> Mode:
        if self.is_asked(("plan", "")) and self.status != "approved":
            return "Plan"
        reason = why_held(self.settings, self.plan_store.read(), self.text, self.parsed(), set())
        return mode_of(bool(reason), self.edits)

    @property
    def round(self) -> int:
        """The number of this version of the plan. Each revision by the planner adds one."""
        return len(self.plan_store.read().versions) + 1

    def changed_lines(self) -> list[int]:
        """Return the numbers of the lines that differ from the round before."""
        versions = self.plan_store.read().versions
        return changed_lines(versions[-1], self.text) if versions else []

    def comments(self) -> list[Comment]:
        """Return the pending comments, on the lines that they are at now."""
        return self._comments_at_current_lines(self.plan_store.read())

    def add_comment(self, line: int, text: str) -> None:
        if not 1 <= line <= len(lines_of(self.text)):
            raise Refusal(
                f"{self.name} has no line {line}.", f"Give a line from 1 to {len(lines_of(self.text))}."
            )
        if not text.strip():
            raise Refusal("The comment has no text.", "Say what should change.")
        with self._editing_comments() as state:
            state.comments.append(Comment(line=line, text=text, about=lines_of(self.text)[line - 1].strip()))

    def edit_comment(self, comment_id: str, text: str) -> None:
        """Replace a comment's text, or remove the comment if the text is empty."""
        with self._editing_comments() as state:
            edited = [
                each.model_copy(update={"text": text}) if each.id == comment_id else each
                for each in state.comments
            ]
            state.comments = [each for each in edited if each.text.strip()]

    def remove_sent_comments(self, sent: list[Comment]) -> None:
        """Remove the comments that the planner has answered. One that was reworded meanwhile stays."""
        answered = {(comment.id, comment.text) for comment in sent}
        with self._editing_comments() as state:
            state.comments = [each for each in state.comments if (each.id, each.text) not in answered]

    def change(self, edit: Callable[[Plan], str]) -> None:
        """Apply one of the edits in `plan.steps`, unless its task has started or the result cannot run."""
        shown_text = self.text
        # A run ticks the plan in a transaction too, so neither write is lost.
        with self._store.opened().transaction():
            self.reload()
            if open_all_boxes(self.text) != open_all_boxes(shown_text):
                raise Refusal(
                    f"{self.name} was changed meanwhile, so its lines may have moved.",
                    "Read it again, and repeat the edit.",
                )
            edited = parse_plan(edit(self.parsed()), self.settings.tasks_by, self.name)
            pass_edit_to_runs(self.caller, self.name, self.parsed(), edited)
            self._write(edited.text)
        self.signal_runs()

    def replace_text(self, text: str) -> None:
        self.require_no_run()
        self._write(text)

    def _write(self, text: str) -> None:
        write_user_file(self.path, text.encode(), self._store.opened().scratch)
        self.text = text

    def running_run_id(self) -> str | None:
        """Return the id of a run of this plan that has not ended, if there is one."""
        marks = (state.mark for state in checkout_states(self.caller) if state.is_running)
        return next((mark.run_id for mark in marks if mark and mark.plan == self.name), None)

    def require_no_run(self) -> None:
        if run_id := self.running_run_id():
            raise Refusal(
                f"Run {run_id} of this plan has not ended, and would not follow the change.",
                "Wait for it, or hold it with `ralphterm pause`.",
            )

    def approve(
        self,
        edits: EditPolicy | None = None,
        comments: Literal["notes", "drop"] | None = None,
        note: str | None = None,
        context: StartingContext = "clean",
    ) -> None:
        """Approve the plan's present wording. `comments` says what becomes of pending comments."""
        self.reload()
        self.parsed()
        pending = self.comments()
        if pending and not comments:
            raise Refusal(
                f"{self.name} has comments that no planner has seen ({len(pending)}).",
                "Pass them to the implementer with --comments notes, drop them with --comments drop, "
                "or use `plan revise`.",
            )
        if edits:
            # First, so that a plan is never approved under a policy that was not chosen.
            set_edit_policy(self.plan_store, edits)
        notes = [self.quoted(comment) for comment in pending if comments == "notes"]
        if note:
            notes.append(note)
        wording = fingerprint(self.text)
        with self.plan_store.editing() as state:
            earlier = state.approval.notes if state.approval else []
            state.approval = Approval(
                wording=wording,
                notes=list(dict.fromkeys([*earlier, *notes])),
                context=context,
                edited_by_person=wording != (state.planners_wording or fingerprint(self._first_text)),
            )
            state.comments, state.commented_text = [], ""
            state.is_draft = state.was_cancelled = False
            if state.doubted_commands:
                state.approved_commands.append(state.doubted_commands)
                state.doubted_commands = None
            state.is_known = True
        self.note_answer(("plan", ""))

    def is_asked(self, ask: Ask) -> bool:
        """Return whether a held run of the plan waits for this answer."""
        holds = (state.holds.plans.get(self.name) for state in checkout_states(self.caller))
        return any(ask in hold.asks for hold in holds if hold)

    def cancel(self) -> None:
        """Mark the plan as not to be implemented, unless it is approved."""
        if self.status != "approved":
            with self.plan_store.editing() as state:
                state.was_cancelled = True

    def quoted(self, comment: Comment) -> str:
        """Return the comment with the line that it is about, for a prompt."""
        now = lines_of(self.text)[comment.line - 1].strip()
        if comment.about and fingerprint(comment.about) != fingerprint(now):
            return f'On a line that read "{comment.about}", since changed or removed: {comment.text}'
        return f'On line {comment.line}, "{now}": {comment.text}'

    def _require_not_moved(self) -> None:
        """Refuse if `plan move` has taken the plan since it was read. The old path has none of its gates."""
        if not self.path.exists() and (new := self.plan_store.moved_to()):
            raise Refusal(f"{self.name} was moved to {new} meanwhile.", "Start again with the new path.")

    def _comments_at_current_lines(self, state: PlanState) -> list[Comment]:
        moved = {}
        if state.comments and state.commented_text != self.text:
            moved = follow_lines(state.commented_text, self.text)
        followed = [
            comment.model_copy(update={"line": moved.get(comment.line, comment.line)})
            for comment in state.comments
        ]
        return sorted(followed, key=lambda comment: comment.line)

    @contextmanager
    def _editing_comments(self) -> Iterator[PlanState]:
        self._require_not_moved()
        with self.plan_store.editing() as state:
            state.comments, state.commented_text = self._comments_at_current_lines(state), self.text
            yield state


def pass_edit_to_runs(caller: Checkout, name: str, before: Plan, after: Plan) -> None:
    """Store the edit for each run, or refuse it if one has started that task. Call it in a transaction."""
    own_key = Store.of(caller, caller.root).key
    runs = {
        state.mark.run_id: StepEdits(state.store, state.mark.run_id)
        for state in checkout_states(caller)
        if state.mark and state.is_running and state.mark.plan == name
        # A run that was started in another checkout has that one's file.
        if state.mark.roots[0] == str(caller.root) or state.store.key == own_key
    }
    # Where each box is a task, a new box is an added task, which runs find for themselves.
    if not runs or before.text == after.text or len(after.tasks) > len(before.tasks):
        return
    if not (edited := edited_task(before, after.text)):
        raise Refusal(
            "That line is in no task, so the run that is going on would not follow the change.", _REMEDY
        )
    task, new_lines = edited
    find = task_finder(before)
    for run_id, edits in runs.items():
        if not task.needs_agent or any(
            find(each.key, each.title, each.text) is task for each in edits.started()
        ):
            state = "has started" if task.needs_agent else "needs no agent any more"
            raise Refusal(f"Task {task.id} {state}, so run {run_id} would not follow the change.", _REMEDY)
        edits.add(StepEdit(task_id=task.id, title=task.title, text=task.text, new_lines=new_lines))
