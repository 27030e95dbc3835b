# Sourced by scripts/demo and scripts/test, from the project's root.
# shellcheck shell=sh

fail() {
    printf 'error: %s\nremedy: %s\n' "$1" "$2" >&2
    exit 2
}

is_new_enough() {
    "$1" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null
}

find_python() {
    for candidate in python3 python3.15 python3.14 python3.13 python3.12 python3.11 python; do
        if is_new_enough "$candidate"; then
            echo "$candidate"
            return
        fi
    done
    fail "Python 3.11 or newer is not on PATH." "Install it."
}

# Makes .venv and installs the requirement that is given, unless that is already done.
set_up_venv() {
    command -v git >/dev/null || fail "git is not on PATH." "Install git 2.39 or newer."
    if ! is_new_enough .venv/bin/python; then
        base_python=$(find_python) || exit
        echo "Creating .venv with $base_python."
        "$base_python" -m venv --clear --without-pip .venv
    fi
    # An editable install names its folder, so a checkout that has moved is installed again.
    stamp=".venv/installed-$({ pwd -P; echo "$1"; cat pyproject.toml; } | cksum | cut -d ' ' -f 1)"
    [ -e "$stamp" ] && return
    echo "Installing ralphterm into .venv."
    .venv/bin/python -m pip --version >/dev/null 2>&1 || .venv/bin/python -m ensurepip >/dev/null ||
        fail "This Python comes without pip." "Add it. On Debian and Ubuntu: apt install python3-venv"
    .venv/bin/python -m pip install --quiet --disable-pip-version-check --editable "$1"
    touch "$stamp"
}
