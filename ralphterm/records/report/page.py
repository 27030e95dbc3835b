"""Renders the page in pieces, so that only one file's excerpt is in memory at a time."""

import base64
import hashlib
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import jinja2
from markupsafe import Markup

from ralphterm.records.history import both_ends
from ralphterm.records.report.account import Account
from ralphterm.records.report.exhibits import exhibits_of, fair_limit
from ralphterm.records.summary_markdown import speculated
from ralphterm.text import counted, duration, listing, one_line, plain, printable

_HERE = Path(__file__).parent


def render_page(account: Account) -> Iterator[bytes]:
    summary, attempts = account.summary, account.history.attempts
    exhibits = {
        (task_id, attempt.number): exhibits_of(account.folder, task_id, attempt.number)
        for task_id in attempts
        for attempt in attempts[task_id]
    }
    sizes = [exhibit.size for found in exhibits.values() for exhibit in found]
    sizes += [len(span.detail) for tried in attempts.values() for attempt in tried for span in attempt.spans]
    style = (_HERE / "page.css").read_text(encoding="utf-8")
    pieces = _template().generate(
        account=account,
        summary=summary,
        attempts=attempts,
        exhibits=exhibits,
        limit=fair_limit(sizes),
        tally=Counter(map(account.status_of, summary.tasks)),
        speculation=speculated(summary),
        percent=lambda seconds: f"{100 * seconds / (summary.duration_s or 1):.3f}%",
        style=Markup(style),
        style_hash=base64.b64encode(hashlib.sha256(style.encode()).digest()).decode(),
    )
    return (piece.encode() for piece in pieces)


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        # Escaping leaves characters that turn text around or cannot be encoded.
        finalize=lambda value: plain(value) if type(value) is str else value,
    )
    environment.filters |= {
        "both_ends": both_ends,
        "counted": counted,
        "duration": duration,
        "listing": listing,
        "one_line": one_line,
        "printable": printable,
        "utc": lambda at: time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(at)),
        "number": lambda figure: "—" if figure is None else f"{figure:,}",
        "dollars": lambda cost: "—" if cost is None else f"${cost:,.{4 if 0 < cost < 0.01 else 2}f}",
    }
    return environment.get_template("page.html")
