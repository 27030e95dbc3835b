"""Finds out whether the pre-commit hook failed for lack of a terminal or a program."""

import re
from itertools import dropwhile

from ralphterm.process.terminal import needs_terminal
from ralphterm.run.attempt import Attempt
from ralphterm.run.gates.commands import run_pre_commit
from ralphterm.run.gates.question import quoted_output
from ralphterm.run.suite import LONGEST_OUTPUT, Failure
from ralphterm.text import excerpt, one_line
from ralphterm.threads import blocking
from ralphterm.workspace.copies.working_copy import WorkingCopy
from ralphterm.workspace.failures import MissingProgram, NoTerminal

# Times and process ids, which differ between two runs of one failure.
_VARYING = re.compile(r"\d+(\.\d+)? ?m?s\b|\d+:\d\d:\d\d|\d{3,}")


async def require_usable_hook(attempt: Attempt, copy: WorkingCopy, failure: Failure) -> None:
    """Stop the run if the hook lacks a terminal or a program, and fails in the same way without the work.

    A hook may only warn of either and go on, so all that it prints from there on must be the same.
    """
    run, work = attempt.run, attempt.work
    ending = _from_obstacle(failure)
    # A task that was moved forward is tried again in its place.
    if not ending or attempt.is_early:
        return
    output = quoted_output(failure.log, LONGEST_OUTPUT)
    # With the ticks, since many hooks do nothing while nothing is staged.
    tree = await blocking(lambda: attempt.target.objects.edit(work.base, run.source.ticks(work)))
    before = (await run_pre_commit(attempt, copy, tree, "pre-commit-untouched")).failure
    if not (before and before.how == failure.how and _from_obstacle(before) == ending):
        return
    how = f"it {failure.how} without this task too"
    if failure.missing:
        raise MissingProgram(
            f"the pre-commit hook needs `{one_line(failure.missing, 100)}`, which is missing: {how}",
            output,
            "Install it or put it on PATH, or correct the hook. The work is kept.",
        )
    raise NoTerminal(
        f"the pre-commit hook needs a terminal, and hooks get none: {how}",
        output,
        "Have the hook ask nothing when there is no terminal, as with `[ -t 1 ]`. The work is kept.",
    )


def _from_obstacle(failure: Failure) -> list[str]:
    """Return the hook's output from the first line that tells of a missing terminal or program, if any."""

    def is_before(line: str) -> bool:
        return not (failure.missing in line if failure.missing else needs_terminal(line))

    # The log's first line is its heading.
    lines = excerpt(failure.log, LONGEST_OUTPUT, head_share=0).splitlines()[1:]
    return [_VARYING.sub("", line) for line in dropwhile(is_before, lines)]
