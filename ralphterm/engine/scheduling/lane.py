"""One pooled worktree. Its HEAD is detached at the task's base, with the work uncommitted on top."""

from dataclasses import dataclass

from ralphterm.engine.custody.keeper import Terms
from ralphterm.engine.custody.site import Site
from ralphterm.engine.workspaces.workspace import Workspace
from ralphterm.records.work import Work
from ralphterm.vcs.merge import merge_or_ours
from ralphterm.vcs.objects import Edits


@dataclass
class Lane:
    workspace: Workspace
    site: Site
    terms: Terms
    # What its set-up left that git does not ignore. Like a user's files, these stay out of every commit.
    furniture: Edits

    def lay_out(self, work: Work, head: str, candidate: str) -> None:
        """Make the worktree show `candidate` on top of `head`."""
        site, objects = self.site, self.site.objects
        base = objects.tree_of(head)
        before = objects.edit(
            base, {path: entry for path, entry in self.furniture.items() if not objects.lookup(base, path)}
        )
        after = merge_or_ours(objects, base, candidate, before)
        if work.lane:
            # Until this is done, the stored trees are the work, and the worktree counts for nothing.
            work.lane, work.parked = None, True
            site.store.write(work)
        was = site.head.read().commit
        site.snapshots.switch(after)
        if was != head:
            site.head.advance(was, head)
        site.staging.move(site.staged_tree(), base)
        site.known_tree = after
        site.guard.accept_changes(self.terms.guarded, site.inside)
        work.head, work.base, work.before, work.after, work.candidate = head, base, before, after, candidate
        work.staged, work.exact, work.parked, work.lane = base, {}, False, self.workspace.id
        site.store.write(work)
