"""Taking an attempt that lost in place of a run's change. A new run on the same branch proves it first."""

import asyncio
from dataclasses import dataclass, replace

from orchestra.config.schema import USER_ONLY
from orchestra.core.errors import UsageError
from orchestra.core.extensions import Extensions
from orchestra.core.home import OrchestraHome, orchestra_home
from orchestra.core.spec import BACKGROUND, VERDICT_VERSION, EarlierWork, Start
from orchestra.journal.store import Store, new_id
from orchestra.publish.task_pull import runs_on_branch
from orchestra.records.run_branch import history_of
from orchestra.records.run_secrets import private_env, redactor_for
from orchestra.records.stored_settings import team_of
from orchestra.records.trust import require_trust
from orchestra.repo.repository import Repository
from orchestra.report.run_state import RunState
from orchestra.report.verdict import headline
from orchestra.runs import preflight, task_state
from orchestra.runs.detach import require_detachable
from orchestra.runs.handle import Run
from orchestra.runs.prepare import Prepared, create

_ASK = (
    "The files already hold one attempt at this goal, which the user has chosen over the others. Keep its"
    " approach. Read its change, mend only what keeps it from meeting the goal, and finish with a summary of"
    " the whole change."
)


@dataclass(frozen=True)
class Attempt:
    """A run's change, or other work that it kept."""

    title: str
    note: str
    patch: bytes
    """Against the run's base."""
    ref: str = ""
    """Empty for the run's own change."""


def attempts_of(run_state: RunState, home: OrchestraHome) -> list[Attempt]:
    """Return the run's change and then the work that it kept, with secrets redacted."""
    checkpoints, redact = history_of(run_state, home), redactor_for(home, run_state.spec.id)

    def attempt(title: str, note: str, commit: str, ref: str = "") -> Attempt:
        patch = checkpoints.patch(run_state.spec.base, commit).decode(errors="replace")
        return Attempt(title, redact(note), redact(patch).encode(), ref)

    own = [attempt("The run's change", f"{headline(run_state)}.", run_state.head)] if run_state.head else []
    return own + [attempt(name_of(kept.ref), kept.reason, kept.commit, kept.ref) for kept in run_state.kept]


def name_of(ref: str) -> str:
    return ref.rpartition("/")[2]


def can_take(run_state: RunState) -> bool:
    """Return whether the run has stopped with other work that could replace its change."""
    spec = run_state.spec
    return bool(run_state.kept) and not (run_state.status.is_live or spec.read_only or spec.trial)


async def take_attempt(run: Run, ref: str) -> Run:
    """Start and return a detached run that proves the work kept under `ref`, and commits it to the branch.

    The change that it replaces stays in the branch's history.
    """
    home, extensions = orchestra_home(), Extensions()
    prepared = await asyncio.to_thread(_prepare, await run.run_state(), ref, home)
    await preflight.check(prepared.spec, prepared.team, extensions, home)
    require_detachable(prepared.team, extensions)
    taking = Run(prepared.spec.id, home)
    await taking.take_on(await asyncio.to_thread(create, prepared, home), detach=True)
    return taking


def _prepare(run_state: RunState, ref: str, home: OrchestraHome) -> Prepared:
    old = run_state.spec
    kept = next((kept for kept in run_state.kept if kept.ref == ref), None)
    if kept is None or not can_take(run_state):
        raise UsageError(f"Run {old.id} has no such attempt to take, or is still at work.")
    require_trust(old.id, home)
    with Store(home) as store:
        runs, team = runs_on_branch(store, old) or [run_state], team_of(store.events(old.id))
    repository = Repository.open(old.repository, home)
    task_state.require_idle(repository, runs)
    task_state.require_open(run_state, team, home)
    if not repository.find(kept.commit):
        raise UsageError(f"`{ref}` is gone from the repository.")
    tip, attempts = repository.find(f"refs/heads/{old.branch}"), {each.commit for each in run_state.kept}
    taken = (run.head for run in runs if run.spec.start and run.spec.start.commit in attempts)
    if tip and tip not in (run_state.head, *taken):
        raise UsageError(f"`{old.branch}` has newer commits, which taking this attempt would undo.")
    new, first_parents = new_id(), old.start.parents if old.start else (old.base,)
    spec = replace(
        old,
        id=new,
        goal=old.goal + ("\n\n" if BACKGROUND in old.goal else BACKGROUND) + _ASK,
        start=Start(kept.commit, (tip,) if tip else (run_state.head,) if run_state.head else first_parents),
        # This makes the files count as the run's change, even if the team adds nothing. No review carries over.
        earlier=EarlierWork("done"),
        is_update=False,
        artifacts=old.artifacts.replace(old.id, new),
        team=team.model_dump(mode="json", exclude=set(USER_ONLY)),
        approve_plan=False,
        attempts=1,
        models=(),
        pr=old.pr or any(run.pushed for run in runs),
        from_ci=False,
        verdict_version=VERDICT_VERSION,
    )
    return Prepared(spec, team, (), private_env(home, old.id))
