"""The fakes refuse what the real services refuse: each case breaks one thing in a request that passes."""

import json
from http.client import HTTPConnection

import pytest

from orchestra.core.messages import Stop
from orchestra.core.model import Fault, ProviderError
from tests.support.providers import FakeProvider, call, say
from tests.support.providers.clients import APIS, TASK, Client, connected

GONE = object()
TEXT = {"type": "text", "text": "Hi"}
# The words of the refusal, the place in the body, and what is put there.
BREAKS = {
    "anthropic": [
        ("without tool_result", "messages.2.content.1", GONE),
        ("unexpected tool_use_id", "messages.2.content.0.tool_use_id", "other"),
        ("before any text", "messages.2.content.0", TEXT),
        ("non-whitespace", "messages.1.content.1.text", " \n"),
        ("non-empty", "messages.2.content", []),
        ("pattern", "messages.1.content.2.id", "a.b"),
        ("must be unique", "messages.1.content.3", lambda body: body["messages"][1]["content"][2]),
        ("tool name", "tools.0.name", "a.b"),
        ("names must be unique", "tools", lambda body: body["tools"] * 2),
        ("top level", "tools.0.input_schema.anyOf", []),
        ("invalid signature", "messages.1.content.0.thinking", "edited"),
        ("keep their order", "messages.1.content", lambda body: body["messages"][1]["content"][::-1]),
        ("different conversation", "system", "Edited."),
        ("different conversation", "tools.0.description", "Edited."),
        ("different conversation", "messages.0.content", "Edited."),
        ("sampling", "temperature", 0.5),
        ("prefill", "messages", lambda body: [body["messages"][0], {"role": "assistant", "content": "So"}]),
        ("budget_tokens", "thinking", {"type": "enabled", "budget_tokens": 1024}),
        ("disabled thinking", "thinking", {"type": "disabled"}),
        ("forced tools", "tool_choice", {"type": "any"}),
        ("max_tokens", "max_tokens", GONE),
        ("surrogates", "system", "\udcff"),
    ],
    "responses": [
        ("No tool output", "input.6", GONE),
        ("No tool call", "input.5.call_id", "other"),
        ("required reasoning item", "input.1", GONE),
        ("required following item", "input", lambda body: body["input"][:2]),
        ("not found", "input.1.encrypted_content", GONE),
        ("could not be verified", "input.1.encrypted_content", "unfinished"),
        ("64 characters", "input.3.call_id", "x" * 65),
        ("tool name", "tools.0.name", "x" * 65),
        ("strict schema", "tools.0.strict", GONE),
        ("temperature", "temperature", 0.5),
        ("unknown fields", "max_tokens", 5),
    ],
    "chat": [
        ("followed by a tool message", "messages.4", GONE),
        ("preceding tool call", "messages.3.tool_call_id", "other"),
        ("40 characters", "messages.2.tool_calls.0.id", "x" * 41),
        ("40 characters", "messages.2.tool_calls.0.id", ""),
        ("empty array", "tools", []),
        ("tool name", "tools.0.function.name", "a.b"),
        ("max_tokens", "max_tokens", 5),
        ("the effort 'none'", "model", "gpt-6.2-sol"),
    ],
    "gemini": [
        ("number of function response parts", "contents.2.parts.1", GONE),
        ("echo", "contents.2.parts.0.functionResponse.name", "other"),
        ("must be an object", "contents.2.parts.0.functionResponse.response", "text"),
        ("missing a thought_signature", "contents.1.parts.1.thoughtSignature", GONE),
        ("corrupted", "contents.1.parts.1.thoughtSignature", "AAAA"),
        ("tool name", "tools.0.functionDeclarations.0.name", "9lives"),
        ("not both", "tools.0.functionDeclarations.0.parameters", {}),
        ("thinking_budget", "generationConfig.thinking_config", {"thinking_budget": 0}),
        ("MINIMAL", "generationConfig.thinkingConfig", {"thinking_level": "MINIMAL"}),
        ("end with a user turn", "contents.2", GONE),
    ],
}


def edited(raw, place, value):
    body = holder = json.loads(raw)
    *path, last = [int(step) if step.isdigit() else step for step in place.split(".")]
    for step in path:
        holder = holder[step]
    if value is GONE:
        del holder[last]
    else:
        holder[last] = value(body) if callable(value) else value
    return json.dumps(body).encode()


def post(fake, asked, raw, without=()):
    connection = HTTPConnection(fake.url.removeprefix("http://"))
    headers = {
        name: value for name, value in asked.headers.items() if name not in ("content-length", *without)
    }
    connection.request("POST", asked.path, raw, headers)
    status = connection.getresponse().status
    connection.close()
    return status


@pytest.mark.parametrize("api", APIS)
async def test_each_broken_rule_is_refused(api):
    turn = say("Both.") + call("shell", command="ls") + call("shell", command="pwd")
    with FakeProvider(lambda asked: turn) as fake:
        client = Client(api, fake, **{"name": "gpt-6.1-terra", "api": "chat"} if api == "chat" else {})
        history = [TASK]
        await client.step(history)
        await client.step(history)
        await client.aclose()
        good = client.sent
        assert post(fake, good, good.raw) == 200
        for words, place, value in BREAKS[api]:
            assert post(fake, good, edited(good.raw, place, value)) == 400, words
            assert words in fake.rejections.pop()
        assert post(fake, good, good.raw, ("authorization", "x-goog-api-key")) in (400, 401)
        assert fake.rejections == [f"{api}: auth"]


@pytest.mark.parametrize("api", APIS)
async def test_the_window_and_the_output_limit_hold(api):
    async with connected(api, ["word " * 100]) as client:
        client.fake.context_window = 200
        with pytest.raises(ProviderError) as caught:
            await client.ask(system="long " * 200)
        reply = await client.ask(max_output_tokens=20)
    assert (caught.value.fault, client.fake.overflows) == (Fault.OVERFLOW, 1)
    assert (reply.stop, reply.usage.output) == (Stop.CUT, 20)


async def test_a_mistake_in_a_script_fails_its_test():
    with pytest.raises(ZeroDivisionError):
        async with connected("chat", lambda asked: 1 / 0) as client:
            with pytest.raises(ProviderError):
                await client.ask()
