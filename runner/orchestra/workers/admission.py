"""Decides whether this worker may and can execute a run.

Only its operator's trust counts, never the sender's.
"""

import asyncio
from typing import Any

from orchestra.config.risks import risks_of
from orchestra.config.schema import Team
from orchestra.config.user_settings import user_settings
from orchestra.core.errors import UsageError
from orchestra.core.events import Event
from orchestra.core.extensions import Extensions
from orchestra.core.home import OrchestraHome
from orchestra.core.notes import RunStarted
from orchestra.core.spec import RunSpec
from orchestra.journal.store import Store
from orchestra.records.stored_settings import SETTING_KINDS, team_of
from orchestra.records.trust import grant, imported_risks, is_on_task_branch
from orchestra.report.run_state import RunState
from orchestra.runs import preflight
from orchestra.runs.detach import require_detachable
from orchestra.runs.resume import missing_tools
from orchestra.runs.resume_options import changed, difference

# What the operator has written under these keys, a run may ask for too.
_OPERATOR_SETTINGS = (
    *("sandbox", "env", "allow_private", "image", "services"),
    *("mcp_servers", "documents", "forge", "provider_options"),
)


async def admit(run_id: str, home: OrchestraHome) -> dict[str, Any]:
    """Check that this worker can execute the run, or raise `UsageError`.

    Returns the settings that differ from now on, such as this worker's accounts.
    """
    with Store(home) as store:
        events = store.events(run_id, kinds=SETTING_KINDS)
    run_state, before = RunState.of(events[:1]), team_of(events)
    await asyncio.to_thread(_require_trust, run_state.spec, before, home)
    await asyncio.to_thread(grant, run_id, home)
    team = await asyncio.to_thread(changed, before, {}, home)
    require_detachable(team, Extensions())
    if problems := list(missing_tools(run_state, Extensions())):
        raise UsageError(*problems)
    sandboxed = team.model_copy(update={"sandbox": run_state.spec.sandbox})
    await preflight.check(run_state.spec, sandboxed, Extensions(), home)
    return _queued_settings(events[-1]) | difference(before, team)


def _require_trust(spec: RunSpec, team: Team, home: OrchestraHome) -> None:
    """Raise `UsageError` if the run's settings allow more than the worker's own do."""
    own = user_settings(home, *_OPERATOR_SETTINGS, "max_budget")
    refused = [risk for risk in imported_risks(spec.id, home)[1] if risk not in risks_of(own)]
    if is_on_task_branch(spec):
        # Whoever can send runs to a fleet may continue a task. A record from anywhere else still needs trust.
        refused = [risk for risk in refused if risk.setting != "branch"]
    if own.max_budget is None:
        # Whoever sent the run chose its budget, and only one that the operator set overrules that.
        refused = [risk for risk in refused if risk.setting != "max_budget"]
    # The worker's own accounts replace those of the same id, so those are never used.
    ids = {account.id for account in own.accounts}
    used = team.model_copy(
        update={"accounts": tuple(account for account in team.accounts if account.id not in ids)}
    )
    refused = [risk for risk in refused if risk.setting != "accounts" or risk in risks_of(used)]
    if refused:
        raise UsageError(
            *(risk.description for risk in refused),
            "A worker goes by its own trust alone. Put the same setting in the workers' config.yaml or,"
            " for a repository's own, run `orchestra trust --repo URL` on each.",
        )


def _queued_settings(last: Event) -> dict[str, Any]:
    """Return the settings that the run was queued with.

    They are repeated in this start's own event, where the agents look for new limits.
    """
    started = last.payload
    return dict(started.settings) if isinstance(started, RunStarted) and started.queued else {}
