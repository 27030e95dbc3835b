"""What is asked of an agent."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ralphterm.agents.agent import Agent


@dataclass(frozen=True)
class Request:
    role: Literal["implementer", "reviewer"]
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

    @property
    def may_write(self) -> bool:
        return self.role == "implementer"

    def file(self, suffix: str) -> Path:
        return self.stem.with_name(self.stem.name + suffix)
