"""The words by which lines of a diff are picked out never hide a line that the pattern matches."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ralphterm.run.gates.test_lines import _ASSERTION, _MARK, _TEST


@pytest.mark.parametrize("wanted", [_TEST, _ASSERTION, _MARK], ids=["test", "assertion", "mark"])
@settings(max_examples=400, deadline=None)
@given(data=st.data())
def test_every_match_holds_one_of_the_words(wanted, data):
    match = data.draw(st.from_regex(wanted.pattern, fullmatch=True))

    assert any(word in match for word in wanted.words.split())
