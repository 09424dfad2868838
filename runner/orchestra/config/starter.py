"""Writes the text of a repository's first settings and team, for `orchestra init`."""

import os
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from orchestra.config.formats.agents_md import holds_settings
from orchestra.config.formats.write import to_yaml
from orchestra.config.formats.yaml_json import read_settings
from orchestra.config.layers import AGENTS_MD, CONFIGS, MANIFESTS
from orchestra.config.library import BUILT_IN
from orchestra.config.located import Findings, Location, plain
from orchestra.core.codec import to_data
from orchestra.core.environment import Environment, Service

_RECIPE = """\
# A run works out the setup and checks, and proves them. `orchestra setup --save` writes them down, or set your own:
"""
_MORE = """\
# Without these, Orchestra takes the first provider that has a key, and stops at $10.
# model: anthropic/claude-sonnet-5-5
# max_budget: 5
# `orchestra team` shows what is in force, and `orchestra team --schema` lists every setting.
"""
_TEAM = "# The first agent leads, and may delegate to the others.\n"


def settings_file(root: Path) -> str | None:
    """Return the file that already holds this repository's settings, valid or not."""
    for name in AGENTS_MD:
        if (root / name).is_file() and holds_settings((root / name).read_text("utf-8-sig", "replace")):
            return name
    return next((name for name in (*MANIFESTS, *CONFIGS) if os.path.lexists(root / name)), None)


def starter_settings(environment: Environment, services: Sequence[Service]) -> str:
    """Return the first settings as YAML. The setup and checks are only a comment, since nobody has tried them."""
    found = {"setup": list(environment.setup), "checks": list(environment.checks) or ["make test"]}
    parts = [_RECIPE, textwrap.indent(to_yaml({key: value for key, value in found.items() if value}), "# ")]
    if services:
        entries = [{key: value for key, value in to_data(service).items() if value} for service in services]
        parts.append("# From the Compose file. Remove any that the checks do not need.\n")
        parts.append(to_yaml({"services": entries}))
    return "".join([*parts, _MORE])


def starter_agents() -> list[dict[str, Any]]:
    """Return the default team with its references expanded, so that each agent can be edited in place."""

    def built_in(name: str) -> Any:
        return plain(read_settings((BUILT_IN / name).read_text("utf-8"), Location(name), Findings()))

    members = built_in("team.yaml")["agents"]
    return [
        {"id": ref, **built_in(f"agents/{ref}.yaml")} if (ref := member.get("ref")) else member
        for member in members
    ]


def starter_config(settings: str) -> str:
    """Return the text of .orchestra/config.yaml."""
    return f"{settings}{_TEAM}{to_yaml({'agents': starter_agents()})}"


def starter_agents_md(name: str, settings: str) -> str:
    """Return the text of AGENTS.md."""
    hint = (
        '# Below, each "## Agent: ID" section is an agent, and all other text is guidance for every agent.\n'
    )
    front = textwrap.indent(settings + hint + _TEAM, "  ")
    parts = [f"---\norchestra:\n{front}---\n# {name}", "Follow the style of the code around a change."]
    for agent in starter_agents():
        keys = {key: value for key, value in agent.items() if key not in ("id", "instruction")}
        parts += [f"## Agent: {agent['id']}", f"```yaml\n{to_yaml(keys)}```", agent["instruction"].strip()]
    return "\n\n".join(parts) + "\n"
