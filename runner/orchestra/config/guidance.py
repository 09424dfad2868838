"""Collects the guidance for agents from AGENTS.md files or, in their absence, other tools' instruction files."""

import posixpath
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property

from orchestra.config.formats.agents_md import read_agents_md
from orchestra.config.formats.instruction_files import (
    PLAIN_FILES,
    RULE_FILE,
    Instructions,
    gemini_names,
    read_rule,
)
from orchestra.config.imports import ImportExpander
from orchestra.config.layers import AGENTS_MD
from orchestra.config.located import MAX_FILE_BYTES, Findings, Location
from orchestra.core.errors import UsageError
from orchestra.core.files import FileTree

MAX_GUIDANCE = 64_000
MAX_RULE_FILES = 200
_OVERRIDE = "AGENTS.override.md"


class Guidance:
    """A repository's guidance. Each folder is read when it is first asked about."""

    def __init__(self, files: FileTree, findings: Findings | None = None) -> None:
        self._files = files
        self._findings = findings or Findings()
        self._folders: dict[str, list[Instructions]] = {}

    def at_start(self, beside_settings: Mapping[str, str]) -> str:
        """Return the guidance that every agent starts with.

        `beside_settings` is the prose in the settings' files, by file name.
        """
        importer = ImportExpander(self._text, MAX_GUIDANCE, self._findings)
        sources = {
            instructions.path: instructions.text for instructions in self.of_folder("") if instructions.always
        }
        sources |= {file: text for file, text in beside_settings.items() if text and file not in AGENTS_MD}
        texts: dict[str, str] = {}
        for file, text in sources.items():
            # One tool's file is often a copy of another's, a link to it, or an import of it.
            if text not in texts and file not in importer.seen:
                texts[text] = importer.expand(text, file)
        return self._fit("\n\n".join(filter(None, texts.values())), ", ".join(sources))

    def for_path(self, path: str) -> list[tuple[str, str]]:
        """Return the name and text of each further file that applies to `path`, outermost first."""
        parts = posixpath.normpath(path).split("/")
        if parts[0] in ("", ".", ".."):
            return []
        found: dict[str, str] = {}
        for depth in range(len(parts) + 1):
            for instructions in self.of_folder("".join(f"{part}/" for part in parts[:depth])):
                if (depth or not instructions.always) and instructions.applies_to("/".join(parts[depth:])):
                    found.setdefault(instructions.text, instructions.path)
        importer = ImportExpander(self._text, MAX_GUIDANCE, self._findings)
        return [(file, self._fit(importer.expand(text, file), file)) for text, file in found.items()]

    def of_folder(self, folder: str) -> list[Instructions]:
        """Return the instruction files of one folder, which is empty for the root or else ends in a slash."""
        if folder not in self._folders:
            self._folders[folder] = self._agents_md(folder) or list(self._of_other_tools(folder))
        return self._folders[folder]

    def _agents_md(self, folder: str) -> list[Instructions]:
        for name in (_OVERRIDE, *(AGENTS_MD[:1] if folder else AGENTS_MD)):
            if text := self._text(folder + name):
                return [Instructions(folder + name, text)]
        return []

    def _of_other_tools(self, folder: str) -> Iterator[Instructions]:
        for name in self._plain_files:
            if (text := self._text(folder + name)) and (folder or not self._is_agents_md(name)):
                yield Instructions(folder + name, text)
        paths = self._rule_files.get(folder, [])
        for path in paths[MAX_RULE_FILES : MAX_RULE_FILES + 1]:
            self._findings.warn(Location(path), f"Rules past the first {MAX_RULE_FILES} are left out.")
        for path in paths[:MAX_RULE_FILES]:
            try:
                if (rule := read_rule(path, self._text(path) or "")).text:
                    yield rule
            except UsageError as error:
                self._findings.warn(Location(path), f"This rule is left out. {error.problems[0].cause}")

    def _is_agents_md(self, path: str) -> bool:
        """Return whether a file is a link to AGENTS.md or a copy, whose settings are not guidance."""
        return self._files.read(path) in map(self._files.read, AGENTS_MD)

    @cached_property
    def _plain_files(self) -> list[str]:
        return list(dict.fromkeys([*PLAIN_FILES, *gemini_names(self._files)]))

    @cached_property
    def _rule_files(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        likely = (path for path in self._files.paths() if "/rules/" in path or "/instructions/" in path)
        for match in filter(None, map(RULE_FILE.fullmatch, sorted(likely))):
            found.setdefault(match["folder"], []).append(match[0])
        return found

    def _text(self, path: str) -> str | None:
        if (data := self._files.read(path)) is None:
            return None
        text = data[:MAX_FILE_BYTES].decode("utf-8-sig", "replace").replace("\r\n", "\n").replace("\r", "\n")
        if "\0" in text:
            self._findings.warn(Location(path), "This is left out: it is not UTF-8 text. Save it as UTF-8.")
            return ""
        if path in AGENTS_MD:
            # What is wrong with its settings is reported where those are read.
            with suppress(UsageError):
                return read_agents_md(text, Location(path), Findings()).guidance
        return text.strip()

    def _fit(self, text: str, file: str) -> str:
        """Cut overlong guidance at the end of a line, and tell both the user and the agent."""
        if len(text) <= MAX_GUIDANCE:
            return text
        kept = text[:MAX_GUIDANCE].rpartition("\n")[0] or text[:MAX_GUIDANCE]
        self._findings.warn(
            Location(file),
            f"The guidance is too long and was cut from {len(text):,} to {len(kept):,} characters. "
            "Shorten it, or move parts to AGENTS.md files in the folders that they concern.",
        )
        return f"{kept}\n\n[The guidance is cut here. Read {file} for the rest.]"
