"""Real tools that are run in the checkout do not pick up the files of a kept workspace."""

import pytest

from tests.toolchains.tools import shell, with_tools

pytestmark = pytest.mark.slow

JAVASCRIPT = {
    "package.json": '{"name": "app"}\n',
    "eslint.config.js": "module.exports = [{}];\n",
    "good.test.js": 'test("good", () => {});\n',
}
GO = {"go.mod": "module app\n\ngo 1.20\n", "app.go": "package app\n"}


@pytest.mark.parametrize(
    ("tool", "command", "files", "broken"),
    [
        ("jest", "jest --no-watchman", JAVASCRIPT, "broken.test.js"),
        ("vitest", "vitest run --globals", JAVASCRIPT, "broken.test.js"),
        ("eslint", "eslint .", JAVASCRIPT, "broken.test.js"),
        ("go", "go vet ./...", GO, "broken.go"),
    ],
    ids=["jest", "vitest", "eslint", "go"],
)
def test_a_broken_file_in_a_workspace_fails_only_there(project, tool, command, files, broken):
    with_tools(project, tool)
    project.commit(files)
    for name in ("w", "other"):
        project.cli("workspace", "create", name)
        project.write({f".ralphterm/workspaces/{name}/{broken}": "not (code\n"})

    assert "workspace." not in shell(project, command).stdout
    inside = shell(project, command, cwd=project.root / ".ralphterm/workspaces/w", check=False)
    assert inside.returncode and broken in inside.stdout
