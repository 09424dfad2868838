"""Tools that steer the team instead of touching files. They come from the topology."""

from collections.abc import Callable, Sequence
from typing import Protocol

from orchestra.agents.outcome import Outcome
from orchestra.core.errors import ToolError
from orchestra.core.messages import ToolCall
from orchestra.core.tool import ToolSpec
from orchestra.journal.scope import Scope
from orchestra.tools.function import FunctionTool

Handled = str | Outcome | ToolError
"""A result for the model, the end of the agent's turn, or a mistake for the model to correct."""


class Control(Protocol):
    """Runs again on resume, so whatever it does must go through effects of its own."""

    @property
    def spec(self) -> ToolSpec: ...

    async def handle(self, calls: Sequence[ToolCall], scope: Scope) -> Sequence[Handled]:
        """Answer a reply's neighbouring calls of this tool, which may be worked on side by side."""


class Ending:
    """A control made from a function that turns its arguments into the turn's outcome, or raises `ToolError`."""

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


def finish(summary: str, title: str | None = None) -> Outcome:
    """End your turn. `summary` is your whole answer or report, in Markdown. If files changed, `title` is a
    commit subject for them: imperative, and under 70 characters.
    """
    if not summary.strip():
        raise ToolError("`summary` is empty. Say what you did and what is left.")
    return Outcome(summary, title)


FINISH = Ending(finish)
