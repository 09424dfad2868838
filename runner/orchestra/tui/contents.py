"""Turns events and patches into the lines of the log, diff and attempts pages."""

import re
from collections.abc import Iterator, Mapping, Sequence

from orchestra.core.diffs import split_by_file
from orchestra.core.effects import AgentStopped, Heard, ToolUsed
from orchestra.core.events import Event
from orchestra.core.notes import NetworkRefused, RunEnded, WarningNote
from orchestra.report.gaps import Gaps
from orchestra.report.lines import log_lines
from orchestra.report.running_checks import is_interim
from orchestra.tasks.take_attempt import Attempt
from orchestra.tui.page import BAD, BUSY, GOOD, MUTED, NOTICE, Line

_TIMED = re.compile(r"( *\d+:\d\d {0,2})(.*)", re.S)
_HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)")
_EVENT_STYLES = {
    WarningNote.kind: NOTICE,
    NetworkRefused.kind: NOTICE,
    AgentStopped.kind: NOTICE,
    Heard.kind: BUSY,
    RunEnded.kind: "bold",
}


def log_of(event: Event) -> Iterator[Line]:
    """Yield an event's lines for the log, with the time in the margin."""
    style = _EVENT_STYLES.get(event.kind, "" if event.path else MUTED)
    if isinstance(event.payload, ToolUsed) and event.payload.result.is_error:
        style = BAD
    for line in () if is_interim(event) else log_lines(event):
        _, time, text, _ = _TIMED.split(line)
        yield Line(text, style, time)


def diff_of(patch: bytes, gaps: Gaps | None = None) -> Iterator[Line]:
    """Yield a patch's lines. A removed line has its old line number, and any other its new one."""
    if not patch:
        yield Line("Nothing has changed.", MUTED)
    for number, file in enumerate(split_by_file(patch.decode(errors="replace"))):
        yield from [Line()] * (number > 0)
        yield from _file_header(file.header.removeprefix("diff --git "))
        for hunk in re.split(r"^(?=@@ )", file.hunks, flags=re.M)[1:]:
            yield from _hunk(hunk, (gaps or {}).get(file.path, {}))


def lines_of_attempts(attempts: Sequence[Attempt]) -> Iterator[Line]:
    """Yield each attempt's diff under its name, and why it won or lost."""
    if not any(attempt.ref for attempt in attempts):
        yield Line("This run kept no other attempt.", MUTED)
        return
    for attempt in attempts:
        yield from (Line(attempt.title, "bold $text-accent"), Line(attempt.note, MUTED))
        yield from (*diff_of(attempt.patch), Line())


def _file_header(header: str) -> Iterator[Line]:
    text, binary, _ = header.partition("\nGIT binary patch")
    names, *details = text.rstrip("\n").split("\n")
    same = re.fullmatch(r'("?)a/(.*) \1b/\2', names)
    yield Line(_escaped(same[1] + same[2] if same else names), "bold on $panel")
    for detail in details:
        if not detail.startswith(("index ", "--- ", "+++ ")):
            yield Line(_escaped(detail), MUTED)
    if binary:
        yield Line("A binary file.", MUTED)


def _hunk(hunk: str, gaps: Mapping[int, str]) -> Iterator[Line]:
    title, *lines = hunk.removesuffix("\n").split("\n")
    old, new = map(int, _HUNK.findall(title)[0])
    yield Line(_escaped(title), BUSY, " " * 6)
    for line in lines:
        sign, text = line[:1], _escaped(line.removesuffix("\r"))
        if sign == "\\":
            yield Line(text, MUTED, " " * 6)
            continue
        style = {"+": f"{GOOD} on $success 12%", "-": f"{BAD} on $error 12%"}.get(sign, "")
        if sign != "-" and new in gaps:
            yield Line(text, style, f"{new:5}!")
            yield Line(f"^ {gaps[new]}", f"{NOTICE} on $warning 12%", f"{'!':>6}")
        else:
            yield Line(text, style, f"{old if sign == '-' else new:5} ")
        old, new = old + (sign != "+"), new + (sign != "-")


def _escaped(text: str) -> str:
    """Return text with unprintable characters escaped. Dropping them would hide part of a change from review."""
    text = text.expandtabs(4)
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
