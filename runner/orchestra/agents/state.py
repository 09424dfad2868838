"""Shows the team's shared state to agents."""

import json
from collections.abc import Mapping
from typing import Any

from orchestra.config.rules import PLACEHOLDER


def fill(instruction: str, state: Mapping[str, Any]) -> str:
    """Replace each `{key}` in an instruction with its value. Unknown keys stay, and values are not searched."""
    return PLACEHOLDER.sub(
        lambda found: as_text(state[found[1]]) if found[1] in state else found[0], instruction
    )


def other_state(instruction: str, state: Mapping[str, Any]) -> str:
    """Return a Markdown section with the keys that the instruction does not use. Empty if there are none."""
    named = set(PLACEHOLDER.findall(instruction))
    shown = [f"## {key}\n{as_text(value)}" for key, value in state.items() if key not in named]
    return "\n\n".join(["# Shared state", *shown]) if shown else ""


def as_text(value: object) -> str:
    """Return text as it is, and any other value as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
