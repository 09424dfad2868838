"""Pictures of an imaginary app, and finished runs that have them."""

import io

from PIL import Image, ImageDraw

from orchestra.core.effects import Previewed
from orchestra.core.home import orchestra_home
from orchestra.core.preview import ScreenComparison
from orchestra.journal.journal import Journal
from orchestra.journal.media import MediaStore
from orchestra.journal.ownership import Ownership
from orchestra.journal.store import Store
from orchestra.records.run_branch import history_of, patch_of
from orchestra.records.run_secrets import redactor_for
from orchestra.report.artifacts import write_artifacts
from orchestra.report.run_state import RunState


def png(colour, size=(64, 48)):
    image, file = Image.new("RGB", size, colour), io.BytesIO()
    ImageDraw.Draw(image).text((4, 4), colour, "black")
    image.save(file, "PNG")
    return file.getvalue()


def add_preview(run_id, *, after="green", name="/cart", size=(64, 48), commit=None, change=lambda each: each):
    """Record that `name` went from red to `after`, and that two pages did not change. Returns the run's state."""
    home = orchestra_home()
    with Ownership.take(home, run_id) as ownership, Store(home) as store:
        run_state = RunState.of(store.events(run_id))
        journal = Journal(store, run_id, store.take_epoch(ownership, run_state.status))
        media = MediaStore(history_of(run_state, home), journal.note)
        before, now, marked, same = (
            media.put("a.png", png(c, size)) for c in ("red", after, "pink", "white")
        )
        unchanged = (ScreenComparison(path, same, same) for path in ("/", "/about"))
        comparisons = (change(ScreenComparison(name, before, now, marked, 0.25)), *unchanged)
        journal.append(Previewed(commit or run_state.proof.commit, comparisons))
    events = journal.events
    write_artifacts(RunState.of(events), events, patch_of(events, home), redactor_for(home, run_id), home)
    return RunState.of(events)
