"""A conversation in one provider's format, legal whoever wrote it. Each message is translated once."""

import base64
import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from orchestra.core.media import Media, ReadMedia
from orchestra.core.messages import Message, Reply, Stop, ToolCall, ToolResult, UserMessage
from orchestra.core.model import Request
from orchestra.models.adapters.wire import Json, Shared, encode, fresh_id, portable_name, portable_tool

CONTINUE = "Continue."
NO_REPLY = "(no reply)"
NO_OUTPUT = "(no output)"
ACKNOWLEDGED = "I have the results."
NOT_RUN = "This call was not run."
_PORTABLE_ID = re.compile(r"[a-zA-Z0-9_-]{1,40}")
_STRICT_ID = re.compile(r"[a-zA-Z0-9]{9}")


Part = str | Media


def in_base64(media: Media, read: ReadMedia) -> str:
    return base64.b64encode(read(media)).decode()


def data_url(media: Media, read: ReadMedia) -> str:
    return f"data:{media.media_type};base64,{in_base64(media, read)}"


def captioned(files: Sequence[Media], source: str = "") -> list[Part]:
    """Return each file after its name, so that the model can tell them apart. `source` is a tool's name."""
    origin = source and f", from the result of {source}"
    return [part for media in files for part in (f"[{media.name}{origin}]", media)]


class Dialect(Protocol):
    """How one API spells the two sides of a conversation."""

    @property
    def api(self) -> str: ...

    @property
    def binds_history(self) -> bool:
        """Whether a signature is void once anything before it changes."""

    @property
    def results_hold_media(self) -> bool:
        """Whether a tool's result can hold pictures. Otherwise they follow the results, among the parts."""

    def user(
        self, results: Sequence[ToolResult], parts: Sequence[Part], after: Sequence[Json], read: ReadMedia
    ) -> list[Json]:
        """Return a user turn: one result for each call of the entries `after`, in their order, and then the
        parts.
        """

    def rebuilt(self, text: str, calls: Sequence[ToolCall]) -> list[Json]:
        """Return the entries for a reply by another model, or for one that has lost its blocks."""

    def replayed(self, blocks: Sequence[Json], calls: Sequence[ToolCall]) -> list[Json]:
        """Return the model's own blocks, with the ids of `calls`."""


@dataclass(frozen=True)
class EncodedMessages:
    """What one request sends."""

    entries: Shared
    encoded: list[bytes]
    digest: str


class Transcript:
    """One conversation, translated for one API and extended as it grows."""

    def __init__(self, dialect: Dialect, author: str, request: Request, *, strict: bool = False) -> None:
        """Start a transcript.

        `strict` keeps Mistral's rules: no user turn just after a result, and ids of nine characters.
        """
        self.strict = strict
        self._dialect = dialect
        self._author = author
        self._system = request.system
        self._specs = list(request.tools)
        self.tools = [portable_tool(tool) for tool in request.tools]
        self.offered = {portable_name(tool.name): tool for tool in request.tools}
        self.call_ids: set[str] = set()
        self._messages: list[Message] = []
        self._entries: list[Json] = []
        self._encoded: list[bytes] = []
        self._hash = hashlib.sha256(_canonical([request.system, [vars(tool) for tool in self.tools]]))
        # What follows the last reply stays open, since more may be merged into it.
        self._open: list[UserMessage | ToolResult] = []
        self._last_reply: list[Json] = []
        self._awaited: list[tuple[str, ToolCall]] = []
        self._paused = False

    def leads_to(self, request: Request) -> bool:
        known = list(request.messages[: len(self._messages)])
        return (self._system, self._specs, self._messages) == (request.system, list(request.tools), known)

    def extend(self, request: Request) -> EncodedMessages:
        messages = request.messages
        for message in messages[len(self._messages) :]:
            if isinstance(message, Reply):
                self._settle(self._user_turn(request.read))
                self._open = []
                self._last_reply = self._settle(self._reply(message))
            else:
                self._open.append(message)
            self._messages.append(message)
        encoded = [encode(entry) for entry in self._user_turn(request.read)]
        tail = [json.loads(entry) for entry in encoded]
        whole = self._hash.copy()
        whole.update(b"".join(map(_canonical, tail)))
        return EncodedMessages(Shared(self._entries + tail), self._encoded + encoded, whole.hexdigest())

    def _settle(self, entries: list[Json]) -> list[Json]:
        for entry in entries:
            self._encoded.append(encode(entry))
            self._entries.append(json.loads(self._encoded[-1]))
            self._hash.update(_canonical(self._entries[-1]))
        return entries

    def _user_turn(self, read: ReadMedia) -> list[Json]:
        rest = list(self._open)
        results = [_take_result(rest, given_id, call) for given_id, call in self._awaited]
        moved = () if self._dialect.results_hold_media else results
        parts = [part for result in moved for part in captioned(result.media, result.name)]
        parts += [part for message in rest for part in _as_parts(message)]
        if not results and not parts:
            if self._paused:
                return []
            parts = [CONTINUE]
        if self.strict and results and parts:
            between = self._dialect.rebuilt(ACKNOWLEDGED, ())
            answers = self._dialect.user(results, (), self._last_reply, read)
            return [*answers, *between, *self._dialect.user((), parts, between, read)]
        return self._dialect.user(results, parts, self._last_reply, read)

    def _reply(self, reply: Reply) -> list[Json]:
        own = self._is_own(reply)
        self._paused = own and reply.stop is Stop.PAUSED
        text = reply.text if reply.text.strip() else ""
        if reply.calls and not self.tools:
            # Calls are only legal beside the tools' definitions.
            self._awaited = []
            told = (f"[Called {call.name} with {encode(call.arguments).decode()}]" for call in reply.calls)
            return self._dialect.rebuilt("\n".join([text, *told]).strip(), ())
        self._awaited = [(call.id, self._portable(call, own)) for call in reply.calls]
        calls = [call for _, call in self._awaited]
        if own:
            return self._dialect.replayed(reply.raw["blocks"], calls)
        return self._dialect.rebuilt(text or ("" if calls else NO_REPLY), calls)

    def _is_own(self, reply: Reply) -> bool:
        raw = reply.raw
        if (reply.model, raw.get("api"), raw.get("calls")) != (
            self._author,
            self._dialect.api,
            len(reply.calls),
        ):
            return False
        return not self._dialect.binds_history or raw.get("prefix") == self._hash.hexdigest()

    def _portable(self, call: ToolCall, own: bool) -> ToolCall:
        legal = _STRICT_ID.fullmatch(call.id) if self.strict else own or _PORTABLE_ID.fullmatch(call.id)
        usable = legal and call.id not in self.call_ids
        call_id = call.id if usable else fresh_id(f"{len(self._messages)} {call.id}", self.call_ids)
        self.call_ids.add(call_id)
        return replace(call, id=call_id, name=portable_name(call.name))


def _canonical(value: object) -> bytes:
    return json.dumps(value, sort_keys=True).encode()


def _take_result(messages: list[UserMessage | ToolResult], given_id: str, call: ToolCall) -> ToolResult:
    for position, message in enumerate(messages):
        if isinstance(message, ToolResult) and message.call_id == given_id:
            del messages[position]
            text = message.text if message.text.strip() else NO_OUTPUT
            return ToolResult(call.id, call.name, text, message.is_error, message.media)
    return ToolResult(call.id, call.name, NOT_RUN, is_error=True)


def _as_parts(message: UserMessage | ToolResult) -> list[Part]:
    text = _as_text(message)
    return [*([text] if text.strip() else []), *captioned(message.media)]


def _as_text(message: UserMessage | ToolResult) -> str:
    if isinstance(message, UserMessage):
        return message.text
    return f"[{'Error from' if message.is_error else 'Result of'} {message.name}]\n{message.text}"
