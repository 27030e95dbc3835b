"""The files that a copy lacks while it is reviewed. The agents here are scripts, under the CLIs' names."""

import json
from dataclasses import replace

import pytest

from ralphterm.agents.built_in import ADAPTERS
from ralphterm.workspace.copies.withheld import WithheldFiles
from tests.real_agents.events import INVOCATION
from tests.support.project import PLAN, WORK

FILES = [".env", ".env.example", "app/.env.local", "app/key.pem", "app/main.py", "key.pem", "secrets/a/b"]
ENV_FILES = [".env", "app/.env.local"]
LIST_FILES = (
    'find . -name .git -prune -o ! -type d -print | cut -c3- > "$OUT/$RALPHTERM_ROLE-$RALPHTERM_ATTEMPT"'
)
GEMINI_POLICY = """
rule = [
    { toolName = "read_file", argsPattern = "pem", decision = "deny", priority = 1 },
    { toolName = "read_file", argsPattern = '"file_path":"app/', decision = "allow", priority = 2 },
    { toolName = "read_file", argsPattern = "(?<broken", decision = "deny", priority = 3 },
]
"""


def denying(*rules):
    return json.dumps({"permissions": {"deny": rules}})


@pytest.mark.parametrize(
    ("agent", "file", "text", "covered"),
    [
        (
            "claude",
            "repo/.claude/settings.json",
            denying("Read(*.pem)", "Edit(.env)"),
            ["app/key.pem", "key.pem"],
        ),
        ("claude", "repo/.claude/settings.local.json", denying("Read(/key.pem)", "Read(!)"), ["key.pem"]),
        ("claude", ".claude/settings.json", denying("Read(./secrets/**)", "Read(/key.pem)"), ["secrets/a/b"]),
        (
            "claude",
            ".claude/settings.json",
            denying("Read(~/repo/key.*)", "Read(//**/.env)"),
            [".env", "key.pem"],
        ),
        ("opencode", "repo/opencode.json", "{}", ENV_FILES),
        (
            "opencode",
            ".config/opencode/opencode.json",
            json.dumps({"permission": {"read": {"*.env": "allow", "app/*": "ask", "*.p?": "allow"}}}),
            ["app/.env.local", "app/key.pem"],
        ),
        ("gemini", "repo/.geminiignore", "secrets/\n", [*ENV_FILES, "secrets/a/b"]),
        ("gemini", ".gemini/policies/own.toml", GEMINI_POLICY, [*ENV_FILES, "key.pem"]),
        ("codex", "repo/.claude/settings.json", denying("Read(.env)"), []),
    ],
)
def test_each_clis_own_rules_say_which_files_it_may_not_read(tmp_path, agent, file, text, covered):
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text(text)
    rules = ADAPTERS[agent].read_rules(tmp_path / "repo", tmp_path / "repo", {"HOME": str(tmp_path)})
    assert [path for path in FILES if any(rule(path) for rule in rules)] == covered


def scripted_claude(project, body):
    """Put a `claude` on PATH that runs this script and replies with its output. Return the environment."""
    result = json.dumps({"type": "result", "is_error": False, "result": "%s"})
    project.script(project.outside / "bin/claude", f"reply=$({body})\nprintf '{result}\\n' \"$reply\"")
    return {"PATH": f"{project.outside}/bin:{project.env['PATH']}"}


@pytest.mark.parametrize("is_built_in", [True, False], ids=["reads only", "may run tests"])
def test_a_reviewer_lacks_private_files_and_the_implementer_gets_them_back(project, is_built_in):
    rules = denying("Read(.env)", "Read(*.pem)", "Read(node_modules/**)")
    ignored = [
        ".env",
        "data/prod.env",
        "data/big.db",
        "data/own.pem",
        "node_modules/a/index.js",
        "CLAUDE.local.md",
        "mixed/old.db",
    ]
    project.commit(
        {".gitignore": ".env\ndata\nnode_modules\n*.local.md\n*.db\n", ".claude/settings.json": rules}
    )
    project.commit({"key.pem": "a", "changed.pem": "a"})
    project.write(dict.fromkeys(ignored, "a"))
    implement = (
        f"cat data/big.db > $OUT/db; echo b | tee changed.pem data/big.db mixed/new.txt > /dev/null; {WORK}"
    )
    review = "if [ $RALPHTERM_ATTEMPT = 1 ]; then echo REVIEW_FAIL; else echo REVIEW_PASS; fi"
    env = scripted_claude(
        project, f"{LIST_FILES}; if [ $RALPHTERM_ROLE = reviewer ]; then {review}; else {implement}; fi"
    )
    reviewer = ["--review-agent", "claude", "--review-model", "other"]
    if not is_built_in:
        reviewer = ["--review-command", project.agent("reviewer", f"{LIST_FILES}; {review}")]

    project.run("--agent", "claude", *reviewer, "--max-review-retries", "1", env=env)

    implementer, reviewed = (set(project.out(name).split()) for name in ("implementer-2", "reviewer-2"))
    others = {"data/prod.env"} if is_built_in else set()
    assert implementer - reviewed == {".env", "data/own.pem", "key.pem", *others}
    assert implementer >= {*ignored, "key.pem"} and project.out("db").strip() == "b"
    assert "key.pem" in project.record("reviewer.prompt.md")
    assert project.committed() == {PLAN, "task-1.txt", "changed.pem", "mixed/new.txt"}
    assert not project.root.with_name("repo.ralphterm").exists()


def test_a_reviewers_git_shows_the_work_and_no_private_file(project):
    rules = denying("Read(*.pem)", "Read(.*)")
    project.commit({".gitattributes": "*.bat eol=crlf\n", "a.bat": "a\n", "key.pem": "the key"})
    project.commit({".gitignore": ".env\n*.out\n", ".claude/settings.json": rules})
    project.write({".env": "a"})
    implement = (
        "git ls-files -t key.pem > $OUT/index; echo b | tee README.md result.out > /dev/null; "
        "rm -rf .env; mkdir .env; touch .env/code; git add -f .env; echo COMPLETED"
    )
    review = "git diff HEAD > $OUT/diff; ls .env/code result.out > $OUT/files; touch a.bat; echo REVIEW_FAIL"
    flags = "--review-command", project.agent("reviewer", review), "--max-review-retries", "1"

    project.run("--agent", "claude", *flags, env=scripted_claude(project, implement), expect=1)

    assert "README.md" in project.out("diff") and "key" not in project.out("diff")
    assert project.out("files").split() == [".env/code", "result.out"]
    assert project.calls == ["reviewer 1 1", "reviewer 1 2"] and project.out("index") == "H key.pem"


def test_what_a_killed_review_had_taken_out_goes_with_its_copy(project):
    project.commit({".gitignore": ".env\n"})
    project.write({".env": "a"})
    env = scripted_claude(
        project, '[ -e "$OUT/killed" ] || { touch "$OUT/killed"; kill -9 $PPID; }; echo REVIEW_PASS'
    )
    project.agents(reviewer=None)

    project.run("--review-agent", "claude", env=env, expect=None)
    assert WithheldFiles(project.root.with_name("repo.ralphterm") / "jobs.1").folder.exists()
    project.run("--review-agent", "claude", env=env)

    assert project.read(".env") == "a" and not project.root.with_name("repo.ralphterm").exists()


def test_nothing_is_put_back_through_a_link_that_took_a_folders_place(tmp_path):
    folder, outside = tmp_path / "copy/app", tmp_path / "outside"
    for each in (folder, outside):
        each.mkdir(parents=True)
        (each / ".env").write_text(each.name)
    withheld = WithheldFiles(folder.parent)
    withheld.take_out(["app/.env"])
    folder.rmdir()
    folder.symlink_to(outside)

    withheld.put_back()

    assert (outside / ".env").read_text() == "outside" and not withheld.folder.exists()


@pytest.mark.parametrize(
    ("reads", "could_not_read"),
    [
        ([], False),
        ([("copy/code", True)], True),
        ([("copy/code", True), ("record", False)], True),
        ([("copy/code", True), ("copy/other", False)], False),
        ([("copy/.env", True), ("record", True), ("copy/\0", True)], False),
    ],
)
def test_a_reviewer_could_not_read_if_each_file_of_the_project_was_refused(tmp_path, reads, could_not_read):
    (copy := tmp_path / "copy").mkdir()
    for name in ("copy/code", "copy/other", "record"):
        (tmp_path / name).touch()
    adapter = ADAPTERS["copilot"](replace(INVOCATION, root=copy, cwd=copy))
    for name, is_refused in reads:
        adapter.note_read(f"../{name}", is_refused)
    assert adapter.could_not_read == could_not_read
