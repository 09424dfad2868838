"""Finds reusable agents and workflows by id: the repository's first, then the built-in ones."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from orchestra.config.formats.aliases import resolve_member_aliases
from orchestra.config.formats.other_tools import read_other_tools_agent
from orchestra.config.formats.yaml_json import read_settings
from orchestra.config.located import Findings, Location, Map, decode
from orchestra.core.errors import UsageError
from orchestra.core.files import FileTree

Kind = Literal["agent", "workflow"]
BUILT_IN = Path(__file__).parent / "builtin"
_FOLDERS = (".orchestra/", ".projects/", ".claude/", ".github/")
_FILE = re.compile(
    r"(?:\.orchestra|\.projects/[^/]+)/(?P<kind>agent|workflow)s/(?P<id>[^/]+)\.(?i:ya?ml|json)"
    r"|\.(?:claude|github)/agents/(?:.+/)?(?!README\.)(?P<foreign>[^/]+?)(?:\.agent)?\.(?i:md)"
    r"|\.orchestra/plugins/(?P<plugin>[^/]+)/agents/(?P<name>[^/]+)\.md"
)


@dataclass(frozen=True)
class LibraryEntry:
    """The file of one agent or workflow, not yet read."""

    id: str
    kind: Kind
    path: str
    built_in: bool = False
    plugin: str | None = None
    """The installed Claude Code plugin that it belongs to."""

    @property
    def location(self) -> Location:
        return Location(f"built-in {self.id}", trusted=True) if self.built_in else Location(self.path)


class NoFiles:
    """An empty file tree."""

    def paths(self) -> list[str]:
        return []

    def read(self, path: str) -> None:
        return None


class Library:
    """The agents and workflows that a repository's team can refer to."""

    def __init__(self, files: FileTree, team_provider: str | None = None) -> None:
        self._files = files
        self._team_provider = team_provider
        self._parsed: dict[LibraryEntry, tuple[Map, Findings]] = {}

    @cached_property
    def entries(self) -> list[LibraryEntry]:
        """Every entry, in order of precedence, with the id that its file's name gives."""
        paths = [path for path in self._files.paths() if path.startswith(_FOLDERS)]
        ordered = [path for folder in _FOLDERS for path in sorted(paths) if path.startswith(folder)]
        own = [entry for path in ordered if (entry := entry_at(path))]
        return own + built_in_entries()

    def candidates(self, id: str, kind: Kind | None = None) -> Iterator[LibraryEntry]:
        """Yield the entries that match an id, by their file's name or by the id or name that they declare."""
        entries = [entry for entry in self.entries if kind in (None, entry.kind)]
        own = [entry for entry in entries if not entry.built_in]
        yield from (entry for entry in own if entry.id == id)
        yield from (entry for entry in own if entry.id != id and id in self._declared(entry))
        yield from (entry for entry in entries if entry.built_in and entry.id == id)

    def ids(self, kind: Kind | None = None) -> list[str]:
        return list(dict.fromkeys(entry.id for entry in self.entries if kind in (None, entry.kind)))

    def text(self, entry: LibraryEntry) -> str:
        data = (BUILT_IN / entry.path).read_bytes() if entry.built_in else self._files.read(entry.path)
        if data is None:
            raise UsageError(
                entry.location.problem("This links to no file in the repository.", "Copy it in.")
            )
        return decode(data, entry.location)

    def read(self, entry: LibraryEntry, findings: Findings) -> Map:
        """Return an entry's settings. Its problems are reported only now, when something uses it."""
        if entry not in self._parsed:
            self._parsed[entry] = self._parse(entry)
        settings, found = self._parsed[entry]
        findings.problems += found.problems
        findings.warnings += [warning for warning in found.warnings if warning not in findings.warnings]
        return settings.without()

    def _declared(self, entry: LibraryEntry) -> tuple[object, ...]:
        if entry.plugin:
            # Its bare name would let a plugin replace the built-in agent of that name.
            return ()
        settings = self.read(entry, Findings())
        return (settings.get("id"), settings.get("name") if entry.path.lower().endswith(".md") else None)

    def _parse(self, entry: LibraryEntry) -> tuple[Map, Findings]:
        findings, location = Findings(), entry.location
        try:
            if entry.path.lower().endswith(".md"):
                settings = read_other_tools_agent(
                    self.text(entry), location, self._team_provider, findings, entry.plugin
                )
            else:
                settings = resolve_member_aliases(
                    read_settings(self.text(entry), location, findings), location, findings
                )
                _check_kind(entry, settings, findings)
        except UsageError as error:
            findings.problems += error.problems
            settings = Map(location)
        if settings.get("id") is None:
            settings.put("id", entry.id, location)
        return settings, findings


def entry_at(path: str) -> LibraryEntry | None:
    """Return the entry for a path in a repository, or None if it is not a definition's."""
    match = _FILE.fullmatch(path)
    if not match:
        return None
    if plugin := match["plugin"]:
        return LibraryEntry(f"{plugin}.{match['name']}", "agent", path, plugin=plugin)
    return LibraryEntry(
        match["id"] or match["foreign"], "workflow" if match["kind"] == "workflow" else "agent", path
    )


def built_in_entries() -> list[LibraryEntry]:
    kinds: tuple[Kind, ...] = ("agent", "workflow")
    return [
        LibraryEntry(path.stem, kind, f"{kind}s/{path.name}", built_in=True)
        for kind in kinds
        for path in sorted((BUILT_IN / f"{kind}s").glob("*.yaml"))
    ]


def _check_kind(entry: LibraryEntry, settings: Map, findings: Findings) -> None:
    if not settings:
        findings.error(entry.location, "This file is empty.", f"Define the {entry.kind}, or delete the file.")
    elif entry.kind == "agent" and "agents" in settings:
        remedy = "Put workers under `team`, or move the file to workflows/."
        findings.error(settings.places["agents"], "An agent's file cannot list `agents`.", remedy)
    elif entry.kind == "workflow" and not {"agents", "ref"} & settings.keys():
        findings.error(entry.location, "This workflow has no `agents`.", "List at least one.")
