"""Where a branch left the one that it is to be merged into."""

from collections.abc import Mapping

from ralphterm.errors import Refusal
from ralphterm.text import one_line
from ralphterm.vcs.checkout import Checkout

_USUAL_NAMES = ("main", "master", "trunk", "develop")
# Set in a pull request's job on GitHub, and a merge request's on GitLab.
_CI_TARGETS = ("GITHUB_BASE_REF", "CI_MERGE_REQUEST_TARGET_BRANCH_NAME")


def branch_base(checkout: Checkout, tip: str, given: str | None, env: Mapping[str, str]) -> str:
    names = [given] if given is not None else _default_bases(checkout, tip, env)
    commits = [commit for name in names if (commit := _commit(checkout, name))]
    base = checkout.git.ask("merge-base", tip, *commits) if commits else None
    # A guess that leaves nothing to review is more likely wrong than the branch is empty.
    if base and (given is not None or base != _commit(checkout, tip)):
        return base
    named = one_line(" or ".join(name.split("/", 2)[2] for name in names) if given is None else given)
    if base:
        cause = f"The branch has no commit that {named} lacks."
    elif commits:
        cause = f"The branch has no merge base with {named}."
    elif given is None:
        cause = "There is no other main branch to compare this one with."
    else:
        cause = f"There is no commit `{named}` to compare the branch with."
    if (checkout.common_dir / "shallow").exists():
        raise Refusal(
            f"{cause} This is a shallow clone.",
            "Run `git fetch --unshallow origin '+refs/heads/*:refs/remotes/origin/*'`, "
            "or check out with `fetch-depth: 0` on GitHub or `GIT_DEPTH: 0` on GitLab. Then give --base REF.",
        )
    raise Refusal(cause, "Name the branch or commit that the work began from, with --base REF.")


def _default_bases(checkout: Checkout, tip: str, env: Mapping[str, str]) -> list[str]:
    """The main branch, both here and at the remote, since either may be ahead."""
    git = checkout.git
    of_remote = (git.ask("symbolic-ref", "-q", "refs/remotes/origin/HEAD") or "").removeprefix(
        "refs/remotes/origin/"
    )
    own = git.ask("symbolic-ref", "-q", "HEAD") if tip == "HEAD" else None
    for name in filter(None, (*map(env.get, _CI_TARGETS), of_remote, *_USUAL_NAMES)):
        refs = [
            ref for ref in (f"refs/heads/{name}", f"refs/remotes/origin/{name}") if _commit(checkout, ref)
        ]
        if refs:
            return [ref for ref in refs if ref != own]
    return []


def _commit(checkout: Checkout, name: str) -> str | None:
    options = ["-q", "--verify", "--end-of-options", f"{name}^{{commit}}"]
    return checkout.git.attempt("rev-parse", *options, ok=(0, 1, 128))[1].decode().strip() or None
