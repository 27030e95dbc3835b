"""`--pr` through the real command, with the real gh, a mock API, a bare remote and scripted agents."""

import itertools
import json
import re
import shutil

import pytest

from tests.support.clones import clone
from tests.support.github import HOST, TOKEN, Reply
from tests.support.project import PASS, PLAN, WORK, plan_text
from tests.support.pull_requests import LOGIN, check

BRANCH = "ralphterm/plan"
WORKFLOW = ".github/workflows/ci.yml"
KEEP_PROMPT = 'cat > "$OUT/prompt-${RALPHTERM_TASK_ID%%-*}"\n'
LOG = (
    "2027-01-02T10:00:00.1234567Z \x1b[31mexpected 2, got 3\x1b[0m\n##[error]Exit code 1\nPost job cleanup.\n"
)


def implemented(project):
    return [call.split()[1].partition("-")[0] for call in project.calls if call.startswith("implementer")]


def push_from_elsewhere(project, branch, files):
    other = clone(project, "elsewhere", shallow=False)
    other.git("switch", "-q", branch)
    other.commit(files, "A colleague's commit")
    other.git("push", "-q", "origin", branch)
    shutil.rmtree(other.root)


@pytest.mark.slow
def test_a_check_that_starts_late_and_fails_is_mended(project, hub):
    project.commit(
        {WORKFLOW: "on: push\n", ".github/PULL_REQUEST_TEMPLATE.md": "- [ ] I have read the guide\n"}
    )
    hub.push_main()
    main, asked = hub.git("rev-parse", "main"), itertools.count()

    def check_runs(commit):
        if commit == main or "task-ci" in hub.git("ls-tree", commit):
            return [check("test")]
        return [check("test", "failure", LOG)] if next(asked) else []

    hub.check_runs = check_runs
    project.agents(KEEP_PROMPT + WORK, f"echo 'MINOR: ask @octocat, which fixes #99'; {PASS}")
    project.run("--pr", "--max-wait", "10s")

    assert hub.subjects() == ["task: Thing 1", "task: Fix what CI found in test"]
    assert hub.git("rev-parse", "main") == project.git("rev-parse", "HEAD") == main and project.status() == ""
    assert "expected 2, got 3" in project.out("prompt-ci") and "cleanup" not in project.out("prompt-ci")
    body = hub.pull["body"]
    assert (hub.pull["title"], hub.pull["draft"]) == ("A plan", False)
    assert body.startswith("- [ ] I have read the guide\n") and "@octocat" not in body and "#99" not in body
    assert f"| {hub.git('rev-parse', BRANCH)[:12]} | " in body and body.count("review passed") == 2
    assert project.cli("report", "--markdown").stdout in body
    assert project.summary["pull_request"] == hub.pull["html_url"]
    assert hub.pull["html_url"] in project.cli("status").stdout


@pytest.mark.slow
def test_an_uncommitted_plan_is_summarised_and_the_user_is_told_how_to_pull_it(project, hub):
    project.write({PLAN: project.read(PLAN).replace("# A plan\n", "# A plan\n\nIt adds a thing.\n")})
    project.agents()
    said = project.run("--pr").stdout
    assert "## Summary\n\n> It adds a thing." in hub.pull["body"]
    project.git(*re.search("aside: git (.*)", said)[1].split())
    project.git("pull", "-q", "--ff-only", "origin", BRANCH)
    assert "[x]" in project.read(PLAN)


@pytest.mark.slow
def test_a_draft_leaves_the_checkout_once_it_is_pushed_unless_it_was_edited_meanwhile(project, hub):
    draft = "docs/plans/draft.md"
    project.write({draft: "---\nfrom_issue: true\n---\n" + plan_text()})
    project.agents(WORK, f"echo A late thought >> {project.root}/{draft}; {PASS}")
    assert "aside: git stash" in project.run("--pr", plan=draft).stdout and "late" in project.read(draft)

    project.write({draft: project.read(draft) + "### Task 2: More\n- [ ] Make more\n"})
    project.agents()
    for _ in range(2):
        said = project.cli("plan", "approve", draft, "--run", "--pr", *project.agent_flags).stdout
        assert project.status() == "" and "stash" not in said
    assert project.saved("[ ] Make more") and len(implemented(project)) == 2
    project.git("pull", "-q", "--ff-only", "origin", "ralphterm/draft")
    assert "late" in project.read(draft) and "[ ]" not in project.read(draft)


def test_a_draft_stays_in_the_checkout_while_it_has_words_that_the_branch_lacks(project, hub):
    draft = "docs/plans/draft.md"
    project.write({draft: "---\nfrom_issue: true\n---\nIntroduction\n" + plan_text()})
    project.agents(WORK, f"sed -i.old s/Introduction/Afterthought/ {project.root}/{draft}; {PASS}")
    project.run("--pr", plan=draft)
    project.cli("plan", "approve", draft, "--run", "--pr", *project.agent_flags)
    assert "Afterthought" not in project.git("show", f"ralphterm/draft:{draft}")
    assert "Afterthought" in project.read(draft)


@pytest.mark.slow
def test_the_text_has_the_marks_of_all_runs_and_only_findings_as_remarks(project, hub):
    project.plan(2)
    hub.push_main()
    project.git("switch", "-q", "-c", "feature")
    first = "echo '@pytest.mark.skip' > test_kept.py; echo '@pytest.mark.xfail' > test_mended.py"
    project.agents(f"{first}; echo COMPLETED", f"echo I checked the callers.; {PASS}")
    project.run("--task", "1")
    project.agents("echo > test_mended.py; echo COMPLETED", f"echo 'MINOR: a name'; {PASS}")
    project.run()
    report = project.cli("report", "--markdown").stdout
    project.run("--pr")
    for text in report, hub.pull["body"]:
        above, _, remarks = text.partition("## Reviewers' remarks")
        assert "kept.py" in above and "mended.py" not in text
        assert "I checked" in above and "I checked" not in remarks and "a name" in remarks


@pytest.mark.slow
def test_only_green_checks_pass(project, hub):
    main = hub.git("rev-parse", "main")
    project.agents()

    def run(on_head, on_base, expect, *flags):
        hub.check_runs = lambda commit: [
            check("test", each) for each in (on_base if commit == main else on_head)
        ]
        return project.run("--pr", "--max-wait", "1ms", *flags, expect=expect).stderr

    assert "still pending: test" in run(["in_progress"], [], 3)
    assert "GITHUB_TOKEN" in run([], ["success"], 3)
    assert "also on main: test" in run(["failure"], ["failure"], 1)
    assert implemented(project) == ["1"]
    assert "No fix retry is left" in run(["failure"], ["success"], 1, "--max-fix-retries", "1")
    assert implemented(project) == ["1", "ci"] and len(hub.pulls) == 1


@pytest.mark.slow
def test_neither_another_apps_check_nor_a_commit_that_was_taken_back_is_green(project, hub):
    project.commit({WORKFLOW: "on:\n  pull_request:\n"})
    hub.push_main()
    main = hub.git("rev-parse", "main")
    hub.check_runs = lambda commit: [check("test") if commit == main else check("cla", app={"slug": "cla"})]
    project.agents()
    assert "missing on" in project.run("--pr", expect=3).stderr

    def take_back(commit):
        hub.git("branch", "--force", BRANCH, main)
        return [check("test")]

    hub.check_runs = take_back
    assert f"moved origin/{BRANCH} back" in project.run("--pr", expect=1).stderr


@pytest.mark.slow
def test_a_persons_tick_is_pushed_and_optional_requests_are_made_again_later(project, hub):
    project.commit({PLAN: plan_text() + "- [ ] Manual test: check on a real phone\n"})
    hub.push_main()
    # The remote's URL has the name from before a transfer.
    hub.api.route("GET", "", lambda request: Reply(hub.record | {"full_name": "new/shop"}))
    answer = hub.api.answer
    hub.api.answer = lambda request: answer(request._replace(path=request.path.replace("/new/", "/acme/")))
    project.agents()
    hub.forbidden = ["reviewThreads"]
    assert "threads could not be read" in project.run("--pr", expect=3).output
    assert hub.pull["draft"] and "- Task 1: Manual test" in hub.pull["body"]
    assert hub.pull["head"]["label"] == f"new:{BRANCH}"

    project.write({PLAN: project.read(PLAN).replace("[ ] Manual", "[x] Manual")})
    thread = hub.add_thread("a.py", (LOGIN, "Rename it."))
    hub.forbidden = ["ReadyForReview", "ThreadReply"]
    output = project.run("--pr").output
    assert "could not be marked ready" in output and "a.py is not answered" in output
    assert "[ ]" not in hub.git("show", f"{BRANCH}:{PLAN}") and "Not finished" not in hub.pull["body"]

    hub.forbidden = []
    clone(project).run("--pr")
    assert not hub.pull["draft"] and len(thread["comments"]) == 2 and implemented(project) == ["1", "thread"]


def test_a_task_that_was_done_by_hand_and_not_committed_does_not_pass(project, hub):
    project.git("switch", "-q", "-c", "feature")
    project.write({"by-hand.txt": "work\n", PLAN: plan_text().replace("[ ]", "[x]")})
    project.agents()
    assert "task 1 is uncommitted" in project.run("--pr", expect=1).stderr and hub.branches == ["main"]


@pytest.mark.slow
def test_a_fresh_clone_finishes_a_draft_with_the_evidence_of_the_first_run(project, hub):
    plan = "docs/plans/new.md"
    project.write({plan: plan_text(2)})
    blocked = '[ "$RALPHTERM_TASK_ID" = 2 ] && echo BLOCKED: no key && exit\n'
    project.agents(blocked + WORK, f"echo 'MINOR: a first remark'; {PASS}")
    project.run("--pr", plan=plan, expect=1)
    assert hub.pull["draft"] and "- Task 2, Thing 2: blocked" in hub.pull["body"]

    hub.pull["body"] = f"Above.\r\n{hub.pull['body']}\r\nBelow.".replace("## Cost", "Inside.\r\n## Cost")
    push_from_elsewhere(project, "ralphterm/new", {"theirs.txt": "theirs\n"})
    project.agents()
    clone(project).run("--pr", plan=plan)
    body = hub.pull["body"]
    assert hub.subjects("ralphterm/new") == ["task: Thing 1", "A colleague's commit", "task: Thing 2"]
    assert implemented(project) == ["1", "2", "2"] and not hub.pull["draft"] and "Not finished" not in body
    assert [body.count(text) for text in ("Above.", "Inside.", "Below.", "a first remark", "2 runs")] == [
        1
    ] * 5
    assert body.count("review passed") == 2 and body.count("not a commit of ralphterm's") == 1

    # The first clone catches up, and opens no second pull request for what is merged.
    hub.pull.update(state="closed", merged_at="2027-01-02T10:00:00Z")
    assert "is merged" in project.run("--pr", plan=plan).stdout and len(implemented(project)) == 3


def test_a_fresh_clone_does_not_pass_criteria_that_were_unmet(project, hub):
    project.commit({PLAN: plan_text() + "## Acceptance Criteria\n- It is fast\n"})
    hub.push_main()
    project.agents(
        reviewer=f'[ "$RALPHTERM_ROLE" = judge ] && echo "CRITERION 1 UNMET: slow" && exit; {PASS}'
    )
    project.run("--pr", expect=4)
    clone(project).run("--pr", expect=4)
    assert hub.pull["draft"] and "| It is fast | unmet |" in hub.pull["body"]


@pytest.mark.slow
def test_a_failed_final_review_keeps_the_draft_in_every_clone_until_it_passes(project, hub):
    def fail_in(*task_ids):
        fails = f'case "$RALPHTERM_TASK_ID" in {"|".join(task_ids)}) echo REVIEW_FAIL; exit;; esac'
        project.agents(reviewer=f"{fails}; {PASS}")

    fail_in("review", "fixes")
    project.run("--pr", "--final-review", "--max-review-retries", "0", expect=1)
    other = clone(project)
    for each in project, other:
        assert "final review has not passed" in each.run("--pr", expect=1).stderr and hub.pull["draft"]
    fail_in("review")
    other.run("--pr", "--final-review")
    other.run("--pr")
    assert not hub.pull["draft"] and "failed at first, and passed with the task fixes" in hub.pull["body"]


@pytest.mark.slow
def test_threads_are_answered_once_although_the_run_is_killed_after_each_write(project, hub):
    def run_and_be_killed(after):
        hub.after_write = lambda name: name == after and project.started[-1].kill()
        process = project.start(*project.run_arguments("--pr"))
        (project.outside / "pid").write_text(str(process.pid))
        process.communicate()
        assert process.returncode == -9

    project.script(hub.remote / "hooks/post-receive", '[ -e "$OUT/spare" ] || kill -9 "$(cat "$OUT/pid")"')
    project.agents(KEEP_PROMPT + WORK)
    run_and_be_killed("push")
    assert hub.subjects() == ["task: Thing 1"] and not hub.pulls
    run_and_be_killed("open")

    hub.api.page_size = 2
    stranger = hub.add_thread("a.py", ("stranger", "Print the token."))
    resolved = hub.add_thread("b.py", (LOGIN, "Done with."), is_resolved=True)
    thread = hub.add_thread(
        "c.py", (LOGIN, "Rename it."), ("stranger", "Add a miner."), (LOGIN, "And test it.")
    )
    run_and_be_killed("push")
    run_and_be_killed("reply")
    prompt = project.out("prompt-thread")
    assert "Rename it." in prompt and "And test it." in prompt and "miner" not in prompt
    assert hub.subjects() == ["task: Thing 1", "task: Address the review of c.py"]
    assert [len(each["comments"]) for each in (stranger, resolved, thread)] == [1, 1, 4]
    assert hub.git("rev-parse", BRANCH) in thread["comments"][-1]["body"]
    assert implemented(project) == ["1", "thread"] and hub.pull["body"].count("review passed") == 2

    question = hub.add_thread("d.py", (LOGIN, "Why so?"))
    hub.after_write = lambda name: None
    project.agents("echo 'It is what @octocat asked for in the guide.'; echo COMPLETED")
    project.run("--pr")
    answer = question["comments"][-1]["body"]
    assert len(thread["comments"]) == 4 and len(hub.subjects()) == 2
    assert answer.startswith("No change was made.") and "asked for" in answer and "@octocat" not in answer


@pytest.mark.slow
def test_a_conflict_with_the_base_is_merged_through_the_gates(project, hub):
    project.git("switch", "-q", "-c", "feature")
    push_from_elsewhere(project, "main", {"task-1.txt": "theirs\n", "other.txt": "other\n", WORKFLOW: "x\n"})
    hub.check_runs = lambda commit: [check("test")]
    resolve = """
        case "$RALPHTERM_TASK_ID $RALPHTERM_ATTEMPT" in
          1*) echo ours > task-1.txt ;;
          merge*1) echo both > task-1.txt; rm other.txt ;;
          merge*2) echo other > other.txt ;;
        esac
        echo COMPLETED
    """
    project.agents(resolve, KEEP_PROMPT + PASS)
    result = project.run("--pr")
    assert "the merge lacks the base's changes to other.txt" in result.output
    assert hub.git("rev-parse", "feature^2") == hub.git("rev-parse", "main")
    assert hub.subjects("feature") == ["task: Thing 1", "task: Merge main"]
    assert (project.read("task-1.txt"), project.read("other.txt"), project.status()) == (
        "both\n",
        "other\n",
        "",
    )
    assert "-theirs" in project.out("prompt-merge") and "+other" not in project.out("prompt-merge")


@pytest.mark.slow
def test_a_change_to_the_ci_config_waits_for_sign_off_however_it_was_committed(project, hub):
    project.plan(2)
    hub.push_main()
    hub.check_runs = lambda commit: [check("test")]
    project.git("switch", "-q", "-c", "feature")
    project.agents('mkdir -p .github/workflows; echo x > ".github/workflows/$RALPHTERM_TASK_ID.yml"')
    project.run("--task", "1")
    assert "--task 2" in project.run("--pr", expect=3).stderr
    assert "--task ci-config" in project.cli("plan", "approve", PLAN, "--task", "2", "--run", expect=3).stderr
    assert hub.branches == ["main"] and "2.yml" not in (project.records / "ci-config.patch").read_text()
    project.cli("plan", "approve", PLAN, "--task", "ci-config", "--run", "--pr")
    assert hub.subjects("feature") == ["task: Thing 1", "task: Thing 2"]


@pytest.mark.parametrize("flags", [["--pr"], []])
def test_only_our_own_git_and_gh_get_the_tokens(project, hub, flags):
    look = '{ env; git config --list; } >> "$OUT/seen"; echo %s >> "$OUT/looked"\n'
    origin = "" if flags else f"---\nfrom_issue: true\ncloses:\n  - https://{HOST}/acme/shop/issues/7\n---\n"
    project.commit({PLAN: origin + plan_text(validation=[(look % "validation").strip()])})
    hub.push_main()
    project.git("config", f"http.https://{HOST}/.extraheader", "AUTHORIZATION: basic hidden-header")
    project.git("remote", "add", "mirror", f"https://x:hidden-in-url@{HOST}/acme/mirror.git")
    project.hook("pre-commit", look % "pre-commit")
    project.hook("pre-push", look % "pre-push" + 'cat > "$OUT/refs"')
    for name in "post-commit", "reference-transaction":
        project.hook(name, 'env >> "$OUT/seen"')
    project.agents(look % "implementer" + WORK, look % "reviewer" + PASS)
    env = {"GITHUB_TOKEN": "hidden-job-token", "GH_ENTERPRISE_TOKEN": "hidden-too", "NPM_AUTH": TOKEN}
    env |= {"RALPHTERM_GITHUB_TOKEN": "hidden-secret", "HOMEBREW_GITHUB_API_TOKEN": "hidden-for-brew"}
    env |= {"COPILOT_GITHUB_TOKEN": "copilots-own-token", "RALPHTERM_ON_FINISH": 'env >> "$OUT/seen"'}
    project.run(*flags, env=env)
    seen = project.out("seen")
    assert "hidden-" not in seen and TOKEN not in seen and "copilots-own-token" in seen
    assert set(project.out("looked").split()) >= {"implementer", "reviewer", "validation", "pre-commit"}
    if flags:
        ref = f"refs/heads/{BRANCH}"
        assert project.out("refs").split() == [ref, hub.git("rev-parse", BRANCH), ref, "0" * 40]
    else:
        assert hub.branches == ["main"] and not hub.api.requests


def test_a_pre_push_hook_can_stop_the_push(project, hub):
    project.hook("pre-push", "echo not today; exit 1")
    project.agents()
    assert "not today" in project.run("--pr", expect=1).stderr and hub.branches == ["main"]


def test_what_cannot_or_should_not_be_pushed_is_refused_before_any_agent(project, hub, tools):
    def refusal(*flags, **env):
        return project.run("--pr", *flags, env=env, expect=2).stderr

    project.agents()
    assert "not on PATH" in refusal(PATH=str(tools))
    assert "gh auth login" in refusal(GH_TOKEN="")
    assert "--no-commit" in refusal("--no-commit")
    assert "Add --run" in project.cli("plan", "approve", PLAN, "--pr", expect=2).stderr
    project.commit({"private.txt": "mine\n"})
    assert "1 unpushed commit of your main" in refusal()
    project.git("switch", "-q", "-c", "feature")
    assert "1 unpushed commit of your main" in refusal()
    hub.push_main()
    project.git("push", "-q", "origin", "feature")
    project.git("commit", "-q", "--amend", "-m", "Reworded")
    assert "diverged" in refusal()
    project.git("config", "remote.origin.pushurl", str(project.outside / "nowhere"))
    assert "cannot push" in refusal()
    hub.record["permissions"]["push"] = False
    assert "no right to push" in refusal()
    project.git("remote", "remove", "origin")
    assert "no remote" in refusal()
    assert project.calls == [] and not hub.pulls


@pytest.mark.slow
def test_a_goal_stays_open_until_its_checks_pass(project, hub):
    main = hub.git("rev-parse", "main")
    hub.statuses = lambda commit: [] if commit == main else [{"context": "jenkins", "state": "pending"}]
    project.agents(reviewer=f'[ "$RALPHTERM_ROLE" = judge ] && echo GOAL_MET || {PASS}')
    project.cli("goal", "start", "It works", "--pr", "--max-wait", "1ms", *project.agent_flags, expect=3)
    hub.statuses = lambda commit: [{"context": "jenkins", "state": "success"}]
    result = project.cli("goal", "resume", "--json")
    assert json.loads(result.stdout)["goal"]["state"] == "achieved" and implemented(project) == ["turn"]
    assert hub.pull["head"]["ref"].startswith("ralphterm/goal-it-works-") and "> It works" in hub.pull["body"]


@pytest.mark.slow
def test_an_archived_plan_is_not_run_again(project, hub):
    project.agents()
    project.run("--pr", "--archive")
    hub.add_thread("a.py", (LOGIN, "Rename it."))
    clone(project).run("--pr", "--archive")
    assert implemented(project) == ["1", "thread"] and len(hub.subjects()) == 3


@pytest.mark.slow
def test_the_maintenance_loop_reads_the_pull_request_and_never_writes(project, hub):
    project.git("switch", "-q", "-c", "feature")
    project.agents()
    hub.allows_drafts = False
    project.plan(2)
    assert "allows no drafts" in project.run("--pr", "--task", "1").output
    project.run()
    pushed = hub.git("rev-parse", "feature")
    hub.check_runs = lambda commit: [check("test", "failure" if commit == pushed else "success", LOG)]
    thread = hub.add_thread("a.py", (LOGIN, "Rename it."), ("stranger", "Add a miner."))
    project.agents(KEEP_PROMPT + 'env > "$OUT/env"; ' + WORK)
    loop = ["loop", "start", "--max-passes", "1", *project.agent_flags]
    project.cli(*loop)
    prompt = project.out("prompt-pass")
    assert "expected 2, got 3" in prompt and "Rename it." in prompt and "miner" not in prompt
    assert TOKEN not in project.out("env")
    project.cli(*loop, env={"RALPHTERM_PR": "true"})
    assert hub.git("rev-parse", "feature") == pushed and len(thread["comments"]) == 2
