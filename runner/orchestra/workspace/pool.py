"""All of a run's workspaces."""

import asyncio
import threading
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from orchestra.core.environment import Environment
from orchestra.core.errors import RunFailed, ToolError, UsageError
from orchestra.core.events import Note
from orchestra.core.home import OrchestraHome
from orchestra.core.payload import Payload
from orchestra.core.secrets import Redactor
from orchestra.environment.network import host_network
from orchestra.repo.checkpoints import CheckpointRepo
from orchestra.workspace.builder import Builder, OnSetupFailure
from orchestra.workspace.network_policy import NetworkAccess, NetworkSetting
from orchestra.workspace.template import SandboxTemplate
from orchestra.workspace.workspace import SandboxWorkspace
from orchestra_sandbox.spec import ResourceLimits

if TYPE_CHECKING:
    from orchestra.workspace.engines import SandboxEngines

MAX_PACKAGES = 60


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
        self.network = network
        self.on_setup_failure: OnSetupFailure = "stop"
        """Like `network`, it can be changed until the first sandbox starts."""
        self.engines: SandboxEngines | None = None
        """What agents' sandboxes get, and those of the checks do not. It too is set before the first starts."""
        self._allow_private = allow_private
        self._limits = limits or ResourceLimits()
        self._opened: list[SandboxWorkspace] = []
        self._preparing: asyncio.Task[Builder] | None = None
        self._browser_image: asyncio.Task[None] | None = None
        self._adding = asyncio.Lock()
        self._closed = False

    def open(self, name: str, commit: str, *, for_checks: bool = False) -> SandboxWorkspace:
        self._opened.append(SandboxWorkspace(name, commit, for_checks, self.builder))
        return self._opened[-1]

    @property
    def setup_failures(self) -> Mapping[str, str]:
        """The error of each setup command that has failed on the base, where that did not stop the run."""
        task = self._preparing
        is_ready = task and task.done() and not task.cancelled() and not task.exception()
        return task.result().setup_failures if task and is_ready else {}

    @property
    def packages(self) -> tuple[str, ...]:
        return self._environment.packages

    def use(self, environment: Environment) -> None:
        """Make the sandboxes that start from now on by this environment."""
        if environment != self._environment:
            self._environment, self._preparing = environment, None

    async def add_packages(self, names: Sequence[str]) -> tuple[str, ...]:
        """Add system packages to the sandboxes that start from now on, and return those that are new.

        Raise `ToolError`, and change nothing, if the image cannot be built with them.
        """
        async with self._adding:
            present = self._environment.packages
            if not (added := tuple(name for name in dict.fromkeys(names) if name not in present)):
                return ()
            if len(present) + len(added) > MAX_PACKAGES:
                raise ToolError(f"A run can have at most {MAX_PACKAGES} system packages.")
            environment = replace(self._environment, packages=(*present, *added))
            preparing = asyncio.create_task(self._prepare(environment))
            try:
                await preparing
            except (RunFailed, UsageError) as error:
                raise ToolError(f"Nothing was installed. {error}") from None
            self._environment, self._preparing = environment, preparing
            return added

    def prepare_browser(self) -> None:
        """Begin to build Chromium's image beside the team's work. Whoever needs it reports any failure."""

        async def build() -> None:
            with suppress(RunFailed, UsageError):
                template = (await self.builder()).template
                await asyncio.to_thread(lambda: template.browser_image)

        if self._kind == "docker":
            self._browser_image = self._browser_image or asyncio.create_task(build())

    async def close(self) -> None:
        """End every sandbox. Take a checkpoint first of any whose work matters."""
        try:
            await asyncio.gather(*(workspace.close() for workspace in self._opened))
        finally:
            self._closed = True
            for preparing in (self._browser_image, self._preparing):
                if preparing:
                    preparing.cancel()
                    await asyncio.wait([preparing])

    async def builder(self) -> Builder:
        """Return what starts sandboxes by the current environment, preparing its image if need be."""
        self._preparing = self._preparing or asyncio.create_task(self._prepare(self._environment))
        return await asyncio.shield(self._preparing)

    async def _prepare(self, environment: Environment) -> Builder:
        template = SandboxTemplate(self._checkpoints, environment, self._home, self._note_from_any_thread())
        template.is_wanted = lambda: not self._closed
        host, _ = await asyncio.gather(
            asyncio.to_thread(host_network), asyncio.to_thread(template.prepare, self._kind)
        )
        if self.engines:
            await asyncio.to_thread(self.engines.check, template)
        self._redactor.add(*host.secrets)
        network_access = NetworkAccess(self.network, self._allow_private, host, environment.indexes)
        return Builder(
            template,
            network_access,
            self._kind,
            self._limits,
            self._redactor,
            self.on_setup_failure,
            self.engines,
        )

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
