"""Reads a tool call's arguments, however they were mangled, where they have exactly one reading.

Libraries that repair JSON also guess: they close what was cut off, and drop a backslash that they do not know.
Either would run a different command from the one that the model meant.
"""

import json
import re
from typing import Any

from orchestra.core.text import encodable
from orchestra.models.adapters.wire import Json

ARGUMENT_KEYS = ("arguments", "parameters", "args", "input")
_MAX_LAYERS = 4
_FENCED = re.compile(r"```\w*+\s*+(.*)```", re.S)
_TOKEN = re.compile(
    r"""(?P<double>"(?:[^"\\]++|\\.)*+"?)|'(?P<single>(?:[^'\\]++|\\.)*+)(?P<closed>')?"""
    r"|(?P<word>\w++)(?P<colon>\s*+:)?|(?<![\[{,]),(?=\s*+[}\]])",
    re.S,
)
_PYTHON_WORDS = {"True": "true", "False": "false", "None": "null"}
# What may lie between and after values: commas, a brace too many, and the end marks of a chat template.
_FILLER = re.compile(r"(?:[\s,;}]++|</tool_call>|<\|\w++\|>)*+")
_TYPES: dict[str, tuple[type, ...]] = {
    "object": (dict,),
    "array": (list,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "null": (type(None),),
}


def _without_conflicts(pairs: list[tuple[str, Any]]) -> Json:
    found = dict(pairs)
    if len(found) < len(pairs) and any(found[key] != value for key, value in pairs):
        raise ValueError("a key has two values")
    return found


# Not strict, so that a string may hold a real line break or tab.
_DECODER = json.JSONDecoder(strict=False, object_pairs_hook=_without_conflicts)


def read_arguments(given: object) -> Json | None:
    """Return the object that `given` is or spells, or None if it has no reading or more than one."""
    value = given
    try:
        for _ in range(_MAX_LAYERS):
            if isinstance(value, str):
                value = _only(read_values(value))
            if isinstance(value, list) and len(value) == 1:
                value = value[0]
        # Python reads NaN and half a surrogate pair, which no provider would take back.
        value = json.loads(encodable(json.dumps(value, ensure_ascii=False, allow_nan=False)))
    except (ValueError, RecursionError):
        return None
    return {} if value is None else value if isinstance(value, dict) else None


def read_values(text: str) -> list[Any]:
    """Return the JSON values that make up `text`, in JSON's, Python's or JavaScript's spelling.

    Raises ValueError.
    """
    text = text.strip()
    if fenced := _FENCED.fullmatch(text):
        text = fenced[1]
    try:
        if re.match(r'\{\s*\\"', text):
            text = _DECODER.decode(f'"{text}"')
        try:
            return _values(text)
        except ValueError:
            return _values(_TOKEN.sub(_as_json, text))
    except RecursionError as error:
        raise ValueError("the nesting is too deep") from error


def fitted(arguments: Json, name: str, schema: Json) -> Json:
    """Return the arguments without a wrapper, and with text decoded where the schema allows no text."""
    properties = schema.get("properties")
    if not isinstance(properties, dict) or not properties:
        return arguments
    keys = [key for key in arguments if (key, arguments[key]) != ("name", name)]
    if len(keys) == 1 and keys[0] in ARGUMENT_KEYS and not arguments.keys() & properties.keys():
        inner = read_arguments(arguments[keys[0]])
        if inner is not None and inner.keys() <= properties.keys():
            arguments = inner
    return {key: _typed(value, properties.get(key)) for key, value in arguments.items()}


def _values(text: str) -> list[Any]:
    values, position = [], 0
    while position < len(text):
        value, position = _DECODER.raw_decode(text, position)
        values.append(value)
        filler = _FILLER.match(text, position)
        position = filler.end() if filler else position
    return values


def _only(values: list[Any]) -> Any:
    """Return the one value among repeats and empty objects.

    Some servers stream `{}` before the arguments, and some send the arguments twice.
    """
    filled = [value for value in values if value != {}]
    if any(value != filled[0] for value in filled):
        raise ValueError("there are several different values")
    return filled[0] if filled else {}


def _as_json(token: re.Match[str]) -> str:
    if token["double"]:
        return token[0]
    if token["single"] is not None:
        requoted = {"\\'": "'", '"': '\\"'}
        body = re.sub(r'\\.|"', lambda found: requoted.get(found[0], found[0]), token["single"], flags=re.S)
        return f'"{body}"' if token["closed"] else f'"{body}'
    if token["colon"]:
        return f'"{token["word"]}":'
    return _PYTHON_WORDS.get(token["word"], token["word"] or "")


def _typed(value: object, schema: object) -> object:
    allowed = _allowed_types(schema)
    if not isinstance(value, str) or not allowed or not all(name in _TYPES for name in allowed):
        return value
    try:
        [decoded] = read_values(value)
    except ValueError:
        return value
    checked = read_arguments({"value": decoded})
    fits = any(type(decoded) in _TYPES[name] for name in allowed)
    return checked["value"] if checked and fits else value


def _allowed_types(schema: object) -> list[str]:
    if not isinstance(schema, dict):
        return ["any"]
    if named := schema.get("type"):
        return [str(name) for name in named] if isinstance(named, list) else [str(named)]
    branches = schema.get("anyOf") or schema.get("oneOf")
    if not isinstance(branches, list):
        return ["any"]
    return [name for branch in branches for name in _allowed_types(branch)]
