"""What a working copy has, and where it lies."""

import os
import shutil
from pathlib import Path

import pytest

from ralphterm.files import replace_path
from tests.support.project import PASS, PLAN, RALPHTERM, WORK, plan_text

LINES = "".join(f"line {number}\n" for number in range(30))


def sparse_file(path, size):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.truncate(size)


def places(project):
    return [Path(line) for line in project.out("places").splitlines()]


@pytest.mark.parametrize("flags", [(), ("--jobs", "2"), ("--workspace-id", "w")])
def test_every_step_runs_outside_the_checkout_in_the_matching_folder(project, flags):
    project.commit({"sub/file": ""})
    note = "pwd >> $OUT/places; test -d $(git rev-parse --show-toplevel)/.git"
    project.plan(1, [note])
    project.hook("pre-commit", f"cd sub; {note}")
    project.agents(f"{note} && {{ {WORK}; }}", f"{note} && {PASS}")
    project.run(*flags, plan=f"../{PLAN}", cwd=project.root / "sub")

    assert len(places(project)) == 4
    assert all(place.name == "sub" and place.parent.parent == project.copies for place in places(project))
    assert not any(place.exists() for place in places(project))
    assert project.copies.exists() == ("w" in flags)


def test_it_has_the_checkouts_identity_settings_tags_and_neighbours(project):
    included = project.outside / "work.inc"
    included.write_text('[user]\nname = "At \\"Work\\""\n')
    project.git("config", "--unset", "user.name")
    project.git("config", "--global", f"includeIf.gitdir:{project.root}/.path", str(included))
    project.git("tag", "-am", "one", "v1")
    project.write(
        {"../lib/code.txt": "neighbour\n", ".git/info/exclude": "local.txt\n", "local.txt": "local\n"}
    )
    look = "git config user.name; git describe; git branch --show-current; cat ../lib/code.txt local.txt"
    project.agents(f"{{ {look}; git status -s; }} > $OUT/seen; {WORK}")
    project.run()
    assert project.out("seen").splitlines() == ['At "Work"', "v1", "main", "neighbour", "local"]


def test_agents_read_uncommitted_documents_and_instructions_which_stay_uncommitted(project):
    project.commit({"AGENTS.md": LINES})
    files = {"AGENTS.md": "mine\n" + LINES, "web/CLAUDE.md": "web\n", "docs/plans/notes.md": "why\n"}
    project.write({**files, PLAN: plan_text(2) + "Uncommitted.\n", "src/draft.py": "unseen\n"})
    look = "head -qn1 AGENTS.md web/CLAUDE.md docs/plans/notes.md src/* | xargs >> $OUT/seen"
    project.agents(f"{look}; git reset -q --hard; git clean -qfdx; {WORK}", f"{look}; {PASS}")
    said = project.run("--validate", "! grep -q mine AGENTS.md && test ! -e web").stdout

    assert project.out("seen").splitlines() == ["mine web why"] * 4
    assert "do not see your uncommitted changes to src/draft.py." in said
    assert project.committed("HEAD~") == {"task-1.txt", PLAN} and "Uncommitted." in project.git(
        "show", f"HEAD:{PLAN}"
    )
    assert {name: project.read(name) for name in files} == files


def test_a_task_can_change_an_instruction_file_that_has_an_uncommitted_edit(project):
    project.commit({"AGENTS.md": LINES})
    project.write({"AGENTS.md": "mine\n" + LINES})
    project.agents("echo task >> AGENTS.md")
    project.run()
    assert project.git("show", "HEAD:AGENTS.md") == LINES + "task"
    assert project.read("AGENTS.md") == f"mine\n{LINES}task\n"


def test_the_implementer_cannot_change_the_reviewers_uncommitted_instructions(project):
    project.commit({".gitignore": "CLAUDE.local.md\n"})
    project.write({"AGENTS.md": "strict\n", "CLAUDE.local.md": "strict\n"})
    project.agents(
        f"echo lenient | tee AGENTS.md > CLAUDE.local.md; {WORK}", f"cat [AC]*.md > $OUT/seen; {PASS}"
    )
    project.run()
    assert project.out("seen").split() == ["strict", "strict"]


def test_the_checkouts_path_in_a_plan_becomes_the_copys(project):
    text = plan_text().replace("Make thing 1", f"Write {project.root}/made.txt")
    project.commit({PLAN: text})
    from_prompt = "$(sed -n 's/^- . . Write //p' | sort -u)"
    project.agents(f"touch {from_prompt}; test -e $(sed -n 's/.*Write //p' {PLAN}) && test -e made.txt")
    project.run("--max-fix-retries", "0")
    assert project.committed() == {"made.txt", PLAN} and project.read(PLAN) == text.replace("[ ]", "[x]")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("/app /app/x '/app' (/app). In /app.", "/c /c/x '/c' (/c). In /c."),
        ("-I/app/include", "-I/app/include"),
        ("cc -I/app/include sqlite:////app/db", "cc -I/c/include sqlite:////c/db"),
        ("/apple src/app /app.bak /app-2 ./app /srv/app", "/apple src/app /app.bak /app-2 ./app /srv/app"),
    ],
)
def test_only_whole_paths_are_replaced(text, expected):
    assert replace_path(text, Path("/app"), Path("/c")) == expected


def test_links_and_env_files_lead_into_the_copy(project):
    project.commit({".gitignore": ".env\nlinks/\n", "value.txt": "old\n"})
    project.write({".env": f"FILE={project.root}/value.txt\n", "../../far.txt": "far\n", "links/keep": ""})
    for name, target in {
        "abs": project.root / "value.txt",
        "back": "../../repo/value.txt",
        "far": "../../../far.txt",
    }.items():
        (project.root / "links" / name).symlink_to(target)
    project.plan(1, ['. ./.env; cat "$FILE" links/abs links/back links/far > $OUT/seen'])
    project.agents("echo new > value.txt")
    project.run()
    assert project.out("seen").split() == ["new", "new", "new", "far"]


def test_large_data_and_worktrees_are_left_out_and_named_but_packages_never(project):
    project.commit({".gitignore": "data/\nnode_modules/\n.worktrees/\nsmall/\n"})
    sparse_file(project.root / "data/big.bin", 1100 * 10**6)
    sparse_file(project.root / "node_modules/big.node", 1100 * 10**6)
    project.write({"small/a": "a\n"})
    project.git("worktree", "add", "-q", ".worktrees/other")
    project.agents(f"ls -d data/* small/a node_modules/big.node .worktrees/other > $OUT/seen; {WORK}")
    said = project.run().stdout

    assert project.out("seen").split() == ["node_modules/big.node", "small/a"]
    assert "lack .worktrees/other (a worktree).\n" in said and "lack data/big.bin (too large). To" in said
    assert "data" in project.record("implementer.prompt.md").partition("This copy lacks")[2]


def test_a_large_cache_gives_way_to_data_and_is_no_cause_for_a_warning(project):
    project.commit({".gitignore": "data/\ntarget/\n"})
    project.write({"target/CACHEDIR.TAG": ""})
    sparse_file(project.root / "data/rows.bin", 600 * 10**6)
    sparse_file(project.root / "target/lib.rlib", 500 * 10**6)
    project.agents(f"ls -d data/rows.bin target > $OUT/seen; {WORK}")
    said = project.run().stdout

    assert project.out("seen") == "data/rows.bin"
    assert "target (too large)" in said and project.summary["warnings"] == []


def test_a_failed_copy_stops_the_run_whatever_the_file_is_called(project):
    project.commit({".gitignore": "node_modules/\n"})
    project.write({"node_modules/preserve/index.js": ""})
    full = "cp: error writing 'node_modules/preserve/index.js': No space left on device"
    project.script(project.outside / "programs/cp", f'echo "{full}" >&2; exit 1')
    project.agents()
    result = project.run(env={"PATH": f"{project.outside}/programs:{project.env['PATH']}"}, expect=None)
    assert result.returncode and "No space left" in result.output and project.task_commits() == []


@pytest.mark.skipif(os.geteuid() == 0, reason="root can read everything")
def test_unreadable_files_are_left_out_and_named(project):
    project.commit({".gitignore": "data/\n"})
    project.write({"data/open": "", "data/closed": ""})
    (project.root / "data/closed").chmod(0)
    project.agents(f"ls data > $OUT/seen; {WORK}")
    assert "data/closed (unreadable)" in project.run().stdout
    assert project.out("seen") == "open"


def test_only_what_link_lists_is_shared_and_copy_adds_untracked_files(project):
    config = '[workspace]\nlink = ["data"]\ncopy = ["*.local"]\nsetup = ["echo made > made.txt"]\n'
    project.commit({".gitignore": "data/\nown/\n", ".ralphterm.toml": config})
    project.write({"data/rows": "", "own/rows": "", "settings.local": "x\n"})
    project.plan(2, ["test -e data/rows -a -e settings.local -a -e made.txt"])
    project.agents(f"echo x | tee -a data/rows >> own/rows; git clean -qfdx; git add -A; {WORK}")
    project.run("--max-fix-retries", "0")
    assert (project.read("data/rows"), project.read("own/rows")) == ("x\nx\n", "")
    assert project.committed("HEAD~") | project.committed() == {"task-1.txt", "task-2.txt", PLAN}


def test_link_refuses_tracked_files(project):
    project.commit({".ralphterm.toml": '[workspace]\nlink = ["docs"]\n'})
    project.agents()
    assert "`workspace.link` names docs" in project.run(expect=2).stderr


def test_packages_that_the_project_forgot_to_ignore_are_copied_and_never_committed(project):
    project.write({"node_modules/pkg/index.js": "", "env/pyvenv.cfg": "", "env/lib/a.py": ""})
    project.plan(1, ["test -e node_modules/pkg/index.js -a -e env/lib/a.py"])
    project.agents(f"mkdir __pycache__; touch node_modules/new.js env/lib/b.py __pycache__/a.pyc; {WORK}")
    project.run()
    assert project.committed() == {"task-1.txt", PLAN}


def test_a_planner_gets_uncommitted_files_and_no_ignored_ones(project):
    project.commit({".gitignore": ".env\n"})
    project.write({".env": "KEY=1\n", "draft.txt": "mine\n", "README.md": "edited\n"})
    (project.outside / "plan.md").write_text(plan_text())
    planner = project.agent(
        "planner", "cat .env draft.txt README.md > $OUT/seen 2>/dev/null; rm -r *; cat $OUT/plan.md"
    )
    project.cli("plan", "new", "Do it", "--agent-command", planner, expect=None)
    assert project.out("seen").split() == ["mine", "edited"]
    assert project.read("draft.txt") == "mine\n" and not project.copies.exists()


def test_copies_go_under_the_configured_root(project):
    project.commit({".ralphterm.toml": '[workspace]\nroot = "~/copies"\n'})
    project.agents(f"pwd >> $OUT/places; {WORK}")
    project.run()
    assert places(project)[0].is_relative_to(f"{project.env['HOME']}/copies") and not project.copies.exists()


def test_a_root_inside_the_checkout_is_refused(project):
    project.commit({".ralphterm.toml": '[workspace]\nroot = "tmp"\n'})
    project.agents()
    assert "inside the checkout" in project.run(expect=2).stderr


def test_copies_go_to_the_cache_if_the_parent_lies_in_a_repository(project):
    project.git("init", "-q", "..")
    project.write({"../lib/code.txt": "neighbour\n"})
    project.plan(1, ["test -s ../lib/code.txt"])
    project.agents(f"pwd >> $OUT/places; {WORK}")
    project.run(env={"XDG_CACHE_HOME": str(project.root.parents[1] / "cache")})
    assert places(project)[0].is_relative_to(project.root.parents[1] / "cache/ralphterm")


def test_with_little_room_it_uses_fewer_copies_and_with_none_it_refuses(project):
    room = shutil.disk_usage(project.root).free - 2 * 10**9
    project.commit({".gitignore": "node_modules/\n"})
    project.commit({PLAN: plan_text(2).replace("- [ ]", "Depends on: none\n- [ ]")})
    project.agents(f"pwd >> $OUT/places; {WORK}")
    sparse_file(project.root / "node_modules/big", room)
    assert " GB free in " in project.run(expect=2).stderr and project.calls == []

    sparse_file(project.root / "node_modules/big", int(room / 2.5))
    assert "room for 2 working copies" in project.run("--jobs", "2").stdout
    assert len(set(places(project))) == 1


def test_a_command_that_is_typed_in_a_copy_acts_on_the_checkout(project):
    project.agents(f"{' '.join(RALPHTERM)} status --json > $OUT/status; {WORK}")
    project.run()
    assert project.summary["run_id"] in project.out("status")
