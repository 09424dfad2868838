"""Reusable agents and workflows, found by id: the repository's first, then the built-in ones."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from orchestra.config.formats.aliases import respell_member
from orchestra.config.formats.other_tools import read_foreign_agent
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
)


@dataclass(frozen=True)
class LibraryEntry:
    id: str
    kind: Kind
    path: str
    built_in: bool = False

    @property
    def place(self) -> Location:
        return Location(f"built-in {self.id}", trusted=True) if self.built_in else Location(self.path)


class NoFiles:
    def paths(self) -> list[str]:
        return []

    def read(self, path: str) -> None:
        return None


class Library:
    def __init__(self, files: FileTree, team_provider: str | None = None) -> None:
        self._files = files
        self._team_provider = team_provider
        self._parsed: dict[LibraryEntry, tuple[Map, Findings]] = {}

    @cached_property
    def entries(self) -> list[LibraryEntry]:
        """In the order of precedence, under the ids that their files' names give."""
        paths = [path for path in self._files.paths() if path.startswith(_FOLDERS)]
        ordered = [path for folder in _FOLDERS for path in sorted(paths) if path.startswith(folder)]
        own = [entry for path in ordered if (entry := entry_at(path))]
        return own + built_in_entries()

    def candidates(self, id: str, kind: Kind | None = None) -> Iterator[LibraryEntry]:
        """A definition answers to its file's name, and to the id or name that it declares."""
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
            raise UsageError(entry.place.problem("This links to no file in the repository.", "Copy it in."))
        return decode(data, entry.place)

    def read(self, entry: LibraryEntry, findings: Findings) -> Map:
        """Whatever is wrong with a definition matters only once something uses it."""
        if entry not in self._parsed:
            self._parsed[entry] = self._parse(entry)
        settings, found = self._parsed[entry]
        findings.problems += found.problems
        findings.warnings += [each for each in found.warnings if each not in findings.warnings]
        return settings.without()

    def _declared(self, entry: LibraryEntry) -> tuple[object, ...]:
        settings = self.read(entry, Findings())
        return (settings.get("id"), settings.get("name") if entry.path.lower().endswith(".md") else None)

    def _parse(self, entry: LibraryEntry) -> tuple[Map, Findings]:
        findings, place = Findings(), entry.place
        try:
            if entry.path.lower().endswith(".md"):
                settings = read_foreign_agent(self.text(entry), place, self._team_provider, findings)
            else:
                settings = respell_member(read_settings(self.text(entry), place, findings), place, findings)
                _check_kind(entry, settings, findings)
        except UsageError as error:
            findings.problems += error.problems
            settings = Map(place)
        if settings.get("id") is None:
            settings.put("id", entry.id, place)
        return settings, findings


def entry_at(path: str) -> LibraryEntry | None:
    match = _FILE.fullmatch(path)
    if not match:
        return None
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
        findings.error(entry.place, "This file is empty.", f"Define the {entry.kind}, or delete the file.")
    elif entry.kind == "agent" and "agents" in settings:
        remedy = "Put workers under `team`, or move the file to workflows/."
        findings.error(settings.places["agents"], "An agent's file cannot list `agents`.", remedy)
    elif entry.kind == "workflow" and not {"agents", "ref"} & settings.keys():
        findings.error(entry.place, "This workflow has no `agents`.", "List at least one.")
