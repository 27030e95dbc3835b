"""Shell completion, through the script that Typer gives bash."""

import shlex
import subprocess

import pytest

from tests.support.project import RALPHTERM

SCRIPT = """
eval "$(_RALPHTERM_COMPLETE=source_bash ralphterm)"
function=$(complete -p ralphterm | awk '{print $(NF-1)}')
for line; do
    read -ra COMP_WORDS <<< "$line"
    [[ $line == *" " ]] && COMP_WORDS+=("")
    COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
    "$function" ralphterm
    echo "${COMPREPLY[*]}"
done
"""


def test_bash_completes_commands_plans_and_workspaces(project):
    project.script(project.outside / "bin/ralphterm", f'exec {shlex.join(RALPHTERM)} "$@"')
    project.write({"docs/plans/other.md": "", "docs/plans/$(unsafe).md": ""})
    for name in ("feature", "jobs.1"):
        (project.root / ".ralphterm/workspaces" / name).mkdir(parents=True)
    expected = {
        "ralphterm doc": "doctor",
        "ralphterm run ": "other plan",
        "ralphterm doctor o": "other",
        "ralphterm plan open o": "other",
        "ralphterm run plan --workspace-id ": "feature",
        "ralphterm workspace cleanup ": "feature jobs.1",
    }
    env = project.env | {"PATH": f"{project.outside}/bin:{project.env['PATH']}"}
    output = subprocess.check_output(
        ["bash", "-c", SCRIPT, "bash", *expected], cwd=project.root / "docs", env=env, text=True
    )
    assert output.splitlines() == list(expected.values())


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_the_other_shells_are_answered(project, shell):
    env = {"_TYPER_COMPLETE_ARGS": "ralphterm run p", "_TYPER_COMPLETE_FISH_ACTION": "get-args"}
    assert "plan" in project.cli(env=env | {"_RALPHTERM_COMPLETE": f"complete_{shell}"}).stdout
