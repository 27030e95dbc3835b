"""The short form of `scripts/kill-test`."""

import pytest

from tests.chaos.endings import trial_of_ending
from tests.chaos.trial import trial

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("seed", range(6))
def test_the_promises_hold_whatever_agents_and_users_do_and_wherever_it_dies(project, seed):
    ended, _ = trial(project, seed, most_kills=4)
    assert ended.total() > 0


@pytest.mark.parametrize("seed", range(4))
def test_a_goal_and_the_end_of_a_plan_are_safe_to_die_in(project, seed):
    assert trial_of_ending(project, seed, most_kills=4).total() > 0
