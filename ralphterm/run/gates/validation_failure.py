"""Words a failed validation, with hints for the implementer and a remedy for the user."""

import re
from pathlib import Path

from ralphterm.run.attempt import Attempt
from ralphterm.run.gates.commands import uncommitted_files_named
from ralphterm.run.gates.question import quoted_output
from ralphterm.run.gates.repeats import Verdict
from ralphterm.run.gates.test_files import SOURCE_FILE, is_test
from ralphterm.run.suite import LONGEST_OUTPUT, Failure
from ralphterm.run.validation_guess import PYTHON_TEST, files_of
from ralphterm.text import listing, one_line
from ralphterm.workspace.failures import GateFailed, MissingProgram, TaskFailed
from ralphterm.workspace.manual_fix import doubt_about
from ralphterm.workspace.packages.manifests import Tree, is_data_folder

# What `docker compose exec` says, in its versions 2 and 1.
_NO_CONTAINER = re.compile(r'service "[\w.-]+" is not running|No container found for ')
_SETS_TESTS_UP = re.compile(r"(?i)(^|[/._-])(setup\w*|config|helpers?|utils?)\.\w+$")


def failure_of_gate(attempt: Attempt, verdict: Verdict) -> TaskFailed:
    """Return the error for a verdict that is a failure."""
    failure, before = verdict.failure, verdict.failure_before
    assert failure
    output = quoted_output(failure.log, LONGEST_OUTPUT) + _hints_for_implementer(attempt)
    remedy = _remedy(attempt, f"{failure.command}\n{output}")
    if error := missing_program_error(verdict, remedy):
        return error
    # The implementer cannot write a file that the user already has.
    printed = output.replace(failure.command, "")
    is_hopeless = any(
        Path(path).name in printed and not attempt.target.objects.lookup(attempt.work.candidate, path)
        for path in uncommitted_files_named(attempt.run, failure.command)
    )
    if before and _NO_CONTAINER.search(printed):
        is_hopeless = True
        remedy = (
            "A working copy is a Compose project of its own, in which your containers do not run. "
            "Use `docker compose run --rm` in place of `docker compose exec`, or start them in the command."
        )
    cause = f"the validation command {failure}"
    validation = attempt.validation()
    remedy = remedy or remedy_for_tests_first(attempt, failure.command)
    if replaced := validation.moved.get(failure.command):
        cause += f", and it takes the place of `{one_line(replaced, 100)}`"
    elif before and brings_first_tests(attempt, failure.command):
        cause += ", and this task brings its first tests"
    # A command that the task brings cannot pass without it, which says nothing of the old code.
    elif before and before.command not in validation.new:
        cause += ", and validation failed before this task too"
        output += (
            f"\n\n[ralphterm] Before this task, {before}:\n{quoted_output(before.log, LONGEST_OUTPUT // 4)}"
        )
    elif not (before or attempt.is_early):
        cause += ", though validation passed before this task"
    if is_hopeless:
        return GateFailed(cause, output, remedy=remedy, budget=None)
    return GateFailed(cause, output, remedy=remedy, may_be_collision=verdict.may_be_collision)


def missing_program_error(verdict: Verdict, remedy: str = "") -> MissingProgram | None:
    """Return the error for a program or package that is missing both with and without the work, if one is."""
    failure, before = verdict.failure, verdict.failure_before
    if not (failure and before):
        return None
    if not (failure.missing and before.missing == failure.missing):
        return missing_package_error(failure, before)
    return MissingProgram(
        f"validation needs `{one_line(failure.missing, 100)}`, which was missing before too: {failure}",
        quoted_output(failure.log, LONGEST_OUTPUT),
        remedy or "Install it or put it on PATH, or correct the command. The work is kept.",
    )


def missing_package_error(failure: Failure, before: Failure) -> MissingProgram | None:
    """Return the error for declared packages that are missing both with and without the work, if any are."""
    if not (names := failure.missing_packages & before.missing_packages):
        return None
    return MissingProgram(
        f"validation needs {listing(sorted(names))}, which the project declares "
        f"but the command's Python lacks: {failure}",
        quoted_output(failure.log, LONGEST_OUTPUT),
        "Install the project's packages in the environment that the command uses, "
        "or set `setup` under [workspace] in .ralphterm.toml. The work is kept.",
    )


def brings_first_tests(attempt: Attempt, line: str) -> bool:
    """Say whether the work has tests for the command, and the code without it has none."""
    globs, validation = attempt.run.settings.test_files, attempt.validation()
    found = validation.found.get(line)

    def holds_tests(path: str) -> bool:
        if globs:
            return is_test(path, globs)
        if path.endswith(".py"):
            return bool(PYTHON_TEST.search(path))
        # Rust's tests can be in any file.
        return path.endswith(".rs") or (is_test(path, ()) and not _SETS_TESTS_UP.search(path))

    def has_tests(tree: str) -> bool:
        paths = Tree(attempt.target.objects, tree).paths
        return any(
            SOURCE_FILE.search(path) and holds_tests(path) and not is_data_folder(path)
            for path in (files_of(found, paths) if found else paths)
        )

    return (
        line not in validation.moved
        and not has_tests(attempt.work.base)
        and has_tests(attempt.work.candidate)
    )


def remedy_for_tests_first(attempt: Attempt, line: str) -> str:
    """Return advice if the work may be tests that a later task is to make pass."""
    globs = attempt.run.settings.test_files
    code = [path for path, change in attempt.changes.items() if change.new and SOURCE_FILE.search(path)]
    if not (attempt.run.source.kind == "plan" and code and all(is_test(path, globs) for path in code)):
        return ""
    other_way = ", or use --no-validate" if line in attempt.validation().found else ""
    return f"If a later task is to make these tests pass, join the two tasks{other_way}."


def _hints_for_implementer(attempt: Attempt) -> str:
    """Return notes on what the implementer's copy has, and validation did not."""
    hints, agents_copy = "", attempt.context.copy
    if ignored := attempt.work.progress.ignored:
        hints += (
            "\n\n[ralphterm] Validation ran without these, which an agent made or changed and no commit "
            f"holds: {listing(ignored, 50)}. If the work needs one, have git track it, by "
            "changing .gitignore or with `git add -f`, or have the commands make it. "
            "git keeps no empty folder."
        )
    if agents_copy and (patched := agents_copy.patched_packages()):
        hints += (
            "\n\n[ralphterm] Validation ran without your changes to the installed packages, such as "
            f"{listing(patched, 3)}. It gets only those that the manifests and lock files ask for."
        )
    return hints


def _remedy(attempt: Attempt, text: str) -> str:
    """Return advice if the failure in `text` may be for lack of the user's uncommitted files."""
    run, work = attempt.run, attempt.work
    if run.settings.verify_only and (doubtful := work.users_files.doubtful):
        return f"{doubt_about(work.task_id, doubtful)}, so it was left out. Commit it first."
    unseen = [
        path for path in run.documents.uncommitted if path not in work.joined and Path(path).name in text
    ]
    if not unseen:
        return ""
    return (
        f"Validation does not see your uncommitted changes to {listing(unseen)}. "
        "If it needs them, commit them."
    )
