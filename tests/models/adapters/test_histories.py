"""Whatever a conversation holds, and whoever wrote it, the strict fakes accept what is sent."""

import asyncio
import json
from contextlib import aclosing
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestra.core.messages import Reply, Stop, ToolCall, ToolResult, UserMessage
from orchestra.core.model import Fault, ProviderError
from orchestra.core.tool import ToolSpec
from orchestra.models.adapters import transcript
from tests.support.providers import FakeProvider, Turn, call, say
from tests.support.providers.clients import APIS, SHELL, TASK, Client, connected

every_api = pytest.mark.parametrize("api", APIS)
SIGNED = {"anthropic": b'"signature"', "responses": b'"encrypted_content"', "gemini": b'"-__-'}
HISTORY_FIELD = {"anthropic": "messages", "responses": "input", "chat": "messages", "gemini": "contents"}


def work(asked):
    return say("Next.") + call("shell", command=f"step {asked.step}") + call("shell", command="pwd")


async def worked(client, steps):
    history = [TASK]
    for _ in range(steps):
        await client.step(history)
    return history


@pytest.mark.parametrize("api", SIGNED)
async def test_signed_reasoning_goes_back_to_its_author_alone(api):
    async with connected(api, work) as client:
        history = await worked(client, 3)
        await client.ask(*history)
        assert client.sent.raw.count(SIGNED[api]) == 3

        await client.ask(
            *(replace(message, raw={}) if isinstance(message, Reply) else message for message in history)
        )
        assert SIGNED[api] not in client.sent.raw
        assert [len(message.calls) for message in client.sent.messages if message.role == "assistant"] == [
            2,
            2,
            2,
        ]

        async with aclosing(Client(api, client.fake, name="another-model")) as other:
            await other.ask(*history)
        assert SIGNED[api] not in client.sent.raw


async def test_a_conversation_moves_between_all_the_apis_and_back():
    with FakeProvider(work) as fake:
        clients = [Client(api, fake) for api in APIS]
        history = [TASK]
        for client in clients * 2:
            await client.step(history)
        for client in clients:
            await client.aclose()
    assert fake.rejections == []
    assert [result.text for result in fake.requests[-1].results[::2]] == [
        f"ran {{'command': 'step {step}'}}" for step in range(7)
    ]
    assert [
        request.raw.count(SIGNED[request.api]) for request in fake.requests[4:] if request.api in SIGNED
    ] == [1, 1, 1]


async def test_claude_is_not_sent_thinking_that_an_edit_has_voided():
    async with connected("anthropic", work) as client:
        history = await worked(client, 2)
        await client.ask(*history, system="Another prompt.")
        assert SIGNED["anthropic"] not in client.sent.raw

        history[2] = replace(history[2], text="[shortened]")
        await client.step(history)
        await client.step(history)
        # The first reply came before the edit, and the third after it.
        assert client.sent.raw.count(SIGNED["anthropic"]) == 2


async def test_a_paused_turn_goes_back_to_claude_unchanged():
    async with connected("anthropic", [say("Searching").stopping("paused"), "Found.", "Done."]) as client:
        history = [TASK]
        paused = await client.step(history)
        assert paused.stop is Stop.PAUSED
        await client.step(history)
        assert client.sent.body["messages"][-1] == {"role": "assistant", "content": paused.raw["blocks"]}
        await client.ask(*history, UserMessage("Thanks."))
        assert client.sent.raw.count(SIGNED["anthropic"]) == 2


@every_api
async def test_each_request_extends_the_last_and_a_new_process_sends_the_same_bytes(api):
    async with connected(api, work) as client:
        history = await worked(client, 3)
        history.append(UserMessage("Hurry."))
        await client.ask(*history)
        stored = [
            replace(m, raw=json.loads(json.dumps(m.raw))) if isinstance(m, Reply) else m for m in history
        ]
        async with aclosing(Client(api, client.fake)) as resumed:
            await resumed.ask(*stored)
    *earlier, last, again = client.fake.requests
    assert again.raw == last.raw
    field = HISTORY_FIELD[api]
    for asked in earlier:
        assert json.dumps(asked.body) == json.dumps(
            last.body | {field: last.body[field][: len(asked.body[field])]}
        )


async def test_a_step_translates_only_what_is_new(monkeypatch):
    async with connected("anthropic", work) as client:
        history = await worked(client, 12)
        await client.ask(conversation="another agent")
        encoded, encode = [], transcript.encode
        monkeypatch.setattr(transcript, "encode", lambda value: encoded.append(value) or encode(value))
        await client.ask(*history)
        assert len(encoded) == 3
        await client.ask(*history, system="Changed.")
        assert len(encoded) == 3 + 25


@every_api
async def test_without_tools_earlier_calls_are_told_as_text(api):
    async with connected(api, work) as client:
        history = await worked(client, 2)
        await client.ask(*history, UserMessage("Sum up."), tools=())
    assert client.sent.results == [] and "tools" not in client.sent.body
    assert 'shell with {"command":"step 1"}' in client.sent.text
    assert "ran {'command': 'step 1'}" in client.sent.text


@every_api
async def test_empty_replies_and_blank_text_can_be_sent_back(api):
    script = [Turn(), say(" \n"), say("\n\n") + call("shell"), "Done."]
    async with connected(api, script) as client:
        history = [TASK]
        stops = [(await client.step(history, system="")).stop for _ in script]
    assert stops == [Stop.DONE, Stop.DONE, Stop.TOOLS, Stop.DONE]


@every_api
async def test_results_are_matched_to_calls_and_a_missing_one_is_answered(api):
    calls = tuple(ToolCall(f"functions.shell:{n}|" + "x" * 70, "shell", {}) for n in range(3))
    results = [
        ToolResult(calls[2].id, "shell", "third", is_error=True),
        ToolResult(calls[0].id, "shell", "first"),
    ]
    async with connected(api, ["Ok"]) as client:
        await client.ask(TASK, Reply(calls=calls), UserMessage("One."), *results, UserMessage("Two."))
    texts = [result.text.removeprefix("Error: ") for result in client.sent.results]
    assert texts == ["first", transcript.NOT_RUN, "third"]
    assert client.sent.results[2].is_error or client.sent.results[2].text == "Error: third"
    assert client.sent.text.split()[-2:] == ["One.", "Two."]


@every_api
async def test_awkward_tool_names_and_schemas_are_made_legal_and_mapped_back(api):
    either = {"$schema": "x", "anyOf": [{"properties": {"url": {"type": "string"}}}, {"required": ["path"]}]}
    tools = [ToolSpec(name, "", either) for name in ("files.read", "files/read", "9" * 200)]

    def use_all(asked):
        return sum((call(name) for name in asked.tools), Turn())

    async with connected(api, use_all) as client:
        history = [TASK]
        for _ in range(2):
            reply = await client.step(history, tools=tools)
            assert [made_call.name for made_call in reply.calls] == [tool.name for tool in tools]
    assert client.sent.raw.count(b'"url"') == 3


texts = st.sampled_from(["", " \n", "text", "é \udcff \x00"])
ids = st.sampled_from(["", "a", "b", "a.b", "x" * 80])
names = st.sampled_from(["shell", "multi.use", ""])
messages = st.one_of(
    st.builds(UserMessage, texts),
    st.builds(ToolResult, ids, names, texts, st.booleans()),
    st.builds(Reply, texts, st.lists(st.builds(ToolCall, ids, names, st.just({})), max_size=3).map(tuple)),
)


@every_api
def test_any_history_is_legal_and_loses_no_result(api):
    with FakeProvider(lambda asked: "Ok") as fake, asyncio.Runner() as runner:
        client = Client(api, fake)

        @given(st.lists(messages, min_size=1, max_size=8), st.sampled_from([(), (SHELL,)]))
        def check(history, tools):
            assert runner.run(client.ask(*history, tools=tools)).text == "Ok"
            told = sum(message.text == "text" for message in history)
            assert client.sent.text.count("text") == told

        check()
        runner.run(client.aclose())


SETTINGS = {
    "anthropic": {"thinking": {"type": "adaptive"}, "output_config": {"effort": "high"}, "temperature": None},
    "responses": {"reasoning": {"effort": "high"}, "store": False, "temperature": None},
    "chat": {"reasoning_effort": "high", "temperature": 0.0, "max_tokens": 300},
    "gemini": {
        "generationConfig": {
            "maxOutputTokens": 300,
            "temperature": 0.0,
            "thinkingConfig": {"thinkingLevel": "HIGH"},
        }
    },
}


@every_api
async def test_settings_are_sent_in_the_form_that_each_api_takes(api):
    async with connected(api, ["Ok"]) as client:
        await client.ask(temperature=0.0, reasoning_effort="high", max_output_tokens=300)
    assert {name: client.sent.body.get(name) for name in SETTINGS[api]} == SETTINGS[api]
    assert (client.sent.max_output_tokens, client.sent.system) == (300, "Be brief.")


async def test_openai_reasoning_models_get_what_they_accept_on_chat():
    async with connected("chat", ["Ok"], name="gpt-6.1-terra", api="chat") as client:
        await client.ask(temperature=0.2, max_output_tokens=300)
    assert (client.sent.body["max_completion_tokens"], client.sent.body["reasoning_effort"]) == (300, "none")


async def test_claude_caches_the_prompt_unless_told_not_to():
    async with connected("anthropic", ["Ok", "Ok"]) as client:
        await client.ask()
        assert client.sent.body["cache_control"] == client.sent.body["system"][0]["cache_control"]
        await client.ask(provider_options={"cache_control": None, "betas": ["one", "two"]})
        assert b"cache_control" not in client.sent.raw
        assert client.sent.headers["anthropic-beta"] == "one,two"


async def test_provider_options_are_merged_but_cannot_lift_the_output_limit():
    async with connected("gemini", ["Ok"]) as client:
        await client.ask(provider_options={"generationConfig": {"topP": 0.5}}, max_output_tokens=300)
        assert client.sent.body["generationConfig"] == {"maxOutputTokens": 300, "topP": 0.5}
        for options in ({"generation_config": {"max_output_tokens": 9999}}, {"max_tokens": 9999}, {"n": 8}):
            with pytest.raises(ProviderError, match="cannot set") as caught:
                await client.ask(provider_options=options)
            assert caught.value.fault is Fault.REJECTED
    assert len(client.fake.requests) == 1
