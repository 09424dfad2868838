"""Four of our adapters, and whole runs, against a real Ollama. Its model proves the wire, not the work."""

import json
from dataclasses import replace

import httpx2
import pytest

from orchestra.core.accounts import Account, Price
from orchestra.core.messages import Reply, Stop, ToolCall, ToolResult, UserMessage
from orchestra.core.model import Fault, ProviderError
from orchestra.core.tool import ToolSpec
from orchestra.models.available import survey
from orchestra.models.choice import ModelChoice
from orchestra.models.gateway.gateway import APIS as GATEWAY_APIS
from orchestra.models.gateway.gateway import Gateway
from tests.support import samples
from tests.support.gateways import body_for, listening
from tests.support.ollama import WITH_TOOLS, WITHOUT_TOOLS, free_port, ollama_server
from tests.support.pools import ask, open_pool
from tests.support.repos import make_repo
from tests.support.runs import BUGGY, CHECK, orchestra, team_file

pytestmark = pytest.mark.xdist_group("ollama")
SHELL = ToolSpec("shell", "Run a command.", {"type": "object", "properties": {"command": {"type": "string"}}})
APIS = [("ollama", None), ("openai", "chat"), ("openai", "responses"), ("anthropic", None)]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with ollama_server(tmp_path_factory.mktemp("ollama")) as url:
        yield url


@pytest.fixture(autouse=True)
def url(home, server, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", server)
    monkeypatch.setenv("ORCHESTRA_RETRY_SECONDS", "0")
    return server


def through(home, url, provider):
    account = Account("local", provider, base_url=f"{url}/v1" if provider == "openai" else url)
    return open_pool(home, accounts=[account], prices={WITH_TOOLS: Price(1, 2)})


@pytest.mark.parametrize(("provider", "api"), APIS)
async def test_a_conversation_with_tool_results_goes_through(home, url, provider, api):
    first = ask("Say hello.", tools=[SHELL], max_output_tokens=12, temperature=0)
    called = Reply("", (ToolCall("call_1", "shell", {"command": "ls"}),), Stop.TOOLS)
    async with through(home, url, provider) as (pool, notes):
        model = pool.for_agent(ModelChoice("a", model=WITH_TOOLS, account_id="local", api=api))
        one = await model.complete(first)
        more = [one, UserMessage("List the files."), called, ToolResult("call_1", "shell", "a.py " * 50)]
        two = await model.complete(replace(first, messages=[*first.messages, *more]))
    assert not notes
    assert one.text.strip()
    assert one.stop in (Stop.DONE, Stop.CUT)
    assert 0 < one.usage.output <= 12
    assert two.usage.input > one.usage.input + 100
    assert two.cost_usd == pytest.approx((two.usage.input + 2 * two.usage.output) / 1e6)


@pytest.mark.parametrize(("provider", "api"), APIS)
async def test_an_unknown_model_falls_back(home, url, provider, api):
    choice = ModelChoice("a", None, "absent", [WITH_TOOLS], "local", api)
    async with through(home, url, provider) as (pool, notes):
        reply = await pool.for_agent(choice).complete(ask(max_output_tokens=2))
    assert reply.model == f"{provider}/{WITH_TOOLS}"
    assert "not found" in notes.texts("warning")
    assert not notes.of("progress")


async def test_a_full_window_is_an_overflow_where_ollama_would_drop_the_start(home, url):
    turns = [message for _ in range(8) for message in (UserMessage("word " * 100), Reply("Yes."))]
    long = replace(ask(max_output_tokens=2), messages=[*turns, UserMessage("And?")])
    choice = ModelChoice("a", "ollama", WITH_TOOLS, context_window=512)
    async with open_pool(home) as (pool, _):
        with pytest.raises(ProviderError) as caught:
            await pool.for_agent(choice).complete(long)
    assert caught.value.fault is Fault.OVERFLOW
    plain = [
        {"role": "user", "content": message.text} for message in turns if isinstance(message, UserMessage)
    ]
    plain = [message for user in plain for message in (user, {"role": "assistant", "content": "Yes."})][:-1]
    body = {"model": WITH_TOOLS, "messages": plain, "options": {"num_ctx": 512, "num_predict": 2}}
    unguarded = httpx2.post(f"{url}/api/chat", json={**body, "stream": False}, timeout=200).json()
    assert unguarded["prompt_eval_count"] < 512


async def test_a_call_comes_back_as_a_call_whatever_proxy_is_set(home, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("no_proxy", "")
    # This model only makes a call when a grammar leaves it no choice.
    grammar = {"const": {"name": "shell", "arguments": {"command": "ls"}}}
    request = ask(tools=[SHELL], max_output_tokens=100, temperature=0, provider_options={"format": grammar})
    async with open_pool(home) as (pool, _):
        reply = await pool.for_agent(ModelChoice("a", "ollama")).complete(request)
    assert reply.stop is Stop.TOOLS
    assert [(made_call.name, made_call.arguments) for made_call in reply.calls] == [
        ("shell", {"command": "ls"})
    ]


async def test_a_model_without_tools_or_thinking_answers_in_text_with_a_warning(home):
    async with open_pool(home) as (pool, notes):
        model = pool.for_agent(ModelChoice("a", "ollama", WITHOUT_TOOLS))
        reply = await model.complete(ask(tools=[SHELL], max_output_tokens=4, reasoning_effort="minimal"))
    assert (bool(reply.text), reply.stop, reply.cost_usd) == (True, Stop.CUT, 0)
    assert "cannot call tools" in notes.texts("warning")


def test_with_no_key_the_default_is_the_local_model_that_has_tools(home):
    offers = [offer for offer in survey(home, [], {}, everything=False) if offer.provider == "ollama"]
    assert [(offer.model, offer.default, offer.context_window) for offer in offers] == [
        (f"ollama/{WITH_TOOLS}", True, 8192),
        (f"ollama/{WITHOUT_TOOLS}", False, 8192),
    ]


async def test_a_server_that_is_down_is_named(home, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", address := f"127.0.0.1:{free_port()}")
    async with open_pool(home) as (pool, _):
        with pytest.raises(ProviderError, match=f"9 times: No answer from Ollama at {address}"):
            await pool.for_agent(ModelChoice("a", "ollama", WITH_TOOLS)).complete(ask())


def test_a_whole_run_on_a_model_that_cannot_code_claims_no_fix(tmp_path):
    team = team_file({"id": "lead", "tools": ["edit_file"], "max_output_tokens": 24, "temperature": 0})
    repo = make_repo(tmp_path / "repo", BUGGY | team)
    flags = ["--sandbox", "host", "--check", CHECK, "--max-steps", 2, "--json"]
    done = orchestra(repo, "run", "--goal", "Fix add in calc.py", *flags)
    result = json.loads(done.stdout)
    # It either talks until its steps run out, or ends its turn having changed nothing.
    assert (done.returncode, result["status"]) in [(4, "limit_reached"), (0, "succeeded")], done.stderr
    assert (result["branch"], result["verified"], result["cost_usd"]) == (None, False, 0)
    assert f"ollama/{WITH_TOOLS}" in done.stdout
    assert result["tokens"]["input"] > 100


async def test_a_model_without_vision_goes_on_with_a_warning(home, url):
    files = samples.Files()
    message = UserMessage("Look.", (files.add("a.png", samples.picture()),))
    async with through(home, url, "ollama") as (pool, notes):
        model = pool.for_agent(ModelChoice("a", model=WITH_TOOLS, account_id="local"))
        await model.complete(replace(ask(max_output_tokens=2), messages=[message], read=files.read))
    assert "cannot see pictures" in notes.texts("warning")


async def test_an_engine_reaches_it_through_the_gateway_on_each_api(home):
    async with open_pool(home) as (pool, notes):
        choice = ModelChoice("a", model=f"ollama/{WITH_TOOLS}")
        for name, api in GATEWAY_APIS.items():
            body = body_for(name, "Say hello.", model=WITH_TOOLS, stream=True, **{api.limit_fields[-1]: 16})
            async with Gateway(pool.for_agent(choice), [name], str) as gateway, listening(gateway) as served:
                response = await served.post(body)
            [reply] = served.replies
            assert (response.status_code, reply.cost_usd) == (200, 0)
            assert reply.text and reply.usage.input and 0 < reply.usage.output <= 16
    assert "OLLAMA_CONTEXT_LENGTH" in notes.texts("warning")
