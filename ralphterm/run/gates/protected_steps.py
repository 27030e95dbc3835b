"""Finds the steps that ask for a change to a file that no agent may change."""

import re
import shlex
from collections.abc import Mapping

from ralphterm.git.objects import prefixes
from ralphterm.plan.manual_steps import steps_that_mention
from ralphterm.run.attempt import Attempt
from ralphterm.workspace.copies.recipe import ForbiddenPaths

# Where a name ends: `a.sh` is not named by `a.sh.bak` or `a.sh/b`, but it is by a sentence that ends in it.
_END = r"(?![\w/-]|\.\w)"
# Not any "hook", which may be React's or a webhook.
_GIT_HOOK = (
    r"(?i:husky|(?:git|(?:pre|post)-?(?:commit|push|merge|checkout|rebase|rewrite)"
    r"|(?:prepare-)?commit(?:-msg| message)?)[`*]*[ -]?hooks?|before (?:each|every) (?:commit|push))"
)


def protected_steps(attempt: Attempt) -> dict[str, dict[str, str]]:
    """Return the open steps that name a file whose change was left out of the work.

    Each comes with those files, and the restore points that have them as the implementer left them.
    """
    rules = attempt.run.copies.recipe.rules
    steps: dict[str, dict[str, str]] = {}
    if attempt.run.source.kind == "plan":
        for path, point in attempt.work.refused_edits.items():
            for step in steps_that_mention(attempt.task, _names_of(path, rules, _is_hook(attempt, path))):
                steps.setdefault(step, {})[path] = point
    return steps


def leaves_every_step(attempt: Attempt) -> bool:
    """Return whether all of the task's open steps are such steps, so that none will be ticked."""
    steps = protected_steps(attempt)
    return bool(steps) and all(step.done or step.text in steps for step in attempt.task.steps)


def restore_command(points: Mapping[str, str]) -> str:
    """Return the command that takes each file from its restore point, in any folder of the checkout."""
    by_point: dict[str, list[str]] = {}
    for path, point in sorted(points.items()):
        is_glob = any(sign in path for sign in "*?[\\")
        by_point.setdefault(point, []).append(f":(top,literal){path}" if is_glob else f":/{path}")
    return " && ".join(
        shlex.join(["git", "restore", f"--source={point}", "--", *paths]) for point, paths in by_point.items()
    )


def _is_hook(attempt: Attempt, path: str) -> bool:
    """Return whether the file is in a folder of git hooks, or is a script that a hook links to."""
    target = attempt.target
    places = {target.inside(place) or target.caller.inside(place) for place in target.hooks.places()}
    return not places.isdisjoint(prefixes(path))


def _names_of(path: str, rules: ForbiddenPaths, is_hook: bool) -> re.Pattern[str]:
    """Return a pattern for the file's path, an end of that such as its name, or its protected folder.

    Any words for a git hook also name a hook's file.
    """
    parts = path.split("/")
    names = [re.escape(path), _GIT_HOOK] if is_hook else [re.escape(path)]
    names += [r"(?<!\w/)" + re.escape("/".join(parts[start:])) for start in range(1, len(parts))]
    for folder in prefixes(path)[:-1]:
        if rules.forbids(f"{folder}/*"):
            # Without its slash, a folder such as `tests` is an ordinary word.
            names.append(re.escape(folder) + ("/" if folder.isalpha() else "/?"))
    return re.compile(rf"(?<![\w.-])(?:{'|'.join(names)}){_END}")
