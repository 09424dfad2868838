"""Detects an agent that repeats itself or keeps sending unusable replies."""

from collections import deque
from collections.abc import Sequence

from orchestra.core.codec import to_json
from orchestra.core.messages import Reply, Stop, ToolCall, ToolResult

WARN_AFTER_REPEATS = 2
STOP_AFTER_REPEATS = 5
MAX_UNUSABLE_REPLIES = 3
_STEPS_REMEMBERED = 4


class LoopDetector:
    """Decides when to warn or stop a stuck agent.

    It is not shown replayed steps, so an agent that was stopped gets a fresh chance on resume.
    """

    def __init__(self) -> None:
        self._recent: deque[int] = deque(maxlen=_STEPS_REMEMBERED)
        self._repeats = 0
        self._unusable = 0
        self.stop_reason: str | None = None
        """Why the agent must stop, or None while it may continue."""

    def record_reply(self, reply: Reply, error: str | None) -> None:
        """Count a reply. `error` says why it could not be used, if so."""
        self._unusable = self._unusable + 1 if error else 0
        if reply.stop is Stop.REFUSED:
            self.stop_reason = f"its model refused the task. {reply.stop_detail or reply.text}".strip()
        elif self._unusable >= MAX_UNUSABLE_REPLIES:
            self.stop_reason = f"{self._unusable} replies in a row were of no use. The last was told: {error}"

    def record_calls(self, calls: Sequence[ToolCall], results: Sequence[ToolResult], commit: str) -> None:
        """Count a step's calls. New output or changed files are progress, so polling a job is no loop."""
        asked = [(call.name, call.arguments) for call in calls]
        step = hash(to_json([asked, [result.text for result in results], commit]))
        self._repeats = self._repeats + 1 if step in self._recent else 0
        self._recent.append(step)
        if self._repeats >= STOP_AFTER_REPEATS:
            self.stop_reason = f"it kept repeating the same `{calls[0].name}` call with the same result."

    def warning(self) -> str | None:
        """Return a warning for the model if it has begun to repeat itself."""
        if self._repeats < WARN_AFTER_REPEATS:
            return None
        return (
            "You are repeating the same call and getting the same result. Try something different, or finish"
            " and say what blocks you; if this goes on you will be stopped. To wait for something, loop inside"
            " one shell command."
        )
