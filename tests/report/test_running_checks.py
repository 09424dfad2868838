"""A running check has one line that changes, and floods no log or timeline."""

import io
import sys

from orchestra.cli.progress import ProgressPrinter
from orchestra.core.events import Event
from orchestra.core.secrets import Redactor
from orchestra.core.status import Status
from orchestra.report.html.page import RunPage
from orchestra.report.html.standalone import report_html
from orchestra.report.lines import lines_of
from orchestra.report.running_checks import RunningChecks
from orchestra.tui.contents import log_of
from tests.support.puppet import FINISH, Puppet


def note(side, seconds, done=False):
    text = f"pytest on the {side}: {'passed' if done else f'{seconds:.0f} s'}"
    data = {"text": text, "check": "pytest", "side": side, "seconds": seconds, "done": done}
    return Event(1000 + int(seconds), 0, seconds, "progress", data)


TICKS = [note("change", 4.99 * number) for number in range(14)]
DONE = note("change", 68, done=True)


def test_a_log_gets_the_start_each_half_minute_and_the_result():
    logged = [line.partition(": ")[2] for event in (*TICKS, DONE) for line in lines_of(event)]
    assert logged == ["0 s", "30 s", "60 s", "passed"]
    assert [line.text for event in (*TICKS, DONE) for line in log_of(event)] == [DONE.data["text"]]


def test_each_side_has_a_line_until_it_is_done_or_the_run_ends():
    checks = RunningChecks([note("base", 0), *TICKS, note("base", 70)])
    assert checks.lines == ["pytest on the base: 70 s", "pytest on the change: 65 s"]
    checks.add(DONE)
    assert checks.lines == ["pytest on the base: 70 s"]
    checks.add(Event(2000, 0, 71, "run_ended", {"status": "cancelled"}))
    assert checks.lines == []


async def test_the_page_and_the_terminal_show_only_the_latest_note(buggy, monkeypatch):
    run, _ = await Puppet(FINISH).run(buggy)
    events = await run.events()
    started = [*events[: 1 + [event.kind for event in events].index("run_started")], *TICKS]

    html = report_html(RunPage(started, Status.RUNNING, b"", Redactor([])))
    assert html.count("pytest on the change") == 1 and "change: 65 s" in html
    assert "pytest on the" not in report_html(RunPage(started, Status.INTERRUPTED, b"", Redactor([])))

    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    with ProgressPrinter() as progress:
        for event in started:
            progress(event)
        progress._live.refresh()
        progress(DONE)
    assert "  pytest on the change: 65 s" in terminal.getvalue()
    # The footer's rows are indented, and lines that stay are not.
    assert terminal.getvalue().replace("  pytest on", "").count("pytest on the change") == 1
