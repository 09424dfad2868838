"""Builds the JSON Schema of the settings, for editors."""

from typing import Any

from orchestra.config.formats.aliases import MEMBER_ALIASES, TOP_LEVEL_SPELLINGS
from orchestra.config.schema import Team

_ORCHESTRATION = {"$ref": "#", "description": "Where a manifest keeps topology, supervisor and the like."}


def settings_schema() -> dict[str, Any]:
    """Return the schema of `Team`, with the aliases and short forms that only files can use."""
    schema = Team.model_json_schema()
    agent, group = schema["$defs"]["Agent"], schema["$defs"]["Group"]
    members = {"anyOf": [{"type": "string"}, {"$ref": "#/$defs/Agent"}, {"$ref": "#/$defs/Group"}]}
    for holder in (schema, group):
        holder["properties"]["agents"]["items"] = members
    agent["properties"]["team"]["anyOf"].append({"type": "array", "items": members})
    del agent["required"]
    for holder in (agent, group):
        holder["properties"]["ref"] = {"type": "string", "description": "The definition to start from."}
        _add_aliases(holder["properties"], MEMBER_ALIASES)
    _add_aliases(schema["properties"], TOP_LEVEL_SPELLINGS)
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


def _add_aliases(properties: dict[str, Any], aliases: dict[str, str]) -> None:
    properties |= {alias: properties[name] for alias, name in aliases.items() if name in properties}
