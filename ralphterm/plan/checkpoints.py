"""Which tasks are too consequential to start unasked."""

import re

from ralphterm.patterns import lazy_pattern
from ralphterm.plan.labels import read_label, undecorated

_RISKY = lazy_pattern(r"(?:delete|drop|deploy|push|reset)(?![./(_-]?[^\W_])|force[- ]\w", re.I)
_ANYWHERE = lazy_pattern(r"delete|drop|deploy|push|reset|force", re.I)
# Tags such as [US1], and labels such as "Cleanup:" or "Optional step:".
_LABEL = lazy_pattern(
    r"(?:\[[^\]]{0,30}\]|\([^)]{0,30}\)|[^\s:`]{1,30}(?: [^\s:`]{1,30})?:(?=[\s*_]))[\s*_]*"
)


def leads_with_risky_verb(text: str) -> bool:
    """The leading verb is delete, drop, deploy, push, reset or force-anything."""
    if not _ANYWHERE.search(text):
        return False
    text = read_label(text[:300]).title
    for _ in range(4):
        label = _LABEL.match(text)
        if _RISKY.match(undecorated(text)):
            return True
        if not label:
            break
        text = read_label(text[label.end() :]).title
    return False
