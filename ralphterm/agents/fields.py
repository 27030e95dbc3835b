"""Reads the fields of a CLI's events. They change with each release, so a wrong type reads as absent."""

import json
from typing import Any


def as_object(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def as_objects(value: object) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def as_text(value: object) -> str:
    return value if isinstance(value, str) else ""


def as_count(value: object) -> int | None:
    return value if type(value) is int and 0 <= value < 2**63 else None


def as_amount(value: object) -> float | None:
    # JSON parsers let NaN and Infinity through.
    return value if isinstance(value, float) and 0 <= value < float("inf") else as_count(value)


def total(*values: object) -> int | None:
    """The sum of those values that are counts, if any is."""
    counts = [count for value in values if (count := as_count(value)) is not None]
    return sum(counts) if counts else None


def parse_object(text: str | bytes) -> dict[str, Any] | None:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None
