"""One run, from locking its target to writing the last record."""

import os
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from ralphterm.agents.limits import Budget
from ralphterm.errors import Held, HoldReason, Interrupted, RalphtermError, Unmet, from_os_error
from ralphterm.events import Notice, PlannedTask, RunStarted
from ralphterm.files import shown
from ralphterm.git.checkout import OWN_FOLDER
from ralphterm.git.objects import Objects
from ralphterm.git.status import require_no_conflicts
from ralphterm.model import Result, is_label
from ralphterm.process.supervisor import Supervisor
from ralphterm.reports.hold_text import held_for
from ralphterm.reports.run_records import Observer, RunRecords, new_run_id
from ralphterm.reports.summary import Summary
from ralphterm.run.context import Pause, RunContext
from ralphterm.run.follow_up import finish
from ralphterm.run.notifications import Ring, announce_wait
from ralphterm.run.opening import open_target
from ralphterm.run.request import launch_of, note_pass, note_run
from ralphterm.run.run_patch import end_records, run_patch, with_unfinished
from ralphterm.run.workflow import Workflow
from ralphterm.state.documents import RunMark
from ralphterm.state.holds import HeldRuns, Hold
from ralphterm.state.launch import with_sandbox
from ralphterm.threads import blocking, set_up_threads
from ralphterm.workspace.target import Target

_RESULTS: dict[type, Result] = {
    type(None): "passed",
    Held: "held",
    Interrupted: "interrupted",
    Unmet: "unmet",
}


class Runner:
    """Locks the target, executes a workflow in it, and writes the records whatever happens."""

    def __init__(
        self,
        workflow: Workflow,
        token: str,
        observer: Observer,
        ring: Ring,
        early_notices: list[Notice],
    ) -> None:
        self._workflow = workflow
        self._token = token
        self._observer = observer
        self._config = config = workflow.config
        self._id = new_run_id()
        self._secrets = config.secrets
        self._supervisor = Supervisor(
            token, config.settings.timeout, config.settings.idle_timeout, config.sandbox
        )
        self._ring = ring
        # Notices wait here until there is a journal to write them to.
        self._early_notices = early_notices
        self._notify: Callable[[Notice], None] = early_notices.append

    async def run(self, budget: Budget) -> tuple[Summary, RalphtermError | None]:
        """Run the workflow, and return the summary with the error that stopped it, if any."""
        self._supervisor.install_signal_handlers()
        pause = Pause()
        budget.watch_clock(self._supervisor.interrupt)
        set_up_threads(self._config.jobs)
        with ExitStack() as stack:
            target, tasks = await blocking(self._open, stack)
            temporary = stack.enter_context(
                TemporaryDirectory(prefix="ralphterm-", ignore_cleanup_errors=True)
            )
            self._write_mark(target, temporary)
            self._note_launch(target)
            records = RunRecords(target.checkout.data_dir, self._id, self._secrets, self._observer)
            stack.callback(records.close)
            self._start_records(target, records, tasks)
            on_hold = partial(
                announce_wait, self._config, records.summary, records.emit, self._supervisor, self._ring
            )
            run = RunContext(
                self._config, target, records, self._supervisor, budget, pause, Path(temporary), on_hold
            )
            error: RalphtermError | None = None
            try:
                await self._execute(run)
            except RalphtermError as stopped:
                error = stopped
            except OSError as failure:
                error = from_os_error(failure)
            except Exception as crash:
                self._end(target, records, RalphtermError(f"ralphterm crashed: {crash!r}"))
                raise
            error = await blocking(self._end, target, records, error)
            return records.summary, error

    async def _execute(self, run: RunContext) -> None:
        """Execute the workflow, then leave its stopped work and remove its copies, however it ended."""
        try:
            await self._workflow.execute(run)
        except BaseException:
            try:
                await finish(run)
            except (RalphtermError, OSError) as failure:
                # What stopped the run comes first. Its work is stored, and the next run finds it.
                run.target.warn(f"Could not leave the stopped work or remove the copies: {failure}")
            raise
        await finish(run)

    def _open(self, stack: ExitStack) -> tuple[Target, list[PlannedTask]]:
        config = self._config
        target = open_target(
            stack, config.caller, config.workspace, self._id, lambda notice: self._notify(notice)
        )
        target.store.secrets = self._secrets
        require_no_conflicts(target.checkout)
        tasks = self._workflow.begin(target)
        config.caller.open_own_folder()
        return target, tasks

    def _write_mark(self, target: Target, temporary: str) -> None:
        """Store what other commands need to signal this run, or to recover it if it is killed."""
        mark = RunMark(
            run_id=self._id,
            token=self._token,
            pid=os.getpid(),
            process_started=psutil.Process().create_time(),
            plan=self._config.name,
            workspace_id=self._config.settings.workspace_id,
            command=self._secrets.redact(self._config.command_to_continue),
            policy=self._config.mode.policy,
            temporary_folder=temporary,
            copies_folder=str(self._config.copies_folder),
            roots=(str(target.caller.root), str(target.caller.common_dir)),
        )
        target.store.write(mark)

    def _note_launch(self, target: Target) -> None:
        config, request = self._config, self._config.request
        if not is_label(config.name):
            flags = with_sandbox(request.flags, config.settings)
            launch = launch_of(config.caller, request.cwd, flags, request.env, self._secrets)
            note_run(config.mode.plan_store, target.store.key, launch)

    def _store_hold(self, target: Target, summary: Summary, held: Held) -> Held:
        """Store the hold, and return it without what was answered in the meantime.

        Such an answer found no stored hold to remove.
        """
        config = self._config
        hold = Hold(
            run_id=self._id,
            workspace_id=config.settings.workspace_id,
            workspace=summary.workspace,
            branch=summary.branch,
            since=time.time(),
            reasons=list(map(self._redacted, held.reasons)),
            command=held.command and self._secrets.redact(held.command),
            policy=config.mode.policy,
        )
        with HeldRuns.editing(target.store) as holds:
            holds.plans[config.name] = hold
            for ask in (answered := held.answered()):
                holds.withdraw(config.name, ask)
        if not answered:
            return held
        is_over = config.name not in holds.plans
        rest = Held("Your answer came as the run ended, and is kept.") if is_over else held_for(hold.reasons)
        # With its asks, so that a person at the terminal sees the run go on.
        rest.reasons, rest.command = held.reasons, held.command
        return rest

    def _redacted(self, reason: HoldReason) -> HoldReason:
        redact = self._secrets.redact
        names = list(map(redact, reason.names))
        return replace(reason, names=names, text=redact(reason.text), advice=redact(reason.advice))

    def _start_records(self, target: Target, records: RunRecords, tasks: list[PlannedTask]) -> None:
        config, head = self._config, target.head.read()
        records.emit(
            RunStarted(
                run_id=self._id,
                plan=config.name,
                base_commit=head.commit,
                branch=head.branch_name,
                directory=str(target.root),
                runs_folder=shown(config.caller.root / OWN_FOLDER / "runs", config.request.cwd),
                workspace=str(config.workspace.link) if config.workspace else None,
                jobs=config.jobs,
                jobs_reason=config.jobs_reason,
                implementer=config.implementer.label if config.writes else None,
                reviewers=[reviewer.label for reviewer in config.reviewers],
                judge=config.judge.label if "judge" in config.roles else None,
                validation_commands=list(config.validation_commands),
                tasks=tasks,
            )
        )
        records.write(b"")
        records.make_latest()
        with HeldRuns.editing(target.store) as holds:
            holds.plans.pop(config.name, None)
        self._notify = records.emit
        while self._early_notices:
            records.emit(self._early_notices.pop(0))
        if config.sandbox:
            target.say("Agents, hooks and validation run in the sandbox. The network stays open.")
        for text in config.warnings():
            target.warn(text)
        for task in tasks:
            if task.skipped:
                target.warn(f"Task {task.id} is skipped, and stays open.")

    def _end(
        self, target: Target, records: RunRecords, error: RalphtermError | None
    ) -> RalphtermError | None:
        """Write the last records and the hold, and return what is to be reported."""
        config, works = self._config, target.store.unfinished()
        if error and error.can_continue:
            error.command = config.command_to_continue
        head = tree = records.summary.head_commit
        with suppress(RalphtermError, OSError):
            config.caller.open_own_folder()
            head = target.head.read().commit
            tree = target.base_tree()
            if head != records.summary.base_commit:
                target.staging.refresh()
        # The caller's checkout is there even if the worktree is not.
        with closing(Objects(config.caller.git, target.scratch)) as spare:
            objects = target.objects if target.checkout.exists else spare
            patch = run_patch(records, objects, with_unfinished(records, objects, tree, works), self._secrets)
        end_records(records, patch, head, _RESULTS.get(type(error), "failed"), error)
        if isinstance(error, Held):
            error = self._store_hold(target, records.summary, error)
        elif error and error.waiting:
            error.waiting = self._store_hold(target, records.summary, error.waiting)
        if not (error or is_label(config.name)):
            note_pass(config.mode.plan_store, target.store.key, is_all_done=not records.summary.open_tasks)
        # If a step is unfinished, the mark stays, so that the next run recovers it as after a kill.
        if all(work.is_settled for work in works):
            target.store.clear_scratch()
            target.store.delete(RunMark)
        return error
