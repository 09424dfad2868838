"""The worker process, which takes runs from the queue until it is cancelled."""

import asyncio
import logging
import os
import socket
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from functools import partial
from weakref import WeakValueDictionary

from temporalio import activity
from temporalio.exceptions import ApplicationError
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from orchestra.config.sections import Temporal
from orchestra.core.concurrency import finish_in_thread
from orchestra.core.crash import describe
from orchestra.core.errors import OrchestraError
from orchestra.core.home import OrchestraHome
from orchestra.core.text import inert, one_line
from orchestra.fleet.payloads import BEGIN, DRIVE, RunPayload, SchedulePayload
from orchestra.fleet.repositories import NotServed, require_served
from orchestra.fleet.server import TemporalServer
from orchestra.fleet.workflows import GoalWorkflow, RunWorkflow
from orchestra.records.format import RUN_ID
from orchestra.records.reader import BadRecord
from orchestra.repo.git import Git
from orchestra.workers import goals
from orchestra.workers.worker_session import WorkerSession

_HEARTBEAT = timedelta(seconds=1)
_TIDY_SECONDS = 3600
_THREADS_PER_RUN = 8
_log = logging.getLogger("orchestra.fleet")


async def serve(settings: Temporal, home: OrchestraHome, slots: int, served: Sequence[str] = ()) -> None:
    """Execute up to `slots` runs at a time, until cancelled.

    Cancelling returns the runs to the queue, each with its last step pushed.
    """
    server = await TemporalServer.connect(settings)
    await server.require_namespace()
    name = f"{socket.gethostname()}:{os.getpid()}"
    activities = _Activities(server, home, name, served)
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_THREADS_PER_RUN * (slots + 1)))
    worker = Worker(
        server.client,
        task_queue=settings.task_queue,
        identity=name,
        workflows=[RunWorkflow, GoalWorkflow],
        activities=[activities.drive, activities.begin],
        max_concurrent_activities=slots,
        disable_eager_activity_execution=True,
        max_heartbeat_throttle_interval=_HEARTBEAT,
        # The histories are a few events long. With no cache, no workflow is tied to a worker that may die.
        max_cached_workflows=0,
        workflow_runner=UnsandboxedWorkflowRunner(),
    )
    async with worker:
        _log.info(
            "Worker %s takes %d at a time from `%s` at %s.",
            name,
            slots,
            settings.task_queue,
            settings.address,
        )
        while True:
            await asyncio.sleep(_TIDY_SECONDS)
            await finish_in_thread(partial(tidy_clones, home))


def tidy_clones(home: OrchestraHome) -> None:
    """Run `git gc` on the cached clones.

    Each run leaves loose objects, and Git's automatic maintenance is off for Orchestra's commands.
    """
    options = ("-c", "gc.auto=1000", "-c", "gc.autoDetach=false", "gc", "--auto", "--cruft", "--prune=1.day")
    for clone in home.clones.glob("*.git"):
        with suppress(OrchestraError):
            Git(clone, bare=True)(*options)


class _Activities:
    """The Temporal activities that a worker offers."""

    def __init__(self, server: TemporalServer, home: OrchestraHome, name: str, served: Sequence[str]) -> None:
        self._server = server
        self._home = home
        self._name = name
        self._served = served
        self._run_locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    @activity.defn(name=DRIVE)
    async def drive(self, payload: RunPayload) -> int:
        if not RUN_ID.fullmatch(payload.run_id):
            raise ApplicationError("That is not a run's id.", non_retryable=True)
        info = activity.info()
        attempt = f"{info.activity_id}.{info.attempt}"
        session = WorkerSession(
            payload, info.workflow_run_id or "", attempt, self._server, self._home, self._name
        )
        # A worker that wakes may be given a run again before it has let go of it.
        run_lock = self._run_locks.setdefault(payload.run_id, asyncio.Lock())
        async with self._heartbeating(f"Run {payload.run_id}", lambda: session.commit), run_lock:
            require_served(payload.place, self._served)
            return await session.work()

    @activity.defn(name=BEGIN)
    async def begin(self, schedule: SchedulePayload) -> str:
        async with self._heartbeating("A schedule", str):
            require_served(schedule.place, self._served)
            return await finish_in_thread(partial(goals.create_run, schedule, self._home))

    @asynccontextmanager
    async def _heartbeating(self, what: str, progress: Callable[[], str]) -> AsyncIterator[None]:
        """Send heartbeats during an activity.

        A failure reaches Temporal as one redacted line, with no traceback.
        """

        async def beat() -> None:
            while True:
                activity.heartbeat(progress())
                await asyncio.sleep(_HEARTBEAT.total_seconds() / 2)

        beating = asyncio.create_task(beat())
        try:
            yield
        except asyncio.CancelledError:
            _log.info("%s: let go.", what)
            raise
        except Exception as error:
            cause = one_line(inert(describe(error)), 1000)
            _log.warning("%s: let go. %s", what, cause)
            is_permanent = isinstance(error, BadRecord | NotServed | goals.BadGoal)
            raise ApplicationError(f"Worker {self._name}: {cause}", non_retryable=is_permanent) from None
        finally:
            beating.cancel()
