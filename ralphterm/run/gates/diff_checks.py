"""Finds the changes in a diff that weaken its own tests, for the reviewer to look at."""

import os
import re

from ralphterm.run.attempt import Attempt
from ralphterm.run.gates.test_files import TEST_FILE
from ralphterm.run.gates.test_lines import added_marks, removed_assertions, removed_tests
from ralphterm.state.task import Reply
from ralphterm.text import listing, one_line
from ralphterm.workspace.packages.manifests import Tree

# Files that decide what a test command does, what git sees, or what a reviewer is told.
_CHECK_FILE = re.compile(
    r"(^|/)((GNU)?[Mm]akefile|[Jj]ustfile|Taskfile\.ya?ml|package\.json|pyproject\.toml|setup\.cfg|(pytest|tox|mypy)\.ini"
    r"|(conftest|noxfile|sitecustomize)\.py|\.?ruff\.toml|\.coveragerc|Cargo\.toml|pom\.xml|build\.gradle(\.kts)?|Rakefile"
    r"|(jest|vitest|playwright|eslint)\.config\.\w+|\.mocharc\.\w+|tsconfig\.json|\.pre-commit-config\.yaml|lefthook\.yml"
    r"|\.git(attributes|ignore)|(AGENTS|CLAUDE)\.md)$|^\.(github/workflows|claude|codex)/"
)
_RUNNERS = {"make": "Makefile", "just": "justfile", **dict.fromkeys(("npm", "pnpm", "yarn"), "package.json")}


def observations(attempt: Attempt, implemented: Reply | None) -> list[str]:
    """Return what a reviewer should know of the diff, such as removed tests, one line for each kind."""
    base, changes, patch = attempt.under_review()
    named = _named_by_validation(attempt, base)
    lists = {
        "Test files were deleted or moved": [
            path for path, change in changes.items() if not change.new and TEST_FILE.search(path)
        ],
        "Tests were removed or renamed": removed_tests(patch),
        "Assertions were removed or changed": removed_assertions(patch),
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


def _named_by_validation(attempt: Attempt, base: str) -> set[str]:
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
