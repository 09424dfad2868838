"""Prints the progress and results of suites as text."""

import textwrap
from collections.abc import Sequence
from datetime import datetime

from orchestra.cli.output import print_table, say, warn
from orchestra.core.spending import dollars
from orchestra.core.text import count, one_line
from orchestra.evals.results import CaseResult, SuiteResult, Tally
from orchestra.report.phrases import duration

_COLORS = {"passed": "green", "failed": "red", "error": "yellow"}


def print_progress(case: CaseResult, done: int, total: int) -> None:
    """Print a line to stderr for a case that has finished."""
    say(f"[{done}/{total}] {case.status}: {one_line(case.name, 100)}", err=True)


def print_result(result: SuiteResult) -> None:
    """Print each case's status, the assertions that failed, and the totals."""
    for text in result.warnings:
        warn(text)
    how = "recorded replies" if result.replayed else _ran_on(result)
    say(f"\n{result.name} ({', '.join(filter(None, [result.target, how]))})", bold=True)
    repeated = len(result.cases) > len(result.by_case)
    for name, tally in result.by_case.items():
        rate = (
            f"  {tally.passed}/{tally.passed + tally.failed} ({percent(tally.pass_rate)})" if repeated else ""
        )
        say(f"  {tally.status:<7}{one_line(name, 100)}{rate}", color=_COLORS[tally.status])
        # One run of each kind is enough to see what goes wrong.
        for case in {
            attempt.status: attempt for attempt in reversed(result.cases) if attempt.name == name
        }.values():
            _print_failures(case)
    spent = f"{dollars(result.cost_usd)}, {duration(result.seconds)}"
    say(f"{_counts(result.tally)}; {spent}. Stored as {result.id}.", color=_COLORS[result.status])


def _ran_on(result: SuiteResult) -> str:
    return " on ".join(filter(None, [result.engine, result.model]))


def print_history(results: Sequence[SuiteResult]) -> None:
    """Print a table of stored results."""
    if not results:
        say("No suite has been run here yet.")
        return
    rows = (
        (
            result.id,
            f"{datetime.fromtimestamp(result.started):%Y-%m-%d %H:%M}",
            result.suite,
            "(replay)" if result.replayed else _ran_on(result),
            _counts(result.tally),
            percent(result.tally.pass_rate),
            dollars(result.cost_usd),
        )
        for result in results
    )
    print_table(("ID", "STARTED", "SUITE", "MODEL", "CASES", "PASS RATE", "COST"), rows)


def percent(rate: float | None) -> str:
    """Return a rate as a percentage, or `-` if there is none."""
    return "-" if rate is None else f"{rate:.0%}"


def _print_failures(case: CaseResult) -> None:
    for assertion in case.assertions:
        if not assertion.passed:
            _labelled("expected", assertion.expected)
            _labelled("actual", assertion.actual)
    if case.error:
        _labelled("error", case.error)
    if case.status != "passed" and case.run_id:
        _labelled("see", f"orchestra logs {case.run_id}")


def _labelled(label: str, text: str) -> None:
    say(f"{'':9}{label:<10}{textwrap.indent(text, ' ' * 19).lstrip()}")


def _counts(tally: Tally) -> str:
    return f"{tally.passed} passed, {tally.failed} failed" + (
        f", {count(tally.errors, 'error')}" if tally.errors else ""
    )
