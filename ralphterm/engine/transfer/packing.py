"""The git objects that travel: what no remote has, and the trees of unfinished work."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from ralphterm.engine.custody.site import Site
from ralphterm.engine.transfer.manifest import CarriedCheckout
from ralphterm.errors import Refusal
from ralphterm.secrets import Secrets
from ralphterm.text import listing
from ralphterm.vcs.checkout import Checkout
from ralphterm.vcs.git import Git, GitFailed

_LFS_POINTER = b"version https://git-lfs"


def pack_objects(site: Site, checkouts: list[CarriedCheckout], secrets: Secrets) -> bytes:
    git, shallow = site.git, site.checkout.common_dir / "shallow"
    # Where a shallow clone's history ends, it was fetched, even if no ref says so any more.
    published = git("for-each-ref", "--format=%(objectname)", "refs/remotes").split()
    published += shallow.read_text().split() if shallow.exists() else []
    needed: dict[str, str] = {}
    spare: dict[str, str] = {}
    for each in checkouts:
        needed |= _objects(git, [each.tip], published)
        # A shallow clone has one commit's tree alone: the tip's, or that where the unpushed commits start.
        edges = git("rev-list", "--boundary", "--stdin", stdin=_revisions([each.tip], published)).split()
        starts = [edge[1:] for edge in edges if edge[0] == "-"]
        start_trees, tip_tree = list(map(site.objects.tree_of, starts)), site.objects.tree_of(each.tip)
        needed |= _objects(git, each.trees, [tip_tree, *start_trees])
        spare |= _objects(git, [*each.trees, *start_trees], [tip_tree])
    for oid, path in needed.items():
        _require_fit_to_travel(site.objects.read(oid)[1], path or f"the object {oid[:12]}", secrets)
    spare = {oid: path for oid, path in spare.items() if not secrets.counts(site.objects.read(oid)[1])}
    names = "".join(f"{oid}\n" for oid in needed | spare)
    return git.raw("pack-objects", "-q", "--stdout", "--delta-base-offset", stdin=names.encode())


def _require_fit_to_travel(content: bytes, name: str, secrets: Secrets) -> None:
    if found := secrets.counts(content):
        raise Refusal(
            f"The value of {listing(f'${variable}' for variable in found)} is in {name}, "
            "in an unpushed commit or unfinished work.",
            "Take it out there, or unset the variable if it is no secret.",
        )
    if content.startswith(_LFS_POINTER):
        raise Refusal(
            f"{name} is kept by Git LFS and is not pushed, and a state file cannot hold its content.",
            "Commit and push it, then export again.",
        )


def _revisions(wanted: Iterable[str], known: Iterable[str]) -> bytes:
    return "".join(f"{line}\n" for line in (*wanted, *(f"^{oid}" for oid in known))).encode()


def _objects(git: Git, wanted: list[str], known: list[str]) -> dict[str, str]:
    """Each object's id, with a path that it has."""
    rows = git("rev-list", "--objects", "--stdin", stdin=_revisions(wanted, known)) if wanted else ""
    return dict(row.partition(" ")[::2] for row in rows.split("\n") if row)


@contextmanager
def quarantine(caller: Checkout) -> Iterator[Checkout]:
    """The checkout with a place of its own for new objects, so that a refusal leaves none behind."""
    with tempfile.TemporaryDirectory(prefix="ralphterm-") as folder:
        Path(folder, "pack").mkdir()
        Path(folder, "info").mkdir()
        Path(folder, "info/alternates").write_bytes(os.fsencode(caller.common_dir / "objects") + b"\n")
        yield Checkout.around(caller.root, caller.git.env | {"GIT_OBJECT_DIRECTORY": folder})


def unpack(git: Git, pack: IO[bytes]) -> None:
    """git checks each object, and refuses a tree with a name such as `..` or `.git`."""
    arguments = ("index-pack", "--stdin", "--fsck-objects")
    process = git.start(*arguments)
    with suppress(BrokenPipeError):
        shutil.copyfileobj(pack, process.stdin)
    _, stderr = process.communicate()
    if process.returncode:
        raise GitFailed(arguments, stderr)


def is_complete(git: Git, carried: CarriedCheckout) -> bool:
    """Whether the repository has all that the commits and trees refer to."""
    names = [f"{carried.tip}^{{commit}}", *(f"{tree}^{{tree}}" for tree in carried.trees)]
    arguments = ("rev-list", "--objects", "--quiet", "--stdin", "--not", "--all")
    return not git.attempt(*arguments, stdin=_revisions(names, ()), ok=(0, 1, 128))[0]
