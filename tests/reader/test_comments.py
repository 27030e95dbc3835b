import errno

import pytest

from ralphterm.ui.reader_outcome import Outcome
from tests.reader.driving import desk_of, piloted, reading


def stored(project):
    return [(comment.line, comment.text) for comment in desk_of(project).comments()]


@piloted
async def test_a_comment_is_typed_under_its_line_then_edited_and_removed(project, desk):
    async with reading(desk, 7) as person:
        await person.pilot.press(*"Why")
        assert "Comment on line 7" in person.rows[8]
        assert stored(project) == [(7, "Why")]
        await person.press("enter")
        assert person.rows[7:9] == ["▸ 7 ●  ☐ Make one", "       ↳ Why"]
        assert "REVIEW  1 comment " in person.screen
        await person.press("enter", *" so", "home", "delete", "w", "enter", *"Two", "ctrl+j", "x", "enter")
        assert stored(project) == [(7, "why so"), (7, "Two\nx")]
        await person.press("down", "down", "delete")
        assert stored(project) == [(7, "why so")]
        await person.press("enter", "ctrl+u", "enter")
        assert stored(project) == []
        assert "●" not in person.screen


@pytest.mark.parametrize("key", ["escape", "down", "ctrl+a", "ctrl+p", "ctrl+g", "ctrl+c", "ctrl+q"])
@piloted
async def test_no_key_loses_a_half_typed_comment(project, desk, key):
    async with reading(desk, 7) as person:
        await person.press(*"half", key)
    assert stored(project) == [(7, "half")]


@piloted
async def test_submit_needs_a_comment_and_takes_the_one_being_typed(project, desk):
    async with reading(desk, 8) as person:
        await person.press("ctrl+r")
        assert "no comments to submit" in person.screen
        await person.press(*"More", "ctrl+r", *"late")
    assert person.app.return_value == Outcome("submit", line=8)
    assert stored(project) == [(8, "More")]


@piloted
async def test_a_comment_that_cannot_be_saved_stays_in_its_box(project, desk, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    async with reading(desk, 7) as person:
        with monkeypatch.context() as patch:
            patch.setattr(desk, "add_comment", full)
            await person.press(*"Keep me", "enter", "escape", "ctrl+r")
            assert "Keep me" in person.screen
            assert "No space left on device. Free some disk space." in person.screen
        await person.press("enter")
    assert stored(project) == [(7, "Keep me")]


@piloted
async def test_a_paste_is_text_and_never_keys(project, desk):
    async with reading(desk, 7) as person:
        await person.paste("[bold]a[/]\r\nb\x1b[2J")
        assert "[bold]a[/]" in person.screen
    assert stored(project) == [(7, "[bold]a[/]\nb\\x1b[2J")]
