"""The `.git` of a working copy. It reads like the checkout's, but nothing done in it reaches the checkout."""

import os
import re
import shutil
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from ralphterm.files import (
    COPY_OF,
    Signature,
    copy_link,
    remove_path,
    replace_path,
    signature,
    write_new_file,
)
from ralphterm.git.checkout import Checkout
from ralphterm.git.command import Git
from ralphterm.git.logins import settings_without_logins

_NO_PUSH = "/dev/null/a-working-copy-of-ralphterm-cannot-push/"
_NOT_INHERITED = re.compile(
    r"core\.(bare|worktree|repositoryformatversion|fsmonitor|splitindex)$|index\.sparse$|extensions\."
    r"|include(if)?\.|remote\..*\.pushurl$|url\..*\.pushinsteadof$"
)
_OWN_SETTINGS = (f"url.{_NO_PUSH}.pushinsteadof\n", "gc.auto\n0", "maintenance.auto\nfalse")
# The last two hold the keys of git-crypt and transcrypt.
_COPIED = ("hooks", "info", "git-crypt", "crypt")
_REFS = ("refs/heads", "refs/tags", "refs/remotes", "refs/notes", "refs/replace")
# Reading or staging writes these, and they change nothing for the next call.
_HARMLESS = ("index", "objects", "lfs", "COMMIT_EDITMSG")
# File times are coarse, so a folder that changed this recently may change again without showing it.
_SETTLING_NS = 50_000_000


class SourceRepository:
    """The repository that working copies are made from, with its settings and refs, each read once."""

    def __init__(self, checkout: Checkout, hides_logins: bool = False, is_confined: bool = False) -> None:
        self.checkout = checkout
        self.hides_logins = hides_logins or is_confined
        # Whether the copies are for the sandbox, and so must share no file with the checkout.
        self.is_confined = is_confined

    @cached_property
    def settings(self) -> list[str]:
        """The items of `git config -z --list`."""
        return self.checkout.git.fields("config", "-z", "--list")

    @cached_property
    def refs(self) -> list[list[str]]:
        """The id, name and symbolic target of each ref that a copy gets."""
        rows = self.checkout.git("for-each-ref", "--format=%(objectname) %(refname) %(symref)", *_REFS)
        return [row.split(" ") for row in rows.split("\n") if row]


class CopyGitDir:
    """Makes and resets the `.git` folder of one working copy."""

    def __init__(self, original: SourceRepository, root: Path) -> None:
        self._original, self._checkout, self._root = original, original.checkout, root
        self.path = root / ".git"
        self._last_signatures: dict[str, Signature] | None = None
        self._head: tuple[str | None, str] | None = None
        self._config: bytes | None = None
        self._linked: dict[str, Signature] = {}

    def reset(self, branch: str | None, commit: str, needs_new_objects: bool) -> None:
        """Put HEAD at the commit. If anything else has changed, the whole folder is made again.

        `needs_new_objects` is for an index that names files which no commit has yet.
        """
        if self._last_signatures != self._signatures():
            self._make()
        elif self._head == (branch, commit) and not needs_new_objects:
            return
        self._link_objects()
        if branch:
            self._write(branch, commit)
        self._write("HEAD", f"ref: {branch}" if branch else commit)
        self._head, self._last_signatures = (branch, commit), self._signatures()

    def _make(self) -> None:
        common, self._linked = self._checkout.common_dir, {}
        remove_path(self.path)
        for name in ("objects/info", "objects/pack", "refs/heads", "refs/tags"):
            (self.path / name).mkdir(parents=True)
        self._write("HEAD", "ref: refs/heads/main")
        self._write_config()
        self._write(COPY_OF, str(self._checkout.root))
        refs = self._original.refs
        packed = "".join(f"{oid} {name}\n" for oid, name, target in refs if not target)
        (self.path / "packed-refs").write_bytes(os.fsencode(packed))
        for _, name, target in refs:
            if target:
                self._write(name, f"ref: {target}")
        for name in _COPIED:
            self._copy(common / name, self.path / name, _copy_file)
        if not self._original.is_confined:
            self._copy(common / "lfs/objects", self.path / "lfs/objects", _link)
        sparse = self._checkout.git_dir / "info/sparse-checkout"
        for file, name in ((common / "shallow", "shallow"), (sparse, "info/sparse-checkout")):
            if file.exists():
                (self.path / name).parent.mkdir(exist_ok=True)
                shutil.copy(file, self.path / name)
        if self._original.is_confined:
            # A write to a hard link would change the checkout's object. Git LFS follows this too.
            self._write("objects/info/alternates", str(common / "objects"))
        elif (alternates := common / "objects/info/alternates").exists():
            lines = os.fsdecode(alternates.read_bytes()).splitlines()
            self._write("objects/info/alternates", "\n".join(str(common / "objects" / n) for n in lines if n))

    def _copy(self, source: Path, target: Path, copy_file: Callable[[str, str], None]) -> None:
        if not source.is_dir():
            return
        target.mkdir(parents=True, exist_ok=True)
        for entry in os.scandir(source):
            if entry.is_symlink():
                copy_link(Path(entry.path), target / entry.name, self._checkout.root, self._root)
            elif entry.is_dir():
                self._copy(Path(entry.path), target / entry.name, copy_file)
            elif not entry.name.endswith(".sample"):
                copy_file(entry.path, f"{target}/{entry.name}")

    def _write_config(self) -> None:
        file, checkout = self.path / "config", self._checkout
        if self._config is None:
            basics = ["core.repositoryformatversion\n1", "core.bare\nfalse"]
            for key in ("extensions.objectformat", "extensions.partialclone"):
                if key in checkout.config:
                    basics.append(f"{key}\n{checkout.config[key]}")
            file.write_bytes(_as_config(basics))
            shared = Counter(Git(self._root, self.path, checkout.git.env).fields("config", "-z", "--list"))
            self._config = _as_config([*basics, *self._local_settings(shared), *self._no_push_settings()])
        file.write_bytes(self._config)

    def _local_settings(self, shared: Counter[str]) -> list[str]:
        """Return the checkout's settings without the `shared` ones, which any repository here gets."""
        settings = []
        for item in self._original.settings:
            key, _, value = item.partition("\n")
            if shared[item]:
                shared[item] -= 1
            elif re.fullmatch(r"remote\..*\.url", key) and value.startswith("."):
                settings.append(f"{key}\n{os.path.normpath(self._checkout.root / value)}")
            elif key == "core.hookspath":
                settings.append(replace_path(item, self._checkout.root, self._root))
            elif not _NOT_INHERITED.match(key):
                settings.append(item)
        if self._original.hides_logins:
            # An empty helper turns off those of the user's global config.
            return [*settings_without_logins(settings), "credential.helper\n"]
        return settings

    def _no_push_settings(self) -> list[str]:
        remotes = {
            key.removesuffix("url") for key in self._checkout.config if re.match(r"remote\..*\.url$", key)
        }
        return [*(f"{remote}pushurl\n{_NO_PUSH}" for remote in sorted(remotes)), *_OWN_SETTINGS]

    def _link_objects(self) -> None:
        """Hard-link the checkout's objects into the copy.

        Alternates would be broken by the user's `git gc`, and in a container.
        """
        if self._original.is_confined:
            return
        source, now = f"{self._checkout.common_dir}/objects", time.time_ns()
        # Packs last, since `git gc` moves loose objects into them.
        for folder in (*(name for name in os.listdir(source) if len(name) == 2), "pack"):
            found = signature(f"{source}/{folder}")
            if not found or self._linked.get(folder) == found:
                continue
            target = f"{self.path}/objects/{folder}"
            os.makedirs(target, exist_ok=True)
            with suppress(FileNotFoundError):
                for name in set(os.listdir(f"{source}/{folder}")).difference(os.listdir(target)):
                    if not name.startswith(("tmp", ".tmp", "multi-pack-index")):
                        _link(f"{source}/{folder}/{name}", f"{target}/{name}")
            self._linked[folder] = found if now - found[3] > _SETTLING_NS else None

    def _write(self, name: str, line: str) -> None:
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        write_new_file(self.path / name, os.fsencode(f"{line}\n"))

    def _signatures(self) -> dict[str, Signature]:
        """Return the signature of each file whose change means that the folder must be made again."""
        found = {"objects": signature(self.path / "objects/pack")}
        folders = [str(self.path)]
        for folder in folders:
            with suppress(OSError), os.scandir(folder) as entries:
                for entry in entries:
                    if folder is folders[0] and entry.name in _HARMLESS:
                        continue
                    found[entry.path] = signature(entry.path)
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(entry.path)
        return found


def _link(source: str, target: str) -> None:
    """Hard-link an object's file, or else copy it. Sharing is safe, since git never writes to one."""
    try:
        os.link(source, target)
    except FileNotFoundError:
        pass
    except OSError:
        _copy_file(source, target)


def _copy_file(source: str, target: str) -> None:
    with suppress(FileNotFoundError):
        shutil.copy(source, target)


def _as_config(items: list[str]) -> bytes:
    """Return the text of a config file, from the items of `git config -z --list`."""
    lines = []
    for key, has_value, value in (item.partition("\n") for item in items):
        section, *middle, name = key.split(".")
        lines.append(f"[{section} {_quoted('.'.join(middle))}]" if middle else f"[{section}]")
        lines.append(f"\t{name} = {_quoted(value)}" if has_value else f"\t{name}")
    return os.fsencode("\n".join([*lines, ""]))


def _quoted(text: str) -> str:
    return '"{}"'.format(text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n"))
