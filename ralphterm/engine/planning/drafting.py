"""Has the planner write a plan, revise it, or answer a question about it."""

import itertools
import re
import unicodedata
from contextlib import suppress
from pathlib import Path

from ralphterm.config.settings import Settings
from ralphterm.engine.planning.desk import Desk
from ralphterm.engine.planning.planner import Planner
from ralphterm.errors import RalphtermError, Refusal
from ralphterm.plan.load import PLANS_FOLDER
from ralphterm.plan.parse import parse_plan
from ralphterm.plan.tick import carry_ticks
from ralphterm.plan.wording import fingerprint, unticked
from ralphterm.records.plan_ledger import PlanLedger
from ralphterm.records.plan_state import Remark
from ralphterm.secrets import Secrets
from ralphterm.vcs.checkout import Checkout

LONGEST_REQUEST = 200_000


def draft(planner: Planner, caller: Checkout, settings: Settings, request: str, secrets: Secrets) -> Desk:
    if not request.strip():
        raise Refusal("The request is empty.", "Say what the plan should achieve.")
    if len(request) > LONGEST_REQUEST:
        raise Refusal(
            f"The request is longer than {LONGEST_REQUEST:,} characters.",
            "Put the detail in a file of the repository, and name it.",
        )
    # A box that the planner ticked would be work that nobody does.
    text = unticked(planner.plan(request=request))
    folder, stem = caller.root / PLANS_FOLDER, _slug(secrets.redact(request))
    folder.mkdir(parents=True, exist_ok=True)
    for number in itertools.count(1):
        path = folder / f"{stem}{f'-{number}' * (number > 1)}.md"
        with suppress(FileExistsError), path.open("xb") as file:
            # It is on record as a draft before it has a task to run.
            _note_draft(caller, path, request, text)
            file.write(text.encode())
            break
    return Desk(caller, path, settings)


def revise(planner: Planner, desk: Desk, instruction: str | None) -> None:
    """Send all comments in one prompt. If the planner fails, they are kept."""
    desk.reload()
    sent, comments = desk.text, desk.comments()
    if not comments and not (instruction or "").strip():
        raise Refusal(
            "There is nothing to send to the planner.", "Say what should change, or add comments first."
        )
    desk.require_no_run()
    quoted = [desk.quoted(comment) for comment in comments]
    revised = planner.plan(**_about(desk), comments=quoted, instruction=instruction)
    desk.reload()
    if desk.text != sent:
        raise RalphtermError(
            f"{desk.name} was edited while the planner worked, so it was not replaced.",
            f"The comments are kept, and the planner's version is in {planner.folder}.",
        )
    text = unticked(revised)
    with suppress(Refusal):
        text = carry_ticks(desk.parsed(), parse_plan(text, desk.settings.tasks_by))
    with desk.ledger.editing() as state:
        state.versions.append(sent)
        state.is_draft, state.was_cancelled, state.planners_wording = True, False, fingerprint(text)
        asked = "\n".join(filter(None, (*quoted, instruction)))
        state.exchange += [Remark(by="person", text=asked), Remark(by="planner", text="(Revised the plan.)")]
    desk.replace_text(text)
    for comment in comments:
        desk.edit_comment(comment.id, "")


def withdraw_approval(desk: Desk) -> None:
    """This comes first, so that the plan stays rejected even if planning again fails."""
    with desk.ledger.editing() as state:
        state.is_draft, state.approval, state.released = True, None, []
    desk.note_answer(("plan", ""))


def reject(planner: Planner, desk: Desk, reason: str) -> None:
    revise(
        planner,
        desk,
        f"The plan was rejected. Plan again, and start over if the reason calls for it: {reason}",
    )


def ask(planner: Planner, desk: Desk, question: str) -> str:
    if not question.strip():
        raise Refusal("The question is empty.", "Ask something about the plan.")
    desk.reload()
    answer = planner.answer(**_about(desk), question=question).strip()
    with desk.ledger.editing() as state:
        state.exchange += [Remark(by="person", text=question), Remark(by="planner", text=answer[:20_000])]
    return answer


def _about(desk: Desk) -> dict[str, object]:
    state = desk.ledger.read()
    edited = state.planners_wording not in (None, fingerprint(desk.text))
    return {"request": state.request, "plan_text": desk.text, "edited_by_person": edited}


def _note_draft(caller: Checkout, path: Path, request: str, text: str) -> None:
    ledger = PlanLedger(caller, caller.inside(path.resolve()) or str(path.resolve()))
    # What was decided about an earlier plan of this name does not hold for this one.
    ledger.forget()
    with ledger.editing() as state:
        state.request, state.is_draft, state.planners_wording = request, True, fingerprint(text)
        state.exchange = [Remark(by="person", text=request), Remark(by="planner", text=text)]


def _slug(request: str) -> str:
    first_line = unicodedata.normalize("NFC", request.strip().splitlines()[0]).lower()
    return "-".join(re.findall(r"[^\W_]+", first_line)[:8])[:60].strip("-") or "plan"
