"""JSON as providers take it, and tools in a form that all of them accept."""

import hashlib
import json
import re
from collections.abc import Container, Mapping
from typing import Any

from orchestra.core.text import encodable
from orchestra.core.tool import ToolSpec

Json = dict[str, Any]

_PORTABLE_NAME = re.compile(r"[a-zA-Z_][a-zA-Z0-9_-]{0,63}")
_COMBINATORS = ("allOf", "anyOf", "oneOf")


class Shared(list[Json]):
    """A history whose entries the SDKs' deep copies pass over: copying is slow, and they change none."""

    def __deepcopy__(self, memo: object) -> list[Json]:
        return list(self)


def encode(value: object) -> bytes:
    return encodable(json.dumps(value, ensure_ascii=False, separators=(",", ":"))).encode()


def digest(*parts: object) -> str:
    return hashlib.sha256(encode(parts)).hexdigest()


def merge(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> Json:
    """Merge objects key by key. Null removes a key."""
    merged = dict(base)
    for key, value in overrides.items():
        nested = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = merge(merged[key], value) if nested else value
    return {key: value for key, value in merged.items() if value is not None}


def fresh_id(seed: str, taken: Container[str]) -> str:
    """Return an unused call id of nine letters and digits, the one form that every known server takes."""
    candidate = digest(seed)[:9]
    while candidate in taken:
        candidate = digest(candidate)[:9]
    return candidate


def portable_name(name: str) -> str:
    if _PORTABLE_NAME.fullmatch(name):
        return name
    return f"_{re.sub(r'[^a-zA-Z0-9_-]', '_', name)[:54]}_{digest(name)[:8]}"


def portable_tool(tool: ToolSpec) -> ToolSpec:
    return ToolSpec(portable_name(tool.name), tool.description, _plain_object(tool.parameters))


def _plain_object(schema: Json) -> Json:
    """Return a schema with its root's alternatives merged into one object, since providers refuse them."""
    plain = {key: value for key, value in schema.items() if key not in ("$schema", *_COMBINATORS)}
    properties: Json = {}
    for combinator in _COMBINATORS:
        for branch in schema.get(combinator, ()):
            if isinstance(branch, dict):
                properties |= branch.get("properties", {})
    return plain | {"type": "object", "properties": properties | schema.get("properties", {})}
