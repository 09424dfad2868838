"""Turns what a server sent into a reply. Every adapter for a model server reads through here."""

import re
import uuid
from collections.abc import Container, Mapping
from dataclasses import dataclass, field, replace

from orchestra.core.messages import Reply, Stop, ToolCall
from orchestra.core.text import encodable, one_line
from orchestra.core.tool import ToolSpec
from orchestra.models.adapters.arguments import fitted, read_arguments
from orchestra.models.adapters.markup import UnclearCall, without_reasoning, written_calls
from orchestra.models.adapters.wire import Json, fresh_id

_NAME_DECORATION = re.compile(r"^(functions|tools|default_api)[.:]|(<\|.*|:\d+|\(\))$", re.S)


@dataclass(frozen=True)
class DraftCall:
    id: str
    name: str
    arguments: object
    """An object, or its JSON."""


@dataclass(frozen=True)
class Draft:
    """A reply as it arrived, before its calls are checked."""

    reason: str
    """The provider's own word for why it stopped."""
    text: str = ""
    calls: list[DraftCall] = field(default_factory=list)
    blocks: list[Json] = field(default_factory=list)
    explanation: str = ""
    reason_is_inferred: bool = False
    """The stream came to its end without saying why, so the output limit may have been the cause."""


def read_reply(draft: Draft, stop: Stop, tools: Mapping[str, ToolSpec], used_ids: Container[str]) -> Reply:
    """Return the reply, with its calls only if it is whole and each of them has one clear reading.

    `tools` are those that were offered, by the names that the server was given.
    """
    text = without_reasoning(encodable(draft.text))
    if stop not in (Stop.DONE, Stop.TOOLS):
        return Reply(text, stop=stop, stop_detail=": ".join(filter(None, [draft.reason, draft.explanation])))
    drafted = draft.calls
    if tools and not drafted:
        try:
            text, written = written_calls(text, tools)
        except UnclearCall as error:
            return _bad_call(text, f"a tool call is written in the reply's text, and {error}")
        drafted = [DraftCall("", name, arguments) for name, arguments in written]
    if stop is Stop.TOOLS and not drafted:
        return _bad_call(text, "the reply announced a tool call but held none")
    calls: list[ToolCall] = []
    for draft_call in drafted:
        if not draft_call.name:
            return _bad_call(text, "a call has no name")
        arguments = (
            None
            if draft.reason_is_inferred and draft_call.arguments == ""
            else read_arguments(draft_call.arguments)
        )
        if arguments is None:
            return _bad_call(
                text, f"the arguments of `{one_line(draft_call.name, 80)}` are not one JSON object"
            )
        taken = draft_call.id in used_ids or any(call.id == draft_call.id for call in calls)
        call_id = draft_call.id if draft_call.id and not taken else fresh_id(uuid.uuid4().hex, used_ids)
        calls.append(_for_its_tool(ToolCall(call_id, encodable(draft_call.name), arguments), tools))
    return Reply(text, tuple(calls), Stop.TOOLS if calls else Stop.DONE)


def _bad_call(text: str, detail: str) -> Reply:
    return Reply(text, stop=Stop.BAD_CALL, stop_detail=encodable(detail))


def _for_its_tool(call: ToolCall, tools: Mapping[str, ToolSpec]) -> ToolCall:
    """Return the call with its name and arguments fitted to the tool that it means.

    A call to an unknown tool is left as it is, and the agent loop answers it with an error.
    """
    plain = _NAME_DECORATION.sub("", call.name.strip()).lower()
    meant = [call.name] if call.name in tools else [name for name in tools if name.lower() == plain]
    if len(meant) != 1:
        return call
    tool = tools[meant[0]]
    return replace(call, name=tool.name, arguments=fitted(call.arguments, meant[0], tool.parameters))
