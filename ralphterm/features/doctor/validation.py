"""Checks the plan and the validation commands, and tries those in a working copy."""

import os
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path

from ralphterm.config import Settings
from ralphterm.errors import Refusal
from ralphterm.events import Notice
from ralphterm.features.doctor.finding import Finding, end_of_log, fault
from ralphterm.files import shown
from ralphterm.git.checkout import Checkout
from ralphterm.git.objects import Objects
from ralphterm.git.status import read_status
from ralphterm.plan.load import find_plan
from ralphterm.plan.parse import read_plan
from ralphterm.process.environment import find_program
from ralphterm.process.sandbox.sandbox import Sandbox
from ralphterm.process.supervisor import Supervisor
from ralphterm.process.terminal import Command
from ralphterm.process.transcript import Transcript
from ralphterm.run.gates.build_output import build_commands, may_need_build, possible_outputs
from ralphterm.run.gates.commands import failure_of
from ralphterm.run.gates.missing_packages import projects_to_install
from ralphterm.run.suite import Failure
from ralphterm.run.validation_guess import commands_on_disk, in_own_environment
from ralphterm.secrets import Secrets
from ralphterm.text import counted, one_line
from ralphterm.workspace.copies.package_sync import install_process
from ralphterm.workspace.copies.pool import single_copy
from ralphterm.workspace.copies.recipe import ignored_files
from ralphterm.workspace.copies.setup import SetupFailed
from ralphterm.workspace.copies.working_copy import WorkingCopy
from ralphterm.workspace.known_secrets import find_secrets
from ralphterm.workspace.packages.installs import installs_for
from ralphterm.workspace.packages.manifests import Install, Project
from ralphterm.workspace.packages.node import NODE
from ralphterm.workspace.packages.outside_venvs import USE_OWN_VENV


async def check_validation(
    caller: Checkout,
    argument: str | None,
    settings: Settings,
    cwd: Path,
    env: Mapping[str, str],
    token: str,
    sandbox: Sandbox | None,
) -> AsyncIterator[Finding]:
    """Read the plan if one is named, and run validation in a copy of the untouched code."""
    commands, plan_name = tuple(settings.validation_commands), None
    if argument is not None:
        try:
            path = Path(os.path.realpath(find_plan(argument, cwd, caller.root)))
            plan = read_plan(path, settings.tasks_by, shown(path, cwd))
        except Refusal as refusal:
            yield fault("plan", refusal)
            return
        pending = counted(sum(task.pending for task in plan.tasks), "pending task")
        yield Finding("plan", "ok", f"{shown(path, cwd)} has {pending}.")
        for notice in plan.notices:
            yield Finding("plan", "warning", notice, "See how it is read with `ralphterm plan show PLAN`.")
        commands, plan_name = (*plan.validation_commands, *commands), caller.inside(path)
    commands = tuple(dict.fromkeys(commands))
    found = [] if commands or settings.no_validate else commands_on_disk(caller, cwd)
    if found:
        commands = tuple(found)
        names = " and ".join(f"`{each}`" for each in found)
        yield Finding("validation", "ok", f"No commands are set, so the project's own is used: {names}.")
    elif not commands:
        why = "`no_validate` is" if settings.no_validate else "none was found in the project"
        text = f"No commands are set and {why}, so nothing will test the work."
        remedy = "Add a `## Validation Commands` section to the plan, or `validate` to .ralphterm.toml."
        yield Finding("validation", "warning", text, remedy)
        return
    supervisor = Supervisor(token, settings.timeout, settings.idle_timeout, sandbox)
    supervisor.install_signal_handlers()
    notices: list[Notice] = []
    secrets = find_secrets(caller, env, settings)
    place = single_copy(caller, settings, cwd, env, secrets, supervisor, notices.append, commands, plan_name)
    async with AsyncExitStack() as stack:
        try:
            copy = await stack.enter_async_context(place)
        except SetupFailed as failed:
            # The log goes with the copy, so its end is shown instead of its path.
            yield Finding("setup", "fault", f"{failed.what}.", "Correct `[workspace] setup`.", failed.output)
            return
        except Refusal as refusal:
            yield fault("validation", refusal)
            return
        for warning in (each.text for each in notices if each.level == "warning"):
            yield Finding("setup", "warning", warning, "Make sure that validation does not need those files.")
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ralphterm-")))
        objects = stack.enter_context(closing(Objects(caller.git, scratch)))
        trial = _Trial(caller, copy, supervisor, secrets, objects, scratch, not settings.workspace.setup)
        try:
            async for finding in trial.findings(commands):
                if found and finding.status == "fault":
                    # It would not stop a run.
                    what = "nothing will test the work" if len(found) == 1 else "tasks count as not validated"
                    text = f"{finding.text} Until it passes, {what}."
                    finding = replace(finding, status="warning", text=text)
                yield finding
        except _InstallFailed as error:
            yield error.finding
    supervisor.check_interrupt()


class _InstallFailed(Exception):
    def __init__(self, failure: Failure) -> None:
        text = f"Your checkout lacks packages that validation needs, and their install failed: {failure}."
        remedy = "Mend the install, or put your own in `setup` under [workspace] in .ralphterm.toml."
        self.finding = Finding("validation", "fault", text, remedy, end_of_log(failure.log))


@dataclass
class _Trial:
    """Runs validation in a copy of the untouched code, with the packages and the build that it needs."""

    caller: Checkout
    copy: WorkingCopy
    supervisor: Supervisor
    secrets: Secrets
    objects: Objects
    logs: Path
    may_install: bool

    def __post_init__(self) -> None:
        self._tree = self.objects.tree_of(self.caller.git("rev-parse", "HEAD"))
        self._cwd = str(self.copy.cwd.relative_to(self.copy.root))
        self._installed: set[Project] = set()
        # The installs and builds that have passed.
        self._steps: list[str] = []

    async def findings(self, commands: Sequence[str]) -> AsyncIterator[Finding]:
        """Run each command. As in a run, one that fails is tried again after a build, which is tried once."""
        builds: list[str] = []
        for command in commands:
            failure = await self._run(command)
            if failure and not failure.timed_out and not builds:
                builds = self._builds(failure)
                if builds and not any([await self._run(build) for build in builds]):
                    self._steps += builds
                    failure = await self._run(command)
            name = one_line(self.secrets.redact(command), 100)
            after = f", after `{'` and `'.join(self._steps)}`" if self._steps else ""
            text = f"`{name}` {failure.how if failure else 'passes'} on the untouched code{after}."
            if failure:
                remedy = _validation_remedy(command, self.copy.root, self.copy.cwd, self.copy.env)
                yield Finding("validation", "fault", text, remedy, end_of_log(failure.log))
            else:
                yield Finding("validation", "ok", text)

    async def _run(self, command: str) -> Failure | None:
        """Run the command, and again if it failed for lack of packages that were never installed."""
        copy, tree = self.copy, self._tree
        while (failure := await self._execute(command)) and self.may_install:
            found = projects_to_install(self.objects, tree, copy, command, self._cwd, failure)
            if not (new := found - self._installed):
                break
            self._installed |= new
            for install in installs_for(
                self.objects, tree, tree, tree, copy.root, copy.env, checkout=self.caller.root, first=new
            ):
                if failed := await self._execute(install.command, install):
                    raise _InstallFailed(failed)
                self._steps.append(one_line(install.command, 100))
            if any(each.tool != NODE for each in new):
                copy.env |= USE_OWN_VENV
        return failure

    async def _execute(self, command: str, install: Install | None = None) -> Failure | None:
        copy, log = self.copy, Path(tempfile.mkdtemp(dir=self.logs), "output")
        with copy.running() as env, Transcript(log, None, self.secrets) as transcript:
            if install:
                process = install_process(copy, install, env)
            else:
                process = Command(copy.shell_arguments(command), copy.cwd, env)
            result = await self.supervisor.run(process, transcript)
        return failure_of(command, result, log)

    def _builds(self, failure: Failure) -> list[str]:
        """Return the builds of the checkout's output, which the copy lacks, or else the project's own."""
        objects, tree, cwd = self.objects, self._tree, self._cwd
        ignored = ignored_files(self.caller, read_status(self.caller), objects, tree)
        builds = build_commands(objects, tree, cwd, [each.path for each in ignored if each.kind == "build"])
        if builds or not may_need_build(failure):
            return builds
        return build_commands(objects, tree, cwd, possible_outputs(objects, tree, cwd, [failure.command]))


def _validation_remedy(command: str, root: Path, cwd: Path, env: Mapping[str, str]) -> str:
    if (path := in_own_environment(command, root)) and not find_program(Path(path).name, cwd, env):
        return (
            f"The program is {path}, in an environment that is not active. "
            "Activate it, or write that path in the command."
        )
    return "Fix the code or the command first, unless the plan's first task makes it pass."
