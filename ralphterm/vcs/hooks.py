"""Where a checkout's git hooks are, and the command that runs one."""

import os
from pathlib import Path

from ralphterm.vcs.checkout import Checkout


class Hooks:
    def __init__(self, checkout: Checkout, caller: Checkout) -> None:
        self.folder = _folder(checkout)
        self._options = []
        # An ignored hooks folder, as husky has, is missing in a new worktree. Its hooks must still run.
        if not self.folder.exists() and (of_caller := _folder(caller)).is_dir():
            self.folder = of_caller
            self._options = ["-c", f"core.hooksPath={of_caller}"]

    def has(self, name: str) -> bool:
        return os.access(self.folder / name, os.X_OK)

    def command(self, name: str, *arguments: str) -> list[str]:
        return ["git", *self._options, "hook", "run", name, "--", *arguments]

    def places(self, root: Path) -> list[Path]:
        """What decides what the hooks do, with the scripts that they are links to."""
        # husky's hooks only call their namesakes one folder up.
        husky = [root / ".husky"] if self.folder.parts[-2:] == (".husky", "_") else []
        links = [path for path in self.folder.glob("*") if path.is_symlink()]
        return [self.folder, *husky, *links]


def _folder(checkout: Checkout) -> Path:
    configured = checkout.config.get("core.hookspath")
    return checkout.root / Path(configured).expanduser() if configured else checkout.common_dir / "hooks"
