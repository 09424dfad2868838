"""The limits on spending, and how many output tokens each still allows a call."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from orchestra.core.accounts import Account
from orchestra.core.errors import AgentLimitReached, LimitReached
from orchestra.core.messages import Usage
from orchestra.core.spending import dollars
from orchestra.core.status import LimitScope, LimitSetting, ReachedLimit
from orchestra.journal.ledger import Ledger
from orchestra.models.choice import Cap
from orchestra.models.pricing import ASSUMED, TieredPrice


@dataclass
class SpendLimit:
    """A limit in dollars."""

    title: str
    remedy: str
    limit: float
    setting: LimitSetting = "max_budget"
    scope: LimitScope = "run"
    owner: str = ""
    spent: float = 0.0
    held: float = 0.0
    """Reserved for calls under way."""
    needs_price: bool = False

    def amount(self, usage: Usage | None, cost_usd: float | None) -> float:
        return ASSUMED.cost(usage or Usage()) if cost_usd is None else cost_usd

    def worst(self, usage: Usage, tiered_price: TieredPrice | None) -> float:
        return self.amount(usage, tiered_price.worst_cost(usage) if tiered_price else None)

    def allows(self, wanted: Usage, tiered_price: TieredPrice | None, held: float) -> int:
        """Return how many of the wanted output tokens fit beside what is held, or -1 if the input does not fit."""
        room = self.limit - self.spent - held
        outputs = range(wanted.output + 1)
        return (
            bisect_right(outputs, room, key=lambda out: self.worst(Usage(wanted.input, out), tiered_price))
            - 1
        )

    def refusal(self, needed: float) -> LimitReached | AgentLimitReached:
        """Return the error for a call that could take `needed` dollars, and does not fit."""
        error = AgentLimitReached if self.scope in ("agent", "workflow") else LimitReached
        return error(
            f"{self.title} is {dollars(self.limit)}: {dollars(self.spent)} is spent, and the next call"
            f" could take {dollars(needed)}. {self.remedy}",
            ReachedLimit(
                self.setting, self.scope, self.limit, self.spent, needed, self.owner, self.needs_price
            ),
        )


def run_limit(max_budget: float) -> SpendLimit:
    return SpendLimit("The run's budget", "Resume with a higher --max-budget to go on.", max_budget)


def cap_limit(cap: Cap, spent: float) -> SpendLimit:
    remedy = "To go on, resume with its id as --agent and a higher --max-budget."
    return SpendLimit(
        f"The budget of {cap.name}", remedy, cap.max_budget, "max_budget", cap.kind, cap.id, spent
    )


def account_limits(account: Account, ledger: Ledger) -> Iterator[SpendLimit]:
    limits = {"daily": account.daily_budget, "monthly": account.monthly_budget}
    for period, start in period_starts().items():
        if (limit := limits[period]) is not None:
            title = f"The {period} budget of account `{account.id}`"
            setting: LimitSetting = "daily_budget" if period == "daily" else "monthly_budget"
            remedy = f"Raise its `{setting}`, or resume when the period ends (at midnight UTC)."
            yield SpendLimit(
                title, remedy, limit, setting, "account", account.id, *ledger.balance(account.id, start)
            )


def period_starts() -> dict[str, float]:
    today = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    return {"daily": today.timestamp(), "monthly": today.replace(day=1).timestamp()}
