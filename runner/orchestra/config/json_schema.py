"""The settings as a JSON Schema, for editors: the schema's own fields, and what only files can spell."""

from typing import Any

from orchestra.config.formats.aliases import MEMBER_SPELLINGS, TOP_LEVEL_SPELLINGS
from orchestra.config.schema import Team

_ORCHESTRATION = {"$ref": "#", "description": "A manifest's home for topology, supervisor and the like."}


def settings_schema() -> dict[str, Any]:
    schema = Team.model_json_schema()
    agent, group = schema["$defs"]["Agent"], schema["$defs"]["Group"]
    members = {"anyOf": [{"type": "string"}, {"$ref": "#/$defs/Agent"}, {"$ref": "#/$defs/Group"}]}
    for holder in (schema, group):
        holder["properties"]["agents"]["items"] = members
    agent["properties"]["team"]["anyOf"].append({"type": "array", "items": members})
    del agent["required"]
    for holder in (agent, group):
        holder["properties"]["ref"] = {"type": "string", "description": "The definition to start from."}
        _add_spellings(holder["properties"], MEMBER_SPELLINGS)
    _add_spellings(schema["properties"], TOP_LEVEL_SPELLINGS)
    schema["properties"] |= {
        "$schema": {"type": "string", "description": "For editors; Orchestra ignores it."},
        "manifest_version": {"type": "string", "description": "The manifest's format: 1.0.0."},
        "orchestration": _ORCHESTRATION,
    }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **schema,
        "title": "Orchestra settings",
    }


def _add_spellings(properties: dict[str, Any], spellings: dict[str, str]) -> None:
    properties |= {second: properties[first] for second, first in spellings.items() if first in properties}
