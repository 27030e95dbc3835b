"""Which key does what in the reader."""

from collections.abc import Callable
from typing import NamedTuple

from ralphterm.ui.reader.dialogs import CommentBox
from ralphterm.ui.reader.review import Review


class Verb(NamedTuple):
    key: str
    label: str
    act: Callable[[Review], None]


VERBS = (
    Verb("ctrl+r", "Submit review", Review.submit),
    Verb("ctrl+a", "Approve", lambda review: review.open_approval(runs=False)),
    Verb("ctrl+e", "Execute", lambda review: review.open_approval(runs=True)),
    Verb("escape", "Cancel", Review.cancel),
    Verb("ctrl+g", "Editor", Review.open_editor),
    Verb("ctrl+t", "Step", Review.open_step_menu),
    Verb("ctrl+k", "Ask", Review.ask),
    Verb("ctrl+x", "Reject", Review.reject),
)
# These work whatever is open.
CHORDS: dict[str, Callable[[Review], None]] = {
    **{verb.key: verb.act for verb in VERBS if verb.key != "escape"},
    "ctrl+n": lambda review: review.jump_to_change(1),
    "ctrl+p": lambda review: review.jump_to_change(-1),
    "ctrl+o": Review.toggle_message,
}
QUIT_KEYS = ("ctrl+c", "ctrl+q")
_LEAVE_A_COMMENT = ("up", "down", "pageup", "pagedown", "tab", "shift+tab")


def press(review: Review, key: str) -> None:
    if key in QUIT_KEYS:
        # First, so that a store that cannot be written never traps the person.
        review.abandon()
        review.leave_dialog()
        review.cancel()
    elif key in CHORDS:
        _act(review, CHORDS[key])
    elif review.dialog:
        _press_in_dialog(review, key)
    elif review.verb is not None:
        _press_on_verb(review, review.verb, key)
    elif not review.message.press(key):
        _press_on_page(review, key)


def type_text(review: Review, text: str) -> None:
    if not review.dialog and text.strip():
        review.open_comment()
    if review.dialog:
        review.dialog.type(text)
        review.read_comments()


def click(review: Review, target: dict[str, int]) -> None:
    if "verb" in target:
        _act(review, VERBS[target["verb"]].act)
    elif "line" in target and not (review.dialog and target["line"] == review.page.line):
        _act(review, lambda review: review.page.select(target["line"]))


def _act(review: Review, action: Callable[[Review], None]) -> None:
    review.leave_dialog()
    review.verb = None
    action(review)


def _press_in_dialog(review: Review, key: str) -> None:
    if key == "enter":
        review.confirm_dialog()
    elif key == "escape":
        review.leave_dialog()
    elif key in _LEAVE_A_COMMENT and isinstance(review.dialog, CommentBox):
        review.leave_dialog()
        _press_on_page(review, key)
    elif review.dialog:
        review.dialog.press(key)
        review.read_comments()


def _press_on_verb(review: Review, index: int, key: str) -> None:
    match key:
        case "enter":
            _act(review, VERBS[index].act)
        case "right" | "tab":
            review.verb = (index + 1) % len(VERBS)
        case "left" | "shift+tab":
            review.verb = (index - 1) % len(VERBS)
        case "up" | "escape":
            review.verb = None
        case "pageup" | "home":
            review.verb = None
            _press_on_page(review, key)


def _press_on_page(review: Review, key: str) -> None:
    page = review.page
    match key:
        case "up":
            page.step(-1)
        case "down":
            review.verb = None if page.step(1) else 0
        case "pageup" | "pagedown":
            page.turn(1 if key == "pagedown" else -1)
        case "wheel_up" | "wheel_down":
            page.scroll(3 if key == "wheel_down" else -3)
        case "home" | "ctrl+home":
            page.select(1)
        case "end" | "ctrl+end":
            page.select(page.document.last)
        case "tab" | "right":
            review.verb = 0
        case "shift+tab" | "left":
            review.verb = len(VERBS) - 1
        case "enter":
            review.open_comment(page.comment or next(iter(page.comments_on(page.line)), None))
        case "delete" | "backspace" if page.comment:
            review.remove_comment(page.comment)
        case "escape":
            review.cancel()
