"""Talks to the Temporal server. None of these calls needs a worker to be up."""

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
    """The state of a run's workflow. The default is that of one which Temporal has forgotten."""

    execution: str = ""
    is_open: bool = False
    attempt: str = ""
    """Empty unless a worker has the run."""
    commit: str = ""
    """The record that a worker last said it had pushed."""
    trouble: str = ""


class TemporalServer:
    """A connection to Temporal, with the calls that the fleet makes."""

    def __init__(self, client: Client, settings: Temporal) -> None:
        self.client = client
        self.settings = settings

    @classmethod
    async def connect(cls, settings: Temporal) -> "TemporalServer":
        """Connect, or reuse a connection.

        An API key and TLS come from Temporal's own variables, such as TEMPORAL_API_KEY.
        """
        key = (settings.address, settings.namespace)
        if key not in _CLIENTS:
            try:
                options = ClientConfigProfile.load(disable_file=True).to_client_connect_config()
                options.update({"target_host": settings.address, "namespace": settings.namespace})
                _CLIENTS[key] = await asyncio.wait_for(Client.connect(**options), _CONNECT_SECONDS)
            except (RuntimeError, ValueError, OSError) as error:
                raise UsageError(
                    f"Cannot reach Temporal at {settings.address}: {_brief(str(error) or 'no answer')}."
                    " Start it, or correct `temporal.address` in your settings."
                ) from None
        return cls(_CLIENTS[key], settings)

    @contextmanager
    def rpc_errors(self) -> Iterator[None]:
        """Turn a failed call to Temporal into `RunFailed`."""
        try:
            yield
        except RPCError as error:
            raise RunFailed(f"Temporal at {self.settings.address}: {_brief(error.message)}") from None

    async def require_namespace(self) -> None:
        try:
            with self.rpc_errors():
                await self.client.count_workflows(f"WorkflowId = '{RUN_WORKFLOW}'")
        except RunFailed as error:
            raise UsageError(f"{error} Check `temporal` in your settings.") from None

    async def start(self, payload: RunPayload) -> WorkflowState:
        """Start a run's workflow."""
        try:
            with self.rpc_errors():
                handle = await self.client.start_workflow(
                    RUN_WORKFLOW,
                    payload,
                    id=payload.workflow_id,
                    task_queue=self.settings.task_queue,
                    task_timeout=task_timeout(payload),
                )
        except WorkflowAlreadyStartedError:
            raise RunFailed(f"Run {payload.run_id} is already live on the fleet.") from None
        return WorkflowState(handle.result_run_id or "", is_open=True)

    async def workflow_state(self, payload: RunPayload) -> WorkflowState:
        with self.rpc_errors(), ignore_not_found():
            described = await self._handle(payload).describe()
            if described.status is not WorkflowExecutionStatus.RUNNING:
                return WorkflowState(described.run_id, trouble=await self._failure(described))
            for pending in described.raw_description.pending_activities:
                details = await self.client.data_converter.decode(pending.heartbeat_details.payloads)
                commit = str(details[0]) if details else ""
                if pending.state == PendingActivityState.PENDING_ACTIVITY_STATE_STARTED:
                    return WorkflowState(
                        described.run_id, True, f"{pending.activity_id}.{pending.attempt}", commit
                    )
                return WorkflowState(described.run_id, True, "", commit, _brief(pending.last_failure.message))
            return WorkflowState(described.run_id, is_open=True)
        return WorkflowState()

    async def failure(self, workflow_id: str, execution: str) -> str:
        """Return why a workflow closed without completing, or an empty string."""
        with self.rpc_errors(), ignore_not_found():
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

    async def signal(self, payload: RunPayload, message: Message) -> bool:
        """Send a message to a run's workflow. Return False if the workflow has closed."""
        with self.rpc_errors(), ignore_not_found():
            await self._handle(payload).signal(MESSAGE, message)
            return True
        return False

    async def terminate(self, payload: RunPayload, execution: str) -> None:
        with self.rpc_errors(), ignore_not_found():
            await self._handle(payload, execution).terminate(reason="Cancelled.")

    async def messages(
        self, payload: RunPayload, execution: str, *, follow: bool = False
    ) -> AsyncIterator[Message]:
        """Yield every message that a workflow was sent, oldest first.

        An activity cannot be signalled, but with `follow` it can wait on the workflow's history.
        """
        with self.rpc_errors(), ignore_not_found():
            async for event in self._handle(payload, execution).fetch_history_events(wait_new_event=follow):
                signal = event.workflow_execution_signaled_event_attributes
                if signal.signal_name == MESSAGE:
                    yield (await self.client.data_converter.decode(signal.input.payloads, [Message]))[0]

    async def newest(
        self, address: RepositoryAddress, prefix: str, limit: int
    ) -> dict[str, tuple[str, bool]]:
        """Return the newest runs by id, each with its latest execution and whether that is open.

        Temporal's index lags a little.
        """
        query = f"WorkflowType = '{RUN_WORKFLOW}' AND WorkflowId STARTS_WITH '{address.prefix}{prefix}'"
        found: dict[str, tuple[str, bool]] = {}
        with self.rpc_errors():
            async for workflow in self.client.list_workflows(query, page_size=100):
                if len(found) == limit:
                    break
                if RUN_ID.fullmatch(run_id := workflow.id.removeprefix(address.prefix)):
                    found.setdefault(
                        run_id, (workflow.run_id, workflow.status is WorkflowExecutionStatus.RUNNING)
                    )
        return found

    def _handle(self, payload: RunPayload, execution: str | None = None) -> WorkflowHandle[Any, Any]:
        return self.client.get_workflow_handle(payload.workflow_id, run_id=execution)


@contextmanager
def ignore_not_found() -> Iterator[None]:
    """Suppress Temporal's error for a workflow or schedule that does not exist."""
    try:
        yield
    except RPCError as error:
        # A missing namespace has the same status, and must not pass for a run that has ended.
        if error.status is not RPCStatusCode.NOT_FOUND or error.message.lower().startswith("namespace"):
            raise


def _brief(text: str) -> str:
    return one_line(inert(text), 2000)
