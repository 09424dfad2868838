"""One worker's work on one run: take it over, execute it, and push its record as it goes."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from orchestra.core.concurrency import finish_in_thread, uninterrupted
from orchestra.core.errors import OrchestraError, RunFailed, UsageError
from orchestra.core.extensions import Extensions
from orchestra.core.home import OrchestraHome
from orchestra.core.status import Status
from orchestra.core.text import inert, one_line
from orchestra.fleet.payloads import Message, RunPayload
from orchestra.fleet.server import TemporalServer
from orchestra.journal.store import Store
from orchestra.records.secret_check import HoldsSecret
from orchestra.records.transfer import RecordMoved
from orchestra.report.run_state import RunState
from orchestra.runs.executor import drive
from orchestra.runs.notify import notify
from orchestra.workers.admission import admit
from orchestra.workers.lease import Lease

_RETRY_SECONDS = 1
_log = logging.getLogger("orchestra.fleet")


class WorkerSession:
    """One attempt of the Temporal activity that executes a run."""

    def __init__(
        self,
        payload: RunPayload,
        execution: str,
        attempt: str,
        server: TemporalServer,
        home: OrchestraHome,
        worker: str,
    ) -> None:
        self._payload = payload
        self._execution = execution
        self._attempt = attempt
        self._server = server
        self._home = home
        self._worker = worker
        self._lease: Lease | None = None

    @property
    def commit(self) -> str:
        """The last record that was pushed."""
        return self._lease.commit if self._lease else ""

    async def work(self) -> int:
        """Take the run and execute it. Return how many of the workflow's messages were surely handled."""
        messages = [message async for message in self._server.messages(self._payload, self._execution)]
        self._lease = lease = await finish_in_thread(partial(Lease, self._payload, self._home, self._worker))
        try:
            if await self._take(lease, messages):
                _log.info("Run %s: taken.", lease.run_id)
                await self._run_to_end(lease, messages)
            await finish_in_thread(lease.clear)
        except RecordMoved:
            await finish_in_thread(lease.clear)
            raise
        finally:
            lease.release()
        return len(messages)

    async def _take(self, lease: Lease, messages: Sequence[Message]) -> bool:
        while True:
            await finish_in_thread(lease.fetch)
            # Asked after the fetch, so that a worker which has slept cannot take the run from its successor.
            workflow = await self._server.workflow_state(self._payload)
            if (workflow.execution, workflow.attempt) != (self._execution, self._attempt):
                raise RecordMoved(f"Run {lease.run_id} has gone to another worker.")
            try:
                return await finish_in_thread(partial(lease.take, messages))
            except HoldsSecret:
                await finish_in_thread(partial(lease.fetch, force=True))
                return await finish_in_thread(partial(lease.take, messages))
            except RecordMoved:
                continue

    async def _run_to_end(self, lease: Lease, messages: Sequence[Message]) -> None:
        try:
            if any(message.kind == "cancel" for message in messages):
                await finish_in_thread(partial(lease.end, Status.CANCELLED))
            else:
                await self._drive(lease, await admit(lease.run_id, self._home))
            await self._push_with_retries(lease.push)
        except UsageError as error:
            if isinstance(error, HoldsSecret):
                await finish_in_thread(partial(lease.fetch, force=True))
            await finish_in_thread(
                partial(lease.end, Status.FAILED, f"Worker {self._worker} cannot go on with it.\n{error}")
            )
            await self._push_with_retries(lease.push)
        with Store(self._home) as store:
            run_state = RunState.of(store.events(lease.run_id))
        why = one_line(inert(run_state.reason), 500) if run_state.status is Status.FAILED else ""
        _log.info("%s", f"Run {lease.run_id}: {run_state.status}. {why}".rstrip())
        await finish_in_thread(partial(notify, run_state, self._home))

    async def _drive(self, lease: Lease, settings: dict[str, Any]) -> None:
        driving = asyncio.create_task(
            drive(lease.ownership, self._home, Extensions(), changed_settings=settings, fence=lease.push)
        )
        tasks = [
            driving,
            asyncio.create_task(self._push_periodically(lease)),
            asyncio.create_task(self._relay_messages(lease)),
        ]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            (driving if driving in done else done.pop()).result()
        except asyncio.CancelledError:
            # The worker is stopping, or has lost the run. The push hands over in one case, and fails in the other.
            await _stop(tasks, lease)
            with suppress(OrchestraError):
                await finish_in_thread(lease.push_if_changed)
            raise
        finally:
            await _stop(tasks, lease)

    async def _push_periodically(self, lease: Lease) -> None:
        while True:
            await asyncio.sleep(self._server.settings.push_interval)
            await self._push_with_retries(lease.push_if_changed)

    async def _push_with_retries(self, push: Callable[[], None]) -> None:
        """Push, retrying for up to `takeover_after`.

        Work that cannot be pushed could be lost, so it continues only as long as a silent worker's would.
        """
        deadline = time.monotonic() + self._payload.takeover_after
        while True:
            try:
                return await finish_in_thread(push)
            except RunFailed as error:
                if isinstance(error, RecordMoved) or time.monotonic() > deadline:
                    raise
            await asyncio.sleep(_RETRY_SECONDS)

    async def _relay_messages(self, lease: Lease) -> None:
        while True:
            with suppress(RunFailed):
                async for message in self._server.messages(self._payload, self._execution, follow=True):
                    await finish_in_thread(partial(lease.deliver, [message]))
            await asyncio.sleep(_RETRY_SECONDS)


async def _stop(tasks: Sequence["asyncio.Task[Any]"], lease: Lease) -> None:
    if not tasks[0].done():
        lease.fence_off_executor()
    for task in tasks:
        task.cancel()
    await uninterrupted(asyncio.ensure_future(asyncio.gather(*tasks, return_exceptions=True)))
