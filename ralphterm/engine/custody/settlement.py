"""After a call: keeps what it was entitled to change, and saves and undoes the rest."""

import os
import shlex
from contextlib import ExitStack

from ralphterm.engine.custody import git_state, stashes
from ralphterm.engine.custody.files_after_call import Ruling, leave_to_user, matcher, rule_on_writer
from ralphterm.engine.custody.moved_head import came_with_head, doubt_commits
from ralphterm.engine.custody.nested import nested_changes, nested_failure
from ralphterm.engine.custody.ownership import follow_head, user_paths, with_swept_work
from ralphterm.engine.custody.site import Site
from ralphterm.engine.failure import GateFailed, WorktreeVanished
from ralphterm.errors import RalphtermError
from ralphterm.files import signature
from ralphterm.records.store import Store
from ralphterm.records.work import Watch, Work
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
        self._who = watch.caller.capitalize() + ("" if watched else ", or someone after the run was killed,")
        self._is_protected = matcher(tuple(watch.protect))
        # The first reason why the attempt cannot go on.
        self._stop: RalphtermError | None = None
        self._is_eventful = not watched

    def carry_out(self, rewrote_files: bool = False) -> RalphtermError | None:
        site, work, watch = self._site, self._work, self._watch
        if not site.checkout.exists:
            raise WorktreeVanished(site.root)
        candidate, settings = work.candidate, {}
        with ExitStack() as stack:
            if changed := site.guard.changed(watch.guarded):
                stack.enter_context(site.guard.turn)
                settings = git_state.put_back_settings(site, watch, site.guard.changed(watch.guarded))
            staged = self._settle_history()
            self._settle_files(staged, settings, site.guard.changed(watch.guarded) if changed else [])
        if watch.kind == "implementer":
            work.progress.changed_files = rewrote_files or work.candidate != candidate
        self._check_nested()
        self._check_user_config()
        work.watch = None
        if not self._watched:
            site.save_point(f"Task {work.task_id} as the killed run left it", work, is_routine=True)
        # Otherwise the next step's write will do: settling an uneventful call again gives the same result.
        if self._is_eventful or self._stop or rewrote_files:
            site.store.write(work)
        stashes.forget_trace(site, watch)
        return self._stop

    def _settle_history(self) -> str | None:
        """Returns what the call had staged."""
        site, work = self._site, self._work
        self._is_eventful |= site.head.disturbed or site.staging.disturbed
        undone = git_state.put_back_history(site, work, self._watch, self._watched)
        self._stop = undone.stop
        if undone.point:
            self._observe(
                f"{self._who} committed or moved HEAD. "
                f"That was folded back into the attempt and saved as {undone.point}."
            )
        if (head := site.head.read().commit) != work.head:
            site.warn(
                f"Someone else moved HEAD from {work.head[:12]} to {head[:12]}. The task goes on top.", work
            )
            doubt = doubt_commits(site, work, self._watch, head, self._watched)
            self._stop = self._stop or doubt
            follow_head(self._objects, work, head)
        return undone.staged

    def _settle_files(self, staged: str | None, settings: dict[str, bytes], guarded: list[str]) -> None:
        site, work, watch = self._site, self._work, self._watch
        site.known_tree = None
        tree = site.current_tree(thorough=self._kind == "implementer")
        if watch.kind == "implementer" and staged and staged != watch.staged:
            # `git add -f` and `git rm --cached` are part of the work, though they change no file.
            theirs = user_paths(self._objects, work)
            changes = {
                path: change
                for path, change in self._objects.changes(watch.staged, staged).items()
                if path not in theirs
            }
            tree = site.known_tree = site.snapshots.follow_tracking(changes)
        followed = set() if self._watched else came_with_head(site, work, watch)
        guarded = [path for path in guarded if site.inside(path) not in followed]
        edited = followed & self._objects.changes(work.after, tree).keys()
        ruling = self._rule(tree, edited | {name for name in map(site.inside, guarded) if name})
        if ruling.working != tree or guarded or settings:
            self._is_eventful = True
            changes = self._objects.changes(work.after, tree)
            loose = [path for path in guarded if os.path.lexists(path) and site.inside(path) not in changes]
            files = settings | {path: content_of(path) for path in loose}
            point = site.points.save(
                f"As {watch.caller} of task {work.task_id} left it", tree, work.head, files=files
            )
            ruling.off_limits |= {site.inside(path) or path for path in (*guarded, *settings)}
            self._report(ruling, set(self._objects.changes(tree, ruling.working)), point, sorted(files))
            if not self._watched:
                self._offer_back(
                    point, [path for path in ruling.off_limits if path in changes and changes[path].new]
                )
            # A voided reply is on record before the evidence goes.
            site.store.write(work)
            site.switch(ruling.working, work)
            site.guard.put_back(watch.guarded, guarded)
        # No snapshot shows what a `git stash` and its pop did to the endings of the user's files.
        site.snapshots.restore_line_endings(work.base, work.before)
        work.after, work.candidate = ruling.working, ruling.candidate

    def _rule(self, tree: str, guarded: set[str]) -> Ruling:
        work, objects = self._work, self._objects
        changes = objects.changes(work.after, tree)
        protected = set(filter(self._is_protected, changes))
        allowed = self._settle_stash(tree)
        if self._kind == "read-only":
            if guarded or any(change.old for change in changes.values()):
                self._void_replies("changed the work under review, which was undone")
            return Ruling(work.after, work.candidate, protected)
        if self._kind == "check" and any(changes[path].old for path in protected):
            self._stop = self._stop or GateFailed(
                f"{self._watch.caller} changed protected files: {listing(protected)}"
            )
        allowed = with_swept_work(objects, work, allowed)
        ruling = rule_on_writer(objects, work, allowed, guarded | protected, self._kind == "check")
        if ruling.overlaps and not self._watched:
            point = self._site.save_point(f"Task {work.task_id} before the run was killed", work)
            if rewritten := leave_to_user(objects, work, tree, ruling.overlaps):
                self._void_replies(None)
                self._site.warn(
                    f"{self._who} rewrote your uncommitted work in {listing(rewritten)}. "
                    f"It stays as it is now, and out of the task. What was there before is saved as {point}.",
                    work,
                )
                ruling = rule_on_writer(objects, work, allowed, guarded | protected, False)
        return ruling

    def _settle_stash(self, tree: str) -> str:
        site, work, watch = self._site, self._work, self._watch
        if not (site.stash.disturbed or stashes.was_applied(site, watch)):
            return tree
        if point := stashes.put_back_stash(site, work, watch, self._watched):
            site.warn(
                f"The stash changed while {watch.caller} ran, and was put back. See the parents of {point}.",
                work,
            )
        allowed, conflicts = stashes.without_popped(site, watch, work.after, tree)
        if conflicts:
            self._void_replies(None)
            reason = (
                f"{watch.caller} applied someone else's stash, "
                f"so its changes to {listing(conflicts)} were undone"
            )
            self._stop = self._stop or GateFailed(reason, "Make them again, without `git stash`.")
        return allowed

    def _report(self, ruling: Ruling, undone: set[str], point: str, loose: list[str]) -> None:
        saved, others = f"That was undone, and saved as {point}.", undone - ruling.off_limits
        if ruling.off_limits:
            self._observe(
                f"{self._who} changed what no agent may change: {listing(ruling.off_limits)}. {saved}"
                + self._way_to_read(point, loose)
            )
        if others and self._kind == "read-only":
            self._site.warn(f"{self._who} may not write, but changed {listing(others)}. {saved}", self._work)
        elif others:
            self._site.warn(f"{self._who} touched your own work in {listing(others)}. {saved}", self._work)
        if ruling.overlaps and self._kind == "implementer":
            self._void_replies(None)
            self._stop = self._stop or GateFailed(
                f"the task's changes overlap your uncommitted work in {listing(ruling.overlaps)}",
                "The uncommitted version was put back, "
                "so the task's changes to these files must be made again.",
                budget=None,
                remedy="Commit or stash your changes to those files.",
            )

    def _offer_back(self, point: str, paths: list[str]) -> None:
        """Not with `git restore`, which would take back the ticks that this run goes on to make."""
        if paths:
            commands = [f"`git show {shlex.quote(f'{point}:{path}')}`" for path in sorted(paths)]
            self._site.warn(
                "If that was you, this run goes on without your change. "
                f"Afterwards, copy it back from {listing(commands, 3)}, and run again.",
                self._work,
            )

    def _way_to_read(self, point: str, loose: list[str]) -> str:
        """`git restore` would not find these in the point."""
        if not loose:
            return ""
        commands = ", ".join(self._site.points.way_to_read(point, path) for path in loose[:3])
        return f" Read what git does not track with {commands}{', and so on' * (len(loose) > 3)}."

    def _check_nested(self) -> None:
        if self._watch.kind != "check" and (
            changed := nested_changes(self._site, self._watch.nested, self._work.base)
        ):
            self._work.nested_changes = sorted(changed)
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
