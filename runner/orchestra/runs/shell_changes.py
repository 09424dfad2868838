"""Saves what a person changed in a shell: on the run's branch if they asked for that, and otherwise under a ref."""

from collections.abc import Sequence
from dataclasses import dataclass

from orchestra.core.effects import Checkpointed, Committed, TaskEnded, TaskGiven
from orchestra.core.errors import OrchestraError, UsageError
from orchestra.core.events import Event
from orchestra.core.home import OrchestraHome
from orchestra.core.notes import RunEnded
from orchestra.core.spec import RunSpec
from orchestra.core.status import Status
from orchestra.journal.journal import Journal
from orchestra.journal.ownership import Ownership, fleet_note
from orchestra.journal.store import Store
from orchestra.proof.feedback import listed
from orchestra.records.additions import shell_ref_prefix
from orchestra.records.run_branch import MAIN_WORKSPACE, is_between_tasks
from orchestra.repo.checkpoints import CheckpointRepo
from orchestra.report.commit_message import subject
from orchestra.report.run_state import RunState
from orchestra.runs.step_files import first_files


@dataclass(frozen=True)
class Saved:
    """Where a shell's changes are. Exactly one of `branch` and `ref` is set."""

    commit: str
    paths: Sequence[str]
    branch: str = ""
    ref: str = ""
    problem: str = ""
    """Why they are not on the branch, though that was asked for."""


def next_parent(
    run_state: RunState, events: Sequence[Event], checkpoints: CheckpointRepo, home: OrchestraHome
) -> str:
    """Return the commit that a person's commit would follow on the run's branch.

    Raises `UsageError` if the branch cannot take one, or if the run could not then build on it.
    """
    spec, repository = run_state.spec, checkpoints.repository
    if reason := _why_not_now(run_state, events, home):
        raise UsageError(reason)
    if repository.checked_out(spec.branch):
        raise UsageError(f"`{spec.branch}` is checked out, so nothing can be added to it. Switch to another.")
    own = next((made.commit for made in reversed(Committed.all_in(events))), first_files(spec))
    tip = repository.find(f"refs/heads/{spec.branch}")
    if not tip or checkpoints.is_ancestor(tip, own):
        return own
    if not checkpoints.is_ancestor(spec.base, tip):
        raise UsageError(f"The commits on `{spec.branch}` no longer descend from the run's base.")
    checkpoints.copy_in(tip)
    return tip


def _why_not_now(run_state: RunState, events: Sequence[Event], home: OrchestraHome) -> str:
    spec = run_state.spec
    if spec.read_only or spec.trial or spec.setup_only or spec.prove_only:
        return f"Run {spec.id} is of a kind that has no branch to add to."
    if run_state.status.is_live:
        return f"Run {spec.id} is still working on its branch. Wait for it, with `orchestra wait {spec.id}`."
    if fleet_note(home, spec.id).exists():
        return f"Run {spec.id} belongs to a fleet, whose workers would not see your commit."
    if run_state.status is Status.INTERRUPTED:
        return (
            f"Run {spec.id} was interrupted before it put its work on its branch. Resume or cancel it first."
        )
    if not is_between_tasks(events) and not _would_go_on_from_new_files(events):
        return (
            f"Run {spec.id} stopped while it was planning, checking or working in parallel,"
            " and would go on from its own files rather than yours. Let it finish first."
        )
    return ""


def _would_go_on_from_new_files(events: Sequence[Event]) -> bool:
    """Return whether a run that stopped in a task has recorded no files that it may return to or deliver."""
    spec = RunSpec.of(events[0])
    ends = [
        event.seq
        for event in events
        if isinstance(event.payload, RunEnded) and event.payload.status.is_finished
    ]
    if not ends and (spec.attempts > 1 or spec.approve_plan or spec.is_update):
        return False
    since = events[ends[-1] if ends else 0 :]
    given = next(
        (event.seq for event in since if event.kind == TaskGiven.kind and not event.path), len(events)
    )
    return not any(
        (event.kind == TaskEnded.kind and not event.path)
        or event.kind == Checkpointed.kind
        or event.workspace not in (None, MAIN_WORKSPACE)
        for event in events[given:]
    )


@dataclass(frozen=True)
class ShellChanges:
    """The difference between the files that a shell was opened on and those that it was left with."""

    run_id: str
    checkpoints: CheckpointRepo
    before: str
    after: str
    message: str
    home: OrchestraHome

    @property
    def paths(self) -> list[str]:
        return [change.path for change in self.checkpoints.changes(self.before, self.after)]

    def set_aside(self, problem: str = "") -> Saved:
        """Save them as one commit under a new ref."""
        commit = self.checkpoints.commit(self.after, [self.before], self.message, sign=False)
        ref = shell_ref_prefix(self.run_id) + commit[:8]
        self.checkpoints.copy_out(commit, ref)
        return Saved(commit, self.paths, ref=ref, problem=problem)

    def keep(self) -> Saved:
        """Add them to the run's branch as one commit or, if that cannot be done, set them aside."""
        try:
            with Ownership.take(self.home, self.run_id) as ownership, Store(self.home) as store:
                return self._land(ownership, store)
        except OrchestraError as error:
            return self.set_aside(str(error))

    def _land(self, ownership: Ownership, store: Store) -> Saved:
        checkpoints, events = self.checkpoints, store.events(self.run_id)
        run_state = RunState.of(events)
        # With the lock in our hands, a run that has not recorded its end has no process.
        if run_state.status.is_live and not fleet_note(self.home, self.run_id).exists():
            run_state = run_state.standing_at(Status.INTERRUPTED)
        parent, branch = next_parent(run_state, events, checkpoints, self.home), run_state.spec.branch
        files = self._applied_to(parent)
        if checkpoints.tree(files) == checkpoints.tree(parent):
            checkpoints.land(parent, branch)
            return Saved(parent, self.paths, branch)
        commit = checkpoints.commit(files, [parent], self.message)
        checkpoints.land(commit, branch)
        # A run that has finished with a branch looks for people's commits itself, when it gets a follow-up.
        if not (is_between_tasks(events) and run_state.head):
            journal = Journal(store, self.run_id, store.take_epoch(ownership, run_state.status))
            adopted = Committed(commit, run_state.subject or subject(None, run_state.spec.goal))
            journal.append(adopted, workspace=MAIN_WORKSPACE, checkpoint=commit)
            told = f"I have changed {listed(self.paths)} myself. The files now hold that; build on it."
            store.post(self.run_id, "message", told)
        return Saved(commit, self.paths, branch)

    def _applied_to(self, parent: str) -> str:
        """Return `parent`'s files with only these changes made to them, so that nothing later is undone."""
        checkpoints = self.checkpoints
        if checkpoints.tree(parent) == checkpoints.tree(self.before):
            return self.after
        # As a child of `before`, so that this is the merge base.
        theirs = checkpoints.commit(parent, [self.before], "Branch", sign=False)
        merge = checkpoints.merge(theirs, self.after)
        if merge.conflicts:
            raise UsageError(f"They conflict with what the branch has in {listed(merge.conflicts)}.")
        return merge.commit
