"""Gets a new worktree ready: `[workspace] copy`, then `[workspace] setup`."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from ralphterm.config.settings import WorkspaceSettings
from ralphterm.engine.custody.site import Site
from ralphterm.engine.workspaces.redirection import Redirection
from ralphterm.engine.workspaces.workspace import Workspace
from ralphterm.errors import Refusal
from ralphterm.events import Notice
from ralphterm.plan.shell import shell_arguments
from ralphterm.process.supervisor import Supervisor
from ralphterm.process.terminal import Command
from ralphterm.process.transcript import Transcript
from ralphterm.secrets import Secrets
from ralphterm.text import one_line
from ralphterm.threads import blocking
from ralphterm.vcs.checkout import OWN_FOLDER
from ralphterm.vcs.snapshots import Snapshots

DEPENDENCY_FOLDERS = ("node_modules", ".venv", "venv", "vendor")


async def prepare_workspace(
    workspace: Workspace,
    site: Site,
    settings: WorkspaceSettings,
    supervisor: Supervisor,
    env: Mapping[str, str],
) -> None:
    if workspace.state.stage == "prepared":
        return
    if settings.copy_globs or settings.setup:
        before = _untracked(site)
        try:
            await _prepare(
                site,
                settings,
                supervisor,
                Redirection(site).variables(env, settings.setup),
            )
        finally:
            workspace.state.disposable |= {
                path: blob for path, blob in _untracked(site).items() if path not in before
            }
            workspace.save()
    workspace.state.stage = "prepared"
    workspace.save()


def _untracked(site: Site) -> dict[str, str]:
    """The blobs of the files that differ from HEAD. The site's own first snapshot is left for later."""
    tree = Snapshots(site.checkout, site.objects, site.scratch, None).tree
    return {path: new.oid for path, (_, new) in site.objects.changes(site.head_tree(), tree).items() if new}


async def _prepare(
    site: Site, settings: WorkspaceSettings, supervisor: Supervisor, env: Mapping[str, str]
) -> None:
    await blocking(_copy, site, settings.copy_globs)
    log = site.store.folder / f"setup-{site.root.name}.log"
    log.unlink(missing_ok=True)
    for command in settings.setup:
        site.notify(Notice(level="info", text=f"Setting up the workspace: {one_line(command)}"))
        with Transcript(log, None, Secrets(env)) as transcript:
            ending = await supervisor.run(
                Command(shell_arguments(command), site.root, {**env, "PWD": str(site.root)}), transcript
            )
        if ending.failure:
            raise Refusal(
                f"The setup command `{one_line(command, 100)}` {ending.failure}; its output is in {log}.",
                "Correct `[workspace] setup`. It is run again next time.",
            )


def missing_folders(
    site: Site, cwd: Path, env: Mapping[str, str], commands: Sequence[str]
) -> tuple[str, ...]:
    """Dependency folders and submodules that the caller's checkout has and the worktree does not."""
    if site.in_place:
        return ()
    places = {Path(), cwd.relative_to(site.root)}
    names = [place / name for place in places for name in DEPENDENCY_FOLDERS]
    missing = [
        str(name)
        for name in names
        if (site.caller.root / name).is_dir()
        and not (site.root / name).exists()
        and not _is_borrowed(site.caller.root / name, env, commands)
    ]
    missing += [
        f"the submodule {path}"
        for path in site.snapshots.nested_repositories
        if not (site.root / path / ".git").exists()
    ]
    return tuple(sorted(missing))


def _is_borrowed(folder: Path, env: Mapping[str, str], commands: Sequence[str]) -> bool:
    """Whether it is a Python environment that is active or named in full, and so serves the workspace too."""
    text = "\n".join(commands)
    programs = [*env.get("PATH", "").split(":"), *re.findall(r"(/[^\s\"']+/bin)/", text)]
    return (
        (folder / "pyvenv.cfg").exists()
        and os.path.realpath(folder / "bin") in map(os.path.realpath, programs)
        and not re.search(rf"(?<![\w/.])(\./)?{re.escape(folder.name)}/", text)
    )


def _copy(site: Site, globs: tuple[str, ...]) -> None:
    source = site.caller.root
    for glob in globs:
        for path in source.glob(glob):
            name = path.relative_to(source)
            target = site.root / name
            if name.parts[0] in (".git", OWN_FOLDER):
                continue
            target.parent.mkdir(parents=True, exist_ok=True)
            if path.is_dir():
                shutil.copytree(
                    path,
                    target,
                    symlinks=not target.exists(),
                    dirs_exist_ok=True,
                    copy_function=_copy_if_absent,
                    ignore_dangling_symlinks=True,
                )
            elif path.exists():
                _copy_if_absent(path, target)


def _copy_if_absent(source: Path | str, target: Path | str) -> None:
    if not os.path.lexists(target):
        shutil.copy2(source, target)
