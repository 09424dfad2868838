"""What an ACP agent prints is split into messages and noise, within limits."""

import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestra.agents.engines.acp import transport
from orchestra.agents.engines.acp.transport import LineTransport

NOTICE = {"jsonrpc": "2.0", "method": "é", "params": {}}
LINE = json.dumps(NOTICE, ensure_ascii=False).encode()
REQUEST = b'{"jsonrpc": "2.0", "id": 1, "method": "m"}\n'
NOISE = [
    b"",
    b"Starting {up}",
    b"\xff\xfe",
    b"[1]",
    b'{"level": "info", "method": "GET"}',
    b'{"jsonrpc": "2.0", "id": 1, "error": "text"}',
    b'{"jsonrpc": "2.0", "id": 1, "method": [], "result": 1}',
    b'{"a":' * 1100,
]


def received(data, size=2**16, answer=False):
    chunks = (data[start : start + size] for start in range(0, len(data), size))

    async def read():
        return next(chunks, b"")

    async def write(_):
        pass

    async def receive_all():
        lines, messages = LineTransport(read, write), []
        while message := await lines.receive():
            messages.append(message)
            if answer:
                await lines.send({"id": 1, "result": None})
        return messages, lines.problem

    return asyncio.run(receive_all())


@given(
    st.lists(st.sampled_from([LINE, b"\x1b]0;title\x07" + LINE, b"\xef\xbb\xbf" + LINE, *NOISE]), max_size=8),
    st.sampled_from([b"\n", b"\r\n"]),
    st.integers(7, 200),
)
def test_every_message_arrives_however_it_is_cut_and_whatever_lies_between(lines, ending, size):
    assert received(ending.join(lines), size) == ([NOTICE for line in lines if line.endswith(LINE)], "")


@pytest.mark.parametrize(
    ("limit", "unit", "problem"),
    [
        ("MAX_MESSAGE_BYTES", b" ", "sent a message of more than"),
        ("MAX_TOTAL_BYTES", LINE.ljust(99) + b"\n", "in one task"),
        ("MAX_NOISE_BYTES", b"x\n", "not the protocol"),
    ],
)
def test_output_is_taken_up_to_each_limit_and_no_further(monkeypatch, limit, unit, problem):
    monkeypatch.setattr(transport, limit, 1000)
    most = 1000 // len(unit)
    assert received(unit * most, 64)[1] == ""
    assert problem in received(unit * (most + 1), 64)[1]


def test_only_requests_that_are_unanswered_count_as_open():
    messages, problem = received(REQUEST * 100)
    assert (len(messages), problem) == (64, "had more than 64 requests open at once")
    assert len(received(REQUEST * 100, answer=True)[0]) == 100
