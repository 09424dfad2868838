"""Finds a Claude Code plugin's agents and skills, and the parts that are not installed."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, field

from orchestra.config.installed_plugins import MANIFEST
from orchestra.config.located import Map, Seq
from orchestra.config.marketplace import (
    TELL_AUTHOR,
    Plugin,
    RepositoryCommit,
    read_object,
    relative_path,
    shown,
)
from orchestra.core.errors import UsageError
from orchestra.repo.export import FolderListing, is_within, list_folder

MAX_AGENTS = 500
# By the manifest's key: what the part is called, and where it is unless the manifest says otherwise.
_OTHER_PARTS = {
    "hooks": ("hooks", "hooks"),
    "mcpServers": ("MCP servers", ".mcp.json"),
    "lspServers": ("language servers", ".lsp.json"),
    "commands": ("commands", "commands"),
    "monitors": ("monitors", "monitors"),
    "workflows": ("workflow scripts", "workflows"),
    "outputStyles": ("output styles", "output-styles"),
    "themes": ("themes", "themes"),
    "settings": ("settings", "settings.json"),
    "channels": ("channels", None),
    "userConfig": ("options that ask for your values", None),
    "dependencies": ("the other plugins that it depends on", None),
    "experimental": ("experimental parts", None),
}
OTHER_PATHS = frozenset(path for _, path in _OTHER_PARTS.values() if path)


@dataclass
class PluginLayout:
    """What a plugin holds. Paths start from its folder."""

    listing: FolderListing
    manifest: Map
    agents: list[str] = field(default_factory=list)
    skills: list[str] = field(default_factory=list)
    """The path of each SKILL.md."""
    declared: list[str] = field(default_factory=list)
    """The files and folders in which agents and skills were looked for."""
    left_out: list[str] = field(default_factory=list)


def read_layout(plugin: Plugin, checkout: RepositoryCommit, folder: str) -> PluginLayout:
    """Return a plugin's layout, by Claude Code's rules. Raises `UsageError`."""
    entry = plugin.entry
    manifest = read_object(checkout.tree, posixpath.join(folder, MANIFEST)) or Map(entry.location)
    layout = PluginLayout(list_folder(checkout.tree, folder), manifest)
    files = layout.listing.files
    own = Map(entry.location) if entry.get("strict") is False else manifest
    agents = [*_paths(own, "agents"), *_paths(entry, "agents")]
    skills = [*_paths(own, "skills"), *_paths(entry, "skills")]
    if plugin.is_in_marketplace and not folder and entry.get("skills"):
        # Plugins that share the marketplace's root each list their own skills.
        skills, default_skills = list(_paths(entry, "skills")), []
    else:
        default_skills = ["skills"]
    adds_to_default = own is manifest and MANIFEST in files and manifest.get("agents") is None
    default_agents = ["agents"] if adds_to_default or not agents else []
    layout.declared = [*default_agents, *agents, *default_skills, *skills]
    every_skill = [path for path in files if is_skill_file(path)]
    found_skills = {path: _skills_at(path, every_skill) for path in (*default_skills, *skills)}
    layout.skills = sorted({path for found in found_skills.values() for path in found})
    if not layout.skills and not skills:
        layout.skills = [path for path in every_skill if "/" not in path]
    found_agents = {path: _agents_at(path, layout) for path in (*default_agents, *agents)}
    layout.agents = sorted({path for found in found_agents.values() for path in found})
    tops = {path.partition("/")[0] for path in (*files, *layout.listing.unreadable)}
    layout.left_out = [
        *(
            name
            for key, (name, path) in _OTHER_PARTS.items()
            if path in tops or entry.get(key) or manifest.get(key)
        ),
        *(f"{shown(path)}, which holds no agent" for path in agents if not found_agents[path]),
        *(f"{shown(path)}, which holds no skill" for path in skills if not found_skills[path]),
    ]
    return layout


def is_skill_file(path: str) -> bool:
    return posixpath.basename(path).lower() == "skill.md"


def _paths(definition: Map, key: str) -> Iterator[str]:
    value = definition.get(key)
    if isinstance(value, Seq):
        if len(value) > MAX_AGENTS:
            raise UsageError(
                definition.places[key].problem(f"This lists over {MAX_AGENTS} paths.", TELL_AUTHOR)
            )
        yield from map(relative_path, value, value.places)
    elif value is not None:
        yield relative_path(value, definition.places[key])


def _skills_at(path: str, every_skill: list[str]) -> list[str]:
    """Return the skill at a path, or else those in the folders directly under it."""
    itself = [file for file in every_skill if path in (file, posixpath.dirname(file))]
    return itself or [file for file in every_skill if posixpath.dirname(posixpath.dirname(file)) == path]


def _agents_at(path: str, layout: PluginLayout) -> list[str]:
    return [
        file
        for file in layout.listing.files
        if is_within(file, path)
        and file.lower().endswith(".md")
        and posixpath.basename(file).lower() not in ("readme.md", "skill.md")
    ]
