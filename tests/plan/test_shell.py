import subprocess

import pytest

from ralphterm.plan.shell import shell_arguments


@pytest.fixture
def run(tmp_path):
    def run(command):
        return subprocess.run(
            shell_arguments(command), cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )

    return run


FAILING = [
    "false",
    "false && true",
    "true && false",
    "! true",
    "! true && true",
    "false || false",
    "false; true",
    "false # why",
    "false | tail",
    "false | cat | cat && true",
    "false | tail || exit 1",
    "false |\n  tail",
    "true | false",
    "time false",
    "! yes | grep -q y",
    "! { echo bad; false; } | grep -q bad",
    "yes | grep -q y && exit 1 || true",
    "{ echo bad; false; } | grep -q bad && exit 1 || true",
    "if yes | grep -q y; then exit 1; fi",
    "if false | tail; then true; else exit 1; fi",
    "! no-such-program",
    "! no-such-program | grep -q x",
    "(false; true)",
    "(! true; true) && true",
    "{ false && true; true; }",
    "{ false; true; } | cat",
    "[[ a == b ]]",
    "((0))",
    "x=$(false)",
    'x="$(false | cat)"',
    "x=`false | cat`",
    "for x in false true; do $x; done",
    "for x in true false; do ! $x; done",
    "for x in false true; do $x; done || exit 1",
    "for x in 1 2; do false && break; done",
    "echo a | while read x; do false && true; true; done",
    "if true; then\n  false && true\n  true\nfi",
    "case a in a) false; true;; esac",
    "f() { false && true; true; }\nf",
    "function f {\n  ! true\n  true\n}\nf && true",
    "found() { false && echo looking; true; }\n! found",
    "cat <<EOF | grep -q b\na\nEOF",
    "cat <<EOF >/dev/null && false\na\nEOF",
    "false \\\n  && true",
    "cd missing",
    "echo $((1 / 0))",
    "echo ${a!b}",
    "false &\ntrue &\nwait",
    "set +e\nset -e\nfalse",
    "(set +e)\nfalse",
    "trap 'true' EXIT\nfalse",
    "$ false",
    "true\n$ false",
    "echo 'open",
    "cat <<EOF\nnever ended",
    "if true; then",
    "false &&",
    "fi",
    "echo \0",
]


@pytest.mark.parametrize("script", FAILING)
def test_fails_alone_and_before_a_passing_line(run, script):
    last = "$ true" if script.startswith("$") else "true"

    assert run(script).returncode != 0
    assert script.endswith("&&") or run(f"{script}\n{last}\n").returncode != 0


@pytest.mark.parametrize(
    ("script", "output"),
    [
        ("mkdir d\ncd d\nx=1\nbasename $PWD; echo $x", "d\n1\n"),
        ("echo a \\\n  b # c && false\n# it's a comment", "a b\n"),
        ("echo a#b 'c; false' \"d | $(echo ')')\" $'\\'' ${x:-a;b}; true", "a#b c; false d | ) ' a;b\n"),
        ("cat <<'EOF'\nfalse\n$ it's\nEOF\ncat <<-A; cat <<<c\n\tb\n\tA", "false\n$ it's\nb\nc\n"),
        ('x="$(cat <<EOF\na\nEOF\n)"\necho "$x"', "a\n"),
        ("false || true\n! false\n! echo a | grep -q b\necho a", "a\n"),
        ("false && exit 1 || true\n{ false; echo a; } || true", "a\n"),
        ("false | tail || echo a", "a\n"),
        ("yes | head -1\nyes | grep -q y\nx=$(yes | head -1)\necho $x", "y\ny\n"),
        ("set -euo pipefail\nyes | head -1\n! false\ntrue &\nwait", "y\n"),
        ("n=$(echo a | grep b | wc -l)\necho $((n))", "0\n"),
        ("if false; then echo a; elif ! true; then echo b; else echo c; fi", "c\n"),
        ("for x in a b; do\n  [ $x = a ] && continue\n  echo $x\ndone", "b\n"),
        ("n=0\nwhile [ $n -lt 2 ]; do ((n++)); done\nfor ((i = 0; i < n; i++)); do echo $i; done", "0\n1\n"),
        ("case b in\n  a|c) false;;\n  (b) echo b\n  ;;\n  *) ;;\nesac", "b\n"),
        ("f()\n{\n  echo $1\n}\nf a\ng() { false; }\ng || echo b", "a\nb\n"),
        ("a=(x\n 'y z')\n[[ ${#a[@]} -eq 2 && ( a < b || a =~ ^(a|b)$ ) ]]\necho done", "done\n"),
        ("diff <(echo a) <(echo a) >/dev/null 2>&1 && (echo a) &>/dev/null\necho if", "if\n"),
        ('test -n "$(false; echo a)"\n((echo a); echo b)', "a\nb\n"),
        ("shopt -s extglob\ntouch a b\necho !(a)", "b\n"),
        ("set +e\nfalse\necho $?", "1\n"),
        ("sleep 30 &\nkill $!\nwait\necho a", "a\n"),
        ("$ echo a \\\n>   b\na b\nit's output\n\n$ cat <<EOF\n> c\n> EOF\nc", "a b\nc\n"),
        ("echo a\r\necho b\r\n", "a\nb\n"),
    ],
)
def test_passes_as_its_author_means(run, script, output):
    result = run(script)

    assert (result.returncode, result.stdout) == (0, output), result.stderr


def test_stops_at_the_failing_line_and_names_it(run):
    result = run("echo a\n\n(exit 7) && echo 'b'\necho c")

    assert (result.returncode, result.stdout) == (7, "a\n")
    assert result.stderr == "Line 3 failed with exit 7: (exit 7) && echo 'b'\n"


@pytest.mark.parametrize("script", ["", "# only a comment", "(" * 5000], ids=["empty", "comment", "deep"])
def test_nothing_to_run_is_no_pass(run, script):
    assert run(script).returncode == 2


def test_a_simple_command_goes_to_bash_as_it_is():
    assert shell_arguments("CI=1 pytest -k 'a or b' >log")[-2:] == ["-c", "CI=1 pytest -k 'a or b' >log"]
