"""Divides one budget among many runs that go on at the same time."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass

from orchestra.agents.model_choice import choice_of
from orchestra.config.schema import Team
from orchestra.core.concurrency import together
from orchestra.core.errors import OrchestraError, UsageError
from orchestra.core.extensions import Extensions
from orchestra.core.home import orchestra_home
from orchestra.core.messages import Usage
from orchestra.core.spending import dollars
from orchestra.models.pricing import ASSUMED, Catalogue
from orchestra.models.routes import ModelResolver, ModelRoute
from orchestra.runs.resources import model_pool

DEFAULT_JOBS = 4
MAX_JOBS = 32


class OutOfMoney(OrchestraError):
    """The work needs more money than it was allocated.

    It can be tried again, unless that was all that is left.
    """


@dataclass
class Share:
    """Dollars that are set aside for one piece of work."""

    amount: float
    is_last: bool = True
    """Whether this is all that the work will get."""
    spent: float = 0.0
    unpriced: bool = False

    @property
    def left(self) -> float:
        return max(0.0, self.amount - self.spent)

    @property
    def cost_usd(self) -> float | None:
        return None if self.unpriced else round(self.spent, 10)

    def pay(self, *costs: float | None) -> None:
        """Add costs to what is spent. None stands for an unknown cost."""
        self.spent += sum(filter(None, costs))
        self.unpriced |= None in costs

    def add_assumed(self, usages: Iterable[Usage | None]) -> None:
        """Count calls that have no known price at the assumed one."""
        self.spent += sum(ASSUMED.cost(usage) for usage in usages if usage)

    def requeue_if_short(self, error: OrchestraError) -> None:
        """Raise `error` again if a larger allocation may come, so that `SharedBudget` retries the work."""
        if isinstance(error, OutOfMoney) and not self.is_last:
            raise error

    def exhausted(self) -> OutOfMoney:
        """Return the error for work that cannot pay for its next call."""
        left = dollars(self.left)
        return OutOfMoney(f"The budget has {left} left, too little for the next call. Raise --max-budget.")


Work = Callable[[Share], Awaitable[None]]


class SharedBudget:
    """A budget that up to `jobs` pieces of work draw on at once."""

    def __init__(self, total: float, jobs: int) -> None:
        if not 1 <= jobs <= MAX_JOBS:
            raise UsageError(f"--jobs must be from 1 to {MAX_JOBS}.")
        self._free, self._jobs = total, jobs
        self._working = 0

    async def run_all(self, work_items: Sequence[Work]) -> None:
        """Run all the work, giving each piece an even part of the money that is free.

        Those that need more then continue one at a time, each with all that is left.
        """
        waiting, underfunded = deque(work_items), list[Work]()

        async def worker() -> None:
            while waiting:
                starting = min(self._jobs - self._working, len(waiting))
                work = waiting.popleft()
                try:
                    await self._fund(work, Share(max(0.0, self._free) / starting, is_last=False))
                except OutOfMoney:
                    underfunded.append(work)

        await together(*(worker() for _ in range(self._jobs)))
        for work in underfunded:
            await self._fund(work, Share(max(0.0, self._free)))

    async def _fund(self, work: Work, allocation: Share) -> None:
        self._free -= allocation.amount
        self._working += 1
        try:
            await work(allocation)
        finally:
            self._free += allocation.amount - allocation.spent
            self._working -= 1


async def run_concurrently(work_items: Sequence[Callable[[], Awaitable[None]]], jobs: int) -> None:
    """Run the work, `jobs` at a time. If one fails, the others have stopped before its error is raised."""
    slots = asyncio.Semaphore(jobs)

    async def in_slot(work: Callable[[], Awaitable[None]]) -> None:
        async with slots:
            await work()

    await together(*map(in_slot, work_items))


def routes_of(team: Team, extensions: Extensions) -> list[ModelRoute]:
    """Return every model that the team's agents may call. Blocks."""
    resolver = ModelResolver(team.accounts, Catalogue(orchestra_home(), team.prices), extensions.models)
    return [
        route for agent in team.all_agents() if not agent.kind for route in resolver.routes(choice_of(agent))
    ]


def require_prices(team: Team, budget: float | None, extensions: Extensions) -> None:
    """Raise `UsageError` if a model has no known price where real money is at stake.

    That is when a budget is set, or when another of the team's models is paid for. Blocks.
    """
    if budget is not None or any(
        route.tiered_price and not route.is_free for route in routes_of(team, extensions)
    ):
        _require_priced(team, team.budget, extensions)


def _require_priced(team: Team, budget: float, extensions: Extensions) -> Team:
    held = team.model_copy(update={"max_budget": budget})
    model_pool("", held, extensions, orchestra_home())
    return held


def with_budget(team: Team, allocation: Share, budget: float, extensions: Extensions) -> Team:
    """Return the team with this budget. Blocks.

    A team with an unknown price keeps the default budget, and starts only if some of the allocation is left.
    """
    try:
        return _require_priced(team, budget, extensions)
    except UsageError:
        if not allocation.left:
            raise allocation.exhausted() from None
        return team
