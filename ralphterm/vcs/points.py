"""Restore points: commits under `refs/ralphterm/points/` that keep what might otherwise be lost."""

import os
import time
from collections.abc import Iterable, Mapping

from ralphterm.text import one_line
from ralphterm.vcs.objects import FILE, FOLDER, Entry, Objects

FORMAT_VERSION = 1
POINTS = "refs/ralphterm/points"


class RestorePoints:
    def __init__(self, objects: Objects, run_id: str, checkout_key: str) -> None:
        self._objects = objects
        self._trailers = {"Point": FORMAT_VERSION, "Checkout": checkout_key, "In-Run": run_id}

    def save(
        self,
        title: str,
        tree: str,
        head: str,
        *,
        commits: Iterable[str] = (),
        trees: Mapping[str, str | None] = {},
        files: Mapping[str, bytes] = {},
    ) -> str:
        """Keep the working tree `tree` on top of `head`, and return the ref's name.

        `commits` become further parents. Other `trees` and loose `files` go in a last parent.
        """
        parents = dict.fromkeys([head, *commits])
        extras = {name: Entry(FOLDER, oid) for name, oid in trees.items() if oid and oid != tree}
        for path, content in files.items():
            # git refuses `.git` as a name in a tree.
            name = "/".join(part.replace(".git", "dot-git") for part in path.strip("/").split("/"))
            extras[f"files/{name}"] = Entry(FILE, self._objects.store(content))
        trailers: dict[str, object] = dict(self._trailers)
        if extras:
            beside = self._objects.private_commit(self._objects.edit(None, extras), (), "Kept beside a point")
            parents[beside] = None
            trailers["Beside"] = beside
        lines = [one_line(title), "", *(f"Ralphterm-{name}: {value}" for name, value in trailers.items())]
        # Names sort by time.
        name = f"{POINTS}/{time.time_ns() // 1000:x}{os.urandom(1).hex()}"
        self._objects.set_ref(name, self._objects.private_commit(tree, parents, "\n".join(lines)))
        return name
