"""Clears up after runners that were killed."""

import asyncio
from contextlib import suppress

from orchestra_sandbox.backends.local import sweep_folders
from orchestra_sandbox.errors import SandboxUnavailable


async def sweep() -> list[str]:
    """Remove, and name, the containers and folders whose owner, a process on this machine, is dead."""
    return await asyncio.to_thread(_sweep)


def _sweep() -> list[str]:
    from orchestra_sandbox.backends.docker import sweep_containers

    removed = sweep_folders()
    with suppress(SandboxUnavailable):
        removed += sweep_containers()
    return removed
