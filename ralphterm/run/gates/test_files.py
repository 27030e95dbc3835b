"""Tells a change's tests and their config from its source code, and builds the trees that mix old and new."""

import io
import json
import re
import tokenize
from collections.abc import Sequence
from functools import cached_property, partial

from ralphterm.git.objects import Entry, Objects
from ralphterm.run.gates.test_commands import purpose_of
from ralphterm.workspace.copies.recipe import spec_of
from ralphterm.workspace.packages.installs import manifest_changes
from ralphterm.workspace.packages.manifests import Tree, name_of

TEST_FILE = re.compile(
    r"(^|/)(tests?|specs?|__(tests?|snapshots|mocks)__|testdata|e2e|cypress|\w+[._-][Tt]ests|Tests)/"
    r"|(^|/)src/\w+Test/|(^|[/_.-])(tests?|spec)[_.-][^/]*$|\.(cy\.[jt]sx?|snap|feature)$"
    r"|[a-z](Tests?|TestCase)\.\w+$|[a-z](IT\.(java|kt)|Spec\.(groovy|kt|scala))$"
)
SOURCE_FILE = re.compile(
    r"\.(py|[cm]?[jt]sx?|vue|svelte|astro|html|go|rs|rb|php|java|kt|scala|cs|fs|swift|dart|exs?|erl|clj|hs|ml"
    r"|zig|nim|jl|[rR]|[ch](pp)?|cc|cxx|mm?|lua|p[lm]|sol|(ba)?sh)$"
)
# A document is a test only in a folder of tests, and `specs/` often holds nothing else.
_DOCUMENT = re.compile(r"^(?!(.*/)?(tests?|testdata|__\w+__)/).*\.(mdx?|markdown|rst|adoc)$|^\.github/")
# These are neither tests nor the code under test.
_NOT_SOURCE = re.compile(
    r"^(docs?|examples?|bench(es|marks?)?)/|(^|/)(\.[^/]+|[^/]+\.config\.\w+|setup\.py)(/|$)|\.d\.[cm]?ts$"
)
# A line or a block that is only a comment. One without a space after the slashes may be a directive.
_SLASH_COMMENT = re.compile(r"^[ \t]*(//( .*)?|/\*((?!\*/)[\s\S])*\*/[ \t]*)?(\n|\Z)", re.M)
_HAS_SLASH_COMMENTS = re.compile(r"\.([cm]?[jt]sx?|go|rs|java|kt|scala|cs|swift|dart|[ch](pp)?|cc|cxx)$")
# Files that do nothing but set the tests up.
_CONFIG = re.compile(
    r"(conftest|noxfile|sitecustomize)\.py|\.?pytest\.(ini|toml)|tox\.(ini|toml)|\.coveragerc|\.?setupTests\.\w+"
    r"|(jest|vitest|playwright|cypress|karma|ava|bunfig)[.-](.*\.)?(config|conf|setup|workspace)\.\w+"
    r"|\.(mocharc|nycrc|c8rc|taprc|rspec)(\.\w+)?|mocha\.opts|jasmine\.json|nextest\.toml|phpunit\.xml(\.dist)?"
    r"|junit-platform\.properties|testng\.xml"
)
# Files that say other things too. Each pattern finds the sections about the tests.
_INI_SECTION = r"(?m)^[ \t]*\[\[?(?:{})\b.*\n?(?:(?![ \t]*\[+[\w.:\"' -]+\]+\s*(?:#.*)?$).*\n?)*"
_SECTIONS = {
    "pyproject.toml": re.compile(_INI_SECTION.format(r"tool\.(?:pytest|coverage|tox)")),
    "setup.cfg": re.compile(_INI_SECTION.format("tool:pytest|coverage|tox")),
    "Cargo.toml": re.compile(_INI_SECTION.format("test")),
}
# In these the settings cannot be cut out, so a change to such a line puts the whole old file back.
_SETTING_LINES = {
    re.compile(r"pom\.xml"): re.compile(
        r"(?i).*(surefire|failsafe|skip|<(ex|in)clude|testFailure|Groups>).*"
    ),
    re.compile(r"build\.gradle(\.kts)?"): re.compile(
        r"(?i).*(exclude|ignoreFailures|onlyIf|\benabled\b|filter).*"
    ),
    re.compile(r"vite\.config\.\w+"): re.compile(r"(?s)\btest\s*:.*"),
    re.compile(r"Rakefile"): re.compile(r"(?i).*(test|spec).*"),
}
_PACKAGE_KEYS = ("jest", "mocha", "ava", "tap", "c8", "nyc", "vitest", "jasmine")
_TASK_FILES = ("Makefile", "makefile", "GNUmakefile", "justfile", "Justfile")
_INLINE_TESTS = {
    (".rs",): re.compile(r"#\[(cfg\(.*\btest\b|(\w+::)?test\b)|^\s*//[/!] *```", re.M),
    (".js", ".mjs", ".jsx", ".ts", ".tsx"): re.compile(r"import\.meta\.vitest"),
    (".py",): re.compile(r"^class \w+\((unittest\.)?TestCase\)|^def test_\w+\(\)", re.M),
    (".rb",): re.compile(r"< (Minitest::Test|Test::Unit::TestCase)\b"),
    (".zig",): re.compile(r'^test ["{]', re.M),
}
_DOCTEST = re.compile(r"""^[ \t]*>>> .*(?:\n[ \t]*(?!>>> |"{3}|'{3})\S.*)*""", re.M)
_MAY_ENABLE_DOCTESTS = ("pyproject.toml", "setup.cfg", "pytest.ini", "tox.ini", "conftest.py")


class SplitChange:
    """The change from the tree `base` to `candidate`, split into tests, their config and source code.

    `test_globs` replace the usual layouts. `commands` are those of validation, which starts in `cwd`.
    """

    def __init__(
        self,
        objects: Objects,
        base: str,
        candidate: str,
        commands: Sequence[str],
        cwd: str,
        test_globs: Sequence[str] = (),
    ) -> None:
        self._objects = objects
        self._old, self._new = Tree(objects, base), Tree(objects, candidate)
        self._changes = objects.changes(base, candidate)
        self._commands = commands
        before, after = (
            [purpose_of(each, objects, tree, cwd) for each in commands] for tree in (base, candidate)
        )
        self._runs_other_steps = [each.steps for each in before] != [each.steps for each in after]
        self._steps = [step for each in before for step in each.steps]
        self._scripts = {path for each in before for path in each.entry_scripts}
        self._is_test = partial(is_test, globs=test_globs)
        # For each file of config that the change bears on, what it is with the old settings for the tests.
        self.config = dict(self._old_config())
        self.tests = [path for path in self._changes if path not in self.config and self._is_test(path)]
        self.source = [
            path
            for path in self._changes
            if SOURCE_FILE.search(path) and not _NOT_SOURCE.search(path)
            if path not in self.config and not self._is_test(path)
        ]

    def with_old_tests(self) -> str | None:
        """Return the new code with the old tests and config, or None if the change only adds tests."""
        if not (self.config or any(self._changes[path].old for path in self.tests)):
            return None
        return self._objects.edit(
            self._new.oid, {path: self._changes[path].old for path in self.tests} | self.config
        )

    def with_old_code(self) -> str | None:
        """Return the old code with the new tests, or None if the source differs at most in comments."""
        if all(_has_same_code(path, *self.texts(path)) for path in self.source):
            return None
        if not self.tests:
            return self._old.oid
        # The new tests may need a new package or fixture.
        manifests = manifest_changes(self._objects, self._old.oid, self._new.oid)
        return self._objects.take_from(self._old.oid, self._new.oid, {*self.tests, *self.config, *manifests})

    @cached_property
    def mixed(self) -> list[str]:
        """The changed source files that hold tests too, which cannot be taken apart from them."""
        return list(filter(self._is_mixed, self.source))

    def texts(self, path: str) -> tuple[str, str]:
        """Return a changed file's old and new text."""
        old, new = (self._objects.content(entry).decode(errors="replace") for entry in self._changes[path])
        return old, new

    def _is_mixed(self, path: str) -> bool:
        old, new = self.texts(path)
        # Doctests that have not changed are the same on every tree.
        has_new_examples = path.endswith(".py") and doctests_in(old) != doctests_in(new)
        if has_new_examples and (self._runs_doctests or "doctest" in old + new):
            return True
        patterns = [pattern for endings, pattern in _INLINE_TESTS.items() if path.endswith(endings)]
        return any(pattern.search(text) for pattern in patterns for text in (old, new))

    @cached_property
    def _runs_doctests(self) -> bool:
        return any("doctest" in text for text in (*self._steps, *map(self._new.text, _MAY_ENABLE_DOCTESTS)))

    def _old_config(self) -> list[tuple[str, Entry | None]]:
        found: list[tuple[str, Entry | None]] = []
        for path, (old, new) in self._changes.items():
            if self._is_all_config(path):
                found.append((path, old))
            elif (text := self._with_old_settings(path)) is not None:
                entry = new or old
                assert entry
                found.append((path, entry._replace(oid=self._objects.store(text.encode()))))
        return found

    def _is_all_config(self, path: str) -> bool:
        name = name_of(path)
        if _CONFIG.fullmatch(name) or (path in self._scripts and not self._is_test(path)):
            return True
        if not self._changes[path].old:
            return False
        if name in _TASK_FILES:
            return self._runs_other_steps
        lines = next((lines for names, lines in _SETTING_LINES.items() if names.fullmatch(name)), None)
        return bool(lines and lines.findall(self._old.text(path)) != lines.findall(self._new.text(path)))

    def _with_old_settings(self, path: str) -> str | None:
        """Return the new file with the old one's settings for the tests, or None if they are the same."""
        name = name_of(path)
        if name == "package.json" and self._changes[path].old:
            return self._package_with_old_settings(path)
        if not (section := _SECTIONS.get(name)):
            return None
        old, new = self._old.text(path), self._new.text(path)
        sections = [each.strip() for each in section.findall(old)]
        if sections == [each.strip() for each in section.findall(new)]:
            return None
        return "\n".join([section.sub("", new), *sections, ""])

    def _package_with_old_settings(self, path: str) -> str | None:
        old, new = self._old.table(path), self._new.table(path)
        restored = {key: value for key, value in new.items() if key not in _PACKAGE_KEYS}
        restored |= {key: old[key] for key in _PACKAGE_KEYS if key in old}
        old_scripts, scripts = self._old.table(path, "scripts"), self._new.table(path, "scripts")
        # In a monorepo the commands cannot be followed into each package.
        is_test_changed = any(
            scripts.get(key) != value for key, value in old_scripts.items() if key.startswith("test")
        )
        if (self._runs_other_steps and old_scripts != scripts) or is_test_changed:
            restored["scripts"] = old_scripts
        return None if restored == new else json.dumps(restored, indent=2) + "\n"


def is_test(path: str, globs: Sequence[str]) -> bool:
    """Say whether the file is a test, by the `globs` if there are any, and else by the usual layouts."""
    if globs:
        return spec_of(tuple(globs)).match_file(path)
    return bool(TEST_FILE.search(path)) and not _DOCUMENT.search(path)


def doctests_in(text: str) -> list[str]:
    """Return each example in Python text, with its expected output."""
    return [" ".join(example.split()) for example in _DOCTEST.findall(text)]


def _has_same_code(path: str, old: str, new: str) -> bool:
    """Return whether two versions of a file differ only in comments and docstrings."""
    if not (old and new):
        return False
    if _HAS_SLASH_COMMENTS.search(path):
        return _SLASH_COMMENT.sub("", old) == _SLASH_COMMENT.sub("", new)
    try:
        return path.endswith(".py") and _python_code(old) == _python_code(new)
    except (SyntaxError, tokenize.TokenError):
        return False


def _python_code(text: str) -> list[str]:
    """Return the tokens of Python code, without comments and docstrings."""
    code: list[str] = []
    statement: list[tokenize.TokenInfo] = []
    for token in tokenize.generate_tokens(io.StringIO(text).readline):
        if token.type in (tokenize.INDENT, tokenize.DEDENT):
            code.append(tokenize.tok_name[token.type])
        elif token.type == tokenize.NEWLINE:
            if [each.type for each in statement] != [tokenize.STRING]:
                code += [*(each.string for each in statement), "\n"]
            statement = []
        elif token.type not in (tokenize.COMMENT, tokenize.NL):
            statement.append(token)
    return code
