"""What the journal holds of one engine's conversation."""

from dataclasses import dataclass

from orchestra.agents.inbox import from_user
from orchestra.core.codec import to_json
from orchestra.core.effects import EngineSaved, ModelCalled, TaskGiven, ToolUsed
from orchestra.core.events import Event
from orchestra.core.messages import ToolCall
from orchestra.core.text import clip, one_line
from orchestra.journal.scope import Scope

STEP, ASIDE, TOOL, SAVE = SERIES = ("step", "aside", "tool", "save")
"""An aside is a model call that is not the conversation's next step, such as one for a summary."""
_MAX_RECAP = 30_000


@dataclass(frozen=True)
class RecordedCall:
    series: str
    called: ModelCalled


class History:
    """Follows a scope's events, both those of earlier starts of the run and new ones."""

    def __init__(self, scope: Scope) -> None:
        self.calls: list[RecordedCall] = []
        self.saved: EngineSaved | None = None
        self.added: list[tuple[str, str]] = []
        """Each text that the runner has added to the conversation, after its place."""
        self.unanswered: dict[str, ToolCall] = {}
        """The tool calls whose results are not recorded, by id."""
        self.has_used_tools = False
        """Whether the model has called a tool since the program last gave an answer."""
        self.position = dict.fromkeys(SERIES, 0)
        self._scope = scope
        self._events: list[Event] = []
        self._read = 0

    def catch_up(self) -> None:
        """Take in the events that are new, and make the scope's next effects follow them."""
        events = self._scope.journal.events[self._read :]
        self._read += len(events)
        for event in events:
            if event.key and event.path == self._scope.path:
                self._take(event, *event.key.removeprefix(f"{event.path}:").split(":")[:2])
        self._scope.advance_to(self.position)

    @property
    def unsaved(self) -> list[RecordedCall]:
        """The calls that the saved conversation and files know nothing of."""
        return self.calls[self.saved.calls if self.saved else 0 :]

    @property
    def is_interrupted(self) -> bool:
        """Whether the saved conversation stops in the middle of the current prompt."""
        return self.saved is not None and self.saved.answer is None and self.saved.stopped is None

    def recap(self) -> str:
        """Return an account of the saved part of the conversation, for a program that cannot continue it."""
        last = next((event.seq for event in reversed(self._events) if event.payload is self.saved), 0)
        events = [event for event in self._events if event.seq < last]
        tasks = [clip(task.text, _MAX_RECAP // 3) for task in TaskGiven.all_in(events)]
        steps = clip("\n".join(filter(None, map(_summary, events))), _MAX_RECAP)
        parts = [
            "[Runner] You have worked here before. You were asked:",
            *tasks,
            "This is what you did:",
            steps,
        ]
        return "\n\n".join(parts) if steps else ""

    def _take(self, event: Event, series: str, number: str) -> None:
        self._events.append(event)
        if series in self.position:
            self.position[series] = max(self.position[series], int(number))
        match event.payload:
            case ModelCalled() as called:
                self.calls.append(RecordedCall(series, called))
                self.unanswered.update((call.id, call) for call in called.reply.calls)
                self.has_used_tools |= bool(called.reply.calls)
                if text := added_text(called):
                    self.added.append((called.place, text))
            case ToolUsed(result=result):
                self.unanswered.pop(result.call_id, None)
            case EngineSaved() as saved:
                self.saved = saved
                self.has_used_tools &= self.is_interrupted


def added_text(called: ModelCalled) -> str:
    """Return what the runner added to the conversation just before a call."""
    return "\n\n".join(
        filter(None, [*(from_user(message.text) for message in called.messages), called.notice])
    )


def _summary(event: Event) -> str:
    match event.payload:
        case ModelCalled(reply=reply, messages=messages):
            said = [clip(from_user(message.text), 2000) for message in messages]
            calls = [one_line(f"Called {call.name} {to_json(call.arguments)}", 300) for call in reply.calls]
            return "\n".join(filter(None, [*said, clip(reply.text, 2000), *calls]))
        case ToolUsed(result=result):
            return one_line(f"Result: {result.text}", 300)
    return ""
