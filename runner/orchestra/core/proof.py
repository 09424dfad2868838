"""What the runner's own checks showed about a change."""

from dataclasses import dataclass, field
from typing import Literal, Protocol

Verdict = Literal["passed", "failed"]
FlagKind = Literal[
    "tests_weakened", "tests_prove_nothing", "flaky", "protected_path", "secret", "binary", "large_change"
]


@dataclass(frozen=True)
class Flag:
    kind: FlagKind
    detail: str

    @property
    def blocks_push(self) -> bool:
        return self.kind in ("secret", "protected_path")


@dataclass(frozen=True)
class Check:
    command: str
    base: Verdict | None = None
    head: Verdict | None = None


@dataclass(frozen=True)
class Proof:
    commit: str
    passed: bool | None
    """None where there was nothing to run: the change is not verified."""
    checks: tuple[Check, ...] = ()
    flags: tuple[Flag, ...] = ()
    feedback: str = ""
    """What the team must repair, worded for a model. Empty when there is nothing to repair."""
    logs: dict[str, str] = field(default_factory=dict)
    """Check logs by file name."""


class Verifier(Protocol):
    async def verify(self, commit: str) -> Proof: ...
