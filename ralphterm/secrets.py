"""Finds known secrets in text, and keeps them out of it."""

import json
import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from urllib.parse import quote, quote_plus

from ralphterm.secret_rules import SHORTEST, SHORTEST_IN_CONTEXT, Secret, Variable, secrets_among

# What stands between a name and its value in shell, YAML, JSON, TOML and most languages.
_ASSIGNMENTS = ("=", '="', "='", ": ", ': "', ": '", " = ", ' = "', " = '", '": "', '":"', "': '")
_MARK = re.compile(r"\[redacted:[^\]\s]+\]")
# A short value ends where no longer word, call, index or attribute goes on from it.
_END = r"(?![\w(\[]|[.-]\w)"
# In a stream, it ends only once the bytes that tell have arrived.
_END_IN_STREAM = rf"{_END}(?![.-]?\Z)"
_BYTES_TO_TELL_END = 2


class Secrets:
    """The values of variables whose names suggest a key, token or password, and the secrets in URLs."""

    def __init__(
        self, variables: Mapping[str, str] | Iterable[Variable] = (), public: Collection[str] = ()
    ) -> None:
        """Find the secrets in the variables, but for the values that are `public`."""
        pairs = list(variables.items() if isinstance(variables, Mapping) else variables)
        secrets = [each for each in secrets_among(pairs) if each.text not in public]
        self.variables: list[Variable] = list(dict.fromkeys((each.name, each.text) for each in secrets))
        self._forms = {each.text: _Forms(each) for each in secrets}
        spellings = {
            spelling: kept + f"[redacted:{name}]".encode("ascii", "replace")
            for name, text in self.variables
            for spelling, kept in self._forms[text].all.items()
        }
        self._replacements = sorted(spellings.items(), key=lambda pair: -len(pair[0]))
        self._must_end = {spelling for forms in self._forms.values() for spelling in forms.must_end}

    def __bool__(self) -> bool:
        return bool(self.variables)

    def redact_bytes(self, data: bytes, *, more_follows: bool = False) -> bytes:
        end = _END_IN_STREAM if more_follows else _END
        for spelling, replacement in self._replacements:
            if spelling not in self._must_end:
                data = data.replace(spelling, replacement)
            elif spelling in data:
                data = replacement.join(_split_at(spelling, data, end))
        return data

    def redact(self, text: str) -> str:
        # Not as bytes, since text from JSON can hold half of a surrogate pair, which has none.
        for spelling, replacement in self._replacements:
            if (written := os.fsdecode(spelling)) in text:
                pattern = re.escape(written) + (_END if spelling in self._must_end else "")
                text = os.fsdecode(replacement).join(re.split(pattern, text, flags=re.ASCII))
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
            needed = len(spelling) + (_BYTES_TO_TELL_END if spelling in self._must_end else 0)
            start = data.find(spelling[:1], max(0, len(data) - needed + 1))
            while start != -1 and not spelling.startswith(data[start : start + len(spelling)]):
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
        pattern = re.compile(rf"(\S{{{SHORTEST_IN_CONTEXT},}})".join(parts))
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
        data = self._secrets.redact_bytes(self._held + data, more_follows=not last)
        ready = len(data) if last else len(data) - self._secrets.partial_secret_length(data)
        self._held = data[ready:]
        return data[:ready]


class _Forms:
    """The forms in which one secret can appear: as it is, inside JSON or a URL, and line by line."""

    def __init__(self, secret: Secret) -> None:
        name, text, value = secret
        self.value = os.fsencode(value)
        if secret.needs_name:
            whole = _assignments(name, value)
        else:
            encoded = (encode(os.fsencode(text), safe="") for encode in (quote, quote_plus))
            whole = dict.fromkeys((text, *encoded, *_in_json(text)), "")
        self._whole = set(map(os.fsencode, whole))
        self.must_end = self._whole if secret.needs_name else set()
        # A diff, a log or a YAML file puts something before each line.
        lines = [line.strip() for line in value.splitlines() if len(line.strip()) >= SHORTEST]
        self._lines = list(map(os.fsencode, lines))
        parts = dict.fromkeys((form for line in lines for form in (line, *_in_json(line))), "")
        # Each form, with its start that stays when it is redacted.
        self.all = {os.fsencode(form): os.fsencode(kept) for form, kept in (whole | parts).items()}

    def count(self, data: bytes) -> int:
        """Count the whole value. One of its lines, such as a key's header, may be anybody's."""
        if self.must_end:
            return sum(len(_split_at(form, data, _END)) - 1 for form in self.must_end if form in data)
        return max(sum(map(data.count, self._whole)), min(map(data.count, self._lines), default=0))


def _split_at(spelling: bytes, data: bytes, end: str) -> list[bytes]:
    """Split the data at each place where the pattern `end` follows the spelling."""
    return re.split(re.escape(spelling) + end.encode(), data)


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
