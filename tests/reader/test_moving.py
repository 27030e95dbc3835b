import random
import re
from contextlib import nullcontext

import pytest

from ralphterm.ui.reader import keys
from ralphterm.ui.reader.document import Document
from ralphterm.ui.reader.review import Review
from ralphterm.ui.reader.view import screen_rows
from ralphterm.ui.reader_outcome import Opening
from tests.reader.driving import TEXT, desk_of, piloted, reading


@piloted
async def test_a_long_plan_is_rendered_only_where_it_is_seen(project, monkeypatch):
    rendered, render = [], Document._render
    monkeypatch.setattr(Document, "_render", lambda *given: rendered.append(given) or render(*given))
    text = TEXT + "".join(f"Line {number}\n" for number in range(12, 5001))
    async with reading(desk_of(project, text)) as person:
        for key, line in [("end", 5000), ("pageup", 4981), ("up", 4980), ("home", 1), ("pagedown", 20)]:
            await person.pilot.press(key)
            assert person.selected.startswith(f"{line} ")
    assert len(rendered) < 200


@piloted
async def test_lines_wrap_at_80_or_at_60_without_room(project):
    async with reading(desk_of(project, TEXT + "z" * 300), size=(200, 50)) as person:
        for columns, longest in [(200, 80), (80, 60), (40, 32)]:
            await person.pilot.resize_terminal(columns, 30)
            await person.pilot.pause()
            assert max(row.count("z") for row in person.rows) == longest


@pytest.mark.parametrize("key", ["down", "pagedown"])
def test_all_of_a_line_or_a_comment_taller_than_the_screen_can_be_read(project, key):
    desk = desk_of(project, TEXT + " ".join(f"w{number}" for number in range(900)) + "\nw900")
    desk.add_comment(7, " ".join(f"w{number}" for number in range(901, 1500)))
    review, seen = Review(desk, Opening(), nullcontext), set()
    for _ in range(40):
        seen.update(word for row in screen_rows(review, 80, 24) for word in re.findall(r"w\d+", row.plain))
        keys.press(review, key)
    assert len(seen) == 1500


@pytest.mark.parametrize("size", [(80, 24), (30, 10), (5, 2)])
def test_any_keys_at_any_size_keep_a_whole_screen(project, size):
    review = Review(desk_of(project, TEXT + "long " * 400), Opening(99, "An answer\n" * 30), nullcontext)
    moves = ["up", "down", "left", "right", "pageup", "pagedown", "home", "end", "tab", "delete", "escape"]
    for key in random.Random(size[0]).choices([*moves, *keys.CHORDS, *["enter", "d", "漢"] * 3], k=400):
        with review.showing_failures():
            (keys.type_text if len(key) == 1 else keys.press)(review, key)
        assert len(screen_rows(review, *size)) == size[1]
        assert 1 <= review.page.line <= review.page.document.last


@piloted
async def test_without_colour_the_selection_is_still_marked(desk, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    async with reading(desk, 7) as person:
        styles = [part.style for strip in person.strips for part in strip if part.style]
        assert all(not each or each.is_default for style in styles for each in (style.color, style.bgcolor))
        assert person.selected == "7 ☐ Make one"
