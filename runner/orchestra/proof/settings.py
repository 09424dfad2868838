"""The settings that decide what counts as proof."""

from dataclasses import dataclass

from orchestra.core.proof import DEFAULT_PROTECTED
from orchestra.core.spec import Start


@dataclass(frozen=True)
class ProofSettings:
    """A run's goal, and the settings by which its change is judged."""

    check_timeout: float = 1800
    known_failures: tuple[str, ...] = ()
    protected: tuple[str, ...] = DEFAULT_PROTECTED
    start: Start | None = None
    """Others' work that the team was given. It is checked, but only what the team adds can stop the push."""
    goal: str = ""
    must_pass: tuple[str, ...] = ()
    """Tests that have to run and pass, whatever they did on the base."""
