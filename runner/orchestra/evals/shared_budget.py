"""One budget for many runs, which go side by side."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass

from orchestra.agents.model_choice import choice_of
from orchestra.config.schema import Team
from orchestra.core.concurrency import together
from orchestra.core.errors import OrchestraError, UsageError
from orchestra.core.home import orchestra_home
from orchestra.core.messages import Usage
from orchestra.core.spending import dollars
from orchestra.models.pricing import ASSUMED, Catalogue
from orchestra.models.routes import ModelResolver, ModelRoute
from orchestra.runs.extensions import Extensions
from orchestra.runs.preflight import model_pool

DEFAULT_JOBS = 4
MAX_JOBS = 32


class OutOfMoney(OrchestraError):
    """The work needs more than its share. It is worth trying again, unless that was all that is left."""


@dataclass
class Share:
    """Dollars that one piece of work may spend, and that no other can."""

    amount: float
    is_last: bool = True
    """No more will be offered."""
    spent: float = 0.0
    unpriced: bool = False

    @property
    def left(self) -> float:
        return max(0.0, self.amount - self.spent)

    @property
    def cost_usd(self) -> float | None:
        return None if self.unpriced else round(self.spent, 10)

    def pay(self, *costs: float | None) -> None:
        self.spent += sum(filter(None, costs))
        self.unpriced |= None in costs

    def pay_assumed(self, usages: Iterable[Usage | None]) -> None:
        """Count calls that have no known price at the assumed one."""
        self.spent += sum(ASSUMED.cost(usage) for usage in usages if usage)

    def wait_for_more(self, error: OrchestraError) -> None:
        """Hands the work back to the allowance, where more money could mend this error."""
        if isinstance(error, OutOfMoney) and not self.is_last:
            raise error

    def exhausted(self) -> OutOfMoney:
        left = dollars(self.left)
        return OutOfMoney(f"The budget has {left} left, too little for the next call. Raise --max-budget.")


Work = Callable[[Share], Awaitable[None]]


class SharedBudget:
    def __init__(self, total: float, jobs: int) -> None:
        if not 1 <= jobs <= MAX_JOBS:
            raise UsageError(f"--jobs must be from 1 to {MAX_JOBS}.")
        self._free, self._jobs = total, jobs
        self._working = 0

    async def spread(self, works: Sequence[Work]) -> None:
        """Each gets an even part of what is free. Those that need more then go on in turn, with all the rest."""
        waiting, starved = deque(works), list[Work]()

        async def worker() -> None:
            while waiting:
                starting = min(self._jobs - self._working, len(waiting))
                work = waiting.popleft()
                try:
                    await self._fund(work, Share(max(0.0, self._free) / starting, is_last=False))
                except OutOfMoney:
                    starved.append(work)

        await together(*(worker() for _ in range(self._jobs)))
        for work in starved:
            await self._fund(work, Share(max(0.0, self._free)))

    async def _fund(self, work: Work, share: Share) -> None:
        self._free -= share.amount
        self._working += 1
        try:
            await work(share)
        finally:
            self._free += share.amount - share.spent
            self._working -= 1


async def run_concurrently(works: Sequence[Callable[[], Awaitable[None]]], jobs: int) -> None:
    """If one fails, the others have stopped cleanly before its error goes on."""
    slots = asyncio.Semaphore(jobs)

    async def in_slot(work: Callable[[], Awaitable[None]]) -> None:
        async with slots:
            await work()

    await together(*map(in_slot, works))


def routes_of(team: Team, extensions: Extensions) -> list[ModelRoute]:
    """Every model that its agents may call. Blocks."""
    router = ModelResolver(team.accounts, Catalogue(orchestra_home(), team.prices), extensions.models)
    return [
        route for agent in team.all_agents() if not agent.kind for route in router.routes(choice_of(agent))
    ]


def require_prices(team: Team, budget: float | None, extensions: Extensions) -> None:
    """Raises `UsageError` where an unknown price would let the team's runs overspend together. Blocks.

    With no budget set, that takes a model that is paid for beside the one of unknown price.
    """
    if budget is not None or any(
        each.tiered_price and not each.is_free for each in routes_of(team, extensions)
    ):
        _held_to(team, team.budget, extensions)


def _held_to(team: Team, budget: float, extensions: Extensions) -> Team:
    held = team.model_copy(update={"max_budget": budget})
    model_pool("", held, extensions, orchestra_home())
    return held


def within(team: Team, share: Share, budget: float, extensions: Extensions) -> Team:
    """The team with this budget. Blocks.

    One whose price is unknown keeps the default budget, and starts only while something is left of the share.
    """
    try:
        return _held_to(team, budget, extensions)
    except UsageError:
        if not share.left:
            raise share.exhausted() from None
        return team
