"""The checks of `ralphterm doctor`. After a fault, those that do not depend on it still run."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from importlib.util import find_spec
from pathlib import Path

from ralphterm.agents.agent import Agent
from ralphterm.agents.confinement import access_of
from ralphterm.agents.prompts import Prompts
from ralphterm.agents.readiness import broken_sandbox, is_older_than_tested, missing_flags
from ralphterm.agents.roles import AgentResolver, require_enforceable
from ralphterm.config import CONFIG_NAME, Settings, load_settings, user_config_path
from ralphterm.errors import Interrupted, RalphtermError, Refusal
from ralphterm.features.disk_usage import disk_usage
from ralphterm.features.doctor.finding import LONGEST_OUTPUT, Finding, end_of_log, fault
from ralphterm.features.doctor.validation import check_validation
from ralphterm.features.status import read_overview
from ralphterm.git.checkout import Checkout
from ralphterm.model import display_name
from ralphterm.process.environment import find_program, noninteractive_env
from ralphterm.process.leftovers import find_with_descendants, git_tag, run_prefix, tags_of
from ralphterm.process.sandbox.sandbox import Sandbox
from ralphterm.process.supervisor import ProcessResult, Supervisor
from ralphterm.process.terminal import Command
from ralphterm.process.transcript import Transcript
from ralphterm.run.config import require_confirmed_config
from ralphterm.secrets import Secrets
from ralphterm.state.documents import RunMark
from ralphterm.text import byte_size, duration, listing, one_line
from ralphterm.workspace.named.listing import list_workspaces
from ralphterm.workspace.sandbox import working_sandbox

_LONGEST_HELP = 1_000_000
# Seconds for an agent to answer --version.
_VERSION_TIMEOUT = 15.0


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
        asyncio.run(_report(check_validation(caller, plan, settings, cwd, env, token, sandbox), found))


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
    longest: int = LONGEST_OUTPUT,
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


async def _run_command(
    supervisor: Supervisor, command: Command, secrets: Secrets, longest: int = LONGEST_OUTPUT
) -> tuple[ProcessResult, str]:
    """Run the command. Return how it ended, and the end of its output."""
    with tempfile.TemporaryDirectory(prefix="ralphterm-") as folder:
        log = Path(folder, "output")
        with Transcript(log, None, secrets) as transcript:
            result = await supervisor.run(command, transcript)
        return result, end_of_log(log, longest)
