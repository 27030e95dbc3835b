"""One call of an agent: its command line, its transcript and its reply."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path

from ralphterm.agents import markers
from ralphterm.agents.adapter import AgentInvocation, AgentReport, ServiceProblem
from ralphterm.agents.agent import AgentRequest
from ralphterm.agents.codex import Codex
from ralphterm.agents.codex_command import with_reply_file
from ralphterm.agents.confinement import access_of
from ralphterm.agents.notes import without_notes
from ralphterm.config import Settings
from ralphterm.errors import RalphtermError
from ralphterm.files import remove_path
from ralphterm.process.access import DEFAULT_ACCESS
from ralphterm.process.activity import last_change_in
from ralphterm.process.log_file import LARGEST_LOG, length_of_output
from ralphterm.process.supervisor import ProcessResult
from ralphterm.process.terminal import Command
from ralphterm.process.transcript import Transcript
from ralphterm.secrets import Secrets
from ralphterm.state.task import Reply
from ralphterm.text import byte_size, excerpt, one_line

# The exit code by which a custom command says that it is rate limited (EX_TEMPFAIL).
_TRY_LATER = 75
_LONGEST_REPLY = 16_000
_MOST_ASIDES = 10_000
_REPLY_SUFFIX = ".reply.md"


def whole_reply(reply: Reply) -> str:
    """Return all that the agent replied, of which `reply.text` may be only a part.

    That is its reply file, or else its output. One that is too large is refused, and never cut.
    """
    log = Path(reply.transcript)
    file = log.with_suffix(_REPLY_SUFFIX) if log.with_suffix(_REPLY_SUFFIX).exists() else log
    if length_of_output(file) > LARGEST_LOG:
        raise RalphtermError(
            f"The agent's reply is larger than {byte_size(LARGEST_LOG)}.",
            f"It is in {file}. Ask for less, or have the command print only its reply.",
        )
    return file.read_text("utf-8", "replace")


class AgentCall:
    """One call of a built-in agent or a custom command. Use `command`, `transcript`, then `reply`."""

    def __init__(
        self,
        request: AgentRequest,
        reply_file: Path,
        secrets: Secrets,
        settings: Settings,
        resume: str | None = None,
        is_confined: bool = False,
    ) -> None:
        """The folder of `reply_file` is for this call alone."""
        self._is_confined = is_confined
        self._request, self._reply_file, self._secrets = request, reply_file, secrets
        self._log = request.file(".log")
        self._whole_output = self._log
        # Read now, since the agent can reach the file.
        self._prompt = request.file(".prompt.md").read_text(encoding="utf-8", errors="replace")
        invocation = AgentInvocation(
            may_write=request.may_write,
            model=request.agent.model,
            root=request.root,
            cwd=request.cwd,
            attachments=request.attachments,
            reply_file=reply_file,
            extra_arguments=request.agent.arguments,
            own_arguments=request.agent.words[1:],
            cost_left=request.cost_left,
            redact=secrets.redact,
            checkout=request.checkout,
            resume=resume,
            effort=request.agent.effort,
            has_minimal_tools=request.agent.tools == "minimal",
            listed_tools=request.agent.tools if isinstance(request.agent.tools, tuple) else (),
            checks=request.checks,
            timeout=settings.timeout,
            idle_timeout=settings.idle_timeout,
            is_confined=is_confined,
            reader_has_shell=is_confined and request.may_run_commands_if_confined,
        )
        self._adapter = request.agent.adapter(invocation) if request.agent.adapter else None
        self._env: Mapping[str, str] = {}

    def command(self, env: Mapping[str, str]) -> Command:
        """Return the command to start, inside the profile's wrapper if there is one."""
        request, prompt_file = self._request, self._request.file(".prompt.md")
        variables = {
            "RALPHTERM_ROLE": request.role,
            "RALPHTERM_TASK_ID": request.task_id,
            "RALPHTERM_ATTEMPT": str(request.attempt),
            "RALPHTERM_PROMPT_FILE": str(prompt_file),
            "RALPHTERM_REPLY_FILE": str(self._reply_file),
        }
        if self._adapter:
            variables |= self._adapter.variables(env)
            arguments, stdin = self._adapter.arguments(), self._adapter.stdin(prompt_file)
        else:
            arguments, stdin = self._custom_arguments(prompt_file, env), prompt_file
        self._env = {**env, **variables}
        wrapper = request.agent.wrapped(request.root, request.cwd, self._reply_file.parent)
        launcher = self._adapter.launcher() if self._adapter else []
        words = [*wrapper, *launcher, str(request.agent.program), *arguments]
        access = DEFAULT_ACCESS
        if self._is_confined:
            access = access_of(request.agent, env, self._reply_file.parent)
        has_spinner = bool(self._adapter and self._adapter.has_spinner)
        return Command(words, request.cwd, self._env, stdin, access=access, has_spinner=has_spinner)

    @contextmanager
    def transcript(self) -> Iterator[Transcript]:
        """Open the call's transcript, and keep the adapter's set-up in place while the command runs."""
        files = self._log, self._request.file(".raw.log"), self._secrets
        if self._adapter:
            with self._adapter.running(self._env), self._adapter.transcript(*files) as transcript:
                yield transcript
        else:
            with Transcript(*files) as transcript:
                # Its output may be its reply, in which a marker or a code block can be anywhere.
                transcript.readable.keep_whole_in(uncut_file(self._reply_file))
                yield transcript
            self._whole_output = transcript.readable.whole

    def last_change(self) -> float:
        """Return when the agent last changed a file or its own records, in seconds since the epoch."""
        return max(last_change_in(self._request.root), self._adapter.last_change() if self._adapter else 0)

    @property
    def report_so_far(self) -> AgentReport:
        """What the transcript has shown, for a call that has no result."""
        return self._adapter.report if self._adapter else AgentReport()

    def report(self, result: ProcessResult) -> AgentReport:
        """Return the usage, denials and service problem of the call, once it has ended."""
        if self._adapter:
            self._adapter.conclude(result.exit_code)
            report = self._adapter.report
            if self._adapter.could_not_read and report.reply is not None and not self._request.may_write:
                report.problem = ServiceProblem("tools", "a rule or a hook denies it the files.")
            return report
        if result.exit_code == _TRY_LATER:
            return AgentReport(problem=ServiceProblem("limit", f"it exited with {_TRY_LATER}"))
        return AgentReport()

    def reply(self, result: ProcessResult) -> Reply:
        """Return the agent's answer. A call that failed gives no approval, whatever it printed."""
        report, failure = self.report(result), result.failure
        if self._is_confined and (self._reply_file.is_symlink() or not self._reply_file.is_file()):
            # ralphterm would read or write, unconfined, wherever a link leads.
            remove_path(self._reply_file)
        if self._adapter:
            self._reply_file.write_bytes((report.reply or "").encode(errors="replace"))
            if report.error:
                failure = f"failed: {one_line(report.error)}"
            elif report.reply is None:
                failure = failure or "gave no result"
        reply_file = self._keep_reply_file() if self._reply_file.is_file() else self._log
        whole = self._whole_output if reply_file == self._log else reply_file
        marker = markers.last_marker(whole, markers.BY_ROLE[self._request.role], self._prompt)
        if failure and marker and marker.word in markers.APPROVALS:
            marker = None
        asides: list[markers.Marker] = []
        if self._request.asides and not failure:
            found = markers.markers_last_first(whole, self._request.asides, self._prompt)
            asides += islice(found, _MOST_ASIDES)
        text = excerpt(reply_file if reply_file.stat().st_size else self._log, _LONGEST_REPLY)
        work = self._request.work
        return Reply(
            is_custom=not self._adapter,
            has_own_file=reply_file != self._log and reply_file.stat().st_size > 0,
            failure=failure,
            marker=marker.word if marker else None,
            remark=marker.remark if marker else "",
            asides=[(word, remark[:_LONGEST_REPLY]) for word, remark in asides],
            text=without_notes(text, work.progress.notes_given if work else ()),
            denials=report.denials,
            transcript=str(self._log),
        )

    def _custom_arguments(self, prompt_file: Path, env: Mapping[str, str]) -> list[str]:
        confined = Codex.confined_arguments(env) if self._is_confined else ()
        words = [word.replace("{prompt_file}", str(prompt_file)) for word in self._request.agent.words]
        if redirected := with_reply_file(words, self._reply_file, confined):
            # Even if it writes none, its output must not become the reply.
            self._reply_file.touch()
            return redirected[1:]
        return words[1:]

    def _keep_reply_file(self) -> Path:
        """Copy the reply file into the records, without secrets, and return the copy."""
        kept = self._request.file(_REPLY_SUFFIX)
        uncut = uncut_file(self._reply_file)
        uncut.unlink(missing_ok=True)
        with Transcript(kept, None, self._secrets) as transcript, self._reply_file.open("rb") as file:
            transcript.readable.keep_whole_in(uncut)
            for block in iter(partial(file.read, 1 << 20), b""):
                transcript.feed(block)
        if transcript.readable.whole == uncut:
            # A reply that has a file of its own is kept whole.
            shutil.move(uncut, kept)
        return kept


def uncut_file(reply_file: Path) -> Path:
    """Return the temporary file for all output of a call whose log is cut, outside the call's own folder."""
    return reply_file.parent.with_suffix(".log")
