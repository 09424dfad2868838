"""Translates the manifest's names for settings, and other aliases, into the schema's names."""

import re
from typing import Any

from orchestra.config.formats.yaml_json import put_once
from orchestra.config.located import Findings, Location, Map, Seq

MANIFEST_VERSION = "1.0.0"
_EVERYWHERE = {"type": "topology", "description": "role"}
TOP_LEVEL_SPELLINGS = {**_EVERYWHERE, "global_goal": "goal", "team": "agents"}
MEMBER_ALIASES = {**_EVERYWHERE, "agent_id": "id", "system_instruction": "instruction"}


def resolve_aliases(settings: Map, findings: Findings) -> Map:
    """Return a whole file's settings under the schema's names. `manifest_version` is checked and kept."""
    flat = settings.without("$schema", "orchestration")
    if isinstance(nested := settings.get("orchestration"), Map):
        for key, value in nested.items():
            put_once(flat, key, value, nested.places[key], findings)
    elif nested is not None:
        location = settings.places["orchestration"]
        findings.error(location, "`orchestration` must hold settings.", "Put `topology` and the like in it.")
    version = flat.get("manifest_version")
    if version is not None and not re.fullmatch(r"1(\.\d+)*", str(version)):
        cause = f"This Orchestra cannot read manifest version {version}."
        findings.error(flat.places["manifest_version"], cause, f'Write "{MANIFEST_VERSION}", or upgrade.')
    return _renamed(flat, TOP_LEVEL_SPELLINGS, findings)


def resolve_member_aliases(member: Any, location: Location, findings: Findings) -> Any:
    """Return an agent or group under the schema's names. A bare id becomes a `ref`."""
    if isinstance(member, str):
        reference = Map(location)
        reference.put("ref", member, location)
        return reference
    return (
        _renamed(member.without("$schema"), MEMBER_ALIASES, findings) if isinstance(member, Map) else member
    )


def _renamed(settings: Map, names: dict[str, str], findings: Findings) -> Map:
    result = Map(settings.location)
    for key, value in settings.items():
        name, location = names.get(key, key), settings.places[key]
        if name == "agents" and isinstance(value, Seq):
            value = _members(value, findings)
        elif name == "team" and isinstance(value, Seq):
            members, value = _members(value, findings), Map(location)
            value.put("agents", members, location)
        elif name == "team" and isinstance(value, Map):
            value = _renamed(value, _EVERYWHERE, findings)
        put_once(result, name, value, location, findings)
    return result


def _members(members: Seq, findings: Findings) -> Seq:
    result = Seq()
    for member, location in zip(members, members.places, strict=True):
        result.put(resolve_member_aliases(member, location, findings), location)
    return result
