"""What a fork and a replay both take from the run that they come from. Everything here blocks."""

from collections.abc import Sequence
from dataclasses import replace

from orchestra.core.events import Event
from orchestra.core.home import OrchestraHome
from orchestra.core.spec import RunSpec
from orchestra.journal.store import new_id
from orchestra.records.format import commits_of, tips_of
from orchestra.records.run_branch import open_checkpoints
from orchestra.repo.checkpoints import CheckpointRepo
from orchestra.report.commit_message import branch_name


def spec_after(old: RunSpec, label: str) -> RunSpec:
    """The same work under a new id, on a branch of its own. It opens no pull request unasked."""
    run_id = new_id()
    return replace(
        old,
        id=run_id,
        branch=branch_name(old.goal, run_id),
        artifacts=run_id.join(old.artifacts.rsplit(old.id, 1)),
        pr=False,
        from_ci=False,
        trial=False,
        label=f"{old.label} {label}".strip(),
    )


def copy_commits(events: Sequence[Event], old: RunSpec, new: RunSpec, home: OrchestraHome) -> CheckpointRepo:
    """The new run's history, which outlives the removal of the old one."""
    source, history = open_checkpoints(old, home), open_checkpoints(new, home)
    for tip in tips_of(source, commits_of(events), old.base):
        history.copy_in(tip, source)
    return history
