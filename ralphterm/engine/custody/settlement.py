"""After a call: keeps what it was entitled to change, and saves and undoes the rest."""

import os
from collections.abc import Callable
from contextlib import ExitStack
from functools import lru_cache

from ralphterm.engine.custody import git_state
from ralphterm.engine.custody.nested import nested_changes, nested_failure
from ralphterm.engine.custody.ownership import Separation, follow_head, separate, task_paths, user_paths
from ralphterm.engine.custody.site import Site
from ralphterm.engine.failure import GateFailed, WorktreeVanished
from ralphterm.errors import RalphtermError
from ralphterm.files import signature
from ralphterm.records.state import Watch, Work
from ralphterm.records.store import Store
from ralphterm.text import listing
from ralphterm.vcs.guard import content_of


class Settlement:
    """Every step can be done again, so a run that dies here is settled by the next one.

    A call that was not `watched` to its end is settled as the implementer's, since later edits look the same.
    """

    def __init__(self, site: Site, work: Work, watch: Watch, watched: bool) -> None:
        self._site, self._work, self._watch, self._watched = site, work, watch, watched
        self._objects = site.objects
        self._kind = watch.kind if watched else "implementer"
        self._who = (
            watch.caller.capitalize()
            if watched
            else f"{watch.caller.capitalize()}, or someone after the run was killed,"
        )
        # The first reason why the attempt cannot go on.
        self._stop: RalphtermError | None = None
        self._is_eventful = False

    def carry_out(self, rewrote_files: bool = False) -> RalphtermError | None:
        site, work, watch = self._site, self._work, self._watch
        if not site.checkout.exists:
            raise WorktreeVanished(site.root)
        candidate = work.candidate
        with ExitStack() as stack:
            if changed := site.guard.changed(watch.guarded):
                stack.enter_context(site.guard.turn)
            settings = (
                git_state.put_back_settings(site, watch, site.guard.changed(watch.guarded)) if changed else {}
            )
            self._settle_history()
            self._settle_files(settings, site.guard.changed(watch.guarded) if changed else [])
        if watch.kind == "implementer":
            work.progress.changed_files = rewrote_files or work.candidate != candidate
        self._check_nested()
        self._check_user_config()
        work.watch = None
        # Otherwise the next step's write will do: settling an uneventful call again gives the same result.
        if self._is_eventful or self._stop or rewrote_files or not self._watched:
            site.store.write(work)
        return self._stop

    def _settle_history(self) -> None:
        site, work = self._site, self._work
        self._is_eventful = site.head.disturbed
        try:
            for undone in git_state.put_back_history(site, work, self._watch, self._watched):
                self._observe(f"{self._watch.caller.capitalize()} {undone}.")
        except git_state.HistoryMixed as mixed:
            self._stop = mixed
        head = site.head.read().commit
        if head == work.head:
            return
        site.warn(
            f"Someone else moved HEAD from {work.head[:12]} to {head[:12]}. The task goes on top.", work
        )
        if self._watched:
            # It could be an agent that commits without git's own commands, so the reviewer sees it.
            work.progress.foreign = (work.progress.foreign or (work.head,))[0], head
            changed = self._objects.changes(*map(self._objects.tree_of, (work.head, head)))
            guarded = {
                site.inside(path) for path in (*self._watch.guarded.places, *self._watch.guarded.files)
            }
            if rules := [
                path for path in changed if path in guarded or matcher(tuple(self._watch.protect))(path)
            ]:
                self._stop = self._stop or git_state.HistoryMixed(
                    f"A commit that was made during a call changes {listing(rules)}, and may be the agent's.",
                    f"Check it with `git log -p {work.head[:12]}..`, and revert it if it is not yours.",
                )
        follow_head(self._objects, work, head)

    def _settle_files(self, settings: dict[str, bytes], guarded: list[str]) -> None:
        site, work, watch = self._site, self._work, self._watch
        site.known_tree = None
        tree = site.current_tree(thorough=self._kind == "implementer")
        changes = self._objects.changes(work.after, tree)
        in_tree = {name for name in map(site.inside, guarded) if name}
        protected = set(filter(matcher(tuple(watch.protect)), changes))
        if self._kind == "read-only":
            split = Separation(work.candidate, work.after, frozenset())
            if in_tree or any(change.old for change in changes.values()):
                self._void_replies("changed the work under review, which was undone")
        else:
            forbidden = in_tree | protected
            if self._kind == "check" and changes:
                forbidden |= user_paths(self._objects, work) - task_paths(self._objects, work)
            split = separate(
                self._objects, work, self._objects.take_from(tree, work.after, forbidden & changes.keys())
            )
        if split.working != tree or guarded or settings:
            self._is_eventful = True
            files = settings | {
                path: content_of(path)
                for path in guarded
                if os.path.lexists(path) and site.inside(path) not in changes
            }
            point = site.points.save(
                f"As {watch.caller} of task {work.task_id} left it", tree, work.head, files=files
            )
            off_limits = {*protected, *(site.inside(path) or path for path in (*guarded, *settings))}
            self._report(
                off_limits, self._objects.changes(tree, split.working).keys() - off_limits, split, point
            )
            if self._kind == "check" and any(changes[path].old for path in protected):
                self._stop = self._stop or GateFailed(
                    f"{watch.caller} changed protected files: {listing(protected)}"
                )
            # A voided reply is on record before the evidence goes.
            site.store.write(work)
            site.switch(split.working, work)
            site.guard.put_back(watch.guarded, guarded)
        work.after, work.candidate = split.working, split.candidate

    def _report(self, off_limits: set[str], others: set[str], split: Separation, point: str) -> None:
        saved = f"That was undone, and saved as {point}."
        if off_limits:
            self._observe(f"{self._who} changed what no agent may change: {listing(off_limits)}. {saved}")
        if others and self._kind == "read-only":
            self._site.warn(f"{self._who} may not write, but changed {listing(others)}. {saved}", self._work)
        elif others := others - split.overlaps:
            self._site.warn(
                f"{self._who} changed your uncommitted work in {listing(others)}. {saved}", self._work
            )
        if split.overlaps and self._kind == "implementer":
            self._void_replies(None)
            self._stop = self._stop or GateFailed(
                f"the task's changes overlap your uncommitted work in {listing(split.overlaps)}",
                "The uncommitted version was put back, so the task's changes to these files must be "
                f"made again. They are saved as {point}.",
                budget=None,
                remedy="Commit or stash your changes to those files.",
            )
        elif split.overlaps:
            self._observe(f"{self._who} changed uncommitted work in {listing(split.overlaps)}. {saved}")

    def _check_nested(self) -> None:
        site, work = self._site, self._work
        if self._watch.kind == "check":
            return
        if changed := nested_changes(site, self._watch.nested, work.base):
            work.nested_changes = sorted(changed)
            self._void_replies(None)
            self._stop = self._stop or nested_failure(changed)

    def _check_user_config(self) -> None:
        earlier = self._watch.user_config
        if (now := str(signature(earlier.path))) != earlier.signature:
            self._site.warn(
                f"{earlier.path} changed while {self._watch.caller} ran. This run does not read it again.",
                self._work,
            )
            if os.path.lexists(earlier.path):
                Store.shared(self._site.checkout).opened().write(
                    earlier.model_copy(update={"signature": now})
                )

    def _void_replies(self, failure: str | None) -> None:
        """They count as having no marker, or with no `failure` as never given."""
        replies = self._work.progress.replies
        for key in replies.keys() & self._watch.keys:
            reply = replies.pop(key)
            if failure:
                replies[key] = reply.model_copy(update={"marker": None, "failure": failure})

    def _observe(self, text: str) -> None:
        self._site.warn(text, self._work)
        self._work.progress.observations.append(text)


@lru_cache
def matcher(globs: tuple[str, ...]) -> Callable[[str], bool]:
    """Whether a path matches globs that are written as in `.gitignore`."""
    if not globs:
        return lambda _: False
    from pathspec import GitIgnoreSpec

    return GitIgnoreSpec.from_lines(glob.removeprefix("./") for glob in globs).match_file
