"""Finds what people have added to a run since it stopped, which its verdict does not cover."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from orchestra.core.effects import Committed
from orchestra.core.errors import OrchestraError
from orchestra.core.home import OrchestraHome
from orchestra.journal.store import Store
from orchestra.repo.repository import Repository
from orchestra.report.run_state import RunState


@dataclass(frozen=True)
class Additions:
    """What people have added to a run."""

    unverified: str = ""
    """A sentence that says so, if the run's branch has moved to a commit that no run has delivered."""
    shell_refs: Sequence[str] = ()
    """The refs that hold changes from shells, which are not on the branch."""


def additions_to(run_state: RunState, home: OrchestraHome) -> Additions:
    """Look in the run's repository for additions. There are none if it has gone."""
    spec = run_state.spec
    with suppress(OrchestraError):
        if Path(spec.repository).is_dir():
            repository = Repository.open(spec.repository, home)
            tip = unchecked_tip(repository, run_state, home)
            sentence = tip and f"Not verified: {spec.branch} is now at {tip[:8]}, which no run has checked."
            return Additions(sentence or "", list(repository.refs(f"{shell_ref_prefix(spec.id)}*")))
    return Additions()


def shell_ref_prefix(run_id: str) -> str:
    """Return how the refs begin that hold changes from a run's shells. They are removed with the run."""
    return f"refs/orchestra/kept/{run_id}/shell-"


def unchecked_tip(repository: Repository, run_state: RunState, home: OrchestraHome) -> str | None:
    """Return the tip of a stopped run's branch, if it is a commit that no run has delivered."""
    spec = run_state.spec
    if run_state.status.is_live or spec.read_only or spec.trial:
        return None
    tip = repository.find(f"refs/heads/{spec.branch}")
    if not tip or tip == run_state.head or (spec.start and tip in spec.start.parents):
        return None
    with Store(home) as store:
        for run in store.runs(repository=spec.repository, limit=-1):
            made = store.events(run.id, kinds=[Committed.kind]) if run.branch == spec.branch else ()
            # A person's commit that a run only builds on is recorded with no key.
            if any(event.key and Committed.of(event).commit == tip for event in made):
                return None
    return tip
