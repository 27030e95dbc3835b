"""The copy of a plan that mistune reads: each line's structure, with its number in place of its text.

mistune reports no line numbers, so we read them from the tags that surface. And since it never sees the
text, no text can send it down a slow path.
"""

from ralphterm.patterns import lazy_pattern
from ralphterm.plan.fences import FENCE, Fences, missing_margins
from ralphterm.plan.labels import read_label
from ralphterm.plan.outline import is_added_step
from ralphterm.plan.source import HEADING, Source

TAG = lazy_pattern(r"L([0-9]+)")

_MAX_WIDTH = 600
_RULE = lazy_pattern(r"[-_* \t]*|=+|`{3,}|~{3,}")
_HTML_START = lazy_pattern(r"<!--|</?[a-z][a-z0-9-]{0,30}(?=[ \t>]|/>|$)")
_HTML_END = lazy_pattern(r"-->|</(?:pre|script|style|textarea)>")
_OPAQUE_HTML = lazy_pattern(r"<!--|-->|</?(?:pre|script|style|textarea)\b")
_YAML_KEY = lazy_pattern(r"[\w-]+:(?:\s|$)")


def skeleton(source: Source, fences: Fences, bold_headings: bool) -> str:
    start = front_matter_end(source) + 1
    lines = [""] * (start - 1)
    fenced = fences.lines() if fences.balanced else set()
    margins = missing_margins(source, fences)
    for line in range(start, source.last + 1):
        prefix = margins.get(line, source.prefixes[line])[:_MAX_WIDTH]
        if line in fences.inner:
            lines.append(f"{prefix}L{line}")
        elif line < source.last and HEADING.match(source.bodies[line + 1]) and _is_plain_html(source, line):
            # `</details>` would take the heading below it for more HTML.
            lines.append("")
        elif bold_headings and is_bold_heading(source, line):
            lines.append(f"###### L{line}")
        # An added step would take the lines below it for its own, and change how they are read.
        elif line in fenced or not (is_added_step(source, line) and _may_end_heading(source, line - 1)):
            lines.append(prefix + _structure(source.bodies[line], f"L{line}"))
    return "\n".join(lines) + "\n"


def front_matter_end(source: Source) -> int:
    if source.last > 2 and source.lines[1].rstrip() == "---" and _YAML_KEY.match(source.lines[2]):
        for line in range(3, source.last + 1):
            if source.lines[line].rstrip() in ("---", "..."):
                return line
            if source.has_box(line) or source.lines[line].startswith("##"):
                break
    return 0


def is_bold_heading(source: Source, line: int) -> bool:
    """A line such as `**Phase 1: Setup**`."""
    text = source.lines[line]
    bold = text.startswith("**") and text.rstrip(": \t").endswith("**")
    return bold and read_label(text).kind in ("task", "phase")


def _is_plain_html(source: Source, line: int) -> bool:
    text = source.lines[line].strip().lower()
    return bool(_HTML_START.match(text)) and not _OPAQUE_HTML.search(text)


def _may_end_heading(source: Source, line: int) -> bool:
    underline = set(source.lines[line].strip()) in ({"="}, {"-"})
    return underline or bool(HEADING.match(source.bodies[line])) or is_bold_heading(source, line)


def _structure(body: str, tag: str) -> str:
    if _RULE.fullmatch(body):
        return body[:_MAX_WIDTH]
    if ">" in body:
        tag += "".join(sorted(set(_HTML_END.findall(body.lower()))))
    if body[0] == "#" and (found := HEADING.match(body)):
        return f"{found[0]} {tag}"
    if body[0] in "`~" and (found := FENCE.match(body, endpos=_MAX_WIDTH)):
        return found[0] + tag
    if body[0] == "<" and (found := _HTML_START.match(body.lower())):
        if found[0] == "<!--":
            return f"<!-- {tag}"
        alone = body.find(">") == len(body) - 1
        return f"{found[0]}>" if alone else f"{found[0]}> {tag}"
    return tag
