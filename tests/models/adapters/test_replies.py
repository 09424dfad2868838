"""What each hosted adapter makes of a reply."""

import json

import pytest

from orchestra.core.messages import Stop, Usage, UserMessage
from orchestra.core.model import Fault, ProviderError
from tests.support.providers import Call, Turn, bad_call, call, cut_call, refusal, say, verbatim
from tests.support.providers.clients import APIS, TASK, connected

every_api = pytest.mark.parametrize("api", APIS)
BOTH = say("Looking at both.") + call("shell", command="ls 'é 🎻'") + call("shell", command="pwd")


@every_api
async def test_text_calls_and_usage_arrive_whole_streamed_or_not(api):
    written = 0 if api == "gemini" else 20
    turn = BOTH.using(input=100, output=40, cache_read=60, cache_write=written, reasoning=25)
    async with connected(api, [turn, turn.unstreamed()]) as client:
        for _ in range(2):
            reply = await client.ask()
            assert client.sent.stream
            assert (reply.text, reply.stop) == ("Looking at both.", Stop.TOOLS)
            assert [made_call.arguments for made_call in reply.calls] == [
                {"command": "ls 'é 🎻'"},
                {"command": "pwd"},
            ]
            assert reply.usage == Usage(100, 40, 60, written, 25)
            assert reply.model == "/".join(APIS[api][1:3])


@every_api
async def test_missing_or_zero_usage_is_unknown_and_not_free(api):
    async with connected(api, [say("Hi").without_usage(), say("Hi").using(input=0)]) as client:
        assert [(await client.ask()).usage for _ in range(2)] == [None, None]


@every_api
async def test_an_unfinished_reply_comes_back_with_its_usage_and_no_calls(api):
    whole = call("shell", command="true")
    cases = [
        (whole + cut_call("shell", command="rm -rf build/tmp"), Stop.CUT),
        (whole + bad_call("shell", command="ls"), Stop.BAD_CALL),
        (refusal() + whole, Stop.REFUSED),
    ]
    async with connected(api, [turn.using(input=9, output=7) for turn, _ in cases]) as client:
        history = [TASK]
        for _, stop in cases:
            reply = await client.step(history)
            assert (reply.stop, reply.calls, reply.raw, reply.usage) == (stop, (), {}, Usage(9, 7))
            assert reply.stop_detail
            history.append(UserMessage("Try again."))


@pytest.mark.parametrize(
    ("api", "reasons", "stop"),
    [
        ("anthropic", "stop_sequence", Stop.DONE),
        ("anthropic", "model_context_window_exceeded", Stop.CUT),
        ("anthropic", "tool_use", Stop.BAD_CALL),
        ("responses", "content_filter", Stop.REFUSED),
        ("chat", "eos STOP", Stop.DONE),
        ("gemini", "RECITATION PROHIBITED_CONTENT BLOCKLIST SPII", Stop.REFUSED),
        ("gemini", "MALFORMED_RESPONSE UNEXPECTED_TOOL_CALL", Stop.BAD_CALL),
        ("gemini", "CONTINUATION", Stop.PAUSED),
    ],
)
async def test_rarer_stop_reasons(api, reasons, stop):
    async with connected(api, [say("So far").stopping(reason) for reason in reasons.split()]) as client:
        for _ in reasons.split():
            assert (await client.ask()).stop is stop


@every_api
async def test_an_unknown_stop_reason_is_a_billed_failure(api):
    reason = "MISSING_THOUGHT_SIGNATURE" if api == "gemini" else "something_new"
    async with connected(api, [BOTH.stopping(reason).using(input=5, output=3)]) as client:
        with pytest.raises(ProviderError, match=reason) as caught:
            await client.ask()
    assert (caught.value.fault, caught.value.usage) == (Fault.REJECTED, Usage(5, 3))


@every_api
async def test_empty_and_repeated_ids_are_made_unique(api):
    turn = Turn(
        calls=tuple(Call("shell", {"command": f"n{n}"}, call_id) for n, call_id in enumerate(["", "a", "a"]))
    )
    async with connected(api, [turn, turn, "Done."]) as client:
        history = [TASK]
        ids = [made_call.id for _ in range(3) for made_call in (await client.step(history)).calls]
    assert len(set(ids)) == 6 and all(ids)
    assert [result.text[-4:-2] for result in client.sent.results] == ["n0", "n1", "n2"] * 2


async def test_gemini_reports_a_blocked_prompt():
    body = {"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}, "usageMetadata": {"promptTokenCount": 8}}
    async with connected("gemini", [verbatim(body)]) as client:
        reply = await client.ask()
    assert (reply.stop, reply.usage) == (Stop.REFUSED, Usage(input=8))
    assert "PROHIBITED_CONTENT" in reply.stop_detail


def chat_stream(*deltas, finish="stop"):
    choices = [*({"delta": delta} for delta in deltas), {"finish_reason": finish}]
    return verbatim("".join(f"data: {json.dumps({'choices': [choice]})}\n\n" for choice in choices))


def piece(arguments, name=None, **fields):
    return {"tool_calls": [{"function": {"name": name, "arguments": arguments}, **fields}]}


async def test_compatible_servers_may_stream_calls_in_their_own_ways():
    ways = [
        [piece('{"n": 1}', "shell"), piece('{"n":', "shell"), piece("2}")],
        [piece('{"n": 1}', "shell", index=0, id="a"), piece('{"n": 2}', "shell", index=0, id="b")],
        [piece('{"n"', "shell", id="a"), piece(": 1}", "shell", id="a"), piece({"n": 2}, "shell", id="b")],
        [piece('{"n"', "shell", index=0), piece('{"n": 2}', "shell", index=1), piece(": 1}", index=0)],
        [
            piece('{"n"', "shell", index=0),
            piece(": 1}", "shell", index=0),
            piece('{"n": 2}', "shell", index=1),
        ],
    ]
    async with connected("chat", [chat_stream(*way) for way in ways]) as client:
        for way in ways:
            reply = await client.ask()
            assert (reply.stop, [made_call.arguments for made_call in reply.calls]) == (
                Stop.TOOLS,
                [{"n": 1}, {"n": 2}],
            ), way


async def test_only_a_json_object_counts_as_arguments():
    bad = ["[1]", '"ls"', '{"n": NaN}', '{"n": 1e999}', "[" * 100_000]
    async with connected(
        "chat", [chat_stream(piece(arguments, "shell")) for arguments in [*bad, ""]]
    ) as client:
        for _ in bad:
            assert (await client.ask()).stop is Stop.BAD_CALL
        assert (await client.ask()).calls[0].arguments == {}


async def test_a_compatible_server_gets_its_reasoning_back():
    signed = {"google": {"thought_signature": "c2ln"}}
    thoughts = [{"reasoning_content": "Let me "}, {"reasoning_content": "look."}]
    async with connected(
        "chat", [chat_stream(*thoughts, piece("{}", "shell", extra_content=signed)), "Ok"]
    ) as client:
        history = [TASK]
        assert (await client.step(history)).text == ""
        await client.step(history)
    returned = client.sent.body["messages"][2]
    assert (returned["reasoning_content"], returned["tool_calls"][0]["extra_content"]) == (
        "Let me look.",
        signed,
    )


async def test_reasoning_that_cannot_be_sent_back_is_left_out_with_the_ids_that_need_it():
    thought = {"id": "rs_1", "type": "reasoning", "summary": []}
    made = {"id": "fc_1", "type": "function_call", "call_id": "c", "name": "shell", "arguments": "{}"}
    outputs = [[thought, made], [thought | {"encrypted_content": "x"}]]
    script = [*(verbatim({"status": "completed", "output": output}) for output in outputs), "Done."]
    async with connected("responses", script) as client:
        history = [TASK]
        for _ in script:
            await client.step(history)
    assert b"rs_1" not in client.sent.raw and b"fc_1" not in client.sent.raw
    assert client.sent.results[0].name == "shell"
