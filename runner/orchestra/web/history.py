"""The page that charts cost, tokens and outcomes over time, by model or by agent."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import Annotated, Literal

from pydantic import Field
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from orchestra.core.spending import dollars
from orchestra.core.status import Status
from orchestra.journal.store import RunRow
from orchestra.journal.usage import Use, uses_since
from orchestra.web.app_state import Form, app_state_of, query, render
from orchestra.web.charts import Amounts, chart_of

_COLOURS = ("c1", "c2", "c3", "c4", "c5")
_OTHERS = "Others"
_OUTCOMES = {
    "Succeeded": "good",
    "Incomplete": "c3",
    "Failed": "bad",
    "Stopped": "warn",
    "Unfinished": "plain",
}
_OUTCOME_OF = {
    Status.SUCCEEDED: "Succeeded",
    Status.INCOMPLETE: "Incomplete",
    **dict.fromkeys((Status.FAILED, Status.CHECKS_FAILED, Status.NO_CHANGES), "Failed"),
    **dict.fromkeys((Status.LIMIT_REACHED, Status.INTERRUPTED, Status.CANCELLED), "Stopped"),
}


class HistoryFilters(Form):
    """The page's query string."""

    by: Literal["model", "agent"] = "model"
    days: Annotated[int, Field(ge=1, le=366)] = 30
    repo: str | None = None


@dataclass(frozen=True)
class UsageTotal:
    """The usage and run outcomes of one model or agent, or of all."""

    uses: Sequence[Use]
    outcomes: Counter[str]

    def of(self, name: str) -> float:
        """Return the sum of one field of the usage, such as `cost_usd`."""
        return sum(getattr(use, name) for use in self.uses)


def show(request: Request) -> Response:
    """Render the history page."""
    state, filters = app_state_of(request), query(request, HistoryFilters)
    days = [date.today() - timedelta(back) for back in reversed(range(filters.days))]
    since = datetime.combine(days[0], time.min).timestamp()
    with state.store() as store:
        uses = uses_since(store, since, filters.repo)
        rows = store.runs(repository=filters.repo, limit=-1, trials=False)
    runs = {row.id: row for row in rows if row.updated >= since}

    sums = _sums(uses, runs, filters.by)
    colours = dict(zip(sums, _COLOURS, strict=False)) | {_OTHERS: "plain"}

    def daily(amount: Callable[[Use], float]) -> Amounts:
        found: dict[tuple[date, str], float] = defaultdict(int)
        for use in uses:
            name = getattr(use, filters.by)
            found[date.fromisoformat(use.day), name if name in colours else _OTHERS] += amount(use)
        return found

    ended = Counter((date.fromtimestamp(row.updated), _outcome(row)) for row in runs.values())
    return render(
        request,
        "history.html",
        filters=filters,
        repositories=state.repositories(),
        days=days,
        total=UsageTotal(uses, Counter(map(_outcome, runs.values()))),
        sums=sums,
        colours=colours,
        outcomes=_OUTCOMES,
        compact=compact,
        charts=[
            chart_of("Cost", days, daily(lambda use: use.cost_usd), colours, dollars),
            chart_of("Tokens", days, daily(lambda use: use.tokens), colours, compact),
            chart_of("Outcomes", days, ended, _OUTCOMES, compact),
        ],
    )


def compact(number: float) -> str:
    """Return a number in short form, such as 1.2M."""
    size, letter = next(unit for unit in ((1e9, "B"), (1e6, "M"), (1e3, "k"), (0, "")) if number >= unit[0])
    return f"{round(number / (size or 1), 1):g}{letter}"


def _sums(uses: Sequence[Use], runs: Mapping[str, RunRow], by: str) -> dict[str, UsageTotal]:
    """Return the totals by model or agent, most expensive first. A run counts once for each that worked in it."""
    groups: dict[str, list[Use]] = defaultdict(list)
    for use in uses:
        groups[getattr(use, by)].append(use)
    sums = {
        name: UsageTotal(own, Counter(_outcome(runs[id]) for id in {use.run_id for use in own} if id in runs))
        for name, own in groups.items()
    }
    return dict(sorted(sums.items(), key=lambda item: (-item[1].of("cost_usd"), -item[1].of("tokens"))))


def _outcome(row: RunRow) -> str:
    return _OUTCOME_OF.get(row.status, "Unfinished")


ROUTES = [Route("/history", show)]
