"""Passes what a person has said, with `say` or as an answer, on to a run's agents."""

from ralphterm.events import Notice, Notify
from ralphterm.model import is_label
from ralphterm.run.config import RunConfig
from ralphterm.run.task_source import TaskSource
from ralphterm.state.holds import checkout_states
from ralphterm.state.plan import Guidance
from ralphterm.state.task import TaskState
from ralphterm.text import fenced, one_line


class RunGuidance:
    """The guidance for one run. It reads the database each time, since more can come at any moment."""

    def __init__(self, config: RunConfig, notify: Notify) -> None:
        self._config = config
        self._notify = notify
        # The run's --note, as it is stored.
        self.note = config.settings.note and config.secrets.redact(config.settings.note)
        # The ids of what this run has put into a prompt.
        self._used: set[str] = set()

    def given_to(self, source: TaskSource, work: TaskState) -> list[Guidance]:
        """Return the guidance for the work, oldest first. Work on the whole branch gets every task's."""
        config = self._config
        found = (
            each
            for each in config.mode.plan_store.read().guidance.values()
            if each.workspace_id in (None, config.settings.workspace_id)
            if not each.task_id or is_label(work.plan) or _is_addressed_to(each, source, work)
        )
        return sorted(found, key=lambda each: each.at)

    def for_prompt(self, source: TaskSource, work: TaskState) -> str:
        """Return the guidance as Markdown, with each answer below its question."""
        parts = []
        for each in self.given_to(source, work):
            if each.id not in self._used:
                self._used.add(each.id)
                self._notify(
                    Notice(level="info", text=f"Agents now get your guidance: {one_line(each.text)}")
                )
            about = f" of task {each.task_id}" if each.task_id else ""
            if each.question:
                parts += [f"The implementer{about} stopped and asked:", fenced(each.question)]
                parts.append(f"The person answered: {each.text}")
            else:
                parts.append(f"The person said{about}: {each.text}")
        return "\n\n".join(parts)

    def is_newer_than_replies(self, source: TaskSource, work: TaskState, only_its_own: bool) -> bool:
        """Return whether the work's stored replies were given without some of its guidance."""
        return bool(work.progress.replies) and any(
            each.id not in work.progress.guidance_given
            for each in self.given_to(source, work)
            if not only_its_own or _is_addressed_to(each, source, work)
        )

    def has_answer(self, source: TaskSource, work: TaskState) -> bool:
        """Return whether a blocked task has been told something that its implementer did not know."""
        question = work.question
        return question is not None and any(
            each.id not in question.guidance_given and _is_addressed_to(each, source, work)
            for each in self.given_to(source, work)
        )

    def take_note_as_answer(self, source: TaskSource, work: TaskState) -> None:
        """Store a new `--note` with the work's question, so that the two stay together in later runs."""
        config, question, note = self._config, work.question, self.note
        if not (question and note and note != question.note and config.request.is_note_from_user):
            return
        answer = guidance_for(work.redacted(config.secrets.redact), note)
        known = {(each.question_id, each.text) for each in self.given_to(source, work)}
        if (question.id, answer.text) not in known:
            config.mode.plan_store.add_guidance(answer)

    def end(self) -> None:
        """Forget the guidance for its tasks and all that it has used, now that the run's work is done."""
        config = self._config
        if not config.mode.plan_store.read().guidance:
            return
        runs = [each.mark for each in checkout_states(config.caller) if each.mark and each.is_running]
        # A run in another workspace may still need it.
        if sum(mark.plan == config.name for mark in runs) <= 1:
            config.mode.plan_store.drop_guidance(lambda each: each.id in self._used or bool(each.task_id))


def guidance_for(work: TaskState, text: str) -> Guidance:
    """Return guidance for a task that is begun. If the task has a question, this answers it."""
    guidance = Guidance(text=text, task_id=work.task_id, title=work.title, work=work.key)
    if work.question:
        guidance.question, guidance.question_id = work.question.text, work.question.id
    return guidance


def _is_addressed_to(guidance: Guidance, source: TaskSource, work: TaskState) -> bool:
    if not guidance.task_id:
        return False
    return guidance.work == work.key or source.present_id(guidance.task_id, guidance.title) == work.task_id
