"""Tells whether a command runs tests, by following it into Makefiles, package.json and shell scripts."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from ralphterm.git.objects import Objects

_TESTS = re.compile(
    r"(?<![a-z])(tests?|specs?|e2e|(py|vi|c|unit|doc|nex|go|run)tests?|gotestsum|jest|mocha|ava|tox|nox|rspec"
    r"|phpunit|playwright|cypress|karma|bats|prove)(?![a-z])"
    r"|\b(task|gradlew?|mvnw?) +(check|verify|ci|build)\b"
)
_IN_CONTAINER = re.compile(r"\b(docker|podman|kubectl|nerdctl|devcontainer|ddev|compose)\b.*\bexec\b")
_CONTAINER_TOOL = re.compile(r"(sudo +)?(\S*/)?(docker|podman|nerdctl)(-compose)?\s")
_IN_BROWSER = re.compile(r"\b(playwright|cypress)\b")
_WRAPPER = re.compile(
    r"[\s@+!({-]+|\w+=\S*(\s+|$)|(if|then|elif|else|do|while|until|time|env|exec|command|npx|bunx|uvx)(\s+|$)"
    r"|(uv|poetry|pdm|pipenv) run\s+|(pnpm|bundle) exec\s+|python[\d.]* -m\s+"
)
_LINTER = re.compile(
    r"(\S*/)?(ruff|mypy|pyright|flake8|black|isort|biome|prettier|tsc|gofmt|xo|standard|[\w-]*lint[\w-]*"
    r"|shellcheck|vale|lychee|codespell|cspell|go vet|cargo (fmt|clippy|check))(\s|$)"
)
# The shell's own words, and programs that run none of the project's code.
_ONLY_READS = re.compile(
    r"(\S*/)?(test|\[\[?|true|false|:|set|cd|exit|export|for|fi|done|esac|[)}]|echo|printf|grep|rg|cat|ls|wc|cmp|diff"
    rf"|find|head|tail|sed|awk|sort|git)(\s|$)|xargs\s*(>|$)|{_LINTER.pattern}"
)
# Nor do these, but a test may need what they do.
_PREPARES = re.compile(
    r"(cp|mv|rm|ln|mkdir|touch|chmod|tar|rsync|tee|sleep|trap)(\s|$)"
    r"|(npm|pnpm|yarn|bun|pip3?|uv|uv pip|poetry|bundle|playwright) (install|ci|sync)\b"
    r"|(docker[ -])?compose (up|down|build)\b|.*\bexec\b.*\s(pg_isready|psql|mysql\w*|redis-cli|mongosh)\b"
)
# Where a project happens to lie says nothing of its commands.
_FOLDERS_ABOVE = re.compile(r"(?<![\w.])/[^\s\"']*/")
_COMMAND = re.compile(r"""((?:'[^'\n]*'|"[^"\n]*"|\\.|[<>]&|\$\([\w]+\)|\$(?!\()|[^;&|\n`$])+)""")
# What follows a command whose failure the shell passes over, such as `|| true`.
_IGNORES_FAILURE = re.compile(
    r"[^;\n]{0,500}\|\|\s*(true|:|exit 0|echo\b[^;&|\n]*)[ \t]*($|[;)\n])|;\s*(true|exit 0)\s*$"
)
_DEEPEST = 8
_LONGEST_SCRIPT = 50_000


class Purpose(NamedTuple):
    """What a validation command does, as far as its text and its scripts tell."""

    command: str
    runs_tests: bool
    # Whether its tests run in a container or against a server, which may have other code.
    reaches_out: bool
    uses_containers: bool
    only_reads: bool
    has_linter: bool
    # Whether it passes over a failure of its tests.
    ignores_failure: bool
    # The files through which it starts the tests.
    scripts: frozenset[str]
    # The scripts that it calls itself, and all the commands that it ends up running.
    entry_scripts: frozenset[str]
    steps: tuple[str, ...]


class Call(NamedTuple):
    """A command that cannot be followed further, with where and how it is started."""

    text: str
    # The commands that led to it, and the scripts that they named.
    callers: tuple[str, ...] = ()
    scripts: tuple[str, ...] = ()
    is_failure_ignored: bool = False
    folder: str = ""
    # What stands before it, such as `npx` or `poetry run`.
    wrappers: str = ""


def purpose_of(command: str, objects: Objects, tree: str, cwd: str) -> Purpose:
    """Return what the command does when it is run in the folder `cwd` of the tree."""
    steps = calls_of(command, objects, tree, cwd)
    acting = [step for step in steps if not _ONLY_READS.match(step.text)]
    running = [step for step in acting if not _PREPARES.match(step.text)]
    tests = [step for step in running if any(map(_names_tests, (*step.callers, step.text)))]
    in_container = [step for step in running if _IN_CONTAINER.search(step.text)]
    reaches_out = any(step in in_container or _IN_BROWSER.search(step.text) for step in tests)
    # A script that the tests start may be the very code that they test.
    starters = [step for step in running if _names_tests(step.text) or step in in_container]
    scripts = {path for step in starters for path in step.scripts}
    scripts |= {path for step in acting for path in step.scripts[:1]}
    has_linter = any(_LINTER.match(step.text) for step in steps)
    runs_tests = bool(tests or in_container)
    entry_scripts = frozenset(path for step in steps for path in step.scripts[:1])
    uses_containers = any(_CONTAINER_TOOL.match(step.text) for step in acting)
    texts = tuple(step.text for step in steps)
    return Purpose(
        command,
        runs_tests,
        reaches_out,
        uses_containers,
        not acting,
        has_linter,
        any(step.is_failure_ignored for step in tests or in_container),
        frozenset(scripts),
        entry_scripts,
        texts,
    )


def calls_of(command: str, objects: Objects, tree: str, cwd: str) -> list[Call]:
    """Return what the command ends up running when it is run in the folder `cwd` of the tree."""
    return list(_Reader(objects, tree).steps(Call(command), cwd))


def _names_tests(command: str) -> bool:
    return bool(_TESTS.search(_FOLDERS_ABOVE.sub("", command)))


class _Reader:
    """Follows a command into the files of a tree."""

    def __init__(self, objects: Objects, tree: str) -> None:
        self._objects = objects
        self._tree = tree
        self._followed: set[tuple[str, str]] = set()

    def steps(self, whole: Call, folder: str) -> Iterator[Call]:
        """Yield the commands that `whole` ends up running."""
        for text, own_wrappers, is_ignored in _simple_commands(whole.text):
            wrappers = whole.wrappers + own_wrappers
            is_ignored |= whole.is_failure_ignored
            words = [word.strip("\"'()") for word in text.split()]
            if words[0] == "cd" and len(words) == 2:
                folder = os.path.normpath(f"{folder}/{words[1]}")
            found = self._body(words, folder) if len(whole.callers) < _DEEPEST else None
            if not found:
                yield whole._replace(
                    text=text, is_failure_ignored=is_ignored, folder=folder, wrappers=wrappers
                )
                continue
            body, script = found
            if (body, folder) not in self._followed:
                self._followed.add((body, folder))
                scripts = (*whole.scripts, script) if script else whole.scripts
                inner = Call(body, (*whole.callers, text), scripts, is_ignored, wrappers=wrappers)
                yield from self.steps(inner, folder)

    def _body(self, words: list[str], folder: str) -> tuple[str, str | None] | None:
        """Return the commands that this one runs, and their file if that is a script."""
        program = words[0]
        names = [word for word in words[1:] if re.match(r"[^-<>\d][^=]*$", word)]
        if program in ("make", "just"):
            files = ("GNUmakefile", "makefile", "Makefile") if program == "make" else ("justfile", "Justfile")
            rules = next(filter(None, (self._read(f"{folder}/{name}") for name in files)), "")
            is_elsewhere = any(re.match(r"-[Cf]|--(dir|file|justfile)", word) for word in words)
            body = None if is_elsewhere else _recipes(program, rules, names)
            return (body, None) if body else None
        if program in ("npm", "pnpm", "yarn"):
            is_elsewhere = any(
                re.match(r"-[rwCF]|--(work|rec|filter|prefix|dir|cwd)", word) for word in words
            )
            body = None if is_elsewhere else _package_script(self._read(f"{folder}/package.json"), names)
            return (body, None) if body else None
        is_argument = re.fullmatch(r"(ba|z|da)?sh|\.|source|python[\d.]*|node", program) and names
        if not (is_argument or "/" in program):
            return None
        path = os.path.normpath(f"{folder}/{names[0] if is_argument else program}")
        if not (text := self._read(path)):
            return None
        if path.endswith((".sh", ".bash")) or re.match(r"#!.*\b(ba|z|da)?sh\b", text):
            # The wrappers of Gradle and Maven say less than their arguments do.
            return None if path.endswith(("gradlew", "mvnw")) else (text, path)
        # In another language, only a line that enters a container can be told.
        lines = [
            re.sub(r"[^\w./-]+", " ", found[0]) for found in re.finditer(f"{_IN_CONTAINER.pattern}.*", text)
        ]
        return ("\n".join(lines), path) if lines else None

    def _read(self, path: str) -> str:
        entry = self._objects.lookup(self._tree, os.path.normpath(path))
        return self._objects.content(entry)[:_LONGEST_SCRIPT].decode(errors="replace")


def _simple_commands(script: str) -> Iterator[tuple[str, str, bool]]:
    """Yield a script's commands, without comments, assignments and wrappers such as `env`.

    Each comes with its wrappers, and whether its failure is ignored, by what follows it or by make's `-`.
    """
    script = re.sub(r"(?m)(^|\s)#.*", "", script.replace("\\\n", " "))
    for command in _COMMAND.finditer(script):
        text = command[0].removeprefix("(")
        is_ignored = bool(re.match(r"\s*@?-", text) or _IGNORES_FAILURE.match(script, command.end()))
        while found := _WRAPPER.match(text):
            text = text[found.end() :]
        if text.strip():
            yield text.strip(), command[0].removesuffix(text), is_ignored


def _recipes(program: str, file: str, targets: list[str]) -> str | None:
    """Return the targets' recipes, with a call for each one that they need. None if a target is unknown."""
    text = file.replace("\\\n", " ")
    values = dict(re.findall(r"(?m)^(\w+) *[:?]?= *(.*)", text)) | {"MAKE": "make"}
    for _ in range(2):
        text = re.sub(r"\$[({](\w+)[)}]", lambda found: values.get(found[1], found[0]), text)
    rules: dict[str, list[tuple[str, str]]] = {}
    for names, needs, recipe in re.findall(r"(?m)^(\w[^:=#\n]*)::?(?![:=])(.*)((?:\n+[\t ].*)*)", text):
        for name in names.split():
            rules.setdefault(name, []).append((needs, recipe))
    default = re.findall(r"(?m)^\.DEFAULT_GOAL *:?= *(\S+)", text) or list(rules)[:1]
    if not all(target in rules for target in targets):
        return None
    lines = []
    for needs, recipe in (rule for target in targets or default for rule in rules.get(target, ())):
        earlier, _, inline = needs.partition("#")[0].partition(";")
        lines += [*(f"{program} {name}" for name in earlier.split() if name in rules), inline, recipe]
    return "\n".join(lines)


def _package_script(manifest: str, names: list[str]) -> str | None:
    """Return the script of package.json that the arguments name, with its `pre` and `post` scripts."""
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        scripts = json.loads(manifest)["scripts"]
        name = names[1] if names[0] in ("run", "run-script") else names[0]
        return "\n".join((scripts.get(f"pre{name}", ""), scripts[name], scripts.get(f"post{name}", "")))
    return None
