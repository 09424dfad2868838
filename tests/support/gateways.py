"""A gateway before a fake provider, with a driver that forwards every call, and a port for clients."""

import asyncio
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

import httpx2

from orchestra.core.accounts import Account, Price
from orchestra.core.errors import OrchestraError
from orchestra.core.secrets import Redactor
from orchestra.models.choice import ModelChoice
from orchestra.models.gateway.gateway import APIS, Gateway
from tests.support.pools import open_pool
from tests.support.providers import FakeProvider
from tests.support.providers.server import KEY

MODELS = {
    "messages": "anthropic/claude-sonnet-5-5",
    "responses": "openai/gpt-6.2-sol",
    "chat": "openai/qwen3-coder",
}
PRICE = Price(3, 15, 0.3, 3.75)
KEY_VARIABLE = "GATEWAY_TEST_KEY"


def body_for(api, text="Fix the bug.", **fields):
    usual = {
        "model": MODELS[api].partition("/")[2],
        APIS[api].history_field: [{"role": "user", "content": text}],
    }
    return usual | ({"max_tokens": 1000} if api == "messages" else {}) | fields


class _Clients:
    """Sends a client's requests over sockets from `Gateway.connect`, as a sandbox's proxy does."""

    def __init__(self, gateway):
        self._gateway = gateway

    async def carry(self, reader, writer):
        with suppress(OSError):
            from_gateway, to_gateway = await asyncio.open_connection(sock=self._gateway.connect())
            await asyncio.gather(_copy(reader, to_gateway), _copy(from_gateway, writer))
            to_gateway.close()
        writer.close()


async def _copy(reader, writer):
    with suppress(OSError):
        while chunk := await reader.read(2**16):
            writer.write(chunk)
            await writer.drain()
    with suppress(OSError):
        writer.write_eof()


@dataclass
class Served:
    api: str
    gateway: object
    url: str
    client: httpx2.AsyncClient
    fake: FakeProvider = None
    notes: list = None
    calls: list = field(default_factory=list)
    replies: list = field(default_factory=list)
    errors: list = field(default_factory=list)
    added: list = field(default_factory=list)

    async def post(self, body, path=None, headers=None):
        headers = {"authorization": f"Bearer {self.gateway.key}", **(headers or {})}
        content = {"content": body} if isinstance(body, bytes) else {"json": body}
        return await self.client.post(self.url + (path or APIS[self.api].path), headers=headers, **content)

    async def drive(self):
        async with asyncio.TaskGroup() as group:
            while True:
                group.create_task(self.forward(await self.gateway.next_call()))

    async def forward(self, call):
        self.calls.append(call)
        try:
            self.replies.append(reply := await call.forward(self.added))
            call.answer(reply)
        except OrchestraError as error:
            self.errors.append(error)
            call.refuse(error)


@asynccontextmanager
async def served(
    home,
    monkeypatch,
    api,
    script=(),
    *,
    model=None,
    fallback=(),
    caps=(),
    secrets=(),
    drives=True,
    key=KEY,
    account_id="work",
    **settings,
):
    """Yield a `Served`. `settings` are the pool's, but `account` holds fields of the account that pays."""
    model = model or MODELS[api]
    provider = model.partition("/")[0]
    with FakeProvider(script, key=key) as fake:
        monkeypatch.setenv(KEY_VARIABLE, fake.key)
        url = fake.url + ("/v1" if provider == "openai" else "")
        account = Account(
            account_id, provider, key_env=KEY_VARIABLE, base_url=url, **settings.pop("account", {})
        )
        settings = {"accounts": [account], "prices": dict.fromkeys([model, *fallback], PRICE)} | settings
        choice = ModelChoice("coder", None, model, fallback, account_id, context_window=200_000)
        async with (
            open_pool(home, **settings) as (pool, notes),
            Gateway(pool.for_agent(choice, caps), [api], Redactor(secrets)) as gateway,
            listening(gateway, drives) as own,
        ):
            own.fake, own.notes = fake, notes
            yield own


@asynccontextmanager
async def listening(gateway, drives=True):
    """Yield a `Served` for an open gateway."""
    server = await asyncio.start_server(_Clients(gateway).carry, "127.0.0.1", 0)
    async with httpx2.AsyncClient(verify=False, trust_env=False, timeout=120) as client:
        own = Served(gateway.api, gateway, f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", client)
        driver = asyncio.create_task(own.drive() if drives else asyncio.sleep(0))
        try:
            yield own
        finally:
            server.close()
            driver.cancel()
            with suppress(asyncio.CancelledError):
                await driver
