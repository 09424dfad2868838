"""What one measured run of one check showed."""

from dataclasses import dataclass, field

from orchestra.proof.evidence.check_scope import CommandScope
from orchestra.proof.evidence.reports import Lines
from orchestra.proof.results import CheckRun


@dataclass
class PythonTrace:
    """A context is what was going on as a line ran: `test NAME`, a fixture that tests share, or ``."""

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
    run: CheckRun
    steps: list[CommandScope]
    python: PythonTrace = field(default_factory=PythonTrace)
    reported: dict[str, Lines] = field(default_factory=dict)
    """From coverage reports, which do not tell tests apart."""
    unreadable: str = ""
    """Why a coverage report was left out."""
