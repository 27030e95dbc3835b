"""Fits evidence into a prompt. What is cut stays readable in a named file."""

from pathlib import Path

from ralphterm.text import excerpt
from ralphterm.vcs.patches import without_binary_data

LONGEST_DIFF, LONGEST_LOG = 120_000, 20_000


def readable(patch: bytes, overflow: Path, limit: int) -> str:
    patch = without_binary_data(patch)
    if len(patch) <= limit:
        return patch.decode(errors="replace")
    overflow.write_bytes(patch)
    return excerpt(overflow, limit, head_share=0.8)


def quoted_log(path: str | None) -> str:
    return excerpt(Path(path), LONGEST_LOG) if path and Path(path).exists() else "[The record is gone.]"
