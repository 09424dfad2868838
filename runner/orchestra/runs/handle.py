"""`Run`: the handle through which any process watches and steers a run."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from orchestra.core.attachments import Given
from orchestra.core.errors import UsageError
from orchestra.core.events import Event
from orchestra.core.extensions import Extensions
from orchestra.core.home import OrchestraHome
from orchestra.core.media import Media
from orchestra.core.notes import RunEnded
from orchestra.core.status import Status
from orchestra.journal.ownership import Ownership, fleet_note, is_owned
from orchestra.journal.store import Store
from orchestra.report.result import RunResult, result_of
from orchestra.report.run_state import RunState
from orchestra.runs import messages
from orchestra.runs.fleet import Fleet, fleet_of, no_fleet

if TYPE_CHECKING:
    from orchestra.records.divergence import ReplayResult

T = TypeVar("T")
Listener = Callable[[Event], None]
_POLL_SECONDS = 0.1
# The loop holds tasks only weakly, and a run must go on when its handle is dropped.
_EXECUTING: set[asyncio.Task[RunState]] = set()


class Run:
    """A handle on one run. Get one from `start` or `find`.

    A call that starts or continues the run returns at once. Use `wait` to wait for its end.
    """

    def __init__(
        self,
        id: str,
        home: OrchestraHome,
        extensions: Extensions | None = None,
        on_event: Listener | None = None,
    ) -> None:
        """While this handle executes the run, `on_event` is called once with each event, from the first."""
        self.id = id
        self._home = home
        self._extensions = extensions or Extensions()
        self._on_event = on_event
        self._last_emitted = 0
        self._has_submitted = False
        self._execution: asyncio.Task[RunState] | None = None

    def __repr__(self) -> str:
        return f"Run({self.id!r})"

    async def status(self) -> Status:
        return await self._query(lambda store: store.find(self.id).status)

    async def result(self) -> RunResult:
        """Return the run's result as it stands now, in the form of `result.json`."""
        return result_of(await self.run_state())

    async def run_state(self) -> RunState:
        """Return all that is known from the run's events, for interfaces that show more than the result."""
        return await self._query(self._run_state)

    async def events(self, after: int = 0) -> list[Event]:
        """Return the events so far whose `seq` is above `after`."""
        return await self._query(lambda store: store.events(self.id, after=after))

    async def stream(self, after: int = 0) -> AsyncIterator[Event]:
        """Yield the events whose `seq` is above `after` as they happen, until the run stops or waits for a
        person.
        """
        while True:
            busy = await self._query(self._is_busy)
            for event in await self.events(after):
                after = event.seq
                yield event
            if not busy:
                return
            await asyncio.sleep(_POLL_SECONDS)

    async def patch(self) -> bytes:
        """Return the change so far, for `git apply`."""
        from orchestra.records.run_branch import patch_of

        return await self._query(lambda store: patch_of(store.events(self.id), self._home))

    async def wait(self) -> RunResult:
        """Return the result once the run has ended, is waiting for a person, or is interrupted.

        Cancelling this call leaves the run alone.
        """
        if execution := self._execution:
            await asyncio.wait([execution])
            self._execution = None
            execution.result()
        if self._has_submitted and self._on_event:
            async for event in self.stream(self._last_emitted):
                self._emit(event)
        while await self._query(self._is_busy):
            await asyncio.sleep(_POLL_SECONDS)
        return await self.result()

    async def send(
        self, text: str, *, attach: Sequence[Given] = (), detach: bool = False, **changes: Any
    ) -> bool:
        """Steer a live run, answer a waiting one, or follow up on one that has stopped.

        Return True if this call started the run again. `attach` takes paths and `Attachment` objects, and
        `changes` are those of `resume`.
        """
        text = messages.cleaned(text, self._home, self.id)
        if not (text or attach):
            raise UsageError("The message is empty.")
        text, media = text or "See the attached files.", await self._stored(attach)
        while (ownership := await self._claim()) is None:
            if any(value is not None for value in changes.values()):
                raise UsageError(f"Run {self.id} is live, so its settings cannot change. Cancel it first.")
            if await self._steer(text, media):
                return False
        await self._continue(ownership, "message", text, detach, changes, media)
        return True

    async def approve(
        self, note: str = "", *, attach: Sequence[Given] = (), detach: bool = False, **changes: Any
    ) -> None:
        """Approve the plan that the run is waiting on, and continue the run."""
        note, media = messages.cleaned(note, self._home, self.id), await self._stored(attach)
        await self._continue(await self._claim_stopped(), "approve", note, detach, changes, media)

    async def reject(
        self, reason: str = "", *, attach: Sequence[Given] = (), detach: bool = False, **changes: Any
    ) -> None:
        """Reject the plan that the run is waiting on, so that the team writes a new one."""
        reason, media = messages.cleaned(reason, self._home, self.id), await self._stored(attach)
        await self._continue(await self._claim_stopped(), "reject", reason, detach, changes, media)

    async def resume(self, *, detach: bool = False, **changes: Any) -> None:
        """Continue from the last step. If that cannot work, raise `UsageError` and change nothing.

        `changes` are `model`, `max_steps`, `max_budget`, `timeout` and `max_routing_loops`. Limits count from
        the run's start. With `agent`, the steps and the budget are that member's own.
        """
        await self._continue(await self._claim_stopped(), None, "", detach, changes)

    async def cancel(self) -> RunResult:
        """Cancel the run, and return once it has stopped and saved its work. A run that has ended stays as it
        is.
        """
        if fleet := self._owning_fleet():
            await fleet.cancel(self.id)
            return await self.result()
        seen = await self._query(lambda store: store.last_seq(self.id))
        if await self._query(lambda store: store.post_if_live(self.id, "cancel")):
            async for event in self.stream(seen):
                if isinstance(event.payload, RunEnded):
                    break
        if ownership := await self._claim():
            with ownership:
                if await self.status() in (Status.WAITING, Status.INTERRUPTED):
                    from orchestra.runs.executor import drive

                    await self._query(lambda store: store.post(self.id, "cancel"))
                    await drive(ownership, self._home, self._extensions)
        return await self.result()

    async def publish(self, *, allow_protected: bool = False, allow_local: bool = False) -> RunResult:
        """Push the branch of a run that has stopped, and open or update its pull request."""
        from orchestra.publish.republish import republish

        await asyncio.to_thread(
            republish, self.id, self._home, allow_protected=allow_protected, allow_local=allow_local
        )
        return await self.result()

    async def fork(
        self,
        at: int,
        *,
        hint: str = "",
        model: str | None = None,
        detach: bool = False,
        on_event: Listener | None = None,
        **changes: Any,
    ) -> "Run":
        """Start and return a new run that keeps this one's first `at` steps, with their files and
        conversations.

        Step N is the Nth `model` event, as `logs` numbers them. `changes` are those of `resume`.
        """
        from orchestra.runs.fork import create_fork

        changes["model"] = model
        fork = await create_fork(self.id, at, hint, changes, self._extensions, self._home, detach=detach)
        run = Run(fork.ownership.run_id, self._home, self._extensions, on_event)
        await run.take_on(fork.ownership, detach=detach, settings=fork.settings)
        return run

    async def replay(
        self, *, sandbox: str | None = None, trust: bool = False, on_event: Listener | None = None
    ) -> "ReplayResult":
        """Run the recorded replies against real tools, as a new run that needs no key, and compare the files."""
        replay = await start_replay(
            self.id, self._extensions, self._home, sandbox=sandbox, trust=trust, on_event=on_event
        )
        await replay.run.wait()
        return await replay.result()

    async def push(
        self, remote: str | None = None, *, to_file: str | Path | None = None, allow_local: bool = False
    ) -> str:
        """Send the run's record to a remote, by default origin, or to a file. Return the record's commit."""
        from orchestra.publish.local_work import refuse_in_record
        from orchestra.records import transfer

        if remote and to_file:
            raise UsageError("--remote and --to-file do not go together. Drop one of them.")
        if to_file:
            return await asyncio.to_thread(transfer.export_file, self.id, self._home, Path(to_file))
        if not allow_local:
            await asyncio.to_thread(
                refuse_in_record, (await self.run_state()).spec, self._home, remote or "origin"
            )
        return await asyncio.to_thread(transfer.push, self.id, self._home, remote or "origin")

    async def take_on(
        self, ownership: Ownership, *, detach: bool = False, settings: Mapping[str, Any] | None = None
    ) -> None:
        """Start executing a run that the caller has created or claimed, and checked. This call takes
        `ownership`.
        """
        if detach and self._fleet:
            await self._fleet.submit(ownership, settings or {})
            self._has_submitted = True
            return
        fleet_note(self._home, self.id).unlink(missing_ok=True)
        if detach:
            from orchestra.runs.detach import start_detached

            await asyncio.to_thread(start_detached, ownership, self._home, settings or {})
            return
        try:
            await self._query(lambda store: store.take_epoch(ownership, Status.RUNNING))
            for event in await self.events(self._last_emitted) if self._on_event else ():
                self._emit(event)
            from orchestra.runs.executor import execute_and_notify
        except BaseException:
            ownership.release()
            raise
        work = execute_and_notify(ownership, self._home, self._extensions, [self._emit], settings or {})
        self._execution = asyncio.create_task(work)
        _EXECUTING.add(self._execution)
        self._execution.add_done_callback(_EXECUTING.discard)
        self._execution.add_done_callback(lambda _: ownership.release())

    async def _continue(
        self,
        ownership: Ownership,
        kind: str | None,
        text: str,
        detach: bool,
        changes: Mapping[str, Any],
        media: Sequence[Media] = (),
    ) -> None:
        """Check that a stopped run can continue, post the user's message if there is one, and start it."""
        try:
            from orchestra.runs.resume import check_resume

            detach = detach or self._owning_fleet() is not None
            run_state, events = await self.run_state(), await self.events()
            kind = messages.kind_for(run_state, kind)
            settings = await check_resume(run_state, events, changes, self._extensions, self._home, detach)
            if kind:
                await self._query(lambda store: messages.post(store, run_state, kind, text, media))
        except BaseException:
            ownership.release()
            raise
        await self.take_on(ownership, detach=detach, settings=settings)

    async def _stored(self, attach: Sequence[Given]) -> Sequence[Media]:
        return await self._query(lambda store: messages.store_files(store, self.id, attach)) if attach else ()

    async def _steer(self, text: str, media: Sequence[Media]) -> bool:
        """Post a message to the live run. Return False if it has stopped meanwhile."""
        if fleet := self._owning_fleet():
            return await fleet.send(self.id, text, media)
        return await self._query(lambda store: store.post_if_live(self.id, "message", text, media))

    @cached_property
    def _fleet(self) -> Fleet | None:
        return fleet_of(self._home)

    def _owning_fleet(self) -> Fleet | None:
        """Return the fleet that the run was sent to, if any.

        If the `temporal` setting has been removed since, a run that has stopped is treated as a local one.
        """
        if not fleet_note(self._home, self.id).exists():
            return None
        if self._fleet is None:
            with Store(self._home) as store:
                if store.find(self.id).status.is_live:
                    raise no_fleet(f"Run {self.id} was sent to a fleet.", self._home)
        return self._fleet

    async def _claim(self) -> Ownership | None:
        """Take ownership of the run, or return None if it is live. Wait for an owner that is just ending or
        starting.
        """
        if fleet := self._owning_fleet():
            await fleet.refresh(self.id, strict=True)
        while not (await self.status()).is_live:
            if ownership := await self._query(lambda store: store.claim(self.id)):
                return ownership
            await asyncio.sleep(_POLL_SECONDS / 5)
        return None

    async def _claim_stopped(self) -> Ownership:
        if ownership := await self._claim():
            return ownership
        raise UsageError(f"Run {self.id} is already running. Follow it with `orchestra logs -f {self.id}`.")

    def _emit(self, event: Event) -> None:
        self._last_emitted = event.seq
        try:
            if self._on_event:
                self._on_event(event)
        except Exception:
            logging.getLogger("orchestra").exception("A listener failed. The run goes on without it.")
            self._on_event = None

    def _run_state(self, store: Store) -> RunState:
        status = store.find(self.id).status
        run_state = RunState.of(store.events(self.id)).standing_at(status)
        if (status.is_live or status is Status.INTERRUPTED) and (fleet := self._owning_fleet()):
            run_state.reason = fleet.trouble(self.id)
        return run_state

    def _is_busy(self, store: Store) -> bool:
        """Return whether the run is live or still owned. An owner that has recorded the end may find a late
        message.
        """
        return is_owned(self._home, self.id) or store.find(self.id).status.is_live

    async def _query(self, query: Callable[[Store], T]) -> T:
        """Call `query` with the store in a thread, after refreshing the copy of a fleet's run."""

        def in_thread() -> T:
            with Store(self._home) as store:
                return query(store)

        if fleet := self._owning_fleet():
            await fleet.refresh(self.id)
        return await asyncio.to_thread(in_thread)


@dataclass(frozen=True)
class Replay:
    """A replay that has started, with the events of the run that it repeats."""

    run: Run
    original: Sequence[Event]
    home: OrchestraHome

    async def result(self) -> "ReplayResult":
        """Compare the replay with the original. Call this once the replay has stopped."""
        from orchestra.records.divergence import compare
        from orchestra.records.run_branch import open_checkpoints

        events, spec = await self.run.events(), (await self.run.run_state()).spec
        return await asyncio.to_thread(
            lambda: compare(self.original, events, open_checkpoints(spec, self.home))
        )


async def start_replay(
    run_id: str,
    extensions: Extensions,
    home: OrchestraHome,
    *,
    sandbox: str | None = None,
    trust: bool = False,
    on_event: Listener | None = None,
) -> Replay:
    """Start a replay of a run in this event loop, and return without waiting for it."""
    from orchestra.runs.replay import create_replay

    new = await create_replay(run_id, extensions, home, sandbox=sandbox, trust=trust)
    run = Run(new.ownership.run_id, home, new.extensions, on_event)
    await run.take_on(new.ownership)
    return Replay(run, new.original, home)
