"""Options that a later command goes on with. One that holds a secret is kept by name alone."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from ralphterm.config.load import ALTERNATIVES
from ralphterm.errors import Refusal
from ralphterm.secrets import Secrets

_FOR_ONE_RUN = ("note", "json", "verify_only", "dry_run")


def flag_of(key: str) -> str:
    return f"--{key.replace('_', '-')}"


def given_of(options: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in options.items() if value not in (None, [])}


def on_top(kept: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    given = given_of(given)
    replaced = _answered_by(given.keys())
    return {key: value for key, value in kept.items() if key not in replaced} | given


def still_lacking(withheld: Iterable[str], given: Mapping[str, Any]) -> list[str]:
    answered = _answered_by(given_of(given).keys())
    return [key for key in withheld if key not in answered]


def require_given(withheld: Iterable[str], given: Mapping[str, Any], why: str) -> None:
    """Going on without a reviewer or a validation command would pass work that it should not."""
    if lacking := still_lacking(withheld, given):
        raise Refusal(
            f"{', '.join(map(flag_of, lacking))} {why}.", f"Give {'them' if lacking[1:] else 'it'} again."
        )


def to_keep(options: Mapping[str, Any], secrets: Secrets) -> tuple[dict[str, Any], list[str]]:
    """Those that may be stored, and the names of those that may not."""
    lasting = {key: value for key, value in given_of(options).items() if key not in _FOR_ONE_RUN}
    withheld = [
        key
        for key, value in lasting.items()
        if any(
            secrets.redact(text) != text for text in map(str, value if isinstance(value, list) else [value])
        )
    ]
    return {key: value for key, value in lasting.items() if key not in withheld}, withheld


def _answered_by(keys: Collection[str]) -> set[str]:
    return {*keys, *(key for group in ALTERNATIVES if group & set(keys) for key in group)}
