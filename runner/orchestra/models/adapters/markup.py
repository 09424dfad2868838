"""Finds the reasoning and the tool calls that a server left in a reply's text.

A model writes both in the markup of its chat template. A server with no parser for that markup passes it on.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass
from json import JSONDecodeError

from orchestra.models.adapters.arguments import ARGUMENT_KEYS, read_values

_TAGS = "think|thinking|thought|reasoning|seed:think"
_REASONING = re.compile(rf"\s*+(?:<({_TAGS})>.*?(?:</\1>|\Z)|\[THINK\].*?(?:\[/THINK\]|\Z))\s*+", re.S)
_LATER_REASONING = re.compile(r"^<think>", re.M)
# Some templates open the tag themselves. A mention of the closing tag follows a space or a quote.
_LONE_END = re.compile(r"""(?<![ \t"'])</think>""")
_CODE = re.compile(r"^[ \t]*+(`{3,}+|~{3,}+).*?(?:^[ \t]*+\1|\Z)|`[^`\n]++`", re.S | re.M)
_CODE_SPAN = re.compile(r"(?<!`)`[^`\n]++`")

_WRAPPER = r"(?:\w++:)?(?:tool_calls?|function_calls?|tools)"
_CALL_START = re.compile(
    rf"<{_WRAPPER}>\s*+(?=[{{\[]|```|<function=|<invoke |[\w.-]++\s*+(?:<arg_key>|</tool_call>))"
    r'|<function=[\w.-]++>|<invoke name="|\[TOOL_CALLS\](?=\s*+\[|[\w.-]++(?:\[ARGS\]|\{))'
    r"|<\|python_tag\|>(?=\s*+\{)"
)
# DeepSeek's, Kimi's and gpt-oss's marks, which are recognised but not read.
_OTHER_CALL = re.compile(
    r"<[|\uff5c]tool[_\u2581]calls?[_\u2581](section_)?begin[|\uff5c]>|\bto=functions\.\w"
)
_BETWEEN_CALLS = re.compile(rf"(?:\s++|</?{_WRAPPER}>|\[TOOL_CALLS\]|<\|\w++\|>)*+")
_NEXT_CALL = re.compile(rf"</?{_WRAPPER}>|\[TOOL_CALLS\]|<\|\w++\|>|</function>|\Z")
_JSON_STRING = r'"(?:[^"\\]++|\\.)*+"?'
_END_OF_JSON = re.compile(rf"{_JSON_STRING}|(?P<end>{_NEXT_CALL.pattern})", re.S)


@dataclass(frozen=True)
class _Form:
    """One way to write a call as a name, then each argument in tags."""

    opening: re.Pattern[str]
    argument: re.Pattern[str]
    closing: re.Pattern[str]


_FORMS = [
    _Form(*(re.compile(pattern, re.S) for pattern in patterns))
    for patterns in (
        (r"<function=([\w.-]++)>", r"\s*+<parameter=([^>\s]++)>\n?(.*?)\n?</parameter>", r"\s*+</function>"),
        (
            r'<invoke name="([\w.-]++)">',
            r'\s*+<parameter name="([^"]++)">(.*?)</parameter>',
            r"\s*+</invoke>",
        ),
        (
            r"([\w.-]++)(?=\s*+(?:<arg_key>|</tool_call>))",
            r"\s*+<arg_key>([^<]++)</arg_key>\s*+<arg_value>(.*?)</arg_value>",
            r"\s*+</tool_call>",
        ),
    )
]
_NAME_BEFORE_JSON = re.compile(r"(?:<function=([\w.-]++)>\s*+|([\w.-]++)(?:\[ARGS\])?)(?=\{)")
_ARGUMENT_TAG = re.compile(r"<parameter[= ]|<arg_key>")

WrittenCall = tuple[str, object]
"""A tool's name and its arguments."""


class UnclearCall(ValueError):
    """The text seems to hold a tool call, but not one that is safe to run."""


def without_reasoning(text: str) -> str:
    position = 0
    while block := _REASONING.match(text, position):
        position = block.end()
    text = text[position:]
    if "</think>" not in text or text.lstrip().startswith(("{", "[")):
        return text
    # Within a call, the tags belong to its arguments.
    prose = _without_code(text)
    call = _CALL_START.search(prose)
    prose = prose[: call.start()] if call else prose
    if opening := _LATER_REASONING.search(prose):
        end = text.find("</think>", opening.end())
        return (
            text if end < 0 else (text[: opening.start()] + text[end + len("</think>") :].lstrip()).rstrip()
        )
    closing = _LONE_END.search(prose)
    return text[closing.end() :].lstrip() if closing and "<think>" not in prose[: closing.start()] else text


def written_calls(text: str, tools: Collection[str]) -> tuple[str, list[WrittenCall]]:
    """Return the text before its calls, and the calls. Raises `UnclearCall`.

    Calls count only where they end the reply: in a template's markup, or as JSON that is the whole reply.
    """
    if calls := _bare_calls(text, tools):
        return "", calls
    prose = _without_code(text)
    if (start := _CALL_START.search(prose)) and not _is_json(text):
        try:
            return text[: start.start()].rstrip(), _marked_calls(text, start.start())
        except ValueError as error:
            cause = "its JSON is broken" if isinstance(error, JSONDecodeError) else str(error)
            raise UnclearCall(cause) from error
    if not _is_json(text) and (_OTHER_CALL.search(prose) or _shows_call(text, tools)):
        raise UnclearCall("it may be only an example")
    return text, []


def _without_code(text: str) -> str:
    """Return the text with its code spans and fences blanked, so that positions stay the same."""
    return _CODE.sub(lambda code: " " * len(code[0]), text)


def _is_json(text: str) -> bool:
    try:
        return text.lstrip().startswith(("{", "[", "```json")) and bool(read_values(text))
    except ValueError:
        return False


def _bare_calls(text: str, tools: Collection[str]) -> list[WrittenCall]:
    try:
        calls = _json_calls(text) if text.lstrip().startswith(("{", "[", "```")) else []
    except ValueError:
        return []
    return calls if all(name in tools for name, _ in calls) else []


def _shows_call(text: str, tools: Collection[str]) -> bool:
    """Return whether the text holds a call to one of `tools` that is quoted, broken, or among other words."""
    names, keys = "|".join(map(re.escape, tools)), "|".join(ARGUMENT_KEYS)
    as_json = rf"""\{{\s*+["'](?:name|tool)["']\s*+:\s*+["'](?:{names})["']\s*+,\s*+["'](?:{keys})["']"""
    as_tags = rf'^[ \t]*+<(?:function=|invoke name=")(?:{names})[">]'
    as_python = rf"\A\s*+\[?(?:{names})\(\w++=|^\[Called (?:{names}) with \{{"
    return bool(re.search(f"{as_json}|{as_tags}|{as_python}", _CODE_SPAN.sub("", text), re.M))


def _marked_calls(text: str, position: int) -> list[WrittenCall]:
    calls: list[WrittenCall] = []
    while (between := _BETWEEN_CALLS.match(text, position)) and (position := between.end()) < len(text):
        named = _NAME_BEFORE_JSON.match(text, position)
        if named or text.startswith(("{", "[", "```"), position):
            start = named.end() if named else position
            end = next(found for found in _END_OF_JSON.finditer(text, start) if found["end"] is not None)
            body = text[start : end.start()]
            calls += [(named[1] or named[2], body)] if named else _json_calls(body)
            position = end.end()
        else:
            call, position = _tagged_call(text, position)
            calls.append(call)
    if not calls:
        raise ValueError("it names no tool")
    return calls


def _tagged_call(text: str, position: int) -> tuple[WrittenCall, int]:
    for form in _FORMS:
        if not (opening := form.opening.match(text, position)):
            continue
        arguments: dict[str, str] = {}
        position = opening.end()
        while argument := form.argument.match(text, position):
            if argument[1] in arguments or _ARGUMENT_TAG.search(argument[2]):
                raise ValueError("its arguments cannot be told apart")
            arguments[argument[1]], position = argument[2], argument.end()
        if closing := form.closing.match(text, position):
            return (opening[1], arguments), closing.end()
        raise ValueError("it is not closed")
    raise ValueError("other text follows it")


def _json_calls(text: str) -> list[WrittenCall]:
    calls: list[WrittenCall] = []
    for value in read_values(text):
        listed = value.get("tool_calls", value) if isinstance(value, dict) and len(value) == 1 else value
        calls += map(_json_call, listed if isinstance(listed, list) else [listed])
    return calls


def _json_call(value: object) -> WrittenCall:
    if isinstance(value, dict) and isinstance(value.get("function"), dict):
        value = value["function"]
    if isinstance(value, dict):
        fields = {key: item for key, item in value.items() if key not in ("id", "type")}
        name = fields.pop("name" if "name" in fields else "tool", None)
        if isinstance(name, str) and len(fields) == 1 and fields.keys() <= set(ARGUMENT_KEYS):
            return name, fields.popitem()[1]
    raise ValueError("it is not a name with arguments")
