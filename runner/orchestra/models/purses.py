"""The limits on spending, and how many output tokens each still allows a call."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from orchestra.core.accounts import Account
from orchestra.core.errors import AgentLimitReached, LimitReached
from orchestra.core.messages import Usage
from orchestra.journal.ledger import Ledger
from orchestra.models.choice import Cap
from orchestra.models.prices import Tariff, dollars

UNPRICED_TOKEN_CAP = 2_000_000


@dataclass
class Purse:
    """A limit in dollars."""

    title: str
    remedy: str
    limit: float
    error: type[Exception] = LimitReached
    spent: float = 0.0
    held: float = 0.0
    """Reserved for calls under way."""

    def amount(self, usage: Usage | None, cost_usd: float | None) -> float:
        return cost_usd or 0.0

    def show(self, amount: float) -> str:
        return dollars(amount)

    def worst(self, usage: Usage, tariff: Tariff | None) -> float:
        return self.amount(usage, tariff.worst_cost(usage) if tariff else None)

    def allows(self, wanted: Usage, tariff: Tariff | None, held: float) -> int:
        """How many of the wanted output tokens fit beside what is held; below 0 where the input does not."""
        room = self.limit - self.spent - held
        outputs = range(wanted.output + 1)
        return bisect_right(outputs, room, key=lambda out: self.worst(Usage(wanted.input, out), tariff)) - 1

    def refusal(self, needed: float) -> Exception:
        return self.error(
            f"{self.title} is {self.show(self.limit)}: {self.show(self.spent)} is spent, and the next call"
            f" could take {self.show(needed)}. {self.remedy}"
        )


class TokenPurse(Purse):
    """Stands in for a budget where the price is unknown."""

    def amount(self, usage: Usage | None, cost_usd: float | None) -> float:
        return usage.total - 0.9 * usage.cache_read if usage and cost_usd is None else 0.0

    def show(self, amount: float) -> str:
        return f"{amount:,.0f} tokens"


def run_purse(max_budget: float) -> Purse:
    return Purse("The run's budget", "Raise `max_budget` (--max-budget) to go on.", max_budget)


def token_purse() -> Purse:
    remedy = "Give the model a price under `prices` to go on."
    return TokenPurse("The cap on models with no known price", remedy, UNPRICED_TOKEN_CAP)


def cap_purse(cap: Cap, spent: float) -> Purse:
    remedy = "Raise its `max_budget` to go on."
    return Purse(f"The budget of {cap.name}", remedy, cap.max_budget, AgentLimitReached, spent)


def account_purses(account: Account, ledger: Ledger) -> Iterator[Purse]:
    limits = {"daily": account.daily_budget, "monthly": account.monthly_budget}
    for period, start in period_starts().items():
        if (limit := limits[period]) is not None:
            title = f"The {period} budget of account `{account.id}`"
            remedy = f"Raise its `{period}_budget`, or resume when the period ends (at midnight UTC)."
            yield Purse(title, remedy, limit, LimitReached, *ledger.balance(account.id, start))


def period_starts() -> dict[str, float]:
    today = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    return {"daily": today.timestamp(), "monthly": today.replace(day=1).timestamp()}
