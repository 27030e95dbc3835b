"""Promise 8: secrets stay out."""

import json
import zipfile

import pytest

from ralphterm.plan.parse import parse_plan
from ralphterm.secrets import Secrets
from ralphterm.state.task import Session, TaskState
from tests.support.project import PASS, PLAN, WORK, files_under

SECRET = "sk-test-5f3a9c0d1e2b"
ENV = {"SERVICE_API_KEY": SECRET}


def assert_not_leaked(project, result):
    assert SECRET not in result.output
    assert [
        path
        for path, content in files_under(project.root / ".git/ralphterm").items()
        if SECRET.encode() in content
    ] == []


def test_a_printed_secret_is_in_no_record_prompt_or_output(project):
    in_two = f"printf {SECRET[:9]}; sleep 0.1; echo {SECRET[9:]}"
    project.write({PLAN: f"## Task 1: Use {SECRET}\n- [ ] a\n"})
    project.agents(
        f"{in_two}; {WORK}",
        f'echo "$SERVICE_API_KEY" > "$RALPHTERM_REPLY_FILE"; {PASS} >> "$RALPHTERM_REPLY_FILE"',
    )
    result = project.run("--validate", f"echo {SECRET}", "--note", SECRET, env=ENV)

    assert_not_leaked(project, result)
    assert "[redacted:SERVICE_API_KEY]" in project.record("implementer.raw.log")
    assert SECRET not in project.git("log", "--format=%B")


@pytest.mark.parametrize(
    ("implementer", "validation"),
    [
        ('echo "key = $SERVICE_API_KEY" > settings', "true"),
        ('printf "\\0$SERVICE_API_KEY" > settings', "true"),
        ("touch settings", "env > settings"),
    ],
)
def test_an_attempt_that_writes_a_secret_to_a_file_fails(project, implementer, validation):
    project.agents(implementer)
    result = project.run("--validate", validation, env=ENV, expect=1)

    assert "$SERVICE_API_KEY in settings" in result.stderr
    assert_not_leaked(project, result)
    assert "binary" not in (project.records / "diff.patch").read_text()
    assert project.task_commits() == []


IN_FILES = {
    ".env": f"export STRIPE_KEY='{SECRET}' # live\r\nDB_HOST=db.internal.example.com\r\n",
    "web/.env.local": "DATABASE_URL=postgres://app:hunter2%40hunter2@db/app\n",
    "private/prod.env": "MYSQL_PWD=correct-horse-battery\n",
}
VALUES = [SECRET, "hunter2%40hunter2", "hunter2@hunter2", "correct-horse-battery"]
SHOW = f"cat {' '.join(IN_FILES)}; printf 'hunter2@%s\\n' hunter2"


@pytest.fixture
def with_env_files(project):
    project.commit({".gitignore": ".env*\n!.env.example\nprivate/\n", "web/index.html": ""})
    project.write(IN_FILES)


def leaked(*contents):
    texts = [each if isinstance(each, str) else each.decode(errors="replace") for each in contents]
    return [value for value in VALUES if any(value in text for text in texts)]


def test_secrets_of_env_files_reach_nothing_that_is_kept_or_shown(project, with_env_files):
    config = f"on_finish = {json.dumps(SHOW)}\n[workspace]\nsetup = [{json.dumps(SHOW)}]\n"
    project.commit({".ralphterm.toml": config})
    project.agents(f"{SHOW}; {WORK}", f"{SHOW}; {PASS}")
    junit, archive = project.outside / "junit.xml", project.outside / "state.zip"
    results = [project.run("--validate", SHOW, "--note", SECRET, "--junit", junit)]
    project.plan(tasks=2, validation=[f"{SHOW}; false"])
    results += [
        project.run("--validate", f"echo {SECRET}", "--max-fix-retries", "0", expect=1),
        project.cli("doctor", PLAN, expect=1),
        project.cli("report"),
        project.cli("state", "export", archive),
    ]

    assert "[redacted:MYSQL_PWD]" in project.record("implementer.raw.log")
    assert "[redacted:DATABASE_URL]" in results[2].output and "db.internal.example.com" in results[2].output
    with zipfile.ZipFile(archive) as export:
        exported = [export.read(name) for name in export.namelist()]
    stored = files_under(project.root / ".git/ralphterm").values()
    outputs = [result.output for result in results]
    assert leaked(*outputs, *stored, *exported, junit.read_bytes(), project.git("log", "-p")) == []


def test_a_copy_of_an_env_file_fails_for_its_short_passwords_and_its_urls_with_tokens(project):
    real = {
        "DATABASE_URL": "postgres://app:s3cr3tPw9@db.example.invalid/app",
        "DB_PASSWORD": "Hunter2!x9",
        "SENTRY_DSN": "https://0123456789abcdef0123456789abcdef@o1.example.invalid/42",
    }
    harmless = "PG_PASSWORD=postgres\nJWT_SECRET=your-secret-key\nPARTITION_KEY=customer_region\n"
    project.commit({".gitignore": ".env\n"})
    project.write({".env": harmless + "".join(f"{name}={value}\n" for name, value in real.items())})
    project.agents("cat .env; cp .env .env.example; echo COMPLETED")

    result = project.run("--max-fix-retries", "0", expect=1)

    assert all(f"${name} in .env.example" in result.stderr for name in real)
    assert not any(value in project.record("implementer.raw.log") for value in real.values())
    project.agents("head -3 .env > .env.example; echo COMPLETED")
    project.run()
    assert project.git("show", "HEAD:.env.example") == harmless.strip()


def test_no_change_of_an_agent_frees_a_secret_for_the_next_run(project, with_env_files):
    project.agents(
        "cp .env settings; echo > .gitignore; git add settings; git commit -qm mine; echo COMPLETED"
    )
    assert "$STRIPE_KEY in settings" in project.run("--max-fix-retries", "0", expect=1).stderr
    assert project.read(".gitignore") == "\n"

    project.agents("echo COMPLETED")
    result = project.run("--max-fix-retries", "0", expect=1)
    assert "$STRIPE_KEY in settings" in result.stderr
    assert_not_leaked(project, result)


def test_examples_hosts_and_plain_urls_can_be_committed(project):
    example = "API_KEY=change-me-please\nDATABASE_URL=postgres://app:example-password@db/app\n"
    plain = "DB_HOST=db.internal.example.com\nTOKEN_URL=https://example.com/oauth2/token\n"
    project.commit({".gitignore": ".env\n", ".env.example": example})
    project.write({".env": example + plain})
    project.agents("cp .env settings; echo COMPLETED")
    project.run(env={"DB_PASS": "example-password"})

    assert project.git("show", "HEAD:settings") + "\n" == example + plain
    assert "change-me-please" in project.record("diff.patch")


def test_a_branch_review_hides_a_secret_that_the_branch_committed(project, with_env_files):
    project.git("switch", "-qc", "feature")
    project.commit({"settings": SECRET})
    project.agents()
    assert_not_leaked(project, project.cli("review", "--base", "main", *project.agent_flags))


@pytest.mark.parametrize("moment", ["reviewer", "post-commit"])
def test_a_killed_run_has_stored_no_secret_and_goes_on_where_it_was(project, moment):
    project.commit({".gitignore": "/docs/plans/private.md\n"})
    plan = "docs/plans/private.md"
    project.write({plan: f"## Task 1: Use {SECRET}\n- [ ] Send `{SECRET}`\n- [ ] Ask for {SECRET}\n"})
    kill = 'mkdir "$OUT/killed" 2>/dev/null && kill -9 "$(cat "$OUT/pid")"; '
    project.agents(f"echo {SECRET}; echo 'MANUAL: Ask for {SECRET}'; {WORK}", f"{PASS}")
    if moment == "reviewer":
        project.flags["--review-command"] = project.agent("reviewer", kill + PASS)
    else:
        project.hook(moment, kill + "true")
    through = ("sh", "-c", 'echo $$ > "$OUT/pid"; exec "$@"', "sh")
    result = project.run("--note", SECRET, plan=plan, env=ENV, through=through, expect=-9)

    assert (project.root / ".git/ralphterm/state.db-wal").stat().st_size
    assert_not_leaked(project, result)
    assert not project.has_object_with(SECRET)

    assert_not_leaked(project, project.run("--note", SECRET, plan=plan, env=ENV, expect=3))
    assert project.calls.count("implementer 1 1") == 1 and len(project.task_commits()) == 1
    assert project.read(plan).endswith(f"- [x] Send `{SECRET}`\n- [ ] Ask for {SECRET}\n")


@pytest.mark.parametrize(("added", "is_kept"), [("", True), (" twice", False)])
def test_a_stored_task_with_a_secret_keeps_its_session_unless_it_is_reworded(added, is_kept):
    before, now = (parse_plan(f"## Task 1: Use\n- [ ] Send {SECRET}{end}\n").tasks[0] for end in ("", added))
    work = TaskState.new(PLAN, before, "0" * 40, "0" * 40).with_session(Session(id="1", owner="me"))
    stored = work.redacted(Secrets(ENV).redact)
    stored.assign(now)
    assert bool(stored.session) == is_kept
