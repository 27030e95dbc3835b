"""Answers for a working tree while something that ralphterm started is running in it."""

import os
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ralphterm.config.places import user_config_path
from ralphterm.engine.custody.nested import nested_fingerprint
from ralphterm.engine.custody.ownership import follow_head, task_paths
from ralphterm.engine.custody.settlement import Settlement
from ralphterm.engine.custody.site import Site
from ralphterm.engine.custody.stashes import entries_to_keep, tracing
from ralphterm.engine.failure import WorktreeVanished
from ralphterm.files import Signature, signature
from ralphterm.records.state import Doubted
from ralphterm.records.work import Reply, Watch, Work
from ralphterm.text import listing
from ralphterm.vcs import fingerprints
from ralphterm.vcs.guard import Guarded

Kind = Literal["implementer", "check", "read-only"]


@dataclass(frozen=True)
class Terms:
    """What holds for every call of a run in one working tree."""

    cwd: Path
    env: Mapping[str, str]
    guarded: Guarded
    protect: tuple[str, ...]
    plan_path: Path | None
    companions: tuple[Path, ...]
    missing_folders: tuple[str, ...]
    # The names of the plans that no call may change.
    plans: tuple[str, ...]


@dataclass(frozen=True)
class Post:
    """A task's work in a working tree."""

    site: Site
    work: Work
    terms: Terms


class Keeper:
    def __init__(self, post: Post) -> None:
        self._site, self._work, self._terms = post.site, post.work, post.terms
        self._files: dict[str, Signature] = {}
        self._outside: fingerprints.Fingerprint | None = None
        # Reviewers that run side by side share one watch, which the last to leave settles.
        self._calls = 0
        self._lock = threading.RLock()

    def recall(self, key: str) -> Reply | None:
        return self._work.progress.replies.get(key)

    def remember(self, key: str, reply: Reply) -> None:
        with self._lock:
            self._work.progress.replies[key] = reply
            self._site.store.write(self._work)

    def open(self, kind: Kind, caller: str, key: str = "") -> Mapping[str, str]:
        with self._lock:
            watch = self._work.watch = self._work.watch or self._watch(kind, caller)
            watch.keys.append(key)
            self._site.store.write(self._work)
            self._calls += 1
        own = {"PWD": str(self._terms.cwd), "GIT_REFLOG_ACTION": watch.mark}
        return {**self._terms.env, **own, **tracing(self._site, watch)}

    def close(self) -> None:
        with self._lock:
            self._calls -= 1
            watch, rewrote = self._work.watch, False
            if self._calls or not watch:
                return
            if watch.kind == "implementer":
                rewrote = self._files != self._task_files()
                self._report_reaching_out()
            if stop := Settlement(self._site, self._work, watch, watched=True).carry_out(rewrote):
                raise stop

    def uphold(self) -> None:
        """Undo what a call in another worktree, still running, has done to the hooks or git's settings."""
        if self._site.is_pooled and self._site.guard.changed(self._terms.guarded):
            self.open("read-only", "an agent of another task")
            self.close()

    def _watch(self, kind: Kind, caller: str) -> Watch:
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
        site.known_tree = None
        if not terms.cwd.is_dir():
            terms.cwd.mkdir(parents=True)
        return Watch(
            kind=kind,
            caller=caller,
            keys=[],
            mark=f"ralphterm-call-{os.urandom(4).hex()}",
            head=head,
            staged=site.staging.back_up() or work.staged,
            stash=entries_to_keep(site),
            guarded=terms.guarded,
            protect=list(terms.protect),
            plans=list(terms.plans),
            nested={} if kind == "check" else nested_fingerprint(site),
            user_config=Doubted(path=str(config), signature=str(signature(config))),
        )

    def _task_files(self) -> dict[str, Signature]:
        return {
            path: signature(f"{self._site.root}/{path}")
            for path in task_paths(self._site.objects, self._work)
        }

    def _callers_checkout(self) -> fingerprints.Fingerprint | None:
        site = self._site
        return fingerprints.of_repository(site.caller.root, site.git.env) if site.minds_caller else None

    def _report_reaching_out(self) -> None:
        if changed := fingerprints.differences(self._outside or {}, self._callers_checkout() or {}):
            text = (
                "While the implementer ran, this changed outside its workspace, "
                f"in {self._site.caller.root}: "
                f"{listing(path or 'HEAD' for path in changed)}. Nothing there was undone."
            )
            self._site.warn(text, self._work)
            self._work.progress.observations.append(text)
