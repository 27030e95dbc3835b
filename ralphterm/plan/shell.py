"""How a validation command is run: by bash, and so that any failing line fails it."""

import re
import shlex

from ralphterm.patterns import lazy_pattern
from ralphterm.plan.shell_checks import with_checks
from ralphterm.plan.shell_syntax import Parser, Statement
from ralphterm.plan.shell_words import UnreadableScript

# pipefail is for the pipes that get no check of their own: those in backquotes, `eval` and sourced files.
_BASH = ("bash", "-o", "pipefail")
_PROMPT = lazy_pattern(r"[ \t]*\$(?: +|$)")


def shell_arguments(command: str) -> list[str]:
    """A command that cannot be checked gives arguments that fail and say why."""
    script = re.sub(r"\r\n?", "\n", command)
    if "\0" in script:
        return _failing("The command has a NUL character.")
    try:
        script = _without_prompts(script)
        statements = Parser(script).script()
        if not statements:
            return _failing("The command is empty.")
        if not _is_simple(statements):
            script = with_checks(script, statements)
    except UnreadableScript as error:
        shown = script.split("\n")[error.line - 1].strip()[:200]
        return _failing(f"Line {error.line} is not complete bash syntax, so nothing was run: {shown}")
    except RecursionError:
        return _failing("The command is nested too deeply, so nothing was run.")
    # The whole script is parsed before its own `shopt` runs.
    options = ["-O", "extglob"] if "shopt -s extglob" in script else []
    return [*_BASH, *options, "-c", script]


def _failing(message: str) -> list[str]:
    return ["bash", "-c", f"printf '%s\\n' {shlex.quote(message)} >&2; exit 2"]


def _is_simple(statements: list[Statement]) -> bool:
    pipeline = statements[0].pipelines[0]
    command = pipeline.commands[0]
    single = len(statements) == len(statements[0].pipelines) == len(pipeline.commands) == 1
    return single and not (pipeline.negated or command.body or command.substitutions)


def _without_prompts(script: str) -> str:
    """In a console transcript, keep what was typed. Its output becomes blank lines, to keep the numbers."""
    lines = script.split("\n")
    if not any(map(_PROMPT.match, lines)):
        return script
    first = next(line for line in lines if line.strip() and not line.lstrip().startswith("#"))
    is_transcript = bool(_PROMPT.match(first))
    kept: list[str] = []
    unfinished: list[str] = []
    for line in lines:
        if unfinished:
            line = (
                re.sub(r"^>(?: |$)", "", line)
                if is_transcript and _is_second_prompt(unfinished, line)
                else line
            )
        elif prompt := _PROMPT.match(line):
            line = line[prompt.end() :]
        elif is_transcript:
            line = ""
        kept.append(line)
        unfinished = [] if _is_complete("\n".join([*unfinished, line])) else [*unfinished, line]
    return "\n".join(kept)


def _is_second_prompt(unfinished: list[str], line: str) -> bool:
    # After a backslash, `> out.txt` alone is a redirection.
    return not (unfinished[-1].endswith("\\") and re.fullmatch(r"> [\w/]*[./][\w./]+", line))


def _is_complete(text: str) -> bool:
    try:
        Parser(text).script()
    except UnreadableScript:
        return False
    return not text.endswith("\\")
