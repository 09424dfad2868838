"""Manages one repository's recurring goals as Temporal schedules."""

import asyncio
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

from temporalio.client import (
    Schedule,
    ScheduleActionExecutionStartWorkflow,
    ScheduleActionStartWorkflow,
    ScheduleAlreadyRunningError,
    ScheduleDescription,
    ScheduleHandle,
    ScheduleOverlapPolicy,
    SchedulePolicy,
    ScheduleSpec,
    ScheduleState,
)
from temporalio.service import RPCError, RPCStatusCode

from orchestra.config.run_request import RunRequest
from orchestra.core.errors import UsageError
from orchestra.core.extensions import Extensions
from orchestra.core.home import OrchestraHome
from orchestra.fleet.client import TemporalFleet
from orchestra.fleet.payloads import GOAL_WORKFLOW, SchedulePayload
from orchestra.fleet.repositories import address_of, login_to
from orchestra.fleet.server import TemporalServer, ignore_not_found
from orchestra.fleet.workflows import task_timeout
from orchestra.repo.repository import Repository
from orchestra.runs.detach import require_detachable
from orchestra.runs.prepare import prepare_for_workers
from orchestra.workers import goals

# Of the runs that Temporal missed while it was down, only recent ones are started late.
_CATCH_UP = timedelta(hours=1)


class NoSuchSchedule(UsageError):
    """The repository has no schedule of that name."""


@dataclass(frozen=True)
class ScheduleRow:
    """One schedule, as `orchestra schedule list` shows it."""

    name: str
    when: str
    goal: str | None
    next: str | None
    turns: int
    """How many times it has fired."""
    problem: str
    """Why its last run was not created, or was given up by the workers."""


def to_temporal_cron(cron: str) -> list[str]:
    """Return the cron expressions that mean to Temporal what this one means to cron.

    Given a day of the month and a day of the week, cron runs on either, and Temporal only on both.
    """
    fields = cron.partition("#")[0].split()
    if len(fields) != 5 or any(field.startswith(("*", "?")) for field in (fields[2], fields[4])):
        return [cron]
    minute, hour, day, month, weekday = fields
    return [f"{minute} {hour} {day} {month} *", f"{minute} {hour} * {month} {weekday}"]


class Schedules:
    """The schedules of one repository."""

    def __init__(self, server: TemporalServer, repository: Repository, home: OrchestraHome) -> None:
        self._server = server
        self._repository = repository
        self._home = home
        self._remote = server.settings.remote
        self._address = address_of(repository, self._remote)
        self._login = login_to(self._address.records, home)

    async def add(self, name: str, cron: str, time_zone: str, request: RunRequest) -> ScheduleRow:
        """Check a request, create its schedule, and push its goal to the remote."""
        settings, schedule_id = self._server.settings, self._id(name)
        goals.require_schedulable(request)
        prepared = await asyncio.to_thread(prepare_for_workers, request, self._home)
        require_detachable(prepared.team, Extensions())
        await TemporalFleet(settings, self._home).check(prepared.spec, prepared.team, prepared.env)
        if request.base and not prepared.spec.base_branch:
            raise UsageError(f"--base must name a branch that `origin` has, and `{request.base}` does not.")
        commit = goals.store_goal(request, self._repository)
        payload = SchedulePayload(commit, self._address, settings.takeover_after)
        schedule = Schedule(
            ScheduleActionStartWorkflow(
                GOAL_WORKFLOW,
                payload,
                id=f"{schedule_id}-turn",
                task_queue=settings.task_queue,
                task_timeout=task_timeout(payload),
            ),
            ScheduleSpec(cron_expressions=to_temporal_cron(cron), time_zone_name=time_zone),
            SchedulePolicy(overlap=ScheduleOverlapPolicy.SKIP, catchup_window=_CATCH_UP),
            ScheduleState(note=f"{cron} ({time_zone})"),
        )
        handle = await self._create(name, schedule)
        try:
            self._repository.push(self._remote, payload.commit, goals.REFS + payload.commit, self._login)
        except BaseException:
            await handle.delete()
            raise
        return await self.describe(name)

    async def all(self) -> list[ScheduleRow]:
        prefix, rows = self._address.prefix, []
        with self._server.rpc_errors():
            async for listed in await self._server.client.list_schedules():
                # The list lags, so it may name one that has just been removed.
                with suppress(NoSuchSchedule):
                    if listed.id.startswith(prefix):
                        rows.append(await self.describe(listed.id.removeprefix(prefix)))
        return sorted(rows, key=lambda row: row.name)

    async def describe(self, name: str) -> ScheduleRow:
        described, payload = await self._look_up(name)
        request = goals.load_goal(self._repository, self._remote, payload.commit, self._login)
        info, problem = described.info, ""
        last = info.recent_actions[-1].action if info.recent_actions else None
        if isinstance(last, ScheduleActionExecutionStartWorkflow):
            problem = await self._server.failure(last.workflow_id, last.first_execution_run_id)
        upcoming = info.next_action_times[0].isoformat(timespec="seconds") if info.next_action_times else None
        when = described.schedule.state.note or ""
        return ScheduleRow(name, when, request.goal, upcoming, info.num_actions, problem)

    async def trigger(self, name: str) -> None:
        """Start a run of the schedule now."""
        described, _ = await self._look_up(name)
        # Temporal would accept the request, and silently skip the run.
        if described.info.running_actions:
            raise UsageError(f"The last run of `{name}` is still live. Wait for it, or cancel it.")
        with self._server.rpc_errors():
            await self._handle(name).trigger()

    async def remove(self, name: str) -> None:
        """Delete a schedule and its goal. A run that it has started continues."""
        _, payload = await self._look_up(name)
        with self._server.rpc_errors():
            await self._handle(name).delete()
        goals.delete_from_remote(self._repository, self._remote, payload.commit, self._login)

    async def _create(self, name: str, schedule: Schedule) -> ScheduleHandle:
        with self._server.rpc_errors():
            try:
                return await self._server.client.create_schedule(self._id(name), schedule)
            except ScheduleAlreadyRunningError:
                raise UsageError(f"There is a schedule `{name}` already. Remove it first.") from None
            except RPCError as error:
                if error.status is not RPCStatusCode.INVALID_ARGUMENT:
                    raise
                raise UsageError(
                    f"{error.message}. --cron takes five fields, such as '0 6 * * MON', or @daily;"
                    " --time-zone a name such as Europe/Paris."
                ) from None

    async def _look_up(self, name: str) -> tuple[ScheduleDescription, SchedulePayload]:
        with self._server.rpc_errors(), ignore_not_found():
            described = await self._handle(name).describe()
            action = described.raw_description.schedule.action.start_workflow
            decoded = await self._server.client.data_converter.decode(
                action.input.payloads, [SchedulePayload]
            )
            return described, decoded[0]
        raise NoSuchSchedule(f"There is no schedule `{name}`. `orchestra schedule list` shows them.")

    def _handle(self, name: str) -> ScheduleHandle:
        return self._server.client.get_schedule_handle(self._id(name))

    def _id(self, name: str) -> str:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", name):
            raise UsageError("A schedule's name is up to 64 letters, digits, `-` and `_`.")
        return self._address.prefix + name
