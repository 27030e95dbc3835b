"""Writes a run's page again and again while the run goes on, for `report --follow`."""

import time
from collections.abc import Callable, Iterable

from ralphterm.reports.html.page import FollowOptions, render_page
from ralphterm.reports.html.report_data import ReportData, read_report_data
from ralphterm.reports.journal import RunReader

_SHORTEST_INTERVAL = 2.0
# A large page is written less often, so that it takes a tenth of a core at most.
_INTERVAL_PER_SECOND_OF_WORK = 10


def follow_run(
    reader: RunReader, write: Callable[[Iterable[bytes]], None], on_first_page: Callable[[], None]
) -> ReportData:
    """Keep the page current until the run ends or is killed, and return what the last page shows.

    However this ends, the last page does not refresh.
    """

    def write_page(is_running: bool, refresh_s: float | None) -> ReportData:
        report = read_report_data(reader.folder, {reader.run_id} if is_running else ())
        write(render_page(report, FollowOptions(refresh_s if report.state == "running" else None)))
        return report

    report, interval, due = None, _SHORTEST_INTERVAL, 0.0
    try:
        for is_running in reader.rounds(follow=True):
            started = time.monotonic()
            if is_running and started < due:
                continue
            is_first = report is None
            report = write_page(is_running, interval)
            if is_first:
                on_first_page()
            interval = max(_SHORTEST_INTERVAL, _INTERVAL_PER_SECOND_OF_WORK * (time.monotonic() - started))
            due = started + interval
    except (KeyboardInterrupt, SystemExit):
        write_page(next(reader.rounds(follow=False)), None)
        raise
    assert report
    return report


def wait_for_start(reader: RunReader) -> None:
    """Wait until the run has its first event, which comes a moment after it counts as running."""
    for _ in reader.rounds(follow=True):
        if any(reader.new_events()):
            return
