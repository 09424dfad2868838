"""`orchestra publish`: publishing a run that has ended or stopped, with no model and no sandbox."""

from dataclasses import replace

from orchestra.core.errors import RunFailed, UsageError
from orchestra.core.home import OrchestraHome
from orchestra.core.notes import RunEnded
from orchestra.core.status import Status
from orchestra.journal.journal import Journal
from orchestra.journal.ownership import Ownership, fleet_note
from orchestra.journal.store import Store
from orchestra.publish.publisher import Publisher
from orchestra.publish.push_checks import PushBlocked
from orchestra.records.run_branch import history_of
from orchestra.records.run_secrets import redactor_for
from orchestra.records.stored_settings import team_of
from orchestra.records.trust import require_trust
from orchestra.report.artifacts import write_artifacts
from orchestra.report.run_state import RunState


def republish(
    run_id: str, home: OrchestraHome, *, allow_protected: bool = False, allow_local: bool = False
) -> RunState:
    """Publish a stopped run's branch, and return its new state.

    A run that had failed only to publish takes the status that its work earned. Any other keeps its own.
    """
    with Ownership.take(home, run_id) as ownership, Store(home) as store:
        if fleet_note(home, run_id).exists() and store.find(run_id).status.is_live:
            raise UsageError(f"Run {run_id} is live on the fleet. Wait for it, or cancel it.")
        require_trust(run_id, home)
        events = store.events(run_id)
        run_state = RunState.of(events)
        earned = run_state.earned
        head = publishable_head(run_state, finished=earned is not None)
        checkpoints = history_of(run_state, home)
        redact = redactor_for(home, run_id)
        journal = Journal(store, run_id, store.take_epoch(ownership, run_state.status))
        publisher = Publisher(journal, checkpoints, team_of(events), redact, home)

        def end(status: Status, reason: str = "") -> None:
            if earned:
                verified = replace(run_state, status=status).verified
                journal.note(RunEnded(status, redact(reason), state=run_state.state, verified=verified))

        try:
            published = publisher.publish(
                head, earned or run_state.status, allow_protected=allow_protected, allow_local=allow_local
            )
            journal.append(published)
            end(earned or run_state.status)
        except (RunFailed, PushBlocked) as error:
            if not run_state.status.is_finished:
                end(error.status, str(error))
            raise
        finally:
            patch = checkpoints.patch(run_state.spec.base, head)
            write_artifacts(RunState.of(journal.events), journal.events, patch, redact, home)
        return RunState.of(journal.events)


def publishable_head(run_state: RunState, *, finished: bool, purpose: str = "publish") -> str:
    """Return the run's last commit. Raise `UsageError` if it has none to publish."""
    run_id = run_state.spec.id
    if run_state.status.is_live and not finished:
        raise UsageError(
            f"Run {run_id} was interrupted before it put its work on a branch."
            f" Continue with `orchestra resume {run_id}`, or keep it as it is with `orchestra cancel {run_id}`."
        )
    if run_state.head is None:
        raise UsageError(f"Run {run_id} changed nothing, so there is nothing to {purpose}.")
    return run_state.head
