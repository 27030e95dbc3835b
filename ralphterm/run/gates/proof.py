"""Proves that the tests look at the working copy, by breaking its source and seeing them fail."""

import re
from collections.abc import Collection, Sequence

from ralphterm.errors import Held, HoldReason, Why
from ralphterm.git.objects import GITLINK, SYMLINK
from ralphterm.model import is_label
from ralphterm.reports.hold_text import held_for, passed_on_broken_source
from ralphterm.run.attempt import Attempt
from ralphterm.run.gates.build_output import with_build
from ralphterm.run.gates.commands import run_commands
from ralphterm.run.gates.ports import ports_served_from_checkout
from ralphterm.run.gates.test_commands import Purpose, purpose_of
from ralphterm.run.gates.test_files import SOURCE_FILE, TEST_FILE, is_test
from ralphterm.run.validation_guess import files_of
from ralphterm.state.documents import ValidationNotes
from ralphterm.text import digest, one_line
from ralphterm.threads import blocking
from ralphterm.workspace.copies.working_copy import WorkingCopy
from ralphterm.workspace.copy_changes import observe
from ralphterm.workspace.packages.manifests import Tree

# Breaking these would stop the command before it reaches any server or container.
_STARTS_THE_TESTS = re.compile(
    r"(^|/)(\.[^/]*|[^/]*[._-](config|conf|setup)\.\w+|(conftest|setup|noxfile|manage|tasks|gulpfile|build)\.\w+)$"
    r"|(^|/)(\.[^/]+|e2e|cypress|fixtures|node_modules|vendor)/"
)
_HELPERS = re.compile(r"(^|/)(scripts?|ci)/")
# No test need read these, so they do not make a repository one of source.
_NOT_UNDER_TEST = re.compile(r"^(docs?|examples?|themes?|overrides|_\w+|assets|scripts?|ci)/|^conf\.py$")
_WHY = b"ralphterm broke this file on purpose"
_NONSENSE = _WHY + b" ) ] } '\n"
# Endings that a linter accepts, so that one which runs before the tests does not fail in their place.
_FAILING_ENDINGS = {
    re.compile(r"\.py$"): b'\n\nraise RuntimeError("%s")\n' % _WHY,
    re.compile(r"(?<!\.d)\.[cm]?[jt]sx?$"): b'\nthrow new Error("%s");\n' % _WHY,
    re.compile(r"\.go$"): b'\nfunc init() { panic("%s") }\n' % _WHY,
}


async def require_proof(attempt: Attempt, copy: WorkingCopy, commands: Sequence[str]) -> None:
    """Hold the run if the commands also pass on broken source. If they are a placeholder, only note that.

    Call it after they have passed. It runs once for each set of commands, again when a new server is running
    in the checkout, and for each task while they are a placeholder.
    """
    run, tree = attempt.run, attempt.work.candidate
    attempt.work.progress.is_untested = False
    findings = run.findings
    purposes = [
        purpose_of(command, attempt.target.objects, tree, run.copies.recipe.cwd) for command in commands
    ]
    if not (tests := [each for each in purposes if each.runs_tests]):
        return
    subject = digest([(each.command, each.reaches_out) for each in tests], run.copies.recipe.cwd)
    # Other jobs wait for the result, or their work would land unproven.
    async with findings.lock:
        if findings.blind_tests:
            raise held_for(findings.blind_tests.reasons)
        if subject in findings.warned_of or subject in run.config.mode.plan_store.read().approved_commands:
            return
        ports = await blocking(ports_served_from_checkout, attempt)
        keys = {subject, *(digest(subject, port) for port in ports)}
        if not keys <= set(_notes(attempt).proven):
            blind = await _pass_on_broken_source(attempt, copy, purposes)
            if blind is None:
                return
            if blind and not ports and await blocking(_is_placeholder, attempt, tests):
                _note_untested(attempt, blind)
                return
            if blind:
                _report(attempt, subject, [each for each in purposes if each.command in blind])
                return
            attempt.target.say(
                "The tests fail on broken source, so they test the working copy.", attempt.work
            )
            notes = _notes(attempt)
            notes.proven = sorted({*notes.proven, *keys})
            run.target.store.write(notes)
        if run.config.mode.plan_store.read().doubted_commands:
            with run.config.mode.plan_store.editing() as state:
                state.doubted_commands = None


def _notes(attempt: Attempt) -> ValidationNotes:
    return attempt.run.target.store.read_or_empty(ValidationNotes)


async def _pass_on_broken_source(
    attempt: Attempt, copy: WorkingCopy, purposes: list[Purpose]
) -> list[str] | None:
    """Return the commands that pass on broken source, or None if the tree has no source yet."""
    suspects = [each for each in purposes if each.reaches_out]
    scripts = {path for each in purposes for path in each.scripts}
    is_gentle = any(each.runs_tests and (each.reaches_out or each.has_linter) for each in purposes)
    if not (tree := await blocking(_with_broken_source, attempt, scripts, is_gentle)):
        return None
    what = "the tests on broken source, which must fail"
    log = attempt.folder / "proof.log"

    async def passes(lines: list[str]) -> bool:
        outcome = await run_commands(attempt, copy, tree, with_build(attempt, lines), log, announced_as=what)
        return not outcome.failure

    if not suspects:
        commands = [each.command for each in purposes if each.runs_tests]
        return commands if await passes(commands) else []
    # Each alone, since unit tests that fail say nothing of those in a container.
    for suspect in suspects:
        earlier = purposes[: purposes.index(suspect)]
        # These may be what brings the code to the container.
        steps = [
            f"({each.command}\n) || true" for each in earlier if not (each.runs_tests or each.only_reads)
        ]
        if await passes([*steps, suspect.command]):
            return [suspect.command]
    return []


def _with_broken_source(attempt: Attempt, spared: Collection[str], is_gentle: bool) -> str | None:
    """Return the work's tree with its source broken, or None if it has no source.

    A gentle break passes a linter, and shows only when the code runs.
    """
    objects, tree = attempt.target.objects, attempt.work.candidate
    empty, nonsense = objects.store(b""), objects.store(_NONSENSE)
    files = {
        path: new
        for path, (_, new) in objects.changes(None, tree).items()
        if new and new.mode not in (SYMLINK, GITLINK) and new.oid != empty and path not in spared
        if SOURCE_FILE.search(path) or (new.mode == "100755" and re.search(r"(^|/)bin/[^./]+$", path))
        if not (TEST_FILE.search(path) or _STARTS_THE_TESTS.search(path))
        if not (is_gentle and _HELPERS.search(path))
    }
    if all(map(_NOT_UNDER_TEST.search, files)):
        return None
    edits = {}
    for path, entry in files.items():
        ending = next((text for names, text in _FAILING_ENDINGS.items() if names.search(path)), None)
        blob = nonsense
        if is_gentle and ending:
            blob = objects.store(_ending_with(objects.content(entry), ending))
        edits[path] = entry._replace(oid=blob)
    return objects.edit(tree, edits)


def _ending_with(code: bytes, ending: bytes) -> bytes:
    """Return the code with the ending added, before the main block of a Python script, which may exit."""
    main = re.search(rb"(?m)^if __name__ ==", code)
    before, after = (code[: main.start()], b"\n" + code[main.start() :]) if main else (code, b"")
    return before.rstrip() + b"\n" + ending + after


def _is_placeholder(attempt: Attempt, tests: list[Purpose]) -> bool:
    """Say whether the command was found in a project that began the run with at most a smoke test."""
    run, objects = attempt.run, attempt.target.objects
    if not run.config.finds_validation or run.config.checks:
        return False
    if any(each.reaches_out or each.uses_containers for each in tests):
        return False
    files, found = Tree(objects, run.copies.recipe.commit).paths, attempt.validation().found
    tests_at_start = [
        path
        for each in tests
        for path in (files_of(found[each.command], files) if each.command in found else files)
        if SOURCE_FILE.search(path) and is_test(path, run.settings.test_files)
        if not (path.endswith("__init__.py") or _STARTS_THE_TESTS.search(path))
    ]
    return len(tests_at_start) <= 1


def _note_untested(attempt: Attempt, commands: list[str]) -> None:
    """Have validation count as skipped, unless `final_validate` has run too."""
    if attempt.run.source.more_validation:
        return
    attempt.work.progress.is_untested = True
    text = (
        f"Nothing is validated: `{one_line(commands[0], 80)}` passes on broken source too, "
        "so no test loads it yet."
    )
    observe(attempt.target, attempt.work, text)


def _report(attempt: Attempt, key: str, blind: list[Purpose]) -> None:
    """Hold the run for commands that pass on broken source, or warn if holds are off."""
    run, ignoring = attempt.run, [each for each in blind if each.ignores_failure]
    why: Why = "ignored-failure" if ignoring else "blind-tests"
    commands = [each.command for each in ignoring or blind]
    cause, remedy = passed_on_broken_source(why, commands)
    if run.settings.hold == "off":
        attempt.target.warn(f"{cause} {remedy}")
        run.findings.warned_of.add(key)
        return
    if is_label(plan := run.source.name_to_answer):
        held = Held(cause, f"{remedy} If that is intended, set RALPHTERM_HOLD=off.")
    else:
        with run.config.mode.plan_store.editing() as state:
            state.doubted_commands = key
        held = held_for([HoldReason(why, ("plan", ""), plan, commands)])
    run.findings.blind_tests = held
    run.agents.hold(held)
    raise held
