"""The built-in agents. Only the adapters that a command uses are loaded."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ralphterm.agents.adapter import Adapter

# For each agent, its module in this package and its adapter there.
BUILT_IN = {
    "claude": ("claude", "Claude"),
    "claude-interactive": ("claude_interactive", "ClaudeInteractive"),
    "codex": ("codex", "Codex"),
    "copilot": ("copilot", "Copilot"),
    "gemini": ("gemini", "Gemini"),
    "opencode": ("opencode", "OpenCode"),
}


def adapter_of(name: str) -> "type[Adapter]":
    module, attribute = BUILT_IN[name]
    adapter: type[Adapter] = getattr(import_module(f"ralphterm.agents.{module}"), attribute)
    return adapter
