"""Converts an MCP server's schemas into ones that providers accept, and its results into text and pictures."""

import base64
import json
import re
from collections.abc import Container
from contextlib import suppress
from typing import Any

from orchestra.core.media import Attachment
from orchestra.core.pdf import is_pdf
from orchestra.core.pictures import picture_format
from orchestra.core.tool import ToolOutput

Json = dict[str, Any]

_NOT_AT_THE_ROOT = ("$ref", "$id", "enum", "const", "not")
_SCHEMAS_BY_NAME = ("properties", "patternProperties", "$defs", "definitions")
_SCHEMAS = ("items", "additionalProperties", "prefixItems", "anyOf", "oneOf", "allOf")


def unused(name: str, taken: Container[str]) -> str:
    """Return `name`, with a number added if it is taken."""
    candidate, number = name, 1
    while candidate in taken:
        number += 1
        candidate = f"{name}_{number}"
    return candidate


def offered_schema(schema: Json) -> tuple[Json, dict[str, str]]:
    """Return the schema to offer a model, and the server's own name for each renamed argument.

    The provider adapters deal with the tool's name, and with alternatives at the root.
    """
    section, _, name = str(schema.get("$ref", "")).removeprefix("#/").partition("/")
    root = _repaired(schema | _object(_object(schema.get(section)).get(name)))
    root = {key: value for key, value in root.items() if key not in _NOT_AT_THE_ROOT}
    properties = _object(root.get("properties"))
    offered: dict[str, str] = {}
    for own in properties:
        plain = re.sub(r"[^a-zA-Z0-9_.-]", "_", own)[:60] or "_"
        offered[own] = own if plain == own else unused(plain, {*properties, *offered.values()})
    root |= {"type": "object", "properties": {offered[own]: child for own, child in properties.items()}}
    if "required" in root:
        root["required"] = [
            offered[own] for own in root["required"] if isinstance(own, str) and own in offered
        ]
    return root, {plain: own for own, plain in offered.items() if plain != own}


def result_output(result: Json) -> ToolOutput:
    """Return a call's result, given as the protocol's JSON, as text and files for a model."""
    blocks = result.get("content", ())
    texts: list[str] = []
    files: list[Attachment] = []
    for block in blocks:
        # Providers take no pictures in a failed call's result.
        if not result.get("isError") and (file := _block_file(block, len(files) + 1)):
            files.append(file)
            texts.append(f"[{block['type']}: {file.name}]")
        else:
            texts.append(_block_text(block))
    if "structuredContent" in result and not any(block["type"] == "text" for block in blocks):
        texts.append(json.dumps(result["structuredContent"], ensure_ascii=False))
    return ToolOutput("\n".join(texts), files=tuple(files))


def _block_file(block: Json, number: int) -> Attachment | None:
    """Return the block's picture or PDF, going by the content, since servers mislabel types."""
    body = block.get("resource", block)
    with suppress(ValueError):
        data = base64.b64decode(body.get("data") or body.get("blob") or "")
        if picture_format(data) or is_pdf(data):
            return Attachment(str(body.get("uri") or f"picture {number}")[:200], data)
    return None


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


def _repaired(schema: Any) -> Any:
    """Repair what providers refuse in a schema.

    OpenAI and Gemini refuse an array without `items`, and Anthropic the `required: true` of old drafts.
    """
    if isinstance(schema, list):
        return [_repaired(child) for child in schema]
    if not isinstance(schema, dict):
        return schema
    repaired = {key: value for key, value in schema.items() if key != "required" or isinstance(value, list)}
    for key in _SCHEMAS_BY_NAME:
        if key in repaired:
            repaired[key] = {name: _repaired(child) for name, child in _object(repaired[key]).items()}
    repaired |= {key: _repaired(repaired[key]) for key in _SCHEMAS if key in repaired}
    kinds = repaired.get("type")
    if "array" in (kinds if isinstance(kinds, list) else [kinds]):
        repaired.setdefault("items", {})
    return repaired
