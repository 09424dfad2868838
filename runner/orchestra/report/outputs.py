"""The answers that a workflow's steps gave under an `output_key`."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from orchestra.report.run_state import RunState


def named_outputs(run_state: RunState) -> dict[str, Any]:
    """Return the outputs by key, in the order of the steps. A key that still has its initial value is left out."""
    steps = list(_steps(run_state.spec.team))
    given = [pair for step in steps for pair in step.get("state", {}).items()]
    keys = (step["output_key"] for step in steps if step.get("output_key") in run_state.state)
    return {key: run_state.state[key] for key in keys if (key, run_state.state[key]) not in given}


def as_text(output: Any) -> str:
    """Return an output as text: a string as it is, and anything else as JSON."""
    return output if isinstance(output, str) else json.dumps(output, indent=2, ensure_ascii=False)


def _steps(step: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    for inner in filter(None, [*step.get("agents", ()), step.get("team")]):
        yield from _steps(inner)
    yield step
