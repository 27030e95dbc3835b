"""Keeps unfinished work, which no gate has accepted, from the checks and judges of other work."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from ralphterm.engine.custody import unfinished
from ralphterm.engine.custody.site import Site
from ralphterm.threads import blocking


@asynccontextmanager
async def others_set_aside(site: Site, own: str, no_commit: bool) -> AsyncIterator[None]:
    """`own` is the plan or label whose work may stay."""
    others = [work for work in site.store.unfinished() if work.plan != own]
    parked = await blocking(unfinished.set_aside, site, others, no_commit)
    try:
        yield
    finally:
        await blocking(unfinished.give_back, site, parked, no_commit)
