"""An MCP server's schemas as providers take them, and its results as text."""

import json
import re
from collections.abc import Container
from typing import Any

Json = dict[str, Any]

_NOT_AT_THE_ROOT = ("$ref", "$id", "enum", "const", "not")
_SCHEMAS_BY_NAME = ("properties", "patternProperties", "$defs", "definitions")
_SCHEMAS = ("items", "additionalProperties", "prefixItems", "anyOf", "oneOf", "allOf")


def unused(name: str, taken: Container[str]) -> str:
    candidate, number = name, 1
    while candidate in taken:
        number += 1
        candidate = f"{name}_{number}"
    return candidate


def offered_schema(schema: Json) -> tuple[Json, dict[str, str]]:
    """The schema to offer, and the server's own name for each argument that had to be renamed.

    The adapters see to a tool's name, and to alternatives at the root.
    """
    section, _, name = str(schema.get("$ref", "")).removeprefix("#/").partition("/")
    root = _mended(schema | _object(_object(schema.get(section)).get(name)))
    root = {key: value for key, value in root.items() if key not in _NOT_AT_THE_ROOT}
    properties = _object(root.get("properties"))
    offered: dict[str, str] = {}
    for own in properties:
        plain = re.sub(r"[^a-zA-Z0-9_.-]", "_", own)[:60] or "_"
        offered[own] = own if plain == own else unused(plain, {*properties, *offered.values()})
    root |= {"type": "object", "properties": {offered[own]: each for own, each in properties.items()}}
    if "required" in root:
        root["required"] = [
            offered[own] for own in root["required"] if isinstance(own, str) and own in offered
        ]
    return root, {plain: own for own, plain in offered.items() if plain != own}


def result_text(result: Json) -> str:
    """`result` is a call's result, spelt as on the wire."""
    blocks = result.get("content", ())
    texts = [_block_text(block) for block in blocks]
    if "structuredContent" in result and not any(block["type"] == "text" for block in blocks):
        texts.append(json.dumps(result["structuredContent"], ensure_ascii=False))
    return "\n".join(texts)


def _block_text(block: Json) -> str:
    body = block.get("resource", block)
    if "text" in body:
        return str(body["text"])
    about = [body.get("name"), body.get("uri"), body.get("mimeType")]
    if encoded := body.get("data") or body.get("blob"):
        about.append(f"{len(encoded.rstrip('=')) * 3 // 4:,} bytes that cannot be shown")
    return f"[{block['type']}: {', '.join(filter(None, about))}]"


def _object(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def _mended(schema: Any) -> Any:
    """OpenAI and Gemini refuse an array without `items`, and Anthropic the `required: true` of old drafts."""
    if isinstance(schema, list):
        return [_mended(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    mended = {key: value for key, value in schema.items() if key != "required" or isinstance(value, list)}
    for key in _SCHEMAS_BY_NAME:
        if key in mended:
            mended[key] = {name: _mended(each) for name, each in _object(mended[key]).items()}
    mended |= {key: _mended(mended[key]) for key in _SCHEMAS if key in mended}
    kinds = mended.get("type")
    if "array" in (kinds if isinstance(kinds, list) else [kinds]):
        mended.setdefault("items", {})
    return mended
