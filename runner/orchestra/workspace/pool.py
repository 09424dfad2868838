"""All of a run's workspaces."""

import asyncio
import threading
from collections.abc import Collection
from contextlib import suppress

from orchestra.core.environment import Environment
from orchestra.core.events import Note
from orchestra.core.home import OrchestraHome
from orchestra.core.payload import Payload
from orchestra.core.secrets import Redactor
from orchestra.environment.network import host_network
from orchestra.repo.checkpoints import CheckpointRepo
from orchestra.workspace.builder import Builder
from orchestra.workspace.network_policy import NetworkAccess, NetworkSetting
from orchestra.workspace.recipe import Recipe
from orchestra.workspace.workspace import SandboxWorkspace
from orchestra_sandbox.spec import ResourceLimits


class SandboxWorkspaces:
    """Opens and closes the workspaces of one run.

    The repository and the base commit are those of `checkpoints`. `note` is called on the event loop.
    """

    def __init__(
        self,
        checkpoints: CheckpointRepo,
        environment: Environment,
        *,
        kind: str,
        redactor: Redactor,
        note: Note,
        home: OrchestraHome,
        network: NetworkSetting = "setup",
        allow_private: Collection[str] = (),
        limits: ResourceLimits | None = None,
    ) -> None:
        self._checkpoints = checkpoints
        self._environment = environment
        self._kind = kind
        self._redactor = redactor
        self._note = note
        self._home = home
        self._network = network
        self._allow_private = allow_private
        self._limits = limits or ResourceLimits()
        self._opened: list[SandboxWorkspace] = []
        self._preparing: asyncio.Task[Builder] | None = None
        self._closed = False

    def open(self, name: str, commit: str, *, for_checks: bool = False) -> SandboxWorkspace:
        self._opened.append(SandboxWorkspace(name, commit, for_checks, self._builder))
        return self._opened[-1]

    async def close(self) -> None:
        """End every sandbox. Take a checkpoint first of any whose work matters."""
        try:
            await asyncio.gather(*(workspace.close() for workspace in self._opened))
        finally:
            self._closed = True
            if preparing := self._preparing:
                preparing.cancel()
                await asyncio.wait([preparing])

    async def _builder(self) -> Builder:
        self._preparing = self._preparing or asyncio.create_task(self._prepare())
        return await asyncio.shield(self._preparing)

    async def _prepare(self) -> Builder:
        recipe = Recipe(self._checkpoints, self._environment, self._home, self._note_from_any_thread())
        host, _ = await asyncio.gather(
            asyncio.to_thread(host_network), asyncio.to_thread(recipe.prepare, self._kind)
        )
        self._redactor.add(*host.secrets)
        network_access = NetworkAccess(self._network, self._allow_private, host, self._environment.indexes)
        return Builder(recipe, network_access, self._kind, self._limits, self._redactor)

    def _note_from_any_thread(self) -> Note:
        loop, loop_thread = asyncio.get_running_loop(), threading.get_ident()

        def note(payload: Payload) -> None:
            if threading.get_ident() != loop_thread:
                # An image may still be building when the loop has closed.
                with suppress(RuntimeError):
                    loop.call_soon_threadsafe(note, payload)
            elif not self._closed:
                self._note(payload)

        return note
