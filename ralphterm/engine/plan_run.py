"""One `ralphterm run`, from holding the checkout to the last record."""

import asyncio
import os
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from ralphterm.agents.budget import out_of_time
from ralphterm.engine.custody.site import Site
from ralphterm.engine.pause import Pause
from ralphterm.engine.plan_tasks import run_tasks
from ralphterm.engine.preflight import Blueprint, check_selection
from ralphterm.engine.recording import end_records, run_patch, with_unfinished
from ralphterm.engine.workspaces.opening import open_site
from ralphterm.errors import Held, Interrupted, RalphtermError, explain
from ralphterm.events import Notice, PlannedTask, Result, RunStarted
from ralphterm.plan.load import read_plan
from ralphterm.process.supervisor import Supervisor
from ralphterm.records.run_records import Observer, RunRecords, new_run_id
from ralphterm.records.state import Hold, Holds, RunMark
from ralphterm.records.summary import Summary
from ralphterm.secrets import Secrets
from ralphterm.threads import blocking, provide_for
from ralphterm.vcs.objects import Objects

_RESULTS: dict[type, Result] = {type(None): "passed", Held: "held", Interrupted: "interrupted"}


class PlanRun:
    def __init__(
        self, blueprint: Blueprint, token: str, observer: Observer, early_notices: list[Notice]
    ) -> None:
        self._blueprint, self._token, self._observer = blueprint, token, observer
        self._id = new_run_id()
        self._secrets = Secrets(blueprint.secret_sources)
        self._supervisor = Supervisor(token, blueprint.settings.timeout, blueprint.settings.idle_timeout)
        self._early_notices = early_notices
        self._notify: Callable[[Notice], None] = early_notices.append

    async def run(self) -> tuple[Summary, RalphtermError | None]:
        """The summary, and what stopped the run if anything did."""
        self._supervisor.take_signals()
        pause, settings = Pause(), self._blueprint.settings
        if settings.max_time:
            asyncio.get_running_loop().call_later(
                settings.max_time, self._supervisor.interrupt, out_of_time(settings.max_time)
            )
        provide_for(self._blueprint.jobs)
        with ExitStack() as stack:
            site = await blocking(self._open, stack)
            temporary = stack.enter_context(
                TemporaryDirectory(prefix="ralphterm-", ignore_cleanup_errors=True)
            )
            self._leave_mark(site, temporary)
            records = RunRecords(site.checkout.data_dir, self._id, self._secrets, self._observer)
            stack.callback(records.close)
            self._start_records(site, records)
            error: RalphtermError | None = None
            try:
                await run_tasks(
                    self._blueprint, site, records, self._supervisor, self._secrets, Path(temporary), pause
                )
            except RalphtermError as stopped:
                error = stopped
            except OSError as failure:
                error = explain(failure)
            except Exception as crash:
                self._end(site, records, RalphtermError(f"ralphterm crashed: {crash!r}"))
                raise
            await blocking(self._end, site, records, error)
            return records.summary, error

    def _open(self, stack: ExitStack) -> Site:
        blueprint, tasks_by = self._blueprint, self._blueprint.settings.tasks_by
        site = open_site(
            stack, blueprint.caller, blueprint.workspace, self._id, lambda notice: self._notify(notice)
        )
        path = site.root / blueprint.plan_name
        if blueprint.workspace:
            blueprint.plan = blueprint.workspace.carry(
                site, blueprint.plan_name, blueprint.callers_plan, tasks_by
            )
        else:
            site.current_tree()
            # Another run may have ticked it before it let go of the checkout.
            if path.read_bytes() != blueprint.plan.text.encode():
                blueprint.plan = read_plan(path, tasks_by)
        check_selection(blueprint.plan, blueprint.settings)
        blueprint.caller.open_own_folder()
        return site

    def _leave_mark(self, site: Site, temporary: str) -> None:
        mark = RunMark(
            run_id=self._id,
            token=self._token,
            pid=os.getpid(),
            process_started=psutil.Process().create_time(),
            plan=self._blueprint.plan_name,
            workspace_id=self._blueprint.settings.workspace_id,
            command=self._secrets.redact(self._blueprint.order.command_to_continue()),
            policy=self._blueprint.mode.policy,
            temporary_folder=temporary,
        )
        site.store.write(mark)

    def _note_hold(self, site: Site, hold: Hold | None) -> None:
        holds, plan = site.store.read(Holds) or Holds(), self._blueprint.plan_name
        answered = holds.plans.pop(plan, None)
        if hold:
            holds.plans[plan] = hold
        if hold or answered:
            site.store.write(holds)

    def _start_records(self, site: Site, records: RunRecords) -> None:
        blueprint, settings, head = self._blueprint, self._blueprint.settings, site.head.read()
        tasks = [
            PlannedTask(
                id=task.id,
                title=task.title,
                pending=task.pending,
                skipped=task.pending and task.id in settings.skip,
            )
            for task in blueprint.plan.tasks
        ]
        records.emit(
            RunStarted(
                run_id=self._id,
                plan=blueprint.plan_name,
                base_commit=head.commit,
                branch=head.branch_name,
                directory=str(site.root),
                workspace=None if site.in_place else str(site.root),
                jobs=blueprint.jobs,
                implementer=None if settings.verify_only else blueprint.implementer.label,
                reviewers=[reviewer.label for reviewer in blueprint.reviewers],
                validation_commands=list(blueprint.validation_commands),
                tasks=tasks,
            )
        )
        records.write(b"")
        records.make_latest()
        self._note_hold(site, None)
        self._notify = records.emit
        while self._early_notices:
            records.emit(self._early_notices.pop(0))
        for text in (
            *blueprint.warnings(),
            *(f"Task {task.id} is skipped, and stays open." for task in tasks if task.skipped),
        ):
            site.warn(text)

    def _end(self, site: Site, records: RunRecords, error: RalphtermError | None) -> None:
        blueprint, works = self._blueprint, site.store.unfinished()
        if error:
            error.remedy = f"{error.remedy} To continue: {blueprint.order.command_to_continue()}".strip()
        head = tree = records.summary.head_commit
        with suppress(RalphtermError, OSError):
            blueprint.caller.open_own_folder()
            head = site.head.read().commit
            tree = site.base_tree(blueprint.settings.no_commit)
            if head != records.summary.base_commit:
                site.staging.refresh()
        # The caller's checkout is there even if the worktree is not.
        with closing(Objects(blueprint.caller.git, site.scratch)) as spare:
            objects = site.objects if site.checkout.exists else spare
            patch = run_patch(records, objects, with_unfinished(records, objects, tree, works), self._secrets)
        end_records(records, patch, head, _RESULTS.get(type(error), "failed"), error)
        if isinstance(error, Held):
            reason, remedy = records.summary.reason or "", records.summary.remedy or ""
            hold = Hold(
                run_id=self._id,
                workspace_id=blueprint.settings.workspace_id,
                since=time.time(),
                reason=reason,
                remedy=remedy,
                asks=error.asks,
                policy=blueprint.mode.policy,
            )
            self._note_hold(site, hold)
        if all(work.is_settled for work in works):
            site.store.clear_scratch()
            site.store.delete(RunMark)
