"""One running sandbox with its clone and sidecars."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from orchestra.workspace.clone import Clone
from orchestra_sandbox.network.policy import Refusal
from orchestra_sandbox.sandbox import Sandbox

if TYPE_CHECKING:
    from orchestra.workspace.browsers import Browsers


@dataclass
class LiveSandbox:
    sandbox: Sandbox
    clone: Clone
    notices: list[str] = field(default_factory=list)
    stop_sidecars: Callable[[], None] | None = None
    browsers: "Browsers | None" = None
    saving: asyncio.Task[None] | None = None
    """A snapshot being taken. Nothing may change the files until it is done."""
    left_out: dict[str, str] = field(default_factory=dict)
    """As of the last checkpoint: the agent's files that it lacks, each with its cause."""
    _refusals_told: int = 0

    async def wait_for_snapshot(self) -> None:
        """Wait until any snapshot has been taken, after which the files may change."""
        if self.saving:
            await asyncio.shield(self.saving)

    def new_refusals(self) -> list[Refusal]:
        """Return the connections that were refused since the last call."""
        refusals = self.sandbox.network.refusals[self._refusals_told :]
        self._refusals_told += len(refusals)
        return refusals

    async def close(self) -> None:
        try:
            await self.wait_for_snapshot()
        finally:
            sidecars = [asyncio.to_thread(self.stop_sidecars)] if self.stop_sidecars else []
            browsers = [self.browsers.close()] if self.browsers else []
            await asyncio.gather(self.sandbox.close(), *sidecars, *browsers)
