"""A run that exists only to be measured.

It creates no branch, and is not in the repository's list of runs.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from orchestra.config.resolve import with_model
from orchestra.config.run_request import RunRequest
from orchestra.config.schema import USER_ONLY, Group, Team
from orchestra.core.effects import ToolUsed
from orchestra.core.errors import RunFailed
from orchestra.core.events import Event
from orchestra.core.extensions import Extensions
from orchestra.core.home import orchestra_home
from orchestra.core.notes import RunStarted
from orchestra.core.status import Status
from orchestra.evals.results import Response, total_cost
from orchestra.evals.shared_budget import Share, with_budget
from orchestra.journal.ownership import Ownership
from orchestra.journal.store import Store, new_id
from orchestra.records.run_branch import history_of
from orchestra.records.stored_settings import spends_of
from orchestra.report.run_state import RunState
from orchestra.runs.api import with_spare_tools
from orchestra.runs.executor import drive
from orchestra.runs.prepare import Prepared, create, prepare
from orchestra.runs.resume_options import members_of, with_member

# An agent that went round in circles, or that had nobody to hand its failure to, failed by its own doing.
_OWN_FAILURES = ("` was stopped: ", "gave no score from 0 to 1")


async def prepare_eval_run(
    request: RunRequest, extensions: Extensions, change: Callable[[Team], Team] = lambda team: team
) -> Prepared:
    """Prepare a run for a suite or benchmark. Raises `UsageError`.

    `change` is applied to the team before its keys are looked for.
    """

    def adjust(prepared: Prepared) -> Prepared:
        team = change(prepared.team)
        spec = replace(prepared.spec, trial=True, team=team.model_dump(mode="json", exclude=set(USER_ONLY)))
        return with_spare_tools(replace(prepared, team=team, spec=spec), extensions)

    return await prepare(replace(request, pr=False, approve_plan=False), extensions, orchestra_home(), adjust)


def on_engine(request: RunRequest, engine: str | None, model: str | None) -> RunRequest:
    """Return the request with an engine, and with the model that it is to call. No engine changes nothing."""
    if engine is None:
        return request
    settings = {**request.settings, "model": model} if model else request.settings
    return replace(request, engine=(engine,), settings=settings)


def with_only_model(team: Team, model: str | None) -> Team:
    """Return the team with every agent and router on one model. None changes nothing."""
    if model is None:
        return team
    for id, member in members_of(team).items():
        if isinstance(member, Group) and member.router_model:
            team = with_member(team, id, {"router_model": None})
    return with_model(team, model).model_copy(update={"router_model": None})


@dataclass
class EvalRun:
    """One run of a team that draws on a shared budget, and that can be resumed with more money."""

    prepared: Prepared
    extensions: Extensions
    git_dir: Path
    id: str = ""
    """Pass it to resume a run that an earlier process began."""

    def __post_init__(self) -> None:
        self.id = self.id or new_id()
        self.events: list[Event] = []

    @property
    def run_state(self) -> RunState:
        return RunState.of(self.events)

    @property
    def costs(self) -> list[float | None]:
        return [spend.cost_usd for spend in spends_of(self.events)]

    async def run(self, allocation: Share) -> None:
        """Start or resume the run, until the team finishes, fails by its own doing or reaches its own limits.

        Raises `OutOfMoney`, or `RunFailed` if something else failed. After either, it can be run again.
        """
        self.events = await asyncio.to_thread(self._stored_events)
        if self.events and self._is_over():
            return
        earlier, own = self.costs, self.prepared.team.budget
        budget = min(own, sum(filter(None, earlier)) + allocation.left)
        team = await asyncio.to_thread(with_budget, self.prepared.team, allocation, budget, self.extensions)
        with self._take_ownership() as ownership:
            settings = {"max_budget": team.max_budget}
            await drive(ownership, orchestra_home(), self.extensions, changed_settings=settings)
        self.events = self._stored_events()
        allocation.pay(*self.costs[len(earlier) :])
        allocation.add_assumed(
            spend.usage for spend in spends_of(self.events)[len(earlier) :] if spend.cost_usd is None
        )
        # The run catches a cancellation in order to end cleanly, so pass it on to the caller.
        if (task := asyncio.current_task()) and task.cancelling():
            raise asyncio.CancelledError
        if not self._is_over():
            run_state = self.run_state
            raise (
                allocation.exhausted()
                if _ran_out_of_budget(run_state)
                else RunFailed(run_state.reason or "It was cancelled.")
            )

    def response(self) -> Response:
        """Return what the run answered, did and cost. Blocks."""
        run_state = self.run_state
        changes = (
            history_of(run_state, orchestra_home()).changes(run_state.spec.base, run_state.head)
            if run_state.head
            else []
        )
        called = (used.result.name for used in ToolUsed.all_in(self.events))
        return Response(
            text=run_state.summary,
            tools=tuple(dict.fromkeys(called)),
            files=tuple(change.path for change in changes),
            checks_passed=run_state.proof.passed if run_state.proof else None,
            cost_usd=total_cost(self.costs),
            steps=run_state.spending.total.steps,
            tokens=run_state.spending.total.tokens,
            seconds=round(run_state.seconds, 3),
            models=tuple(dict.fromkeys(run_state.spending.models.values())),
            outcome=run_state.outcome,
        )

    def _is_over(self) -> bool:
        """Return whether the run's result is the team's own, so that resuming it would change nothing."""
        run_state = self.run_state
        if _ran_out_of_budget(run_state):
            last_start = RunStarted.all_in(self.events)[-1]
            return bool(last_start.settings.get("max_budget") == self.prepared.team.budget)
        if run_state.status is Status.LIMIT_REACHED:
            return run_state.limit is not None and run_state.limit.scope != "account"
        if run_state.status is Status.FAILED:
            return any(words in run_state.reason for words in _OWN_FAILURES)
        return run_state.status.is_finished or run_state.status is Status.WAITING

    def _take_ownership(self) -> Ownership:
        home = orchestra_home()
        if self.events:
            return Ownership.take(home, self.id)
        spec = replace(self.prepared.spec, id=self.id, artifacts=str(home.run_folder(self.id) / "artifacts"))
        return create(replace(self.prepared, spec=spec), home, listed_under=str(self.git_dir))

    def _stored_events(self) -> list[Event]:
        with Store(orchestra_home()) as store:
            return store.events(self.id)


def _ran_out_of_budget(run_state: RunState) -> bool:
    limit = run_state.limit
    return limit is not None and (limit.setting, limit.scope) == ("max_budget", "run")
