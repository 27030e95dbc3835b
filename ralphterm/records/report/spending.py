"""The table of what each role spent on each task."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from ralphterm.records.report.account import Account
from ralphterm.records.report.markup import dollars, number, tag
from ralphterm.records.summary import RoleSummary
from ralphterm.text import duration, one_line


def spending(account: Account) -> Iterator[Element]:
    table = tag(
        "table",
        tag("thead", _row("Task", "Role", "Cost", "Time", "Calls", "Tokens in", "Tokens out")),
        tag("tbody", (_rows(one_line(task.id, 40), task.roles) for task in account.entries)),
        tag("tfoot", _rows("All", account.summary.roles)),
    )
    yield tag("div.scrolls", table)
    yield tag(
        "p.quiet", "A dash is a figure that the agent did not report. Sums hold only what was reported."
    )


def _rows(task: str, roles: dict[str, RoleSummary]) -> Iterator[Element]:
    for role, total in roles.items():
        usage = total.usage
        tokens = number(usage.input_tokens), number(usage.output_tokens)
        yield _row(task, role, dollars(usage.cost_usd), duration(total.duration_s), str(total.calls), *tokens)


def _row(task: str, role: str, *figures: str) -> Element:
    return tag("tr", tag("th", task), tag("th", role), (tag("td", figure) for figure in figures))
