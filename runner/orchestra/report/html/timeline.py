"""Builds a run's timeline: each step with its calls and results, and what happened in between."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from orchestra.core.codec import to_json
from orchestra.core.effects import EngineSaved, Heard, ModelCalled, TaskGiven, ToolUsed
from orchestra.core.events import Event
from orchestra.core.media import Media
from orchestra.core.messages import Reply, ToolResult
from orchestra.core.notes import RunEnded
from orchestra.core.spec import RunSpec
from orchestra.core.status import Status
from orchestra.report.lines import describe_call, lines_of
from orchestra.report.running_checks import is_interim

_MESSAGE_LABELS = {
    "approve": "You approved the plan.",
    "reject": "You sent the plan back.",
    "answer": "You answered:",
    "message": "You said:",
}


@dataclass(frozen=True)
class TimelineCall:
    """A tool call, with its result once there is one."""

    name: str
    arguments: dict[str, str]
    result: ToolResult | None


@dataclass
class TimelineStep:
    """One model reply, with the results of its tool calls."""

    number: int
    event: Event
    tools: list[ToolResult] = field(default_factory=list)
    before: str | None = None
    after: str | None = None
    """The commits on either side of it, where it changed files."""

    @property
    def reply(self) -> Reply:
        return ModelCalled.of(self.event).reply

    @property
    def title(self) -> str:
        calls = (describe_call(call.name, call.arguments) for call in self.reply.calls)
        return " · ".join(calls) or self.reply.text or f"No reply ({self.reply.stop})"

    @property
    def failed(self) -> bool:
        return any(result.is_error for result in self.tools)

    @property
    def media(self) -> list[Media]:
        return [media for result in self.tools for media in result.media]

    @property
    def calls(self) -> list[TimelineCall]:
        results = {result.call_id: result for result in self.tools}
        return [
            TimelineCall(call.name, _as_texts(call.arguments), results.get(call.id))
            for call in self.reply.calls
        ]


@dataclass(frozen=True)
class Remark:
    """An entry that is not a step: a person's message, or a line from the runner."""

    id: str
    event: Event
    text: str
    by_person: bool = False
    media: Sequence[Media] = ()


def timeline_of(events: Sequence[Event]) -> list[TimelineStep | Remark]:
    """Return the timeline's entries, in order."""
    entries: list[TimelineStep | Remark] = []
    latest: dict[str, TimelineStep] = {}
    heads: dict[str | None, str] = {}
    shown_messages: set[str] = set()
    number = 0
    for event in events:
        payload = event.payload
        for message in payload.messages if isinstance(payload, ModelCalled | Heard) else ():
            if message.id not in shown_messages:
                shown_messages.add(message.id)
                text = f"{_MESSAGE_LABELS.get(message.kind, '')} {message.text}".strip()
                entries.append(Remark(message.id, event, text, by_person=True, media=message.media))
        if isinstance(payload, ModelCalled):
            number += 1
            latest[event.path] = TimelineStep(number, event)
            entries.append(latest[event.path])
        elif isinstance(payload, ToolUsed | EngineSaved) and (step := latest.get(event.path)):
            step.tools += [payload.result] if isinstance(payload, ToolUsed) else []
            if event.checkpoint and event.checkpoint != heads.get(event.workspace):
                step.before, step.after = step.before or heads.get(event.workspace), event.checkpoint
        elif isinstance(payload, RunSpec) and payload.attachments:
            entries.append(
                Remark(str(event.seq), event, "Attached:", by_person=True, media=payload.attachments)
            )
        elif text := _remark(event):
            entries.append(Remark(str(event.seq), event, text))
        if head := payload.head if isinstance(payload, TaskGiven) else event.checkpoint:
            heads[event.workspace] = head
    return entries


def _remark(event: Event) -> str:
    if is_interim(event):
        return ""
    match event.payload:
        case RunEnded(status=Status.WAITING):
            return "Waiting for you"
        case RunEnded(status=status, reason=reason):
            return f"Ended: {status.replace('_', ' ')}. {reason}".strip()
    # The page shows the depth and the agent in its own way.
    return "\n".join(lines_of(replace(event, path=event.path.rpartition("/")[2])))


def _as_texts(arguments: dict[str, Any]) -> dict[str, str]:
    return {
        name: value if isinstance(value, str) else to_json(value, indent=2)
        for name, value in arguments.items()
    }
