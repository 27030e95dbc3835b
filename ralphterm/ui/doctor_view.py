"""What `doctor` found."""

from dataclasses import asdict

from ralphterm.engine.checkup.finding import Finding
from ralphterm.text import counted, one_line
from ralphterm.ui.screen import Screen

_TONES = {"ok": "good", "warning": "warning", "fault": "bad"}
_MARGIN = " " * 9


def show_finding(finding: Finding, screen: Screen) -> None:
    if screen.as_json:
        return
    screen.say(f"{finding.status:<9}{finding.check}: {one_line(finding.text, 2000)}", _TONES[finding.status])
    for line in finding.output.strip().splitlines():
        screen.say(f"{_MARGIN}| {line}", "quote")
    if finding.remedy:
        screen.say(f"{_MARGIN}remedy: {one_line(finding.remedy, 2000)}")


def show_conclusion(findings: list[Finding], screen: Screen) -> None:
    faults, warnings = (sum(each.status == status for each in findings) for status in ("fault", "warning"))
    if screen.as_json:
        screen.document({"schema_version": 1, "ok": not faults, "findings": list(map(asdict, findings))})
    else:
        screen.say(f"{counted(faults, 'fault')}, {counted(warnings, 'warning')}.", "heading")
