"""Finds the statements and pipelines of a bash script, with their offsets. Bash itself runs them."""

from dataclasses import dataclass, field

from ralphterm.patterns import lazy_pattern
from ralphterm.plan.shell_words import Scanner

_OPERATOR = lazy_pattern(r"&&|\|\|")
_PIPE = lazy_pattern(r"\|(?!\|)&?")
_NEGATION = lazy_pattern(r"!(?=[ \t(])")
_TIME = lazy_pattern(r"time(?:[ \t]+-p)?(?=[ \t]+[^-\s])")
_KEYWORD = lazy_pattern(
    r"(?:if|then|elif|else|fi|while|until|for|select|do|done|case|esac|function|\{|\}|\[\[)(?=[\s;&|()<>]|$)"
)
_CLOSERS = ("then", "elif", "else", "fi", "do", "done", "esac", "}")
_CASE_END = lazy_pattern(r";;&?|;&")
_FUNCTION = lazy_pattern(r"function[ \t]+([\w.:-]+)(?:[ \t]*\([ \t]*\))?|([\w.:-]+)[ \t]*\([ \t]*\)")
_TEST_OPERATORS = lazy_pattern(r"[&|()<>]+")


@dataclass
class Command:
    words: list[str] = field(default_factory=list)
    # The statements inside it: those whose failure is one, those that are asked, and those in `$(...)`.
    body: "list[Statement]" = field(default_factory=list)
    conditions: "list[Statement]" = field(default_factory=list)
    substitutions: "list[Statement]" = field(default_factory=list)
    # The function that it defines.
    function: str = ""
    subshell: bool = False


@dataclass
class Pipeline:
    # The `&&` or `||` before it.
    operator: str
    start: int
    end: int
    negated: bool
    commands: list[Command]


@dataclass
class Statement:
    start: int
    end: int
    pipelines: list[Pipeline]
    # The offset after its `&`, if it runs in the background.
    detached_at: int = 0


class Parser(Scanner):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.substitutions: list[Statement] = []

    def script(self) -> list[Statement]:
        statements = self._statements()
        if self.at < len(self.text) or self.heredocs:
            raise self.error()
        return statements

    def substitution(self) -> None:
        outer = self.substitutions
        outer += self._statements()
        self.expect(")")

    def _statements(self) -> list[Statement]:
        statements: list[Statement] = []
        while True:
            self.skip_lines()
            if self.peek() in ("", ")") or self.sees(_CASE_END) or self.sees(_KEYWORD) in _CLOSERS:
                return statements
            start = self.at
            pipelines = [self._pipeline("")]
            while operator := self.take(_OPERATOR):
                self.skip_lines()
                pipelines.append(self._pipeline(operator))
            statements.append(Statement(start, pipelines[-1].end, pipelines))
            if self.accept("&"):
                statements[-1].detached_at = self.at
            elif not self.sees(_CASE_END):
                self.accept(";")

    def _pipeline(self, operator: str) -> Pipeline:
        self.take(_TIME)
        self.skip_blanks()
        start = self.at
        negated = bool(self.take(_NEGATION))
        commands = [self._command()]
        while self.take(_PIPE):
            self.skip_lines()
            commands.append(self._command())
        return Pipeline(operator, start, self.token_end, negated, commands)

    def _command(self) -> Command:
        command = Command()
        outer, self.substitutions = self.substitutions, command.substitutions
        self.skip_blanks()
        start = self.at
        if found := _FUNCTION.match(self.text, self.at):
            self.take(_FUNCTION)
            self.skip_lines()
            command = self._command()
            command.function = found[1] or found[2]
        elif self._compound(command):
            while self.redirection():
                pass
        else:
            while self.redirection() or self._add_word(command):
                pass
        if self.token_end <= start:
            raise self.error()
        self.substitutions = outer
        return command

    def _add_word(self, command: Command) -> bool:
        if word := self.word():
            command.words.append(word)
        return bool(word)

    def _compound(self, command: Command) -> bool:
        if arithmetic := self.arithmetic():
            command.words = ["((", arithmetic]
            return True
        if self.accept("("):
            command.body, command.subshell = self._statements(), True
            self.expect(")")
            return True
        match keyword := self.take(_KEYWORD):
            case "{":
                command.body = self._statements()
                self.expect("}")
            case "if":
                self._if(command)
            case "while" | "until" | "for" | "select":
                self._loop(command, keyword)
            case "case":
                self._case(command)
            case "[[":
                self._test()
            case "":
                return False
            case _:
                raise self.error()
        return True

    def _if(self, command: Command) -> None:
        keyword = "elif"
        while keyword == "elif":
            command.conditions += self._statements()
            self.expect("then")
            command.body += self._statements()
            keyword = self.take(_KEYWORD)
        if keyword == "else":
            command.body += self._statements()
            keyword = self.take(_KEYWORD)
        if keyword != "fi":
            raise self.error()

    def _loop(self, command: Command, keyword: str) -> None:
        if keyword in ("while", "until"):
            command.conditions = self._statements()
        else:
            if not self.arithmetic() and self.word() and self.accept("in"):
                while self.word():
                    pass
            self.accept(";")
            self.skip_lines()
        self.expect("do")
        command.body = self._statements()
        self.expect("done")

    def _case(self, command: Command) -> None:
        self.word()
        self.skip_lines()
        self.expect("in")
        self.skip_lines()
        while self.sees(_KEYWORD) != "esac":
            self.accept("(")
            while self.word() and self.accept("|"):
                pass
            self.expect(")")
            command.body += self._statements()
            self.take(_CASE_END)
            self.skip_lines()
        self.expect("esac")

    def _test(self) -> None:
        while (word := self.take(_TEST_OPERATORS) or self.word()) != "]]":
            if not word and self.peek() != "\n":
                raise self.error()
            self.skip_lines()
