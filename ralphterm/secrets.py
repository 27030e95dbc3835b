"""Finds the secrets in variables, and keeps them out of text."""

import json
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from urllib.parse import quote, quote_plus, unquote

# A name and its value. One name can have several values, from several files or profiles.
Variable = tuple[str, str]

_SHORTEST = 12
_MARK = re.compile(r"\[redacted:[^\]\s]+\]")
_SECRET_NAME = re.compile(
    r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL)S?(?![A-Z])"
    # These are too short to count as the end of just any word, such as BYPASS, ASKPASS or COMPAT.
    r"|(?<![A-Z])(ADMIN|DB|FTP|GH|GITHUB|KEY|E?MAIL|MYSQL|PG|REDIS|ROOT|SMTP|SQL|SSH|STORE|USER)?"
    r"(PASS|PWD|PW|PAT)(?![A-Z]|_THR)"
)
# These say where a secret is or how it is used, or hold a folder or the name of a git setting.
_OTHER_NAME = re.compile(
    r"_(FILE|PATH|DIR|HOST|HOSTNAME|DOMAIN|REGION|NAME|PREFIX|HEADER|TYPE|ALGORITHM|ISSUER|AUDIENCE)$"
    r"|^GIT_CONFIG_KEY_\d+$|^(OLD_?)?PWD$"
)
_CAMEL_CASE = re.compile(r"(?<=[a-z])(?=[A-Z])")
_KEY_FILE = re.compile(r"[\w.~/-]+\.(json|pem|key|pub|crt|p8|p12|pfx|jks)")
_REFERENCE = re.compile(r"\$\{\w+\}|\$[A-Z_][A-Z_\d]*|\$\(.* .*\)")
_URL = re.compile(r"[a-z][a-z\d+.:-]*://\S+", re.I)
_RANDOM_WORD = re.compile(r"[/=](?=[\w-]*\d)[\w-]{16}")
_PASSWORDS = [
    # `scheme://user:password@host`. The second form is for a `/`, `?` or `#` that was not encoded.
    re.compile(r"://[^\s:/?#]*:(?:([^\s/?#]*)@|(?!\d+[/?#,])((?:(?!://)[^\s@])+)@)"),
    # Go's `user:password@tcp(host)/database`.
    re.compile(r"^[\w.-]+:(\S+)@(?:tcp|unix)\("),
    # A token in the place of the user's name, as git hosts take it.
    re.compile(r"https?://((?:gh[a-z]_|github_pat_|glpat-)[\w-]+)[:@]"),
    # A parameter of a URL or a connection string.
    re.compile(
        r"(?:password|passwd|(?<![a-z])pwd|secret|token|(?:api|access|account)[_-]?key)="
        r"(?:'([^']+)'|\"([^\"]+)\"|([^\s&;]+))",
        re.I,
    ),
]


class Secrets:
    """The values of variables whose names suggest a key, token or password, and the passwords in URLs."""

    def __init__(
        self, variables: Mapping[str, str] | Iterable[Variable] = (), public: Collection[str] = ()
    ) -> None:
        """Find the secrets in the variables, but for the values that are `public`."""
        pairs = variables.items() if isinstance(variables, Mapping) else variables
        found = ((name, secret) for name, value in pairs for secret in _secrets_in(name, value.strip()))
        self.variables: list[Variable] = [each for each in dict.fromkeys(found) if each[1] not in public]
        self._forms = {value: _Forms(value) for _, value in self.variables}
        spellings = {
            spelling: f"[redacted:{name}]".encode("ascii", "replace")
            for name, value in self.variables
            for spelling in self._forms[value].all
        }
        self._replacements = sorted(spellings.items(), key=lambda pair: -len(pair[0]))

    def __bool__(self) -> bool:
        return bool(self.variables)

    def redact_bytes(self, data: bytes) -> bytes:
        for spelling, replacement in self._replacements:
            data = data.replace(spelling, replacement)
        return data

    def redact(self, text: str) -> str:
        # Not as bytes, since text from JSON can hold half of a surrogate pair, which has none.
        for spelling, replacement in self._replacements:
            text = text.replace(os.fsdecode(spelling), replacement.decode())
        return text

    def counts(self, data: bytes) -> dict[str, int]:
        """Count how often each secret occurs in the data, by its variable's name, leaving out zeros."""
        counts: dict[str, int] = {}
        for name, value in self.variables:
            if found := self._forms[value].count(data):
                counts[name] = counts.get(name, 0) + found
        return counts

    def values_in(self, data: bytes) -> set[str]:
        """Return the secrets that `counts` finds in the data."""
        return {value for value, forms in self._forms.items() if forms.count(data)}

    def search_terms(self) -> list[bytes]:
        """Return texts of one line. Only the lines of a file that hold one matter to `values_in`."""
        return [spelling for spelling, _ in self._replacements if b"\n" not in spelling]

    def partial_secret_length(self, data: bytes) -> int:
        """Return how many bytes at the end of the data could be the start of a secret."""
        longest = 0
        for spelling, _ in self._replacements:
            start = data.find(spelling[:1], max(0, len(data) - len(spelling) + 1))
            while start != -1 and not spelling.startswith(data[start:]):
                start = data.find(spelling[:1], start + 1)
            if start != -1:
                longest = max(longest, len(data) - start)
        return longest


def is_redacted(text: str) -> bool:
    return _MARK.search(text) is not None


def unredacted(text: str, originals: Iterable[str], plain: Callable[[str], str] = str) -> str:
    """Return the text with its secrets back, in each line that fits exactly one line of the originals.

    Lines are compared as `plain` gives them.
    """
    if not is_redacted(text):
        return text
    known = {plain(line).strip() for original in originals for line in original.splitlines()}

    def restored(line: str) -> str:
        pattern = re.compile(rf"(\S{{{_SHORTEST},}})".join(map(re.escape, _MARK.split(plain(line).strip()))))
        found = list(filter(None, map(pattern.fullmatch, known)))
        if len(found) != 1:
            return line
        values = iter(found[0].groups())
        return _MARK.sub(lambda mark: next(values, mark[0]), line)

    return "".join(restored(line) if is_redacted(line) else line for line in text.splitlines(keepends=True))


class StreamRedactor:
    """Redacts output that arrives in pieces, which may split a secret."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._held = b""

    def feed(self, data: bytes, last: bool = False) -> bytes:
        data = self._secrets.redact_bytes(self._held + data)
        ready = len(data) if last else len(data) - self._secrets.partial_secret_length(data)
        self._held = data[ready:]
        return data[:ready]


class _Forms:
    """The forms in which one secret can appear: as it is, inside JSON or a URL, and line by line."""

    def __init__(self, value: str) -> None:
        encoded = (encode(os.fsencode(value), safe="") for encode in (quote, quote_plus))
        self._whole = set(map(os.fsencode, (value, *encoded, *_in_json(value))))
        # A diff, a log or a YAML file puts something before each line.
        lines = [line.strip() for line in value.splitlines() if len(line.strip()) >= _SHORTEST]
        self._lines = list(map(os.fsencode, lines))
        self.all = {
            *self._whole,
            *self._lines,
            *(os.fsencode(form) for line in lines for form in _in_json(line)),
        }

    def count(self, data: bytes) -> int:
        """Count the whole value. One of its lines, such as a key's header, may be anybody's."""
        return max(sum(map(data.count, self._whole)), min(map(data.count, self._lines), default=0))


def _in_json(text: str) -> set[str]:
    return {json.dumps(text, ensure_ascii=escaped)[1:-1] for escaped in (True, False)}


def _secrets_in(name: str, value: str) -> Iterator[str]:
    """Yield the value if it is a secret, and the passwords within it, as written and decoded."""
    if len(value) < _SHORTEST:
        return
    if _is_secret(name, value):
        yield value
    for pattern in _PASSWORDS:
        for found in pattern.finditer(value):
            written = found[found.lastindex or 0]
            for password in (written, unquote(written, errors="surrogateescape")):
                if len(password) >= _SHORTEST and not _points_elsewhere(password):
                    yield password


def _is_secret(name: str, value: str) -> bool:
    words = _CAMEL_CASE.sub("_", name).upper()
    if not _SECRET_NAME.search(words):
        return False
    # A value of several lines is no path, whatever the variable is called.
    return "\n" in value or not (_OTHER_NAME.search(words) or _points_elsewhere(value))


def _points_elsewhere(value: str) -> bool:
    """Whether the value is another variable, a path, or a URL that has no token in it."""
    if _URL.fullmatch(value):
        return "@" not in value and not _RANDOM_WORD.search(value.partition("://")[2])
    is_path = _KEY_FILE.fullmatch(value) or (value.startswith("/") and os.path.exists(value))
    return bool(is_path or _REFERENCE.fullmatch(value))
