"""The workflows. Temporal replays them, so they do nothing but give out activities."""

from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RetryPolicy

from orchestra.fleet.payloads import (
    BEGIN,
    DRIVE,
    GOAL_WORKFLOW,
    MESSAGE,
    RUN_WORKFLOW,
    Message,
    RunPayload,
    SchedulePayload,
)

MAX_ATTEMPTS = 30
# A run's own `timeout` limits its work. Temporal only needs some figure.
_LONGEST = timedelta(days=365)


@workflow.defn(name=RUN_WORKFLOW)
class RunWorkflow:
    """Open while its run is queued or running. A run that is carried on starts it again, under the same id."""

    def __init__(self) -> None:
        self._messages = 0

    @workflow.signal(name=MESSAGE)
    def message(self, message: Message) -> None:
        """The worker reads it from the history."""
        self._messages += 1

    @workflow.run
    async def run(self, order: RunPayload) -> None:
        while True:
            seen = await workflow.execute_activity(DRIVE, order, result_type=int, **_terms(order))
            # A message that came during the work may have come just too late for it.
            if seen >= self._messages:
                return


@workflow.defn(name=GOAL_WORKFLOW)
class GoalWorkflow:
    """One turn of a schedule. It lasts as long as its run, so that the next turn can be skipped."""

    @workflow.run
    async def run(self, standing: SchedulePayload) -> None:
        run_id = await workflow.execute_activity(BEGIN, standing, result_type=str, **_terms(standing))
        order = RunPayload(run_id, standing.place, standing.takeover_after)
        await workflow.execute_child_workflow(
            RUN_WORKFLOW,
            order,
            id=order.workflow_id,
            task_timeout=task_timeout(order),
            parent_close_policy=workflow.ParentClosePolicy.ABANDON,
        )


def task_timeout(order: RunPayload | SchedulePayload) -> timedelta:
    """A silent worker may also be holding a task of the workflow itself."""
    return timedelta(seconds=min(10, order.takeover_after))


def _terms(order: RunPayload | SchedulePayload) -> dict[str, Any]:
    return {
        "start_to_close_timeout": _LONGEST,
        "heartbeat_timeout": timedelta(seconds=order.takeover_after),
        "retry_policy": RetryPolicy(maximum_interval=timedelta(minutes=1), maximum_attempts=MAX_ATTEMPTS),
    }
