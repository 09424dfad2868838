"""Collects the data that the run page shows."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any

from orchestra.core.codec import to_data
from orchestra.core.effects import AgentStarted, ModelCalled, TaskGiven, ToolUsed
from orchestra.core.events import Event
from orchestra.core.media import Media
from orchestra.core.messages import ToolCall
from orchestra.core.secrets import Redactor
from orchestra.core.spec import BACKGROUND
from orchestra.core.status import Status
from orchestra.core.text import one_line
from orchestra.report.details import details_of, what_to_try
from orchestra.report.gaps import Gaps, gaps_of
from orchestra.report.html.attachments import EmbeddedFile
from orchestra.report.html.diagrams import Diagrams
from orchestra.report.html.diff import FileDiff, files_of
from orchestra.report.html.graph import graph_of
from orchestra.report.html.timeline import TimelineStep, timeline_of
from orchestra.report.phrases import COLUMNS, results_of
from orchestra.report.run_state import RunState
from orchestra.report.running_checks import RunningChecks
from orchestra.report.screenshots import screens_of
from orchestra.report.verdict import standing_of

_REDACTED_WHEN_RECORDED = (ToolUsed, TaskGiven, AgentStarted)


@dataclass
class LineBudget:
    """A number of lines that a template may still render."""

    left: int

    def take(self, lines: int) -> bool:
        """Use up `lines`, and return whether any were left before."""
        had_some, self.left = self.left > 0, self.left - lines
        return had_some


class RunPage:
    """Everything that the run page's templates need, with secrets redacted."""

    def __init__(self, events: Sequence[Event], status: Status, patch: bytes, redact: Redactor) -> None:
        """Redact first and render later: once escaped or highlighted, a secret could no longer be found."""
        events = [redacted(event, redact) for event in events]
        self._redact = redact
        self.run_state = run_state = RunState.of(events).standing_at(status)
        self.started = events[0].time
        self.title, self.goal = title_of(run_state), goal_of(run_state)
        self.standing, self.details = standing_of(run_state), details_of(run_state)
        proof, gaps = run_state.proof, gaps_of(run_state)
        self.checks = (
            [(check.command, results_of(check, proof)) for check in proof.checks if check.head]
            if proof
            else []
        )
        self.columns = [name for name in COLUMNS if any(name in results for _, results in self.checks)]
        self.running_checks = RunningChecks(events).lines if run_state.status.is_live else []
        self.files = self.files_in(patch, gaps)
        self.patch_version = hashlib.sha256(patch + ascii(gaps).encode()).hexdigest()[:16]
        self.screens = sorted(screens_of(run_state.preview), key=lambda screen: screen.is_unchanged)
        self.to_try = what_to_try(run_state)
        self.diagrams = Diagrams()
        self.timeline = timeline_of(events)
        self.graph = graph_of(run_state.spec.team, events, run_state.status)

    def files_in(self, patch: bytes, gaps: Gaps | None = None) -> list[FileDiff]:
        """Return the redacted diff of each file in a patch."""
        return files_of(self._redact(patch.decode(errors="replace")), gaps)

    @cached_property
    def steps(self) -> list[TimelineStep]:
        return [entry for entry in self.timeline if isinstance(entry, TimelineStep)]

    @cached_property
    def media(self) -> dict[str, Media]:
        """Every stored file that the page shows, by its commit."""
        taken = (media for screen in self.screens for media in screen.pictures.values())
        return {media.commit: media for media in chain(taken, *(entry.media for entry in self.timeline))}

    @cached_property
    def attachments(self) -> list[EmbeddedFile]:
        logs = self.run_state.proof.logs if self.run_state.proof else {}
        saved = [EmbeddedFile(name, text) for name, text in self.run_state.artifacts.items()]
        return [*saved, *(EmbeddedFile(name, text, is_log=True) for name, text in logs.items())]

    @property
    def pull_request(self) -> str | None:
        """The pull request's URL, if it is a web address. In a record from elsewhere, it could be a script."""
        url = self.run_state.pr_url
        return url if url and url.startswith(("https://", "http://")) else None


def goal_of(run_state: RunState) -> str:
    """Return the goal without its background material."""
    return run_state.spec.goal.partition(BACKGROUND)[0]


def title_of(run_state: RunState) -> str:
    """Return the team's title for the change, or else the goal's first line."""
    return one_line(run_state.title or goal_of(run_state).strip().partition("\n")[0].lstrip("# "), 140)


def redacted(event: Event, redact: Redactor) -> Event:
    """Return the event with secrets removed from everything that a page shows."""

    def redact_json(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: redact_json(item) for key, item in value.items()}
        if isinstance(value, list):
            return [redact_json(item) for item in value]
        return redact(value) if isinstance(value, str) else value

    if not redact.longest or isinstance(event.payload, _REDACTED_WHEN_RECORDED):
        return event
    if not isinstance(step := event.payload, ModelCalled):
        return replace(event, data=redact_json(event.data))
    # The provider's raw blocks are large and never shown, so they are dropped rather than searched.
    calls = tuple(
        ToolCall(redact(call.id), redact(call.name), redact_json(call.arguments)) for call in step.reply.calls
    )
    reply = replace(step.reply, text=redact(step.reply.text), calls=calls, raw={})
    return replace(event, data=to_data(replace(step, reply=reply)))
