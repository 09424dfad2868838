"""The journal: a run's events, as the process that owns the run writes and reads them."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from orchestra.core.codec import to_data
from orchestra.core.effects import InboxMessage, Landed
from orchestra.core.events import Event
from orchestra.core.notes import RunEnded, RunStarted
from orchestra.core.payload import Payload
from orchestra.core.spending import Spending
from orchestra.core.status import Status
from orchestra.journal.inbox_rows import messages_in
from orchestra.journal.store import Store

P = TypeVar("P", bound=Payload)


class Journal:
    """Appends a run's events to the store, and keeps them indexed in memory."""

    def __init__(self, store: Store, run_id: str, epoch: int) -> None:
        self.run_id = run_id
        self.events: list[Event] = []
        self.spending = Spending()
        self.listeners: list[Callable[[Event], None]] = []
        self.fence: Callable[[], object] = lambda: None
        """Blocks until the events are safe from the loss of this machine. Raises if the run is no longer ours."""
        self.imported = store.imported(run_id)
        """How many of the first events came from another machine."""
        self._store = store
        self._epoch = epoch
        self._by_key: dict[str, Event] = {}
        self._by_kind: dict[str, list[Event]] = defaultdict(list)
        self._checkpoints: dict[str, str] = {}
        # Notes also come from worker threads, such as the one that builds an image.
        self._lock = threading.RLock()
        for event in store.events(run_id):
            self._remember(event)
        self._clock_start = time.monotonic() - (self.events[-1].elapsed if self.events else 0)

    @property
    def elapsed(self) -> float:
        """The run's active seconds so far, over all of its starts."""
        return time.monotonic() - self._clock_start

    def recorded(self, key: str) -> Event | None:
        """Return the effect that was recorded under `key`, if there is one."""
        return self._by_key.get(key)

    def of_kind(self, kind: str) -> Sequence[Event]:
        """Return the events of one kind, oldest first."""
        return self._by_kind[kind]

    def payloads(self, cls: type[P]) -> list[P]:
        """Return the payloads of one class, oldest first."""
        return cls.all_in(self._by_kind[cls.kind])

    def last_checkpoint(self, workspace: str) -> str | None:
        """Return the commit of the workspace's latest recorded checkpoint."""
        return self._checkpoints.get(workspace)

    def inbox(self) -> list[InboxMessage]:
        """Return everything that people have sent to the run, oldest first."""
        with self._lock:
            return messages_in(self._store.inbox(self.run_id))

    def is_cancelled(self) -> bool:
        with self._lock:
            return self._store.is_cancelled(self.run_id)

    def note(self, payload: Payload) -> None:
        """Record a note: an event for people and reports, which a resumed run does not replay."""
        self.append(payload)

    def draft(self, payload: Payload, **place: Any) -> Event:
        """Return the event that `append` would add next, without storing it."""
        return Event(
            len(self.events) + 1, time.time(), round(self.elapsed, 3), payload.kind, to_data(payload), **place
        )

    def append(self, payload: Payload, **place: Any) -> None:
        """Store an event and pass it to the listeners. `place` holds its other fields, such as `path`."""
        with self._lock:
            event = self.draft(payload, **place)
            total = self.spending.total.after(event)
            row: dict[str, object] = {"steps": total.steps, "cost_usd": total.cost_usd}
            match event.payload:
                case RunStarted():
                    row["status"] = Status.RUNNING
                case RunEnded(status=status):
                    row["status"] = status
                case Landed(branch=branch):
                    row["branch"] = branch
            self._store.append(self.run_id, self._epoch, event, **row)
            self._remember(event)
            for listener in self.listeners:
                listener(event)

    def _remember(self, event: Event) -> None:
        self.events.append(event)
        self.spending.add(event)
        self._by_kind[event.kind].append(event)
        if event.key:
            self._by_key[event.key] = event
        if event.workspace and event.checkpoint:
            self._checkpoints[event.workspace] = event.checkpoint
