"""A stage on a scratch copy, whose readers see what the run delivers while the user goes on editing."""

import os
import shutil
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, closing
from dataclasses import replace
from pathlib import Path

from ralphterm.engine.context import Attempt, Run
from ralphterm.engine.custody.keeper import Terms
from ralphterm.engine.custody.site import Site
from ralphterm.engine.runs.stage import stage
from ralphterm.engine.workspaces.redirection import Redirection
from ralphterm.plan.model import Task
from ralphterm.records.store import Store
from ralphterm.threads import blocking
from ralphterm.vcs.checkout import OWN_FOLDER, Checkout
from ralphterm.vcs.scratch_copy import scratch_copy


def delivered(run: Run) -> str:
    """HEAD's tree, and under --no-commit the accepted work."""
    return run.target.base_tree(run.settings.no_commit)


def undelivered(run: Run) -> set[str]:
    target = run.target
    return target.objects.changes(delivered(run), target.current_tree()).keys() - {run.origin.name}


@asynccontextmanager
async def scratch_stage(
    run: Run, terms: Terms, task: Task, since: str, temporary: Path, needed: Collection[str] | None = None
) -> AsyncIterator[Attempt]:
    """The copy also has the `needed` files and links to ignored ones, or else every untracked file."""
    target, tree = run.target, delivered(run)
    with scratch_copy(target.checkout, temporary) as root:
        copy = Checkout.around(root, target.git.env)
        with closing(Site(copy, copy, Store(copy, root).opened(), run.id, target.notify)) as site:
            await blocking(_lay_out, site, tree, target, needed)
            async with stage(run, site, await blocking(_moved, terms, target, site), task, since) as attempt:
                attempt.work.base = attempt.work.candidate = tree
                yield attempt
    # The user was free to go on editing.
    target.known_tree = None


def _lay_out(site: Site, tree: str, source: Site, needed: Collection[str] | None) -> None:
    current = site.current_tree()
    changes = site.objects.changes(tree, current)
    going = [path for path, change in changes.items() if change.old or needed is not None]
    site.snapshots.switch(site.objects.take_from(current, tree, going))
    for name in source.snapshots.ignored if needed is not None else ():
        path = site.root / name
        if path.parent.resolve() == path.parent and not (os.path.lexists(path) or path.name == OWN_FOLDER):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.symlink_to(source.root / name)
    for name in needed or ():
        # A link may lead back to the user's files.
        if (path := site.root / name).resolve() == path:
            path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source.root / name, path)
    site.known_tree = None


def _moved(terms: Terms, source: Site, site: Site) -> Terms:
    def there(path: Path) -> Path:
        inside = source.inside(path)
        return site.root / inside if inside and (site.root / inside).exists() else path

    cwd, guarded = (
        site.root / (source.inside(terms.cwd) or ""),
        site.guard.capture([site.checkout.git_dir / "config"]),
    )
    plan = there(terms.plan_path) if terms.plan_path else None
    # A reader that runs the code would otherwise get the user's files, through an editable install.
    env = Redirection(site, away_from=source.caller.root).for_copy(terms.env)
    companions = tuple(map(there, terms.companions))
    return replace(terms, cwd=cwd, env=env, guarded=guarded, plan_path=plan, companions=companions)
