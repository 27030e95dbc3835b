"""`ralphterm say`, and the questions of blocked tasks."""

import json
import shlex

from tests.support.project import PLAN, RALPHTERM, WORK, plan_text, wait_for

UNTIL_GO = 'touch "$OUT/waiting"; until [ -e "$OUT/go" ]; do sleep 0.01; done'
ASKS = "grep -q Postgres || exec echo 'BLOCKED: Which database?'"


def questions(project):
    found = json.loads(project.cli("status", "--json").stdout)["questions"]
    return [(each["task_id"], each["question"]) for each in found]


def is_paired(prompt):
    return "asked:\n\n```\nWhich database?\n```\n\nThe person answered: Postgres" in prompt


def test_guidance_reaches_the_agents_that_start_afterwards_until_the_plan_is_done(project):
    project.plan(3)
    command = shlex.join(RALPHTERM)
    # As from an agent's shell that passes on only a few variables.
    own = f'env -i PATH="$PATH" {command} say forged; a=$?; {command} plan step add plan 10 forged'
    project.agents(
        f'[ $RALPHTERM_TASK_ID = 1 ] && {{ {own}; echo $a $? > "$OUT/codes"; {UNTIL_GO}; }}; {WORK}'
    )
    project.cli("say", "said-before")
    run = project.run_until("waiting")
    project.cli("say", "said-during")
    project.cli("say", "said-to-two", "--task", "2")
    (project.outside / "go").touch()
    assert run.wait() == 0 and project.out("codes") == "2 2"

    def heard(role, task):
        prompt = project.record(f"{role}.prompt.md", task)
        return [word for word in ("before", "during", "to-two") if f"said-{word}" in prompt]

    assert heard("implementer", "1") == ["before"]
    assert heard("reviewer", "1") == heard("implementer", "3") == ["before", "during"]
    assert heard("implementer", "2") == heard("reviewer", "2") == ["before", "during", "to-two"]
    project.commit({PLAN: project.read(PLAN) + "### Task 4: More\n- [ ] More\n"})
    project.run()
    assert heard("implementer", "4") == []


def test_what_cannot_be_delivered_is_refused(project):
    for arguments in ([], [" "], ["x", "--task", "9"], ["x", "--to", "nothing"], ["x" * 50_000]):
        project.cli("say", *arguments, expect=2)
    project.commit({"docs/plans/other.md": plan_text()})
    assert "--to PLAN" in project.cli("say", "x", expect=2).stderr
    project.cli("say", "x", "--to", "other")
    assert "Withdrew 1 " in project.cli("say", "--clear", "--to", "other").stdout


def test_a_reply_from_before_the_guidance_is_not_used_even_with_a_template_that_lacks_it(project):
    project.commit({".ralphterm-prompts/implementer.md": "Do {{ task.title }}\n"})
    project.agents()
    project.run("--edits", "review", expect=3)
    project.cli("say", "Use tabs")
    project.run("--edits", "review", expect=3)
    assert "Use tabs" in project.record("implementer.prompt.md")
    project.cli("plan", "approve", PLAN, "--task", "1")
    project.cli("say", "Be brief")
    project.run("--edits", "review")
    assert project.calls == ["implementer 1 1", "reviewer 1 1"] * 2


def test_a_blocked_task_notifies_and_goes_on_with_its_dependents_once_answered(project):
    tasks = (
        f"## Task {n}: Thing {n}\nDepends on: {on}\n- [ ] Make it\n"
        for n, on in ((1, "none"), (2, 1), (3, "none"))
    )
    config = '[notify]\ncommand = \'echo "$RALPHTERM_MESSAGE" >> "$OUT/told"\'\n'
    project.commit({PLAN: "\n".join(tasks), ".ralphterm.toml": config})
    project.agents(f"case $RALPHTERM_TASK_ID in 1) {ASKS};; 2) touch $OUT/go;; 3) {UNTIL_GO};; esac; {WORK}")
    run = project.run_until("told", "--jobs", "2")
    assert "Which database?" in wait_for(lambda: project.out("told"))
    assert questions(project) == [("1", "Which database?")]
    project.cli("say", "Postgres", "--task", "1")
    assert run.wait() == 0
    assert [task["status"] for task in project.summary["tasks"]] == ["accepted"] * 3
    assert all(is_paired(project.record(f"{role}.prompt.md", "1", 2)) for role in ("implementer", "reviewer"))


def test_a_note_stays_with_its_question_in_later_runs(project):
    project.agents(f'{ASKS}; [ -e "$OUT/ok" ] || exit 1; {WORK}')
    project.run(expect=1)
    assert "It asks: Which database?" in project.cli("status").stdout
    project.run("--note", "Postgres", "--max-fix-retries", "0", expect=1)
    assert is_paired(project.record("implementer.prompt.md")) and questions(project) == []
    (project.outside / "ok").touch()
    project.run()
    assert is_paired(project.record("implementer.prompt.md"))


def test_a_blocked_goal_is_answered(project):
    project.agents(f"{ASKS}; {WORK}", "[ $RALPHTERM_ROLE = judge ] && echo GOAL_MET || echo REVIEW_PASS")
    project.cli("goal", "start", "It stores data", *project.agent_flags, expect=1)
    project.cli("say", "Postgres")
    project.cli("goal", "resume")
    assert is_paired(project.record("implementer.prompt.md", "turn-1"))
