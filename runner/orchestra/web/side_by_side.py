"""Several answers to one question, with their differences marked."""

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
        said = case.response
        figures = case.cost_usd, said.tokens.total, said.seconds
        return cls(title, said.text, case.status, case.error, case.assertions, *figures, case.run_id)


@dataclass(frozen=True)
class Row:
    name: str
    columns: Sequence[Column]
    is_patch: bool = False

    @property
    def texts(self) -> list[Markup]:
        return marked(
            [column.text for column in self.columns], r"[^\n]+|\n" if self.is_patch else r"\w+\s*|\W\s*"
        )

    def differs(self, assertion: AssertionResult) -> bool:
        """Whether another column has the opposite result for it."""
        others = (each for column in self.columns for each in column.assertions)
        same = (each for each in others if (each.kind, each.expected) == (assertion.kind, assertion.expected))
        return any(each.passed != assertion.passed for each in same)


def rows_of(cases: Iterable[tuple[str, CaseResult]]) -> list[Row]:
    """A row for each case, with a column for each of its results. Each comes with its model's name."""
    cases = list(cases)
    repeated = any(case.attempt > 1 for _, case in cases)
    rows: dict[str, list[Column]] = {}
    for model, case in cases:
        title = " · ".join(filter(None, [model, f"attempt {case.attempt}" if repeated else ""]))
        rows.setdefault(case.name, []).append(Column.of(case, title))
    return [Row(name, columns) for name, columns in rows.items()]


def marked(texts: Sequence[str], unit: str) -> list[Markup]:
    """Each text is held against the first that says anything, and that one against all the others."""
    units = [re.findall(unit, inert(clip(text, MAX_LENGTH))) for text in texts]
    said = [at for at, each in enumerate(units) if each]
    marks: list[set[int]] = [set() for _ in texts]
    for at in said[1:]:
        first, other = ([each.strip() for each in units[index]] for index in (said[0], at))
        for change, start, end, other_start, other_end in SequenceMatcher(None, first, other).get_opcodes():
            if change != "equal":
                marks[said[0]].update(range(start, end))
                marks[at].update(range(other_start, other_end))
    return [_joined(*pair) for pair in zip(units, marks, strict=True)]


def _joined(units: Sequence[str], marks: set[int]) -> Markup:
    stretches = groupby(range(len(units)), key=marks.__contains__)
    return Markup("").join(
        Markup("<mark>{}</mark>" if is_marked else "{}").format("".join(units[at] for at in places))
        for is_marked, places in stretches
    )
