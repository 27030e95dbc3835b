import pytest

from ralphterm.agents.screen import EmulatedScreen

DIALOG = (
    "Gone\x1b[2J\x1b[H\x1b]0;A title\x07────\r\n\x1b[2G\x1b[1mTrust\x1b[8Gthis\x1b[13Gcafé?\x1b[22m\r\n"
    "Loading...\r\x1b[KNo\x1b[1B\rYas\x1b[2De"
).encode()


@pytest.mark.parametrize("size", [1, 7, len(DIALOG)])
def test_a_drawn_dialog_reads_as_text_however_it_arrives(size):
    screen = EmulatedScreen()

    for start in range(0, len(DIALOG), size):
        screen.feed(DIALOG[start : start + size])

    assert screen.text() == "Trust this café?\nNo\nYes"


def test_the_cursor_stays_on_the_screen_and_old_lines_scroll_away():
    screen = EmulatedScreen()

    screen.feed(b"\x1b[99Afirst\x1b[99999;99999H\r\nlast")

    assert screen.text() == "last"
