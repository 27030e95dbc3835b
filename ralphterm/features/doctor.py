"""The checks of `ralphterm doctor`. After a fault, those that do not depend on it still run."""

import asyncio
import os
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, closing
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from ralphterm.agents.agent import Agent
from ralphterm.agents.confinement import access_of
from ralphterm.agents.prompts import Prompts
from ralphterm.agents.readiness import broken_sandbox, is_older_than_tested, missing_flags
from ralphterm.agents.roles import AgentResolver, require_enforceable
from ralphterm.config import CONFIG_NAME, Settings, load_settings, user_config_path
from ralphterm.errors import Interrupted, RalphtermError, Refusal
from ralphterm.events import Notice
from ralphterm.features.disk_usage import disk_usage
from ralphterm.features.status import read_overview
from ralphterm.files import shown
from ralphterm.git.checkout import Checkout
from ralphterm.git.objects import Objects
from ralphterm.git.status import read_status
from ralphterm.model import display_name
from ralphterm.plan.load import find_plan
from ralphterm.plan.parse import read_plan
from ralphterm.process.access import FOR_INSTALLS
from ralphterm.process.environment import find_program, noninteractive_env
from ralphterm.process.leftovers import find_with_descendants, git_tag, run_prefix, tags_of
from ralphterm.process.sandbox.sandbox import Sandbox
from ralphterm.process.supervisor import ProcessResult, Supervisor
from ralphterm.process.terminal import Command
from ralphterm.process.transcript import Transcript
from ralphterm.run.config import require_confirmed_config
from ralphterm.run.gates.build_output import build_commands, may_need_build, possible_outputs
from ralphterm.run.gates.commands import failure_of
from ralphterm.run.gates.missing_packages import projects_to_install
from ralphterm.run.suite import Failure
from ralphterm.run.validation_guess import commands_on_disk, in_own_environment
from ralphterm.secrets import Secrets
from ralphterm.state.documents import RunMark
from ralphterm.text import byte_size, counted, duration, listing, one_line
from ralphterm.workspace.copies.pool import single_copy
from ralphterm.workspace.copies.recipe import ignored_files
from ralphterm.workspace.copies.setup import SetupFailed
from ralphterm.workspace.copies.working_copy import WorkingCopy
from ralphterm.workspace.known_secrets import find_secrets
from ralphterm.workspace.named.listing import list_workspaces
from ralphterm.workspace.packages.installs import installs_for
from ralphterm.workspace.packages.manifests import Install, Project
from ralphterm.workspace.packages.node import NODE
from ralphterm.workspace.packages.outside_venvs import USE_OWN_VENV
from ralphterm.workspace.sandbox import working_sandbox

_LONGEST_OUTPUT = 3000
_LONGEST_HELP = 1_000_000
# Seconds for an agent to answer --version.
_VERSION_TIMEOUT = 15.0


@dataclass(frozen=True)
class Finding:
    """The result of one check. Its fields are the keys of `doctor --json`."""

    check: str
    status: Literal["ok", "warning", "fault"]
    text: str
    remedy: str = ""
    # What a failed command printed.
    output: str = ""


def fault(check: str, error: RalphtermError) -> Finding:
    """Return the finding for a check that raised this error."""
    return Finding(check, "fault", error.cause, error.remedy)


def run_checks(
    caller: Checkout,
    plan: str | None,
    tries_tests: bool,
    cwd: Path,
    env: Mapping[str, str],
    token: str,
    found: Callable[[Finding], None],
    flags: Mapping[str, object],
) -> None:
    """Run the checks, and pass each finding to `found` as soon as it is known.

    Validation may take long, so it runs only with a `plan` or `tries_tests`.
    """
    for finding in _check_git(caller, env):
        found(finding)
    if not (has_bash := find_program("bash", cwd, env)):
        found(Finding("bash", "fault", "bash, which runs validation, is not on PATH.", "Install bash."))
    try:
        for finding in _check_leftovers(caller, cwd):
            found(finding)
    except Refusal as refusal:
        found(fault("leftovers", refusal))
        return
    for finding in _check_disk(caller):
        found(finding)
    try:
        settings = load_settings(flags, env, caller.root)
        Prompts(caller.root)
        require_confirmed_config(caller)
    except Refusal as refusal:
        found(fault("config", refusal))
        return
    files = [str(path) for path in (caller.root / CONFIG_NAME, user_config_path(env)) if path.exists()]
    text = f"Read {' and '.join(files)}." if files else "There is none. `ralphterm init` writes one."
    found(Finding("config", "ok", text))
    if settings.notify.urls and not find_spec("apprise"):
        remedy = "Install ralphterm again with that extra: `pip install '.[notify]'` in its source folder."
        found(Finding("notify", "fault", "`notify.urls` needs ralphterm's `notify` extra.", remedy))
    finding, sandbox = _check_sandbox(caller, settings, env)
    found(finding)
    if finding.status == "fault":
        # The other checks would start commands unconfined.
        return
    asyncio.run(_report(_check_agents(settings, cwd, env, token, sandbox), found))
    if plan is None and not tries_tests:
        text = "The tests were not tried. Add --tests, or name a plan, to run them on the untouched code."
        found(Finding("validation", "ok", text))
    elif has_bash:
        asyncio.run(_report(_check_validation(caller, plan, settings, cwd, env, token, sandbox), found))


async def _report(findings: AsyncIterator[Finding], found: Callable[[Finding], None]) -> None:
    async for finding in findings:
        found(finding)


def _check_git(caller: Checkout, env: Mapping[str, str]) -> Iterator[Finding]:
    try:
        caller.require_no_operation()
        if caller.git("ls-files", "--unmerged"):
            raise Refusal("git has unresolved conflicts.", "Resolve them and run `git add`.")
        yield Finding("git", "ok", f"{caller.git('version')}, in {caller.root}")
    except Refusal as refusal:
        yield fault("git", refusal)
    remedy = 'Run `git config user.name "Your Name"` and `git config user.email you@example.com`.'
    if caller.has_identity(env):
        yield Finding("identity", "ok", caller.identity("author"))
    elif env.get("CI"):
        yield Finding("identity", "warning", "git has none, so commits will be in ralphterm's name.", remedy)
    else:
        yield Finding("identity", "fault", "git has no identity to commit with.", remedy)


def _check_sandbox(
    caller: Checkout, settings: Settings, env: Mapping[str, str]
) -> tuple[Finding, Sandbox | None]:
    """Return whether the sandbox can work here, with the sandbox if it is on."""
    try:
        sandbox = working_sandbox(caller, settings, env)
    except Refusal as refusal:
        if settings.sandbox:
            return fault("sandbox", refusal), None
        return Finding("sandbox", "ok", f"It is off, and --sandbox would be refused. {refusal.cause}"), None
    if settings.sandbox:
        return Finding("sandbox", "ok", f"It is on, and works with {sandbox.program}."), sandbox
    return Finding("sandbox", "ok", f"It is off. --sandbox would work, with {sandbox.program}."), None


async def _check_agents(
    settings: Settings, cwd: Path, env: Mapping[str, str], token: str, sandbox: Sandbox | None
) -> AsyncIterator[Finding]:
    try:
        resolver = AgentResolver(settings, cwd, env)
        implementer, reviewers = resolver.roles()
        agents = [("implementer", implementer), *(("reviewer", reviewer) for reviewer in reviewers)]
        for role, agent in (("judge", resolver.judge(reviewers)), ("planner", resolver.planner())):
            if agent not in (implementer._replace(escalate=None), *reviewers):
                agents.append((role, agent))
        agents = [(role, agent) for role, first in agents for agent in first.with_substitutes()]
        require_enforceable(settings, [agent for _, agent in agents])
    except Refusal as refusal:
        yield fault("agents", refusal)
        return
    limit = min(_VERSION_TIMEOUT, settings.timeout)
    supervisor = Supervisor(token, limit, 2 * limit, sandbox)
    supervisor.install_signal_handlers()
    for role, agent in agents:
        yield await _check_agent(role, agent, supervisor, limit, env)
    if not reviewers:
        remedy = "Set `review_agent` or `review_command` in .ralphterm.toml."
        yield Finding("reviewer", "warning", "None is set, so no review will take place.", remedy)


async def _check_agent(
    role: str, agent: Agent, supervisor: Supervisor, limit: float, env: Mapping[str, str]
) -> Finding:
    if missing := agent.missing():
        return fault(role, missing)
    if not agent.adapter:
        # It may not know --version, and start working.
        return Finding(
            role, "ok", f"{agent.label} is a custom command at {agent.program}, and was not started."
        )
    adapter = agent.adapter
    try:
        started = [str(agent.program), *agent.words[1:]]
        result, version = await _ask_program(agent, adapter.version_command(started), supervisor, env)
        version = adapter.read_version(version)
        if result.failure:
            how = f"gave no answer in {duration(limit)}" if result.duration_s >= limit else result.failure
            remedy = f"Try that command yourself. {adapter.install_hint}"
            asked = adapter.version_question.format(command=" ".join(started))
            return Finding(role, "fault", f"{asked} {how}.", remedy, version)
        found = f"{agent.label} is at {agent.program}: {one_line(version, 100) or 'no version'}"
        is_older = is_older_than_tested(adapter, version)
        if is_older:
            help_command = [*started, *adapter.help_arguments]
            _, help_text = await _ask_program(agent, help_command, supervisor, env, _LONGEST_HELP)
            remedy = f"Update it to {adapter.tested_version} or later. {adapter.install_hint}"
            if flags := missing_flags(adapter, help_text):
                return Finding(role, "fault", f"{found}. That is too old: it lacks {listing(flags)}.", remedy)
    except Interrupted:
        raise
    except RalphtermError as error:
        return fault(role, error)
    if not supervisor.sandbox and (broken := broken_sandbox(agent, env)):
        return fault(role, broken)
    if is_older:
        return Finding(role, "warning", f"{found}. That is older than the version that was tested.", remedy)
    return Finding(role, "ok", found)


async def _ask_program(
    agent: Agent,
    command_line: list[str],
    supervisor: Supervisor,
    env: Mapping[str, str],
    longest: int = _LONGEST_OUTPUT,
) -> tuple[ProcessResult, str]:
    """Run the agent's program in an empty folder, for its version or its help."""
    with tempfile.TemporaryDirectory(prefix="ralphterm-") as folder:
        place = Path(folder)
        words = [*agent.wrapped(place, place, place), *command_line]
        variables = noninteractive_env(env) | dict(agent.variables)
        command = Command(words, place, variables, access=access_of(agent, variables, place))
        return await _run_command(supervisor, command, Secrets(command.env), longest)


def _check_leftovers(caller: Checkout, cwd: Path) -> Iterator[Finding]:
    found = [*_check_runs(caller, cwd), *_check_workspaces(caller)]
    yield from found or [Finding("leftovers", "ok", "Earlier runs left nothing behind.")]


def _check_disk(caller: Checkout) -> Iterator[Finding]:
    kinds = disk_usage(caller)
    yield Finding("disk", "ok", f"ralphterm holds {byte_size(sum(kind.bytes for kind in kinds))} in all.")
    for kind in kinds:
        yield Finding("disk", "ok", f"{byte_size(kind.bytes)} in {kind.what}. {kind.advice}")


def _check_runs(caller: Checkout, cwd: Path) -> Iterator[Finding]:
    overview = read_overview(caller, cwd)
    for mark in (run.mark for run in overview.running):
        text = f"Run {mark.run_id} of {display_name(mark.plan)} is going on (process {mark.pid})."
        yield Finding("runs", "ok", text)
    for run in overview.killed:
        mark = run.mark
        text = f"Run {mark.run_id} of {display_name(mark.plan)} was killed."
        yield Finding("runs", "fault", text, f"The next run first recovers its work. {run.remedy}")
        if pids := _leftover_processes(mark):
            text = f"Run {mark.run_id} left processes running: {listing(pids)}."
            yield Finding("processes", "fault", text, f"The next run first ends them. {run.remedy}")
    for each in overview.holds:
        yield Finding("runs", "warning", f"{display_name(each.plan)} is held: {each.reason}", each.remedy)


def _leftover_processes(mark: RunMark) -> list[str]:
    prefix, of_git = run_prefix(mark.token), git_tag(mark.token)
    found = find_with_descendants(
        lambda process: any(tag.startswith(prefix) and tag != of_git for tag in tags_of(process))
    )
    return [str(process.pid) for process in found]


def _check_workspaces(caller: Checkout) -> Iterator[Finding]:
    for workspace in list_workspaces(caller):
        if workspace.in_use:
            continue
        cleanup, tasks = f"ralphterm workspace cleanup {workspace.id}", listing(workspace.unfinished_tasks)
        if not workspace.exists:
            text = f"The folder of workspace {workspace.id} has vanished."
            remedy = f"Run its plan again, which continues from the last saved work, or run `{cleanup}`."
        elif tasks:
            text = f"{workspace.path} is kept with the unfinished work of task {tasks}."
            remedy = f"Run its plan again, or give the work up with `{cleanup} --force`."
        elif workspace.merged:
            text = f"{workspace.path} is kept, and has no commit that HEAD lacks."
            remedy = f"Run `{cleanup}` if you are done with it."
        else:
            text = f"{workspace.path} is kept, with commits that are not merged."
            remedy = f"Run `git merge {workspace.branch}`, or pull its merged pull request, then `{cleanup}`."
        yield Finding("workspaces", "warning", text, remedy)


async def _check_validation(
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
        self.finding = Finding("validation", "fault", text, remedy, _end_of_log(failure.log, _LONGEST_OUTPUT))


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
                yield Finding("validation", "fault", text, remedy, _end_of_log(failure.log, _LONGEST_OUTPUT))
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
            process = Command(copy.shell_arguments(command), copy.cwd, env)
            if install:
                folder = copy.root / install.folder
                variables = {**env, **install.variables, "PWD": str(folder)}
                process = Command(copy.shell_arguments(command), folder, variables, access=FOR_INSTALLS)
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


async def _run_command(
    supervisor: Supervisor, command: Command, secrets: Secrets, longest: int = _LONGEST_OUTPUT
) -> tuple[ProcessResult, str]:
    """Run the command. Return how it ended, and the end of its output."""
    with tempfile.TemporaryDirectory(prefix="ralphterm-") as folder:
        log = Path(folder, "output")
        with Transcript(log, None, secrets) as transcript:
            result = await supervisor.run(command, transcript)
        return result, _end_of_log(log, longest)


def _end_of_log(log: Path, longest: int) -> str:
    with log.open("rb") as file:
        start = file.seek(max(0, log.stat().st_size - longest))
        text = file.read(longest).decode(errors="replace")
    return f"[...]{text}" if start else text
