"""A tool call of an agent, and whether a role may make it."""

import os
import re
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from ralphterm.agents.acp.options import ClientOptions
from ralphterm.agents.event_stream import as_object, as_objects, as_text, as_texts
from ralphterm.agents.read_rules import is_env_file

_PATH_FIELDS = ("file_path", "filePath", "filepath", "fileName", "path", "dir_path")
_NAME_IN_OPTION = re.compile(r"Always Allow[^:]*: ([\w.-]+)")


class ToolCall:
    """What an agent has said about one tool call so far. Each update may leave out any field."""

    def __init__(self) -> None:
        self.is_shown = self.has_ended = False
        self._kind = self._name = self._title = ""
        self._input: dict[str, Any] = {}
        self._paths: dict[str, None] = {}
        self._has_diff = False

    def update(self, fields: dict[str, Any]) -> None:
        # OpenCode announces a read, and then asks about its folder under the kind "other".
        if (kind := as_text(fields.get("kind"))) and not (kind == "other" and self._kind):
            self._kind = kind
        meta = as_object(fields.get("_meta"))
        self._name = as_text(fields.get("name")) or as_text(meta.get("toolName")) or self._name
        self._title = as_text(fields.get("title")) or self._title
        self._input |= as_object(fields.get("rawInput"))
        diffs = [each for each in as_objects(fields.get("content")) if each.get("type") == "diff"]
        self._has_diff = self._has_diff or bool(diffs)
        paths = [each.get("path") for each in (*as_objects(fields.get("locations")), *diffs)]
        self._paths |= dict.fromkeys(filter(None, as_texts([*paths, *map(self._input.get, _PATH_FIELDS)])))

    def find_name(self, option_names: list[str]) -> None:
        """Take the tool's name from the answers on offer. For an MCP tool, Qwen Code has it only there."""
        found = (named[1] for name in option_names if (named := _NAME_IN_OPTION.fullmatch(name)))
        self._name = self._name or next(found, "")

    @property
    def read_paths(self) -> list[str]:
        """The files that the call reads."""
        return list(self._paths) if self.kind == "read" else []

    @property
    def may_be_subagent(self) -> bool:
        return self.kind in ("", "other", "think")

    @property
    def kind(self) -> str:
        """One of the protocol's kinds, or empty if the agent gave none and the call does not show it."""
        if self._kind in ("", "other"):
            if self._has_diff:
                return "edit"
            if self._command:
                return "execute"
        return self._kind

    @property
    def description(self) -> str:
        """The call in a few words, such as "edit /repository/main.py"."""
        if self.kind in ("", "other"):
            return self._name or self._title or "Tool"
        subject = self._command or as_text(self._input.get("url")) or next(iter(self._paths), "")
        return f"{self.kind} {subject or self._name or self._title}"

    def is_allowed(self, options: ClientOptions) -> bool:
        """Whether to say yes when the agent asks. What the user's settings allow, it does not ask about."""
        if options.may_write and self._is_listed(options.listed_tools):
            return True
        match self.kind:
            case "think":
                return True
            case "read" | "search":
                if any(is_env_file(path.name) for path in self._real_paths()):
                    return False
                return options.may_write or self._stays_in(options.root, options.attachments)
            case "edit" | "delete" | "move":
                return options.may_write and self._stays_in(options.root)
            case "execute":
                return options.may_run_commands
            # An agent that names no kinds could otherwise do nothing.
            case "switch_mode" | "":
                return options.may_write
        return False

    @property
    def _command(self) -> str:
        command = self._input.get("command")
        return as_text(command) or " ".join(as_texts(command))

    def _is_listed(self, patterns: tuple[str, ...]) -> bool:
        names = self.kind, self._name, self.description
        return any(name == each or fnmatchcase(name, each) for name in names if name for each in patterns)

    def _real_paths(self) -> list[Path]:
        return [Path(os.path.realpath(os.path.expanduser(path))) for path in self._paths]

    def _stays_in(self, *folders: str) -> bool:
        places = [os.path.realpath(folder) for folder in folders]
        return all(any(map(path.is_relative_to, places)) for path in self._real_paths())
