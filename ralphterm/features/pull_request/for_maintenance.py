"""Describes what a branch's pull request needs, for the maintenance loop. It only reads."""

from collections.abc import Mapping
from pathlib import Path

from ralphterm.errors import RalphtermError, Refusal
from ralphterm.events import Notice, Notify
from ralphterm.features.pull_request.tasks import describe_failures, describe_thread
from ralphterm.git.checkout import Checkout
from ralphterm.github.api import GitHub, optional_requests
from ralphterm.github.checks import Checks
from ralphterm.github.names import Repository
from ralphterm.github.pulls import BranchPulls, PullRequest
from ralphterm.github.remotes import home_repository, push_remote
from ralphterm.github.threads import ReviewThreads
from ralphterm.text import cut_middle, fenced

# A pass can do without the pull request, so it waits out no rate limit.
_NO_WAIT = 0
_LONGEST_THREADS = 40_000


def describe_pull_request(checkout: Checkout, cwd: Path, env: Mapping[str, str], notify: Notify) -> str:
    """Return a section for the prompt, or "" if the branch has no open pull request that gh can read."""
    branch = (checkout.current_branch() or "").removeprefix("refs/heads/")
    if not branch:
        return ""
    try:
        github = GitHub(cwd, env, _NO_WAIT, notify)
        remote = push_remote(github, checkout, env, branch)
    except Refusal:
        return ""
    try:
        repository = home_repository(github, checkout, env)
        pulls = BranchPulls(github, repository, remote.repository, branch)
        if not ((pull := pulls.latest()) and pull.is_open):
            return ""
        parts = [f"# The branch's pull request\n\nIt is {pull.url}, at the commit {pull.head_commit}."]
        if pulls.has_conflicts(pull):
            parts.append(f"It conflicts with its base, {pull.base_branch}.")
        parts += _checks(Checks(github, repository, env), pull)
        with optional_requests(lambda text: notify(Notice(text=text)), "Review threads could not be read"):
            parts += _threads(github, repository, pull)
    except RalphtermError as error:
        notify(Notice(text=f"The branch's pull request could not be read: {error.cause}"))
        return ""
    return "\n\n".join(parts)


def _checks(checks: Checks, pull: PullRequest) -> list[str]:
    found = checks.of(pull.head_commit)
    if not found:
        return ["It has no checks."]
    parts = ["## Its checks", fenced("\n".join(f"{check.state}: {check.name}" for check in found))]
    if failed := [check for check in found if check.state == "failed"]:
        on_base = {check.name for check in checks.of(pull.base_commit) if check.state == "failed"}
        if inherited := [check.name for check in failed if check.name in on_base]:
            parts += ["These also fail on the base, so leave them:", fenced("\n".join(inherited))]
        if own := {check: checks.explain(check) for check in failed if check.name not in on_base}:
            parts.append(describe_failures(own))
    return parts


def _threads(github: GitHub, repository: Repository, pull: PullRequest) -> list[str]:
    threads = ReviewThreads(github, repository, pull.number).unanswered()
    if not threads:
        return ["No review thread waits for an answer."]
    return [
        "## Its open review threads",
        cut_middle("\n\n".join(map(describe_thread, threads)), _LONGEST_THREADS),
    ]
