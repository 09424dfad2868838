"""Control tools, such as `finish`, which steer the team instead of working on files."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Protocol

from orchestra.agents.outcome import OUTCOMES, Outcome, outcome_named
from orchestra.core.errors import ToolError
from orchestra.core.messages import ToolCall
from orchestra.core.tool import ToolSpec
from orchestra.journal.scope import Scope
from orchestra.tools.function import FunctionTool

Handled = str | Outcome | ToolError
"""A result for the model, the end of the agent's turn, or a mistake for the model to correct."""


class ControlTool(Protocol):
    """A tool that the agent loop or a topology provides.

    Its calls run again on resume, so it must record whatever it does as effects of its own.
    """

    @property
    def spec(self) -> ToolSpec: ...

    async def handle(self, calls: Sequence[ToolCall], scope: Scope) -> Sequence[Handled]:
        """Answer consecutive calls of this tool from one reply. They may be worked on in parallel."""


class FinalTool:
    """A control tool that ends the turn. Its function returns the turn's outcome, or raises `ToolError`."""

    def __init__(self, function: Callable[..., Outcome]) -> None:
        self._function = function
        self._tool = FunctionTool(function)
        self.spec = self._tool.spec

    async def handle(self, calls: Sequence[ToolCall], scope: Scope) -> Sequence[Handled]:
        return [self._end(call) for call in calls]

    def _end(self, call: ToolCall) -> Handled:
        try:
            return self._function(**self._tool.parse(call.arguments))
        except ToolError as error:
            return error


def finish(
    summary: str, outcome: str | None = None, title: str | None = None, test_changes: str = ""
) -> Outcome:
    """End your turn. `summary` is your whole answer or report, in Markdown. `outcome` is `done` (you did all of
    your task), `answered` (it was a question), `not_needed` (it already works), `partial` (some is left: say
    what) or `blocked` (you could not do it: say why). If files changed, `title` is a commit subject for them:
    imperative, and under 70 characters. If you removed or loosened a test or a check, `test_changes` says why
    the task needs that.
    """
    if not summary.strip():
        raise ToolError("`summary` is empty. Say what you did and what is left.")
    said = None if outcome is None else outcome_named(outcome)
    return Outcome(summary, title, outcome=said, test_changes=test_changes.strip())


def _requiring_outcome(spec: ToolSpec) -> ToolSpec:
    """Mark `outcome` as required for models. Recordings and scripts without one are still accepted."""
    properties = spec.parameters["properties"] | {
        "outcome": {"type": "string", "enum": list(OUTCOMES)},
        "test_changes": {"type": "string"},
    }
    parameters = {**spec.parameters, "properties": properties, "required": ["summary", "outcome"]}
    return replace(spec, parameters=parameters)


FINISH = FinalTool(finish)
FINISH.spec = _requiring_outcome(FINISH.spec)
