"""Submodules and nested repositories, whose files no snapshot holds."""

from collections.abc import Iterable

from ralphterm.engine.custody.site import Site
from ralphterm.engine.failure import GateFailed
from ralphterm.text import listing
from ralphterm.vcs import fingerprints
from ralphterm.vcs.git import Git


def nested_fingerprint(site: Site) -> fingerprints.Fingerprint:
    return fingerprints.of_nested(site.root, site.snapshots.nested_repositories, site.git.env)


def nested_changes(site: Site, earlier: fingerprints.Fingerprint, base: str) -> set[str]:
    now = nested_fingerprint(site)

    def is_checked_out_as_recorded(path: str) -> bool:
        recorded = site.objects.lookup(base, path.rstrip("/"))
        return path not in earlier and recorded is not None and recorded.oid == now[path]

    return {path for path in fingerprints.differences(earlier, now) if not is_checked_out_as_recorded(path)}


def unsaved_nested_work(site: Site) -> set[str]:
    """Uncommitted files in nested repositories, and those with commits that no remote has."""
    found = {path for path in nested_fingerprint(site) if not path.endswith("/")}
    for path in site.snapshots.nested_repositories:
        root = site.root / path
        if (root / ".git").exists():
            git = Git(root, root / ".git", site.git.env)
            unpushed = git("rev-list", "-1", "--all", "--not", "--remotes", "--tags")
            if unpushed or not site.objects.lookup(site.head_tree(), path):
                found.add(f"{path}/")
    return found


def nested_failure(paths: Iterable[str]) -> GateFailed:
    return GateFailed(
        "files changed inside a submodule or nested repository, which no commit here can hold: "
        f"{listing(paths)}",
        budget=None,
        remedy="They are still there. Commit them in that repository, or undo them.",
    )
