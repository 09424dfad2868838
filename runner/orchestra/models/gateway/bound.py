"""The most input tokens that a program's request can be billed for."""

import base64
import hashlib
import marshal
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from orchestra.core.media import BadMedia, Media
from orchestra.core.pictures import stated_size
from orchestra.models.adapters.wire import Json, digest, encode
from orchestra.models.agent_model import GatewayMemory
from orchestra.models.estimate import PER_MESSAGE, PER_REQUEST
from orchestra.models.gateway.api import ModelApi, Opaque
from orchestra.models.media_tokens import CHARACTERS_PER_TOKEN, most_tokens, typical_tokens

# The provider writes the description of its own shell and editor tools.
_BUILT_IN_TOOL = 3_000
_LONGEST_SIDE = 8_000
# They do not reach the model, and may change from one call to the next.
_UNREAD_FIELDS = ("metadata", "stream", "stream_options", "user", "safety_identifier")


@dataclass(frozen=True)
class Bound:
    tokens: int
    has_documents: bool
    """`tokens` leaves out some documents. Their bytes say nothing of their text, which is compressed."""
    key: str
    """Names the request in `GatewayMemory.input_tokens`."""


def input_bound(
    api: ModelApi, body: Json, headers: Mapping[str, str], model: str, memory: GatewayMemory
) -> Bound:
    """Return a token for each byte, except for the start of the history that the provider has counted."""
    entries = body[api.history_field]
    unread = (api.history_field, *api.limit_fields, *_UNREAD_FIELDS)
    settings = {name: value for name, value in body.items() if name not in unread}
    running = hashlib.sha256(encode([model, headers, settings]))
    counted: tuple[int, int] | None = None
    for number, entry in enumerate(entries, 1):
        # Version 2 has no back-references, so equal values give equal bytes, and much sooner than as JSON.
        running.update(marshal.dumps(_unmarked(entry), 2))
        if (tokens := memory.input_tokens.get(running.hexdigest())) is not None:
            counted = number, tokens
    start, tokens = counted or (0, PER_REQUEST + len(encode(settings)))
    parts = [] if counted else api.check_settings(settings)
    parts += [part for entry in entries[start:] for part in api.check_entry(entry)]
    tokens += PER_MESSAGE + sum(PER_MESSAGE + len(encode(entry)) for entry in entries[start:])
    tokens += sum(_beyond_bytes(parts, body, model, memory))
    return Bound(tokens, any(part.kind == "document" for part in parts), running.hexdigest())


def typical_input(api: ModelApi, body: Json, window: int) -> int:
    """Estimate a request's tokens, for a program that asks how much of the window something takes."""
    parts = [part for entry in body[api.history_field] for part in api.check_entry(entry)]
    pictures = [part.data for part in parts if part.kind == "picture"]
    text = len(encode(body)) - sum(map(len, pictures))
    return text // CHARACTERS_PER_TOKEN + sum(typical_tokens(_picture(data), window) for data in pictures)


def _beyond_bytes(parts: list[Opaque], body: Json, model: str, memory: GatewayMemory) -> Iterable[int]:
    """Yield what each part takes beyond a token for each of its bytes, which is negative for a file."""
    largest_tool = 0
    for part in parts:
        if part.kind == "picture":
            yield most_tokens(_picture(part.data), model) - len(part.data)
        elif part.kind == "document":
            yield -len(part.data)
        elif part.kind == "reasoning":
            yield max(memory.reasoning_tokens.get(digest(part.data), 0) - len(part.data), 0)
        elif part.kind == "built_in_tool":
            yield _BUILT_IN_TOOL
        else:
            # A reference brings in a whole definition, each time.
            tools = body.get("tools") or ()
            largest_tool = largest_tool or max([_BUILT_IN_TOOL, *(len(encode(tool)) for tool in tools)])
            yield largest_tool


def _picture(data: str) -> Media:
    try:
        width, height = stated_size(base64.b64decode(data))
    except (ValueError, BadMedia):
        width = height = _LONGEST_SIDE
    return Media("", "image/png", "", 0, width, height)


def _unmarked(entry: Json) -> Json:
    """Return an entry without its cache marks, which programs move to the end of each request."""
    content: Any = entry.get("content")
    if isinstance(content, str):
        content = [{"type": "text", "text": content}]
    marks = ("cache_control", "prompt_cache_breakpoint")
    parts = [
        sorted((name, value) for name, value in part.items() if name not in marks) for part in content or ()
    ]
    return entry | {"content": parts}
