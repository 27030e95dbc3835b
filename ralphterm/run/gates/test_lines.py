"""Finds the tests and assertions that a patch removes, and the skips that it adds."""

import re
from collections import Counter
from functools import lru_cache

from ralphterm.git.patches import LinePattern, changed_lines
from ralphterm.text import one_line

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


def added_marks(patch: bytes) -> list[str]:
    """Return the skips and expected failures that a patch adds."""
    return list(_unbalanced(patch, _MARK, "+"))


def removed_tests(patch: bytes) -> list[str]:
    return list(_unbalanced(patch, _TEST, "-"))


def removed_assertions(patch: bytes) -> list[str]:
    return list(_unbalanced(patch, _ASSERTION, "-"))


# The prompt for each part of a long diff asks about all of it.
@lru_cache(maxsize=6)
def _unbalanced(patch: bytes, wanted: LinePattern, sign: str) -> tuple[str, ...]:
    """Return the patch's matching lines with this sign, except those that only moved within their file."""
    balance: Counter[str] = Counter()
    for path, line in changed_lines(patch, wanted):
        if not path.endswith((".md", ".rst", ".txt")):
            balance[f"{path}: {one_line(line[1:], 160)}"] += 1 if line[0] == sign else -1
    return tuple(balance.elements())
