import asyncio
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import replace

import pytest

from orchestra.core.accounts import Account, Price
from orchestra.core.errors import AgentLimitReached, LimitReached
from orchestra.core.messages import Reply, Usage, UserMessage
from orchestra.core.model import Fault, ProviderError
from orchestra.journal import ledger
from orchestra.models.choice import Cap, ModelChoice, Spend
from tests.support.pools import Scripted, ask, open_pool

CODER = ModelChoice("coder")
PAID = ModelChoice("coder", account_id="work")


def limits(model):
    return [request.max_output_tokens for request in model.requests]


async def test_the_output_limit_shrinks_to_what_is_left_and_then_the_run_stops(home):
    model = Scripted()
    async with open_pool(home, {"x/m": model}, max_budget=1.5) as (pool, _):
        agent = pool.for_agent(CODER)
        replies = [await agent.complete(ask()) for _ in range(2)]
        with pytest.raises(LimitReached, match=r"\$1.50 is spent.*--max-budget"):
            await agent.complete(ask())
    assert limits(model) == [1000, 500]
    assert [(reply.model, reply.cost_usd) for reply in replies] == [("x/m", 1.0), ("x/m", 0.5)]


async def test_a_cap_stops_only_those_under_it(home):
    workflow = [Cap("workflow", "review", 1.0)]
    async with open_pool(home, {"x/m": Scripted()}) as (pool, _):
        await pool.for_agent(CODER, workflow).complete(ask())
        with pytest.raises(AgentLimitReached, match=r"workflow `review`.*--agent.*--max-budget"):
            await pool.for_agent(ModelChoice("tester"), workflow).complete(ask())
        assert (await pool.for_agent(ModelChoice("tester")).complete(ask())).text == "ok"


async def test_a_call_waits_for_what_another_holds_instead_of_failing(home):
    slow, other = Scripted(Reply("short", usage=Usage(10, 100))), Scripted()
    slow.gate.clear()
    async with open_pool(home, {"x/slow": slow, "x/other": other}, max_budget=1.0) as (pool, _):
        first = asyncio.create_task(pool.for_agent(CODER).complete(ask()))
        await slow.asked.wait()
        second = asyncio.create_task(pool.for_agent(ModelChoice("b", model="x/other")).complete(ask()))
        await asyncio.wait([second], timeout=0.1)
        assert not second.done()
        slow.gate.set()
        await asyncio.gather(first, second)
    assert limits(other) == [900]


async def test_a_resumed_run_goes_on_counting_for_the_run_and_each_cap(home):
    model, cap = Scripted(), Cap("agent", "coder", 1.0)
    spent = [Spend(None, 0.7, [cap.name]), Spend(None, 1.0)]
    async with open_pool(home, {"x/m": model}, max_budget=2.5, spent=spent) as (pool, _):
        await pool.for_agent(CODER, [cap]).complete(ask())
        await pool.for_agent(CODER).complete(ask())
    assert limits(model) == [pytest.approx(300, abs=1), pytest.approx(500, abs=1)]


async def test_a_paid_reply_that_never_reached_the_journal_is_charged_once(home):
    async with open_pool(home, {"x/m": Scripted()}) as (pool, _):
        kept = await pool.for_agent(CODER).complete(ask())
        await pool.for_agent(CODER).complete(ask(max_output_tokens=400))
    spent = [Spend(kept.usage, kept.cost_usd)]
    async with open_pool(home, spent=spent) as (_, notes):
        assert [charge["cost_usd"] for charge in notes.of("charge")] == [0.4]
    async with open_pool(home, spent=[*spent, Spend(None, 0.4)]) as (_, notes):
        assert not notes


async def test_a_cancelled_call_is_charged_its_worst_case(home):
    model = Scripted()
    model.gate.clear()
    async with open_pool(home, {"x/m": model}) as (pool, notes):
        call = asyncio.create_task(pool.for_agent(CODER).complete(ask()))
        await model.asked.wait()
        call.cancel()
        await asyncio.wait([call])
    [charge] = notes.of("charge")
    assert (charge["agent"], charge["model"], charge["cost_usd"]) == ("coder", "x/m", 1.0)


async def test_only_attempts_that_may_have_been_billed_are_charged(home, monkeypatch):
    monkeypatch.setenv("ORCHESTRA_RETRY_SECONDS", "0")
    refused = ProviderError("busy", Fault.TRANSIENT)
    broken = ProviderError("cut", Fault.TRANSIENT, usage=Usage(7, 1), maybe_billed=True)
    async with open_pool(home, {"x/m": Scripted(refused, broken)}) as (pool, notes):
        await pool.for_agent(CODER).complete(ask())
    assert [(charge["usage"]["input"], charge["cost_usd"]) for charge in notes.of("charge")] == [(7, 1.0)]


NONSENSE = [
    Usage(-5, -5),
    Usage(10, -1),
    Usage(10, 1, cache_read=-(10**6)),
    Usage(10, 2**32),
    Usage(2**32, 1),
]
NONSENSE += [Usage("10", 1), Usage(10, float("nan")), Usage(10, 1.5), Usage(True, 1), Usage(10, None)]


@pytest.mark.parametrize("usage", NONSENSE)
async def test_nonsense_usage_is_missing_usage(home, usage):
    broken = ProviderError("cut", Fault.REJECTED, usage=usage)
    models = {"x/m": Scripted(Reply("hi", usage=usage), broken), "x/free": Scripted(Reply("hi", usage=usage))}
    async with open_pool(home, models, prices={"x/m": Price(0, 1000), "x/free": Price(0, 0)}) as (
        pool,
        notes,
    ):
        paid = await pool.for_agent(CODER).complete(ask())
        free = await pool.for_agent(ModelChoice("b", model="x/free")).complete(ask())
        with pytest.raises(ProviderError):
            await pool.for_agent(CODER).complete(ask())
    assert (paid.usage, paid.cost_usd, free.usage, free.cost_usd) == (None, 1.0, None, 0)
    assert [charge["cost_usd"] for charge in notes.of("charge")] == [1.0]


async def test_unreadable_replies_are_paid_for_three_times_at_most(home, monkeypatch):
    monkeypatch.setenv("ORCHESTRA_RETRY_SECONDS", "0")
    model = Scripted(*[ProviderError("could not be read", Fault.TRANSIENT, maybe_billed=True)] * 9)
    async with open_pool(home, {"x/m": model}) as (pool, notes):
        with pytest.raises(ProviderError, match="failed 3 times"):
            await pool.for_agent(CODER).complete(ask())
    assert len(notes.of("charge")) == 3


@pytest.mark.parametrize("usage", [None, Usage()])
async def test_missing_usage_is_not_free(home, usage):
    async with open_pool(home, {"x/m": Scripted(Reply("hi", usage=usage))}) as (pool, notes):
        assert (await pool.for_agent(CODER).complete(ask())).cost_usd == 1.0
    assert "reports no usage" in notes.texts("warning")


async def test_an_unknown_price_shows_as_unknown_and_counts_as_the_assumed_one(home):
    model = Scripted(Reply("long", usage=Usage(600_000, 13_000)))
    async with open_pool(home, {"x/m": model}, prices={}, max_budget=10) as (pool, notes):
        assert (await pool.for_agent(CODER).complete(ask())).cost_usd is None
        with pytest.raises(LimitReached, match=r'\$15 .* \$75 .*\$10.00: \$9.9\d is spent.*`prices: {"x/m"'):
            await pool.for_agent(CODER).complete(ask())
    assert "no known price" in notes.texts("warning")


async def test_priced_and_unpriced_calls_share_one_budget_until_the_price_is_given(home):
    settings = {"spent": [Spend(Usage(700_000, 0), None, (), "x/new")], "max_budget": 10}
    prices = {"x/m": Price(0, 1000)}
    async with open_pool(home, {"x/m": Scripted()}, prices=prices, **settings) as (pool, _):
        with pytest.raises(LimitReached, match=r'\$10.50 is spent.*"x/new"'):
            await pool.for_agent(CODER).complete(ask())
    async with open_pool(home, {"x/m": Scripted()}, prices=prices | {"new": Price(1, 1)}, **settings) as (
        pool,
        _,
    ):
        assert (await pool.for_agent(CODER).complete(ask())).cost_usd == 1.0


async def test_what_the_provider_has_counted_is_not_reserved_by_the_byte_again(home):
    model, first = Scripted(Reply("a", usage=Usage(25_000, 1))), ask("word " * 20_000)
    async with open_pool(home, {"x/m": model}, prices={"x/m": Price(10, 0)}, max_budget=1.1) as (pool, _):
        agent = pool.for_agent(CODER)
        reply = await agent.complete(first)
        with pytest.raises(LimitReached):
            await agent.complete(ask("other" * 20_000))
        await agent.complete(replace(first, messages=[*first.messages, reply, UserMessage("More")]))
    assert len(model.requests) == 2


HOLDER = """
import asyncio, sys
from pathlib import Path
from orchestra.core.home import OrchestraHome
from orchestra.core.accounts import Account
from orchestra.models.choice import ModelChoice
from tests.support.pools import Scripted, ask, open_pool

async def main():
    model = Scripted()
    model.gate.clear()
    home, accounts = OrchestraHome(Path(sys.argv[1])), [Account("work", "openai", daily_budget=1.5)]
    async with open_pool(home, {"x/m": model}, run="other", accounts=accounts) as (pool, _):
        call = asyncio.create_task(pool.for_agent(ModelChoice("a", None, "x/m", (), "work")).complete(ask()))
        await model.asked.wait()
        print("holding", flush=True)
        await call

asyncio.run(main())
"""


async def test_an_account_is_shared_with_another_process_and_what_it_held_when_killed_is_spent(home, request):
    model, accounts = Scripted(), [Account("work", "openai", daily_budget=1.5)]
    command = [sys.executable, "-c", HOLDER, str(home)]
    async with open_pool(home, {"x/m": model}, accounts=accounts) as (pool, _):
        agent = pool.for_agent(replace(PAID, model="x/m"))
        with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=request.config.rootpath) as other:
            try:
                assert other.stdout.readline() == b"holding\n"
                call = asyncio.create_task(agent.complete(ask()))
                await asyncio.wait([call], timeout=0.1)
                assert not call.done()
            finally:
                other.kill()
        await call
        with pytest.raises(LimitReached, match=r"account `work`.*`daily_budget`"):
            await agent.complete(ask())
    assert limits(model) == [500]
    async with open_pool(home, run="other") as (_, notes):
        assert [charge["cost_usd"] for charge in notes.of("charge")] == [1.0]


def test_an_account_counts_only_its_own_calls_of_the_period(home):
    with closing(ledger.Ledger(home)) as book:
        for name in ("work", "play"):
            entry = ledger.LedgerEntry(name, name, "a", "x/m", (), Usage(), 2.0)
            book.reserve("run", entry)
            assert book.balance(name, 0) == (0, 2.0)
            book.settle(replace(entry, cost_usd=0.5))
        assert book.balance("work", 0) == (0.5, 0)
        assert book.balance("work", time.time() + 1) == (0, 0)


def test_a_rate_is_shared_by_everyone_who_opens_the_ledger(home):
    with closing(ledger.Ledger(home)) as one, closing(ledger.Ledger(home)) as two:
        assert [book.admit("work", 3) for book in (one, two, one)] == [0, 0, 0]
        assert 0 < two.admit("work", 3) <= ledger.RATE_WINDOW_SECONDS
        assert two.admit("play", 3) == 0


async def test_agents_take_turns_at_an_accounts_rate(home, monkeypatch):
    monkeypatch.setattr(ledger, "RATE_WINDOW_SECONDS", 0.2)
    accounts = [Account("work", "openai", requests_per_minute=2)]
    async with open_pool(home, {"x/m": Scripted()}, accounts=accounts) as (pool, _):
        start = time.time()
        await asyncio.gather(*(pool.for_agent(replace(PAID, model="x/m")).complete(ask()) for _ in range(5)))
    assert time.time() - start >= 0.4
