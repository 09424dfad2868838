"""What real model servers send and refuse, through every adapter."""

import asyncio
import itertools
import json
from contextlib import asynccontextmanager, suppress
from types import SimpleNamespace

import pytest

from orchestra.core.messages import Reply, Stop, ToolCall, ToolResult, Usage, UserMessage
from orchestra.core.model import Endpoint, Fault, ProviderError, Request, StatedLimits
from orchestra.models.adapters import base, ollama, stream_limits
from orchestra.models.adapters.errors import ErrorResponse
from orchestra.models.providers.ollama import OllamaServer
from orchestra.models.registry import create_adapter
from tests.support.providers import say, verbatim
from tests.support.providers.clients import APIS, SHELL, TASK, Client, connected

WRITTEN = '<think>Hm.</think>Looking.<tool_call>{"name": "shell", "arguments": {"command": "ls"}}</tool_call>'
USAGE = {"prompt_tokens": 9, "completion_tokens": 5}
every_server = pytest.mark.parametrize("api", [*APIS, "ollama"])


def framed(api, event):
    name = f"event: {event['type']}\n" if "type" in event else ""
    return json.dumps(event) + "\n" if api == "ollama" else f"{name}data: {json.dumps(event)}\n\n"


def text_event(api, text):
    events = {
        "anthropic": {"type": "content_block_start", "index": 0, "content_block": {"text": text}},
        "responses": {"type": "response.output_text.delta", "delta": text},
        "chat": {"choices": [{"delta": {"content": text}}]},
        "gemini": {"candidates": [{"content": {"parts": [{"text": text}]}}]},
        "ollama": {"message": {"content": text}},
    }
    return framed(api, events[api])


@asynccontextmanager
async def streaming(api, pieces, pause=0, status=200):
    """Yields a function that asks a server whose answer is `pieces`, which need not end."""

    async def answer(reader, writer):
        with suppress(ConnectionError):
            head = await reader.readuntil(b"\r\n\r\n")
            await reader.readexactly(int(head.lower().split(b"content-length:")[1].split()[0]))
            writer.write(f"HTTP/1.1 {status} X\r\ncontent-type: text/event-stream\r\n\r\n".encode())
            for piece in pieces:
                writer.write(piece.encode())
                await writer.drain()
                await asyncio.sleep(pause)
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        if api == "ollama":
            model = create_adapter(Endpoint("ollama", "small", base_url=url))
        else:
            model = Client(api, SimpleNamespace(key="sk-unused", url=url)).model
        try:
            yield lambda: model.complete(Request("Be brief.", [TASK], [SHELL]))
        finally:
            await model.close()


@pytest.mark.parametrize("api", APIS)
async def test_a_call_in_the_text_is_run_and_goes_back_as_a_call(api):
    async with connected(api, [WRITTEN, "<think>Hm.</think>Done."]) as client:
        history = [TASK]
        first, second = await client.step(history), await client.step(history)
    assert (first.text, first.calls[0].arguments, second.text) == ("Looking.", {"command": "ls"}, "Done.")
    assert (client.sent.results[0].name, b"<tool_call>" in client.sent.raw) == ("shell", False)


async def test_ollama_s_replies_are_read_alike_even_without_a_reason_or_a_last_line_break():
    last = {"done": True, "prompt_eval_count": 9, "prompt_eval_cached_count": 4, "eval_count": 5}
    async with streaming("ollama", [text_event("ollama", WRITTEN), json.dumps(last)]) as ask:
        reply = await ask()
    assert (reply.text, reply.calls[0].arguments, reply.usage) == (
        "Looking.",
        {"command": "ls"},
        Usage(9, 5, 4),
    )


async def test_a_model_too_large_for_ollama_s_machine_is_not_tried_again():
    refusal = {"error": "model requires more system memory (20 GiB) than is available (8 GiB)"}
    async with streaming("ollama", [json.dumps(refusal)], status=500) as ask:
        with pytest.raises(ProviderError, match="smaller `context_window`") as caught:
            await ask()
    assert caught.value.fault is Fault.REJECTED


@pytest.mark.parametrize(
    ("shown", "window"),
    [
        ({}, 32_768),
        ({"parameters": 'stop    "x"\nnum_ctx    65536'}, 65_536),
        ({"parameters": "num_ctx    999999"}, 131_072),
        ({"remote_host": "https://example.invalid"}, 131_072),
    ],
)
def test_ollama_s_window_follows_the_modelfile_and_is_whole_in_the_cloud(shown, window, monkeypatch):
    facts = {"model_info": {"general.architecture": "llama", "llama.context_length": 131_072}}
    monkeypatch.setattr(OllamaServer, "_ask", lambda *_, **__: facts | shown)
    assert OllamaServer("").context_window("small") == window


def calling(arguments, **fields):
    call = {"index": 0, "function": {"name": "shell", "arguments": arguments}}
    return {"choices": [{"delta": {"tool_calls": [call]}}], **fields}


async def test_a_stream_that_ends_with_usage_and_no_reason_is_used_if_its_calls_are_whole():
    whole, opening, end = '{"command": "ls"}', {"choices": [{"delta": {}}]}, {"choices": [], "usage": USAGE}
    cases = [
        ([calling(whole), end], 100, Stop.TOOLS),
        ([opening, calling(whole, usage=USAGE)], 100, Stop.TOOLS),
        ([calling(whole), opening | {"usage": USAGE}], 100, Stop.TOOLS),
        ([calling(whole[:-2]), end], 100, Stop.BAD_CALL),
        ([calling(""), end], 100, Stop.BAD_CALL),
        ([calling(whole), end], 5, Stop.CUT),
    ]
    counted_throughout = [opening | {"usage": USAGE}, calling(whole, usage=USAGE)]
    streams = [*(events for events, _, _ in cases), counted_throughout]
    script = [verbatim("".join(framed("chat", event) for event in events)) for events in streams]
    async with connected("chat", script) as client:
        for events, limit, stop in cases:
            assert (await client.ask(max_output_tokens=limit)).stop is stop, events
        with pytest.raises(ProviderError, match="ended before it was complete"):
            await client.ask()


async def test_a_message_that_stops_without_a_reason_is_used():
    block = {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": "Hi"}}
    stream = framed("anthropic", block) + framed("anthropic", {"type": "message_stop"})
    async with connected("anthropic", [verbatim(stream)]) as client:
        assert (await client.ask()).text == "Hi"


@pytest.mark.parametrize(
    ("status", "message"),
    [(400, "Unexpected role 'user' after role 'tool'"), (500, "conversation roles must alternate user and")],
)
async def test_a_server_with_mistral_s_rules_refuses_once_and_then_gets_a_history_that_it_takes(
    status, message
):
    def script(asked):
        roles = [message["role"] for message in asked.body["messages"]]
        legal = ("tool", "user") not in itertools.pairwise(roles)
        return say("Ok") if legal else verbatim({"error": {"message": message}}, status)

    called = Reply("", (ToolCall("toolu_01", "shell", {}),), Stop.TOOLS)
    history = [TASK, called, ToolResult("toolu_01", "shell", "a.py"), UserMessage("The check failed.")]
    async with connected("chat", script) as client:
        history += [await client.ask(*history), UserMessage("Go on.")]
        assert (await client.ask(*history)).text == "Ok"
    _, second, third = (request.body["messages"] for request in client.fake.requests)
    assert (second[-1]["content"], len(second[3]["tool_call_id"])) == ("The check failed.", 9)
    assert third[: len(second)] == second


async def test_a_server_that_refuses_that_history_too_is_not_asked_a_third_time():
    refusal = verbatim({"error": {"message": "Conversation roles must alternate"}}, 500)
    async with connected("chat", lambda asked: refusal) as client:
        with pytest.raises(ProviderError) as caught:
            await client.ask()
    assert (caught.value.fault, len(client.fake.requests)) == (Fault.REJECTED, 2)


@pytest.mark.parametrize(
    ("message", "limits"),
    [
        (
            "This model's maximum context length is 16384 tokens. However, you requested 17546 tokens (1546 in"
            " the messages, 16000 in the completion).",
            StatedLimits(16384, counts_output=True),
        ),
        (
            "input length and `max_tokens` exceed context limit: 190000 + 16000 > 200000",
            StatedLimits(200000, None, True),
        ),
        ("`inputs` tokens + `max_new_tokens` must be <= 4096.", StatedLimits(4096, counts_output=True)),
        ("request (1531 tokens) exceeds the available context size (1024 tokens)", StatedLimits(1024)),
        (
            "Prompt contains 40000 tokens, too large for model with 32768 maximum context length",
            StatedLimits(32768),
        ),
        ("prompt is too long: 215000 tokens > 200000 maximum", StatedLimits(200000)),
        (
            "Input (40000 tokens) is longer than the model's context length (32,768 tokens)",
            StatedLimits(32768),
        ),
        (
            "max_tokens is too large: 16000. This model supports at most 4096 completion tokens",
            StatedLimits(output=4096),
        ),
        ("Invalid max_tokens value, the valid range of max_tokens is [1, 8192]", StatedLimits(output=8192)),
        ("Unsupported parameter: max_tokens", StatedLimits()),
    ],
)
def test_limits_are_read_from_a_refusal_also_behind_a_router(message, limits):
    routed = ErrorResponse(
        {"error": {"message": "Provider returned error", "metadata": {"raw": message}}}, 400
    )
    assert ErrorResponse({"error": {"message": message}}, 400).limits == routed.limits == limits
    assert message in routed.message


@every_server
async def test_keep_alives_are_silence(api, monkeypatch):
    monkeypatch.setattr(ollama if api == "ollama" else base, "SILENCE_SECONDS", 0.2)
    comment = "\n" if api in ("ollama", "gemini") else ": keep-alive\n\n"
    async with streaming(api, itertools.cycle([comment, text_event(api, "")]), pause=0.01) as ask:
        with pytest.raises(ProviderError, match="Timeout") as caught:
            await ask()
    assert caught.value.fault is Fault.TRANSIENT


@every_server
def test_content_postpones_the_timeout_and_an_empty_event_does_not(api):
    async def postpones(text):
        async with asyncio.timeout(None) as timer:
            event = json.loads(text_event(api, text).rpartition("data: ")[2])
            stream_limits.Meter(timer, 600).count_event(event)
            return timer.when() is not None

    assert [asyncio.run(postpones(text)) for text in ("word", "")] == [True, False]


@every_server
@pytest.mark.parametrize("form", ["many events", "one event", "an error"])
async def test_an_endless_reply_is_ended_at_the_cap(api, form):
    piece = text_event(api, "x" * 500_000) if form == "many events" else "x" * 500_000
    async with streaming(api, itertools.repeat(piece), status=500 if form == "an error" else 200) as ask:
        with pytest.raises(ProviderError, match="over the limit of 4 MB") as caught:
            await ask()
    assert (caught.value.fault, caught.value.maybe_billed) == (Fault.REJECTED, True)


async def test_a_long_reply_under_the_cap_is_read_however_much_framing_it_has():
    padded = framed("chat", {"id": "x" * 500_000, "choices": [{"delta": {"content": "y" * 50_000}}]})
    end = framed("chat", {"choices": [{"finish_reason": "stop"}]})
    async with streaming("chat", [*[padded] * 10, end]) as ask:
        assert len((await ask()).text) == 500_000
