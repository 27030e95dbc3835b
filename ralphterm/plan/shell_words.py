"""Steps over bash's words, quotes, comments and here-documents."""

import re
from abc import ABC, abstractmethod

from ralphterm.patterns import lazy_pattern

_BLANKS = lazy_pattern(r"(?:[ \t]|\\\n)*(?:#[^\n]*)?")
_PLAIN = lazy_pattern(r"[^ \t\n;&|()<>\\'\"`$]+")
_SINGLE_QUOTED = lazy_pattern(r"'[^']*'|\$'(?:[^'\\]|\\.)*'", re.DOTALL)
_BACKQUOTED = lazy_pattern(r"`(?:[^`\\]|\\.)*`", re.DOTALL)
_REDIRECTION = lazy_pattern(r"[0-9]*(?:<<<|<<-?|<>|<&|>&|>>|>\||[<>](?!\())|&>>?")


class UnreadableScript(Exception):
    def __init__(self, line: int) -> None:
        super().__init__(line)
        self.line = line


class Scanner(ABC):
    def __init__(self, text: str) -> None:
        self.text = text
        self.at = 0
        # Where the last token ended, before any blanks and comment.
        self.token_end = 0
        # The end word of each here-document that starts on the next line, and whether tabs may precede it.
        self.heredocs: list[tuple[str, bool]] = []

    @abstractmethod
    def substitution(self) -> None:
        """Read the commands after `$(`, and the `)`."""

    def error(self) -> UnreadableScript:
        return UnreadableScript(self.text.count("\n", 0, min(self.at, len(self.text.rstrip()))) + 1)

    def skip_blanks(self) -> None:
        if found := _BLANKS.match(self.text, self.at):
            self.at = found.end()

    def skip_lines(self) -> None:
        while self.peek() == "\n":
            self.at += 1
            for end_word, tabs in self.heredocs:
                indent = r"\t*" if tabs else ""
                found = re.compile(rf"(?m)^{indent}{re.escape(end_word)}$").search(self.text, self.at)
                if not found:
                    raise self.error()
                self.at = found.end()
            self.heredocs = []

    def peek(self) -> str:
        self.skip_blanks()
        return self.text[self.at : self.at + 1]

    def sees(self, pattern: re.Pattern[str]) -> str:
        self.skip_blanks()
        found = pattern.match(self.text, self.at)
        return found[0] if found else ""

    def take(self, pattern: re.Pattern[str]) -> str:
        token = self.sees(pattern)
        return token if token and self.accept(token) else ""

    def accept(self, token: str) -> bool:
        self.skip_blanks()
        if not self.text.startswith(token, self.at):
            return False
        self.at = self.token_end = self.at + len(token)
        return True

    def expect(self, token: str) -> None:
        if not self.accept(token):
            raise self.error()

    def redirection(self) -> bool:
        operator = self.take(_REDIRECTION).lstrip("0123456789")
        if not operator:
            return False
        target = self.word()
        if not target:
            raise self.error()
        if operator in ("<<", "<<-"):
            self.heredocs.append((re.sub(r"['\"\\]", "", target), operator == "<<-"))
        return True

    def arithmetic(self) -> str:
        """A `((...))` command. `((a; b) | c)` opens the same way, but is two subshells."""
        self.skip_blanks()
        start = self.at
        if not self._skip_arithmetic(start):
            return ""
        self.token_end = self.at
        return self.text[start : self.at]

    def word(self) -> str:
        self.skip_blanks()
        start = self.at
        while self.at < len(self.text):
            if found := _PLAIN.match(self.text, self.at):
                self.at = found.end()
            elif self.text.startswith(("<(", ">("), self.at):
                self.at += 2
                self.substitution()
            elif self.text[self.at] == "(" and self.at > start and self.text[self.at - 1] in "=@?*+!":
                self._skip_group()
            elif not self._skip_quoted():
                break
        if self.at > start:
            self.token_end = self.at
        return self.text[start : self.at]

    def _skip_group(self) -> None:
        """An array's values, or an extended glob."""
        self.at += 1
        self.skip_lines()
        while not self.accept(")"):
            if not self.word() and not self.accept("|"):
                raise self.error()
            self.skip_lines()

    def _skip_arithmetic(self, start: int) -> bool:
        if not self.text.startswith("((", start):
            return False
        depth = 0
        for index in range(start + 1, len(self.text)):
            depth += {"(": 1, ")": -1}.get(self.text[index], 0)
            if not depth:
                if self.text.startswith("))", index):
                    self.at = index + 2
                return self.at > index
        return False

    def _skip_quoted(self, *, in_string: bool = False) -> bool:
        """Step over one escape, quotation or expansion, if one starts here."""
        text, at = self.text, self.at
        if text[at] == "\\":
            self.at += 2
        elif found := _BACKQUOTED.match(text, at) or (None if in_string else _SINGLE_QUOTED.match(text, at)):
            self.at = found.end()
        elif text[at] == '"':
            self._skip_until('"', at + 1, in_string=True)
        elif text.startswith("${", at):
            self._skip_until("}", at + 2, in_string=False)
        elif text.startswith("$(", at):
            if not self._skip_arithmetic(at + 1):
                self.at += 2
                self.substitution()
        elif text[at] == "$":
            self.at += 2 if text.startswith("$$", at) else 1
        elif text[at] == "`" or (text[at] == "'" and not in_string):
            raise self.error()
        else:
            return False
        return True

    def _skip_until(self, closer: str, start: int, *, in_string: bool) -> None:
        self.at = start
        while not self.text.startswith(closer, self.at):
            if self.at >= len(self.text):
                self.at = start
                raise self.error()
            if not self._skip_quoted(in_string=in_string):
                self.at += 1
        self.at += 1
