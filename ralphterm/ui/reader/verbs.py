"""The reader's verbs, their keys, and the bar that shows them."""

from typing import ClassVar, NamedTuple

from rich.columns import Columns
from rich.style import Style
from rich.text import Text
from textual.binding import Binding
from textual.reactive import reactive
from textual.widget import Widget

from ralphterm.ui.reader import styles


class Verb(NamedTuple):
    """A command of the reader, with its key and its label in the bar."""

    key: str
    label: str
    # One of the reader's actions.
    action: str


VERBS = (
    Verb("ctrl+r", "Submit review", "submit"),
    Verb("ctrl+a", "Approve", "open_approval(False)"),
    Verb("ctrl+e", "Execute", "open_approval(True)"),
    Verb("escape", "Cancel", "cancel"),
    Verb("ctrl+g", "Editor", "open_editor"),
    Verb("ctrl+t", "Step", "open_step_menu"),
    Verb("ctrl+k", "Ask", "ask"),
    Verb("ctrl+x", "Reject", "reject"),
)
_SHORTCUT_ACTIONS = {
    **{verb.key: verb.action for verb in VERBS if verb.key != "escape"},
    "ctrl+n": "jump_to_change(1)",
    "ctrl+p": "jump_to_change(-1)",
    "ctrl+o": "toggle_message",
}
# The keys that work whatever is open, and win over those of a text field.
SHORTCUTS = [
    *(Binding(key, f"app.verb('{action}')", priority=True) for key, action in _SHORTCUT_ACTIONS.items()),
    Binding("ctrl+c,ctrl+q", "app.interrupt", priority=True),
]


class VerbBar(Widget, can_focus=True):
    """The verbs with their keys. While it has the focus, one of them is highlighted."""

    DEFAULT_CSS = "VerbBar { height: auto; background: $panel; }"
    BINDINGS: ClassVar = [
        Binding("right,tab", "move(1)", priority=True),
        Binding("left,shift+tab", "move(-1)", priority=True),
        Binding("enter", "choose"),
        Binding("up,escape", "app.focus_plan"),
        Binding("down,delete,backspace", "move(0)"),
    ]
    highlighted = reactive(0)

    def render(self) -> Columns:
        labels = []
        for index, verb in enumerate(VERBS):
            key = "Esc" if verb.key == "escape" else f"^{verb.key[-1].upper()}"
            if self.has_focus and index == self.highlighted:
                label = Text(f"▸{key} {verb.label} ", styles.CHOSEN)
            else:
                label = Text.assemble(" ", (key, styles.ACCENT), f" {verb.label} ")
            label.stylize(Style(meta={"verb": verb.action}))
            labels.append(label)
        return Columns(labels, padding=0)

    def action_move(self, steps: int) -> None:
        self.highlighted = (self.highlighted + steps) % len(VERBS)

    async def action_choose(self) -> None:
        await self.app.run_action(f"verb('{VERBS[self.highlighted].action}')")
