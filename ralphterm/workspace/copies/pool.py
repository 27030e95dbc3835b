"""Makes working copies when they are first needed, reuses them, and removes them."""

import asyncio
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from ralphterm.config import Settings
from ralphterm.errors import RalphtermError
from ralphterm.events import Notice, Notify
from ralphterm.files import for_each
from ralphterm.git.checkout import Checkout
from ralphterm.git.copy_git_dir import SourceRepository
from ralphterm.git.objects import Objects
from ralphterm.git.refs import HeadRef
from ralphterm.git.status import Status, read_status
from ralphterm.git.working_files import WorkingFiles
from ralphterm.process.environment import noninteractive_env
from ralphterm.process.supervisor import Supervisor
from ralphterm.secrets import Secrets
from ralphterm.text import listing
from ralphterm.threads import blocking
from ralphterm.workspace.copies.copying import Copier, UserFiles
from ralphterm.workspace.copies.folder import copies_folder
from ralphterm.workspace.copies.kinds import classify
from ralphterm.workspace.copies.package_sync import PackageSync
from ralphterm.workspace.copies.recipe import (
    Recipe,
    UserPath,
    apply_copy_settings,
    checkout_paths,
    ignored_files,
    outside_venvs,
)
from ralphterm.workspace.copies.redirection import environments_pointed_at_copies
from ralphterm.workspace.copies.registry import CopyEntry, remove_abandoned
from ralphterm.workspace.copies.saved_files import SavedFiles
from ralphterm.workspace.copies.setup import Setup
from ralphterm.workspace.copies.working_copy import WorkingCopy


@dataclass
class _Quota:
    """How many copies of one kind there may be, and how many there are or are being made."""

    limit: int
    count: int = 0


class CopyPool:
    """The working copies of one run.

    It makes at most `for_agents` copies for agents and `for_checks` for validation and hooks, and fewer if
    the disk has no room.
    """

    def __init__(
        self, recipe: Recipe, objects: Objects, setup: Setup, notify: Notify, for_agents: int, for_checks: int
    ) -> None:
        self.recipe = recipe
        self.setup = setup
        self._objects = objects
        self._notify = notify
        self._original = SourceRepository(recipe.caller, recipe.hides_logins, setup.is_confined)
        self._copier = Copier(recipe.origins, recipe.caller.git.env)
        self.packages = PackageSync(recipe, objects)
        self._for_agents = _Quota(for_agents)
        self._for_checks = _Quota(for_checks)
        self._user_files: UserFiles | None = None
        self._all: list[WorkingCopy] = []
        self._idle: list[WorkingCopy] = []
        self._changed = asyncio.Condition()
        # One at a time, so that the first agent starts while the other copies are made.
        self._copying = asyncio.Lock()
        self._preparing: asyncio.Task[None] | None = None
        # The keys of stopped work, whose copies are used for other work last.
        self.stopped: set[str] = set()
        # The user's ignored folders that an implementer has rebuilt, and that are build output therefore.
        self.rebuilt: set[str] = set()
        # A task goes back to the path that it was kept at, where an editor may still be open.
        self.former_names: dict[str, str] = {}

    @property
    def most_for_agents(self) -> int:
        return self._for_agents.limit

    @property
    def most_for_checks(self) -> int:
        return self._for_checks.limit

    @property
    def are_all_checks_busy(self) -> bool:
        """Whether a check that asked for a copy now would wait for another to end."""
        quota = self._for_checks
        made = [copy for copy in self._all if copy.is_for_checks and copy.is_set_up]
        return len(made) >= max(quota.limit, 1) and not any(copy in self._idle for copy in made)

    @property
    def left_out(self) -> Collection[str]:
        """The user's untracked paths that copies lack, since they are too large or cannot be copied."""
        return self._user_files.left_out if self._user_files else ()

    async def measure(self) -> UserFiles:
        """Find out which of the user's files copies get, and how many copies fit. Refuse if too few do."""
        if self._user_files:
            return self._user_files
        user_files = await asyncio.to_thread(UserFiles, self.recipe)
        agents, checks = self._for_agents, self._for_checks
        needed = min(agents.limit, 1) + min(checks.limit, 1)
        wanted = agents.limit + checks.limit
        fitting = await asyncio.to_thread(user_files.copies_that_fit, needed, wanted)
        if fitting < wanted:
            checks.limit = min(checks.limit, 1)
            agents.limit = min(agents.limit, fitting - checks.limit)
            text = f"The disk has room for {fitting} working copies, so fewer tasks are under way at once."
            self._notify(Notice(level="info", text=text))
        if user_files.left_out:
            remedy = "To share a path with them, list it in `link` under [workspace] in .ralphterm.toml."
            self._notify(Notice(text=f"{_lacking(user_files.left_out)} {remedy}"))
        if user_files.unneeded:
            self._notify(Notice(level="info", text=_lacking(user_files.unneeded)))
        self._user_files = user_files
        return user_files

    async def allow_for_checks(self, wanted: int) -> None:
        """Allow copies for checks in a run that began with nothing to check: `wanted` if they fit, else 1."""
        if not self._for_checks.limit:
            to_make = self._for_agents.limit - self._for_agents.count + wanted
            fitting = await asyncio.to_thread((await self.measure()).copies_that_fit, 0, to_make)
            self._for_checks.limit = wanted if fitting == to_make else 1

    async def acquire(self, work: str | None = None, is_for_checks: bool = False) -> WorkingCopy:
        """Return an idle copy or a new one, waiting if need be. `work` is the key of the task's work."""
        async with self._changed:
            while not (copy := self._take_idle(work, is_for_checks)) and self._is_full(is_for_checks):
                await self._changed.wait()
            if not copy:
                self._quota(is_for_checks).count += 1
        try:
            copy = copy or await self._make(is_for_checks, self.former_names.get(work or ""))
        except BaseException:
            self._quota(is_for_checks).count -= 1
            await self._wake_waiters()
            raise
        copy.last_work = work
        return copy

    async def show(
        self,
        copy: WorkingCopy,
        head: str,
        tree: str,
        staged: str | None = None,
        saved: SavedFiles | None = None,
    ) -> None:
        """Call the copy's `show`, and run `workspace.setup` again if the copy had to be made again."""
        if copy.is_for_checks:
            copy.drop_user_files(self.rebuilt)
        await blocking(copy.show, head, tree, staged, saved)
        if not copy.is_set_up:
            await self.setup.prepare(copy)
            await blocking(copy.show, head, tree, staged, saved)

    async def release(self, copy: WorkingCopy) -> None:
        self._idle.append(copy)
        await self._wake_waiters()

    @asynccontextmanager
    async def for_checks(self) -> AsyncIterator[WorkingCopy]:
        """Lend a copy for validation or hooks."""
        copy = await self.acquire(is_for_checks=True)
        try:
            yield copy
        finally:
            await self.release(copy)

    def prepare_for_checks(self) -> None:
        """Begin to make the first copy for checks, while an agent works."""

        async def make() -> None:
            # Whatever keeps it from being made is met again, and reported, when it is needed.
            with suppress(RalphtermError, OSError):
                await self.release(await self.acquire(is_for_checks=True))

        if self._for_checks.limit and not (self._preparing or self._for_checks.count):
            self._preparing = asyncio.create_task(make())

    def has_copy_for(self, work: str) -> bool:
        """Say whether an idle copy can take this work, so that none would have to be made."""
        return any(
            not copy.is_for_checks and copy.last_work not in self.stopped - {work} for copy in self._idle
        )

    async def keep(self, copy: WorkingCopy) -> None:
        """Take the copy out of the pool, so that it stays on disk after the run."""
        self._all.remove(copy)
        self._for_agents.count -= 1
        await asyncio.to_thread(copy.slot.end_containers, self.recipe.env)
        copy.slot.let_go()
        copy.close()

    async def close(self) -> None:
        """Remove every copy that was not kept."""
        self._copier.stop.set()
        if self._preparing:
            await self._preparing
        if self._all:
            for environment in environments_pointed_at_copies(self.recipe.folder, self.recipe.env):
                text = f"A package in {environment} was installed editable from a working copy."
                self._notify(Notice(text=f"{text} Install it again from your checkout."))
        await asyncio.to_thread(for_each, self._remove, self._all, threads=4, worth_threads=2)

    def _remove(self, copy: WorkingCopy) -> None:
        copy.close()
        try:
            copy.slot.remove(self.recipe.env)
        except (RalphtermError, OSError) as error:
            self._notify(Notice(text=f"The working copy {copy.root} could not be removed: {error}"))

    def _is_full(self, is_for_checks: bool) -> bool:
        """Say whether to wait for an existing copy rather than make another."""
        quota, preparing = self._quota(is_for_checks), self._preparing
        if is_for_checks and preparing and not preparing.done() and asyncio.current_task() is not preparing:
            # The one that is being made is ready before a new one would be.
            return quota.count > 0
        return quota.count >= max(quota.limit, 1)

    def _take_idle(self, work: str | None, is_for_checks: bool) -> WorkingCopy | None:
        """Take the copy that last showed this work, or else one that holds no other stopped work.

        Any idle copy will do if no more may be made.
        """
        idle = [copy for copy in self._idle if copy.is_for_checks == is_for_checks]
        choices = [copy for copy in idle if work and copy.last_work == work]
        if work not in self.former_names:
            choices += [copy for copy in idle if copy.last_work not in self.stopped]
        if self._is_full(is_for_checks):
            choices += idle
        if not choices:
            return None
        self._idle.remove(choices[0])
        return choices[0]

    async def _make(self, is_for_checks: bool, name: str | None) -> WorkingCopy:
        async with self._copying:
            user_files = await self.measure()
            surveys = {
                given: found
                for given, found in user_files.surveys.items()
                if given.is_for_checks or not is_for_checks
            }
            slot = await asyncio.to_thread(self._claim, name)
            copy = WorkingCopy(self.recipe, self._original, self._objects, slot, self._copier, is_for_checks)
            self._all.append(copy)
            await asyncio.to_thread(copy.fill, surveys)
        await self.setup.prepare(copy)
        return copy

    def _claim(self, name: str | None) -> CopyEntry:
        if not self._all:
            remove_abandoned(self.recipe.caller, self.recipe.env)
        return CopyEntry.claim(self.recipe.caller, self.recipe.folder, name, set(self.former_names.values()))

    async def _wake_waiters(self) -> None:
        async with self._changed:
            self._changed.notify_all()

    def _quota(self, is_for_checks: bool) -> _Quota:
        return self._for_checks if is_for_checks else self._for_agents


@asynccontextmanager
async def single_copy(
    caller: Checkout,
    settings: Settings,
    cwd: Path,
    env: Mapping[str, str],
    secrets: Secrets,
    supervisor: Supervisor,
    notify: Notify,
    checks: tuple[str, ...] = (),
    plan: str | None = None,
) -> AsyncIterator[WorkingCopy]:
    """Yield one working copy outside a run, and remove it afterwards.

    With `checks`, it has what a run's validation would get, and the `plan` as it stands. Otherwise it is for
    a planner, and has the user's uncommitted files but no ignored ones.
    """
    with TemporaryDirectory(prefix="ralphterm-") as name, closing(Objects(caller.git, Path(name))) as objects:
        scratch = Path(name)
        status = read_status(caller)
        head = HeadRef(caller, objects).read()
        edited = (
            [path for path in (*status.changed, *status.untracked) if path == plan]
            if checks
            else status.changed
        )
        files = WorkingFiles(caller, objects, scratch, scratch / "endings")
        tree = files.read(objects.tree_of(head.commit), edited)
        recipe = Recipe(
            caller=caller,
            folder=copies_folder(caller, settings.workspace.root, env),
            origins=checkout_paths(caller.root, caller.root, cwd, env),
            cwd=caller.inside(cwd) or ".",
            env=noninteractive_env(env),
            branch=head.branch,
            commit=head.commit,
            checkout_commit=head.commit,
            tracked=status.tracked,
            given=[],
            hides_logins=not checks,
        )
        if checks:
            ignored = ignored_files(caller, status, objects, tree) + outside_venvs(caller.root, status, env)
            given, links = apply_copy_settings(
                ignored, settings.workspace, caller.root, status, objects, tree
            )
            recipe = replace(recipe, given=given, links=links, setup=settings.workspace.setup, checks=checks)
        else:
            recipe = replace(recipe, given=_new_user_files(caller, status, objects, tree))
        setup = Setup(recipe, objects, secrets, supervisor, scratch, notify)
        for_agents, for_checks = (0, 1) if checks else (1, 0)
        pool = CopyPool(recipe, objects, setup, notify, for_agents, for_checks)
        try:
            copy = await pool.acquire(is_for_checks=bool(checks))
            await pool.show(copy, head.commit, tree, staged=tree if checks else None)
            yield copy
        finally:
            await pool.close()


def _lacking(reasons: Mapping[str, str]) -> str:
    names = listing(f"{path} ({why})" for path, why in reasons.items())
    return f"Working copies lack {names}."


def _new_user_files(caller: Checkout, status: Status, objects: Objects, tree: str) -> list[UserPath]:
    """Return the files that git neither tracks nor ignores, apart from those in a tool's own folder."""
    tracked_in = partial(objects.names_in, tree)
    return [
        UserPath(caller.root, path, "data")
        for path in status.untracked
        if not (path.endswith("/") or objects.lookup(tree, path))
        and classify(caller.root, path, tracked_in)[0] == path
    ]
