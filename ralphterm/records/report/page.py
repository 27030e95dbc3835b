"""Renders the page in pieces, so that only one task's excerpts are in memory at a time."""

import base64
import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

from ralphterm.records.report.account import Account
from ralphterm.records.report.header import criteria, header
from ralphterm.records.report.markup import html, tag
from ralphterm.records.report.spending import spending
from ralphterm.records.report.tasks import TaskCards
from ralphterm.records.report.timeline import timeline
from ralphterm.text import one_line
from ralphterm.words import spoken


def render_page(account: Account) -> Iterator[bytes]:
    summary, cards = account.summary, TaskCards(account)
    yield b'<!doctype html>\n<html lang="en">\n' + html(_head(account))
    yield b"<body>\n" + html(header(account, cards.limit)) + b"<main>\n"
    if summary.criteria:
        yield from _section("criteria", "Acceptance criteria", criteria(summary))
    if account.history.attempts:
        yield from _section("timeline", "Timeline", timeline(account))
    yield from _section("tasks", "Tasks", cards)
    if summary.roles:
        yield from _section("usage", "Tokens, cost and time", spending(account))
    yield b"</main>\n</body>\n</html>\n"


def _head(account: Account) -> Element:
    style = Path(__file__).with_name("page.css").read_text(encoding="utf-8")
    style_hash = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'sha256-{style_hash}'; base-uri 'none'; form-action 'none'"
    return tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="generator", content="ralphterm"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", name="color-scheme", content="light dark"),
        tag("title", f"{one_line(spoken(account.summary.plan))}: {account.state}"),
        tag("style", style),
    )


def _section(anchor: str, title: str, parts: Iterable[Element]) -> Iterator[bytes]:
    yield f'<section id="{anchor}">\n'.encode() + html(tag("h2", title))
    yield from map(html, parts)
    yield b"</section>\n"
