"""The reader's dialogs: the comment box, text prompts, the step menu and the approval form."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import ClassVar, Generic, Literal, TypeVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import HorizontalGroup, VerticalGroup
from textual.content import Content
from textual.geometry import Region
from textual.screen import ModalScreen
from textual.widget import Widget
from textual.widgets import Label, OptionList, RadioButton, RadioSet, TextArea

from ralphterm.features.plan_review.review import PlanReview
from ralphterm.model import EditPolicy
from ralphterm.plan.model import Plan
from ralphterm.state.plan import Comment, StartingContext
from ralphterm.text import counted
from ralphterm.ui.plans import plan_parts
from ralphterm.ui.reader.layout import visible, wrap_indented
from ralphterm.ui.reader.verbs import SHORTCUTS
from ralphterm.ui.reader.widgets import TextView

Value = TypeVar("Value")
Action = Callable[[], Awaitable[None]]
_PLAN_ROWS_BESIDE_FORM = 6
_FEWEST_READING_ROWS = 2
_KEYS_THAT_LEAVE_A_COMMENT = ("up", "down", "pageup", "pagedown", "tab", "shift+tab")


class ReadingView(TextView, can_focus=False):
    """What a run would do with the plan. What may surprise comes before the list of tasks."""

    DEFAULT_CSS = """
    ReadingView { height: auto; border-bottom: solid $panel; border-subtitle-color: $warning; }
    """

    def __init__(self, plan: Plan) -> None:
        super().__init__(self._wrapped)
        self._lines = _lines(plan)

    def show(self, plan: Plan) -> None:
        self._lines = _lines(plan)
        self.reload()
        self.scroll_home(animate=False, immediate=True)

    def reload(self) -> None:
        super().reload()
        self.border_subtitle = "PgDn and PgUp scroll" if self.virtual_size.height > self.size.height else None

    def _wrapped(self, width: int) -> list[Text]:
        return [row for line in self._lines for row in wrap_indented(Text(), Text("    "), line, width)]


def _lines(plan: Plan) -> list[Text]:
    parts = plan_parts(plan, "How it was read")
    lines = [
        *parts.heading,
        *parts.warnings,
        *parts.validation,
        [("Tasks", "bold")],
        *parts.tasks,
        *parts.criteria,
    ]
    return [Text.assemble(*line) for line in lines if line]


@dataclass
class Draft:
    """What was typed into a dialog, kept for when the dialog is opened again."""

    text: str = ""


class TextField(TextArea):
    """A `TextArea` that grows with its text, and leaves Enter to its dialog."""

    DEFAULT_CSS = """
    TextField {
        height: auto;
        max-height: 8;
        padding: 0;
        &:nocolor .text-area--cursor { text-style: reverse; }
    }
    """
    BINDINGS: ClassVar = [
        Binding("ctrl+j,shift+enter,alt+enter", "new_line"),
        Binding("home", "cursor_start"),
        Binding("end", "cursor_end"),
        Binding("ctrl+u", "delete_to_start"),
        Binding("alt+left", "cursor_word_left"),
        Binding("alt+right", "cursor_word_right"),
    ]

    def __init__(self, text: str, placeholder: str = "") -> None:
        super().__init__(visible(text), compact=True, highlight_cursor_line=False, placeholder=placeholder)
        self.cursor_blink = False
        self.match_cursor_bracket = False

    def on_mount(self) -> None:
        self.action_cursor_end()

    def type_text(self, text: str) -> None:
        self.replace(visible(text), *self.selection, maintain_selection_offset=False)

    def action_new_line(self) -> None:
        self.type_text("\n")

    def action_cursor_start(self) -> None:
        self.move_cursor((0, 0))

    def action_cursor_end(self) -> None:
        self.move_cursor(self.document.end)

    def action_delete_to_start(self) -> None:
        self.delete((0, 0), self.cursor_location)


class Dialog(ModalScreen[None]):
    """A titled box over the plan, which takes the keys until it is closed."""

    DEFAULT_CSS = """
    Dialog { background: transparent; }
    Dialog > VerticalGroup { border: round $primary; background: $surface; padding: 0 1; overflow-y: auto; }
    """
    BINDINGS: ClassVar = [
        *SHORTCUTS,
        Binding("enter", "confirm", priority=True),
        Binding("escape", "app.close_dialog"),
    ]
    # What the status bar says while the dialog is open.
    hint: str

    def __init__(self, title: str, *content: Widget) -> None:
        super().__init__()
        self.box = VerticalGroup(*content)
        self.box.border_title = title

    def compose(self) -> ComposeResult:
        yield self.box

    def place(self, region: Region, max_height: int) -> None:
        self.box.styles.offset = region.offset
        self.box.styles.width = region.width
        self.box.styles.max_height = max_height

    def type_text(self, text: str) -> None:
        if isinstance(self.focused, TextField):
            self.focused.type_text(text)

    def save(self) -> None:
        """Keep what has been typed. The reader calls this after every key."""


class CommentBox(Dialog):
    """A comment that is stored at every key, so that not even a closed terminal loses it."""

    DEFAULT_CSS = "CommentBox > VerticalGroup { border: round $warning; }"
    BINDINGS: ClassVar = [
        Binding("enter", "app.close_dialog"),
        *(Binding(key, f"app.leave_comment('{key}')", priority=True) for key in _KEYS_THAT_LEAVE_A_COMMENT),
    ]
    hint = "Enter pins it · ^J new line · an empty one is removed"

    def __init__(self, plan_review: PlanReview, line: int, comment: Comment | None) -> None:
        self._field = TextField(comment.text if comment else "")
        super().__init__(f"Comment on line {line}", self._field)
        self._plan_review = plan_review
        self.line = line
        self.comment_id = comment.id if comment else None
        self._saved = self._field.text.strip()

    @property
    def unsaved_text(self) -> str:
        return "" if self._field.text.strip() == self._saved else self._field.text

    def save(self) -> None:
        text = self._field.text.strip()
        if text == self._saved:
            return
        # Another terminal may have sent or dropped the comment meanwhile.
        known = {comment.id for comment in self._plan_review.comments()}
        if self.comment_id and self.comment_id in known:
            self._plan_review.edit_comment(self.comment_id, text)
        elif text:
            self._plan_review.add_comment(self.line, text)
            added = (each for each in self._plan_review.comments() if each.id not in known)
            self.comment_id = next((each.id for each in added if each.text == text), None)
        self._saved = text


class Prompt(Dialog):
    """Asks for a text, and passes it to `send`."""

    def __init__(self, title: str, effect: str, draft: Draft, send: Callable[[str], Awaitable[None]]) -> None:
        self._field = TextField(draft.text)
        super().__init__(title, self._field)
        self.hint = f"Enter {effect} · Esc goes back"
        self._draft = draft
        self._send = send

    def save(self) -> None:
        self._draft.text = self._field.text

    async def action_confirm(self) -> None:
        await self._send(self._field.text.strip())


class Menu(Dialog):
    """A list of actions to choose one from."""

    hint = "↑↓ or a first letter, then Enter · Esc goes back"

    def __init__(self, title: str, actions: dict[str, Action]) -> None:
        self._list = OptionList(*actions, markup=False, compact=True)
        super().__init__(title, self._list)
        self._actions = actions

    def type_text(self, text: str) -> None:
        # A letter only moves, so that a comment typed here by mistake cannot drop a step.
        initials = [label[0].lower() for label in self._actions]
        if text.lower() in initials:
            self._list.highlighted = initials.index(text.lower())

    async def action_confirm(self) -> None:
        await list(self._actions.values())[self._list.highlighted or 0]()


class _Radio(RadioButton):
    """A radio button that shows its state with a mark. Textual's own shows it only by colour."""

    def render(self) -> Content:
        return Content.assemble("(•) " if self.value else "( ) ", self.label)


class Choice(RadioSet, Generic[Value], inherit_bindings=False):
    """A row of the approval form, with two options."""

    BINDINGS: ClassVar = [Binding("left,right,space", "switch")]

    def __init__(self, labels: dict[Value, str], default: Value) -> None:
        super().__init__(*(_Radio(label, value == default) for value, label in labels.items()), compact=True)
        self._values = list(labels)

    @property
    def value(self) -> Value:
        return self._values[self.pressed_index]

    async def action_switch(self) -> None:
        other = self.children[1 - self.pressed_index]
        await other.run_action("toggle_button")
        # The set learns of the change by a message, which must arrive before the next key.
        await other.wait_for_refresh()
        await self.wait_for_refresh()


class ApprovalForm(Dialog):
    """How the plan was read, the choices that go with its approval, and a note for the implementer."""

    DEFAULT_CSS = """
    ApprovalForm {
        HorizontalGroup { border-left: blank; }
        HorizontalGroup:focus-within { border-left: outer $primary; }
        Label { width: 13; }
        Choice { layout: horizontal; }
        Choice > RadioButton { width: auto; margin-right: 1; }
        Choice > RadioButton.-on { color: $primary; text-style: bold; }
        Choice, TextField { margin-left: 1; }
        TextField { max-height: 3; }
        &.-narrow Choice, &.-very-narrow Choice { layout: vertical; }
        &.-very-narrow HorizontalGroup { layout: vertical; }
    }
    """
    HORIZONTAL_BREAKPOINTS = [(0, "-very-narrow"), (56, "-narrow"), (76, "-wide")]  # noqa: RUF012
    BINDINGS: ClassVar = [
        Binding("up", "app.focus_previous", priority=True),
        Binding("down", "app.focus_next", priority=True),
        Binding("pageup,wheel_up", "scroll_reading(-1)", priority=True),
        Binding("pagedown,wheel_down", "scroll_reading(1)", priority=True),
        Binding("enter", "app.approve"),
    ]

    def __init__(
        self, plan: Plan, starts_run: bool, edits: EditPolicy, comment_count: int, note: Draft
    ) -> None:
        self._reading = ReadingView(plan)
        self.comments = Choice[Literal["notes", "drop"]](
            {"notes": "pass as notes", "drop": "drop, approve the original"}, "notes"
        )
        self.edits = Choice[EditPolicy]({"auto": "auto-accept", "review": "review each task's edits"}, edits)
        self.context = Choice[StartingContext](
            {"clean": "starts clean", "planning": "gets the planning exchange"}, "clean"
        )
        self.note = TextField(note.text, "type to add one")
        rows = [
            HorizontalGroup(Label("Edits"), self.edits),
            HorizontalGroup(Label("Implementer"), self.context),
            HorizontalGroup(Label("Note"), self.note),
        ]
        if comment_count:
            rows.insert(0, HorizontalGroup(Label(counted(comment_count, "comment")), self.comments))
        super().__init__("Approve and start the run" if starts_run else "Approve", self._reading, *rows)
        self.hint = f"↑↓ row · ←→ choose · Enter {'executes' if starts_run else 'approves'} · Esc goes back"
        self.starts_run = starts_run
        self.comment_count = comment_count
        self._draft = note

    def show_reading(self, plan: Plan) -> None:
        self._reading.show(plan)

    def place(self, region: Region, max_height: int) -> None:
        super().place(region, max_height)
        choices = sum(row.outer_size.height for row in self.box.children if row is not self._reading)
        # The choices come first, and then some lines of the plan.
        room = max_height - self.box.gutter.height - choices - _PLAN_ROWS_BESIDE_FORM
        self._reading.styles.max_height = max(room, _FEWEST_READING_ROWS)

    def action_scroll_reading(self, pages: int) -> None:
        self._reading.action_scroll_pages(pages)

    def type_text(self, text: str) -> None:
        self.set_focus(self.note)
        self.note.type_text(text)

    def save(self) -> None:
        self._draft.text = self.note.text
