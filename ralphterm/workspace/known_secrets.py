"""Gathers the secrets that a command must keep out: from its environment, profiles and `.env` files."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from string import Template

from ralphterm.config import Settings, load_settings
from ralphterm.errors import RalphtermError, Refusal
from ralphterm.git.checkout import WORKSPACES, Checkout
from ralphterm.git.worktrees import checkout_at
from ralphterm.secret_rules import Variable
from ralphterm.secrets import Secrets
from ralphterm.workspace.env_files import env_files, read_env_file


def find_secrets(
    caller: Checkout, env: Mapping[str, str], settings: Settings | None = None, base: str = "HEAD"
) -> Secrets:
    """Return the secrets that agents and commands can meet, without the values that `base` holds.

    Call it before any agent starts, and keep the result: nothing that an agent does then frees a secret.
    """
    settings = settings or _settings(caller, env)
    variables = [*file_variables(caller, settings), *given_variables(env, settings)]
    return Secrets(variables, committed_values(caller, base, Secrets(variables)))


def given_variables(env: Mapping[str, str], settings: Settings) -> Iterator[Variable]:
    """Yield the variables of the environment and of every profile."""
    for profile in settings.profiles.values():
        for variable, value in profile.env.items():
            # One that names a variable which is not set here has no value to keep out.
            with suppress(KeyError, ValueError):
                yield variable, Template(value).substitute(env)
    yield from env.items()


def file_variables(caller: Checkout, settings: Settings) -> list[Variable]:
    """Return the variables in the `.env` files of the checkout and of its named workspaces."""
    files = env_files(caller, settings.workspace.copy_globs)
    for link in (caller.root / WORKSPACES).glob("*/.git"):
        # A damaged workspace is reported by the run that needs it.
        with suppress(RalphtermError):
            files += env_files(checkout_at(caller, link.parent.resolve()))
    return [variable for file in files for variable in read_env_file(file)]


def committed_values(caller: Checkout, commit: str, secrets: Secrets) -> set[str]:
    """Return the secrets that a file of the commit holds. If git cannot tell, there are none.

    They are found as the gate finds them, so no work that passed the gate can make one count as committed.
    Only a short value also counts without its name or URL, as when a compose file has it under another name.
    """
    if not secrets:
        return set()
    # On stdin, since any user can read a command line.
    _, output = caller.git.attempt(
        *("grep", "--text", "-z", "--no-color", "--no-line-number", "--no-column", "--no-recurse-submodules"),
        *("--fixed-strings", "-f", "-", commit, "--"),
        stdin=b"\n".join(secrets.search_terms()),
        env={"LC_ALL": "C", "GIT_NO_LAZY_FETCH": "1", "GIT_NO_REPLACE_OBJECTS": "1"},
        ok=(0, 1, 128),
    )
    lines = defaultdict(list)
    for row in output.split(b"\n"):
        path, _, line = row.partition(b"\0")
        lines[path].append(line)
    return {value for found in lines.values() for value in secrets.values_in(b"\n".join(found))}


def _settings(caller: Checkout, env: Mapping[str, str]) -> Settings:
    """Return the settings, or the defaults if the config has a mistake, which must not stop recovery."""
    try:
        return load_settings({}, env, caller.root)
    except Refusal:
        return Settings()
