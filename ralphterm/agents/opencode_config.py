"""Takes back the `$schema` line that OpenCode writes into a config that has none."""

import re
from contextlib import suppress
from pathlib import Path

_NAMES = ("opencode.json", "opencode.jsonc", ".opencode/opencode.json", ".opencode/opencode.jsonc")
_WITH_SCHEMA = b'{\n  "$schema": "https://opencode.ai/config.json",'


class ProjectConfigs:
    def __init__(self, folders: list[Path]) -> None:
        paths = (folder / name for folder in folders for name in _NAMES)
        self._before = {path: path.read_bytes() for path in paths if path.is_file()}

    def put_back(self) -> None:
        """A file with any other change is the agent's work, and stays as it is."""
        for path, before in self._before.items():
            rewritten = re.sub(rb"\A\s*\{", _WITH_SCHEMA, before)
            with suppress(OSError):
                if before != path.read_bytes() == rewritten:
                    path.write_bytes(before)
