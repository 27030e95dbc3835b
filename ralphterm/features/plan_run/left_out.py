"""Refuses a plan whose only open work is in no task, since a run would pass with nothing done."""

from ralphterm.errors import Refusal
from ralphterm.git.checkout import Checkout
from ralphterm.plan.model import Plan, Source
from ralphterm.plan.other_formats import import_command
from ralphterm.state.rewinds import AcceptedTaskLog
from ralphterm.state.store import Store
from ralphterm.text import list_lines


def refuse_only_next_steps(plan: Plan, name: str, caller: Checkout, store: Store, tip: str) -> None:
    """Refuse if every task is done and steps are left, unless a run has finished the plan with those."""
    if not plan.next_steps or any(task.pending for task in plan.tasks):
        return
    lines, left = Source(plan.text).lines, list(plan.next_steps)
    if earlier := _as_last_committed(caller, name, tip):
        known = set(Source(earlier).lines)
        left = [line for line in left if lines[line] not in known]
    elif any(each.plan == name for each in AcceptedTaskLog(store).accepted):
        return
    if left:
        raise Refusal(
            f"Every task in {name} is done, but the steps that are left are in no task: {list_lines(left)}.",
            f"Write each like the other tasks, or use {import_command(name)}. "
            'If they are for another day, call their section "Future work".',
        )


def _as_last_committed(caller: Checkout, name: str, tip: str) -> str:
    """Return the plan's text in the last commit by which a run changed it, or nothing if there is none."""
    if not caller.inside(caller.root / name):
        return ""
    # A squashed commit quotes the messages of its parts, indented.
    commit = caller.git("rev-list", "-1", "--grep=^ *Ralphterm-Task: ", tip, "--", name)
    content = caller.git.attempt("cat-file", "blob", f"{commit}:{name}", ok=(0, 128))[1] if commit else b""
    return content.decode(errors="replace")
