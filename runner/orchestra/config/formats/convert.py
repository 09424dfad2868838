"""Converts a manifest to AGENTS.md and back. A result is read again, and refused unless it means the same."""

import json
import re
import textwrap
from typing import Any

from orchestra.config.formats.agents_md import AgentsMd, front_matter
from orchestra.config.formats.aliases import MANIFEST_VERSION, resolve_aliases
from orchestra.config.formats.write import to_yaml
from orchestra.config.layers import as_layer, read_document
from orchestra.config.library import Library
from orchestra.config.located import Findings, Location
from orchestra.config.references import ReferenceExpander
from orchestra.config.validation import validate
from orchestra.core.errors import UsageError
from orchestra.core.files import FileTree

Data = dict[str, Any]
_ORCHESTRATION = ("topology", "supervisor", "max_routing_loops")
_MANIFEST_NAMES = {"id": "agent_id", "instruction": "system_instruction"}
_TEXT_SETTINGS = ("env", "args", "headers", "keywords", "packages", "id", "name", "model", "known_failures")


def convert(
    source: bytes, source_name: str, target: bytes | None, target_name: str, files: FileTree, *, force: bool
) -> str:
    """Return the target's new text.

    What the target already holds is kept; `force` lets the source win where they differ.
    """
    location, findings = Location(source_name), Findings()
    document = read_document(source, location, findings)
    if document.settings is None:
        remedy = "`orchestra init` writes a starter."
        raise UsageError(location.problem("This has no `orchestra:` front matter to convert.", remedy))
    validate(
        ReferenceExpander(Library(files), findings).group(as_layer(document.settings, findings)), findings
    )
    location = Location(target_name)
    existing = read_document(target, location, findings) if target else AgentsMd("")
    settings, present = _data(document, findings), _data(existing, findings)
    findings.raise_problems()
    if not force and (lost := [key for key in present if settings.get(key, present[key]) != present[key]]):
        cause = f"This already sets {', '.join(f'`{key}`' for key in lost)}, differently."
        raise UsageError(location.problem(cause, "Pass --force to replace that."))
    settings = {**present, **settings}
    if target_name.lower().endswith(".md"):
        text = _agents_md(settings, existing)
    else:
        manifest = _manifest(settings)
        is_json = target_name.lower().endswith(".json")
        text = json.dumps(manifest, indent=2, ensure_ascii=False) + "\n" if is_json else to_yaml(manifest)
    if _read_back(text, location) != settings:
        remedy = "Look there for an unclosed code fence, or a `## Agent:` heading that defines no agent."
        raise UsageError(location.problem("The team would not mean the same in this file.", remedy))
    return text.replace("\n", "\r\n") if b"\r\n" in (target or b"") else text


def _data(document: AgentsMd, findings: Findings) -> Data:
    if document.settings is None:
        return {}
    schema = {"$schema": document.settings["$schema"]} if "$schema" in document.settings else {}
    data: Data = {**schema, **_plain(resolve_aliases(document.settings, findings))}
    if data.get("manifest_version") == MANIFEST_VERSION:
        del data["manifest_version"]
    return data


def _plain(value: Any, is_text: bool = False) -> Any:
    """Return plain data, in which a text setting such as `3.10` does not become 3.1."""
    if isinstance(value, dict):
        return {key: _plain(item, is_text or key in _TEXT_SETTINGS) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item, is_text) for item in value]
    if isinstance(value, float):
        return str(value) if is_text and str(value) != repr(float(value)) else float(value)
    return value


def _read_back(text: str, location: Location) -> Data | None:
    findings = Findings()
    try:
        data = _data(read_document(text.encode(), location, findings), findings)
    except UsageError:
        return None
    return None if findings.problems else data


def _manifest(settings: Data) -> Data:
    rest = dict(settings)
    manifest = {"$schema": rest.pop("$schema")} if "$schema" in rest else {}
    manifest["manifest_version"] = rest.pop("manifest_version", MANIFEST_VERSION)
    if "goal" in rest:
        manifest["global_goal"] = rest.pop("goal")
    if orchestration := {key: rest.pop(key) for key in _ORCHESTRATION if key in rest}:
        manifest["orchestration"] = orchestration
    if agents := rest.pop("agents", None):
        rest["team"] = [_manifest_member(agent) for agent in agents]
    return manifest | rest


def _manifest_member(agent: Data) -> Data:
    keys = sorted(agent, key=lambda key: key != "id")
    return {_MANIFEST_NAMES.get(key, key): agent[key] for key in keys}


def _agents_md(settings: Data, existing: AgentsMd) -> str:
    guidance, others = existing.guidance, existing.other_front_matter
    front = front_matter(guidance + "\n") if existing.settings is None else None
    if front and front.closed and not front.above and re.match(r"\s*[\w#-].*:", front.text):
        guidance, others = front.body.strip(), front.text.removesuffix("\n").split("\n")
    sections = [_section(agent) for agent in settings.get("agents") or ()]
    if sections and all(sections):
        settings = {key: value for key, value in settings.items() if key != "agents"}
    else:
        sections = []
    ours = "orchestra:\n" + (textwrap.indent(to_yaml(settings), "  ") if settings else "")
    head = "\n".join(["---", *others, f"{ours}---"])
    return "\n\n".join(filter(None, [head, guidance, *sections])) + "\n"


def _section(agent: Data) -> str | None:
    """Return an agent as a `## Agent:` section, or None if it would not read back the same.

    The instruction is written as prose, unless Markdown would change it or let it spill into the next
    section.
    """
    rest = {key: value for key, value in agent.items() if key != "id"}
    without_instruction = {key: value for key, value in rest.items() if key != "instruction"}
    for settings, prose in ((without_instruction, str(agent.get("instruction", ""))), (rest, "")):
        text = "\n\n".join(filter(None, [f"## Agent: {agent.get('id')}", _block(settings), prose]))
        read_back = _read_back(f"---\norchestra:\n---\n{text}\n\n## Agent: next\n", Location("AGENTS.md"))
        if read_back == {"agents": [agent, {"id": "next"}]}:
            return text
    return None


def _block(settings: Data) -> str:
    text = to_yaml(settings)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}yaml\n{text}{fence}" if settings else ""
