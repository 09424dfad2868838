"""Starting a sandbox, and choosing its backend."""

import asyncio
from contextlib import suppress
from typing import Protocol

from orchestra_sandbox.backends import bubblewrap, host
from orchestra_sandbox.backends.machine import Machine
from orchestra_sandbox.errors import SandboxError, SandboxUnavailable
from orchestra_sandbox.guest import frames
from orchestra_sandbox.link import Link
from orchestra_sandbox.network.proxy import Network, proxy_variables
from orchestra_sandbox.sandbox import Sandbox
from orchestra_sandbox.shipment import shipment
from orchestra_sandbox.spec import SandboxSpec

ISOLATED_KINDS = ("docker", "bubblewrap")
KINDS = (*ISOLATED_KINDS, "host")
# The same in every isolated sandbox, because caches and snapshots remember addresses.
PROXY_PORT = 18118


class Backend(Protocol):
    async def check(self) -> None: ...

    async def start(self, spec: SandboxSpec) -> Machine: ...


async def launch(kind: str, spec: SandboxSpec) -> Sandbox:
    """Start a sandbox, and return it once its guest has answered. Raises `SandboxUnavailable`."""
    machine = await _start(await _backend(kind), spec)
    network = Network(spec.network)
    try:
        reader, writer = await asyncio.open_connection(sock=machine.stream, limit=frames.WINDOW)
    except BaseException:
        await machine.stop()
        raise
    writer.write(shipment(machine.paths))
    sandbox = Sandbox(kind, machine, Link(reader, writer, network.serve), network)
    try:
        await _initialise(sandbox, spec)
    except SandboxError as error:
        cause = await sandbox.close() or error
        raise SandboxUnavailable(
            f"The {kind} sandbox did not start. It needs Python 3.8 or newer as `python3`. It said: {cause}"
        ) from error
    except BaseException:
        await sandbox.close()
        raise
    return sandbox


async def check(kind: str) -> None:
    """Raise `SandboxUnavailable`, with the remedy, unless this machine can run that kind of sandbox."""
    await (await _backend(kind)).check()


async def first_isolated() -> str:
    """Return the first isolated kind that works here. The host is never chosen unasked."""
    reasons = []
    for kind in ISOLATED_KINDS:
        try:
            await check(kind)
        except SandboxUnavailable as error:
            reasons.append(str(error))
        else:
            return kind
    raise SandboxUnavailable(" ".join([*reasons, "`--sandbox host` runs without isolation."]))


async def _initialise(sandbox: Sandbox, spec: SandboxSpec) -> None:
    port: object = PROXY_PORT if sandbox.kind in ISOLATED_KINDS else 0
    if not spec.beside:
        port = (await sandbox.call("tunnels.listen", {"port": port})).get("port")
    sandbox.env.update(proxy_variables(port))
    limits = spec.limits
    found = await sandbox.call("commands.search_path")
    sandbox.search_path, sandbox.python = str(found.get("path")), str(found.get("python") or "python3")
    amounts = {"memory": limits.memory_bytes, "tasks": limits.processes, "disk": limits.disk_bytes}
    await sandbox.call("limits.watch", {"kind": sandbox.kind, **amounts})


async def _backend(kind: str) -> Backend:
    match kind:
        case "docker":
            return await asyncio.to_thread(_docker_backend)
        case "bubblewrap":
            return bubblewrap
        case "host":
            return host
    raise SandboxUnavailable(f"There is no `{kind}` sandbox. Choose from: {', '.join(KINDS)}.")


def _docker_backend() -> Backend:
    # The Docker SDK is slow to import.
    from orchestra_sandbox.backends import docker

    return docker


async def _start(backend: Backend, spec: SandboxSpec) -> Machine:
    """Start a backend.

    A start cannot be interrupted halfway, so a cancelled one is finished and then undone.
    """
    starting = asyncio.create_task(backend.start(spec))
    try:
        return await asyncio.shield(starting)
    except asyncio.CancelledError:
        with suppress(SandboxError):
            machine = await starting
            machine.stream.close()
            await machine.stop()
        raise
