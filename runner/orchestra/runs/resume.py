"""Checking that a stopped run can be continued. Nothing here changes its events."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from orchestra.config.schema import Team
from orchestra.core.errors import UsageError
from orchestra.core.events import Event
from orchestra.core.extensions import Extensions
from orchestra.core.home import OrchestraHome
from orchestra.core.spending import dollars
from orchestra.core.status import Status
from orchestra.core.text import count
from orchestra.records.run_branch import require_branch, require_no_own_commits
from orchestra.records.run_secrets import private_env
from orchestra.records.stored_settings import team_of
from orchestra.records.trust import require_trust
from orchestra.report.phrases import duration
from orchestra.report.run_state import RunState
from orchestra.runs import preflight
from orchestra.runs.detach import require_detachable
from orchestra.runs.fleet import fleet_of, fleet_settings
from orchestra.runs.limit_remedy import remedy_for
from orchestra.runs.resume_options import changed, difference
from orchestra.runs.task_state import require_open


async def check_resume(
    run_state: RunState,
    events: Sequence[Event],
    changes: Mapping[str, Any],
    extensions: Extensions,
    home: OrchestraHome,
    detach: bool,
) -> dict[str, Any]:
    """Return the settings that `changes` alter. Raise `UsageError` if the run cannot continue with them."""
    if detach and fleet_settings(home):
        # Nothing is run or reached here, and the workers go by their own trust.
        settings = await _check_changes(run_state, events, changes, extensions, home, detach)
        await asyncio.to_thread(require_no_own_commits, run_state, events, home)
    else:
        settings = await check_settings(run_state, events, changes, extensions, home, detach)
    await asyncio.to_thread(require_open, run_state, team_of(events), home)
    await asyncio.to_thread(require_branch, run_state, events, home)
    return settings


async def check_settings(
    run_state: RunState,
    events: Sequence[Event],
    changes: Mapping[str, Any],
    extensions: Extensions,
    home: OrchestraHome,
    detach: bool,
) -> dict[str, Any]:
    """Check and return the changed settings, as `check_resume` does, without looking at the run's branch.

    Trust comes first, since the other checks already contact what the settings name.
    """
    accept = bool(changes.get("trust"))
    await asyncio.to_thread(require_trust, run_state.spec.id, home, accept=accept, events=events)
    return await _check_changes(run_state, events, changes, extensions, home, detach)


async def _check_changes(
    run_state: RunState,
    events: Sequence[Event],
    changes: Mapping[str, Any],
    extensions: Extensions,
    home: OrchestraHome,
    detach: bool,
) -> dict[str, Any]:
    before = team_of(events)
    team = await asyncio.to_thread(changed, before, {**changes, "trust": None}, home)
    settings = difference(before, team)
    if problems := [*missing_tools(run_state, extensions), *_spent_limits(run_state, before, team, settings)]:
        raise UsageError(*problems)
    if detach:
        require_detachable(team, extensions)
    if detach and (fleet := fleet_of(home)):
        await fleet.check(run_state.spec, team, private_env(home, run_state.spec.id))
        return {name: value for name, value in settings.items() if name != "accounts"}
    await preflight.check(
        run_state.spec, team.model_copy(update={"sandbox": run_state.spec.sandbox}), extensions, home
    )
    return settings


def missing_tools(run_state: RunState, extensions: Extensions) -> Iterator[str]:
    """Yield a problem if the run began with Python tools that were not passed again."""
    given = {tool.spec.name for tool in extensions.tools}
    if missing := [name for name in run_state.spec.python_tools if name not in given]:
        yield (
            f"Run {run_state.spec.id} has tools that were given in Python: {', '.join(missing)}."
            f' Continue it there, with `orchestra.find("{run_state.spec.id}", tools=[…])`.'
        )


def _spent_limits(
    run_state: RunState, before: Team, team: Team, settings: Mapping[str, Any]
) -> Iterator[str]:
    """Yield a problem for each limit that would stop the run again at once.

    A run that has only its checks left needs no step and no money, so one that crashed there may continue.
    """
    spent, again = run_state.spending.total, f"Run {run_state.spec.id} would stop again at once:"
    needs_call = run_state.status in (Status.LIMIT_REACHED, Status.WAITING) or run_state.status.is_finished
    timed_out = run_state.limit is not None and run_state.limit.setting == "timeout"
    found = {}
    if run_state.seconds >= team.timeout:
        found["--timeout"] = f"it has worked for {duration(run_state.seconds)} of {duration(team.timeout)}."
    if needs_call and spent.steps >= team.max_steps and not timed_out:
        found["--max-steps"] = f"it has taken {count(spent.steps, 'step')} of {team.max_steps}."
    if needs_call and spent.cost_usd and spent.cost_usd >= team.budget:
        found["--max-budget"] = f"it has spent {dollars(spent.cost_usd)} of {dollars(team.budget)}."
    for flag, cause in found.items():
        yield f"{again} {cause} Pass a higher {flag}; limits count from the run's start."

    remedy = remedy_for(run_state)
    if remedy and not found and "model" not in settings and not remedy.is_met(before, team):
        yield f"{again} {run_state.reason} Pass {remedy.flags(before)}."
