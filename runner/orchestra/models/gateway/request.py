"""A program's request once it has passed the gateway's checks, and what it says in the runner's own terms."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

from orchestra.core.messages import Message, Reply, ToolResult
from orchestra.core.tool import ToolSpec
from orchestra.models.adapters.wire import Json, digest
from orchestra.models.gateway.api import ModelApi
from orchestra.models.gateway.body import as_objects, parse, redacted, require, require_among

MAX_ENTRIES = 50_000
MAX_FILES = 600
# Room for long reasoning, for a program that sets no limit. Some stop at the first reply that is cut off.
DEFAULT_OUTPUT = 32_000


@dataclass(frozen=True)
class CheckedRequest:
    """A request that the gateway may forward. It holds no secret."""

    api: ModelApi
    body: Json = field(repr=False)
    headers: Mapping[str, str]
    output: int
    """The most output tokens that the program wants."""
    system: str
    tools: tuple[ToolSpec, ...]
    messages: tuple[Message, ...]
    places: Mapping[str, int]
    """For each turn of the user's, in order, a name and the index of its last entry."""

    def with_texts(self, added: Iterable[tuple[str, str]]) -> Json:
        """Return the body with each text at the end of the turn that its place names."""
        texts: dict[int, list[str]] = {}
        for place, text in added:
            if place in self.places and text.strip():
                texts.setdefault(self.places[place], []).append(text)
        entries = list(self.body[self.api.history_field])
        for index in sorted(texts, reverse=True):
            entries[index : index + 1] = self.api.with_text(entries[index], "\n\n".join(texts[index]))
        return self.body | {self.api.history_field: entries}


def check_request(
    api: ModelApi,
    data: bytes,
    headers: Mapping[str, str],
    models: Collection[str],
    redact: Callable[[str], str],
) -> CheckedRequest:
    """Parse, redact and check a request for one of `models`, or raise `Refused`."""
    body = {name: value for name, value in redacted(parse(data), redact).items() if value is not None}
    require_among(body.get("model"), models, "The model")
    parts = api.check_settings(body)
    entries = as_objects(body.get(api.history_field))
    require(0 < len(entries) <= MAX_ENTRIES, f"A request must have 1 to {MAX_ENTRIES:,} messages.")
    parts += [part for entry in entries for part in api.check_entry(entry)]
    files = sum(part.kind in ("picture", "document") for part in parts)
    require(files <= MAX_FILES, f"The request has over {MAX_FILES} pictures and documents.")
    said = [(index, message) for index, entry in enumerate(entries) for message in api.messages(entry)]
    messages, places = _turns(said)
    output = api.output_limit(body) or DEFAULT_OUTPUT
    tools = tuple(api.tools(body))
    return CheckedRequest(api, body, api.headers(headers), output, api.system(body), tools, messages, places)


def one_reply(pieces: Iterable[Message]) -> Reply:
    """Join the pieces in which an API gives one turn of a model."""
    replies = [piece for piece in pieces if isinstance(piece, Reply)]
    text = "\n\n".join(reply.text for reply in replies if reply.text)
    return Reply(text, tuple(call for reply in replies for call in reply.calls))


def _turns(said: Sequence[tuple[int, Message]]) -> tuple[tuple[Message, ...], dict[str, int]]:
    messages: list[Message] = []
    places: dict[str, int] = {}
    names: dict[str, str] = {}
    for is_reply, group in groupby(said, lambda pair: isinstance(pair[1], Reply)):
        indexes, turn = zip(*group, strict=True)
        if is_reply:
            reply = one_reply(turn)
            names |= {call.id: call.name for call in reply.calls}
            messages.append(reply)
            continue
        messages += [
            replace(each, name=names.get(each.call_id, "")) if isinstance(each, ToolResult) else each
            for each in turn
        ]
        # The count alone would also fit the different history that follows a compaction.
        results = sorted(each.call_id for each in turn if isinstance(each, ToolResult))
        places[f"{len(places)}-{digest(results or [each.text for each in turn])[:12]}"] = indexes[-1]
    return tuple(messages), places
