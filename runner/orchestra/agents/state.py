"""Shared state, as agents see it."""

import json
from collections.abc import Mapping
from typing import Any

from orchestra.config.rules import PLACEHOLDER


def fill(instruction: str, state: Mapping[str, Any]) -> str:
    """Braces that name no key stay as typed, and what is filled in is not searched again."""
    return PLACEHOLDER.sub(
        lambda found: as_text(state[found[1]]) if found[1] in state else found[0], instruction
    )


def other_state(instruction: str, state: Mapping[str, Any]) -> str:
    """The keys that the instruction does not name."""
    named = set(PLACEHOLDER.findall(instruction))
    shown = [f"## {key}\n{as_text(value)}" for key, value in state.items() if key not in named]
    return "\n\n".join(["# Shared state", *shown]) if shown else ""


def as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
