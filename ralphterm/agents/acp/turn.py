"""Follows an agent's work on a prompt: turns its updates into events, and answers its questions."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from ralphterm.agents.acp.message import Message
from ralphterm.agents.acp.options import ClientOptions
from ralphterm.agents.acp.tool_calls import ToolCall
from ralphterm.agents.event_stream import as_object, as_objects, as_text
from ralphterm.agents.read_rules import is_refusal


class Turn:
    """The message and the tool calls of one session, from its prompt on."""

    def __init__(self, session_id: str, options: ClientOptions, emit: Callable[..., None]) -> None:
        self._session_id, self._options, self._emit = session_id, options, emit
        self.message = Message()
        self._message_id: object = None
        self._unfinished_line = ""
        self._calls: defaultdict[tuple[str, str], ToolCall] = defaultdict(ToolCall)
        # The calls that were denied since the model last said anything.
        self.unanswered_denials: list[str] = []

    def read_update(self, parameters: dict[str, Any]) -> None:
        update = as_object(parameters.get("update"))
        meta = as_object(update.get("_meta"))
        if usage := as_object(meta.get("usage")):
            self._emit("request_usage", usage=usage)
        is_own = parameters.get("sessionId") == self._session_id and not meta.get("parentToolCallId")
        match update.get("sessionUpdate"):
            case "agent_message_chunk" if is_own:
                self._read_chunk(update)
            case "user_message_chunk" if is_own:
                # What came before it was history, which an agent may still be replaying.
                self._start_message()
            case "tool_call" | "tool_call_update":
                self._read_call(self._call(parameters, update, is_own), update, is_own)
            case "usage_update" if is_own and update.get("cost"):
                self._emit("cost", cost=update["cost"])

    def answer_permission(self, parameters: dict[str, Any]) -> dict[str, str]:
        """Return the outcome of a request for permission."""
        is_own = parameters.get("sessionId") == self._session_id
        call = self._call(parameters, as_object(parameters.get("toolCall")), is_own)
        answers = as_objects(parameters.get("options"))
        call.find_name([as_text(each.get("name")) for each in answers])
        self._show(call)
        offered = {as_text(each.get("kind")): each.get("optionId") for each in answers}
        # An agent saves "always" in the user's settings, so it is the last choice.
        chosen = offered.get("allow_once") or offered.get("allow_always")
        if not (chosen and call.is_allowed(self._options)):
            self.deny(call.description)
            chosen = offered.get("reject_once")
        return {"outcome": "selected", "optionId": chosen} if chosen else {"outcome": "cancelled"}

    def deny(self, description: str) -> None:
        self.unanswered_denials.append(description)
        self._emit("denied", call=description)

    def flush(self) -> None:
        """Print the rest of the message."""
        if self._unfinished_line:
            self._emit("text", text=self._unfinished_line)
        self._unfinished_line = ""

    def _start_message(self) -> None:
        self.flush()
        self.message = Message()

    def _read_chunk(self, update: dict[str, Any]) -> None:
        if not (chunk := as_text(as_object(update.get("content")).get("text"))):
            return
        message_id = update.get("messageId") or self._message_id
        text = self.message.end_line() if message_id != self._message_id else ""
        self._message_id = message_id
        text += self.message.add(chunk)
        if not self.message.is_empty:
            self.unanswered_denials.clear()
        # Only whole lines are printed, since a secret in pieces could not be redacted.
        lines, _, self._unfinished_line = (self._unfinished_line + text).rpartition("\n")
        if lines:
            self._emit("text", text=lines)

    def _call(self, parameters: dict[str, Any], fields: dict[str, Any], is_own: bool) -> ToolCall:
        """Return the call that these fields are about, with them added."""
        key = as_text(parameters.get("sessionId")), as_text(fields.get("toolCallId"))
        # Some models use an id again.
        is_again = fields.get("sessionUpdate") != "tool_call_update" and key in self._calls
        if is_again and self._calls[key].has_ended:
            del self._calls[key]
        if is_own and key not in self._calls:
            self._start_message()
        self._calls[key].update(fields)
        return self._calls[key]

    def _read_call(self, call: ToolCall, update: dict[str, Any], is_own: bool) -> None:
        # The input of a pending call may still be on its way.
        if update.get("status") in ("in_progress", "completed", "failed"):
            self._show(call)
        if update.get("status") in ("completed", "failed"):
            if call.may_be_subagent and is_own and not call.has_ended:
                # Qwen Code sends a subagent's words as its own.
                self._start_message()
            call.has_ended = True
            blocks = (as_object(each.get("content")) for each in as_objects(update.get("content")))
            text = "\n".join(as_text(block.get("text")) for block in blocks)
            self._emit("output", text=text)
            # Some agents give the error only in the raw output.
            is_refused = update["status"] == "failed" and is_refusal(f"{text} {update.get('rawOutput')}")
            for path in call.read_paths:
                self._emit("read", path=path, is_refused=is_refused)

    def _show(self, call: ToolCall) -> None:
        if not call.is_shown:
            call.is_shown = True
            self._emit("tool", call=call.description)
