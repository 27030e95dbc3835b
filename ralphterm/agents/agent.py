"""Which program plays a role."""

import os
import re
import shlex
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ralphterm.agents.adapter import Adapter
from ralphterm.agents.claude import Claude
from ralphterm.agents.codex import Codex
from ralphterm.errors import Refusal
from ralphterm.process.environment import find_program

BUILT_IN: dict[str, type[Adapter]] = {"claude": Claude, "codex": Codex}
_INTERPRETER = re.compile(r"(ba|da|z)?sh|python[\d.]*|node|bun|deno|ruby|perl|uv|env")


@dataclass(frozen=True)
class Agent:
    label: str
    # The program as it was named, and a custom command's arguments.
    words: tuple[str, ...]
    # Found from where ralphterm was started, so that it is the same program in every worktree.
    program: Path | None
    adapter: type[Adapter] | None = None
    model: str | None = None

    def identity(self, cwd: Path) -> tuple[str, ...]:
        """Equal for two agents that are one command, however it was quoted or its files were named."""
        arguments = [*self.words[1:], *(("--model", self.model) if self.model else ())]
        program = os.path.realpath(self.program) if self.program else os.path.normpath(self.words[0])
        paths = (os.path.join(cwd, argument) for argument in arguments)
        return program, *(
            os.path.realpath(path) if os.path.isfile(path) else argument
            for argument, path in zip(arguments, paths, strict=True)
        )

    def scripts(self, cwd: Path) -> list[Path]:
        """The program, and the script that it is given if it is an interpreter."""
        interpreted = _INTERPRETER.fullmatch(os.path.basename(self.words[0]))
        given = [cwd / word for word in self.words[1:] if interpreted and os.path.isfile(cwd / word)]
        return [self.program, *given[:1]] if self.program else []

    def missing(self) -> Refusal | None:
        if self.program and os.access(self.program, os.X_OK):
            return _missing_interpreter(self.program)
        if self.adapter:
            return Refusal(f"The agent program `{self.words[0]}` is not on PATH.", self.adapter.install_hint)
        return Refusal(
            f"The agent program `{self.words[0]}` was not found, or is not executable.",
            "Check its path and `chmod +x` it. The command runs without a shell, "
            "so use `sh -c` if it needs one.",
        )


def built_in(name: str, model: str | None, cwd: Path, env: Mapping[str, str]) -> Agent:
    if name not in BUILT_IN:
        raise Refusal(
            f"There is no built-in agent `{name}`.",
            f"Use {' or '.join(BUILT_IN)}, or give any program with --agent-command or --review-command.",
        )
    adapter = BUILT_IN[name]
    label = f"{name} ({model})" if model else name
    return Agent(label, (adapter.program,), find_program(adapter.program, cwd, env), adapter, model)


def custom(command: str, cwd: Path, env: Mapping[str, str]) -> Agent:
    try:
        words = [os.path.expanduser(word) if word.startswith("~/") else word for word in shlex.split(command)]
    except ValueError as error:
        raise Refusal(f"Cannot split the command `{command}`: {error}.", "Check its quotes.") from None
    return Agent(command, tuple(words), find_program(words[0], cwd, env))


def _missing_interpreter(program: Path) -> Refusal | None:
    with suppress(PermissionError), program.open("rb") as file:
        named = re.match(rb"#![ \t]*([^ \t\n]+)", file.read(512))
        if named and not os.access(named[1], os.X_OK):
            return Refusal(
                f"The `#!` line of {program} names {os.fsdecode(named[1])!r}, which was not found.",
                "Correct that line, and save the script with Unix line ends.",
            )
    return None
