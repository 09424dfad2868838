"""The Temporal server. Nothing that is asked of it here needs a worker to be up."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from temporalio.api.enums.v1 import PendingActivityState
from temporalio.client import (
    Client,
    WorkflowExecution,
    WorkflowExecutionStatus,
    WorkflowFailureError,
    WorkflowHandle,
)
from temporalio.envconfig import ClientConfigProfile
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from orchestra.config.sections import Temporal
from orchestra.core.errors import RunFailed, UsageError
from orchestra.core.text import inert, one_line
from orchestra.fleet.payloads import MESSAGE, RUN_WORKFLOW, Message, RepositoryAddress, RunPayload
from orchestra.fleet.workflows import task_timeout
from orchestra.records.format import RUN_ID

_CONNECT_SECONDS = 15
_CLIENTS: dict[tuple[str, str], Client] = {}


@dataclass(frozen=True)
class WorkflowState:
    """Where a run's workflow stands. The default is that of one which Temporal has forgotten."""

    execution: str = ""
    is_open: bool = False
    attempt: str = ""
    """Empty unless a worker has the run."""
    commit: str = ""
    """The record that a worker last said it had pushed."""
    trouble: str = ""


class TemporalServer:
    def __init__(self, client: Client, settings: Temporal) -> None:
        self.client = client
        self.settings = settings

    @classmethod
    async def connect(cls, settings: Temporal) -> "TemporalServer":
        """An API key and TLS come from Temporal's own variables, such as TEMPORAL_API_KEY."""
        key = (settings.address, settings.namespace)
        if key not in _CLIENTS:
            try:
                options = ClientConfigProfile.load(disable_file=True).to_client_connect_config()
                options.update({"target_host": settings.address, "namespace": settings.namespace})
                _CLIENTS[key] = await asyncio.wait_for(Client.connect(**options), _CONNECT_SECONDS)
            except (RuntimeError, ValueError, OSError) as error:
                raise UsageError(
                    f"Cannot reach Temporal at {settings.address}: {_brief(str(error) or 'no answer')}."
                    " Start it, or mend `temporal.address` in your settings."
                ) from None
        return cls(_CLIENTS[key], settings)

    @contextmanager
    def asking(self) -> Iterator[None]:
        try:
            yield
        except RPCError as error:
            raise RunFailed(f"Temporal at {self.settings.address}: {_brief(error.message)}") from None

    async def require_namespace(self) -> None:
        try:
            with self.asking():
                await self.client.count_workflows(f"WorkflowId = '{RUN_WORKFLOW}'")
        except RunFailed as error:
            raise UsageError(f"{error} Check `temporal` in your settings.") from None

    async def start(self, order: RunPayload) -> WorkflowState:
        try:
            with self.asking():
                handle = await self.client.start_workflow(
                    RUN_WORKFLOW,
                    order,
                    id=order.workflow_id,
                    task_queue=self.settings.task_queue,
                    task_timeout=task_timeout(order),
                )
        except WorkflowAlreadyStartedError:
            raise RunFailed(f"Run {order.run_id} is already live on the fleet.") from None
        return WorkflowState(handle.result_run_id or "", is_open=True)

    async def standing(self, order: RunPayload) -> WorkflowState:
        with self.asking(), unless_gone():
            described = await self._handle(order).describe()
            if described.status is not WorkflowExecutionStatus.RUNNING:
                return WorkflowState(described.run_id, trouble=await self._failure(described))
            for pending in described.raw_description.pending_activities:
                said = await self.client.data_converter.decode(pending.heartbeat_details.payloads)
                commit = str(said[0]) if said else ""
                if pending.state == PendingActivityState.PENDING_ACTIVITY_STATE_STARTED:
                    return WorkflowState(
                        described.run_id, True, f"{pending.activity_id}.{pending.attempt}", commit
                    )
                return WorkflowState(described.run_id, True, "", commit, _brief(pending.last_failure.message))
            return WorkflowState(described.run_id, is_open=True)
        return WorkflowState()

    async def failure(self, workflow_id: str, execution: str) -> str:
        """Empty unless the workflow has closed without completing."""
        with self.asking(), unless_gone():
            handle = self.client.get_workflow_handle(workflow_id, run_id=execution)
            return await self._failure(await handle.describe())
        return ""

    async def _failure(self, workflow: WorkflowExecution) -> str:
        try:
            if workflow.status not in (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.COMPLETED):
                handle = self.client.get_workflow_handle(workflow.id, run_id=workflow.run_id)
                await handle.result(follow_runs=False)
        except WorkflowFailureError as error:
            cause: BaseException = error
            while cause.__cause__:
                cause = cause.__cause__
            return _brief(getattr(cause, "message", str(cause)))
        return ""

    async def signal(self, order: RunPayload, message: Message) -> bool:
        """False if the workflow has closed."""
        with self.asking(), unless_gone():
            await self._handle(order).signal(MESSAGE, message)
            return True
        return False

    async def terminate(self, order: RunPayload, execution: str) -> None:
        with self.asking(), unless_gone():
            await self._handle(order, execution).terminate(reason="Cancelled.")

    async def messages(
        self, order: RunPayload, execution: str, *, follow: bool = False
    ) -> AsyncIterator[Message]:
        """From the first. An activity cannot be signalled, but it can wait on the history."""
        with self.asking(), unless_gone():
            async for event in self._handle(order, execution).fetch_history_events(wait_new_event=follow):
                signal = event.workflow_execution_signaled_event_attributes
                if signal.signal_name == MESSAGE:
                    yield (await self.client.data_converter.decode(signal.input.payloads, [Message]))[0]

    async def newest(self, place: RepositoryAddress, prefix: str, limit: int) -> dict[str, tuple[str, bool]]:
        """By each run's id: its latest execution, and whether that is open. This index lags a little."""
        query = f"WorkflowType = '{RUN_WORKFLOW}' AND WorkflowId STARTS_WITH '{place.prefix}{prefix}'"
        found: dict[str, tuple[str, bool]] = {}
        with self.asking():
            async for each in self.client.list_workflows(query, page_size=100):
                if len(found) == limit:
                    break
                if RUN_ID.fullmatch(run_id := each.id.removeprefix(place.prefix)):
                    found.setdefault(run_id, (each.run_id, each.status is WorkflowExecutionStatus.RUNNING))
        return found

    def _handle(self, order: RunPayload, execution: str | None = None) -> WorkflowHandle[Any, Any]:
        return self.client.get_workflow_handle(order.workflow_id, run_id=execution)


@contextmanager
def unless_gone() -> Iterator[None]:
    try:
        yield
    except RPCError as error:
        # A missing namespace has the same status, and must not pass for a run that has ended.
        if error.status is not RPCStatusCode.NOT_FOUND or error.message.lower().startswith("namespace"):
            raise


def _brief(text: str) -> str:
    return one_line(inert(text), 2000)
