"""The manual says what the code does: nothing is missing from its tables, and nothing is invented."""

import re
import shlex
import tomllib
from pathlib import Path
from typing import get_args

import jinja2.meta
import pytest

from ralphterm import events
from ralphterm.agents.prompts import BUILT_IN, NAMES, OVERRIDES, SHARED_VARIABLES, Prompts
from ralphterm.cli.main import build_app
from ralphterm.config import Profile, Settings, WorkspaceSettings, keys_of, seconds
from ralphterm.reports.summary import Summary, TaskSummary

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PAGES_WITH_LINKS = [*PAGES, ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md"]


def commands_under(command, name):
    if not hasattr(command, "commands"):
        return {name: command.load()}
    return {
        path: leaf
        for word, child in command.commands.items()
        for path, leaf in commands_under(child, f"{name} {word}").items()
    }


COMMANDS = commands_under(build_app(), "ralphterm")


def section(page, heading):
    """Return the text between this heading and the next."""
    text = (ROOT / "docs" / page).read_text()
    return re.search(rf"^#+ {re.escape(heading)}\n(.*?)(?=^#|\Z)", text, re.M | re.S)[1]


def entries(text):
    """Return the cells of each table row that starts with code. A list item `names`: text has two."""
    rows = [row[2:-1].split(" |") for row in text.splitlines() if row.startswith("| `")]
    return rows + [list(item) for item in re.findall(r"^- (`.*?`): (.*(?:\n  .*)*)", text, re.M)]


def names_in(cell):
    return re.findall(r"`([\w.-]+)[^`]*`", cell)


def names_listed_in(text):
    return {name for entry in entries(text) for name in names_in(entry[0])}


def documented(page, heading):
    return names_listed_in(section(page, heading))


def described_commands():
    """Return each command's name, and the rest of its list item."""
    pattern = r"^- `([a-z][a-z-]*(?: [a-z][a-z-]*)*)(.*(?:\n  .*)*)"
    items = re.findall(pattern, (ROOT / "docs/commands.md").read_text(), re.M)
    return [(f"ralphterm {name}", text) for name, text in items]


def code_blocks(language):
    return [
        block
        for page in PAGES
        for block in re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)
    ]


def test_every_command_is_described_once():
    assert sorted(name for name, _ in described_commands()) == sorted(COMMANDS)


@pytest.mark.parametrize("name", COMMANDS)
def test_the_flags_of_each_command(name):
    """The manual gives a switch's opposite as a rule, and `--help` has each."""
    text = dict(described_commands())[name]
    listed = set(re.findall(r"(?<=[`\[| ])--?[a-z][a-z-]*", text))
    if "†" in text:
        listed |= documented("commands.md", "Agent options")
    assert listed == {word for option in COMMANDS[name].params for word in option.opts if word[0] == "-"}


def test_each_key_is_a_flag_of_run_or_is_listed():
    flags = {option.name for option in COMMANDS["ralphterm run"].params} - {"plan"}
    _, others = section("commands.md", "Settings").split("with no flag:")
    assert flags | set(names_in(others)) == set(keys_of(Settings))


def test_the_keys_of_working_copies():
    (example,) = (block for block in code_blocks("toml") if block.startswith("[workspace]"))
    assert set(tomllib.loads(example)["workspace"]) == set(keys_of(WorkspaceSettings))


def test_the_keys_of_a_profile():
    assert documented("agents.md", "Keys of a profile") == set(keys_of(Profile))


def test_the_numbers_given_as_defaults():
    stated = {
        names_in(flag)[0][2:].replace("-", "_"): seconds(default) if flag.endswith(" D`") else int(default)
        for flag, default, *_ in entries(section("commands.md", "Agent options"))
        if default.strip()[:1].isdigit()
    }
    assert stated == {key: value for key, value in Settings() if type(value) in (int, float)}


@pytest.mark.parametrize(
    "line",
    [line for block in code_blocks("sh") for line in block.splitlines() if line.startswith("ralphterm ")],
)
def test_the_commands_in_examples_parse(line):
    words = shlex.split(line, comments=True)
    (name,) = (name for name in COMMANDS if words[: len(name.split())] == name.split())
    given = COMMANDS[name].make_context(name, words[len(name.split()) :]).params
    assert not given.get("plan") or (ROOT / given["plan"]).is_file()


@pytest.mark.parametrize("block", code_blocks("toml"))
def test_the_configs_in_examples_load(block):
    assert Settings.model_validate(tomllib.loads(block)) != Settings()


def opening_comment(name):
    """Return the comment at the top of a built-in template, and the rest of the template."""
    return re.fullmatch(r"(\{#.*?#\}\n)(.*)", (BUILT_IN / name).read_text(), re.S).groups()


@pytest.mark.parametrize("name", NAMES)
def test_each_prompt_describes_its_variables(name):
    environment = jinja2.Environment()
    environment.filters["fenced"] = str
    comment, template = opening_comment(name)
    used = jinja2.meta.find_undeclared_variables(environment.parse(template))
    if name == "implementer.md":
        used |= set(SHARED_VARIABLES)
    elif name != "planner.md":
        used -= set(SHARED_VARIABLES)
    assert names_listed_in(comment) == used


@pytest.mark.parametrize("name", NAMES)
def test_the_description_is_no_part_of_the_prompt(name, tmp_path):
    (tmp_path / OVERRIDES).mkdir()
    (tmp_path / OVERRIDES / name).write_text(opening_comment(name)[0] + "The first line.\n")
    assert Prompts(tmp_path).render(name) == "The first line.\n"


def test_the_example_of_an_overridden_prompt_is_accepted(tmp_path):
    (tmp_path / OVERRIDES).mkdir()
    (tmp_path / OVERRIDES / "reviewer.md").write_text(code_blocks("jinja")[0])
    assert Prompts(tmp_path).overridden == ["reviewer.md"]


@pytest.mark.parametrize(("heading", "model"), [("summary.json", Summary), ("A task", TaskSummary)])
def test_the_fields_of_the_summary(heading, model):
    assert documented("records.md", heading) == set(model.model_fields)


def test_the_events_and_their_fields():
    rows = entries(section("records.md", "Events"))
    listed = {names_in(kind)[0]: {"type", "at", *names_in(fields)} for kind, fields in rows}
    kinds = get_args(get_args(events.Event)[0])
    assert listed == {kind.model_fields["type"].default: set(kind.model_fields) for kind in kinds}


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


@pytest.mark.parametrize("page", PAGES_WITH_LINKS, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = re.sub(r"(`+).*?\1", "", page.read_text(), flags=re.S)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("page", PAGES_WITH_LINKS, ids=lambda page: page.name)
def test_links_lead_to_headings(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)", page.read_text()):
        headings = re.findall(r"^#+ (.*)", (page.parent / (target or page.name)).read_text(), re.M)
        assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
