"""Endless, parallel clients, against a provider that keeps its own bill and charges all that it may."""

import asyncio
import base64
import json
import random
import threading

import pytest

from orchestra.core.errors import AgentLimitReached, LimitReached
from orchestra.models import budget
from orchestra.models.choice import Cap
from orchestra.models.gateway.gateway import APIS
from tests.support import samples
from tests.support.gateways import PRICE, body_for
from tests.support.providers import say, server_error

CLIENTS = 5
PICTURE = base64.b64encode(samples.picture(size=(1500, 1500))).decode()
PICTURES = {
    "messages": {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PICTURE}},
    "responses": {"type": "input_image", "image_url": f"data:image/png;base64,{PICTURE}"},
    "chat": {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PICTURE}"}},
}


class Provider:
    def __init__(self, seed):
        self.chance, self.bill, self._lock = random.Random(seed), 0.0, threading.Lock()

    def __call__(self, asked):
        with self._lock:
            fate = self.chance.choices(["reply", "silent", "broken", "refused"], [14, 1, 1, 2])[0]
            if fate == "refused":
                return server_error()
            # The worst tokenizer there can be: a token for each byte.
            tokens = 500 + len(asked.text.encode()) + sum(file.tokens for file in asked.files)
            most = asked.max_output_tokens or 128_000
            output = self.chance.choice(
                [most, self.chance.randint(1, most), self.chance.randint(1, min(most, 50))]
            )
            write = 2 * PRICE.input if b'"ttl"' in asked.raw else PRICE.cache_write
            self.bill += (tokens * write + output * PRICE.output) / 1e6
        turn = say("More.").using(input=tokens, cache_write=tokens, output=output)
        return {"reply": turn, "silent": turn.without_usage(), "broken": turn.dropping()}[fate]


async def never_stop(served, chance, rounds):
    """Keep calling, even after refusals, and sometimes hang up."""
    api, history = APIS[served.api], []
    for _ in range(rounds):
        text = {
            "type": "input_text" if api.name == "responses" else "text",
            "text": chance.choice("a語🎻") * chance.randrange(1, 900),
        }
        history.append({"role": "user", "content": [text, *[PICTURES[api.name]] * (chance.random() < 0.1)]})
        fields = {api.history_field: history, "stream": chance.random() < 0.5}
        fields[api.limit_fields[0]] = chance.choice(
            [300, 2000, 4000, 4000, None, 10**9][: 4 if len(history) < 3 else 6]
        )
        if api.name == "messages":
            fields["cache_control"] = {"type": "ephemeral", "ttl": "1h"}
        posted = asyncio.create_task(served.post(json.dumps(body_for(api.name, **fields)).encode()))
        await asyncio.wait([posted], timeout=0.005 if chance.random() < 0.1 else None)
        posted.cancel()


async def play(serve, seed, rounds=6):
    """Return the tightest cap, the provider's bill, and the gateway."""
    chance, provider = random.Random(seed), Provider(seed)
    run, agent, account = limits = [chance.uniform(0.3, 0.9) for _ in range(3)]
    settings = {
        "max_budget": run,
        "caps": [Cap("agent", "coder", agent)],
        "account": {"daily_budget": account},
    }
    async with serve(
        list(APIS)[seed % 3], provider, run=f"run-{seed}", account_id=f"work-{seed}", **settings
    ) as served:
        await asyncio.gather(
            *(never_stop(served, random.Random(chance.random()), rounds) for _ in range(CLIENTS))
        )
    return min(limits), provider.bill, served


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(budget, "_POLL_SECONDS", 0.005)


async def test_no_cap_is_ever_passed_and_no_cost_goes_unreported(serve, soak):
    for seed in range(soak(small=3, full=90)):
        cap, bill, served = await play(serve, seed)
        charges = [charge["cost_usd"] for charge in served.notes.of("charge")]
        reported = sum(charges) + sum(reply.cost_usd for reply in served.replies)
        assert 0 < bill <= reported + 1e-9 <= cap + 2e-9, seed
        assert any(isinstance(error, LimitReached | AgentLimitReached) for error in served.errors), seed
        assert (served.fake.rejections, served.gateway.refusals) == ([], [])


@pytest.mark.slow
async def test_without_the_reservations_the_same_clients_overspend(serve, monkeypatch):
    monkeypatch.setattr(budget, "_affordable_output", lambda spend_limits, wanted, route: wanted.output)
    cap, bill, _ = await play(serve, 0, rounds=4)
    assert bill > cap
