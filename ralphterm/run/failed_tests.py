"""Reads the names of failed tests from a test runner's output."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ralphterm.text import excerpt, printable

_MOST_OUTPUT = 4_000_000
_FAILED = re.compile(
    "|".join(
        (
            # pytest
            r"^(?:FAILED|ERROR|SUBFAIL\S*(?: .*?[)\]])?) (\S+\.\w+(?:::.+?)?)(?: - .*)?$",
            # unittest and Django
            r"^(?:FAIL|ERROR): \S+ \(([\w.]+\.\w+)\)",
            # go test, for a test and for a package
            r"^ *--- FAIL: (\S+)",
            r"^FAIL\t(\S+)",
            # cargo test
            r"^test (.+?)(?: \(line \d+\))?(?: - should panic)? \.\.\. FAILED",
            # Jest and Vitest, for a file and for a test
            r"^ ?FAIL +(.+?)(?: \[ .* \]| \([\d.]+ m?s.*\))?$",
            r"^  ● (?!Console$|Test suite failed to run$)(.+)",
            # node --test in a terminal, and TAP
            r"^ *✖ (.+) \([\d.]+ms\)$",
            r"^ *not ok \d+ (?:- )?(?!.*# (?:TODO|SKIP))(.+?)(?: # time=.*)?$",
            # Mocha, which gives each enclosing suite a line
            r"^  \d+\) (.+(?:\n {7,}\S.*){0,9}?):$",
        )
    ),
    re.M,
)
# What cargo, go and pytest say of code that keeps the tests from starting.
_UNBUILT = re.compile(
    r"^error: could not compile `(\S+)`|^FAIL\t(\S+) \[(?:build|setup) failed\]"
    r"|^ImportError while loading conftest '.*(conftest\.py)'",
    re.M,
)
_PASSED_IN_CARGO = re.compile(r"^test (.+) \.\.\. ok", re.M)
# What runners say when a failure has kept other tests from running.
_CUT_SHORT = re.compile(
    r"errors? during collection|stopping after \d+ failures|unittest\.loader\._FailedTest|ERROR: setUp\w+ "
    r"|\[(build|setup) failed\]|^panic: |to rerun pass|Test suite failed to run|Failed Suites"
    r"|^ *(✖|not ok \d+ -) /|\"before (all|each)\" hook",
    re.M,
)
# What a tool puts before each line of a package's or a container's output.
_PREFIX = re.compile(
    # Docker Compose. The name is not kept, since it may hold that of the copy.
    r"^(?:\w[\w.-]* +\| "
    # Yarn and concurrently, and then pnpm, Bun, Turborepo, Lerna and Nx
    r"|(\[[\w@./ -]+\]:? |(?!\d+[:-]\d)[\w@./][\w@./:#-]*(?<!:)(?: [\w:-]+)?: ))(.*)",
    re.M,
)


class FailedTests(NamedTuple):
    """What the output of one run says of its tests."""

    names: frozenset[str] = frozenset()
    is_cut_short: bool = False
    # Only from cargo, which stops at the first test program that fails.
    passed: frozenset[str] = frozenset()
    # The packages or files that did not build, so that their tests have no names.
    unbuilt: frozenset[str] = frozenset()

    def new_since(self, before: "FailedTests") -> frozenset[str]:
        """Return the tests that fail now and did not before, as far as the two outputs show that."""
        if self.unbuilt and before.names and not before.unbuilt:
            return self.unbuilt
        # A test that was moved has a new place in its name.
        moved = set(map(_without_place, before.names - self.names))
        new = frozenset(name for name in self.names - before.names if _without_place(name) not in moved)
        # Mending what stopped a run brings out the old failures that came after it.
        if not before.names or (before.is_cut_short and before.names - self.names):
            return new & before.passed
        return new


def read_failed_tests(log: Path) -> FailedTests:
    """Return what a log says of failed tests. It names none if the runner is not known."""
    output = printable(excerpt(log, _MOST_OUTPUT)) if log.exists() else ""
    parts = list(_by_prefix(output))
    return FailedTests(
        frozenset(prefix + _name(found) for prefix, text in parts for found in _FAILED.finditer(text)),
        any(_CUT_SHORT.search(text) for _, text in parts),
        frozenset(prefix + name for prefix, text in parts for name in _PASSED_IN_CARGO.findall(text)),
        frozenset(prefix + "".join(groups) for prefix, text in parts for groups in _UNBUILT.findall(text)),
    )


def _by_prefix(output: str, outer: str = "", depth: int = 2) -> Iterator[tuple[str, str]]:
    """Yield the output, and then each prefix with the lines behind it.

    A prefix becomes part of a test's name, since two packages may use the same names.
    """
    yield outer, output
    lines: defaultdict[str, list[str]] = defaultdict(list)
    for prefix, line in _PREFIX.findall(output) if depth else ():
        lines[prefix].append(line)
    for prefix, own in lines.items():
        yield from _by_prefix("\n".join(own), outer + prefix, depth - 1)


def _without_place(name: str) -> str:
    """Return a test's name without its folders, or without its modules if it is unittest's."""
    return re.sub(r"^[^\s:]*/|^(\w+\.)+(?=\w+\.\w+\.test\w*$)", "", name)


def _name(found: re.Match[str]) -> str:
    # Node names a file that does not load by its full path, which differs between copies.
    return re.sub(r"^/.*/(?=[^/]+\.[cm]?[jt]s$)", "", " ".join(found[found.lastindex or 0].split()))
