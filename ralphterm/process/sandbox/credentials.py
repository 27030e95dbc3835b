"""Where credentials and the sockets of powerful services are: in which files, and in which variables."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ralphterm.process.access import Access, Credential
from ralphterm.process.environment import GITHUB_TOKEN_NAMES


class _Kind(NamedTuple):
    """The places of one kind of credential. A path is below HOME unless it is absolute."""

    # None if no command keeps it.
    name: Credential | None
    paths: str
    # The variables that name a further path or a socket.
    path_variables: str
    # A pattern for the names of the variables to remove.
    variables: str


_KINDS = (
    _Kind(
        None,
        """.ssh .gnupg .1password .password-store .local/share/keyrings .git-credentials .git-credential-cache
        .config/git/credentials .cache/git/credential .config/glab-cli .config/op
        .config/ralphterm/config.toml""",
        "SSH_AUTH_SOCK GNUPGHOME",
        r"SSH_(AUTH_SOCK|AGENT_PID|PRIVATE_KEY)|(GITLAB|GL|CI_JOB|OP_SERVICE_ACCOUNT)_(\w+_)?TOKEN"
        r"|OP_SESSION_\w+",
    ),
    # Each of these starts a program outside the sandbox for whoever asks.
    _Kind(
        None,
        """/run/docker.sock /var/run/docker.sock /run/docker /run/podman /run/containerd /run/crio
        /run/k3s /run/buildkit /run/libvirt /run/screen /run/systemd/private /run/dbus/system_bus_socket
        /var/lib/incus/unix.socket /var/snap/lxd/common/lxd/unix.socket .docker .colima .lima .orbstack .rd
        .config/containers .local/share/containers/podman Library/Containers/com.docker.docker""",
        "DOCKER_HOST DOCKER_CONFIG DOCKER_CERT_PATH CONTAINER_HOST REGISTRY_AUTH_FILE",
        r"DOCKER(HUB)?_(HOST|CONTEXT|AUTH_CONFIG|PASSWORD|TOKEN)|CONTAINER_HOST|TMUX"
        r"|DBUS_SESSION_BUS_ADDRESS",
    ),
    _Kind(
        None,
        """.kube .oci .fly .vault-token .terraformrc .terraform.d/credentials.tfrc.json .s3cfg .wrangler
        .pulumi/credentials.json .config/doctl .config/hcloud .config/.wrangler .config/rclone .config/netlify
        .local/share/com.vercel.cli /var/run/secrets/kubernetes.io""",
        "KUBECONFIG",
        r"(CF|CLOUDFLARE|DIGITALOCEAN|FLY|HCLOUD|HEROKU|LINODE|NETLIFY|PULUMI|SCW|TFE|VAULT|VERCEL)"
        r"_(\w+_)?(TOKEN|KEY)|TF_TOKEN_\w+",
    ),
    _Kind(
        "aws",
        ".aws /var/run/secrets/eks.amazonaws.com",
        "AWS_SHARED_CREDENTIALS_FILE AWS_CONFIG_FILE AWS_WEB_IDENTITY_TOKEN_FILE",
        r"AWS_\w*(ACCESS_KEY|SECRET|TOKEN|CREDENTIALS|PROFILE)\w*",
    ),
    _Kind(
        "google",
        ".config/gcloud .gsutil .boto",
        "GOOGLE_APPLICATION_CREDENTIALS CLOUDSDK_CONFIG CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE",
        r"(GOOGLE|GCLOUD|GCP)_\w*(CREDENTIALS|CREDS|KEYFILE|ACCESS_TOKEN|SA_KEY)\w*|CLOUDSDK_AUTH_\w+",
    ),
    _Kind(
        "azure",
        ".azure",
        "AZURE_CONFIG_DIR AZURE_FEDERATED_TOKEN_FILE AZURE_CLIENT_CERTIFICATE_PATH",
        r"(AZURE|ARM)_(?!OPENAI_|API_)\w*(SECRET|PASSWORD|TOKEN|KEY|CERTIFICATE|CONNECTION_STRING|_PAT)\w*",
    ),
    _Kind(
        "github",
        ".config/gh .config/hub .config/github-copilot",
        "GH_CONFIG_DIR",
        GITHUB_TOKEN_NAMES,
    ),
    _Kind(
        "registry",
        """.netrc .pypirc .cargo/credentials .cargo/credentials.toml .gem/credentials .composer/auth.json
        .config/composer/auth.json .config/pypoetry/auth.toml .local/share/uv/credentials
        .config/pnpm/auth.ini .local/share/python_keyring .local/share/gem/credentials
        .cache/huggingface/token .cache/huggingface/stored_tokens""",
        "NETRC",
        r"(\w+_)?(NPM|NODE_AUTH|PYPI|CARGO_REGISTRY|ARTIFACTORY|CODEARTIFACT|HF)_(\w+_)?(TOKEN|PASSWORD)"
        r"|P?NPM_CONFIG_.*(_AUTH|_AUTHTOKEN|_PASSWORD)|YARN_NPM_AUTH_\w+|BUN_(CONFIG|AUTH)_TOKEN"
        r"|CARGO_REGISTRIES_\w+_TOKEN|POETRY_(HTTP_BASIC|PYPI_TOKEN)_\w+|COMPOSER_AUTH|BUNDLE_\w+__(COM|IO|ORG)"
        r"|(TWINE|FLIT|HATCH_INDEX|UV_PUBLISH|UV_INDEX|PDM_PUBLISH|MAVEN)_(\w+_)?(PASSWORD|TOKEN|AUTH)"
        r"|(GEM_HOST|NUGET|HEX)_API_KEY",
    ),
)
# These also say which registry to use, so they lose only their logins. Hiding one would send a tool to the
# public registry for a private package.
_REGISTRY_SETTINGS = """.npmrc .yarnrc .yarnrc.yml .bunfig.toml .config/pnpm/rc .config/pip/pip.conf
    .pip/pip.conf .config/uv/uv.toml .cargo/config.toml .config/go/env .condarc .bundle/config
    .m2/settings.xml .gradle/gradle.properties .nuget/NuGet/NuGet.Config"""
_REGISTRY_SETTINGS_VARIABLES = "NPM_CONFIG_USERCONFIG npm_config_userconfig PIP_CONFIG_FILE UV_CONFIG_FILE"
_REGISTRY_URL = re.compile(r"(PIP|UV|P?NPM_CONFIG|YARN|BUN_CONFIG|CARGO_REGISTRIES)_.+|GOPROXY", re.I)
# The variables that move a folder of HOME.
_MOVED = {
    ".config": "XDG_CONFIG_HOME",
    ".cache": "XDG_CACHE_HOME",
    ".local/share": "XDG_DATA_HOME",
    ".cargo": "CARGO_HOME",
}
_LOGIN_LINE = re.compile(
    r"""^.*(?:(?:_auth|token|password|passphrase|authident|extraheader)["']?[ \t]*[=:"]"""
    r"|authtoken|<password>|<passphrase>|^BUNDLE_\w+__(?:COM|IO|ORG):).*\n?",
    re.I | re.M,
)
_LOGIN_IN_URL = re.compile(r"""(https?://)[^/\s"']+@""")
_REFERENCE = re.compile(r"\$\{?(\w+)")


def hidden_paths(env: Mapping[str, str], kept: Collection[Credential]) -> Iterator[Path]:
    """Yield the places of all credentials and sockets but the `kept` kinds. They may not exist."""
    for kind in _KINDS:
        if kind.name not in kept:
            yield from _places(kind.paths, kind.path_variables, env)


def registry_settings(env: Mapping[str, str]) -> list[Path]:
    """Return the user's settings files that can hold a registry's login."""
    return list(_places(_REGISTRY_SETTINGS, _REGISTRY_SETTINGS_VARIABLES, env))


def git_settings(env: Mapping[str, str]) -> list[Path]:
    """Return the files outside a repository in which git may have a login."""
    found = list(_places(".gitconfig .config/git/config", "GIT_CONFIG_GLOBAL", env))
    if folder := env.get("RUNNER_TEMP"):
        # Where actions/checkout keeps its token.
        found += Path(folder).glob("git-credentials-*")
    return found


def without_logins(settings: Path) -> bytes | None:
    """Return the content of a settings file without its logins, or None if it has none."""
    text = _text_of(settings)
    cleaned = _LOGIN_LINE.sub("", _LOGIN_IN_URL.sub(r"\1", text))
    return os.fsencode(cleaned) if cleaned != text else None


def login_variables(settings: Iterable[Path]) -> frozenset[str]:
    """Return the variables from which these settings files take a registry's login."""
    lines = (line for file in settings for line in _LOGIN_LINE.findall(_text_of(file)))
    return frozenset(name for line in lines for name in _REFERENCE.findall(line))


def without_credentials(
    env: Mapping[str, str], access: Access, for_registries: Collection[str]
) -> dict[str, str]:
    """Return the environment without the credentials that the command does not keep.

    The variables `for_registries` are emptied, since Yarn and pnpm refuse settings that name an unset one.
    """
    hidden = [kind.variables for kind in _KINDS if kind.name not in access.credentials]
    is_hidden = re.compile("|".join(hidden), re.I).fullmatch
    keeps_registry = "registry" in access.credentials
    kept = {}
    for name, value in env.items():
        if name in access.variables:
            kept[name] = value
        elif name in for_registries:
            kept[name] = value if keeps_registry else ""
        elif not is_hidden(name):
            has_login = _REGISTRY_URL.fullmatch(name) and not keeps_registry
            kept[name] = _LOGIN_IN_URL.sub(r"\1", value) if has_login else value
    return kept


def paths_in(value: str) -> list[Path]:
    """Return the absolute paths in a variable's value, which is a path, a list of them or a socket's URL."""
    return [Path(part) for part in value.removeprefix("unix://").split(":") if re.match("/[^/]", part)]


def _places(paths: str, variables: str, env: Mapping[str, str]) -> Iterator[Path]:
    home = Path(env.get("HOME") or Path.home())
    for name in map(Path, paths.split()):
        yield home / name
        for usual, variable in _MOVED.items():
            if name.is_relative_to(usual):
                yield from (moved / name.relative_to(usual) for moved in paths_in(env.get(variable, "")))
    for variable in variables.split():
        yield from paths_in(env.get(variable, ""))


def _text_of(file: Path) -> str:
    with suppress(OSError):
        if file.is_file():
            return os.fsdecode(file.read_bytes())
    return ""
