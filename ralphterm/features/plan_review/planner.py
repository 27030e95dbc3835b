"""Has the planner write a plan, revise it, or answer a question about it."""

import asyncio
import itertools
import re
import shlex
import unicodedata
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from ralphterm.agents.agent import AgentRequest
from ralphterm.agents.call import whole_reply
from ralphterm.agents.limits import Budget
from ralphterm.agents.prompts import Prompts
from ralphterm.agents.roles import AgentResolver, require_enforceable
from ralphterm.agents.runner import AgentRunner
from ralphterm.config import Settings
from ralphterm.errors import RalphtermError, Refusal
from ralphterm.events import AgentCalled, Event, GateStarted, Notice, Waiting, format_usage
from ralphterm.features.plan_review.replies import files_named_in, plan_in
from ralphterm.features.plan_review.review import PlanReview
from ralphterm.features.plan_review.untrusted import with_only_commands
from ralphterm.files import PLANS_FOLDER, in_use, replace_path
from ralphterm.git.checkout import Checkout
from ralphterm.github.tokens import without_github_tokens
from ralphterm.plan.compare import fingerprint
from ralphterm.plan.model import Plan
from ralphterm.plan.origin import carry_origin, origin_of
from ralphterm.plan.parse import parse_plan
from ralphterm.plan.ticks import carry_ticks, untick_all
from ralphterm.process.supervisor import Supervisor
from ralphterm.reports.run_records import new_run_id
from ralphterm.run.validation_guess import commands_on_disk
from ralphterm.secrets import Secrets
from ralphterm.state.plan import Remark
from ralphterm.state.plan_store import PlanStore
from ralphterm.state.task import Reply
from ralphterm.text import cut_between_words, duration, one_line
from ralphterm.workspace.copies.pool import single_copy
from ralphterm.workspace.copies.working_copy import WorkingCopy
from ralphterm.workspace.sandbox import sandbox_for

LONGEST_REQUEST = 200_000
# The variables of planner.md that only some calls set.
_OPTIONAL_VALUES = (
    "request",
    "from_document",
    "from_issue",
    "plan_text",
    "edited_by_person",
    "comments",
    "instruction",
    "question",
    "refused_draft",
    "refusal",
)


class _Answer(NamedTuple):
    """What one call of the planner gave."""

    reply: str
    # The texts of the files that it wrote and names in the reply.
    files: list[str]


class Planner:
    """Calls the planning agent, in a copy of the checkout that is then thrown away."""

    def __init__(
        self,
        caller: Checkout,
        settings: Settings,
        cwd: Path,
        env: Mapping[str, str],
        secrets: Secrets,
        token: str,
        notify: Callable[[Notice], None],
    ) -> None:
        self._caller = caller
        self._settings = settings
        self._cwd = cwd
        self._env = without_github_tokens(env)
        self._token = token
        self._notify = notify
        self._agent = AgentResolver(settings, cwd, env).planner()
        self._prompts = Prompts(caller.root)
        require_enforceable(settings, self._agent.with_fallbacks())
        for agent in self._agent.with_fallbacks():
            if missing := agent.missing():
                raise missing
        self._sandbox = sandbox_for(caller, settings, env)
        self.secrets = secrets
        # The latest call's prompt, transcript and reply.
        self.folder = caller.data_dir / "planning"

    def plan(self, earlier: str = "", **values: object) -> Plan:
        """Return the plan that the agent writes. One that cannot be parsed goes back with the error.

        It has the origin of the `earlier` text, whatever the agent writes.
        """
        return asyncio.run(self._plan(earlier, values | {"from_issue": origin_of(earlier).from_issue}))

    def answer(self, **values: object) -> str:
        """Return the agent's reply to a question."""

        async def converse() -> str:
            async with self._session() as ask:
                return (await ask(values)).reply

        return asyncio.run(converse())

    async def _plan(self, earlier: str, values: dict[str, object]) -> Plan:
        retries = self._settings.max_fix_retries
        async with self._session() as ask:
            while True:
                answer = await ask(values)
                text = carry_origin(earlier, plan_in(answer.reply, answer.files, earlier))
                try:
                    return self._parse(text, earlier)
                except Refusal as refusal:
                    if not retries:
                        remedy = f"Its reply is in {self.folder}. Try again, perhaps with more detail."
                        raise RalphtermError(
                            f"The planner's draft cannot be run. {refusal.cause}", remedy
                        ) from None
                    self._notify(Notice(text=f"The draft goes back to the planner. {refusal.cause}"))
                    values |= {"refused_draft": text, "refusal": f"{refusal.cause} {refusal.remedy}"}
                    retries -= 1

    def _parse(self, text: str, earlier: str) -> Plan:
        """Parse a draft. One that came from an issue keeps only the commands of its earlier version."""
        plan = parse_plan(text, self._settings.tasks_by, "the draft")
        if not origin_of(earlier).from_issue:
            return plan
        allowed: tuple[str, ...] = ()
        with suppress(Refusal):
            allowed = parse_plan(earlier, self._settings.tasks_by).validation_commands
        cleaned = with_only_commands(plan, allowed, self._settings.tasks_by)
        if set(plan.validation_commands) - set(allowed):
            text = "The planner's validation commands were removed, since the plan comes from an issue."
            self._notify(Notice(text=text))
        return cleaned

    @asynccontextmanager
    async def _session(self) -> AsyncIterator[Callable[[dict[str, object]], Awaitable[_Answer]]]:
        """Make the copy and the folder for records, and yield a function that calls the agent."""
        settings = self._settings
        supervisor = Supervisor(self._token, settings.timeout, settings.idle_timeout, self._sandbox)
        supervisor.install_signal_handlers()
        Budget(settings).watch_clock(supervisor.interrupt)
        self._caller.data_dir.mkdir(mode=0o700, exist_ok=True)
        self.folder = self._caller.data_dir / "planning" / new_run_id()
        self.folder.mkdir(parents=True)
        with (
            in_use(self.folder),
            TemporaryDirectory(prefix="ralphterm-", ignore_cleanup_errors=True) as temporary,
        ):
            async with single_copy(
                self._caller, settings, self._cwd, self._env, self.secrets, supervisor, self._notify
            ) as copy:
                agents = AgentRunner(settings, supervisor, self.secrets, self._report, Path(temporary))
                yield partial(self._ask, agents, copy)

    async def _ask(self, agents: AgentRunner, copy: WorkingCopy, values: dict[str, object]) -> _Answer:
        root, cwd = copy.root, copy.cwd
        known = {
            "validation_commands": self._settings.validation_commands,
            "suggested_validation": commands_on_disk(self._caller, self._cwd),
        }
        values = {
            name: copy.replace_checkout_paths(each) if isinstance(each, str) else each
            for name, each in values.items()
        }
        prompt = partial(
            self._prompts.render, "planner.md", **(dict.fromkeys(_OPTIONAL_VALUES) | known | values)
        )
        attempt = len(list(self.folder.glob("*.prompt.md"))) + 1
        request = AgentRequest(
            role="planner",
            agent=self._agent,
            prompt=prompt,
            key="",
            task_id="",
            attempt=attempt,
            root=root,
            cwd=cwd,
            attachments=self.folder,
            stem=self.folder / "planner",
            gate="planning",
            checkout=self._caller.root,
        )
        with copy.running() as env:
            reply = await agents.call(request, _PlannerCapture(env), nullcontext)
        if reply.failure:
            raise RalphtermError(f"The planner {reply.failure}.", f"Its output is in {reply.transcript}.")
        text = whole_reply(reply)
        # Files get their times from a coarser clock than ours, so the first prompt's file marks the start.
        began = min(path.stat().st_mtime_ns for path in self.folder.glob("*.prompt.md"))
        files = files_named_in(text, (cwd, root, root / PLANS_FOLDER), self._env.get("HOME", ""), began)
        text, *written = (
            replace_path(each, root, self._caller.root) for each in (text, *map(self.secrets.redact, files))
        )
        return _Answer(text, written)

    def _report(self, event: Event) -> None:
        match event:
            case GateStarted():
                self._notify(Notice(level="info", text=f"Asking the planner, {one_line(event.subject)}."))
            case Notice():
                self._notify(event)
            case Waiting():
                wait = duration(max(0, event.until - event.at))
                self._notify(Notice(text=f"The planner is unavailable ({event.reason}): waiting {wait}."))
            case AgentCalled():
                figures = ", ".join(filter(None, (duration(event.duration_s), format_usage(event.usage))))
                self._notify(Notice(level="info", text=f"The planner ended after {figures}."))


def draft(
    planner: Planner, caller: Checkout, settings: Settings, request: str, secrets: Secrets
) -> PlanReview:
    """Have a plan written for the request, and save it as a draft under a new name in docs/plans/."""
    if not request.strip():
        raise Refusal("The request is empty.", "Say what the plan should achieve.")
    if len(request) > LONGEST_REQUEST:
        raise Refusal(
            f"The request is longer than {LONGEST_REQUEST:,} characters.",
            "Put the detail in a file of the repository, and name it.",
        )
    # A box that the planner ticked would be work that nobody does.
    text = untick_all(planner.plan(request=request))
    return save_draft(caller, settings, secrets.redact(request), text, request)


def save_draft(
    caller: Checkout, settings: Settings, subject: str, text: str, request: str | None
) -> PlanReview:
    """Save a draft in docs/plans/, under a name from the subject's first words that no file has."""
    folder, stem = caller.root / PLANS_FOLDER, _slug(subject)
    folder.mkdir(parents=True, exist_ok=True)
    for number in itertools.count(1):
        path = folder / (f"{stem}.md" if number == 1 else f"{stem}-{number}.md")
        with suppress(FileExistsError), path.open("xb") as file:
            # It is on record as a draft before it has a task to run.
            _note_draft(caller, path, request, text)
            file.write(text.encode())
            break
    return PlanReview(caller, path, settings)


def revise_plan(planner: Planner, plan_review: PlanReview, instruction: str | None) -> None:
    """Have the plan rewritten for all comments and the instruction. If that fails, the comments stay."""
    plan_review.reload()
    sent, comments = plan_review.text, plan_review.comments()
    if not comments and not (instruction or "").strip():
        raise Refusal(
            "There is nothing to send to the planner.", "Say what should change, or add comments first."
        )
    plan_review.require_no_run()
    quoted = [plan_review.quoted(comment) for comment in comments]
    revised = planner.plan(sent, **_prompt_values(plan_review), comments=quoted, instruction=instruction)
    plan_review.reload()
    if plan_review.text != sent:
        raise RalphtermError(
            f"{plan_review.name} was edited while the planner worked, so it was not replaced.",
            f"The comments are kept, and the planner's version is in {planner.folder}.",
        )
    text = untick_all(revised)
    with suppress(Refusal):
        text = carry_ticks(plan_review.parsed(), parse_plan(text, plan_review.settings.tasks_by))
    with plan_review.plan_store.editing() as state:
        state.versions.append(sent)
        state.is_draft = True
        state.was_cancelled = False
        state.planners_wording = fingerprint(text)
        asked = "\n".join(filter(None, (*quoted, instruction)))
        state.exchange += [Remark(by="person", text=asked), Remark(by="planner", text="(Revised the plan.)")]
    plan_review.replace_text(text)
    plan_review.remove_sent_comments(comments)


def reject_plan(planner: Callable[[], Planner], plan_review: PlanReview, reason: str) -> str | None:
    """Withdraw the approval, which holds even if the planner then fails, and have the plan rewritten.

    During a run of the plan, keep the reason as a comment instead, and return what to tell the user.
    """
    with plan_review.plan_store.editing() as state:
        state.is_draft = True
        state.approval = None
        state.released = []
    # Before the run is signalled, at which it may end.
    run_id = plan_review.running_run_id()
    plan_review.note_answer(("plan", ""))
    instruction = f"The plan was rejected. Plan again, and start over if the reason calls for it: {reason}"
    if not run_id:
        revise_plan(planner(), plan_review, instruction)
        return None
    plan_review.add_comment(1, instruction)
    return (
        f"The approval is withdrawn, so run {run_id} starts no more of its tasks, unless --hold is off. "
        "Your reason is kept as a comment. Once the run has ended, plan again with "
        f"`ralphterm plan revise {shlex.quote(plan_review.name)}`."
    )


def ask_planner(planner: Planner, plan_review: PlanReview, question: str) -> str:
    """Return the planner's answer to a question about the plan, and store both."""
    if not question.strip():
        raise Refusal("The question is empty.", "Ask something about the plan.")
    plan_review.reload()
    answer = planner.answer(**_prompt_values(plan_review), question=question).strip()
    with plan_review.plan_store.editing() as state:
        state.exchange += [Remark(by="person", text=question), Remark(by="planner", text=answer[:20_000])]
    return answer


class _PlannerCapture:
    """A capture that keeps nothing of a call, since the planner's copy is thrown away."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self._env = env

    def recall(self, key: str) -> Reply | None:
        return None

    def open(self, kind: str, caller: str, key: str) -> Mapping[str, str]:
        return self._env

    def remember(self, key: str, reply: Reply) -> None:
        pass

    def close(self) -> None:
        pass


def _prompt_values(plan_review: PlanReview) -> dict[str, object]:
    state = plan_review.plan_store.read()
    edited = state.planners_wording not in (None, fingerprint(plan_review.text))
    return {
        "request": state.request,
        "from_issue": origin_of(plan_review.text).from_issue,
        "plan_text": plan_review.text,
        "edited_by_person": edited,
    }


def _note_draft(caller: Checkout, path: Path, request: str | None, text: str) -> None:
    plan_store = PlanStore(caller, caller.inside(path.resolve()) or str(path.resolve()))
    # What was decided about an earlier plan of this name does not hold for this one.
    plan_store.forget()
    with plan_store.editing() as state:
        state.request = request
        state.is_draft = True
        state.planners_wording = fingerprint(text)
        if request:
            state.exchange = [Remark(by="person", text=request), Remark(by="planner", text=text)]


def _slug(subject: str) -> str:
    first_line = unicodedata.normalize("NFC", "".join(subject.strip().splitlines()[:1])).lower()
    return cut_between_words("-".join(re.findall(r"[^\W_]+", first_line)[:8]), 60) or "plan"
