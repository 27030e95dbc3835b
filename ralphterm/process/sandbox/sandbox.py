"""The sandbox of one checkout, which turns any command into a confined one.

A hidden file that another program replaces during a call can be read until that call ends, and a socket that
`credentials` does not list can be reached. A new file in an agent's settings folder is gone when the call
ends, so an agent that renews its login by replacing the file, as Qwen Code does, needs that folder in
`sandbox_allow`.
"""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import mkdtemp

from ralphterm.errors import Refusal
from ralphterm.files import COPY_PREFIX, remove_folders
from ralphterm.process.access import DEFAULT_ACCESS, Access, AgentFolder
from ralphterm.process.caches import cache_locks, pnpm_store, usual_caches
from ralphterm.process.environment import find_program
from ralphterm.process.sandbox import bubblewrap, credentials, seatbelt
from ralphterm.process.sandbox.layout import Layout, real
from ralphterm.process.terminal import Command
from ralphterm.text import one_line

_SYSTEM = seatbelt if sys.platform == "darwin" else bubblewrap
_TRIAL_TIMEOUT = 30
_OF_PROJECT = (".npmrc", ".yarnrc.yml", "bunfig.toml")
# Sandboxes may not nest. These hold however the agent is started.
_OTHER_SANDBOXES_OFF = {"GEMINI_SANDBOX": "false", "QWEN_SANDBOX": "false"}
_OR_DO_WITHOUT = "or run unconfined with --no-sandbox"
# ralphterm's own code, which may be installed in a cache.
_OWN_CODE = (Path(__file__).parents[2], Path(sys.prefix), Path(sys.base_prefix))


@dataclass
class Confinement:
    """A command as it is started in the sandbox."""

    command: Command
    # How many generations of bubblewrap's own processes there are above the command.
    depth: int = 0
    # Known once it has ended. If not, its exit code is bubblewrap's, and says nothing of the work.
    has_started: bool = True


@dataclass(frozen=True)
class Sandbox:
    """What all commands of one checkout may write and read."""

    # The user's own environment, which says where their files are.
    env: Mapping[str, str]
    checkout: Path
    # The folder of the working copies, and the one with a folder of records for each.
    copies: Path
    copy_records: Path
    # Read-only even inside a temporary folder or a cache.
    protected: tuple[Path, ...] = ()
    git_settings: tuple[Path, ...] = ()
    # Takes the logins out of the git settings that an environment holds.
    without_git_logins: Callable[[Mapping[str, str]], Mapping[str, str]] = dict
    agent_logins: tuple[Path, ...] = ()
    # From `sandbox_allow`.
    allowed_paths: tuple[Path, ...] = ()
    allowed_variables: frozenset[str] = frozenset()

    @property
    def program(self) -> Path:
        """The program that enforces it. Refuses if that is missing."""
        if not (program := find_program(_SYSTEM.PROGRAM, Path("/"), self.env)):
            raise Refusal(
                f"The sandbox needs `{_SYSTEM.PROGRAM}`, which is not installed.",
                f"{_SYSTEM.INSTALL_HINT}, {_OR_DO_WITHOUT}.",
            )
        return program

    def require_working(self) -> None:
        """Refuse unless a command can be started in it. This changes nothing."""
        command = Command(["/bin/sh", "-c", ":"], Path("/"), {})
        with self._confined(command, DEFAULT_ACCESS, caches=[]) as trial:
            try:
                done = subprocess.run(
                    trial.command.arguments,
                    env=trial.command.env,
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    timeout=_TRIAL_TIMEOUT,
                )
            except (OSError, subprocess.TimeoutExpired) as error:
                failure = str(error)
            else:
                if not done.returncode:
                    return
                failure = os.fsdecode(done.stderr) or f"it exited with {done.returncode}"
        raise Refusal(
            f"The sandbox cannot start: {one_line(failure, 300)}", f"{_SYSTEM.START_HINT}, {_OR_DO_WITHOUT}."
        )

    @contextmanager
    def confining(self, command: Command) -> Iterator[Confinement]:
        """Yield the command in the sandbox. It must start and end inside the block."""
        if command.access is None:
            yield Confinement(command)
            return
        with self._confined(command, command.access, self._caches()) as confinement:
            yield confinement

    @contextmanager
    def _confined(self, command: Command, access: Access, caches: list[Path]) -> Iterator[Confinement]:
        env = self._variables(command.env, access)
        layout = self._layout(command.cwd, access, caches)
        values = (*command.arguments, *env.values(), str(command.cwd))
        paths = {path for value in values for path in credentials.paths_in(value)}
        named = [path for path in paths if os.path.isdir(path) or os.path.isfile(path)]
        layout.named = [*named, *map(real, named)]
        if _SYSTEM is seatbelt:
            words = [str(self.program), "-p", seatbelt.profile(layout, self.env), *command.arguments]
            yield Confinement(replace(command, arguments=words, env=env))
            return
        # A copy's records go with the copy, even after a kill.
        copy = self._copy_around(command.cwd)
        staging = Path(mkdtemp(prefix="ralphterm-", dir=copy and self.copy_records / copy.name))
        try:
            shares_tmp = copy and not access.has_own_tmp
            mounts = bubblewrap.Bubblewrap(
                layout, self.env, staging, (staging.parent if shares_tmp else staging) / "tmp"
            )
            words = [str(self.program), *mounts.arguments(), "--chdir", str(command.cwd)]
            # These may name libraries in the copy, which bubblewrap itself would load unconfined.
            for name in [name for name in env if name.startswith(("LD_", "GCONV_PATH"))]:
                words += ["--setenv", name, env.pop(name)]
            confined = replace(
                command, arguments=[*words, "--", *command.arguments], env=env | mounts.variables
            )
            if command.stdin.is_file():
                # An open file can be opened again for writing, through /proc.
                confined = replace(confined, stdin=shutil.copyfile(command.stdin, staging / "stdin"))
            confinement = Confinement(confined, depth=2)
            try:
                yield confinement
            finally:
                confinement.has_started = mounts.finish()
        finally:
            with suppress(OSError):
                remove_folders(staging)

    def _variables(self, env: Mapping[str, str], access: Access) -> dict[str, str]:
        access = access._replace(variables={*access.variables, *self.allowed_variables})
        settings = (*credentials.registry_settings(self.env), *map(self.checkout.joinpath, _OF_PROJECT))
        for_registries = credentials.login_variables(settings)
        kept = credentials.without_credentials(self.without_git_logins(env), access, for_registries)
        if store := pnpm_store(self.env):
            # It cannot link from one mount to another, and would make a new store in the copy.
            kept |= dict.fromkeys(("npm_config_store_dir", "pnpm_config_store_dir"), str(store))
        return kept | _OTHER_SANDBOXES_OFF

    def _layout(self, cwd: Path, access: Access, caches: list[Path]) -> Layout:
        layout = Layout()
        home = real(Path(self.env.get("HOME") or Path.home()))
        layout.add("write", caches)
        allowed = [real(path) for path in self.allowed_paths]
        # ralphterm and the user run programs from these, unconfined.
        places = map(real, (*_OWN_CODE, *credentials.paths_in(self.env.get("PATH", ""))))
        programs = (place for place in places if not any(map(place.is_relative_to, allowed)))
        layout.add("read", (home, self.checkout, self.copies, *self.protected, *programs))
        # Allowing an agent's folder opens all of it, so that a script can start the agent with its login.
        opened = [path for path in allowed if not home.is_relative_to(path)]
        logins = (path for path in self.agent_logins if not _is_in_any(real(path.parent), opened))
        hidden = (*credentials.hidden_paths(self.env, access.credentials), *logins)
        # A variable may name any path at all.
        needed = (home, self.checkout, self.copies, Path(os.devnull))
        layout.add("hide", (path for path in hidden if not _holds_any(real(path), needed)))
        for folder in access.agent_folders:
            if not _is_in_any(real(folder.path), opened):
                _add_agent_folder(layout, folder)
        layout.add("write", filter(None, (*access.writable, self._copy_around(cwd))))
        # In a worktree, that file says which repository git acts on.
        layout.add("read", filter(Path.is_file, (folder / ".git" for folder in access.writable)))
        layout.add("write", allowed)
        settings = [*self.git_settings, *credentials.git_settings(self.env)]
        if "registry" not in access.credentials:
            settings += credentials.registry_settings(self.env)
        for file in set(map(real, settings)).difference(allowed):
            if layout.rule_for(file) != "hide" and (content := credentials.without_logins(file)) is not None:
                layout.replaced[file] = content
        return layout

    def _caches(self) -> list[Path]:
        """Return the caches, and make those that are missing."""
        caches = {
            each for each in (*usual_caches(self.env), pnpm_store(self.env)) if each and each.is_absolute()
        }
        # One inside another may be a link that a command has put there, and that leads anywhere.
        outermost = [cache for cache in caches if caches.isdisjoint(cache.parents)]
        closed = [self.checkout, self.copies, *self.protected]
        outside = [cache for cache in outermost if not any(map(real(cache).is_relative_to, closed))]
        for cache in outside:
            with suppress(OSError):
                cache.mkdir(parents=True, exist_ok=True)
        for lock in (locks := cache_locks(self.env)):
            with suppress(OSError):
                lock.touch(exist_ok=False)
        return [*outside, *locks]

    def _copy_around(self, folder: Path) -> Path | None:
        """Return the working copy that a command starts in, going by the path and not by links in it."""
        above = (each for each in (folder, *folder.parents) if each.parent == self.copies)
        return next((each for each in above if each.name.startswith(COPY_PREFIX)), None)


def _add_agent_folder(layout: Layout, folder: AgentFolder) -> None:
    if not folder.path.is_absolute():
        # Then it lies in the copy.
        return
    folder = folder._replace(path=real(folder.path))
    with suppress(OSError):
        folder.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        for name in folder.state:
            if name.endswith("/"):
                (folder.path / name).mkdir(mode=0o700, parents=True, exist_ok=True)
    if not folder.path.is_dir():
        return
    layout.agent_folders.append(folder)
    for name in folder.logins:
        layout.rules.pop(folder.path / name, None)
    layout.add("read", [folder.path])
    layout.add("write", (folder.path / name for name in folder.state))
    # In a folder that is writable as a whole, a login may be a link that an earlier call has put there.
    if layout.rule_for(folder.path) != "write":
        layout.add("write", (folder.path / name for name in folder.logins))


def _is_in_any(path: Path, folders: Iterable[Path]) -> bool:
    return any(map(path.is_relative_to, folders))


def _holds_any(folder: Path, paths: Iterable[Path]) -> bool:
    return any(path.is_relative_to(folder) for path in paths)
