"""Adds up a run's steps, tokens and cost from its events."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from orchestra.core.effects import AgentStarted, ModelCalled
from orchestra.core.events import Event
from orchestra.core.messages import Usage
from orchestra.core.notes import Charged


@dataclass(frozen=True)
class Bill:
    """What one model call used and cost."""

    agent: str
    model: str
    usage: Usage | None
    cost_usd: float | None
    caps: tuple[str, ...]
    """The agents' and workflows' budgets that it counts against."""
    is_step: bool
    """False for a call that gave no reply."""

    @classmethod
    def of(cls, event: Event) -> "Bill | None":
        """Return the bill for a step or a charge, and None for any other event."""
        match event.payload:
            case ModelCalled(reply=reply, caps=caps):
                return cls(event.agent, reply.model, reply.usage, reply.cost_usd, caps, is_step=True)
            case Charged() as charge:
                return cls(
                    charge.agent, charge.model, charge.usage, charge.cost_usd, charge.caps, is_step=False
                )
        return None


@dataclass(frozen=True)
class Spent:
    """A total of steps, tokens and dollars."""

    steps: int = 0
    tokens: Usage = field(default_factory=Usage)
    cost_usd: float | None = 0.0
    """None once any part of it has no known price."""

    def after(self, event: Event) -> "Spent":
        """Return this total with the event's bill, if it has one, added."""
        if (bill := Bill.of(event)) is None:
            return self
        cost = (
            None
            if self.cost_usd is None or bill.cost_usd is None
            else round(self.cost_usd + bill.cost_usd, 10)
        )
        return Spent(self.steps + bill.is_step, self.tokens + (bill.usage or Usage()), cost)


class Spending:
    """What a run has spent, in total and by agent."""

    def __init__(self, events: Iterable[Event] = ()) -> None:
        self.total = Spent()
        self.by_agent: dict[str, Spent] = {}
        self.models: dict[str, str] = {}
        """The model that each agent used last."""
        self.engines: dict[str, str] = {}
        """The engine of each agent that has one."""
        for event in events:
            self.add(event)

    def model_of(self, agent: str) -> str:
        """Return an agent's model for people to read, with its engine if it has one."""
        return self.models[agent] + (f" in {self.engines[agent]}" if agent in self.engines else "")

    def add(self, event: Event) -> None:
        if isinstance(event.payload, AgentStarted) and event.payload.engine:
            self.engines[event.agent] = event.payload.engine
        if bill := Bill.of(event):
            self.total = self.total.after(event)
            self.by_agent[bill.agent] = self.by_agent.get(bill.agent, Spent()).after(event)
            self.models[bill.agent] = bill.model


def dollars(amount: float | None) -> str:
    """Format an amount of money, with four decimals below ten cents. None is an unknown cost."""
    if amount is None:
        return "unknown cost"
    return f"${amount:.4f}" if 0 < amount < 0.1 else f"${amount:,.2f}"
