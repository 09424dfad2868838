"""The Temporal workflows. Temporal replays them, so they only start activities."""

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
    """The workflow that is open while a run is queued or running.

    A resume starts it again under the same id.
    """

    def __init__(self) -> None:
        self._messages = 0

    @workflow.signal(name=MESSAGE)
    def message(self, message: Message) -> None:
        """Count a message. The worker reads its text from the history."""
        self._messages += 1

    @workflow.run
    async def run(self, payload: RunPayload) -> None:
        while True:
            seen = await workflow.execute_activity(
                DRIVE, payload, result_type=int, **_activity_options(payload)
            )
            # A message that came during the work may have come just too late for it.
            if seen >= self._messages:
                return


@workflow.defn(name=GOAL_WORKFLOW)
class GoalWorkflow:
    """The workflow that a schedule starts. It lasts as long as its run, so that the next can be skipped."""

    @workflow.run
    async def run(self, schedule: SchedulePayload) -> None:
        run_id = await workflow.execute_activity(
            BEGIN, schedule, result_type=str, **_activity_options(schedule)
        )
        payload = RunPayload(run_id, schedule.place, schedule.takeover_after)
        await workflow.execute_child_workflow(
            RUN_WORKFLOW,
            payload,
            id=payload.workflow_id,
            task_timeout=task_timeout(payload),
            parent_close_policy=workflow.ParentClosePolicy.ABANDON,
        )


def task_timeout(payload: RunPayload | SchedulePayload) -> timedelta:
    """Return the timeout for a workflow task, which a silent worker may also be holding."""
    return timedelta(seconds=min(10, payload.takeover_after))


def _activity_options(payload: RunPayload | SchedulePayload) -> dict[str, Any]:
    return {
        "start_to_close_timeout": _LONGEST,
        "heartbeat_timeout": timedelta(seconds=payload.takeover_after),
        "retry_policy": RetryPolicy(maximum_interval=timedelta(minutes=1), maximum_attempts=MAX_ATTEMPTS),
    }
