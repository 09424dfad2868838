"""Reserves the worst case before each call, and settles on what the call really cost."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TypeVar
from uuid import uuid4

from orchestra.core.accounts import Account
from orchestra.core.events import Note
from orchestra.core.home import OrchestraHome
from orchestra.core.messages import Usage
from orchestra.core.notes import Charged
from orchestra.journal.ledger import Ledger, LedgerEntry
from orchestra.models.choice import Cap, Spend
from orchestra.models.pricing import Catalogue, assumed_rates, price_advice
from orchestra.models.routes import ModelRoute
from orchestra.models.spend_limits import SpendLimit, account_limits, cap_limit, run_limit

T = TypeVar("T")

# A shorter reply is of no use, so a budget that cannot pay for this is spent.
LEAST_OUTPUT = 256
# Sooner than shrink a reply below this, wait for other calls to give back what they did not need.
_AMPLE_OUTPUT = 4_096
# Other processes cannot wake us when they settle.
_POLL_SECONDS = 0.25


@dataclass(frozen=True)
class Reservation:
    """Money that is held for one call."""

    entry: LedgerEntry
    """The worst case. Its output tokens are the call's limit."""
    spend_limits: Sequence[SpendLimit]


class Budget:
    """Keeps one run within its budgets.

    Its own totals are in memory; accounts' totals and each call are in the ledger.
    """

    def __init__(
        self,
        run_id: str,
        home: OrchestraHome,
        max_budget: float,
        spent: Iterable[Spend],
        note: Note,
        catalogue: Catalogue,
    ) -> None:
        self._run_id, self._home, self._note = run_id, home, note
        self._run, self._catalogue = run_limit(max_budget), catalogue
        self._unpriced: set[str] = set()
        self._caps: dict[str, SpendLimit] = {}
        self._earlier_by_cap: defaultdict[str, float] = defaultdict(float)
        self._journalled: Counter[tuple[float | None, int]] = Counter()
        for spend in spent:
            self._count_earlier(spend)
            self._journalled[_match_key(spend.usage, spend.cost_usd)] += 1
        # One thread keeps the ledger's writes in order, also those that a cancelled call leaves behind.
        self._ledger_thread = ThreadPoolExecutor(1, "ledger")
        self._ledger: Ledger | None = None
        self._turn, self._settled = asyncio.Lock(), asyncio.Event()
        self._recovered = False

    async def recover(self) -> None:
        """Charge the calls that an earlier process paid for, or may have, and did not live to journal."""
        async with self._turn:
            if self._recovered:
                return
            for entry in await self._ask(lambda ledger: ledger.take_over(self._run_id)):
                key = _match_key(entry.usage, entry.cost_usd)
                self._journalled[key] -= 1
                if self._journalled[key] < 0:
                    self._count_earlier(Spend(entry.usage, entry.cost_usd, entry.caps, entry.model))
                    self.note_charge(entry, "the run was interrupted during this call")
            self._recovered = True

    async def reserve(self, agent: str, route: ModelRoute, caps: Sequence[Cap], wanted: Usage) -> Reservation:
        """Hold the worst-case cost of a call, lowering its output limit or waiting if need be."""
        await self.recover()
        names = tuple(dict.fromkeys(cap.name for cap in caps))
        if not route.tiered_price:
            self._assume_price(route.name)
        spend_limits = self._spend_limits(route, caps)
        account = route.account.id if route.account else None
        draft = LedgerEntry(uuid4().hex, account, agent, route.name, names, wanted, None)
        while True:
            async with self._turn:
                settled = self._settled
                if entry := await self._try_to_reserve(draft, route, spend_limits):
                    for spend_limit in spend_limits:
                        spend_limit.held += spend_limit.amount(entry.usage, entry.cost_usd)
                    return Reservation(entry, spend_limits)
            with suppress(TimeoutError):
                async with asyncio.timeout(_POLL_SECONDS):
                    await settled.wait()

    async def affords(self, route: ModelRoute, caps: Sequence[Cap], calls: int, input_tokens: int) -> bool:
        """Return whether every budget has room for so many calls, each with a reply of a useful length."""
        await self.recover()
        spend_limits, per_call = self._spend_limits(route, caps), Usage(input_tokens, _AMPLE_OUTPUT)
        if account := route.account:
            spend_limits += await self._ask(lambda ledger: list(account_limits(account, ledger)))
        return all(
            spend_limit.spent + spend_limit.held + calls * spend_limit.worst(per_call, route.tiered_price)
            <= spend_limit.limit
            for spend_limit in spend_limits
        )

    async def settle(
        self, reservation: Reservation, usage: Usage, cost_usd: float | None, reason: str = ""
    ) -> None:
        """Replace a reservation with the call's real cost.

        A `reason` says that no reply will carry this cost to the journal, so a note is written instead.
        """
        entry = replace(reservation.entry, usage=usage, cost_usd=cost_usd)
        for spend_limit in reservation.spend_limits:
            spend_limit.spent += spend_limit.amount(usage, cost_usd)
        written = self._submit(lambda ledger: ledger.settle(entry))
        self._give_back(reservation)
        if reason:
            self.note_charge(entry, reason)
        try:
            await asyncio.shield(asyncio.wrap_future(written))
        except asyncio.CancelledError:
            if not reason:
                self.note_charge(entry, "the call was cancelled")
            raise

    def release(self, reservation: Reservation) -> None:
        """Cancel the reservation of a call that cost nothing."""
        self._submit(lambda ledger: ledger.release(reservation.entry.id))
        self._give_back(reservation)

    async def admit(self, account: Account | None) -> float:
        """Return the seconds to wait for the account's request rate, or 0 if the request may go now."""
        if not account or not (rate := account.requests_per_minute):
            return 0.0
        return await self._ask(lambda ledger: ledger.admit(account.id, rate))

    def note_charge(self, entry: LedgerEntry, reason: str) -> None:
        self._note(Charged(entry.agent, entry.model, entry.usage, entry.cost_usd, reason, entry.caps))

    async def close(self) -> None:
        await asyncio.to_thread(self._ledger_thread.shutdown)
        if self._ledger:
            self._ledger.close()

    def _spend_limits(self, route: ModelRoute, caps: Sequence[Cap]) -> list[SpendLimit]:
        for cap in caps:
            self._caps.setdefault(cap.name, cap_limit(cap, self._earlier_by_cap[cap.name]))
        names = dict.fromkeys(cap.name for cap in caps)
        return [self._run, *(self._caps[name] for name in names)]

    def _assume_price(self, model: str) -> None:
        """Change the run's refusal to ask for a price, since a budget that is set needs one."""
        if model not in self._unpriced:
            self._unpriced.add(model)
            self._run.title = f"With unknown prices counted as {assumed_rates()}, the run's budget"
            self._run.needs_price = True
            self._run.remedy = price_advice(sorted(self._unpriced), self._home)

    async def _try_to_reserve(
        self, draft: LedgerEntry, route: ModelRoute, spend_limits: Sequence[SpendLimit]
    ) -> LedgerEntry | None:
        own = [replace(spend_limit) for spend_limit in spend_limits]

        def attempt(ledger: Ledger) -> LedgerEntry | None:
            with ledger.exclusively():
                shared = account_limits(route.account, ledger) if route.account else ()
                output = _affordable_output([*shared, *own], draft.usage, route)
                if output is None:
                    return None
                usage = replace(draft.usage, output=output)
                cost_usd = route.tiered_price.worst_cost(usage) if route.tiered_price else None
                entry = replace(draft, usage=usage, cost_usd=cost_usd)
                ledger.reserve(self._run_id, entry)
                return entry

        try:
            return await self._ask(attempt)
        except asyncio.CancelledError:
            self._submit(lambda ledger: ledger.release(draft.id))
            raise

    def _give_back(self, reservation: Reservation) -> None:
        entry = reservation.entry
        for spend_limit in reservation.spend_limits:
            spend_limit.held -= spend_limit.amount(entry.usage, entry.cost_usd)
        self._settled.set()
        self._settled = asyncio.Event()

    def _count_earlier(self, spend: Spend) -> None:
        cost_usd = spend.cost_usd
        if cost_usd is None and spend.usage:
            # A price that was given since then takes the place of the assumed one.
            if tiered_price := self._catalogue.own_tiered_price(spend.model):
                cost_usd = tiered_price.cost(spend.usage)
            else:
                self._assume_price(spend.model)
        amount = self._run.amount(spend.usage, cost_usd)
        self._run.spent += amount
        for name in spend.caps:
            self._earlier_by_cap[name] += amount

    def _submit(self, job: Callable[[Ledger], T]) -> "Future[T]":
        def run() -> T:
            self._ledger = self._ledger or Ledger(self._home)
            return job(self._ledger)

        return self._ledger_thread.submit(run)

    async def _ask(self, job: Callable[[Ledger], T]) -> T:
        return await asyncio.wrap_future(self._submit(job))


def _affordable_output(spend_limits: Sequence[SpendLimit], wanted: Usage, route: ModelRoute) -> int | None:
    """Return the output limit that every budget can pay for, or None to wait for the calls under way.

    Raises if it would not help even if those calls cost nothing.
    """
    least = replace(wanted, output=min(wanted.output, LEAST_OUTPUT))
    at_best = [spend_limit.allows(wanted, route.tiered_price, held=0) for spend_limit in spend_limits]
    for spend_limit, output in zip(spend_limits, at_best, strict=True):
        if output < least.output:
            raise spend_limit.refusal(spend_limit.worst(least, route.tiered_price))
    # Dust from float sums is not a call under way, and nobody would ever settle it.
    now = min(
        spend_limit.allows(wanted, route.tiered_price, spend_limit.held if spend_limit.held > 1e-9 else 0)
        for spend_limit in spend_limits
    )
    return now if now >= min(*at_best, _AMPLE_OUTPUT) else None


def _match_key(usage: Usage | None, cost_usd: float | None) -> tuple[float | None, int]:
    """Return the key that pairs a call in the ledger with the same call in the journal."""
    return (None, usage.total if usage else 0) if cost_usd is None else (round(cost_usd, 9), 0)
