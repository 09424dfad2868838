"""Putting a prepared run into the store."""

import time
from contextlib import ExitStack
from typing import TYPE_CHECKING

from orchestra.core.codec import to_data
from orchestra.core.events import Event
from orchestra.core.home import OrchestraHome
from orchestra.journal.ownership import Ownership
from orchestra.journal.store import Store
from orchestra.records.run_secrets import keep_env

if TYPE_CHECKING:
    from orchestra.runs.prepare import Prepared


def create(prepared: "Prepared", home: OrchestraHome, *, listed_under: str | None = None) -> Ownership:
    """The caller owns the new run from before anyone can see it. It is listed under its repository's root."""
    spec = prepared.spec
    notes = [("run_created", to_data(spec)), *(("warning", {"text": text}) for text in prepared.warnings)]
    events = [Event(seq, time.time(), 0.0, kind, data) for seq, (kind, data) in enumerate(notes, 1)]
    with Store(home) as store, ExitStack() as on_failure:
        ownership = on_failure.enter_context(Ownership.take(home, spec.id))
        keep_env(prepared.env, home, spec.id)
        store.create(spec.id, listed_under or spec.repository, spec.goal, events)
        on_failure.pop_all()
    return ownership
