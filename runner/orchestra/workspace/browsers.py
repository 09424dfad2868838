"""The browsers of one sandbox, and where their Chromium runs.

Beside a Docker sandbox it runs in a container of its own, which shares only the network. So the sandbox needs no
restart, and the project's image, snapshots and checks stay as they are.
"""

import asyncio
import os
from contextlib import suppress

from orchestra.core.errors import RunFailed, ToolError, UsageError
from orchestra.workspace.apps import Apps
from orchestra.workspace.browser import SandboxBrowser
from orchestra.workspace.builder import Builder
from orchestra_sandbox.browser.page import BrowserPage
from orchestra_sandbox.browser.program import find_chromium
from orchestra_sandbox.errors import SandboxError
from orchestra_sandbox.launch import launch
from orchestra_sandbox.sandbox import Sandbox
from orchestra_sandbox.spec import SandboxSpec


class Browsers:
    """Gives each user of a sandbox a browser of their own. Nothing starts until a page is opened."""

    def __init__(self, sandbox: Sandbox, builder: Builder) -> None:
        self._sandbox = sandbox
        self._builder = builder
        self._apps = Apps(sandbox, builder.redact)
        self._browsers: dict[str, SandboxBrowser] = {}
        self._container: Sandbox | None = None
        self._starting = asyncio.Lock()

    def of(self, user: str) -> SandboxBrowser:
        if user not in self._browsers:
            self._browsers[user] = SandboxBrowser(self._new_page, self._apps, self._builder.redact)
        return self._browsers[user]

    async def close(self) -> None:
        """End the browsers, and the apps that were started for them."""
        try:
            for browser in self._browsers.values():
                await browser.reset()
            with suppress(SandboxError):
                await self._apps.stop_all()
        finally:
            if self._container:
                await self._container.close()

    async def _new_page(self) -> BrowserPage:
        kind = self._sandbox.kind
        if kind == "docker":
            return BrowserPage(await self._beside(), "chromium", may_confine_itself=False)
        if not (program := find_chromium(kind)):
            raise ToolError(
                f"A {kind} sandbox uses this machine's Chromium, and there is none that it can run."
                " Install Chromium or Chrome (not as a snap), or use `--sandbox docker`."
            )
        return BrowserPage(self._sandbox, program, may_confine_itself=kind == "host" and os.geteuid() != 0)

    async def _beside(self) -> Sandbox:
        """Return the container that Chromium runs in, starting it if need be."""
        async with self._starting:
            if self._container and not self._container.alive:
                await self._container.close()
                self._container = None
            if not self._container:
                try:
                    image = await asyncio.to_thread(lambda: self._builder.template.browser_image)
                    spec = SandboxSpec(image, self._builder.limits, beside=self._sandbox.container_id)
                    self._container = await launch("docker", spec)
                except (RunFailed, UsageError, SandboxError) as error:
                    raise ToolError(f"Chromium is not available. {error}") from None
            return self._container
