"""Pools over models whose replies and failures a test decides."""

import asyncio
from contextlib import asynccontextmanager

from orchestra.core.accounts import Price
from orchestra.core.codec import to_data
from orchestra.core.messages import Reply, Usage, UserMessage
from orchestra.core.model import Request
from orchestra.models.pool import ModelPool

# Only output costs anything, a thousandth of a dollar a token, so that sums are easy to follow.
PER_OUTPUT = Price(0, 1000)


def ask(text="Hello", **settings):
    return Request("Be brief.", [UserMessage(text)], **{"max_output_tokens": 1000, **settings})


class Notes(list):
    def __call__(self, payload):
        self.append((payload.kind, to_data(payload)))

    def of(self, kind):
        return [data for noted, data in self if noted == kind]

    def texts(self, kind):
        return "\n".join(data["text"] for data in self.of(kind))


class Scripted:
    """Raises or returns each step in turn, then writes as much as it is allowed to."""

    def __init__(self, *steps):
        self.steps, self.requests = list(steps), []
        self.asked, self.gate = asyncio.Event(), asyncio.Event()
        self.gate.set()

    async def complete(self, request):
        self.requests.append(request)
        self.asked.set()
        await self.gate.wait()
        step = self.steps.pop(0) if self.steps else Reply("ok", usage=Usage(10, request.max_output_tokens))
        if isinstance(step, BaseException):
            raise step
        return step

    async def close(self):
        pass


def new_pool(home, models=None, *, run="run", **settings):
    notes = Notes()
    prices = dict.fromkeys(models or (), PER_OUTPUT)
    usual = {"max_budget": 100, "budget_is_set": False, "prices": prices}
    return ModelPool(run, home, note=notes, models=models, **usual | settings), notes


@asynccontextmanager
async def open_pool(home, models=None, **settings):
    pool, notes = new_pool(home, models, **settings)
    try:
        await pool.start()
        yield pool, notes
    finally:
        await pool.close()
