"""Calls through the gateway, from the makers' SDKs to a strict fake."""

import asyncio
import base64
import json

import anthropic
import openai
import pytest
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.responses import Response, ResponseStreamEvent

from orchestra.core.codec import to_data
from orchestra.core.errors import LimitReached
from orchestra.core.messages import Reply, Stop, ToolCall, ToolResult, Usage, UserMessage
from orchestra.core.openai_sdk import wait_for_httpx
from orchestra.models.gateway import forwarder
from orchestra.models.gateway.gateway import APIS
from orchestra.models.gateway.request import DEFAULT_OUTPUT
from tests.support import samples
from tests.support.gateways import MODELS, PRICE, body_for
from tests.support.providers import (
    call,
    cut_call,
    overflow,
    quota,
    rate_limit,
    say,
    server_error,
    unknown_model,
    verbatim,
)
from tests.support.providers.sdk_types import mismatches
from tests.support.providers.server import KEY

every_api = pytest.mark.parametrize("api", MODELS)
SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}}
TOOLS = {
    "messages": [{"name": "shell", "input_schema": SCHEMA}],
    "responses": [{"type": "function", "name": "shell", "parameters": SCHEMA, "strict": False}],
    "chat": [{"type": "function", "function": {"name": "shell", "parameters": SCHEMA}}],
}
LOOK = say("Looking.") + call("shell", command="ls")


async def through_sdk(served, body, stream):
    """Return the whole reply, as the maker's SDK puts it together."""
    options = {"api_key": served.gateway.key, "http_client": served.client}
    if served.api == "messages":
        resource = anthropic.AsyncAnthropic(base_url=served.url, **options).messages
    else:
        client = openai.AsyncOpenAI(base_url=f"{served.url}/v1", **options)
        resource = client.responses if served.api == "responses" else client.chat.completions
    if not stream:
        return (await resource.create(**body)).to_dict()
    async with resource.stream(**body) as events:
        final = {"messages": "message", "responses": "response", "chat": "completion"}[served.api]
        return (await getattr(events, f"get_final_{final}")()).to_dict(exclude_none=True, warnings=False)


def continued(api, body, whole, result="a.py"):
    """Return the request that follows a reply with one call."""
    said = APIS[api].entries_of(whole)
    [made] = [each for entry in said for message in APIS[api].messages(entry) for each in message.calls]
    answer = {
        "messages": {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": made.id, "content": result}],
        },
        "responses": {"type": "function_call_output", "call_id": made.id, "output": result},
        "chat": {"role": "tool", "tool_call_id": made.id, "content": result},
    }[api]
    field = APIS[api].history_field
    return body | {field: [*body[field], *said, answer]}


async def step(served, body):
    response = await served.post(body)
    assert response.status_code == 200, response.text
    return continued(served.api, body, response.json())


def events_of(response):
    lines = (line.removeprefix("data: ") for line in response.text.splitlines() if line.startswith("data: {"))
    return list(map(json.loads, lines))


def cost(usage):
    return pytest.approx((usage.input * PRICE.input + usage.output * PRICE.output) / 1e6)


@every_api
@pytest.mark.parametrize("stream", [False, True])
async def test_an_sdk_holds_a_conversation_with_tools(serve, api, stream):
    wait_for_httpx()
    async with serve(api, [LOOK, "Done."]) as served:
        body = body_for(api, tools=TOOLS[api])
        if api == "chat":
            # The SDK's stream helper takes only strict tools.
            del body["tools"]
        whole = await through_sdk(served, body, stream)
        assert "Done." in json.dumps(await through_sdk(served, continued(api, body, whole), stream))
    first, second = served.replies
    [made] = first.calls
    assert (first.text, made.name, made.arguments) == ("Looking.", "shell", {"command": "ls"})
    assert (first.stop, second.stop, first.model) == (Stop.TOOLS, Stop.DONE, MODELS[api])
    assert served.calls[0].new == (UserMessage("Fix the bug."),)
    assert served.calls[1].new == (ToolResult(made.id, "shell", "a.py"),)
    assert [reply.usage for reply in served.replies] == served.fake.billed
    assert second.cost_usd == cost(second.usage)
    assert (served.fake.rejections, served.notes) == ([], [])
    assert served.gateway.key not in repr([asked.headers for asked in served.fake.requests])


@every_api
async def test_answers_fit_the_sdks_types(serve, api):
    whole, event = {
        "messages": (anthropic.types.Message, anthropic.types.RawMessageStreamEvent),
        "responses": (Response, ResponseStreamEvent),
        "chat": (ChatCompletion, ChatCompletionChunk),
    }[api]
    async with serve(api, [LOOK, LOOK]) as served:
        body = body_for(api, tools=TOOLS[api])
        assert mismatches((await served.post(body)).json(), whole) == []
        events = events_of(await served.post(body | {"stream": True}))
    assert events
    assert [found for each in events for found in mismatches(each, event)] == []


async def test_codexs_custom_tools_pass_in_additional_tools(serve):
    tools = [
        {
            "type": "namespace",
            "name": "functions",
            "description": "",
            "tools": [{"type": "custom", "name": "exec"}],
        }
    ]
    body = body_for("responses", stream=True, client_metadata={"installation": "1"})
    body["input"].insert(0, {"type": "additional_tools", "role": "developer", "tools": tools})
    async with serve("responses", [call("exec", input="text(1)")]) as served:
        events = events_of(await served.post(body))
    assert [tool.name for tool in served.calls[0].tools] == ["exec"]
    assert served.replies[0].calls[0].arguments == {"input": "text(1)"}
    assert events[-1]["response"]["output"][-1]["input"] == "text(1)"
    assert [found for each in events for found in mismatches(each, ResponseStreamEvent)] == []
    sent = served.fake.requests[0].body
    assert (sent["store"], sent["max_output_tokens"], "client_metadata" in sent) == (
        False,
        DEFAULT_OUTPUT,
        False,
    )


@every_api
async def test_a_stored_or_written_reply_is_served_without_the_provider(serve, api):
    async with serve(api, [LOOK], drives=False) as served:
        body, texts = body_for(api, tools=TOOLS[api]), []
        for source in ("provider", "journal", "written"):
            posted = asyncio.create_task(served.post(body))
            waiting = await served.gateway.next_call()
            if source == "provider":
                reply = await waiting.forward()
            elif source == "journal":
                reply = Reply(raw=json.loads(json.dumps(to_data(reply)))["raw"])
            else:
                reply = Reply("Mine.", (ToolCall("call_1", "shell", {"command": "pwd"}),))
            waiting.answer(reply)
            texts.append((await posted).text)
    assert texts[0] == texts[1]
    assert "call_1" in json.dumps(continued(api, body, json.loads(texts[2]))[APIS[api].history_field][-1])
    assert len(served.fake.requests) == 1


@every_api
async def test_added_text_keeps_its_place_so_that_signatures_hold(serve, api):
    async with serve(api, [LOOK, LOOK, LOOK, LOOK]) as served:
        second = await step(served, body_for(api, tools=TOOLS[api]))
        await step(served, second)
        served.added.append((served.calls[1].place, "Two steps are left."))
        third = await step(served, second)
        await step(served, third)
    assert [said.text for said in served.fake.requests[-1].messages] == [
        *("Fix the bug.", "Looking.", "a.py", "Two steps are left.", "Looking.", "a.py")
    ]
    assert served.fake.rejections == []


@pytest.mark.parametrize("api", ["messages", "responses"])
async def test_reasoning_that_the_provider_refuses_is_dropped_once_and_for_free(serve, api):
    async with serve(api, [LOOK, LOOK, LOOK]) as served:
        body = await step(served, body_for(api, tools=TOOLS[api]))
        if api == "messages":
            body["system"] = "Changed since the reply."
        else:
            body["input"][1]["encrypted_content"] = "from another model"
        await step(served, await step(served, body))
    assert len(served.fake.rejections) == 1
    assert len(served.fake.billed) == 3
    assert (
        served.fake.requests[-1].raw.count(b'"signature"' if api == "messages" else b'"encrypted_content"')
        == 1
    )
    assert served.notes.of("charge") == []


@every_api
async def test_the_output_limit_is_lowered_to_the_budget_and_then_the_call_is_refused(serve, api):
    def spend_all(asked):
        return say("...").using(input=100, output=asked.max_output_tokens)

    async with serve(api, spend_all, max_budget=0.1) as served:
        body = body_for(api, **{APIS[api].limit_fields[-1]: 100_000})
        assert (await served.post(body)).status_code == 200
        refused = await served.post(body)
    assert 6000 < served.fake.requests[0].max_output_tokens < 0.1 / 15e-6
    assert refused.status_code == (429 if api == "responses" else 403)
    assert refused.headers["x-should-retry"] == "false"
    assert "budget" in refused.json()["error"]["message"]
    assert [type(error) for error in served.errors] == [LimitReached]


@pytest.mark.parametrize(("budget", "thinks"), [(0.1, True), (0.015, False)])
async def test_a_thinking_budget_is_lowered_with_the_limit(serve, budget, thinks):
    body = body_for(
        "messages",
        model="claude-sonnet-4-5",
        max_tokens=32_000,
        thinking={"type": "enabled", "budget_tokens": 31_999},
        context_management={"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
    )
    async with serve("messages", ["Hi."], model="anthropic/claude-sonnet-4-5", max_budget=budget) as served:
        response = await served.post(body, headers={"anthropic-beta": "context-management-2025-06-27"})
    assert (response.status_code, served.fake.rejections) == (200, [])
    sent = served.fake.requests[0].body
    assert sent.get("thinking") == (
        {"type": "enabled", "budget_tokens": sent["max_tokens"] - 1} if thinks else None
    )


@every_api
async def test_faults_are_retried_on_the_host_and_broken_replies_are_charged(serve, api):
    script = [rate_limit(wait=0), server_error(), say("Half").dropping(), say("Hi.").without_usage()]
    async with serve(api, script) as served:
        response = await served.post(body_for(api, stream=True, **{APIS[api].limit_fields[0]: 1000}))
    assert ("Hi." in response.text, "Half" in response.text) == (True, False)
    [charge] = served.notes.of("charge")
    assert charge["usage"]["output"] == 1000
    assert served.replies[0].cost_usd > 1000 * 15e-6


@every_api
async def test_a_cut_reply_reaches_the_program_as_cut(serve, api):
    async with serve(api, [cut_call("shell", command="rm -r build")] * 2) as served:
        for stream in (False, True):
            response = await served.post(body_for(api, tools=TOOLS[api], stream=stream))
            assert {"messages": "max_tokens", "responses": "max_output_tokens", "chat": "length"}[
                api
            ] in response.text
    assert [reply.stop for reply in served.replies] == [Stop.CUT] * 2


async def test_a_fallback_gets_the_request_in_a_form_that_it_takes(serve):
    body = body_for("messages", thinking={"type": "adaptive"}, output_config={"effort": "high"})
    body["messages"].append(
        {"role": "system", "content": "Today is Monday.", "output_config": {"effort": "low"}}
    )
    async with serve("messages", [unknown_model(), "Hi."], fallback=["anthropic/claude-haiku-4-5"]) as served:
        assert (await served.post(body)).status_code == 200
    assert served.fake.rejections == []
    assert served.replies[0].model == "anthropic/claude-haiku-4-5"
    assert served.fake.requests[1].last.text == "Today is Monday."


@every_api
async def test_an_overflow_is_worded_as_the_programs_expect(serve, api):
    async with serve(api, [overflow()]) as served:
        response = await served.post(body_for(api, stream=True))
    if api == "responses":
        assert events_of(response)[-1]["response"]["error"]["code"] == "context_length_exceeded"
    else:
        assert response.status_code == 400
        assert ("prompt is too long" if api == "messages" else "context_length_exceeded") in response.text


@every_api
async def test_neither_the_key_nor_a_secret_crosses_the_gateway(serve, api):
    secret = 'pass"word\\from-the-host'
    leak = {"error": {"message": f"Incorrect API key provided: {KEY[:12]}****, or {KEY}"}}
    script = [
        say(f"{KEY} {secret}") + call("shell", command=KEY),
        verbatim(leak, 401, {"x-key": KEY}),
        quota(),
    ]
    async with serve(api, script, secrets=[secret]) as served:
        body = body_for(
            api, f"It is {secret} or {base64.b64encode(secret.encode()).decode()}", tools=TOOLS[api]
        )
        responses = [await served.post(body | {"stream": True}) for _ in script]
    seen = repr([(each.text, each.headers) for each in responses] + served.replies)
    assert KEY[:12] not in seen
    assert "from-the-host" not in seen + repr(served.calls[0].messages)
    assert served.replies[0].text == "[redacted] [redacted]"
    assert served.fake.requests[0].task.count("[redacted]") == 2
    assert KEY[:12] in str(served.errors[0]), "the provider's own words would have carried a part of the key"


async def test_only_listed_headers_and_beta_flags_are_forwarded(serve):
    headers = {
        "anthropic-version": "2023-06-01",
        "anthropic-beta": "claude-code-20250219, fast-mode-2026-02-01,oauth-2025-04-20,effort-2025-11-24",
        "anthropic-workspace-id": "another",
        "cookie": "a=b",
    }
    async with serve("messages", ["Hi."]) as served:
        await served.post(body_for("messages"), "/v1/messages?beta=true&other=1", headers)
    [asked] = served.fake.requests
    assert (asked.path, asked.headers["anthropic-version"]) == ("/v1/messages?beta=true", "2023-06-01")
    assert asked.headers["anthropic-beta"] == "claude-code-20250219,effort-2025-11-24"
    assert not {"cookie", "anthropic-workspace-id"} & set(asked.headers)


async def test_azure_gets_its_key_in_its_own_header(serve):
    async with serve("responses", ["Hi."], model="azure/gpt-6.2-sol") as served:
        assert (await served.post(body_for("responses"))).status_code == 200
    [asked] = served.fake.requests
    assert (asked.path.partition("?")[0], asked.headers["api-key"]) == ("/openai/v1/responses", KEY)


async def test_tokens_are_counted_on_the_host(serve):
    body = body_for("messages", "word " * 6000)
    del body["max_tokens"]
    async with serve("messages") as served:
        response = await served.post(body, "/v1/messages/count_tokens?beta=true")
    assert 10_000 <= response.json()["input_tokens"] < 10_100
    assert (served.calls, served.fake.requests, served.fake.counts) == ([], [], [])


@pytest.mark.parametrize("api", ["messages", "responses"])
async def test_a_new_pdf_is_counted_by_the_provider_or_reserves_a_whole_window(serve, api):
    data = base64.b64encode(samples.pdf(*["Page"] * 10)).decode()
    part = {
        "messages": {
            "type": "document",
            "source": {"type": "base64", "media_type": "application/pdf", "data": data},
        },
        "responses": {
            "type": "input_file",
            "filename": "a.pdf",
            "file_data": f"data:application/pdf;base64,{data}",
        },
    }[api]
    async with serve(api, ["Hi."], max_budget=0.05) as served:
        await served.post(body_for(api, [part]))
    least, most = (
        (20_000, 25_000) if api == "messages" else (forwarder.LARGE_WINDOW, forwarder.LARGE_WINDOW + 2000)
    )
    assert least <= served.errors[0].limit.needed / 3.75e-6 <= most
    assert served.fake.requests == []


async def test_a_client_that_hangs_up_is_charged_what_the_provider_reports(serve):
    async with serve("messages", [say("Hi.").using(input=50, output=7)], drives=False) as served:
        posted = asyncio.create_task(served.post(body_for("messages")))
        waiting = await served.gateway.next_call()
        posted.cancel()
        await asyncio.wait([waiting.outcome])
        reply = await waiting.forward()
        waiting.answer(reply)
    assert (reply.usage, reply.cost_usd) == (Usage(50, 7), cost(Usage(50, 7)))
