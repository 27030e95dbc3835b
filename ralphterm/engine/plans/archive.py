"""Moves a finished plan into `completed/`, in a commit of its own."""

import os
from dataclasses import replace
from pathlib import Path

from ralphterm.engine import landing
from ralphterm.engine.context import Run
from ralphterm.engine.custody.keeper import Terms
from ralphterm.engine.failure import TaskFailed
from ralphterm.engine.origin import STAGES, Origin
from ralphterm.engine.queueing.places import Delivery
from ralphterm.engine.runs.errand import unlisted_task
from ralphterm.engine.runs.stage import stage
from ralphterm.files import shown
from ralphterm.plan.load import archived


async def archive(run: Run, terms: Terms, plan: Path) -> None:
    target, objects = run.target, run.target.objects
    old, new = run.origin.name, shown(archived(plan), target.root)
    task, run = unlisted_task("archive", f"Archive {plan.name}"), replace(run, origin=Origin(STAGES, "fix"))
    target.known_tree = None
    async with stage(run, target, terms, task, None) as attempt:
        work = attempt.work
        if os.path.lexists(archived(plan)):
            raise TaskFailed(f"{new} is in the way", remedy="Rename it.")
        if entry := objects.lookup(work.after, old):
            moved = {old: None, new: entry}
            message = await landing.commit_message(attempt)
            work.candidate = objects.edit(work.base, moved)
            if not run.settings.no_commit:
                # The plan is committed as it stands, so a part of it that was staged is no reason to keep it.
                staged, work.staged = work.staged, objects.take_from(work.staged, work.base, {old})
                target.staging.move(staged, work.staged)
            delivery = Delivery(work.head, work.staged, (work.after, objects.edit(work.after, moved)))
            await landing.land(attempt, message, delivery, lambda _: None)
        else:
            # git ignores it, or it is outside the repository.
            archived(plan).parent.mkdir(exist_ok=True)
            plan.rename(archived(plan))
    target.known_tree = None
    target.say(f"The plan is now {shown(archived(plan), terms.cwd)}.")
