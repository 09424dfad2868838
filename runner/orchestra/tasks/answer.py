"""What the Actions job and the watcher both do to answer an event: continue a run, and report on it."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from orchestra.config.schema import Team
from orchestra.core.errors import OrchestraError
from orchestra.core.events import Event
from orchestra.core.notes import RunStarted
from orchestra.core.secrets import Redactor, secret_values
from orchestra.core.status import Status
from orchestra.forges.forge import Forge, Thread
from orchestra.forges.progress import Claim, ProgressComment
from orchestra.proof.secret_scan import hide_secrets
from orchestra.publish.republish import republish
from orchestra.records.run_branch import history_of
from orchestra.report import comments
from orchestra.report.run_state import RunState
from orchestra.runs.handle import Run
from orchestra.tasks.checkout import Checkout
from orchestra.tasks.work import FollowUp

_JUST_RESUME = ("continue", "resume", "retry")


def fresh_limits(team: Team, events: Sequence[Event], budget_usd: float) -> dict[str, Any]:
    """Return limits that give a follow-up the team's whole allowance, since a run's limits count from its start."""
    run_state = RunState.of(events)
    spent = run_state.spending.total
    return {
        "max_steps": spent.steps + team.max_steps,
        "timeout": run_state.seconds + team.timeout,
        "max_routing_loops": (len(RunStarted.all_in(events)) + 1) * team.max_routing_loops,
        "max_budget": None if spent.cost_usd is None else spent.cost_usd + budget_usd,
    }


async def follow_up(run: Run, work: FollowUp, limits: dict[str, Any], *, detach: bool = False) -> None:
    """Start a stopped run again, with the approval, rejection, answer or message that it waits for."""
    status = work.run_state.status
    can_resume = not status.is_finished and status is not Status.WAITING
    if work.approves:
        await run.approve(detach=detach, **limits)
    elif work.run_state.wants_approval:
        await run.reject(work.text, attach=work.files.attachments, detach=detach, **limits)
    elif can_resume and work.text.lower().rstrip(".!") in _JUST_RESUME:
        await run.resume(detach=detach, **limits)
    else:
        await run.send(work.text, attach=work.files.attachments, detach=detach, **limits)


def cost_of(run_state: RunState, claim: Claim) -> float:
    """Return what was spent under a claim. If a price is unknown, its whole budget counts as spent."""
    total = run_state.spending.total.cost_usd
    return claim.reserved_usd if total is None or claim.cost_before is None else total - claim.cost_before


def with_unfinished_work_published(run_state: RunState, checkout: Checkout) -> RunState:
    """Publish a new run that reached a limit, as it stands, and return its state."""
    is_new = not (run_state.pushed or run_state.spec.start)
    if run_state.status is Status.LIMIT_REACHED and run_state.head and is_new:
        try:
            return republish(run_state.spec.id, checkout.home)
        except OrchestraError as error:
            run_state.warnings.append(str(error))
    return run_state


def unpushable_patch(run_state: RunState, checkout: Checkout) -> bytes:
    """Return the change as a patch if it could not be pushed, as for a fork, and holds no secret."""
    start, flags = run_state.spec.start, run_state.proof.flags if run_state.proof else ()
    if run_state.spec.pr or not (start and run_state.head) or any(flag.kind == "secret" for flag in flags):
        return b""
    return history_of(run_state, checkout.home).patch(start.commit, run_state.head)


def introduce(
    forge: Forge, number: int, run_state: RunState, cost_usd: float, job: int | None, url: str
) -> None:
    """Comment on a new pull request to name its run, since reviews arrive on that thread. It is safe to repeat."""
    progress = ProgressComment(forge, Thread(number, is_pull_request=True))
    if not progress.tally.runs:
        progress.tally = replace(
            progress.tally, runs=1, spent_usd=progress.tally.spent_usd + cost_usd, job=job
        )
    elif progress.tally.run_id == run_state.spec.id and progress.tally.record_job == job:
        return
    progress.point_to(run_state.spec.id, job)
    progress.update(comments.introduction(run_state, url))


def without_secrets(text: str, forge: Forge) -> str:
    return hide_secrets(text, Redactor([*secret_values(os.environ), forge.token]))
