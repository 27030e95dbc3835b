"""The names of failed tests, read from lines that real test runners printed."""

import pytest

from ralphterm.run.failed_tests import read_failed_tests

OUTPUTS = {
    "pytest": (
        "ERROR    root:a.py:1 a log line\nERROR b.py\n"
        "FAILED a.py::T::test_b[x y] - ZeroDivisionError: divi...\n"
        "SUBFAILED(i=1) a.py::T::test_a - AssertionError: None\n",
        {"b.py", "a.py::T::test_b[x y]", "a.py::T::test_a"},
    ),
    "unittest": (
        "ERROR: test_b (a.T.test_b)\nFAIL: test_a (a.T.test_a) (i=1)\nFAILED (failures=1, errors=1)\n",
        {"a.T.test_a", "a.T.test_b"},
    ),
    "go": (
        "--- FAIL: TestA (0.00s)\n    --- FAIL: TestA/s (0.00s)\nFAIL\n"
        "FAIL\ta\t0.007s\nFAIL\ta/b [build failed]\n",
        {"TestA", "TestA/s", "a", "a/b"},
    ),
    "cargo": (
        "test b ... ok\r\ntest a ... \x1b[31mFAILED\x1b(B\x1b[m\r\n"
        "test result: FAILED. 1 passed; 1 failed\r\n",
        {"a"},
    ),
    "jest": (
        "FAIL ./a.test.js (5.2 s)\n  ● Console\n  ● grp › in\nFAIL ./b.test.js\n"  # noqa: RUF001
        "  ● Test suite failed to run\n",
        {"./a.test.js", "grp › in", "./b.test.js"},  # noqa: RUF001
    ),
    "vitest": (
        " FAIL  b.test.js [ b.test.js ]\n FAIL  a.test.js > grp > in\n",
        {"b.test.js", "a.test.js > grp > in"},
    ),
    "mocha": (
        "  1) top\n  grp\n    2) in\n\n  2 failing\n\n  1) top:\n     Error: y\n"
        "\n  2) grp\n       in:\n     Error:\n",
        {"top", "grp in"},
    ),
    "node": (
        "  ✖ in (0.16069ms)\n✖ td (0.07ms) # TODO\n✖ /copy-1/b.test.js (246.2ms)\n✖ failing tests:\n",
        {"in", "b.test.js"},
    ),
    "tap": ("    not ok 1 - in\nok 2 - fine\nnot ok 3 - td # TODO\n", {"in"}),
    "eslint": ("✖ 3 problems (3 errors, 0 warnings)\n", set()),
}


@pytest.fixture
def read(tmp_path):
    def read(output):
        (tmp_path / "log").write_text(output)
        return read_failed_tests(tmp_path / "log")

    return read


@pytest.mark.parametrize("runner", OUTPUTS)
def test_names_hold_nothing_that_differs_between_runs(read, runner):
    output, names = OUTPUTS[runner]
    assert read(output).names == names


def test_where_cargo_stopped_early_only_a_test_that_passed_before_is_new(read):
    before = read("test a ... ok\ntest b ... FAILED\nerror: test failed, to rerun pass `--test b`\n")
    assert read("test a ... FAILED\n").new_since(before) == {"a"}
    assert not read("test a ... ok\ntest b ... ok\ntest c ... FAILED\n").new_since(before)


@pytest.mark.parametrize("runner", OUTPUTS)
@pytest.mark.parametrize(
    ("outer", "prefix"),
    [
        ("", "packages/core test: "),
        ("", "@acme/core:test: "),
        ("", "core: "),
        ("", "[@acme/core]: "),
        ("copy-2_web_1  | ", ""),
        ("web-1  | ", "packages/core test:unit: "),
    ],
)
def test_names_are_read_behind_a_prefix_and_between_other_lines(read, runner, outer, prefix):
    output, names = OUTPUTS[runner]
    mixed = "".join(f"{outer}{prefix}{line}\nother test: fine\n" for line in output.splitlines())
    assert read(mixed).names == {prefix + name for name in names}


def test_an_old_failure_does_not_excuse_its_namesake_in_another_package(read):
    old = "a test: not ok 1 - add\n"
    before = read(old)
    assert read(f"{old}b test: not ok 1 - add\n").new_since(before) == {"b test: add"}


@pytest.mark.parametrize(
    ("line", "old", "new"),
    [
        ("FAILED {}test_a.py::test_add\n", "", "tests/"),
        ("FAIL: test_add ({}test_a.T.test_add)\n", "", "tests."),
    ],
)
def test_an_old_failure_that_was_moved_is_not_new_but_a_second_one_is(read, line, old, new):
    before = read(line.format(old))
    assert not read(line.format(new)).new_since(before)
    assert read(line.format(old) + line.format(new)).new_since(before)
