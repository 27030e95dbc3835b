"""Joins one plan's state from two clones. Each part comes from the side that changed it last."""

from typing import Any

from ralphterm.model import Model
from ralphterm.plan.wording import follow_lines

_BOOKKEEPING = {"version", "key", "plan", "changed_at", "stamps", "launches"}
# One decision: to reject a draft changes only its rounds, and still outranks an older approval.
_STANDING = {"approval", "is_draft", "was_cancelled", "planners_wording", "versions", "exchange"}


def parts_of(state: Model) -> dict[str, Any]:
    """Its fields, with each sign-off and each comment as a part of its own."""
    parts = state.model_dump(exclude=_BOOKKEEPING)
    parts |= {f"sign_offs/{key}": each for key, each in parts.pop("sign_offs").items()}
    return parts | {f"comments/{each['id']}": each for each in parts.pop("comments")}


def changed_parts(old: dict[str, Any], new: dict[str, Any]) -> set[str]:
    changed = {name for name in old.keys() | new.keys() if old.get(name) != new.get(name)}
    return changed | _STANDING if changed & _STANDING else changed


def reconciled(sides: list[tuple[dict[str, Any], dict[str, float]]]) -> dict[str, Any]:
    """The fields, from each side's parts and their stamps. In a tie, the first side holds."""

    def latest(name: str) -> tuple[dict[str, Any], dict[str, float]]:
        return max(sides, key=lambda side: side[1].get(name, 0))

    text = latest("commented_text")[0]["commented_text"]
    fields: dict[str, Any] = {"sign_offs": {}, "comments": []}
    for name in dict.fromkeys(name for parts, _ in sides for name in parts):
        parts, (field, _, key) = latest(name)[0], name.partition("/")
        if name not in parts:
            continue
        if field == "comments":
            text = text or parts["commented_text"]
            line = follow_lines(parts["commented_text"], text).get(parts[name]["line"], 1)
            fields[field].append(parts[name] | {"line": line})
        elif key:
            fields[field][key] = parts[name]
        else:
            fields[field] = parts[name]
    stamps = {name: latest(name)[1][name] for _, own in sides for name in own}
    return fields | {"commented_text": text, "stamps": stamps}
