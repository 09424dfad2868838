"""The most input tokens that a request can be billed for."""

import json
from collections.abc import Sequence
from dataclasses import replace

from orchestra.core.codec import to_json
from orchestra.core.messages import Message, Reply, ToolResult
from orchestra.core.model import Request
from orchestra.models.media_fitting import media_in
from orchestra.models.media_tokens import most_tokens

# What providers wrap around our text: their preamble on tools, and the marks around each message.
PER_REQUEST = 1_000
PER_MESSAGE = 20


class InputBound:
    """Gives an upper bound on a request's input tokens: one a byte, except where the provider has counted."""

    def __init__(self) -> None:
        self._counted: dict[tuple[str, str], tuple[Request, int]] = {}

    def of(self, model: str, request: Request) -> int:
        earlier, tokens = self._counted.get((model, request.conversation), (None, 0))
        if earlier and _continues(request, earlier):
            return tokens + _messages(request.messages[len(earlier.messages) :], model) + PER_MESSAGE
        tools = len(to_json(list(request.tools)))
        return PER_REQUEST + _bytes(request.system) + tools + _messages(request.messages, model)

    def learn(self, model: str, request: Request, input_tokens: int) -> None:
        frozen = replace(request, messages=tuple(request.messages))
        self._counted[model, request.conversation] = frozen, input_tokens


def _continues(request: Request, earlier: Request) -> bool:
    return (
        request.system == earlier.system
        and tuple(request.tools) == tuple(earlier.tools)
        and tuple(request.messages[: len(earlier.messages)]) == earlier.messages
    )


def _messages(messages: Sequence[Message], model: str) -> int:
    files = sum(PER_MESSAGE + _bytes(media.name) + most_tokens(media, model) for media in media_in(messages))
    return files + sum(PER_MESSAGE + _bytes(message.text) + _beside_text(message) for message in messages)


def _beside_text(message: Message) -> int:
    if isinstance(message, ToolResult):
        return _bytes(message.call_id + message.name)
    if not isinstance(message, Reply):
        return 0
    calls = sum(
        PER_MESSAGE + _bytes(call.id + call.name + json.dumps(call.arguments, ensure_ascii=False))
        for call in message.calls
    )
    # Reasoning goes back sealed, and is billed at its full length, which only the usage tells.
    return calls + (message.usage.output if message.usage else len(json.dumps(message.raw)))


def _bytes(text: str) -> int:
    return len(text.encode(errors="surrogatepass"))
