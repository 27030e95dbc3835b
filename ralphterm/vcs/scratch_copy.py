"""A throwaway copy of a checkout, so that the user can go on editing while an agent reads."""

import os
import shutil
from pathlib import Path

from ralphterm.vcs.checkout import Checkout
from ralphterm.vcs.git import Git


def make_scratch_copy(checkout: Checkout, temporary: Path) -> Path:
    """A repository of its own, with the same history and every file that git does not ignore."""
    path = Path(os.path.realpath(temporary), "copy", checkout.root.name)
    path.parent.mkdir()
    Git(path.parent, None, checkout.git.env)(
        "clone", "-q", "--shared", "--no-checkout", "--template=", str(checkout.root), str(path)
    )
    # A clone of a shallow repository shares nothing by itself.
    (path / ".git/objects/info/alternates").write_bytes(bytes(checkout.common_dir / "objects") + b"\n")
    git = Git(path, path / ".git", checkout.git.env)
    git("remote", "remove", "origin")
    git("read-tree", "HEAD")
    for name in checkout.git.fields("ls-files", "-z", "--cached", "--others", "--exclude-standard"):
        source, target = checkout.root / name, path / name
        if (source.is_symlink() or source.is_file()) and not os.path.lexists(target):
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(source, target, follow_symlinks=False)
    return path
