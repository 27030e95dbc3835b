"""Feeds an adapter without running its CLI."""

from pathlib import Path

from ralphterm.agents.adapter import AgentInvocation

ROOT = Path("/repository")
INVOCATION = AgentInvocation(True, None, ROOT, ROOT, ROOT / ".git/attachments", ROOT / ".git/reply")
WRONG_VALUES = [None, True, -1, 10**400, float("inf"), "", "text", [], [None], {}, {"type": []}]


def read(adapter_class, events):
    """Feed events to an adapter, and return its report and transcript lines.

    A string stands for a line that is not JSON.
    """
    adapter = adapter_class(INVOCATION)
    transcript = []
    for event in events:
        if isinstance(event, str):
            adapter.read_text(event)
        else:
            transcript += adapter.read_event(event).splitlines()
    return adapter.report, transcript


def damaged(events):
    """Return each event with each of its fields, at any depth, in turn missing or of a wrong type."""
    return [variant for event in events for variant in _variants(event)]


def _variants(value):
    if isinstance(value, dict):
        for key, child in value.items():
            yield {other: value[other] for other in value if other != key}
            yield from ({**value, key: wrong} for wrong in [*WRONG_VALUES, *_variants(child)])
    elif isinstance(value, list):
        for child in value:
            yield from ([wrong] for wrong in [*WRONG_VALUES, *_variants(child)])
