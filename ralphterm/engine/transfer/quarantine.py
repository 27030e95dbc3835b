"""Where a state file's git objects wait while they are checked, so that a refusal leaves none behind."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from ralphterm.vcs.checkout import Checkout
from ralphterm.vcs.git import GitFailed


class Quarantine:
    def __init__(self, caller: Checkout, folder: Path) -> None:
        self._objects, self._packs = caller.common_dir / "objects", folder / "pack"
        self._packs.mkdir()
        (folder / "info").mkdir()
        (folder / "info/alternates").write_bytes(bytes(self._objects) + b"\n")
        # The caller's, with a place of its own for new objects.
        self.checkout = Checkout.around(caller.root, caller.git.env | {"GIT_OBJECT_DIRECTORY": str(folder)})
        self._files: list[Path] = []

    def unpack(self, pack: IO[bytes]) -> None:
        """git checks each object, and refuses a tree with a name such as `..` or `.git`."""
        arguments = ("index-pack", "--stdin", "--fsck-objects")
        process = self.checkout.git.start(*arguments)
        with suppress(BrokenPipeError):
            shutil.copyfileobj(pack, process.stdin)
        _, stderr = process.communicate()
        if process.returncode:
            raise GitFailed(arguments, stderr)
        self._files = list(self._packs.glob("pack-*"))

    def admit(self) -> None:
        """Put the pack into the repository as git does after a push: its index, which shows it, last."""
        folder = self._objects / "pack"
        folder.mkdir(exist_ok=True)
        for source in sorted(self._files, key=lambda file: file.suffix == ".idx"):
            # If a kill leaves one of this name, `git gc` removes it.
            draft = folder / f"tmp_pack_{os.urandom(6).hex()}"
            try:
                shutil.copy(source, draft)
                with draft.open("rb") as file:
                    os.fsync(file.fileno())
                draft.replace(folder / source.name)
            finally:
                draft.unlink(missing_ok=True)


@contextmanager
def quarantine(caller: Checkout) -> Iterator[Quarantine]:
    with tempfile.TemporaryDirectory(prefix="ralphterm-") as folder:
        yield Quarantine(caller, Path(folder))
