"""Tracks the checks that are running, from the progress that they report every few seconds."""

from collections.abc import Iterable

from orchestra.core.effects import Verified
from orchestra.core.events import Event
from orchestra.core.notes import CheckProgress, RunEnded, RunStarted
from orchestra.core.text import one_line

_SECONDS_BETWEEN_NOTES = 5
_SECONDS_BETWEEN_LOG_LINES = 30


def is_interim(event: Event) -> bool:
    """Return whether the event reports a check that is still running, so that a later one replaces it."""
    return isinstance(event.payload, CheckProgress) and not event.payload.done


def is_worth_logging(progress: CheckProgress) -> bool:
    """Return whether a log should show this note.

    A log cannot replace a line, so it gets only a check's start, its result, and one note every half minute.
    """
    since_last_line = (progress.seconds + _SECONDS_BETWEEN_NOTES / 2) % _SECONDS_BETWEEN_LOG_LINES
    return progress.done or since_last_line < _SECONDS_BETWEEN_NOTES


class RunningChecks:
    """The latest line of progress for each check that is still running."""

    def __init__(self, events: Iterable[Event] = ()) -> None:
        self._latest: dict[tuple[str, str], str] = {}
        for event in events:
            self.add(event)

    def add(self, event: Event) -> None:
        match event.payload:
            case CheckProgress(check=check, side=side, done=True):
                self._latest.pop((check, side), None)
            case CheckProgress(check=check, side=side, text=text):
                self._latest[check, side] = one_line(text, 300)
            case RunStarted() | RunEnded() | Verified():
                # A check that was cancelled, or whose process died, leaves no last note.
                self._latest.clear()

    @property
    def lines(self) -> list[str]:
        return list(self._latest.values())
