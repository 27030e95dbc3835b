"""Reads from two versions of a lock file which packages changed."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from ralphterm.text import listing, one_line

# The name and version of each package in a lock file.
Packages = Iterator[tuple[str, str]]

_HOST = re.compile(r"\b(?:https?|git|ssh)://(?:[^\s/@\"']*@)?([\w.-]+)")
_MOST_NAMED = 40


def _matches(pattern: str, text: str) -> Packages:
    return ((found[1], found[2]) for found in re.finditer(pattern, text, re.M))


def _json_packages(text: str) -> Packages:
    """Yield each object that has a version, under its own name or else its key."""
    pending: list[tuple[str, object]] = []
    with suppress(ValueError, RecursionError):
        pending.append(("", json.loads(text)))
    for key, value in pending:
        if isinstance(value, list):
            pending += (("", each) for each in value)
        elif isinstance(value, dict):
            pending += value.items()
            name = key.rpartition("node_modules/")[2] or value.get("name")
            if isinstance(version := value.get("version"), str) and isinstance(name, str):
                yield name, version.removeprefix("==")


_TOML = partial(_matches, r'^name = "(.+)"\nversion = "(.+)"')
_READERS: dict[str, Callable[[str], Packages]] = {
    **dict.fromkeys(("Cargo.lock", "uv.lock", "poetry.lock", "pdm.lock", "pylock.toml"), _TOML),
    **dict.fromkeys(
        ("package-lock.json", "npm-shrinkwrap.json", "composer.lock", "Pipfile.lock"), _json_packages
    ),
    "yarn.lock": partial(_matches, r'^"?(@?[^@\s"]+)@.*:\n +version:? "?([^"\s]+)'),
    "pnpm-lock.yaml": partial(_matches, r"^  '?/?(@?[^@\s']+)[@/](\d[^:(_'\s]*).*:"),
    "bun.lock": partial(_matches, r'^ +".*": \["(@?[^@"]+)@([^"]+)"'),
    **dict.fromkeys(("go.sum", "go.work.sum"), partial(_matches, r"^(\S+) (v[^\s/]+)")),
    "Gemfile.lock": partial(_matches, r"^ {4}(\S+) \((.+)\)"),
    "Podfile.lock": partial(_matches, r'^  - "?(\S+) \((\d.*)\)'),
    "gradle.lockfile": partial(_matches, r"^([^#:\s]+:[^:\s]+):([^=\s]+)="),
    "mix.lock": partial(_matches, r'^ +"(.+?)": \{:hex, \S+, "([^"]+)"'),
    "pubspec.lock": partial(_matches, r'^  (\w+):\n(?: {4}.*\n)*? {4}version: "(.+)"'),
    "packages.lock.json": partial(_matches, r'^ +"(.+)": \{\n(?:[^{}\n]*\n)*? +"resolved": "([^"]+)"'),
    "Package.resolved": partial(_matches, r'"identity" ?: "(.+)",\n[^}]*?"version" ?: "([^"]+)"'),
    "flake.lock": partial(_matches, r'"repo": "(.+)",\n +"rev": "(\w{7})'),
    "deno.lock": partial(_matches, r'^ +"(@?[^@"\s]+)@(\d[^"]*)": \{'),
}
LOCK_FILES = frozenset(_READERS)


def package_changes(name: str, old: bytes, new: bytes) -> list[str]:
    """Return a line for the packages that were added, one for those changed, and one for those removed."""
    before, after = (_versions(name, content) for content in (old, new))
    groups = {
        "Added": [f"{package} {after[package]}" for package in after.keys() - before.keys()],
        "Changed": [
            f"{package} {before[package]} -> {after[package]}"
            for package in before.keys() & after.keys()
            if before[package] != after[package]
        ],
        "Removed": [f"{package} {before[package]}" for package in before.keys() - after.keys()],
    }
    return [
        f"{what}: {listing((one_line(item, 120) for item in items), _MOST_NAMED)}"
        for what, items in groups.items()
        if items
    ]


def new_hosts(old: bytes, new: bytes) -> str:
    """Return the hosts that only the new version names, from which packages may now come."""
    before, after = (set(_HOST.findall(content.decode(errors="replace"))) for content in (old, new))
    return listing((one_line(host, 120) for host in after - before), _MOST_NAMED)


def _versions(name: str, content: bytes) -> dict[str, str]:
    found: dict[str, set[str]] = {}
    for package, version in _READERS[name](content.decode(errors="replace").replace("\r\n", "\n")):
        found.setdefault(package, set()).add(version)
    return {package: " and ".join(sorted(versions)) for package, versions in found.items()}
