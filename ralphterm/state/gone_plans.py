"""Finds plans whose file is gone while something stored about them still matters."""

from typing import NamedTuple

from ralphterm.files import root_above
from ralphterm.git.checkout import WORKSPACES, Checkout
from ralphterm.model import is_label
from ralphterm.plan.load import archive_path
from ralphterm.state.holds import HeldRuns
from ralphterm.state.plan import PlanState
from ralphterm.state.plan_store import PlanStore
from ralphterm.state.store import Store


class GonePlan(NamedTuple):
    """A plan whose file is gone, with what is still stored about it."""

    plan: str
    is_draft: bool
    is_held: bool
    needs_sign_off: bool
    # Work that is not accepted, or a report or final review that has not passed.
    is_unfinished: bool


def gone_plans(repository: Checkout) -> list[GonePlan]:
    """Return the plans that are gone from this checkout, and still have a hold, a policy or work."""
    stores = Store.all_of(repository)
    held = {plan for store in stores for plan in store.read_or_empty(HeldRuns).plans}
    unfinished = {work.plan for store in stores for work in store.unfinished() if not work.is_empty}
    states = {state.plan: state for state in Store.shared(repository).read_all(PlanState)}
    found = []
    for name in sorted({*states, *held, *unfinished}):
        state = states.get(name) or PlanStore(repository, name).read()
        # A finished plan that was archived by hand, or is only in its workspace, has no task to sign off.
        in_workspaces = (folder / name for folder in (repository.root / WORKSPACES).glob("*"))
        places = archive_path(repository.root / name), *in_workspaces
        is_put_away = state.is_finished and any(path.exists() for path in places)
        plan = GonePlan(
            name,
            is_draft=state.is_draft,
            is_held=name in held,
            needs_sign_off=state.edits == "review" and not is_put_away,
            is_unfinished=name in unfinished or state.owes_report or state.owes_review,
        )
        matters = plan.is_draft or plan.is_held or plan.needs_sign_off or plan.is_unfinished
        if matters and not is_label(name) and _is_gone(repository, state):
            found.append(plan)
    return found


def drop_holds_of_gone_plans(repository: Checkout, dry_run: bool) -> list[str]:
    """Delete the holds of plans that are gone from every checkout, and return the plans' names.

    A plan that comes back is held again by its next run, so the age of a hold does not matter.
    """
    names = [
        gone.plan
        for gone in gone_plans(repository)
        if gone.is_held and not _exists_elsewhere(repository, PlanStore(repository, gone.plan).read())
    ]
    if names and not dry_run:
        for store in Store.all_of(repository):
            with HeldRuns.editing(store) as holds:
                holds.plans = {plan: hold for plan, hold in holds.plans.items() if plan not in names}
    return names


def _is_gone(repository: Checkout, state: PlanState) -> bool:
    """Return whether the plan is missing here, other than by belonging to another branch or checkout."""
    if (repository.root / state.plan).exists():
        return False
    return not _exists_elsewhere(repository, state) or _was_on_this_branch(repository, state)


def _exists_elsewhere(repository: Checkout, state: PlanState) -> bool:
    """Return whether a checkout that the plan was run in has it, or its branch does if that is another."""
    roots = (root_above(launch.cwd(repository.common_dir)) for launch in state.launches.values())
    if any((root / state.plan).exists() for root in roots if root):
        return True
    if not state.branch or state.branch == repository.current_branch():
        return False
    return _has_file(repository, state.branch, state.plan)


def _was_on_this_branch(repository: Checkout, state: PlanState) -> bool:
    """Return whether HEAD had the plan, at any of its paths, where it parted from the plan's branch."""
    if state.branch == repository.current_branch():
        return True
    _, output = repository.git.attempt("merge-base", "HEAD", state.branch or "HEAD", ok=(0, 1, 128))
    base = output.decode().strip()
    return bool(base) and any(_has_file(repository, base, path) for path in (state.plan, *state.former_paths))


def _has_file(repository: Checkout, commit: str, path: str) -> bool:
    code, _ = repository.git.attempt("cat-file", "-e", f"{commit}:{path}", ok=(0, 128))
    return code == 0
