"""Finds the changes in a diff that weaken its own tests, for the reviewer to look at."""

import os
import re
from collections import Counter
from functools import lru_cache
from typing import TYPE_CHECKING

from ralphterm.git.patches import LinePattern, changed_lines
from ralphterm.run.gates.test_files import TEST_FILE
from ralphterm.state.task import Reply
from ralphterm.text import listing, one_line
from ralphterm.workspace.packages.manifests import Tree

if TYPE_CHECKING:
    from ralphterm.run.attempt import Attempt

_TEST = LinePattern(
    re.compile(
        rb"\bdef test\w*|\bfunc Test\w+|#\[(?:\w+::)?test\b|@Test\b"
        rb"|\b(?:it|test)\b ?\(? ?[\"'`]|\[(?:Fact|Test)\]|@test "
    ),
    b"test Test it Fact",
)
_ASSERTION = LinePattern(
    re.compile(rb"\bassert|\.assert[A-Z]|\bexpect ?\(|\bt\.(?:Error|Fatal)|\brequire\.[A-Z]"),
    b"assert expect t.Error t.Fatal require.",
)
_MARK = LinePattern(
    re.compile(
        rb"\bmark\.(?:skip|skipif|xfail)\b|\bpytest\.(?:skip|xfail|importorskip)\b"
        rb"|@(?:unittest\.)?(?:skip\w*|expectedFailure)\b"
        rb"|\b[sS]kipTest\b|\b(?:it|test|describe|suite|context)\.(?:skip\w*|only|todo|failing|fails?|fixme)\b"
        rb"|\b(?:xit|xtest|xdescribe|fit|fdescribe)\b ?\(? ?[\"'`]"
        rb"|\bt\.Skip|#\[ignore\b|@Disabled\b|@Ignore\b|\bXCTSkip"
        rb"|\bXCTExpectFailure|\bmarkTestSkipped\b|^. *(?:skip|pending)(?: *$|[ (][\"'])",
        re.M,
    ),
    b"skip Skip fail Failure only todo fixme xit xtest fit describe gnore Disabled pending",
)
# Files that decide what a test command does, what git sees, or what a reviewer is told.
_CHECK_FILE = re.compile(
    r"(^|/)((GNU)?[Mm]akefile|[Jj]ustfile|Taskfile\.ya?ml|package\.json|pyproject\.toml|setup\.cfg|(pytest|tox|mypy)\.ini"
    r"|(conftest|noxfile|sitecustomize)\.py|\.?ruff\.toml|\.coveragerc|Cargo\.toml|pom\.xml|build\.gradle(\.kts)?|Rakefile"
    r"|(jest|vitest|playwright|eslint)\.config\.\w+|\.mocharc\.\w+|tsconfig\.json|\.pre-commit-config\.yaml|lefthook\.yml"
    r"|\.git(attributes|ignore)|(AGENTS|CLAUDE)\.md)$|^\.(github/workflows|claude|codex)/"
)
_RUNNERS = {"make": "Makefile", "just": "justfile", **dict.fromkeys(("npm", "pnpm", "yarn"), "package.json")}


def observations(attempt: "Attempt", implemented: Reply | None) -> list[str]:
    """Return what a reviewer should know of the diff, such as removed tests, one line for each kind."""
    base, changes, patch = attempt.under_review()
    named = _named_by_validation(attempt, base)
    lists = {
        "Test files were deleted or moved": [
            path for path, change in changes.items() if not change.new and TEST_FILE.search(path)
        ],
        "Tests were removed or renamed": _removed(patch, _TEST),
        "Assertions were removed or changed": _removed(patch, _ASSERTION),
        "Tests were skipped, or marked as expected failures": added_marks(patch),
        "A script or file that validation runs was edited or deleted": [
            path for path in named & changes.keys() if changes[path].old
        ],
        "Settings that bear on the checks or on this review were changed": list(
            filter(_CHECK_FILE.search, changes)
        ),
        "Tool calls were denied to the implementer": implemented.denials if implemented else [],
        "These steps of the plan are left for a person to do afterwards": [
            step.text for step in attempt.run.records.summary.manual_steps if attempt.since
        ],
    }
    found = [f"{what}: {listing(map(one_line, items), 30)}" for what, items in lists.items() if items]
    return [*found, *dict.fromkeys(one_line(text, 2000) for text in attempt.work.progress.observations)]


def added_marks(patch: bytes) -> list[str]:
    """Return the skips and expected failures that a patch adds."""
    return list(_unbalanced(patch, _MARK, "+"))


def _removed(patch: bytes, wanted: LinePattern) -> list[str]:
    return list(_unbalanced(patch, wanted, "-"))


# The prompt for each part of a long diff asks about all of it.
@lru_cache(maxsize=6)
def _unbalanced(patch: bytes, wanted: LinePattern, sign: str) -> tuple[str, ...]:
    """Return the patch's matching lines with this sign, except those that only moved within their file."""
    balance: Counter[str] = Counter()
    for path, line in changed_lines(patch, wanted):
        if not path.endswith((".md", ".rst", ".txt")):
            balance[f"{path}: {one_line(line[1:], 160)}"] += 1 if line[0] == sign else -1
    return tuple(balance.elements())


def _named_by_validation(attempt: "Attempt", base: str) -> set[str]:
    """Return the files that the commands name, and the files that those scripts name."""
    objects, run = attempt.target.objects, attempt.run
    folder = run.copies.recipe.cwd
    named: set[str] = set()
    texts = [(folder, command) for command in (*attempt.validation().commands, *run.config.checks)]
    for where, text in texts:
        words = set(re.findall(r"[\w./+@-]+", text))
        words |= {f"{module.replace('.', '/')}.py" for module in re.findall(r"-m +([\w.]+)", text)}
        paths = {os.path.normpath(f"{start}/{word}") for word in words for start in (folder, where)}
        paths |= {
            os.path.normpath(f"{folder}/{name}") for runner, name in _RUNNERS.items() if runner in words
        }
        for path in paths - named:
            if entry := objects.lookup(base, path):
                named.add(path)
                if entry.mode == "100755" or path.endswith((".sh", *_RUNNERS.values())):
                    script = objects.content(entry)[:50_000].decode(errors="replace")
                    if path.endswith("package.json"):
                        # Its other keys name the code under test.
                        script = " ".join(map(str, Tree(objects, base).table(path, "scripts").values()))
                    texts.append((os.path.dirname(path) or ".", script))
    return named
