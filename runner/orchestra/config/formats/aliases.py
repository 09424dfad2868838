"""The manifest's names for settings, and other second spellings, turned into the schema's."""

import re
from typing import Any

from orchestra.config.formats.yaml_json import put_once
from orchestra.config.located import Findings, Location, Map, Seq

MANIFEST_VERSION = "1.0.0"
_EVERYWHERE = {"type": "topology", "description": "role"}
TOP_LEVEL_SPELLINGS = {**_EVERYWHERE, "global_goal": "goal", "team": "agents"}
MEMBER_SPELLINGS = {**_EVERYWHERE, "agent_id": "id", "system_instruction": "instruction"}


def respell(settings: Map, findings: Findings) -> Map:
    """A whole file's settings. `manifest_version` is checked and kept."""
    flat = settings.without("$schema", "orchestration")
    if isinstance(nested := settings.get("orchestration"), Map):
        for key, value in nested.items():
            put_once(flat, key, value, nested.places[key], findings)
    elif nested is not None:
        place = settings.places["orchestration"]
        findings.error(place, "`orchestration` must hold settings.", "Put `topology` and the like in it.")
    version = flat.get("manifest_version")
    if version is not None and not re.fullmatch(r"1(\.\d+)*", str(version)):
        cause = f"This Orchestra cannot read manifest version {version}."
        findings.error(flat.places["manifest_version"], cause, f'Write "{MANIFEST_VERSION}", or upgrade.')
    return _renamed(flat, TOP_LEVEL_SPELLINGS, findings)


def respell_member(member: Any, place: Location, findings: Findings) -> Any:
    """A bare id is a reference."""
    if isinstance(member, str):
        reference = Map(place)
        reference.put("ref", member, place)
        return reference
    return (
        _renamed(member.without("$schema"), MEMBER_SPELLINGS, findings) if isinstance(member, Map) else member
    )


def _renamed(settings: Map, names: dict[str, str], findings: Findings) -> Map:
    result = Map(settings.place)
    for key, value in settings.items():
        name, place = names.get(key, key), settings.places[key]
        if name == "agents" and isinstance(value, Seq):
            value = _members(value, findings)
        elif name == "team" and isinstance(value, Seq):
            members, value = _members(value, findings), Map(place)
            value.put("agents", members, place)
        elif name == "team" and isinstance(value, Map):
            value = _renamed(value, _EVERYWHERE, findings)
        put_once(result, name, value, place, findings)
    return result


def _members(members: Seq, findings: Findings) -> Seq:
    result = Seq()
    for member, place in zip(members, members.places, strict=True):
        result.put(respell_member(member, place, findings), place)
    return result
