"""An agent, which is a built-in CLI or a custom command, and what is asked of it."""

import os
import re
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from ralphterm.agents.adapter import Adapter
from ralphterm.agents.instructions import BaseFiles
from ralphterm.config import ToolSet
from ralphterm.errors import Refusal
from ralphterm.model import Gate, Role
from ralphterm.state.task import TaskState

# These only choose the protocol, so `opencode acp` is the same agent as `opencode`.
_ACP_SWITCHES = ("acp", "--acp", "--experimental-acp", "--stdio")
_INTERPRETER = re.compile(r"(ba|da|z)?sh|python[\d.]*|node|bun|deno|ruby|perl|uv|env")


class Agent(NamedTuple):
    """A built-in CLI or a custom command, with all that is needed to start it."""

    label: str
    # The program as it was named, and the arguments of a custom command or an ACP agent.
    words: tuple[str, ...]
    # Found from where ralphterm was started, so that it is the same program in every worktree.
    program: Path | None
    adapter: type[Adapter] | None = None
    model: str | None = None
    # From a profile: more arguments for a built-in agent, variables, a wrapper command and a fallback.
    arguments: tuple[str, ...] = ()
    variables: tuple[tuple[str, str], ...] = ()
    wrapper: "Agent | None" = None
    fallback: "Agent | None" = None
    # Only for the implementer: the stronger agent that takes a task's last attempt.
    escalate: "Agent | None" = None
    effort: str | None = None
    # A set of tools, or the full set with these allowed too. None if no profile says.
    tools: ToolSet | tuple[str, ...] | None = None

    @property
    def account(self) -> Hashable:
        """A key that is equal for two agents that share a rate limit."""
        return self.words, self.model, self.variables

    def with_fallbacks(self) -> list["Agent"]:
        """Return this agent and its chain of fallbacks, in the order in which they are tried."""
        return [self, *(self.fallback.with_fallbacks() if self.fallback else ())]

    def with_substitutes(self) -> list["Agent"]:
        """Return every agent that may take this one's calls: itself, its `escalate`, and their fallbacks."""
        return [*self.with_fallbacks(), *(self.escalate.with_fallbacks() if self.escalate else ())]

    def with_default_tools(self, tools: ToolSet) -> "Agent":
        """Return it with this set of tools, for itself and each substitute whose profile names none."""
        return self._replace(
            tools=tools if self.tools is None else self.tools,
            fallback=self.fallback and self.fallback.with_default_tools(tools),
            escalate=self.escalate and self.escalate.with_default_tools(tools),
        )

    def wrapped(self, root: Path, cwd: Path, temporary: Path) -> list[str]:
        """Return the wrapper's command line, with its placeholders filled in. The agent's own follows it."""
        if not self.wrapper:
            return []
        places = {"{root}": root, "{cwd}": cwd, "{temporary}": temporary}
        placeholder = re.compile("|".join(map(re.escape, places)))
        words = [
            placeholder.sub(lambda found: str(places[found[0]]), word) for word in self.wrapper.words[1:]
        ]
        return [str(self.wrapper.program), *words]

    def identity(self, cwd: Path) -> tuple[str, ...]:
        """Return a key that is equal for the same command, however it was quoted or its files were named."""
        arguments = [word for word in self.words[1:] if not (self.adapter and word in _ACP_SWITCHES)]
        if self.model:
            arguments += ["--model", self.model]
        identity = [os.path.realpath(self.program) if self.program else os.path.normpath(self.words[0])]
        for argument in arguments:
            path = os.path.join(cwd, argument)
            identity.append(os.path.realpath(path) if os.path.isfile(path) else argument)
        return tuple(identity)

    def scripts(self, cwd: Path) -> list[Path]:
        """Return its program and an interpreter's script, with those of its wrapper and substitutes."""
        paths = []
        if self.program:
            paths.append(self.program)
            if _INTERPRETER.fullmatch(os.path.basename(self.words[0])):
                files = [cwd / word for word in self.words[1:] if os.path.isfile(cwd / word)]
                paths += files[:1]
        for other in (self.wrapper, self.fallback, self.escalate):
            if other:
                paths += other.scripts(cwd)
        return paths

    def missing(self) -> Refusal | None:
        """Return the error to raise if the program, its interpreter or its wrapper cannot be started."""
        if self.program and os.access(self.program, os.X_OK):
            return _missing_interpreter(self.program) or (self.wrapper.missing() if self.wrapper else None)
        if self.adapter:
            return Refusal(f"The agent program `{self.words[0]}` is not on PATH.", self.adapter.install_hint)
        return Refusal(
            f"The agent program `{self.words[0]}` was not found, or is not executable.",
            "Check its path and `chmod +x` it. The command runs without a shell, "
            "so use `sh -c` if it needs one.",
        )


@dataclass(frozen=True)
class AgentRequest:
    """One call to make: the agent, its role, its prompt, where it works and where its files go."""

    role: Role
    agent: Agent
    prompt: Callable[[], str]
    # Equal for two requests if one reply serves both.
    key: str
    task_id: str
    attempt: int
    root: Path
    cwd: Path
    # The folder of all runs' records, which the prompt may name files in.
    attachments: Path
    # The call's files in the records are named by adding to this.
    stem: Path
    gate: Gate
    # Markers to collect besides the role's answer, such as NEXT_PASS.
    asides: tuple[str, ...] = ()
    cost_left: float | None = None
    # The user's checkout, if `root` is a working copy of it.
    checkout: Path | None = None
    # The task whose session the call resumes and renews. Only an implementer has one.
    work: TaskState | None = None
    # For a read-only role: the changes under review, so that it gets the instructions from before them.
    base_files: Callable[[], BaseFiles] | None = None
    # The commands that will check the work.
    checks: tuple[str, ...] = ()
    # For a read-only role: the files that are out of the copy while it runs.
    withheld_files: Callable[[], list[str]] = list

    @property
    def may_write(self) -> bool:
        return self.role == "implementer"

    @property
    def may_run_commands_if_confined(self) -> bool:
        """Whether it is a read-only role that gets a shell in the sandbox."""
        return self.role in ("reviewer", "judge")

    def with_unused_files(self) -> "AgentRequest":
        """Return this request with file names that no earlier call has used.

        A call is repeated after a rate limit, or on a new base, and each repeat keeps its own files.
        """
        request, repeats = self, 0
        while request.file(".prompt.md").exists():
            repeats += 1
            request = replace(self, stem=self.file(f"-repeat-{repeats}"))
        return request

    def file(self, suffix: str) -> Path:
        """Return the path of one of this call's files in the records."""
        return self.stem.with_name(self.stem.name + suffix)


def _missing_interpreter(program: Path) -> Refusal | None:
    with suppress(PermissionError), program.open("rb") as file:
        named = re.match(rb"#![ \t]*([^ \t\n]+)", file.read(512))
        if named and not os.access(named[1], os.X_OK):
            return Refusal(
                f"The `#!` line of {program} names {os.fsdecode(named[1])!r}, which was not found.",
                "Correct that line, and save the script with Unix line ends.",
            )
    return None
