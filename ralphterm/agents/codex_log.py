"""Codex's session log, the only place that shows a command which its sandbox refused at once."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ralphterm.agents.fields import as_object, as_text, parse_object


def commands_without_an_event(codex_home: Path, thread_id: str) -> Iterator[tuple[str, str]]:
    """Each with its output."""
    commands: dict[str, str] = {}
    for log in codex_home.glob(f"sessions/*/*/*/rollout-*-{thread_id}.jsonl"):
        with suppress(OSError), log.open("rb") as lines:
            for line in lines:
                match as_object(parse_object(line)).get("payload"):
                    case {"type": "function_call", "call_id": str(call), "arguments": str(arguments)}:
                        commands[call] = as_text(as_object(parse_object(arguments)).get("cmd"))
                    case {"type": "item_completed", "item": {"id": str(call)}}:
                        commands.pop(call, None)
                    case {"type": "function_call_output", "call_id": str(call), "output": str(output)}:
                        if command := commands.pop(call, None):
                            yield command, output
