"""Step 4: the tick and the commit, as one step that a later run can finish."""

import asyncio
from collections.abc import Callable

from ralphterm.engine.context import Attempt
from ralphterm.engine.custody.site import Site
from ralphterm.engine.failure import GateFailed
from ralphterm.engine.plan_file import tick_as_it_stands
from ralphterm.engine.recording import run_patch
from ralphterm.events import TaskEnded
from ralphterm.records.state import AcceptedUncommitted, Landing, Work
from ralphterm.text import excerpt, one_line
from ralphterm.vcs.merge import merge_or_ours
from ralphterm.vcs.objects import Edits, Entry

# Seconds that the summaries may lag behind the journal. Writing them grows with the run.
RECORDS_LAG = 1.0
_MESSAGE_HOOKS = {"prepare-commit-msg": ("message",), "commit-msg": ()}


async def prepare(attempt: Attempt) -> tuple[Edits, str]:
    """The ticked plan as an edit to a tree, and the commit message as its hooks leave it."""
    ticked = await asyncio.to_thread(_ticked_plan, attempt)
    run, site = attempt.run, attempt.site
    fields = {
        "title": one_line(attempt.task.title, 500),
        "id": one_line(attempt.task.id),
        "plan": one_line(attempt.work.plan),
    }
    trailers = [f"Ralphterm-Task: {fields['id']}", f"Ralphterm-Run: {run.id}"]
    message = run.secrets.redact(
        "\n".join([run.settings.commit_message.format(**fields).strip(), "", *trailers, ""])
    )
    hooks = [] if run.settings.no_commit else list(filter(site.hooks.has, _MESSAGE_HOOKS))
    if not hooks:
        return ticked, message
    file = site.scratch / "COMMIT_EDITMSG"
    file.write_bytes(message.encode())
    tree = await asyncio.to_thread(site.objects.edit, attempt.work.candidate, ticked)
    with attempt.gate("commit"):
        for name in hooks:
            if failure := await attempt.run_hook(name, tree, str(file), *_MESSAGE_HOOKS[name]):
                raise GateFailed(
                    f"the {name} hook {failure}",
                    excerpt(attempt.folder / f"{name}.log", 8000),
                    remedy="If it objects to the message, set `commit_message` in .ralphterm.toml.",
                )
    options = ["--if-exists=replace", *(f"--trailer={trailer}" for trailer in trailers)]
    text = await asyncio.to_thread(
        site.git, "interpret-trailers", "--no-divider", *options, stdin=file.read_bytes()
    )
    return ticked, run.secrets.redact(text) + "\n"


async def land(attempt: Attempt, ticked: Edits, message: str) -> None:
    site, run = attempt.site, attempt.run
    run.supervisor.check_interrupt()
    commit = await asyncio.to_thread(_commit_and_tick, attempt, ticked, message)
    run.records.emit(
        TaskEnded(task_id=attempt.task.id, status="accepted", commit=commit, empty_diff=attempt.work.is_empty)
    )
    if commit and site.hooks.has("post-commit"):
        log = attempt.folder / "post-commit.log"
        site.known_tree = None
        if failure := await attempt.execute(
            site.hooks.command("post-commit"), site.root, attempt.terms.env, log, "post-commit"
        ):
            site.warn(f"The post-commit hook {failure}. Its output is in {log}.", attempt.work)


def finish_landing(site: Site, work: Work) -> bool:
    """Complete a landing that a run died in, if its commit was made. Otherwise the gates still stand."""
    assert work.landing
    landing = work.landing
    if landing.commit and not site.head.is_ancestor(landing.commit, site.head.read().commit):
        work.landing = None
        site.store.write(work)
        return False
    _after_commit(
        site,
        work,
        lambda: tick_as_it_stands(
            site.root / work.plan, work.task_id, work.title, landing.tasks_by, site.scratch
        ),
    )
    site.known_tree = None
    return True


def _ticked_plan(attempt: Attempt) -> Edits:
    """Nothing for a plan that git ignores, or that lies outside the repository."""
    site, name = attempt.site, attempt.work.plan
    entry = site.objects.lookup(attempt.work.after, name)
    if not entry:
        return {}
    text = attempt.run.plan_file.with_tick(attempt.task.id).encode()
    return {
        name: Entry(
            entry.mode,
            site.git(
                "-c", "core.safecrlf=false", "hash-object", "-w", "--stdin", f"--path={name}", stdin=text
            ),
        )
    }


def _commit_and_tick(attempt: Attempt, ticked: Edits, message: str) -> str | None:
    run, site, work, plan_file = attempt.run, attempt.site, attempt.work, attempt.run.plan_file
    tree, commit = site.objects.edit(work.candidate, ticked), None
    attempt.patch()
    if run.records.age > RECORDS_LAG or site.hooks.has("post-commit"):
        run.records.write(run_patch(run.records, site.objects, tree, run.secrets))
    if run.settings.no_commit:
        site.points.save(f"Task {work.task_id} accepted", tree, work.head)
    else:
        sign = ["-S"] if site.checkout.is_enabled("commit.gpgsign") else []
        commit = site.git(
            "commit-tree",
            *sign,
            "-p",
            work.head,
            tree,
            stdin=message.encode(errors="replace"),
            env=run.identity,
        )
    work.landing = Landing(commit=commit, tasks_by=plan_file.tasks_by, tree=tree)
    site.store.write(work)
    if commit:
        site.head.advance(work.head, commit, f"ralphterm: task {one_line(work.task_id)}")
    _after_commit(site, work, lambda: plan_file.tick(work.task_id, work.title, site.scratch))
    site.guard.accept(attempt.terms.guarded, str(plan_file.path))
    site.known_tree = site.objects.edit(work.after, ticked)
    return commit


def _after_commit(site: Site, work: Work, tick: Callable[[], None]) -> None:
    assert work.landing
    objects, tree = site.objects, work.landing.tree
    head = objects.tree_of(work.head)
    tick()
    if not work.landing.commit:
        site.store.write(AcceptedUncommitted(head=head, tree=tree))
    elif site.head.read().commit == work.landing.commit:
        wanted = objects.take_from(
            merge_or_ours(objects, head, work.staged, tree),
            tree,
            objects.changes(head, tree).keys() & {work.plan},
        )
        staged = site.staged_tree()
        site.staging.move(staged, objects.take_from(staged, wanted, objects.changes(head, tree)))
    site.store.delete(Work, work.key)
