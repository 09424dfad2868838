"""Serves the model APIs to a program in a sandbox, and hands each checked call to the runner."""

import asyncio
import secrets
import socket
from collections import Counter, deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Self

import h11

from orchestra.core.errors import UsageError
from orchestra.core.model import AgentModel
from orchestra.core.secrets import Redactor
from orchestra.core.text import inert
from orchestra.models.adapters.wire import encode
from orchestra.models.agent_model import RoutedModel
from orchestra.models.gateway.api import HttpResponse, ModelApi
from orchestra.models.gateway.body import RequestRefused, memory_for, require
from orchestra.models.gateway.bound import typical_input
from orchestra.models.gateway.call import GatewayCall
from orchestra.models.gateway.chat import Chat
from orchestra.models.gateway.exchange import Exchange, RequestHead
from orchestra.models.gateway.forwarder import Forwarder
from orchestra.models.gateway.messages import Messages
from orchestra.models.gateway.request import check_request
from orchestra.models.gateway.responses import Responses
from orchestra.models.gateway.support import apis_of, check_routes, upstream

APIS: dict[str, ModelApi] = {api.name: api for api in (Messages(), Responses(), Chat())}
MAX_CONNECTIONS = 64
MAX_BODY_BYTES = 32 * 2**20
MAX_HELD_BYTES = 4 * MAX_BODY_BYTES
"""Of memory, for all the requests that wait."""
TRANSFER_SECONDS = 60.0
"""For a request to arrive, and again for its response to be taken."""
MAX_REFUSALS = 20


class Gateway:
    """One opening of the gateway, for one agent's engine. It serves only inside `async with`."""

    def __init__(
        self,
        model: AgentModel,
        apis: Sequence[str],
        redact: Callable[[str], str],
        model_name: str | None = None,
    ) -> None:
        """Serve `model`, which is from `ModelPool.for_agent`, on the engine's `apis`.

        `model_name` is what the program calls it, for a replay, whose model has no name of its own.
        """
        assert isinstance(model, RoutedModel)
        routes = model.state.routes
        endpoints = [route.endpoint for route in routes if route.endpoint]
        self.key = f"orchestra-{secrets.token_hex(16)}"
        """The program's stand-in for a key. It is worth nothing outside this opening."""
        self.model = model_name or (routes[0].endpoint.name if routes[0].endpoint else routes[0].name)
        self.api = apis[0]
        """The API that the program should use."""
        with suppress(UsageError):
            self.api = check_routes(routes, apis, "")
        self.refusals: list[str] = []
        """Why requests were refused before they became calls, without repeats."""
        self._apis = [APIS[name] for name in apis if not endpoints or name in apis_of(routes[0])]
        self._models = {self.model, *(route.name for route in routes), *(each.name for each in endpoints)}
        keys = Redactor(endpoint.api_key or "" for endpoint in endpoints)
        self._redact: Callable[[str], str] = lambda text: keys(redact(text))
        self._routed, self._forwarder = model, Forwarder(model, self._redact)
        self._calls: deque[GatewayCall] = deque()
        self._arrived, self._parsing = asyncio.Event(), asyncio.Lock()
        self._connections: set[asyncio.Task[None]] = set()
        self._held: Counter[Exchange] = Counter()
        self._is_open = False

    async def __aenter__(self) -> Self:
        self._is_open = True
        route, client = self._routed.state.routes[0], self._routed.client
        if route.endpoint and self.api in apis_of(route):
            client.load(upstream(route.endpoint, self.api))
            if route.endpoint.provider == "ollama" and route.is_free:
                client.warn(
                    f"An engine cannot set the context window of {route.name}, and Ollama drops what does not fit."
                    " Start Ollama with OLLAMA_CONTEXT_LENGTH=32768 or more."
                )
        return self

    async def __aexit__(self, *error: object) -> None:
        self._is_open = False
        for task in self._connections:
            task.cancel()
        await asyncio.gather(*self._connections, return_exceptions=True)

    def connect(self) -> socket.socket:
        """Return a socket that is connected to the gateway. Call it on the event loop.

        If the gateway is closed or full, the connection has already ended.
        """
        ours, theirs = socket.socketpair()
        if not self._is_open or len(self._connections) >= MAX_CONNECTIONS:
            ours.close()
            return theirs
        task = asyncio.create_task(self._serve(ours))
        self._connections.add(task)
        task.add_done_callback(self._connections.discard)
        task.add_done_callback(lambda _: ours.close())
        return theirs

    async def next_call(self) -> GatewayCall:
        """Wait for the oldest call whose program still waits for it. Cancelling this loses none."""
        while True:
            while self._calls:
                if not (call := self._calls.popleft()).outcome.done():
                    return call
            self._arrived.clear()
            await self._arrived.wait()

    async def _serve(self, connection: socket.socket) -> None:
        reader, writer = await asyncio.open_connection(sock=connection)
        exchange = Exchange(reader, writer)
        try:
            with suppress(OSError):
                try:
                    answer = await self._answer(exchange)
                except h11.ProtocolError:
                    answer = APIS[self.api].error(400, "The gateway takes HTTP/1.1.")
                if answer:
                    async with asyncio.timeout(TRANSFER_SECONDS):
                        await exchange.respond(answer)
        finally:
            writer.transport.abort()

    async def _answer(self, exchange: Exchange) -> HttpResponse | None:
        deadline = asyncio.get_running_loop().time() + TRANSFER_SECONDS
        async with asyncio.timeout_at(deadline):
            head = await exchange.head()
        api = next((api for api in self._apis if head.path in (api.path, api.count_path)), None)
        if api is None or head.method != "POST":
            paths = " and ".join(api.path for api in self._apis)
            return APIS[self.api].error(404, f"The gateway serves only POST {paths}.")
        if not self._has_key(head):
            self._note("The request lacks the gateway's key.")
            return api.error(401, "The request lacks the gateway's key.")
        try:
            async with asyncio.timeout_at(deadline):
                data = await self._read_body(exchange, head)
            # One at a time, so that a flood takes only one thread.
            async with self._parsing:
                request = await asyncio.to_thread(
                    check_request, api, data, head.headers, self._models, self._redact
                )
                window = self._routed.context_window
                if head.path == api.count_path:
                    tokens = await asyncio.to_thread(typical_input, api, request.body, window)
                    return HttpResponse(200, encode({"input_tokens": tokens}))
            return await self._wait(GatewayCall(request, self._forwarder, self._redact, window), exchange)
        except RequestRefused as refusal:
            self._note(str(refusal))
            return api.error(api.refusal_status, str(refusal))
        finally:
            del self._held[exchange]

    def _has_key(self, head: RequestHead) -> bool:
        given = [head.headers.get(name, "") for name in ("x-api-key", "api-key", "authorization")]
        return any(
            secrets.compare_digest(each.rpartition(" ")[2].encode(), self.key.encode()) for each in given
        )

    async def _read_body(self, exchange: Exchange, head: RequestHead) -> bytes:
        too_large = f"The request is over {MAX_BODY_BYTES // 2**20} MB."
        require(head.headers.get("content-encoding", "identity") == "identity", "The request is compressed.")
        require(int(head.headers.get("content-length", 0)) <= MAX_BODY_BYTES, too_large)
        data = bytearray()
        async for chunk in exchange.body():
            data += chunk
            require(len(data) <= MAX_BODY_BYTES, too_large)
            self._held[exchange] += memory_for(chunk)
            require(self._held.total() <= MAX_HELD_BYTES, "The requests at the gateway are too large.")
        return bytes(data)

    async def _wait(self, call: GatewayCall, exchange: Exchange) -> HttpResponse | None:
        """Return the runner's answer to a call, or None if the program hangs up first."""
        self._calls.append(call)
        self._arrived.set()
        hung_up = asyncio.create_task(exchange.hung_up())
        try:
            either: list[asyncio.Future[Any]] = [call.outcome, hung_up]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            return call.outcome.result() if call.outcome.done() else None
        finally:
            call.outcome.cancel()
            if call in self._calls:
                self._calls.remove(call)
            hung_up.cancel()
            await asyncio.wait([hung_up])

    def _note(self, cause: str) -> None:
        cause = inert(cause)
        if cause not in self.refusals and len(self.refusals) < MAX_REFUSALS:
            self.refusals.append(cause)
            self._routed.client.warn(f"The gateway refused a call by {self._routed.agent}. {cause}")
