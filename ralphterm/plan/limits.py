"""How large a plan may be. Real plans stay far below all of these."""

from ralphterm.errors import Refusal

MAX_BYTES = 5_000_000
MAX_LINES = 200_000
MAX_BOXES = 50_000
MAX_HEADINGS = 20_000
MAX_TASKS = 5_000
MAX_DEPENDENCIES = 250_000
MAX_LEVELS = 50

SPLIT_IT = "Split it into smaller plans."


def check_size(size: int, name: str) -> None:
    if size > MAX_BYTES:
        raise Refusal(f"Cannot read {name}: it is larger than {MAX_BYTES // 1_000_000} MB.", SPLIT_IT)


def check_count(count: int, limit: int, things: str, name: str) -> None:
    if count > limit:
        raise Refusal(f"Cannot read {name}: it has {count:,} {things}, and the limit is {limit:,}.", SPLIT_IT)


def too_deep(line: int, name: str) -> Refusal:
    return Refusal(
        f"Line {line} of {name} is nested more than {MAX_LEVELS} levels deep.", "Flatten the list or quote."
    )
