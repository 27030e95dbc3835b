"""A throwaway copy of a checkout, so that the user can go on editing while an agent reads."""

import os
import shutil
from functools import cache, partial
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
    make_folder = cache(partial(os.makedirs, exist_ok=True))
    for name in checkout.git.fields("ls-files", "-z", "--cached", "--others", "--exclude-standard"):
        source, target = f"{checkout.root}/{name}", f"{path}/{name}"
        if (os.path.isfile(source) or os.path.islink(source)) and not os.path.lexists(target):
            make_folder(os.path.dirname(target))
            shutil.copy2(source, target, follow_symlinks=False)
    return path
