"""What a run tells the pool: which model an agent wants, what limits it, and what is already spent."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from orchestra.core.messages import Usage

CapKind = Literal["agent", "workflow"]


@dataclass(frozen=True)
class ModelChoice:
    """The model settings of one agent."""

    agent: str
    provider: str | None = None
    model: str | None = None
    """`provider/name`, or the name alone."""
    fallback: Sequence[str] = ()
    account_id: str | None = None
    api: str | None = None
    context_window: int | None = None


@dataclass(frozen=True)
class Cap:
    """The `max_budget` of an agent or a workflow. Caps of the same name share one count."""

    kind: CapKind
    id: str
    max_budget: float

    @property
    def name(self) -> str:
        """The name that the journal and messages use, such as "agent `coder`"."""
        return f"{self.kind} `{self.id}`"


@dataclass(frozen=True)
class Spend:
    """One reply or `charge` note in a run's journal."""

    usage: Usage | None
    cost_usd: float | None
    caps: Sequence[str] = ()
    """The names of the caps that it counted against."""
    model: str = ""
