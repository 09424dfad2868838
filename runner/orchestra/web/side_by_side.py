"""Lays out several answers to one question side by side, with their differences marked."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import groupby

from markupsafe import Markup

from orchestra.core.text import clip, inert
from orchestra.evals.results import AssertionResult, CaseResult

# Matching takes quadratic time at worst.
MAX_LENGTH = 12_000


@dataclass(frozen=True)
class Column:
    """One answer, with its assertions and cost."""

    title: str
    text: str = ""
    status: str = ""
    """`passed`, `failed`, `error`, or empty where nothing was asserted."""
    note: str | None = None
    assertions: Sequence[AssertionResult] = ()
    cost_usd: float | None = 0.0
    tokens: int = 0
    seconds: float = 0.0
    run_id: str | None = None

    @classmethod
    def of(cls, case: CaseResult, title: str) -> "Column":
        """Return the column for a case's result."""
        response = case.response
        figures = case.cost_usd, response.tokens.total, response.seconds
        return cls(title, response.text, case.status, case.error, case.assertions, *figures, case.run_id)


@dataclass(frozen=True)
class Row:
    """The answers to one question."""

    name: str
    columns: Sequence[Column]

    @property
    def texts(self) -> list[Markup]:
        """Each column's text as HTML, with the differences marked."""
        return marked([column.text for column in self.columns], r"\w+\s*|\W\s*")

    def differs(self, assertion: AssertionResult) -> bool:
        """Return whether another column has the opposite result for this assertion."""
        others = (other for column in self.columns for other in column.assertions)
        same = (
            other for other in others if (other.kind, other.expected) == (assertion.kind, assertion.expected)
        )
        return any(other.passed != assertion.passed for other in same)


def rows_of(cases: Iterable[tuple[str, CaseResult]]) -> list[Row]:
    """Return a row for each case, with a column for each result. `cases` pairs a model's name with a result."""
    cases = list(cases)
    repeated = any(case.attempt > 1 for _, case in cases)
    rows: dict[str, list[Column]] = {}
    for model, case in cases:
        title = " · ".join(filter(None, [model, f"attempt {case.attempt}" if repeated else ""]))
        rows.setdefault(case.name, []).append(Column.of(case, title))
    return [Row(name, columns) for name, columns in rows.items()]


def marked(texts: Sequence[str], unit: str) -> list[Markup]:
    """Return the texts as HTML, with the differences marked.

    The first text that is not empty is compared with each of the others. `unit` is a regular expression for
    the pieces to compare, such as words or lines.
    """
    units = [re.findall(unit, inert(clip(text, MAX_LENGTH))) for text in texts]
    nonempty = [at for at, pieces in enumerate(units) if pieces]
    marks: list[set[int]] = [set() for _ in texts]
    for at in nonempty[1:]:
        first, other = ([piece.strip() for piece in units[index]] for index in (nonempty[0], at))
        for change, start, end, other_start, other_end in SequenceMatcher(None, first, other).get_opcodes():
            if change != "equal":
                marks[nonempty[0]].update(range(start, end))
                marks[at].update(range(other_start, other_end))
    return [_joined(*pair) for pair in zip(units, marks, strict=True)]


def _joined(units: Sequence[str], marks: set[int]) -> Markup:
    stretches = groupby(range(len(units)), key=marks.__contains__)
    return Markup("").join(
        Markup("<mark>{}</mark>" if is_marked else "{}").format("".join(units[at] for at in places))
        for is_marked, places in stretches
    )
