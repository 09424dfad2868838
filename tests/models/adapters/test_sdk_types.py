"""Our requests and the fakes' replies, held to the types that each provider generates for its own SDK."""

import json
import warnings
from dataclasses import replace

import pytest

from orchestra.core.messages import Reply, ToolCall, ToolResult, Usage, UserMessage
from tests.support import samples
from tests.support.providers import bad_call, call, cut_call, refusal, say
from tests.support.providers.clients import APIS, TASK, connected
from tests.support.providers.sdk_types import mismatches
from tests.support.providers.server import FORMATS

pytestmark = pytest.mark.slow

BOTH = say("Both.") + call("shell", command="ls") + call("shell", command="pwd")
TURNS = [say("Done."), BOTH, cut_call("shell", command="ls"), bad_call("shell", command="ls"), refusal()]
USAGE = Usage(100, 20, 30, 10, 5)
FILES = samples.Files()
MEDIA = (FILES.add("a.png", samples.picture()), FILES.add("a.pdf", samples.pdf("One")))
FOREIGN = [
    Reply("Another model's.", (ToolCall("c1", "shell", {"command": "ls"}),)),
    ToolResult("c1", "shell", "No.", is_error=True),
    UserMessage("Go on."),
]


def sdk_types(api):
    """The types of a request, a whole reply and an event of a stream."""
    if api == "anthropic":
        from anthropic.types import Message, RawMessageStreamEvent, message_create_params

        return message_create_params.MessageCreateParamsStreaming, Message, RawMessageStreamEvent
    if api == "responses":
        from openai.types.responses import Response, ResponseStreamEvent, response_create_params

        return response_create_params.ResponseCreateParamsStreaming, Response, ResponseStreamEvent
    if api == "chat":
        from openai.types.chat import ChatCompletion, ChatCompletionChunk, completion_create_params

        return completion_create_params.CompletionCreateParamsStreaming, ChatCompletion, ChatCompletionChunk
    from google.genai import types
    from pydantic import create_model

    # This SDK has a type for each part of the body, and none for the whole.
    request = create_model(
        "Request",
        __config__={"extra": "forbid"},
        contents=list[types.Content],
        systemInstruction=types.Content,
        tools=list[types.Tool],
        generationConfig=types.GenerationConfig,
    )
    return request, types.GenerateContentResponse, types.GenerateContentResponse


def faults(api, value, kind):
    if api != "gemini":
        return mismatches(value, kind)
    # Google's types refuse unknown fields themselves, and warn of an unknown member of an enum.
    with warnings.catch_warnings(action="error", category=UserWarning):
        try:
            kind.model_validate_json(json.dumps(value))
        except (ValueError, UserWarning) as error:
            return [str(error)]
    return []


async def conversation(api, **changes):
    async with connected(api, [BOTH, "Done.", "Ok."], **changes) as client:
        history = [TASK, *FOREIGN]
        await client.step(history, reasoning_effort="high", temperature=0.5)
        await client.step(history, reasoning_effort="none")
        history[-2] = replace(history[-2], media=MEDIA)
        await client.ask(*history, UserMessage("And now?", MEDIA), read=FILES.read)
    return client.fake.requests


@pytest.mark.parametrize(
    ("api", "name"),
    [
        *((api, APIS[api][2]) for api in APIS),
        ("anthropic", "claude-haiku-4-5"),
        ("chat", "gpt-5.5"),
        ("gemini", "gemini-2.5-flash"),
    ],
)
async def test_requests_have_the_type_that_the_sdk_gives_them(api, name):
    kind = sdk_types(api)[0]
    bodies = [asked.body for asked in await conversation(api, name=name)]
    assert [fault for body in bodies for fault in faults(api, body, kind)] == []
    assert faults(api, bodies[0] | {"invented": 1}, kind)
    assert faults(api, bodies[0] | {"tools": [bodies[0]["tools"][0] | {"invented": 1}]}, kind)


@pytest.mark.parametrize("api", APIS)
async def test_the_fakes_replies_have_the_types_that_the_sdk_gives_them(api):
    _, whole, event = sdk_types(api)
    wire, asked, found = FORMATS[api], (await conversation(api))[0], []
    for turn in TURNS:
        found += faults(api, wire.whole(asked, turn, USAGE), whole)
        opening, ending = wire.stream(asked, turn, USAGE)
        # The SDKs drop these two before they parse anything.
        events = [item for item in opening + ending if item not in ("[DONE]", {"type": "ping"})]
        found += [fault for item in events for fault in faults(api, item, event)]
    assert not found, "\n".join(sorted(set(found)))
    assert faults(api, wire.whole(asked, BOTH, USAGE) | {"invented": 1}, whole)


def test_the_fakes_errors_have_the_types_that_the_sdks_give_them():
    from anthropic.types import ErrorResponse
    from anthropic.types.shared import EnforcedSpendLimitReachedErrorDetails
    from openai.types import ErrorObject
    from openai.types.responses import ResponseStreamEvent

    found = mismatches(FORMATS["responses"].stream_error(), ResponseStreamEvent)
    for fault in FORMATS["anthropic"].ERRORS:
        body = FORMATS["anthropic"].error(fault, "", None)[1]
        if fault == "quota":
            found += mismatches(body["error"].pop("details"), EnforcedSpendLimitReachedErrorDetails)
        found += mismatches(body, ErrorResponse)
        found += mismatches(FORMATS["chat"].error(fault, "", None)[1]["error"], ErrorObject)
    assert found == []


@pytest.mark.parametrize("api", ["anthropic", "responses", "chat"])
def test_the_fakes_admit_no_field_that_the_sdk_lacks(api):
    # Anthropic's older API versions, which the clouds serve, still take these.
    older = {"temperature", "top_p", "top_k"} if api == "anthropic" else set()
    known = older | sdk_types(api)[0].__annotations__.keys()
    if api == "anthropic":
        from anthropic.types.beta.message_create_params import MessageCreateParamsBase

        known |= MessageCreateParamsBase.__annotations__.keys()
    assert set(FORMATS[api].FIELDS.split()) - known == set()
