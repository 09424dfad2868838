import asyncio
import time
from dataclasses import replace

import pytest

from orchestra.core.messages import Reply, Stop, ToolCall, ToolResult, UserMessage
from orchestra.core.model import Fault, ProviderError
from orchestra.core.tool import ToolSpec
from orchestra.models.choice import ModelChoice
from orchestra.models.retry import Backoff
from tests.support.pools import Scripted, ask, open_pool

WITH_SPARE = ModelChoice("coder", model="x/main", fallback=["x/spare"])


def waits(error):
    backoff = Backoff()
    return list(iter(lambda: backoff.next_wait(error), None))


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setenv("ORCHESTRA_RETRY_SECONDS", "0")


def test_a_failing_server_gets_about_a_minute_of_growing_uneven_waits(monkeypatch):
    monkeypatch.delenv("ORCHESTRA_RETRY_SECONDS", raising=False)
    down = ProviderError("down", Fault.TRANSIENT)
    first = waits(down)
    assert 44 < sum(first) < 75
    assert first == sorted(first) != waits(down)
    assert sum(waits(ProviderError("slow down", Fault.RATE_LIMIT))) > 170


def test_the_servers_wait_is_obeyed_unless_it_is_very_long(impatient):
    assert set(waits(ProviderError("slow down", Fault.RATE_LIMIT, retry_after=36))) == {36}
    assert waits(ProviderError("tomorrow", Fault.RATE_LIMIT, retry_after=3600)) == []


async def test_a_server_that_always_fails_stops_the_run_with_its_message(home, impatient):
    model = Scripted(*[ProviderError("Overloaded", Fault.TRANSIENT)] * 20)
    async with open_pool(home, {"x/m": model}) as (pool, notes):
        with pytest.raises(ProviderError, match="x/m failed 9 times: Overloaded"):
            await pool.for_agent(ModelChoice("coder")).complete(ask())
    assert len(notes.of("progress")) == 8


@pytest.mark.parametrize("fault", [Fault.QUOTA, Fault.AUTH, Fault.UNKNOWN_MODEL, Fault.REJECTED])
async def test_what_a_retry_cannot_cure_falls_back_at_once_and_for_good(home, fault):
    main = Scripted(ProviderError("no use", fault, retry_after=1))
    async with open_pool(home, {"x/main": main, "x/spare": Scripted()}) as (pool, notes):
        assert (await pool.for_agent(WITH_SPARE).complete(ask())).model == "x/spare"
        assert (await pool.for_agent(WITH_SPARE).complete(ask())).model == "x/spare"
        assert pool.for_agent(replace(WITH_SPARE, agent="other")).name == "x/main"
    assert len(main.requests) == 1
    assert (
        notes.texts("warning")
        == "coder falls back to x/spare. x/main failed (it asks for a wait of 1 s): no use"
    )


async def test_two_tasks_of_one_agent_that_fail_together_skip_no_fallback(home):
    main = Scripted(*[ProviderError("gone", Fault.QUOTA)] * 2)
    models = {"x/main": main, "x/spare": Scripted(), "x/last": Scripted()}
    choice = replace(WITH_SPARE, fallback=["x/spare", "x/last"])
    main.gate.clear()
    async with open_pool(home, models) as (pool, _):
        both = asyncio.gather(*(pool.for_agent(choice).complete(ask()) for _ in range(2)))
        while len(main.requests) < 2:
            await asyncio.sleep(0.01)
        main.gate.set()
        assert [reply.model for reply in await both] == ["x/spare"] * 2


async def test_an_overflow_falls_back_only_where_compaction_has_no_step_to_drop(home):
    overflow = ProviderError("too long", Fault.OVERFLOW)
    later = replace(ask(), messages=[UserMessage("Hello"), Reply("Yes?"), UserMessage("Go on")])
    async with open_pool(home, {"x/main": Scripted(overflow, overflow), "x/spare": Scripted()}) as (pool, _):
        with pytest.raises(ProviderError) as caught:
            await pool.for_agent(WITH_SPARE).complete(later)
        assert (await pool.for_agent(WITH_SPARE).complete(ask())).model == "x/spare"
    assert caught.value is overflow


async def test_a_rate_limit_that_one_agent_hits_holds_back_the_others(home, impatient):
    model = Scripted(ProviderError("slow down", Fault.RATE_LIMIT, retry_after=0.3))
    async with open_pool(home, {"x/m": model}) as (pool, notes):
        start = time.monotonic()
        first = asyncio.create_task(pool.for_agent(ModelChoice("a")).complete(ask()))
        while not notes:
            await asyncio.sleep(0.005)
        await pool.for_agent(ModelChoice("b")).complete(ask())
        assert time.monotonic() - start >= 0.3
        await first


async def test_a_model_without_tools_gets_earlier_calls_as_text(home):
    model = Scripted(ProviderError("no tools", Fault.NO_TOOLS))
    past = [
        Reply("", (ToolCall("1", "shell", {"command": "ls"}),), Stop.TOOLS),
        ToolResult("1", "shell", "a.py"),
    ]
    request = replace(ask(tools=[ToolSpec("shell", "", {})]), messages=past)
    async with open_pool(home, {"x/m": model}) as (pool, notes):
        for _ in range(2):
            await pool.for_agent(ModelChoice("coder")).complete(request)
    assert [len(sent.tools) for sent in model.requests] == [1, 0, 0]
    texts = [message.text for message in model.requests[-1].messages]
    assert texts == ['Called shell with {"command": "ls"}', "Result of shell:\na.py"]
    assert "cannot call tools" in notes.texts("warning")
