"""Keeps the value of a secret out of a task's work."""

import os

from ralphterm.run.attempt import Attempt
from ralphterm.text import listing
from ralphterm.threads import blocking
from ralphterm.workspace.failures import GateFailed


async def require_no_new_secret(attempt: Attempt) -> None:
    """Fail the gate if the work adds the value of a secret to a file or a file's name."""
    if attempt.run.secrets and (leaks := await blocking(_leaks, attempt)):
        raise GateFailed(
            f"the attempt wrote a secret into a file: {listing(leaks)}",
            "Take the value out, and have the code read it from the environment.",
            remedy="If that value is only an example, first commit a file that has it, such as .env.example.",
        )


def _leaks(attempt: Attempt) -> list[str]:
    secrets, target = attempt.run.secrets, attempt.target
    leaks = []
    moved = {old.oid for old, new in attempt.changes.values() if old and not new}
    for path, (old, new) in attempt.changes.items():
        if not new:
            continue
        names = set() if old else set(secrets.counts(os.fsencode(path)))
        if new.oid not in moved:
            content = target.objects.content(new)
            # Git LFS keeps a pointer in the blob, and pushes the content beside it.
            if content.startswith(b"version https://git-lfs"):
                content = target.git.raw("cat-file", "--filters", f"--path={path}", new.oid)
            if found := secrets.counts(content):
                earlier = secrets.counts(target.objects.content(old))
                names |= {name for name, count in found.items() if count > earlier.get(name, 0)}
        leaks += [f"${name} in {path}" for name in names]
    return leaks
