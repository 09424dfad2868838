"""Steps, tokens and money, added up from events."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from orchestra.core.events import Event
from orchestra.core.messages import Usage


@dataclass(frozen=True)
class Spent:
    steps: int = 0
    tokens: Usage = field(default_factory=Usage)
    cost_usd: float | None = 0.0
    """None once any part of it has no known price."""

    def after(self, event: Event) -> "Spent":
        bill = bill_of(event)
        if bill is None:
            return self
        known = self.cost_usd is not None and bill["cost_usd"] is not None
        return Spent(
            self.steps + (event.kind == "model"),
            self.tokens + Usage(**bill["usage"] or {}),
            round(self.cost_usd + bill["cost_usd"], 10) if known else None,
        )


class Spending:
    def __init__(self, events: Iterable[Event] = ()) -> None:
        self.total = Spent()
        self.by_agent: dict[str, Spent] = {}
        self.models: dict[str, str] = {}
        """The model that each agent used last."""
        for event in events:
            self.add(event)

    def add(self, event: Event) -> None:
        if bill := bill_of(event):
            agent = bill.get("agent", event.agent)
            self.total = self.total.after(event)
            self.by_agent[agent] = self.by_agent.get(agent, Spent()).after(event)
            self.models[agent] = bill["model"]


def bill_of(event: Event) -> dict[str, Any] | None:
    """The `model`, `usage` and `cost_usd` of a reply, or of a charge for a call that gave none."""
    if event.kind == "model":
        return dict(event.data["reply"])
    return event.data if event.kind == "charge" else None


def dollars(amount: float | None) -> str:
    if amount is None:
        return "unknown cost"
    return f"${amount:.4f}" if 0 < amount < 0.1 else f"${amount:,.2f}"
