"""Three of our adapters against llama.cpp's real server. A grammar makes its model say what a test needs."""

import json
from contextlib import asynccontextmanager
from dataclasses import replace

import httpx2
import pytest

from orchestra.core.accounts import Account, Price
from orchestra.core.messages import Reply, Stop, ToolCall, ToolResult, UserMessage
from orchestra.core.model import Fault, ProviderError
from orchestra.models.choice import ModelChoice
from tests.support.llama_cpp import WINDOW, llama_server
from tests.support.pools import ask, open_pool
from tests.support.providers.clients import SHELL

pytestmark = pytest.mark.xdist_group("ollama")
every_api = pytest.mark.parametrize("api", ["chat", "responses", "anthropic"])


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with llama_server(tmp_path_factory.mktemp("llama-cpp")) as address:
        yield address


@asynccontextmanager
async def model_at(home, url, api="chat"):
    provider, address, api = ("anthropic", url, None) if api == "anthropic" else ("openai", f"{url}/v1", api)
    accounts = [Account("local", provider, base_url=address)]
    async with open_pool(home, accounts=accounts, prices={"small": Price(1, 2)}) as (pool, notes):
        yield pool.for_agent(ModelChoice("a", model="small", account_id="local", api=api))
    assert not notes


@every_api
async def test_a_repair_round_goes_through_a_template_that_refuses_a_user_after_a_tool(home, url, api):
    called = Reply("Looking.", (ToolCall("call_1", "shell", {"command": "ls"}),), Stop.TOOLS)
    messages = [UserMessage("List."), called, ToolResult("call_1", "shell", "a.py"), UserMessage("Again.")]
    async with model_at(home, url, api) as model:
        reply = await model.complete(replace(ask(tools=[SHELL], max_output_tokens=2), messages=messages))
    assert (bool(reply.text), reply.usage.output) == (True, 2)
    assert reply.stop is Stop.CUT


def test_that_template_refuses_the_plain_history(url):
    messages = [{"role": role, "content": "x"} for role in ("user", "assistant", "tool", "user")]
    answer = httpx2.post(f"{url}/v1/chat/completions", json={"messages": messages}, trust_env=False)
    assert (answer.is_error, "must alternate" in answer.text) == (True, True)


@every_api
async def test_the_window_is_learned_from_an_overflow(home, url, api):
    async with model_at(home, url, api) as model:
        with pytest.raises(ProviderError) as caught:
            await model.complete(ask("word " * WINDOW))
    assert (caught.value.fault, model.context_window) == (Fault.OVERFLOW, WINDOW)


async def test_the_window_is_learned_from_replies_that_it_cuts(home, url):
    async with model_at(home, url) as model:
        for words in (WINDOW - 32, WINDOW - 24):
            request = ask("word " * words, provider_options={"ignore_eos": True})
            assert (await model.complete(request)).stop is Stop.CUT
    assert model.context_window == pytest.approx(WINDOW, abs=2)


async def test_reasoning_and_a_call_that_the_server_leaves_in_the_text_are_read(home, url):
    said = '<think>Hm</think>{"name":"shell","arguments":{"command":"ls"}}'
    # The server takes a grammar only where it need not make one of its own for the tools.
    options = {"grammar": f"root ::= {json.dumps(said)}", "tool_choice": "none"}
    async with model_at(home, url) as model:
        reply = await model.complete(ask(tools=[SHELL], temperature=0, provider_options=options))
    assert (reply.text, [(call.name, call.arguments) for call in reply.calls]) == (
        "",
        [("shell", {"command": "ls"})],
    )
