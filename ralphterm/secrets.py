"""Finds the secrets in variables, and keeps them out of text."""

import json
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import NamedTuple
from urllib.parse import quote, quote_plus, unquote

# A name and its value. One name can have several values, from several files or profiles.
Variable = tuple[str, str]

_SHORTEST = 12
# A value of this length is too common to replace everywhere, but can be known by its name or its URL.
_SHORTEST_IN_CONTEXT = 6
# What stands between a name and its value in shell, YAML, JSON, TOML and most languages.
_ASSIGNMENTS = ("=", '="', "='", ": ", ': "', ": '", " = ", ' = "', " = '", '": "', '":"', "': '")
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
# What may follow the secret word in the name of a short value. TOKEN_TTL and MAX_TOKENS are settings.
_NAME_END = re.compile(r"(_?\d+|_(PROD|PRODUCTION|LIVE|STAGING|DEV|TEST|LOCAL|OLD|NEW))?")
# A key that something is looked up by.
_LOOKUP_KEY = re.compile(
    r"(?<![A-Z])(PARTITION|SORT|RANGE|PRIMARY|FOREIGN|INDEX|SHARD|ROW|CACHE|REDIS|LOOKUP|ROUTING|QUEUE|TOPIC"
    r"|MESSAGE|GROUP|OBJECT|STORAGE|STATE|LOCK|CONFIG|PROJECT|FLAG|IDEMPOTENCY)_KEYS?$"
)
_PLAIN_WORDS = re.compile(r"[a-z]{1,14}([_.:,A-Z-][a-z]{1,14}){0,3}")

_WEB_URL = re.compile(r"(?:http|ws)s?://(?:(?P<user>[^\s/?#@:]+):?@)?[^\s/?#]+(?P<rest>\S*)", re.I)
_COMMIT_IN_URL = re.compile(r"(/(commits?|blob|tree|raw|archive)/|@)[\da-f]{40}\b")
# In words, a number comes last, as in "QuarterlyReport2024".
_TOKEN = re.compile(r"(?<![a-z\d])(?=[a-z\d]{16})[a-z\d]*\d[a-z]", re.I)
_WEBHOOK_TOKEN = re.compile(r"[/=](?=[\w-]{20})[\w-]*[A-Z\d]")

_BLANK = re.compile(r"<[A-Za-z _-]+>|([a-z]{2,6}[_-]){0,2}[xX*]{6}[xX*_-]*")
# One of these, with only usual words beside it, makes a value of any length a placeholder.
_PLACEHOLDER_WORD = re.compile(
    r"your|change|replace|insert|placeholder|example|dev|development|(root|user|test|mysecret)password"
)
_USUAL_WORD = re.compile(
    rf"{_PLACEHOLDER_WORD.pattern}|my|me|this|it|in|to|a|the|here|goes|with|please|super|very|long|random"
    r"|string|value|sk|api|jwt|access|key|token|secret|pass(word|wd)?|pwd?|prod(uction)?|local|test(ing)?|demo"
    r"|sample|dummy|fake|default|todo|app|db|database|user|admin|root|guest|postgres(ql)?|pg|mysql|mariadb"
    r"|mongo(db)?|redis|rabbit(mq)?|minio|elastic|neo4j|docker"
    r"|true|false|none|null|undefined|required|optional|enabled|disabled"
)
_LONGEST_WORD = 32
_LONGEST_PLACEHOLDER = 100
_ACCOUNT_NAME = re.compile(r"(USER|USERNAME|DB|DATABASE|(DB|DATABASE|APP|PROJECT)_NAME)$")
_USER_IN_URL = re.compile(r"://([\w.-]+):[^\s@]*@")


class _Secret(NamedTuple):
    """The text by which a secret is known."""

    name: str
    # The value, or for a short one `NAME=value` or the whole URL.
    text: str
    # The part of the text that is secret.
    value: str


class Secrets:
    """The values of variables whose names suggest a key, token or password, and the secrets in URLs."""

    def __init__(
        self, variables: Mapping[str, str] | Iterable[Variable] = (), public: Collection[str] = ()
    ) -> None:
        """Find the secrets in the variables, but for the values that are `public`."""
        pairs = list(variables.items() if isinstance(variables, Mapping) else variables)
        accounts = _account_names(pairs)
        found = (each for name, value in pairs for each in _secrets_in(name, value.strip(), accounts))
        secrets = [each for each in dict.fromkeys(found) if each.text not in public]
        self.variables: list[Variable] = list(dict.fromkeys((each.name, each.text) for each in secrets))
        self._forms = {each.text: _Forms(each) for each in secrets}
        spellings = {
            spelling: kept + f"[redacted:{name}]".encode("ascii", "replace")
            for name, text in self.variables
            for spelling, kept in self._forms[text].all.items()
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
            text = text.replace(os.fsdecode(spelling), os.fsdecode(replacement))
        return text

    def counts(self, data: bytes) -> dict[str, int]:
        """Count how often each secret occurs in the data, by its variable's name, leaving out zeros."""
        counts: dict[str, int] = {}
        for name, value in self.variables:
            if found := self._forms[value].count(data):
                counts[name] = counts.get(name, 0) + found
        return counts

    def values_in(self, data: bytes) -> set[str]:
        """Return the secrets that `counts` finds in the data, and the short ones that it holds anywhere."""
        return {text for text, forms in self._forms.items() if forms.count(data) or forms.value in data}

    def search_terms(self) -> list[bytes]:
        """Return texts of one line. Only the lines of a file that hold one matter to `values_in`."""
        terms = (term for forms in self._forms.values() for term in (forms.value, *forms.all))
        return [term for term in dict.fromkeys(terms) if b"\n" not in term]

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
        parts = map(re.escape, _MARK.split(plain(line).strip()))
        pattern = re.compile(rf"(\S{{{_SHORTEST_IN_CONTEXT},}})".join(parts))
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

    def __init__(self, secret: _Secret) -> None:
        name, text, value = secret
        self.value = os.fsencode(value)
        if text == f"{name}={value}":
            whole = _assignments(name, value)
        else:
            encoded = (encode(os.fsencode(text), safe="") for encode in (quote, quote_plus))
            whole = dict.fromkeys((text, *encoded, *_in_json(text)), "")
        self._whole = set(map(os.fsencode, whole))
        # A diff, a log or a YAML file puts something before each line.
        lines = [line.strip() for line in value.splitlines() if len(line.strip()) >= _SHORTEST]
        self._lines = list(map(os.fsencode, lines))
        parts = dict.fromkeys((form for line in lines for form in (line, *_in_json(line))), "")
        # Each form, with its start that stays when it is redacted.
        self.all = {os.fsencode(form): os.fsencode(kept) for form, kept in (whole | parts).items()}

    def count(self, data: bytes) -> int:
        """Count the whole value. One of its lines, such as a key's header, may be anybody's."""
        return max(sum(map(data.count, self._whole)), min(map(data.count, self._lines), default=0))


def _in_json(text: str) -> set[str]:
    return {json.dumps(text, ensure_ascii=escaped)[1:-1] for escaped in (True, False)}


def _assignments(name: str, value: str) -> dict[str, str]:
    """Return the ways to give the name this value, also inside JSON, each with what precedes the value."""
    forms = {}
    for start in (name + sign for sign in _ASSIGNMENTS):
        forms[start + value] = start
        escaped = json.dumps(start)[1:-1]
        forms |= {escaped + each: escaped for each in _in_json(value)}
    return forms


def _secrets_in(name: str, value: str, accounts: Collection[str]) -> Iterator[_Secret]:
    """Yield the value if it is a secret, and the passwords within it, as written and decoded."""
    if len(value) < _SHORTEST_IN_CONTEXT:
        return
    words = _CAMEL_CASE.sub("_", name).upper()
    if _is_secret(words, value):
        if len(value) >= _SHORTEST:
            yield _Secret(name, value, value)
        elif len(text := f"{name}={value}") >= _SHORTEST and _is_short_secret(words, value, accounts):
            yield _Secret(name, text, value)
    if len(value) < _SHORTEST:
        return
    passwords = [each for each in _passwords_in(value) if not _is_stand_in(words, each)]
    long = [each for each in passwords if len(each) >= _SHORTEST]
    yield from (_Secret(name, each, each) for each in long)
    if long:
        return
    if _has_token(words, value):
        yield _Secret(name, value, value)
    elif not _is_secret(words, value):
        real = (each for each in passwords if not _is_development_value(words, each, accounts))
        if password := next(real, None):
            yield _Secret(name, value, password)


def _passwords_in(value: str) -> Iterator[str]:
    for pattern in _PASSWORDS:
        for found in pattern.finditer(value):
            written = found[found.lastindex or 0]
            forms = (written, unquote(written, errors="surrogateescape"))
            yield from (each for each in forms if len(each) >= _SHORTEST_IN_CONTEXT)


def _is_secret(name: str, value: str) -> bool:
    """Whether the name, in capitals, says that this value is a secret."""
    if _PLAIN_WORDS.fullmatch(value):
        name = _LOOKUP_KEY.sub("", name)
    if not _SECRET_NAME.search(name):
        return False
    # A value of several lines is no path, whatever the variable is called.
    return "\n" in value or not (_OTHER_NAME.search(name) or _is_stand_in(name, value))


def _is_short_secret(name: str, value: str, accounts: Collection[str]) -> bool:
    *_, last = _SECRET_NAME.finditer(name)
    is_setting = last[0].endswith(("KEYS", "TOKENS")) or not _NAME_END.fullmatch(name, last.end())
    return not (is_setting or _is_development_value(name, value, accounts))


def _has_token(name: str, value: str) -> bool:
    """Whether the value is a URL with a token as its user, or in its path or query."""
    if not (url := _WEB_URL.fullmatch(value)):
        return False
    rest = _COMMIT_IN_URL.sub("", url["rest"])
    is_webhook = "hook" in f"{name} {value}".lower()
    return bool(_TOKEN.search(f"{url['user'] or ''} {rest}") or (is_webhook and _WEBHOOK_TOKEN.search(rest)))


def _is_stand_in(name: str, value: str) -> bool:
    """Whether the value points to a secret, or is a placeholder such as "your-secret-key"."""
    if _points_elsewhere(value) or _BLANK.fullmatch(value):
        return True
    return any(map(_PLACEHOLDER_WORD.fullmatch, _usual_words_of(value, name.split("_")) or ()))


def _is_development_value(name: str, value: str, accounts: Collection[str]) -> bool:
    """Whether a short value is one such as "postgres", "admin123" or the name of its own account."""
    return _usual_words_of(value, (*name.split("_"), *accounts)) is not None


def _usual_words_of(value: str, more_words: Iterable[str]) -> list[str] | None:
    """Split the value into usual words and these. Return None if it holds more than those and a last 123."""
    if len(value) > _LONGEST_PLACEHOLDER:
        return None
    known = {word.lower() for word in more_words}
    words, rest = [], value.lower()
    while not "1234567890".startswith(rest := rest.lstrip("-_. ")):
        starts = (rest[:length] for length in range(_LONGEST_WORD, 0, -1))
        if not (word := next((each for each in starts if each in known or _USUAL_WORD.fullmatch(each)), "")):
            return None
        words.append(word)
        rest = rest[len(word) :]
    return words


def _account_names(variables: Iterable[Variable]) -> set[str]:
    """Return the names of users and databases, which serve as passwords in development."""
    names: set[str] = set()
    for name, value in variables:
        names.update([value] if _ACCOUNT_NAME.search(name) else _USER_IN_URL.findall(value))
    return names


def _points_elsewhere(value: str) -> bool:
    """Whether the value is another variable, a path, or a URL that has no token in it."""
    if _URL.fullmatch(value):
        return "@" not in value and not _RANDOM_WORD.search(value.partition("://")[2])
    is_path = _KEY_FILE.fullmatch(value) or (value.startswith("/") and os.path.exists(value))
    return bool(is_path or _REFERENCE.fullmatch(value))
