"""From a request to an approved plan, with plain commands and a scripted planner."""

import json

import pytest

from tests.support.project import PLAN, plan_text

REQUEST = "Add rate limiting!\r\n\tKeep `it` $simple.\n"
DRAFT = "docs/plans/add-rate-limiting.md"


def planner(project, *replies, first=""):
    """Return the flags of a scripted planner that gives these replies in order, and keeps its prompts."""
    for number, reply in enumerate(replies, len(project.calls) + 1):
        (project.outside / f"reply-{number}").write_text(reply)
    body = f'n=$(wc -l < $OUT/calls | tr -d " "); cat > $OUT/prompt-$n; {first}\ncat $OUT/reply-$n'
    return "--agent-command", project.agent("planner", body)


def listed(project):
    return {plan["path"]: plan for plan in json.loads(project.cli("plan", "list", "--json").stdout)}


def test_a_draft_is_saved_held_and_run_with_its_request_once_approved(project):
    project.write({"README.md": "uncommitted\n", "request.txt": REQUEST})
    look = "echo $RALPHTERM_ROLE $(cat README.md) > $OUT/seen; echo x > README.md; git commit -qam x"
    fenced = f"```markdown\n{plan_text().replace('[ ]', '[x]')}```\n"
    output = project.cli(
        "plan", "new", "request.txt", *planner(project, fenced, first=f"({look}) >/dev/null 2>&1")
    ).stdout

    assert f"ralphterm plan approve {DRAFT}" in output
    assert project.read(DRAFT) == plan_text().rstrip() + "\n"
    assert project.out("seen") == "planner uncommitted"
    assert (project.read("README.md"), project.task_commits()) == ("uncommitted\n", [])
    assert listed(project)[DRAFT]["status"] == "pending"
    assert "it is a draft" in project.run(plan=DRAFT, expect=3).stderr

    project.cli("plan", "approve", DRAFT, "--note", "Mind the clock.")
    project.run(plan=DRAFT)
    for role in ("implementer", "reviewer"):
        prompt = project.record(f"{role}.prompt.md")
        assert "\tKeep `it` $simple." in prompt and "Mind the clock." in prompt
        assert "How the plan came about" not in prompt and "edited the plan by hand" not in prompt
    assert [listed(project)[DRAFT][field] for field in ("status", "done", "tasks")] == ["approved", 1, 1]


def test_a_long_request_gives_a_name_of_whole_words(project):
    request = "Implement configurable authentication middleware supporting internationalization"
    project.cli("plan", "new", request, *planner(project, plan_text()))
    assert "docs/plans/implement-configurable-authentication-middleware-supporting.md" in listed(project)
    project.cli("plan", "new", request.replace(" supporting", ""), *planner(project, plan_text()))
    assert "docs/plans/implement-configurable-authentication-middleware.md" in listed(project)


def test_a_draft_never_overwrites_another(project):
    project.write({DRAFT: "mine\n"})
    (project.outside / "request").write_text(REQUEST)
    with (project.outside / "request").open() as stdin:
        result = project.cli("plan", "new", "-", "--json", *planner(project, plan_text()), stdin=stdin)
    assert json.loads(result.stdout)["plan"] == "docs/plans/add-rate-limiting-2.md"
    assert project.read(DRAFT) == "mine\n"


@pytest.mark.parametrize(("second", "code"), [(plan_text(), 0), ("Still thinking.", 1)])
def test_a_draft_that_cannot_be_read_goes_back_with_the_error(project, second, code):
    project.cli("plan", "new", REQUEST, *planner(project, "What do you mean?", second), expect=code)
    assert "There are no tasks in the draft" in project.out("prompt-2")
    assert (project.root / DRAFT).exists() == (code == 0)


@pytest.mark.slow
def test_comments_follow_their_line_and_go_to_the_planner_in_one_prompt(project):
    project.plan(2)
    project.run("--task", "1")
    project.cli("plan", "comment", PLAN, "10", "Too vague.")
    project.cli("plan", "comment", PLAN, "1", "Wrong.")
    project.cli("plan", "comment", PLAN, "1", "Retitle.", "--replace")
    project.cli("plan", "comment", PLAN, "99", "x", expect=2)
    project.cli("plan", "step", "add", PLAN, "1", "x", expect=2)
    project.write({PLAN: "Preface.\n" + project.read(PLAN)})

    project.cli("plan", "revise", PLAN, "--agent-command", "false", expect=1)
    assert listed(project)[PLAN]["comments"] == 2
    revised = "Preface.\n" + plan_text(2).replace("Make thing 2", "Make thing 2 exactly")
    assert (
        "round 2 · 1 line changed"
        in project.cli("plan", "revise", PLAN, "And hurry.", *planner(project, revised)).stdout
    )

    prompt = project.out("prompt-3")
    assert (
        'On line 11, "- [ ] Make thing 2": Too vague.' in prompt
        and "Retitle." in prompt
        and "And hurry." in prompt
    )
    assert "Wrong." not in prompt and "Too vague" not in project.read(PLAN)
    assert [listed(project)[PLAN][field] for field in ("comments", "done")] == [0, 1]
    project.run(expect=3)


def test_an_edit_made_while_the_planner_works_is_not_overwritten(project):
    flags = planner(project, plan_text(3), first=f"echo mine >> {project.root}/{PLAN}")
    assert (
        "edited while the planner worked"
        in project.cli("plan", "revise", PLAN, "More.", *flags, expect=1).stderr
    )
    assert project.read(PLAN) == plan_text() + "mine\n"


@pytest.mark.parametrize("choice", ["notes", "drop"])
def test_pending_comments_must_be_passed_on_or_dropped(project, choice):
    project.cli("plan", "comment", PLAN, "7", "Use tabs.")
    assert "--comments notes" in project.cli("plan", "approve", PLAN, expect=2).stderr
    project.cli("plan", "approve", PLAN, "--comments", choice, "--run", *project.run_arguments()[2:])
    assert ("Use tabs." in project.record("implementer.prompt.md")) == (choice == "notes")


def test_the_implementer_can_be_given_the_exchange_and_is_told_of_the_persons_edits(project):
    flags = planner(project, plan_text(), "Because it is quick.")
    project.cli("plan", "new", REQUEST, *flags)
    assert "Because it is quick." in project.cli("plan", "ask", DRAFT, "Why one task?", *flags).stdout
    assert listed(project)[DRAFT]["status"] == "pending"
    project.cli("plan", "step", "edit", DRAFT, "7", "Make it my way")
    project.cli("plan", "approve", DRAFT, "--context", "planning")
    project.run(plan=DRAFT)

    prompt = project.record("implementer.prompt.md")
    for part in ("Why one task?", "Because it is quick.", "edited the plan by hand", "Make it my way"):
        assert part in prompt


def test_rejecting_plans_again_with_the_planners_own_profile(project):
    _, command = planner(project, plan_text(2))
    project.commit({".ralphterm.toml": f'planner = "p"\n[profiles.p]\ncommand = "{command}"\n'})
    project.cli("plan", "approve", PLAN)
    project.cli("plan", "reject", PLAN, "--reason", "Split it.")
    assert "Split it." in project.out("prompt-1")
    assert [listed(project)[PLAN][field] for field in ("status", "tasks")] == ["pending", 2]


def test_steps_are_added_dropped_and_marked(project):
    project.cli("plan", "step", "add", PLAN, "7", "Test it")
    project.cli("plan", "step", "drop", PLAN, "7")
    project.cli("plan", "step", "checkpoint", PLAN, "7")
    assert project.read(PLAN) == plan_text().replace("Make thing 1", "Test it").replace(
        "Thing 1", "Thing 1 [checkpoint]"
    )


def test_the_reader_is_refused_without_a_terminal(project):
    assert "needs a terminal" in project.cli("plan", "review", expect=2).stderr


def test_a_comment_on_a_dropped_step_is_not_taken_for_one_on_the_next(project):
    project.cli("plan", "step", "add", PLAN, "7", "Keep this")
    project.cli("plan", "comment", PLAN, "7", "Skip it.")
    project.cli("plan", "step", "drop", PLAN, "7")
    project.cli("plan", "approve", PLAN, "--comments", "notes", "--run", *project.run_arguments()[2:])
    assert 'read "- [ ] Make thing 1", since changed or removed: Skip it.' in project.record(
        "implementer.prompt.md"
    )


def test_a_draft_notifies_and_shows_in_status_until_it_is_approved(project):
    told = 'echo "$RALPHTERM_RESULT $RALPHTERM_BRANCH $RALPHTERM_TITLE" >> $OUT/told; echo Sent'
    project.commit({".ralphterm.toml": f"[notify]\ncommand = '{told}'\n"})

    def drafts():
        found = json.loads(project.cli("status", "--json").stdout)["drafts"]
        return [(each["plan"], each["round"]) for each in found]

    commands = ("new", REQUEST, "--json"), ("revise", DRAFT, "More."), ("reject", DRAFT, "--reason", "No.")
    for number, command in enumerate(commands, 1):
        result = project.cli("plan", *command, *planner(project, plan_text(number)))
        assert number > 1 or json.loads(result.stdout)["plan"] == DRAFT
        assert (
            project.out("told").splitlines() == [f"draft main ralphterm: {DRAFT} waits for approval"] * number
        )
        assert drafts() == [(DRAFT, number)]

    shown = project.cli("status", cwd=project.root / "docs").stdout
    assert f"Draft: {DRAFT} waits" in shown and "`ralphterm plan approve plans/add-rate-limiting.md`" in shown
    project.run(plan=DRAFT, expect=3)
    assert drafts() == [] and "it is a draft" in project.cli("status").stdout
    project.cli("plan", "approve", DRAFT)
    assert drafts() == []


def test_a_draft_that_was_run_to_its_end_waits_for_nothing(project):
    project.cli("plan", "new", REQUEST, *planner(project, plan_text()))
    project.run("--hold", "off", plan=DRAFT)
    assert "Draft:" not in project.cli("status").stdout
