"""The host's end of the stream, against a stand-in guest that sends what it likes."""

import asyncio
import socket
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestra_sandbox import link
from orchestra_sandbox.errors import OperationFailed, SandboxDied
from orchestra_sandbox.guest.frames import (
    AMOUNT,
    CLOSE,
    CREDIT,
    DATA,
    HEADER,
    MAX_TUNNELS,
    OPEN,
    WINDOW,
    pack,
)
from orchestra_sandbox.network.policy import NetworkPolicy
from orchestra_sandbox.network.proxy import Network
from orchestra_sandbox.sandbox import Sandbox
from orchestra_sandbox.spec import ISOLATED_PATHS

SUCCESS = pack(CLOSE, 1, b'{"result": {"exit_code": 0, "omitted": 0, "path": null}}')


@asynccontextmanager
async def sandbox_that_sends(data, *, then_ends=False):
    ours, theirs = socket.socketpair()
    theirs.setblocking(False)
    network = Network(NetworkPolicy())

    async def send():
        await asyncio.get_running_loop().sock_sendall(theirs, data)
        if then_ends:
            theirs.shutdown(socket.SHUT_WR)

    machine = SimpleNamespace(paths=ISOLATED_PATHS, container_id=None, stop=lambda: asyncio.sleep(0, ""))
    streams = await asyncio.open_connection(sock=ours)
    with theirs:
        async with Sandbox("host", machine, link.Link(*streams, network.serve), network) as sandbox:
            sending = asyncio.create_task(send())
            try:
                yield sandbox
            finally:
                sending.cancel()
                await asyncio.gather(sending, return_exceptions=True)


async def test_a_well_behaved_stand_in_is_believed():
    tunnels = b"".join(pack(OPEN, 2 * n) for n in range(1, MAX_TUNNELS + 1))
    async with sandbox_that_sends(
        tunnels + pack(DATA, 99, b"late") + pack(DATA, 1, b"hi") + SUCCESS
    ) as sandbox:
        assert (await sandbox.run("", timeout=60)).head == b"hi"


BROKEN = {
    "text": b"Traceback (most recent call last):",
    "huge frame": HEADER.pack(DATA, 1, 2**32 - 1),
    "past the window": pack(DATA, 1, bytes(WINDOW + 1)),
    "too much credit": pack(CREDIT, 1, AMOUNT.pack(2**31)),
    "short credit": pack(CREDIT, 1, b"x"),
    "the host's channel": pack(OPEN, 1),
    "a channel twice": pack(OPEN, 2) * 2,
    "too many tunnels": b"".join(pack(OPEN, 2 * n) for n in range(1, MAX_TUNNELS + 2)),
    "not JSON": pack(CLOSE, 1, b"\xff{"),
    "deep JSON": pack(CLOSE, 1, b"[" * 200_000),
    "wrong shape": pack(CLOSE, 1, b'{"result": []}'),
    "wrong fields": pack(CLOSE, 1, b'{"result": {"exit_code": "0", "omitted": 0, "path": null}}'),
}


@pytest.mark.parametrize("fault", BROKEN)
async def test_a_broken_protocol_ends_the_sandbox(fault):
    async with sandbox_that_sends(BROKEN[fault] + SUCCESS) as sandbox:
        with pytest.raises(SandboxDied, match="broke the protocol"):
            await sandbox.run("", timeout=60, keep=WINDOW)
        assert not sandbox.alive


async def test_more_output_than_was_asked_for_is_refused():
    async with sandbox_that_sends(pack(DATA, 1, bytes(21)) + SUCCESS) as sandbox:
        with pytest.raises(OperationFailed, match="limit of 20 bytes"):
            await sandbox.run("", timeout=60, keep=10)


async def test_a_guest_that_never_reads_cannot_fill_memory(monkeypatch):
    monkeypatch.setattr(link, "MAX_UNSENT_BYTES", 2 * WINDOW)
    async with sandbox_that_sends(b"") as sandbox:
        writes = [sandbox.write("file", bytes(WINDOW)) for _ in range(20)]
        failures = await asyncio.gather(*writes, return_exceptions=True)
    assert {str(failure) for failure in failures} == {"The sandbox stopped reading."}


FRAMES = st.builds(pack, st.integers(0, 7), st.integers(0, 4), st.binary(max_size=8))


@given(st.lists(FRAMES | st.binary(max_size=4), max_size=12))
def test_any_stream_ends_in_a_sandbox_error(pieces):
    async def attempt():
        unhandled = []
        asyncio.get_running_loop().set_exception_handler(lambda _, context: unhandled.append(context))
        async with sandbox_that_sends(b"".join(pieces), then_ends=True) as sandbox:
            with pytest.raises(SandboxDied):
                await sandbox.run("", timeout=60)
        assert not unhandled

    asyncio.run(attempt())
