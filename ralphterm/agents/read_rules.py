"""Helpers for the rules by which a CLI keeps files from its agent."""

import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress

from pathspec import GitIgnoreSpec

# Says whether a file is covered, given its path from the repository's root.
PathTest = Callable[[str], bool]

_ENV_FILE = re.compile(r".*\.env(?:\.(?!(?:example|sample|template|dist)$).+)?")
_REFUSAL = re.compile(
    r"denied|permission|blocked|rejected|policy|\b(hook|rule)\b|No such tool", re.IGNORECASE
)


def is_env_file(path: str) -> bool:
    """Whether the file is named like `.env` or `.env.local`, and is no example of one."""
    return bool(_ENV_FILE.fullmatch(os.path.basename(path)))


def is_refusal(error: str) -> bool:
    """Whether a read failed for a rule or a hook. Another error, as for a large file, can be got around."""
    # A path could have any word in it.
    return bool(_REFUSAL.search(re.sub(r"\S*/\S*", "", error)))


def ignore_patterns(patterns: Iterable[str]) -> PathTest:
    """Return the test for these lines of a `.gitignore`. As in git, one that makes no sense is skipped."""
    spec = GitIgnoreSpec.from_lines([])
    for pattern in patterns:
        with suppress(ValueError):
            spec += GitIgnoreSpec.from_lines([pattern])
    return spec.match_file
