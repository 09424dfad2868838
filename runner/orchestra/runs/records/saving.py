"""Keeping a run's record up to date in its repository. Everything here blocks."""

from pathlib import Path

from orchestra.journal import record
from orchestra.journal.store import Store
from orchestra.repo.history import History
from orchestra.report.artifacts import result_files
from orchestra.report.story import Story
from orchestra.runs.branch import history_of


def open_history(run_id: str, home: Path) -> History:
    with Store(home) as store:
        story = Story.of(store.events(run_id)[:1])
    return history_of(story, home)


def save(history: History, run_id: str, home: Path) -> str:
    """Returns the record's commit. A run that is under way has no results yet, and costs only its new steps."""
    with Store(home) as store:
        files: dict[str, str] = {}
        if not store.find(run_id).status.is_live:
            files = result_files(Story.of([record.portable(event) for event in store.events(run_id)]))
        encoded = {name: text.encode(errors="replace") for name, text in files.items()}
        return record.save(history, store, run_id, encoded)
