"""Keeping a run's record up to date in its repository. Everything here blocks."""

from orchestra.core.home import OrchestraHome
from orchestra.journal.store import Store
from orchestra.records import format
from orchestra.records.run_branch import history_of
from orchestra.repo.checkpoints import CheckpointRepo
from orchestra.report.artifacts import result_files
from orchestra.report.run_state import RunState

_TURNS = ("run_created", "run_started", "run_ended")


def open_checkpoints(run_id: str, home: OrchestraHome) -> CheckpointRepo:
    with Store(home) as store:
        run_state = RunState.of(store.events(store.find(run_id).id, kinds=["run_created"]))
    return history_of(run_state, home)


def save(history: CheckpointRepo, run_id: str, home: OrchestraHome) -> str:
    """Returns the record's commit. A run that is under way has no results yet, and costs only its new steps."""

    def results(length: int) -> dict[str, bytes]:
        """Of just the events being saved: the run may end, or start again, at any moment."""
        turns = [each.kind for each in store.events(run_id, kinds=_TURNS) if each.seq <= length]
        if turns[-1] != "run_ended":
            return {}
        run_state = RunState.of([format.portable(event) for event in store.events(run_id)[:length]])
        return {name: text.encode(errors="replace") for name, text in result_files(run_state).items()}

    with Store(home) as store:
        return format.save(history, store, run_id, results)
