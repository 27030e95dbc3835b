"""`ralphterm init`: writes a first config from the agents and the test commands that it finds."""

import json
from collections.abc import Mapping
from pathlib import Path

from ralphterm.agents.built_in import ADAPTERS
from ralphterm.config import CONFIG_NAME
from ralphterm.errors import Refusal
from ralphterm.git.checkout import Checkout
from ralphterm.process.environment import find_program
from ralphterm.run.validation_guess import commands_on_disk

_RETRY_LINES = [
    "# How often a task goes back to the implementer after a failed review.",
    "max_review_retries = 3",
]


def write_first_config(checkout: Checkout, env: Mapping[str, str]) -> tuple[Path, str]:
    """Write the config file, and return its path and text. Refuse if there is one already."""
    path = checkout.root / CONFIG_NAME
    commands = commands_on_disk(checkout, checkout.root)
    sections = (_agent_lines(checkout.root, env), _RETRY_LINES, _validation_lines(commands))
    text = "\n\n".join("\n".join(lines) for lines in sections) + "\n"
    try:
        with path.open("x") as file:
            file.write(text)
    except FileExistsError:
        raise Refusal(f"{path} exists already.", "Edit it, or move it away and run this again.") from None
    return path, text


def _agent_lines(root: Path, env: Mapping[str, str]) -> list[str]:
    # Two agents that are one program would not review each other independently.
    by_program: dict[Path, str] = {}
    for name in ADAPTERS:
        if program := find_program(ADAPTERS[name].program, root, env):
            by_program.setdefault(program, name)
    found = list(by_program.values())
    if not found:
        return [
            f"# No built-in agent is on PATH. Install one ({', '.join(ADAPTERS)}),",
            "# or name any program:",
            '# agent_command = "my-agent --yes"',
            '# review_command = ["my-reviewer"]',
        ]
    if len(found) == 1:
        return [_setting("agent", found[0]), *_own_review_lines(found[0], root, env)]
    return [_setting("agent", found[0]), _setting("review_agent", found[1:2]), "require_review = true"]


def _own_review_lines(name: str, root: Path, env: Mapping[str, str]) -> list[str]:
    """Return the lines that have the only agent review with another model than it implements with."""
    adapter = ADAPTERS[name]
    models = [*adapter.configured_models(root, env), *adapter.usual_models]
    # An alias such as "opus" is part of the full name of its model.
    others = [model for model in models[1:] if model not in models[0]]
    if not others:
        return [
            "# No second agent is on PATH. For a review, install one, or give this one another model:",
            f"# {_setting('review_agent', [name])}",
            '# review_model = "MODEL"',
            "# require_review = true",
        ]
    return [
        "# No second agent is on PATH, so another of its models reviews. Check that your account has both.",
        _setting("model", models[0]),
        _setting("review_agent", [name]),
        _setting("review_model", others[0]),
        "require_review = true",
    ]


def _validation_lines(commands: list[str]) -> list[str]:
    if commands:
        return ["# Runs after every task, after the plan's own commands.", _setting("validate", commands)]
    return [
        "# No test command was found. Without one here or in the plan, nothing tests the work.",
        '# validate = ["make test"]',
    ]


def _setting(key: str, value: str | list[str]) -> str:
    # JSON's strings and arrays are TOML's too.
    return f"{key} = {json.dumps(value)}"
