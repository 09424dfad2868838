"""A run's events as a list to read: each step with its calls and results, and what happened between."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from orchestra.core.codec import to_json
from orchestra.core.events import Event
from orchestra.report.lines import describe_call, lines_of
from orchestra.report.running_checks import is_interim

_HEARD = {
    "approve": "You approved the plan.",
    "reject": "You sent the plan back.",
    "answer": "You answered:",
    "message": "You said:",
}


@dataclass(frozen=True)
class TimelineCall:
    name: str
    arguments: dict[str, str]
    result: dict[str, Any] | None


@dataclass
class TimelineStep:
    number: int
    event: Event
    tools: list[Event] = field(default_factory=list)
    before: str | None = None
    after: str | None = None
    """The commits on either side of it, where it changed files."""

    @property
    def reply(self) -> dict[str, Any]:
        reply: dict[str, Any] = self.event.data["reply"]
        return reply

    @property
    def title(self) -> str:
        calls = (describe_call(call["name"], call["arguments"]) for call in self.reply["calls"])
        return " · ".join(calls) or self.reply["text"] or f"No reply ({self.reply['stop']})"

    @property
    def failed(self) -> bool:
        return any(tool.data["result"]["is_error"] for tool in self.tools)

    @property
    def calls(self) -> list[TimelineCall]:
        results = {tool.data["result"]["call_id"]: tool.data["result"] for tool in self.tools}
        return [
            TimelineCall(call["name"], _as_texts(call["arguments"]), results.get(call["id"]))
            for call in self.reply["calls"]
        ]


@dataclass(frozen=True)
class Remark:
    id: str
    event: Event
    text: str
    by_person: bool = False


def timeline_of(events: Sequence[Event]) -> list[TimelineStep | Remark]:
    entries: list[TimelineStep | Remark] = []
    latest: dict[str, TimelineStep] = {}
    heads: dict[str | None, str] = {}
    heard: set[str] = set()
    number = 0
    for event in events:
        for message in event.data["messages"] if event.kind in ("model", "heard") else ():
            if message["id"] not in heard:
                heard.add(message["id"])
                said = f"{_HEARD.get(message['kind'], '')} {message['text']}".strip()
                entries.append(Remark(message["id"], event, said, by_person=True))
        if event.kind == "model":
            number += 1
            latest[event.path] = TimelineStep(number, event)
            entries.append(latest[event.path])
        elif event.kind == "tool" and (step := latest.get(event.path)):
            step.tools.append(event)
            if event.checkpoint and event.checkpoint != heads.get(event.workspace):
                step.before, step.after = step.before or heads.get(event.workspace), event.checkpoint
        elif text := _remark(event):
            entries.append(Remark(str(event.seq), event, text))
        if head := event.data["head"] if event.kind == "task" else event.checkpoint:
            heads[event.workspace] = head
    return entries


def _remark(event: Event) -> str:
    if is_interim(event):
        return ""
    if event.kind == "run_ended":
        status, reason = event.data["status"].replace("_", " "), event.data["reason"]
        return "Waiting for you" if status == "waiting" else f"Ended: {status}. {reason}".strip()
    # The page shows the depth and the agent in its own way.
    return "\n".join(lines_of(replace(event, path=event.path.rpartition("/")[2])))


def _as_texts(arguments: dict[str, Any]) -> dict[str, str]:
    return {
        name: value if isinstance(value, str) else to_json(value, indent=2)
        for name, value in arguments.items()
    }
