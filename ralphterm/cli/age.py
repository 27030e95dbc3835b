"""The value of --older-than."""

from ralphterm.errors import Refusal


def seconds_of(older_than: str) -> float:
    from ralphterm.config.settings import seconds

    try:
        return seconds(older_than)
    except ValueError as advice:
        raise Refusal(f"--older-than cannot be {older_than!r}.", f"{str(advice).capitalize()}.") from None
