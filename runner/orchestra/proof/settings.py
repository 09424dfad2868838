"""The settings that decide what counts as proof."""

from dataclasses import dataclass

from orchestra.core.proof import DEFAULT_PROTECTED


@dataclass(frozen=True)
class ProofSettings:
    check_timeout: float = 1800
    known_failures: tuple[str, ...] = ()
    protected: tuple[str, ...] = DEFAULT_PROTECTED
