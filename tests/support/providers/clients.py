"""Our adapters, pointed at a fake."""

from contextlib import aclosing, asynccontextmanager

from orchestra.core.messages import ToolResult, UserMessage
from orchestra.core.model import Endpoint, Request
from orchestra.core.tool import ToolSpec
from orchestra.models.adapters import anthropic, gemini, openai_chat, openai_responses
from tests.support.providers.server import FakeProvider

APIS = {
    "anthropic": (anthropic, "anthropic", "claude-opus-5-6", ""),
    "responses": (openai_responses, "openai", "gpt-6.2-sol", "/v1"),
    "chat": (openai_chat, "openai", "qwen3-coder", "/v1"),
    "gemini": (gemini, "gemini", "gemini-4-neon", ""),
}
SHELL = ToolSpec("shell", "Run a command.", {"type": "object", "properties": {"command": {"type": "string"}}})
TASK = UserMessage("Fix the bug.")


class Client:
    def __init__(self, api, fake, /, **changes):
        module, provider, name, path = APIS[api]
        usual = {"provider": provider, "name": name, "api_key": fake.key, "base_url": fake.url + path}
        self.fake = fake
        self.model = module.create(Endpoint(**usual | changes))

    async def ask(self, *messages, system="Be brief.", tools=(SHELL,), **settings):
        return await self.model.complete(Request(system, messages or [TASK], tools, **settings))

    async def step(self, history, **settings):
        """Add the next reply to `history`, with a result for each of its calls."""
        reply = await self.ask(*history, **settings)
        history += [reply, *(ToolResult(each.id, each.name, f"ran {each.arguments}") for each in reply.calls)]
        return reply

    @property
    def sent(self):
        return self.fake.requests[-1]

    async def aclose(self):
        await self.model.close()


@asynccontextmanager
async def connected(api, script, /, **changes):
    """A client with a fake of its own, which must have found nothing to reject."""
    with FakeProvider(script) as fake:
        async with aclosing(Client(api, fake, **changes)) as client:
            yield client
    assert fake.rejections == []
