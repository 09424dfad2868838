"""Finds the lines of a run's diff that its tests do not cover."""

import re
from collections.abc import Iterator, Mapping

from orchestra.core.diffs import unquote
from orchestra.core.status import Status
from orchestra.core.text import one_line
from orchestra.report.run_state import RunState

Gaps = Mapping[str, Mapping[int, str]]
"""What the tests miss, by path and by line of the new file."""
_HUNK = re.compile(r"@@ -\d+(?:,\d+)? \+(\d+)")
_NEW_FILE = re.compile(r'^\+\+\+ ("b/.*"|b/.*?)\t?$', re.M)


def gaps_of(run_state: RunState) -> Gaps:
    """Return the gaps in the run's tests.

    There are none while the team is still working, since its files may have changed since they were measured.
    """
    at_work = run_state.status.is_live or run_state.status in (Status.INTERRUPTED, Status.WAITING)
    found: dict[str, dict[int, str]] = {}
    for gap in run_state.proof.evidence.gaps if run_state.proof and not at_work else ():
        lines, why = found.setdefault(gap.path, {}), one_line(gap.why, 300)
        lines[gap.line] = f"{lines[gap.line]} {why}" if gap.line in lines else why
    return found


def new_path(header: str) -> str:
    """Return the new path that a diff's file header names, or "" if the file was deleted."""
    named = _NEW_FILE.search(header)
    return unquote(named[1]).removeprefix("b/") if named else ""


def with_gaps(patch: str, gaps: Gaps) -> Iterator[tuple[str, str | None]]:
    """Yield each line of a patch, with what the tests miss in it."""
    missed: Mapping[int, str] = {}
    number: int | None = None
    for line in patch.removesuffix("\n").split("\n") if patch else ():
        why = None
        if line.startswith("diff --git "):
            missed, number = {}, None
        elif hunk := _HUNK.match(line):
            number = int(hunk[1])
        elif number is None:
            missed = gaps.get(new_path(line), missed)
        elif line.startswith(("+", " ")):
            why, number = missed.get(number), number + 1
        yield line, why
