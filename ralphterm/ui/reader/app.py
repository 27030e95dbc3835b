"""The plan reader: a code review for plans."""

import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import ClassVar, Literal

from rich.text import Text
from textual import events, on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.geometry import Region
from textual.widgets import OptionList, Static

from ralphterm.errors import RalphtermError, Refusal, from_os_error
from ralphterm.features.plan_review.review import PlanReview
from ralphterm.model import Mode
from ralphterm.plan import edit_steps
from ralphterm.plan.model import Plan
from ralphterm.reports.wording import mode_name
from ralphterm.run.approvals import is_checkpoint
from ralphterm.state.plan import Comment
from ralphterm.text import counted, one_line, printable
from ralphterm.ui.progress import clock
from ralphterm.ui.reader import styles
from ralphterm.ui.reader.dialogs import Action, ApprovalForm, CommentBox, Dialog, Draft, Menu, Prompt
from ralphterm.ui.reader.editor import editor_command, run_editor
from ralphterm.ui.reader.layout import left_and_right, visible, visible_line
from ralphterm.ui.reader.markdown import Document
from ralphterm.ui.reader.plan_view import PlanView
from ralphterm.ui.reader.planner_call import CallPlanner, PlannerCall, PlannerRequest
from ralphterm.ui.reader.verbs import SHORTCUTS, VERBS, VerbBar
from ralphterm.ui.reader.widgets import FullScreenApp, TextView

_FILE_CHANGED = "The file has changed, and is shown as it is now."
_WIDEST_FORM = 88
_POLL_SECONDS = 0.2
_PLANNER_ACTIVITIES = {"submit": "revising", "reject": "planning again", "ask": "answering"}

# How the person closed the reader.
Outcome = Literal["approved", "execute", "cancelled"]


def read_plan(reader: "Reader") -> Outcome:
    """Run the reader, and return how the person closed it. No planner outlives this."""
    try:
        outcome = reader.run()
    finally:
        reader.close_planner()
        box = reader.dialog
        if isinstance(box, CommentBox) and box.unsaved_text:
            print(f"This comment on line {box.line} could not be saved:\n{box.unsaved_text}", file=sys.stderr)
    if outcome is None:
        raise RalphtermError("The reader closed unexpectedly.", "Your comments are saved. Open it again.")
    return outcome


@dataclass
class _Planning:
    """A call of the planner, until the reader has shown its result."""

    call: PlannerCall
    request: PlannerRequest
    started: float = field(default_factory=time.monotonic)
    is_stopping: bool = False
    # Set once the call has ended.
    message: str | None = None


class MessagePanel(TextView):
    """The planner's answer. It has the focus while it is open, and takes the arrows if it must scroll."""

    DEFAULT_CSS = """
    MessagePanel { height: auto; max-height: 55%; max-width: 88; border: round $primary; padding-left: 1; }
    MessagePanel.-beside-dialog { max-height: 20%; }
    """
    BORDER_TITLE = "Message"
    BINDINGS: ClassVar = [Binding("escape,enter", "app.toggle_message")]

    def __init__(self, text: str) -> None:
        self._document = Document(printable(text).strip())
        super().__init__(lambda width: self._document.all_rows(width))
        self.display = self.has_text

    @property
    def has_text(self) -> bool:
        return bool(self._document.text)

    def show(self, text: str) -> None:
        """Replace the message. An empty one closes the panel."""
        self._document = Document(printable(text).strip())
        self.display = self.has_text
        self.reload()
        self.scroll_home(animate=False)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return self.max_scroll_y > 0


class Reader(FullScreenApp[Outcome]):
    """The reader's screen, and what each key does to the plan under review."""

    TITLE = "ralphterm plan review"
    CSS = FullScreenApp.CSS + "#error { padding: 0 1; max-height: 25%; }"
    BINDINGS: ClassVar = [
        *SHORTCUTS,
        Binding("up", "step(-1)"),
        Binding("down", "step(1)"),
        Binding("pageup", "scroll_pages(-1)"),
        Binding("pagedown", "scroll_pages(1)"),
        Binding("wheel_up", "scroll_rows(-3)"),
        Binding("wheel_down", "scroll_rows(3)"),
        Binding("home,ctrl+home", "select_line(1)"),
        Binding("end,ctrl+end", f"select_line({sys.maxsize})"),
        Binding("tab,right", "focus_verb(0)", priority=True),
        Binding("shift+tab,left", f"focus_verb({len(VERBS) - 1})", priority=True),
        Binding("enter", "edit_comment"),
        Binding("delete,backspace", "remove_comment"),
        Binding("escape", "cancel"),
    ]

    def __init__(
        self, plan_review: PlanReview, call_planner: CallPlanner, message: str = "", line: int = 1
    ) -> None:
        super().__init__()
        self._review = plan_review
        self._call_planner = call_planner
        self._planning: _Planning | None = None
        self._view = PlanView(plan_review.text, line)
        self._message = MessagePanel(message)
        self._planner_bar = Static(classes="bar")
        self._verbs = VerbBar()
        self._title_bar = Static(classes="bar")
        self._status_bar = Static(classes="bar")
        self._error_bar = Static(id="error")
        self.dialog: Dialog | None = None
        self._drafts: defaultdict[str, Draft] = defaultdict(Draft)
        self._round = 1
        self._plan_mode: Mode | None = None
        # An error is shown until the next key, and a problem with the plan until that is mended.
        self._error = ""
        self._plan_problem = ""

    def compose(self) -> ComposeResult:
        yield from (
            self._title_bar,
            self._view,
            self._message,
            self._error_bar,
            self._planner_bar,
            self._status_bar,
            self._verbs,
        )

    def on_mount(self) -> None:
        self.screen.screen_layout_refresh_signal.subscribe(self, lambda _: self._place_dialog())
        # Through the queue of messages, so that it never comes in the middle of a key press.
        self._poll_timer = self.set_interval(_POLL_SECONDS, lambda: self.call_later(self._poll), pause=True)
        self.action_focus_plan()
        with self._updating_screen():
            self._load_review()

    def on_resize(self, event: events.Resize) -> None:
        self._update_title_bar(event.size.width)

    def on_ready(self) -> None:
        # After the first paint, since parsing is slow for a large plan.
        self._check_plan()
        self._update_screen()

    # Input

    async def handle_key_press(self, key: str, text: str = "") -> None:
        with self._updating_screen():
            await super().handle_key_press(key, text)
            self._save_dialog()

    async def type_text(self, text: str) -> None:
        if not self.dialog and text.strip():
            await self._open_comment(None)
        if self.dialog:
            self.dialog.type_text(text)

    async def on_mouse_down(self, event: events.MouseDown) -> None:
        """Select the line or do the verb that was clicked, even if a dialog is open."""
        if event.button != 1 or (self.dialog and self.dialog.box.region.contains(*event.screen_offset)):
            return
        target = self._view.screen.get_style_at(*event.screen_offset).meta
        with self._updating_screen():
            if "verb" in target:
                await self.action_verb(target["verb"])
            elif "line" in target and not (self.dialog and target["line"] == self._view.line):
                await self.action_verb(f"select_line({target['line']})")

    @on(OptionList.OptionSelected)
    async def _choose_from_menu(self) -> None:
        if isinstance(self.dialog, Menu):
            await self.handle_key_press("enter")

    # Moving

    def action_focus_plan(self) -> None:
        self._view.screen.set_focus(self._message if self._message.display else self._view)

    def action_focus_verb(self, index: int) -> None:
        self._verbs.highlighted = index
        self.screen.set_focus(self._verbs)

    def action_step(self, direction: int) -> None:
        if not self._view.step(direction) and direction > 0:
            self.action_focus_verb(0)

    def action_scroll_pages(self, pages: int) -> None:
        self.action_scroll_rows(pages * max(self._view.size.height - 1, 1))

    def action_scroll_rows(self, rows: int) -> None:
        self.action_focus_plan()
        self._view.scroll_rows(rows)

    def action_select_line(self, line: int) -> None:
        self.action_focus_plan()
        self._view.select(line)

    def action_jump_to_change(self, direction: int) -> None:
        if self._round == 1:
            raise Refusal("The plan has not been revised yet, so no lines are marked as changed.")
        lines = sorted(self._view.changed_lines, reverse=direction < 0)
        if not lines:
            raise Refusal("No lines changed since the last round.")
        ahead = (line for line in lines if (line - self._view.line) * direction > 0)
        self._view.select(next(ahead, lines[0]))

    def action_toggle_message(self) -> None:
        self._message.display = self._message.has_text and not self._message.display
        self.action_focus_plan()

    # Comments

    async def action_edit_comment(self) -> None:
        on_line = self._view.comments_on(self._view.line)
        await self._open_comment(self._view.selected_comment or next(iter(on_line), None))

    def action_remove_comment(self) -> None:
        if comment := self._view.selected_comment:
            self._review.edit_comment(comment.id, "")
            self._view.comments = self._review.comments()
            # Back to the line, so that a second press does not remove the next comment.
            self._view.select(comment.line)

    async def action_leave_comment(self, key: str) -> None:
        """Close the comment box, and pass the key on to the plan."""
        await self.action_close_dialog()
        await super().handle_key_press(key)

    async def _open_comment(self, comment: Comment | None) -> None:
        await self._open_dialog(CommentBox(self._review, self._view.line, comment))

    # Verbs

    async def action_verb(self, action: str) -> None:
        """Close whatever is open, and then run the action."""
        await self.action_close_dialog()
        self.action_focus_plan()
        await self.run_action(action)

    def action_submit(self) -> None:
        self._require_no_planner()
        self._view.comments = self._review.comments()
        if not self._view.comments:
            raise Refusal("There are no comments to submit.", "Type on a line to add one.")
        self._start_planner(PlannerRequest("submit"))

    def action_cancel(self) -> None:
        # An Esc too many must not throw the planner's work away.
        if self._planning and not self._planning.is_stopping:
            self._require_no_planner()
        self._leave()

    def action_interrupt(self) -> None:
        """Stop the planner if it is working, and otherwise close the reader."""
        planning = self._planning
        if planning and planning.message is None and not planning.is_stopping:
            planning.is_stopping = True
            planning.call.stop()
        else:
            self._leave()

    def _leave(self) -> None:
        # First, so that the person can leave even if nothing can be saved.
        self.exit("cancelled")
        self._save_dialog()
        self._review.cancel()

    async def action_ask(self) -> None:
        await self._prompt_for_planner("ask", "Ask the planner", "asks", "question")

    async def action_reject(self) -> None:
        await self._prompt_for_planner(
            "reject", "Reject the plan: why?", "rejects it and plans again", "reason"
        )

    async def _prompt_for_planner(
        self, verb: Literal["ask", "reject"], title: str, effect: str, noun: str
    ) -> None:
        async def send(text: str) -> None:
            if not text:
                raise Refusal(f"The planner needs a {noun}.", "Type one, or go back with Esc.")
            await self.action_close_dialog()
            self._start_planner(PlannerRequest(verb, text))

        self._require_no_planner()
        await self._open_dialog(Prompt(title, effect, self._drafts[verb], send))

    async def action_open_approval(self, starts_run: bool) -> None:
        self._require_no_planner()
        if self._reload():
            self._error = _FILE_CHANGED
        plan, comment_count = self._review.parsed(), len(self._view.comments)
        form = ApprovalForm(plan, starts_run, self._review.edits, comment_count, self._drafts["note"])
        await self._open_dialog(form)

    async def action_approve(self) -> None:
        form = self.dialog
        assert isinstance(form, ApprovalForm)
        # What is approved must be what was on screen.
        if self._reload():
            form.show_reading(self._review.parsed())
            raise Refusal(_FILE_CHANGED, "Enter approves this version.")
        if len(self._view.comments) > form.comment_count:
            await self.action_open_approval(form.starts_run)
            raise Refusal("A comment was added from elsewhere.", "Choose whether to pass it on or drop it.")
        self._review.approve(
            edits=form.edits.value,
            comments=form.comments.value if form.comment_count else None,
            note=form.note.text.strip() or None,
            context=form.context.value,
        )
        self.exit("execute" if form.starts_run else "approved")

    def action_open_editor(self) -> None:
        self._require_no_planner()
        command = editor_command()
        self._review.require_no_run()
        if not self._review.path.exists():
            self._review.reload()
        with nullcontext() if self.is_headless else self.suspend():
            failure = run_editor(command, self._review.path)
        if not self._review.path.exists():
            self._error = "The file was gone, so the plan is restored as it was shown."
        self._reload()
        if failure:
            raise failure

    async def action_open_step_menu(self) -> None:
        self._require_no_planner()
        line = self._view.line
        step = edit_steps.step_text(self._review.text, line)
        actions: dict[str, Action] = {}
        if step is not None:
            actions["Edit this step"] = lambda: self._prompt_for_step(
                "Edit a step", edit_steps.edit_step, step
            )
        actions["Add a step"] = lambda: self._prompt_for_step("Add a step", edit_steps.add_step, "")
        if step is not None:
            actions["Drop this step"] = lambda: self._edit_plan(lambda plan: edit_steps.drop_step(plan, line))
        actions["Checkpoint: hold the run before this task"] = lambda: self._edit_plan(
            lambda plan: edit_steps.mark_checkpoint(plan, line)
        )
        await self._open_dialog(Menu(f"Line {line}", actions))

    async def _prompt_for_step(self, title: str, edit: Callable[[Plan, int, str], str], old: str) -> None:
        key = f"{title}: {old}"

        async def send(text: str) -> None:
            if old and text == old:
                # Saving the same words would open a ticked step again.
                await self.action_close_dialog()
            else:
                await self._edit_plan(lambda plan: edit(plan, self._view.line, text))
            del self._drafts[key]

        await self._open_dialog(Prompt(title, "saves it", self._drafts.setdefault(key, Draft(old)), send))

    async def _edit_plan(self, edit: Callable[[Plan], str]) -> None:
        """Apply the edit and close its dialog. If the edit is refused, the dialog stays open."""
        try:
            self._review.change(edit)
            await self.action_close_dialog()
        finally:
            # A refusal may be due to a newer file, in which the dialog's line means something else.
            if self._review.text != self._view.document.text:
                await self.action_close_dialog()
                self._load_review()
                self._check_plan()

    # The planner

    def close_planner(self) -> None:
        """Stop the planner if it is working, and wait for that."""
        if self._planning:
            self._planning.call.close()
            self._planning = None

    def _start_planner(self, request: PlannerRequest) -> None:
        self._planning = _Planning(self._call_planner(request), request)
        self._message.display = False
        self.action_focus_plan()
        self._poll_timer.resume()

    def _require_no_planner(self) -> None:
        """Refuse what would change or approve a text that the planner may be about to replace."""
        if not self._planning:
            return
        if self._planning.message is None:
            raise Refusal("The planner is still working.", "Wait for it, or stop it with ^C.")
        self._take_result()
        raise Refusal("The planner has just ended.", "Read its result first.")

    def _poll(self) -> None:
        planning = self._planning
        if not planning or self.return_code is not None:
            return
        if planning.message is None:
            planning.message = planning.call.poll()
            if (
                planning.message is not None
                and not planning.is_stopping
                and self._review.settings.notify.terminal
            ):
                self.bell()
        if planning.message is None or self.dialog:
            self._update_planner_bar()
            return
        with self._updating_screen():
            self._take_result()

    def _take_result(self) -> None:
        """Show what the planner has done, if it has ended. An open comment keeps its line until it closes."""
        planning = self._planning
        if not planning or planning.message is None or self.dialog:
            return
        self._poll_timer.pause()
        self.close_planner()
        if planning.call.has_succeeded:
            self._drafts.pop(planning.request.verb, None)
        self._message.show(planning.message)
        self.action_focus_plan()
        self._review.reload()
        self._load_review()
        self._check_plan()

    # Dialogs

    async def _open_dialog(self, dialog: Dialog) -> None:
        await self.action_close_dialog()
        self.action_select_line(self._view.line)
        self.dialog = dialog
        await self.push_screen(dialog)
        dialog.focus_next()
        dialog.screen_layout_refresh_signal.subscribe(self, lambda _: self._place_dialog())

    async def action_close_dialog(self) -> None:
        """Close the open dialog, if any. If its text cannot be saved, it stays open."""
        if self.dialog:
            self._save_dialog()
            self.dialog = None
            await self.pop_screen()
            self._place_dialog()

    def _save_dialog(self) -> None:
        if self.dialog:
            self.dialog.save()
            self._view.comments = self._review.comments()

    def _place_dialog(self) -> None:
        """Put the form at the bottom of the plan, and any other dialog under the selected line."""
        view, dialog = self._view, self.dialog
        height = dialog.box.outer_size.height if dialog else 0
        is_form = isinstance(dialog, ApprovalForm)
        view.hidden_comment = dialog.comment_id if isinstance(dialog, CommentBox) else None
        self._message.set_class(dialog is not None, "-beside-dialog")
        view.gap = 0 if is_form else height
        view.styles.padding = (0, 0, height if is_form else 0, 0)
        region = view.redraw()
        if is_form:
            region = Region(
                0, max(view.region.bottom - height, 0), min(view.region.width, _WIDEST_FORM), height
            )
        if dialog:
            dialog.place(region, max_height=max(view.region.height - 1, 3))

    # Reading the plan and its state

    def _reload(self) -> bool:
        """Read the file again. Return whether it differs from what was shown."""
        self._review.reload()
        has_changed = self._review.text != self._view.document.text
        self._load_review()
        if has_changed:
            self._check_plan()
        return has_changed

    def _load_review(self) -> None:
        self._view.set_text(self._review.text)
        self._view.comments = self._review.comments()
        self._view.changed_lines = set(self._review.changed_lines())
        self._round = self._review.round

    def _check_plan(self) -> None:
        """Find the plan's mode and inferred checkpoints, or the problem that would keep it from running."""
        try:
            tasks = self._review.parsed().tasks
            self._view.inferred_checkpoints = {
                task.line: is_checkpoint(task, self._review.settings)
                for task in tasks
                if task.pending and task.checkpoint and not task.is_marked
            }
            self._plan_mode = self._review.mode()
            self._plan_problem = ""
        except (RalphtermError, OSError) as error:
            self._view.inferred_checkpoints = {}
            self._plan_mode = None
            self._plan_problem = _describe(error)

    # The bars

    @contextmanager
    def _updating_screen(self) -> Iterator[None]:
        """Update the screen after the block, and show the error if it raised an expected one."""
        self._error = ""
        try:
            yield
        except (RalphtermError, OSError) as error:
            self._error = _describe(error)
        self._update_screen()

    def _update_title_bar(self, width: int) -> None:
        view = self._view
        name = Text(f" {visible_line(self._review.name)}", styles.STRONG)
        facts = Text()
        if self._round > 1:
            changed = counted(len(view.changed_lines), "line")
            facts.append(f"round {self._round} · {changed} changed  ", styles.CHANGED)
        facts.append(f"{view.line}/{view.document.line_count}", styles.FAINT)
        if self._plan_mode:
            facts.append("  mode ", styles.FAINT)
            explained = mode_name(self._plan_mode)
            has_room = name.cell_len + facts.cell_len + len(explained) + 2 <= width
            facts.append(explained if has_room else self._plan_mode, styles.ACCENT)
        self._title_bar.update(left_and_right(name, facts + " "), layout=False)

    def _update_screen(self) -> None:
        view = self._view
        self._update_title_bar(self.size.width)

        error = Text(visible(self._error or self._plan_problem), styles.PROBLEM)
        self._error_bar.display = bool(error)
        self._error_bar.update(error, layout=bool(error))

        count = (
            f" {counted(len(view.comments), 'comment')}  ",
            styles.COMMENT if view.comments else styles.FAINT,
        )
        self._status_bar.update(Text.assemble((" REVIEW ", styles.BADGE), count, self._hint()), layout=False)
        self._update_planner_bar()
        self._place_dialog()

    def _update_planner_bar(self) -> None:
        planning = self._planning
        self._planner_bar.display = planning is not None
        if not planning:
            return
        if planning.message is not None:
            state = "has ended · close this comment to see its result"
        elif planning.is_stopping:
            state = "stopping · ^C again closes the reader"
        else:
            elapsed = clock(time.monotonic() - planning.started)
            state = f"{_PLANNER_ACTIVITIES[planning.request.verb]}, {elapsed} · ^C stops it"
        progress = (f"  {one_line(planning.call.progress)}", styles.FAINT)
        self._planner_bar.update(
            Text.assemble((" PLANNER ", styles.CHOSEN), f" {state}", progress), layout=False
        )

    def _hint(self) -> str:
        view = self._view
        if self.dialog:
            return self.dialog.hint
        if self.focused is self._verbs:
            return "←→ choose · Enter does it · ↑ back to the plan"
        if self._message.display:
            return "Esc closes the message · ^O brings it back"
        if self._planning:
            return "You can read on, and type comments for the next round"
        if self._plan_problem:
            return "^G opens the plan in your editor, to fix it"
        if view.selected_comment:
            return "Enter edits this comment · Delete removes it"
        if view.comments_on(view.line):
            return "Enter edits the comment · type to add another"
        if view.comments:
            return "^R sends your comments to the planner"
        if view.changed_lines:
            return "^N and ^P jump between the changed lines"
        return "Type to comment on this line · Tab goes to the verbs"


def _describe(error: RalphtermError | OSError) -> str:
    failure = from_os_error(error) if isinstance(error, OSError) else error
    return f"{failure.cause} {failure.remedy}".strip()
