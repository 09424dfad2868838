"""What one measured run of one check showed, and the reasons to distrust it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from orchestra.proof.evidence.check_scope import CommandScope
from orchestra.proof.evidence.languages import language
from orchestra.proof.evidence.reports import Lines
from orchestra.proof.results import STOPPED_EARLY, UNREADABLE_REPORT, CheckRun

_PLAIN_PYTHON = re.compile(r"(?:\S*/)?python[\d.]* (?:[\w./-]+\.py|-m \w|-c )[^&|;]*")


@dataclass
class PythonTrace:
    """The Python lines that ran, by context.

    A context is what was going on as a line ran: `test NAME`, a fixture that tests share, or "" for neither.
    """

    lines: dict[str, dict[int, set[str]]] = field(default_factory=dict)
    """For each changed file that was run, the contexts of its watched lines."""
    tests: dict[str, set[str]] = field(default_factory=dict)
    """Each test's contexts."""
    doubts: dict[str, str] = field(default_factory=dict)
    """Why lines may have run unseen, by context."""
    copies: set[str] = field(default_factory=set)
    """Files of which an installed copy was run."""
    stale: set[str] = field(default_factory=set)
    """Files that were used in a form that cannot be traced: an older copy, compiled, or read as text."""
    seen: bool = False
    """Some Python process loaded the hook."""

    def contexts(self, path: str, lines: frozenset[int] | set[int]) -> set[str]:
        found = self.lines.get(path, {})
        return set().union(*(found[line] for line in lines if line in found))

    def tests_in(self, contexts: set[str]) -> list[str]:
        return [test for test, own in self.tests.items() if not own.isdisjoint(contexts)]


@dataclass
class Trace:
    """One check's results in the measured run, with its coverage."""

    run: CheckRun
    steps: list[CommandScope]
    python: PythonTrace = field(default_factory=PythonTrace)
    reported: dict[str, Lines] = field(default_factory=dict)
    """From coverage reports, which do not tell tests apart."""
    unreadable: str = ""
    """Why a coverage report was left out."""


def doubt_about(path: str, traces: Sequence[Trace]) -> str:
    """Return why a line of this file may have run unseen, as a clause, or "" if the measurement can be
    trusted.
    """
    kind = language(path)
    relevant = [trace for trace in traces if _may_run(trace, kind) or trace.python.lines.get(path)]
    if not relevant:
        return f"no check was seen to run {kind}"
    if reason := next(filter(None, map(_cut_short, relevant)), ""):
        return reason
    hooked = kind == "Python" and any(trace.python.seen for trace in traces)
    if hooked and not any(path in trace.reported for trace in traces):
        return _python_doubt(path, traces, relevant)
    if not all(path in trace.reported for trace in relevant):
        return "no coverage of it could be had from the checks"
    # Elsewhere, a file with no line run at all may have been built into another, which the tests ran.
    if kind != "Go" and not any(ran for trace in relevant for ran in trace.reported[path].values()):
        return "the checks did not load it in a form that can be traced"
    return ""


def _may_run(trace: Trace, kind: str | None) -> bool:
    return any(not step.lints and step.language in (None, kind) for step in trace.steps)


def _cut_short(trace: Trace) -> str:
    if trace.run.exit_code is None or trace.run.problem.startswith((STOPPED_EARLY, UNREADABLE_REPORT)):
        return f"the measured run was cut short ({trace.run.problem})"
    if trace.run.exit_code != 0 and not trace.run.passing:
        return "the checks failed in the measured run"
    return trace.unreadable


def _python_doubt(path: str, traces: Sequence[Trace], relevant: Sequence[Trace]) -> str:
    if reason := next((reason for trace in traces for reason in trace.python.doubts.values()), ""):
        return reason
    was_run = any(path in trace.python.lines for trace in traces)
    if not was_run and any(path in trace.python.stale for trace in traces):
        return "the tests use a copy of it that cannot be traced"
    if not all(map(_all_python_seen, relevant)) or not (was_run or any(t.python.tests for t in traces)):
        return "a check may run Python where it cannot be traced"
    return ""


def _all_python_seen(trace: Trace) -> bool:
    if trace.python.tests:
        ran = trace.run.having("passed", "failed", "outdated")
        return sum(".py::" in test for test in ran) <= len(trace.python.tests)
    if trace.run.reported:
        # The tests are in another language, or there are none.
        return not any(".py::" in test for test in trace.run.tests) and (
            trace.python.seen or all(step.language != "Python" for step in trace.steps)
        )
    return trace.python.seen and bool(_PLAIN_PYTHON.fullmatch(trace.run.command))
