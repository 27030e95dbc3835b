"""What becomes of the guarded files when someone else has moved HEAD since a call began."""

from collections.abc import Mapping

from ralphterm.engine.custody.files_after_call import matcher
from ralphterm.engine.custody.site import Site
from ralphterm.errors import RalphtermError
from ralphterm.plan.wording import count_ticks
from ralphterm.records.work import Watch, Work
from ralphterm.text import listing
from ralphterm.vcs.objects import Change


def doubt_commits(site: Site, work: Work, watch: Watch, head: str, watched: bool) -> RalphtermError | None:
    """They could be those of an agent that does not use git's own commands."""
    if watched:
        work.progress.foreign = (work.progress.foreign or (work.head,))[0], head
    elif not _has_new_commits(site, watch, head):
        return None
    is_protected = matcher(tuple(watch.protect))
    changed = _changes(site, work.head, head)
    if not (rules := [path for path in changed if _is_guarded(site, watch, path) or is_protected(path)]):
        return None
    when = "during a call" if watched else "since the killed run began a call"
    return RalphtermError(
        f"A commit that was made {when} changes {listing(rules)}, and may be the agent's.",
        f"Check it with `git log -p {work.head[:12]}..`, and revert it if it is not yours.",
    )


def came_with_head(site: Site, work: Work, watch: Watch) -> set[str]:
    """After a kill, the guarded files that HEAD has changed. Their copies are out of date."""
    changes = _changes(site, watch.head.commit, work.head)
    followed = {path for path in changes if _is_guarded(site, watch, path)}
    for plan in followed & {work.plan, *watch.plans}:
        old, new = (count_ticks(site.objects.content(entry)) for entry in changes[plan])
        # `git add -A` commits an agent's ticks too.
        if new > old and _has_new_commits(site, watch, work.head):
            followed.remove(plan)
    return followed


def _has_new_commits(site: Site, watch: Watch, head: str) -> bool:
    """Not so after a reset to an earlier commit, or a switch to a branch that went another way."""
    then, is_ancestor = watch.head, site.head.is_ancestor
    is_continued = site.head.read().branch == then.branch or is_ancestor(then.commit, head)
    return is_continued and not is_ancestor(head, then.commit)


def _changes(site: Site, old: str, new: str) -> Mapping[str, Change]:
    return site.objects.changes(site.objects.tree_of(old), site.objects.tree_of(new))


def _is_guarded(site: Site, watch: Watch, path: str) -> bool:
    return f"{site.root}/{path}/".startswith(tuple(f"{place}/" for place in watch.guarded.places))
