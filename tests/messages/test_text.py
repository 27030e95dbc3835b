"""Conventions, subjects and bodies, as functions of text."""

from pathlib import Path

import pytest

from ralphterm.agents.public_text import clean_model_text
from ralphterm.files import COPY_PREFIX
from ralphterm.git.convention import CONVENTIONAL, DEFAULT, convention_of, corrected
from ralphterm.run.commit_message.body import account_of, proposed_subject, wrapped
from ralphterm.run.commit_message.subject import Change, write_subject
from ralphterm.state.task import Reply

TYPED = ["feat(api): add books", "fix(ui): keep focus", "chore: bump", "Tidy up"]
CHANGE = Change("1", "Add a parser", "plan.md", "abc-42-parser", ["src/api/parser.py"])


@pytest.mark.parametrize(
    ("text", "cleaned"),
    [
        ("Adds it. Fixes #12. It works.", "Adds it. It works."),
        ("Adds it.\n\nCloses: owner/repo#3, #4 and GH-5", "Adds it."),
        ("This resolves #12 by escaping.", "This resolves issue 12 by escaping."),
        ("It FIXED\nhttps://example.com/a/b/issues/7 too.", "It FIXED\nissue 7 too."),
        ("It closes ABC-9 and fixes UTF-8 input.", "It closes ticket ABC-9 and fixes UTF-8 input."),
        ("fix: #12 crash (closes #13)", "fix: issue 12 crash"),
        ("feat: add it, closes #12", "feat: add it"),
        ("feat: add it [skip ci] [CI SKIP] [no ci] [skip actions] ***NO_CI***", "feat: add it"),
        ("Adds [skip [ci skip] ci] it.", "Adds it."),
        ("One.\nCo-authored-by: A <a@example.com>\nRalphterm-Task: 9\nTwo.", "One.\nTwo."),
        ("One.\n\nBREAKING CHANGE: all of it.\nskip-checks: true\nRefs: x\nChange-Id: I12", "One."),
        ("Signed-off-by: A <a@example.com>", ""),
        ("See #12 for the prefix #3.\n\nTests: all pass.", "See #12 for the prefix #3.\n\nTests: all pass."),
    ],
)
def test_what_a_host_would_act_on_is_taken_out(text, cleaned):
    assert clean_model_text(text) == cleaned


@pytest.mark.parametrize(
    ("history", "change", "subject"),
    [
        (["Add books", "Keep focus", "fix: a slip", "Tidy up"], {}, "task: Add a parser"),
        (["chore: start"], {}, "task: Add a parser"),
        (TYPED, {}, "feat(api): add a parser"),
        (TYPED, {"title": "Fix the API's crash.", "paths": ["a.py"]}, "fix(api): fix the API's crash"),
        (TYPED, {"paths": ["docs/a.md", "README.md"]}, "docs: add a parser"),
        (TYPED, {"paths": ["tests/test_a.py"]}, "test: add a parser"),
        (TYPED, {"title": "perf: Cache it", "paths": []}, "perf: cache it"),
        (TYPED, {"proposal": "refactor(core)!: Split it."}, "refactor(core)!: split it"),
        (TYPED, {"proposal": "wip: read lists"}, "feat(api): read lists"),
        (TYPED, {"title": "word " * 30 + "end", "paths": []}, "feat:" + " word" * 19),
        (["feature: Add a", "fix: Keep b", "fix: Keep c"], {}, "feature: Add a parser"),
        (["net: add a", "api: drop b", "net/tcp: keep c"], {}, "api: add a parser"),
        (["net: add a", "mm: drop b", "fs: keep c"], {"proposal": "lexer: read it"}, "lexer: read it"),
        (TYPED, {"proposal": "Fix: read lists"}, "fix(api): read lists"),
        (["net: add a", "api: drop b", "fs: keep c"], {"proposal": "fix(x): read it"}, "api: read it"),
        (["[core] Add a", "[ui] Drop b", "[ui] Keep c"], {}, "[api] Add a parser"),
        (["BUG: Keep a", "ENH: Add b", "DOC: Say c"], {}, "ENH: Add a parser"),
        ([":bug: Keep a", ":sparkles: Add b", ":bug: Keep c"], {}, ":sparkles: Add a parser"),
        (["\U0001f41b Keep a", "\u2728 Add b", "\U0001f41b Keep c"], {}, "\u2728 Add a parser"),
        (["ABC-1 Add a", "ABC-2 Drop b", "ABC-3 Keep c"], {}, "ABC-42 Add a parser"),
        (["[ABC-1] A a", "[ABC-2] B b", "[ABC-3] C c"], {"title": "ABC-7: Read it"}, "[ABC-7] Read it"),
        (["ABC-1: Add a", "ABC-2: Drop b", "ABC-3: Keep c"], {"branch": "utf-8"}, None),
        (["feat: new way"] * 6 + ["Old way"] * 50, {}, "feat: add a parser"),
    ],
)
def test_the_subject_follows_the_history(history, change, subject):
    assert write_subject(convention_of(history) or DEFAULT, CHANGE._replace(**change)) == subject


def test_the_rules_that_a_hook_names_are_followed():
    said = "type must be one of [add, fix]\nscope must be one of [web]\nscope may not be empty\n"
    said += "subject must be sentence-case\nheader must not be longer than 24 characters"
    change = CHANGE._replace(proposal="feat(api): read lists of books")
    assert write_subject(corrected(CONVENTIONAL, said), change) == "add(web): Read lists of"


def reply(text, has_own_file, transcript="/none/implementer.log", asides=()):
    return Reply(failure=None, text=text, has_own_file=has_own_file, transcript=transcript, asides=asides)


def test_the_body_is_the_replys_prose():
    text = (
        f"## Summary\n\nAdds a **parser** in [a.py](/copies/{COPY_PREFIX}1/a.py),\nsince "
        f"/copies/{COPY_PREFIX}1/b.py needs one.\n\n- one\n  more\n- two\n\n---\nI ran:\n```\n$ make\n```\n"
        "NOTE: a hint\n`COMMIT: feat: add it`\nCo-Authored-By: A <a@example.com>\n**COMPLETED**\n"
    )
    body = account_of(reply(text, True), Path("/copies"))
    assert body == "Adds a parser in a.py, since b.py needs one.\n\n- one more\n- two"
    assert 100 < len(account_of(reply("A word. " * 2000, True), Path("/copies"))) <= 1500


@pytest.mark.parametrize(
    ("printed", "body"),
    [
        ("COMPLETED\n", ""),
        ("working...\n$ make all\nAdded the parser.\n3 passed in 0.1s\nCOMPLETED\n", "Added the parser."),
        (
            "[12:00] step 1 ok\n" * 200 + "It reads lists of any length\nnow.\nCOMPLETED\n",
            "It reads lists of any length now.",
        ),
        ("Compiled one more module.\n" * 200 + "COMPLETED\n", ""),
        ("You are to do a task.\nEnd with a marker.\nAdded it.\nCOMPLETED\n", "Added it."),
    ],
)
def test_of_printed_output_only_an_account_is_taken(tmp_path, printed, body):
    (tmp_path / "implementer.prompt.md").write_text("You are to do a task.\nEnd with a marker.\n")
    assert account_of(reply(printed, False, str(tmp_path / "implementer.log")), tmp_path) == body


def test_the_last_proposal_counts():
    asides = [
        ("COMMIT", ""),
        ("NOTE", "a hint"),
        ("COMMIT", "`feat: add it [skip ci]`"),
        ("COMMIT", "fix: a"),
    ]
    assert proposed_subject(reply("", True, asides=asides)) == "feat: add it"


def test_wrapping_starts_no_line_with_a_comment_or_a_trailer():
    assert wrapped("aaa bbbbb #12 cc dddd note: e\n- ffff gggg hhhh", 10).split("\n") == [
        *("aaa", "bbbbb #12", "cc", "dddd note:", "e"),
        *("- ffff", "  gggg", "  hhhh"),
    ]
