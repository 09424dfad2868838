"""The gateway's limits on who may connect, for how long, and with how much."""

import asyncio
import json
import select
from contextlib import ExitStack, suppress

from orchestra.core.messages import Reply
from orchestra.models.gateway import gateway as module
from tests.support.gateways import body_for

BODY = json.dumps(body_for("messages")).encode()


def head(gateway, *lines):
    return "\r\n".join(
        ["POST /v1/messages HTTP/1.1", "Host: a", f"X-Api-Key: {gateway.key}", *lines, "", ""]
    ).encode()


def has_ended(connection):
    return bool(select.select([connection], [], [], 0)[0])


async def exchange(gateway, data):
    reader, writer = await asyncio.open_connection(sock=gateway.connect())
    try:
        writer.write(data)
        with suppress(ConnectionError):
            return await reader.read()
        return b""
    finally:
        writer.close()


async def test_only_its_own_key_model_and_paths_are_served(serve):
    body = body_for("messages")
    async with serve("messages", ["Hi."]) as served:
        async with serve("messages", run="other") as other:
            stranger = {"authorization": f"Bearer {other.gateway.key}"}
        assert (await served.post(body, headers=stranger)).status_code == 401
        for path in ("/v1/messages/batches", "/v1/files", "/v1/responses", "/v1/organizations/api_keys"):
            assert (await served.post(body, path)).status_code == 404
        assert (await served.client.get(f"{served.url}/v1/messages")).status_code == 404
        assert (await served.post(body | {"model": "claude-opus-5-6\x1b[2J"})).status_code == 403
        assert served.fake.requests == []
        assert (await served.post(body)).status_code == 200
    assert "The model `claude-opus-5-6` is not allowed" in served.notes.texts("warning")


async def test_endless_refusals_make_few_warnings(serve, monkeypatch):
    monkeypatch.setattr(module, "MAX_REFUSALS", 3)
    async with serve("chat") as served:
        for number in range(6):
            await served.post(body_for("chat", model=f"model-{number}"))
    assert len(served.notes.of("warning")) == 3


async def test_closing_cuts_waiting_calls_and_takes_no_more(serve):
    async with serve("messages", drives=False) as served:
        gateway = served.gateway
        posted = asyncio.create_task(exchange(gateway, head(gateway, f"Content-Length: {len(BODY)}") + BODY))
        waiting = await gateway.next_call()
    assert await posted == b""
    waiting.answer(Reply("Too late."))
    with gateway.connect() as late:
        assert has_ended(late)


async def test_a_call_whose_client_left_is_never_handed_over(serve):
    async with serve("messages", drives=False) as served:
        gateway = served.gateway
        reader, writer = await asyncio.open_connection(sock=gateway.connect())
        writer.write(head(gateway, f"Content-Length: {len(BODY)}") + BODY)
        writer.write_eof()
        assert await reader.read() == b""
        writer.close()
        posted = asyncio.create_task(served.post(body_for("messages", "Second.")))
        waiting = await gateway.next_call()
        waiting.refuse("No.")
        assert (waiting.new[0].text, (await posted).status_code) == ("Second.", 403)


async def test_connections_are_limited_and_silent_ones_are_dropped(serve, monkeypatch):
    monkeypatch.setattr(module, "TRANSFER_SECONDS", 0.01)
    async with serve("messages") as served:
        gateway = served.gateway
        with ExitStack() as sockets:
            for _ in range(module.MAX_CONNECTIONS - 1):
                sockets.enter_context(gateway.connect())
            last = gateway.connect()
            assert (has_ended(last), has_ended(sockets.enter_context(gateway.connect()))) == (False, True)
            reader, writer = await asyncio.open_connection(sock=last)
            assert await reader.read() == b""
            writer.close()
        assert await exchange(gateway, head(gateway, "Content-Length: 9") + b"{") == b""


async def test_bodies_are_limited_however_they_are_sent(serve, monkeypatch):
    def chunked(data):
        return head(gateway, "Transfer-Encoding: chunked") + b"%x\r\n%s\r\n0\r\n\r\n" % (len(data), data)

    async with serve("messages", ["Hi.", "Hi."]) as served:
        gateway = served.gateway
        assert b"200 OK" in await exchange(gateway, chunked(BODY))
        assert b"over 32 MB" in await exchange(gateway, head(gateway, f"Content-Length: {2**40}"))
        assert b"compressed" in await exchange(gateway, head(gateway, "Content-Encoding: gzip"))
        assert b"400 Bad" in await exchange(gateway, b"POST / HTTP/1.1\r\nA: " + b"a" * 70_000)
        assert b"400 Bad" in await exchange(gateway, b"\x16\x03\x01 not HTTP\r\n\r\n")
        monkeypatch.setattr(module, "MAX_HELD_BYTES", 2000)
        assert b"too large" in await exchange(gateway, chunked(b"[]," * 100))
        monkeypatch.setattr(module, "MAX_BODY_BYTES", len(BODY))
        assert b"is over" in await exchange(gateway, chunked(BODY + b" "))
        assert b"200 OK" in await exchange(gateway, chunked(BODY))
