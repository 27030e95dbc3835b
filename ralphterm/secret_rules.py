"""Tells which values of variables are secrets."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple
from urllib.parse import unquote

# A name and its value. One name can have several values, from several files or profiles.
Variable = tuple[str, str]

SHORTEST = 12
# A value of this length is too common to replace everywhere, but can be known by its name or its URL.
SHORTEST_IN_CONTEXT = 6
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
# Frameworks send the variables with these names to the browser.
_PUBLIC_NAME = re.compile(r"((NEXT_|EXPO_)?PUBLIC|VITE|REACT_APP)_")
_WEBHOOK = re.compile(r"webhook|hooks?[./]", re.I)
_PARAMETER = re.compile(r"[?&]([\w.-]+)=([^&#]+)")
_SIGNATURE_NAME = re.compile(r"(?<![A-Z])(SIG|SIGNATURE|AUTH)$")
# In words, a number comes last, as in "QuarterlyReport2024".
_TOKEN = re.compile(r"(?<![a-z\d])(?=[a-z\d]{16})[a-z\d]*\d[a-z]", re.I)
_WEBHOOK_TOKEN = re.compile(r"[/=](?=[\w-]{20})[\w-]*[A-Z\d]")

_BLANK = re.compile(r"<[A-Za-z _-]+>|([a-z]{2,6}[_-]){0,2}[xX*]{6}[xX*_-]*")
# One of these, with only usual words beside it, makes a value of any length a placeholder.
_PLACEHOLDER_WORD = re.compile(
    r"your|change|replace|insert|placeholder|example|dev|development|test|(root|user|mysecret)password"
    r"|insecure|not[_-]?(a[_-]?)?real"
)
_USUAL_WORD = re.compile(
    rf"{_PLACEHOLDER_WORD.pattern}|my|me|this|it|in|to|a|the|here|goes|with|please|super|very|long|random"
    r"|string|value|sk|api|jwt|access|key|token|secret|pass(word|wd)?|pwd?|prod(uction)?|local|testing|demo"
    r"|sample|dummy|fake|default|todo|app|db|database|user|admin|root|guest|postgres(ql)?|pg|mysql|mariadb"
    r"|mongo(db)?|redis|rabbit(mq)?|minio|elastic|neo4j|docker|django|laravel|sail|wordpress"
    r"|true|false|none|null|undefined|required|optional|enabled|disabled"
)
_LOOKALIKES = str.maketrans("@30$", "aeos")
_LOOKALIKE = re.compile(r"[@30$]+(?=[A-Za-z])")
_PASSWORD_OF = re.compile(r"(.+?)[_-]?pass(word)?")
_LONGEST_WORD = 32
_LONGEST_PLACEHOLDER = 100
_ACCOUNT_NAME = re.compile(r"(USER|USERNAME|DB|DATABASE|(DB|DATABASE|APP|PROJECT)_NAME)$")
_USER_IN_URL = re.compile(r"://([\w.-]+):[^\s@]*@")


class Secret(NamedTuple):
    """The text by which a secret is known."""

    name: str
    # The value, or for a short one `NAME=value` or the whole URL.
    text: str
    # The part of the text that is secret.
    value: str

    @property
    def needs_name(self) -> bool:
        return self.text == f"{self.name}={self.value}"


def secrets_among(variables: Collection[Variable]) -> list[Secret]:
    """Return the secrets that the variables hold, each once."""
    accounts = _account_names(variables)
    found = (each for name, value in variables for each in _secrets_in(name, value.strip(), accounts))
    return list(dict.fromkeys(found))


def _secrets_in(name: str, value: str, accounts: Collection[str]) -> Iterator[Secret]:
    """Yield the value if it is a secret, and the passwords within it, as written and decoded."""
    if len(value) < SHORTEST_IN_CONTEXT:
        return
    words = _in_capitals(name)
    if is_secret := _is_secret(words, value, accounts):
        if len(value) >= SHORTEST:
            yield Secret(name, value, value)
        elif len(text := f"{name}={value}") >= SHORTEST and _is_short_secret(words, value, accounts):
            yield Secret(name, text, value)
    if len(value) < SHORTEST:
        return
    passwords = [each for each in _passwords_in(value) if not _is_stand_in(words, each, accounts)]
    long = [each for each in passwords if len(each) >= SHORTEST]
    yield from (Secret(name, each, each) for each in long)
    if long:
        return
    if _has_token(words, value):
        yield Secret(name, value, value)
    elif not is_secret:
        real = (each for each in passwords if not _is_development_value(words, each, accounts))
        if password := next(real, None):
            yield Secret(name, value, password)


def _in_capitals(name: str) -> str:
    return _CAMEL_CASE.sub("_", name).upper()


def _passwords_in(value: str) -> Iterator[str]:
    for pattern in _PASSWORDS:
        for found in pattern.finditer(value):
            written = found[found.lastindex or 0]
            forms = (written, unquote(written, errors="surrogateescape"))
            yield from (each for each in forms if len(each) >= SHORTEST_IN_CONTEXT)


def _is_secret(name: str, value: str, accounts: Collection[str]) -> bool:
    """Whether the name, in capitals, says that this value is a secret."""
    if _PLAIN_WORDS.fullmatch(value):
        name = _LOOKUP_KEY.sub("", name)
    if not _SECRET_NAME.search(name):
        return False
    # A value of several lines is no path, whatever the variable is called.
    return "\n" in value or not (_OTHER_NAME.search(name) or _is_stand_in(name, value, accounts))


def _is_short_secret(name: str, value: str, accounts: Collection[str]) -> bool:
    *_, last = _SECRET_NAME.finditer(name)
    is_setting = last[0].endswith(("KEYS", "TOKENS")) or not _NAME_END.fullmatch(name, last.end())
    return not (is_setting or _is_development_value(name, value, accounts))


def _has_token(name: str, value: str) -> bool:
    """Whether the value is a URL with a token as its user, in a webhook, or under a secret's name.

    Elsewhere in a URL, a random word is most often a public id.
    """
    if not (url := _WEB_URL.fullmatch(value)):
        return False
    user, rest = url["user"] or "", url["rest"]
    if _TOKEN.search(user) and not _PUBLIC_NAME.match(name):
        return True
    # The key to a blockchain node is in its URL's path too.
    if (
        "HOOK" in name
        or _WEBHOOK.search(value)
        or ("RPC" in name.split("_") and not _PUBLIC_NAME.match(name))
    ):
        return bool(_TOKEN.search(rest) or _WEBHOOK_TOKEN.search(rest))
    parts = [(name, rest), *((_in_capitals(key), text) for key, text in _PARAMETER.findall(rest))]
    return any(_names_token(key) and _TOKEN.search(text) for key, text in parts)


def _names_token(name: str) -> bool:
    return bool(_SECRET_NAME.search(name) or _SIGNATURE_NAME.search(name)) and not _OTHER_NAME.search(name)


def _is_stand_in(name: str, value: str, accounts: Collection[str]) -> bool:
    """Whether the value points to a secret, or is a placeholder such as "your-secret-key"."""
    if _points_elsewhere(value) or _BLANK.fullmatch(value):
        return True
    if (owner := _PASSWORD_OF.fullmatch(value)) and owner[1] in accounts:
        return True
    return any(map(_PLACEHOLDER_WORD.fullmatch, _usual_words_of(value, name.split("_")) or ()))


def _is_development_value(name: str, value: str, accounts: Collection[str]) -> bool:
    """Whether a short value is one such as "django", "admin123", "s3cret" or the name of its own account."""
    in_letters = _LOOKALIKE.sub(lambda found: found[0].translate(_LOOKALIKES), value)
    known = (*name.split("_"), *accounts)
    return any(_usual_words_of(each, known) is not None for each in (value, in_letters))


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
