"""Answers for a working tree while something that ralphterm started is running in it."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ralphterm.agents.prompts import OVERRIDES
from ralphterm.config.load import CONFIG_NAME, user_config_path
from ralphterm.engine.custody.ownership import follow_head, task_paths
from ralphterm.engine.custody.settlement import Settlement, matcher, nested_fingerprint
from ralphterm.engine.custody.site import Site
from ralphterm.engine.failure import WorktreeVanished
from ralphterm.files import Signature, signature
from ralphterm.records.state import Doubted, Reply, Watch, Work
from ralphterm.text import listing
from ralphterm.vcs import fingerprints
from ralphterm.vcs.guard import Guarded


@dataclass(frozen=True)
class Terms:
    """What holds for every call of a run in one working tree."""

    cwd: Path
    env: Mapping[str, str]
    guarded: Guarded
    protect: tuple[str, ...]


def guard_files(site: Site, protect: tuple[str, ...], also: Iterable[Path]) -> Guarded:
    """Save the files that decide how work is checked."""
    root, checkout = site.root, site.checkout
    places = [*also, root / CONFIG_NAME, root / OVERRIDES, *site.hooks.places(root)]
    places += [checkout.common_dir / name for name in ("config", "info/exclude", "info/attributes")]
    places += [checkout.git_dir / name for name in ("config.worktree", "info/sparse-checkout")]
    # Snapshots look after the other protected files.
    is_protected = matcher(protect)
    places += [
        root / path for path in site.snapshots.ignored if not path.endswith("/") and is_protected(path)
    ]
    named = (root / glob.lstrip("/") for glob in protect if not set(glob) & set("*?[!"))
    places += [
        path for path in named if not path.is_dir() and not str(path.relative_to(root)).startswith("..")
    ]
    places += [Path(os.path.realpath(place)) for place in places]
    # Nothing in the caller's checkout is undone from a worktree.
    elsewhere = site.caller.root if not site.in_place else None
    return site.guard.capture(
        place
        for place in places
        if not (elsewhere and place.is_relative_to(elsewhere))
        or place.is_relative_to(root)
        or place.is_relative_to(checkout.common_dir)
    )


class Keeper:
    def __init__(self, site: Site, work: Work, terms: Terms) -> None:
        self._site, self._work, self._terms = site, work, terms
        self._files: dict[str, Signature] = {}
        self._outside: fingerprints.Fingerprint | None = None

    def recall(self, key: str) -> Reply | None:
        return self._work.progress.replies.get(key)

    def remember(self, key: str, reply: Reply) -> None:
        self._work.progress.replies[key] = reply
        self._site.store.write(self._work)

    def open(
        self, kind: Literal["implementer", "check", "read-only"], caller: str, key: str = ""
    ) -> Mapping[str, str]:
        site, work, terms = self._site, self._work, self._terms
        if not site.checkout.exists:
            raise WorktreeVanished(site.root)
        head = site.head.read()
        if head.commit != work.head:
            follow_head(site.objects, work, head.commit)
        if kind == "implementer":
            self._files = self._task_files()
            self._outside = self._callers_checkout()
        config = user_config_path(terms.env)
        work.watch = Watch(
            kind=kind,
            caller=caller,
            key=key,
            mark=f"ralphterm-call-{os.urandom(4).hex()}",
            head=head,
            staged=site.staging.back_up() or work.staged,
            stash=site.stash.entries(),
            guarded=terms.guarded,
            protect=list(terms.protect),
            nested={} if kind == "check" else nested_fingerprint(site),
            user_config=Doubted(path=str(config), signature=str(signature(config))),
        )
        site.store.write(work)
        site.known_tree = None
        terms.cwd.mkdir(parents=True, exist_ok=True)
        return {**terms.env, "PWD": str(terms.cwd), "GIT_REFLOG_ACTION": work.watch.mark}

    def close(self) -> None:
        site, work = self._site, self._work
        assert work.watch
        rewrote = False
        if work.watch.kind == "implementer":
            rewrote = self._files != self._task_files()
            self._report_reaching_out()
        stop = Settlement(site, work, work.watch, watched=True).carry_out(rewrote)
        if stop:
            raise stop

    def _task_files(self) -> dict[str, Signature]:
        return {
            path: signature(f"{self._site.root}/{path}")
            for path in task_paths(self._site.objects, self._work)
        }

    def _callers_checkout(self) -> fingerprints.Fingerprint | None:
        site = self._site
        return None if site.in_place else fingerprints.of_repository(site.caller.root, site.git.env)

    def _report_reaching_out(self) -> None:
        if changed := fingerprints.differences(self._outside or {}, self._callers_checkout() or {}):
            text = (
                f"While the implementer ran, this changed outside its worktree, in {self._site.caller.root}: "
                f"{listing(path or 'HEAD' for path in changed)}. Nothing there was undone."
            )
            self._site.warn(text, self._work)
            self._work.progress.observations.append(text)
