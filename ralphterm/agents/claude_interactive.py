"""Claude Code, in interactive mode."""

import json
import re
import shlex
from pathlib import Path
from typing import Any

from ralphterm.agents.claude_session import ClaudeSession
from ralphterm.agents.interactive_transcript import InteractiveTranscript
from ralphterm.process.transcript import Transcript
from ralphterm.secrets import Secrets

HOOKS = ("SessionStart", "Stop", "StopFailure", "Notification")


class ClaudeInteractive(ClaudeSession):
    def arguments(self) -> list[str]:
        call = self.invocation
        return [
            # What print mode would deny is denied here too, and opens no dialog.
            *("--strict-mcp-config", "--permission-mode", "dontAsk"),
            *(
                ("--tools", "Bash,Read,Edit,Write,Grep,Glob")
                if call.may_write
                else ("--tools", "Read,Grep,Glob", "--setting-sources", "user", "--add-dir", str(call.root))
            ),
            *(("--model", call.model) if call.model else ()),
            *call.extra_arguments,
            # Last, since only one --settings counts, and no turn ends without these hooks.
            *("--settings", json.dumps(self._settings())),
        ]

    def _settings(self) -> dict[str, Any]:
        call = self.invocation
        record = {"type": "command", "command": f"{{ cat; echo; }} >> {shlex.quote(str(self.hook_file))}"}
        # Rules, because --add-dir opens a dialog for a folder outside the trusted one.
        allowed = [_rule("Read", call.root), _rule("Read", call.attachments)]
        if call.may_write:
            allowed += ["Bash", _rule("Edit", call.root)]
        return {"hooks": {name: [{"hooks": [record]}] for name in HOOKS}, "permissions": {"allow": allowed}}

    def transcript(self, readable: Path, raw: Path, secrets: Secrets) -> Transcript:
        return InteractiveTranscript(readable, raw, secrets, self)


def _rule(tool: str, folder: Path) -> str:
    """A permission for all that is in a folder. The path is a gitignore pattern."""
    pattern = re.sub(r"[][*?\\()]", r"\\\g<0>", str(folder.resolve()))
    return f"{tool}(/{pattern}/**)"
