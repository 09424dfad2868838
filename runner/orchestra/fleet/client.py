"""Sends runs to a fleet and follows them. The `Fleet` protocol in `runs/` describes each method."""

import asyncio
import logging
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from orchestra.config.schema import Team
from orchestra.config.sections import Temporal
from orchestra.core.codec import to_json
from orchestra.core.errors import OrchestraError, RunFailed, UsageError
from orchestra.core.home import OrchestraHome
from orchestra.core.media import Media
from orchestra.core.spec import RunSpec
from orchestra.core.status import Status
from orchestra.fleet.mirror import Mirror
from orchestra.fleet.payloads import Message, RunPayload
from orchestra.fleet.repositories import address_of
from orchestra.fleet.server import TemporalServer
from orchestra.journal.ownership import Ownership, fleet_note
from orchestra.journal.store import RunRow, Store, new_id
from orchestra.records.transfer import RecordMoved
from orchestra.repo.repository import Repository

MAX_MESSAGE_BYTES = 2**20
_POLL_SECONDS = 0.5
_FETCHES_AT_ONCE = 4
_MOST_DISCOVERED = 200


class TemporalFleet:
    """A fleet whose queue is a Temporal server."""

    def __init__(self, settings: Temporal, home: OrchestraHome) -> None:
        self._settings = settings
        self._home = home
        self._fresh_until: dict[str, float] = {}
        self._warnings_shown: set[str] = set()

    async def check(self, spec: RunSpec, team: Team, env: Mapping[str, str]) -> None:
        if env:
            raise UsageError(
                f"The value of {', '.join(env)} stays on this machine, so no worker could use it. Export it on"
                " the workers, list its name under `env` in their settings, and pass --env NAME with no value."
            )
        if spec.pr and team.pull_request.remote != "origin":
            raise UsageError("Workers open pull requests on `origin` only. Drop `pull_request.remote`.")
        await asyncio.to_thread(self._mirror_of, spec.id, spec.repository)
        await (await self._server()).require_namespace()

    async def submit(self, ownership: Ownership, settings: Mapping[str, Any]) -> None:
        run_id, home = ownership.run_id, self._home
        try:
            with ownership:
                server, earlier = await self._server(), Mirror.read(run_id, home)
                mirror = await asyncio.to_thread(self._mirror_of, run_id, self._row(run_id).repository)
                if earlier:
                    await asyncio.to_thread(mirror.deliver, await _sent_messages(server, earlier), home)
                # Until it is handed over, the run is ours: if this process dies, it shows as interrupted.
                fleet_note(home, run_id).unlink(missing_ok=True)
                await asyncio.to_thread(mirror.queue, ownership, settings, home)
                mirror.save(await server.start(mirror.order), home)
        except RecordMoved:
            await asyncio.to_thread(mirror.reset, home)
            raise UsageError(
                f"Someone else got to run {run_id} first. See `orchestra show {run_id}`."
            ) from None
        except RunFailed as error:
            raise RunFailed(f"{error} To send it again: `orchestra resume {run_id} --detach`.") from None

    async def refresh(self, run_id: str, *, strict: bool = False) -> None:
        if strict:
            await self._update(self._mirror(run_id))
        elif time.monotonic() >= self._fresh_until.get(run_id, 0):
            with self._warning_on_error():
                await self._update(self._mirror(run_id))
            self._fresh_until[run_id] = time.monotonic() + _POLL_SECONDS

    async def discover(self, repository: str | None, prefix: str = "", limit: int = 20) -> None:
        async def update(mirror: Mirror) -> None:
            async with slots:
                with self._warning_on_error():
                    await self._update(mirror)

        with Store(self._home) as store:
            if not re.fullmatch("[0-9a-f]*", prefix) or store.last_seq(prefix):
                return  # It names no run at all, or one that is here already.
            live = store.runs(statuses=[Status.QUEUED, Status.RUNNING], limit=-1)
        slots = asyncio.Semaphore(_FETCHES_AT_ONCE)
        mirrors = (Mirror.read(row.id, self._home) for row in live if row.id.startswith(prefix))
        stale = {mirror.order.run_id: mirror for mirror in mirrors if mirror}
        with self._warning_on_error():
            await self._server()
            if repository:
                stale |= await self._changed_runs(repository, prefix, limit)
            await asyncio.gather(*map(update, stale.values()))

    async def send(self, run_id: str, text: str, media: Sequence[Media] = ()) -> bool:
        if len(text.encode("unicode_escape")) > MAX_MESSAGE_BYTES:
            raise UsageError("The message is too long for a fleet: the limit is 1 MiB, once escaped.")
        server, mirror = await self._server(), self._mirror(run_id)
        if media:
            await asyncio.to_thread(mirror.push_files, media, self._home)
        return await server.signal(
            mirror.order, Message(new_id(), "message", text, to_json(media) if media else "")
        )

    async def cancel(self, run_id: str) -> None:
        server, signalled = await self._server(), ""
        while True:
            await self.refresh(run_id, strict=True)
            mirror = self._mirror(run_id)
            workflow = await server.workflow_state(mirror.order)
            if workflow.attempt:
                if signalled != workflow.execution:
                    signalled = workflow.execution
                    await server.signal(mirror.order, Message(new_id(), "cancel"))
            elif workflow == mirror.seen:
                if not (workflow.is_open or self._row(run_id).status in (Status.WAITING, Status.INTERRUPTED)):
                    return
                if await asyncio.to_thread(mirror.cancel, await _sent_messages(server, mirror), self._home):
                    # Other machines look at a record only when its workflow changes.
                    closing = workflow if workflow.is_open else await server.start(mirror.order)
                    await server.terminate(mirror.order, closing.execution)
                    continue
            await asyncio.sleep(_POLL_SECONDS / 2)

    def trouble(self, run_id: str) -> str:
        seen = self._mirror(run_id).seen
        return seen.trouble if seen else ""

    async def _server(self) -> TemporalServer:
        return await TemporalServer.connect(self._settings)

    async def _update(self, mirror: Mirror) -> None:
        workflow = await (await self._server()).workflow_state(mirror.order)
        if workflow != mirror.seen:
            await asyncio.to_thread(mirror.update, workflow, self._home)

    async def _changed_runs(self, repository: str, prefix: str, limit: int) -> dict[str, Mirror]:
        """Return the repository's newest runs whose workflows have changed since they were last seen."""
        try:
            opened = await asyncio.to_thread(Repository.open, repository, self._home)
            address = await asyncio.to_thread(address_of, opened, self._settings.remote)
        except UsageError:
            return {}  # With no commit or no remote, it has no runs on a fleet.
        most = _MOST_DISCOVERED if limit < 0 else min(limit, _MOST_DISCOVERED)
        changed = {}
        for run_id, state in (await (await self._server()).newest(address, prefix, most)).items():
            payload = RunPayload(run_id, address, self._settings.takeover_after)
            mirror = Mirror.read(run_id, self._home) or Mirror(payload, repository, self._settings.remote)
            if not mirror.seen or (mirror.seen.execution, mirror.seen.is_open) != state:
                changed[run_id] = mirror
        return changed

    def _row(self, run_id: str) -> RunRow:
        with Store(self._home) as store:
            return store.find(run_id)

    def _mirror_of(self, run_id: str, root: str) -> Mirror:
        remote = self._settings.remote
        place = address_of(Repository.open(root, self._home), remote)
        return Mirror(RunPayload(run_id, place, self._settings.takeover_after), root, remote)

    def _mirror(self, run_id: str) -> Mirror:
        if (mirror := Mirror.read(run_id, self._home)) is None:
            raise RunFailed(f"Run {run_id} is being handed over. Try again.")
        return mirror

    @contextmanager
    def _warning_on_error(self) -> Iterator[None]:
        try:
            yield
        except OrchestraError as error:
            if str(error) not in self._warnings_shown:
                self._warnings_shown.add(str(error))
                logging.getLogger("orchestra").warning("The fleet's runs may be out of date here. %s", error)


async def _sent_messages(server: TemporalServer, mirror: Mirror) -> list[Message]:
    """Return the messages that were sent to the run's last workflow, which may not be in the record yet."""
    if not (mirror.seen and mirror.seen.execution):
        return []
    sent = server.messages(mirror.order, mirror.seen.execution)
    return [message async for message in sent if message.kind == "message"]
