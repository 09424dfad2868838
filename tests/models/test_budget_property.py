"""Parallel agents in parallel runs, against a provider that keeps its own bill."""

import asyncio
import random
from collections import Counter
from contextlib import AsyncExitStack, suppress
from dataclasses import replace

import pytest

from orchestra.core.accounts import Account, Price
from orchestra.core.errors import AgentLimitReached, LimitReached
from orchestra.core.messages import Reply, Usage, UserMessage
from orchestra.core.model import Fault, ProviderError, Request
from orchestra.models import budget
from orchestra.models.choice import Cap, ModelChoice
from tests.support.pools import open_pool

PRICES = {"x/dear": Price(30, 150, 3, 37.5), "x/cheap": Price(10, 20, 1, 12.5)}
RUNS, AGENTS = ("one", "two"), ("a", "b", "c", "d")


class Provider:
    def __init__(self, name, chance, bill):
        self.price, self.chance, self.bill = PRICES[name], chance, bill

    async def complete(self, request):
        chance = self.chance
        for _ in range(chance.randrange(20)):
            await asyncio.sleep(0)
        fate = chance.choices(["reply", "silent", "broken", "refused"], [14, 1, 2, 3])[0]
        if fate == "refused":
            raise ProviderError("no", chance.choice([Fault.TRANSIENT, Fault.RATE_LIMIT] * 4 + [Fault.QUOTA]))
        usage = self._charge(request)
        await asyncio.sleep(chance.random() / 1000)
        if fate == "broken":
            so_far = chance.choice([None, replace(usage, output=1)])
            raise ProviderError("cut", Fault.TRANSIENT, usage=so_far, maybe_billed=True)
        return Reply("ok", usage=None if fate == "silent" else usage)

    def _charge(self, request):
        # The worst tokenizer there can be: a token for each byte.
        tokens = sum(len(message.text.encode()) for message in request.messages) + 500
        write = self.chance.choice([0, tokens, self.chance.randint(0, tokens)])
        read = self.chance.randint(0, tokens - write)
        most = request.max_output_tokens
        output = self.chance.choice([most, self.chance.randint(1, most)])
        rates = (self.price.input, self.price.output, self.price.cache_read, self.price.cache_write)
        counts = (tokens - read - write, output, read, write)
        run, agent = request.conversation.split()
        cost = sum(rate * count for rate, count in zip(rates, counts, strict=True)) / 1e6
        self.bill.update(dict.fromkeys(["account", run, f"{run} {agent}", f"{run} {workflow(agent)}"], cost))
        return Usage(tokens, output, read, write)


def workflow(agent):
    return "front" if agent in "ab" else "back"


async def work(pool, run, agent, limits, chance, reported):
    caps = [Cap("agent", name, limits[f"{run} {name}"]) for name in (agent, workflow(agent))]
    model = pool.for_agent(ModelChoice(agent, None, "x/dear", ["x/cheap"], "work"), caps)
    messages = []
    with suppress(LimitReached, AgentLimitReached, ProviderError):
        for _ in range(25):
            messages.append(UserMessage(chance.choice("a語🎻") * chance.randrange(600)))
            wanted = chance.randint(1, 6000)
            request = Request("", messages, max_output_tokens=wanted, conversation=f"{run} {agent}")
            call = asyncio.create_task(model.complete(request))
            if chance.random() < 0.1:
                await asyncio.sleep(chance.random() / 500)
                call.cancel()
            await asyncio.wait([call])
            if not call.cancelled():
                messages.append(call.result())
                reported[run] += call.result().cost_usd


async def play(home, seed):
    """Returns the limits, the provider's bill, and what each run reported."""
    chance, bill, reported = random.Random(seed), Counter(), Counter()
    limits = {"account": chance.uniform(2, 12), **{run: chance.uniform(1, 7) for run in RUNS}}
    limits |= {f"{run} {name}": chance.uniform(0.3, 4) for run in RUNS for name in (*AGENTS, "front", "back")}
    settings = {"prices": PRICES, "accounts": [Account("work", "openai", monthly_budget=limits["account"])]}
    models = {name: Provider(name, chance, bill) for name in PRICES}
    async with AsyncExitStack() as stack:
        pools = {
            run: await stack.enter_async_context(
                open_pool(home, models, run=run, max_budget=limits[run], **settings)
            )
            for run in RUNS
        }
        await asyncio.gather(
            *(work(pools[run][0], run, agent, limits, chance, reported) for run in RUNS for agent in AGENTS)
        )
    for run, (_, notes) in pools.items():
        reported[run] += sum(charge["cost_usd"] for charge in notes.of("charge"))
    return limits, bill, reported


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setenv("ORCHESTRA_RETRY_SECONDS", "0")
    monkeypatch.setattr(budget, "_POLL_SECONDS", 0.005)


@pytest.mark.parametrize("seed", range(30))
async def test_no_cap_is_ever_passed_and_no_cost_goes_unreported(home, seed):
    limits, bill, reported = await play(home, seed)
    assert bill["account"] > 0
    assert {name: cost for name, cost in bill.items() if cost > limits[name] + 1e-9} == {}
    for run in RUNS:
        assert bill[run] - 1e-9 <= reported[run] <= limits[run] + 1e-9


async def test_without_the_reservations_the_same_agents_overspend(home, monkeypatch):
    monkeypatch.setattr(budget, "_affordable_output", lambda spend_limits, wanted, route: wanted.output)
    limits, bill, _ = await play(home, 0)
    assert bill["account"] > limits["account"]
