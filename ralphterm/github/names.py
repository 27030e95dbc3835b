"""The names of repositories and issues, and the forms in which people and git write them."""

import re
from typing import NamedTuple

_HOST = r"(?P<host>[A-Za-z0-9][A-Za-z0-9._-]*)"
_PATH = r"(?P<owner>[A-Za-z0-9_][A-Za-z0-9_-]*)/(?P<name>(?!\.+(?:[/#]|$))[A-Za-z0-9._-]+?)"
_NUMBER = r"(?P<number>[0-9]{1,12})"
_REMOTE_URLS = (
    re.compile(rf"(?:git\+)?(?:https?|ssh|git)://(?:[^/]*@)?{_HOST}(?::[0-9]+)?/{_PATH}(?:\.git)?/?"),
    re.compile(rf"(?:[^/@]*@)?{_HOST}:/?{_PATH}(?:\.git)?/?"),
)
_REPOSITORY = re.compile(rf"(?:{_HOST}/)?{_PATH}")
_ISSUE_URL = re.compile(rf"https?://{_HOST}/{_PATH}/(?:issues|pull)/{_NUMBER}(?:[/?#]\S*)?")
_SHORT_ISSUE = re.compile(rf"(?:{_PATH})?#{_NUMBER}")


class Repository(NamedTuple):
    """A repository on a GitHub host."""

    host: str
    owner: str
    name: str

    def __str__(self) -> str:
        return f"{self.owner}/{self.name}"

    @property
    def endpoint(self) -> str:
        """The start of its paths in the REST API."""
        return f"repos/{self}"


class IssueName(NamedTuple):
    """The repository and number of an issue or a pull request."""

    repository: Repository
    number: int

    def __str__(self) -> str:
        return f"{self.repository}#{self.number}"

    @property
    def endpoint(self) -> str:
        return f"{self.repository.endpoint}/issues/{self.number}"

    @property
    def url(self) -> str:
        return f"https://{self.repository.host}/{self.repository}/issues/{self.number}"


class ShortIssueName(NamedTuple):
    """An issue written as `#12` or `owner/name#12`. The rest comes from the checkout's repository."""

    owner: str | None
    name: str | None
    number: int

    def seen_from(self, home: Repository) -> IssueName:
        return IssueName(Repository(home.host, self.owner or home.owner, self.name or home.name), self.number)


def repository_at(url: str) -> Repository | None:
    """Return the repository that a remote's URL names, or None for a folder or another layout."""
    found = next(filter(None, (pattern.fullmatch(url) for pattern in _REMOTE_URLS)), None)
    return _repository(found) if found else None


def repository_named(text: str, default_host: str) -> Repository | None:
    """Return the repository of `[HOST/]OWNER/NAME` or of a URL."""
    found = _REPOSITORY.fullmatch(text)
    return _repository(found, default_host) if found else repository_at(text)


def issue_at(url: str) -> IssueName | None:
    """Return the issue or pull request whose page is at this URL."""
    found = _ISSUE_URL.fullmatch(url)
    return IssueName(_repository(found), int(found["number"])) if found else None


def issue_named(text: str) -> IssueName | ShortIssueName | None:
    """Return the issue that `#12`, `owner/name#12` or a URL stands for."""
    found = _SHORT_ISSUE.fullmatch(text)
    return ShortIssueName(found["owner"], found["name"], int(found["number"])) if found else issue_at(text)


def plain_host(host: str) -> str:
    """Return the host as gh knows it: `www.github.com` and `ssh.github.com` are `github.com`."""
    host = host.lower()
    return "github.com" if host.endswith(".github.com") else host


def _repository(found: re.Match[str], default_host: str = "") -> Repository:
    return Repository(plain_host(found["host"] or default_host), found["owner"], found["name"])
