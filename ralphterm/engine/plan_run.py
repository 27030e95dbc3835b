"""One `ralphterm run`, from holding the checkout to the last record."""

import asyncio
import os
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from ralphterm.agents.door import Door
from ralphterm.engine.context import Run
from ralphterm.engine.custody.keeper import Terms, guard_files
from ralphterm.engine.custody.site import Site
from ralphterm.engine.plan_file import PlanFile
from ralphterm.engine.preflight import Blueprint, check_selection
from ralphterm.engine.recording import end_records, run_patch
from ralphterm.engine.task_list import TaskList
from ralphterm.engine.workspaces.opening import open_site, prepare_workspace
from ralphterm.engine.workspaces.preparation import missing_folders
from ralphterm.engine.workspaces.redirection import Redirection
from ralphterm.errors import Held, Interrupted, RalphtermError, explain
from ralphterm.events import Notice, PlannedTask, Result, RunStarted
from ralphterm.plan.load import companions, read_plan
from ralphterm.process.environment import unattended
from ralphterm.process.supervisor import Supervisor
from ralphterm.records.run_records import Observer, RunRecords, new_run_id
from ralphterm.records.state import IgnoredAtStart, RunMark
from ralphterm.records.summary import Summary
from ralphterm.secrets import Secrets
from ralphterm.vcs.objects import Objects


class PlanRun:
    def __init__(
        self, blueprint: Blueprint, token: str, observer: Observer, early_notices: list[Notice]
    ) -> None:
        self._blueprint, self._token, self._observer = blueprint, token, observer
        self._id = new_run_id()
        self._secrets = Secrets(blueprint.order.env)
        self._supervisor = Supervisor(token, blueprint.settings.timeout, blueprint.settings.idle_timeout)
        self._early_notices = early_notices
        self._notify: Callable[[Notice], None] = early_notices.append
        self._task_list: TaskList | None = None

    async def run(self) -> tuple[Summary, RalphtermError | None]:
        """The summary, and what stopped the run if anything did."""
        self._supervisor.take_signals()
        with ExitStack() as stack:
            site = await asyncio.to_thread(self._open, stack)
            temporary = Path(
                stack.enter_context(
                    tempfile.TemporaryDirectory(prefix="ralphterm-", ignore_cleanup_errors=True)
                )
            )
            site.store.write(
                RunMark(
                    run_id=self._id,
                    token=self._token,
                    pid=os.getpid(),
                    plan=self._blueprint.plan_name,
                    temporary_folder=str(temporary),
                )
            )
            records = stack.enter_context(
                closing(RunRecords(site.checkout.data_dir, self._id, self._secrets, self._observer))
            )
            self._start_records(site, records)
            error: RalphtermError | None = None
            try:
                await self._work(site, records, temporary)
            except RalphtermError as stopped:
                error = stopped
            except OSError as failure:
                error = explain(failure)
            except BaseException as crash:
                self._end(site, records, RalphtermError(f"ralphterm crashed: {crash!r}"))
                raise
            await asyncio.to_thread(self._end, site, records, error)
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

    def _start_records(self, site: Site, records: RunRecords) -> None:
        blueprint, settings, head = self._blueprint, self._blueprint.settings, site.head.read()
        records.emit(
            RunStarted(
                run_id=self._id,
                plan=blueprint.plan_name,
                base_commit=head.commit,
                branch=head.branch_name,
                directory=str(site.root),
                workspace=None if site.in_place else str(site.root),
                implementer=None if settings.verify_only else blueprint.implementer.label,
                reviewers=[reviewer.label for reviewer in blueprint.reviewers],
                validation_commands=list(blueprint.validation_commands),
                tasks=[
                    PlannedTask(
                        id=task.id,
                        title=task.title,
                        pending=task.pending,
                        skipped=task.pending and task.id in settings.skip,
                    )
                    for task in blueprint.plan.tasks
                ],
            )
        )
        records.write(b"")
        records.make_latest()
        self._notify = records.emit
        while self._early_notices:
            records.emit(self._early_notices.pop(0))
        for text in blueprint.warnings():
            site.warn(text)
        for task in records.summary.tasks:
            if task.skipped:
                site.warn(f"Task {task.id} is skipped, and stays open.")

    async def _work(self, site: Site, records: RunRecords, temporary: Path) -> None:
        blueprint, settings = self._blueprint, self._blueprint.settings
        if not blueprint.tasks:
            records.emit(
                Notice(
                    level="info",
                    text="Nothing is pending."
                    if not settings.task
                    else f"Task {settings.task} is already done.",
                )
            )
            return
        env = unattended(blueprint.order.env)
        if blueprint.workspace:
            await prepare_workspace(blueprint.workspace, site, settings.workspace, self._supervisor, env)
        terms = await asyncio.to_thread(self._terms, site, env)
        missing = missing_folders(site, terms.cwd)
        if missing:
            site.warn(
                f"The worktree lacks {', '.join(missing)}. "
                "`[workspace] setup` and `copy` in .ralphterm.toml can provide them."
            )
        advice = " To keep working meanwhile, use --workspace-id." if site.in_place else ""
        records.emit(
            Notice(
                level="info",
                text=f"What changes in {site.root} during an agent's call is taken for the agent's.{advice}",
            )
        )
        plan_path = site.root / blueprint.plan_name
        beside = companions(blueprint.caller.root / blueprint.plan_name)
        run = Run(
            id=self._id,
            settings=settings,
            implementer=blueprint.implementer,
            reviewers=blueprint.reviewers,
            validation_commands=blueprint.validation_commands,
            plan_file=PlanFile(plan_path, blueprint.plan_name, blueprint.plan, settings.tasks_by),
            companions=tuple(
                own if (own := plan_path.with_name(path.name)).exists() else path for path in beside
            ),
            missing_folders=missing,
            identity=blueprint.identity,
            prompts=blueprint.prompts,
            secrets=self._secrets,
            supervisor=self._supervisor,
            door=Door(self._supervisor, self._secrets, records.emit, temporary),
            records=records,
        )
        self._task_list = TaskList(run, site, terms)
        await self._task_list.carry_out(blueprint.tasks)

    def _terms(self, site: Site, env: dict[str, str]) -> Terms:
        blueprint, caller = self._blueprint, self._blueprint.caller
        cwd = site.root / (caller.inside(blueprint.order.cwd) or "")
        cwd.mkdir(parents=True, exist_ok=True)
        if not site.in_place:
            env = Redirection(caller.root, site.root).for_validation(env, blueprint.validation_commands, cwd)
        ignored = site.snapshots.ignored_at_start
        site.store.write(IgnoredAtStart(paths=list(ignored.paths), at_ns=ignored.at_ns))
        scripts = [
            path
            for reviewer in blueprint.reviewers
            for path in reviewer.scripts(cwd)
            if site.inside(os.path.realpath(path))
        ]
        protect = blueprint.settings.protect
        return Terms(
            cwd, env, guard_files(site, protect, [site.root / blueprint.plan_name, *scripts]), protect
        )

    def _end(self, site: Site, records: RunRecords, error: RalphtermError | None) -> None:
        blueprint, work = self._blueprint, self._task_list.current if self._task_list else None
        if error:
            error.remedy = f"{error.remedy} To continue: {blueprint.order.command_to_continue()}".strip()
        result: Result = (
            "passed"
            if not error
            else "held"
            if isinstance(error, Held)
            else "interrupted"
            if isinstance(error, Interrupted)
            else "failed"
        )
        head, tree = records.summary.head_commit, None
        with suppress(RalphtermError, OSError):
            blueprint.caller.open_own_folder()
            head = site.head.read().commit
            if self._task_list:
                tree = site.base_tree(blueprint.settings.no_commit)
                site.staging.refresh()
        if work and not work.landing:
            tree = work.candidate
        # The caller's checkout is there even if the worktree is not.
        with closing(Objects(blueprint.caller.git, site.scratch)) as objects:
            end_records(
                records, run_patch(records, objects, tree or head, self._secrets), head, result, error
            )
        if all(work.is_settled for work in site.store.unfinished()):
            site.store.clear_scratch()
            site.store.delete(RunMark)
