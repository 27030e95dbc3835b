"""The adapters of the built-in agents, by the names that users give."""

from ralphterm.agents.adapter import Adapter
from ralphterm.agents.claude import Claude
from ralphterm.agents.claude_interactive import ClaudeInteractive
from ralphterm.agents.codex import Codex
from ralphterm.agents.copilot import Copilot
from ralphterm.agents.gemini import Gemini
from ralphterm.agents.opencode import OpenCode

ADAPTERS: dict[str, type[Adapter]] = {
    "claude": Claude,
    "claude-interactive": ClaudeInteractive,
    "codex": Codex,
    "copilot": Copilot,
    "gemini": Gemini,
    "opencode": OpenCode,
}
