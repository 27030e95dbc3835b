import re

import pytest

from ralphterm.errors import Refusal
from tests.reader.driving import TEXT, FakePlanner, piloted, reading, review_of
from tests.support.project import PLAN


@piloted
async def test_approval_with_every_choice_changed(review):
    review.add_comment(7, "Drop me")
    async with reading(review) as person:
        await person.press("ctrl+a")
        assert review.status == "pending"
        await person.press("right", "down", "right", "down", " ", *"Be brief", "enter")
    approval = review.plan_store.read().approval
    assert person.app.return_value == "approved"
    assert (review.edits, approval.context, approval.notes) == ("review", "planning", ["Be brief"])
    async with reading(review) as person:
        await person.press("ctrl+a")
        assert "(•) review each task's edits" in person.screen
        assert person.rows[0].endswith("mode Review (you sign off each diff)")


@piloted
async def test_execute_passes_comments_as_notes_by_default(review):
    async with reading(review, 7) as person:
        await person.press(*"Careful", "ctrl+e", "enter")
    approval = review.plan_store.read().approval
    assert person.app.return_value == "execute"
    assert (approval.context, approval.notes) == ("clean", ['On line 7, "- [ ] Make one": Careful'])


@piloted
async def test_a_text_that_was_never_shown_is_not_approved(project, review):
    async with reading(review) as person:
        await person.press("ctrl+a")
        project.write({PLAN: TEXT.replace("Make one", "Make another")})
        await person.press("enter")
        assert review.status == "pending"
        assert "Make another" in person.screen
        await person.press("enter")
    assert review.plan_store.read().approval.edited_by_person


@piloted
async def test_a_refused_approval_keeps_its_form(review, monkeypatch):
    def refuse(**_):
        raise Refusal("It is [b]damaged.", "Delete it.")

    monkeypatch.setattr(review, "approve", refuse)
    async with reading(review) as person:
        await person.press("ctrl+a", *"My note", "enter")
        assert "It is [b]damaged. Delete it." in person.screen
        assert "My note" in person.screen


@piloted
async def test_escape_leaves_one_thing_at_a_time_and_then_cancels(project, review):
    async with reading(review, message="An answer") as person:
        await person.press("ctrl+a", "escape", "escape")
        assert review.status == "pending"
        await person.press("escape")
    assert person.app.return_value == "cancelled"
    assert (review.status, project.read(PLAN)) == ("not-implemented", TEXT)


@pytest.mark.parametrize(("key", "verb"), [("ctrl+k", "ask"), ("ctrl+x", "reject")])
@piloted
async def test_words_for_the_planner_are_needed_and_kept(review, key, verb):
    async with reading(review, 4, planner=(planner := FakePlanner())) as person:
        await person.press(key, "enter")
        assert "The planner needs a" in person.screen
        await person.press(*"Why", "escape", key, *" so", "enter")
    assert planner.requests == [(verb, "Why so")]


@piloted
async def test_verbs_are_reached_by_moving_and_by_the_mouse(review):
    async with reading(review) as person:
        await person.press("end", "down", "right")
        assert "▸^A Approve" in person.screen
        await person.press("enter")
        assert "auto-accept" in person.screen
        await person.click("Test one")
        assert person.selected == "8 ☐ Test one"
        await person.click("Ask")
        assert "Ask the planner" in person.screen


@piloted
async def test_steps_are_edited_added_dropped_and_marked(project, review):
    review.add_comment(11, "Follows")
    async with reading(review, 7) as person:
        await person.press("ctrl+t", "enter", *" well", "enter")
        await person.press("ctrl+t", "a", "enter", *"New", "enter", "ctrl+t", "c", "enter")
        assert person.rows[12:14] == [" 12 ●  ☐ Make two", "       ↳ Follows"]
        await person.press("down", "down", "ctrl+t", "d", "enter", "home", "ctrl+t", "c", "enter")
        assert "Line 1 is in no task." in person.screen
    assert "First [checkpoint]\n- [ ] Make one well\n- [ ] New\n\n" in project.read(PLAN)


@piloted
async def test_a_step_is_not_dropped_from_a_file_that_changed(project, review):
    async with reading(review, 7) as person:
        project.write({PLAN: f"Preface\n\n{TEXT}"})
        await person.press("ctrl+t", "d", "enter")
        assert "changed meanwhile" in person.screen
        assert person.selected == "9 ☐ Make one"
    assert project.read(PLAN).endswith(TEXT)


@piloted
async def test_the_editor_breaks_the_plan_mends_it_and_deletes_it(project, review, editor):
    project.write({"mended.md": TEXT.replace("Make two", "Make three")})
    async with reading(review, 11) as person:
        editor(': > "$1"')
        await person.press("ctrl+g", "ctrl+a", "enter", "escape")
        assert "to fix it" in person.screen
        assert review.status == "pending"
        editor(f'cp "{project.root}/mended.md" "$1"')
        await person.press("ctrl+g")
        assert "Make three" in person.screen
        assert "to fix it" not in person.screen
        editor('rm "$1"')
        await person.press("ctrl+g")
        assert "restored" in person.screen
    assert project.read(PLAN) == project.read("mended.md")


@piloted
async def test_visual_comes_first_and_its_failures_are_shown(review, editor, monkeypatch):
    async with reading(review) as person:
        await person.press("ctrl+g")
        assert "No editor is set." in person.screen
        editor("true")
        for command, cause in {
            "absent -w": "start the editor absent",
            "false": "status 1",
            "'": "quot",
        }.items():
            monkeypatch.setenv("VISUAL", command)
            await person.press("ctrl+g")
            assert cause in person.screen


@piloted
async def test_a_new_round_marks_its_changes_and_jumps_between_them(project, review):
    with review.plan_store.editing() as state:
        state.versions.append(TEXT)
    async with reading(review_of(project, TEXT.replace("Make", "Build"))) as person:
        assert "round 2 · 2 lines changed" in person.rows[0]
        colour = next(part.style.color.triplet for part in person.lines[7] if "Build" in part.text)
        assert colour.green > 2 * max(colour.red, colour.blue)
        for key, line in [("ctrl+n", "7+"), ("ctrl+n", "11+"), ("ctrl+n", "7+"), ("ctrl+p", "11+")]:
            await person.press(key)
            assert person.selected.startswith(line)


@piloted
async def test_a_long_answer_scrolls_closes_and_comes_back(review):
    answer = "[red]\x1b[31mFirst\n" + "more\n" * 60 + "The end"
    async with reading(review, message=answer) as person:
        assert "│ [red]First" in person.screen
        await person.press(*["pagedown"] * 8)
        assert "The end" in person.screen
        await person.press("escape")
        assert "The end" not in person.screen
        await person.press("ctrl+o")
        assert "The end" in person.screen


@piloted
async def test_a_short_answer_leaves_the_arrows_to_the_plan(review):
    async with reading(review, message="An answer") as person:
        await person.press("down", "down")
        assert person.selected == "3 Validation Commands"
        assert re.search("╮\n│ An answer +│\n╰", person.screen)


@piloted
async def test_a_click_chooses_in_the_menu_and_in_the_form(project, review):
    async with reading(review, 8) as person:
        await person.press("ctrl+t")
        await person.click("Drop this step")
        await person.press("ctrl+a")
        await person.click("gets the planning exchange")
        await person.press("enter")
    assert "Test one" not in project.read(PLAN)
    assert review.plan_store.read().approval.context == "planning"


@piloted
async def test_a_comment_that_is_added_while_the_form_is_open_is_asked_about(project, review):
    async with reading(review) as person:
        await person.press("ctrl+a", *"A note")
        review_of(project).add_comment(7, "Late")
        await person.press("enter")
        assert review.status == "pending"
        await person.press("right", "enter")
    assert review.plan_store.read().approval.notes == ["A note"]
