"""Lists, reads, checks, writes and deletes the agents and workflows under .orchestra/, by id."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from orchestra.config.formats.write import inside, write_file
from orchestra.config.layers import read_layers
from orchestra.config.library import Kind, Library, LibraryEntry
from orchestra.config.load import LoadedTeam, validate_and_resolve
from orchestra.config.located import Findings
from orchestra.config.members import MemberSelector
from orchestra.core.errors import Problem, UsageError
from orchestra.core.files import FileTree
from orchestra.core.home import OrchestraHome
from orchestra.core.text import encodable, one_line, suggest

SavedKind = Kind | Literal["suite"]
_FILE_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,79}(?<!\.)")


@dataclass(frozen=True)
class Definition:
    """The file that defines one reusable agent or workflow."""

    id: str
    kind: Kind
    role: str
    path: str | None
    """None where it is built in."""
    text: str

    @property
    def version(self) -> str:
        return version_of(self.text)


@dataclass(frozen=True)
class Overlay:
    """A file tree as it would be once `texts` were written."""

    base: FileTree
    texts: Mapping[str, str]

    def paths(self) -> Sequence[str]:
        return list(dict.fromkeys([*self.texts, *self.base.paths()]))

    def read(self, path: str) -> bytes | None:
        return encodable(self.texts[path]).encode() if path in self.texts else self.base.read(path)


def version_of(text: str) -> str:
    """Return a hash of a file's text.

    It ignores line endings and a byte order mark, which Git and editors change by themselves.
    """
    return hashlib.sha256(text.removeprefix("\ufeff").replace("\r\n", "\n").encode()).hexdigest()


def list_definitions(files: FileTree, kind: Kind | None = None) -> list[Definition]:
    """Return every definition that a `ref` can reach, the repository's first.

    An invalid one is listed too, with its error in place of its role.
    """
    library, found = Library(files), {}
    for entry in library.entries:
        if kind in (None, entry.kind) and (entry.kind, entry.id) not in found:
            try:
                found[entry.kind, entry.id] = _definition(library, entry)
            except UsageError as error:
                found[entry.kind, entry.id] = Definition(entry.id, entry.kind, str(error), entry.path, "")
    return list(found.values())


def read_definition(files: FileTree, kind: Kind, id: str) -> Definition:
    """Return the definition with this id, or raise `UsageError`."""
    library = Library(files)
    if entry := next(library.candidates(id, kind), None):
        return _definition(library, entry)
    raise UsageError(Problem(f"No {kind} is called `{id}`.", suggest(id, library.ids(kind))))


def validate_definition(
    files: FileTree, kind: Kind, id: str, text: str, *, home: OrchestraHome
) -> LoadedTeam:
    """Return the team that `--agent` or `--workflow` would run if `text` were saved. Raises `UsageError`."""
    paths = _relative_paths(kind, id)
    # A write keeps the file's name, and the name says whether the text has to be JSON.
    path = next((path for path in paths if files.read(path) is not None), paths[0])
    entry, findings = LibraryEntry(id, kind, path), Findings()
    files = Overlay(files, {entry.path: text})
    layers = read_layers(files, {}, None, home, findings)
    selector = MemberSelector(layers, Library(files), findings)
    definition = selector.expander.expand(entry)
    if str(definition["id"]) != id:
        findings.error(definition.places["id"], f"The id here is not `{id}`.", "Make the two the same.")
    settings = selector.around_agent(definition) if kind == "agent" else selector.around_workflow(definition)
    return validate_and_resolve(settings, files, layers, selector.expander, findings)


def write_definition(root: Path, kind: SavedKind, id: str, text: str, *, replacing: str | None = None) -> str:
    """Save text that has been validated, and return its path from `root`.

    `replacing` is the `version` that was read, or empty for a new file; a file that differs is left alone.
    """
    relative = saved_path(root, kind, id) or _relative_paths(kind, id)[0]
    path = inside(root, relative)
    old = path.read_bytes().decode(errors="replace") if path.is_file() else None
    current = "" if old is None else version_of(old)
    if replacing is not None and replacing != current:
        cause = "This changed on disk since it was read." if replacing else "This exists already."
        raise UsageError(Problem(cause, "Read it, and make the change again.", relative))
    if old and "\r\n" in old:
        text = text.replace("\r\n", "\n").replace("\n", "\r\n")
    write_file(path, encodable(text))
    return relative


def delete_definition(root: Path, kind: Kind, id: str) -> str:
    """Delete a definition's file, and return the path that it had."""
    relative = saved_path(root, kind, id)
    if relative is None:
        remedy = "Built-in ones and other tools' files cannot be deleted from here."
        raise UsageError(Problem(f".orchestra/{kind}s has no `{id}`.", remedy))
    folder, _, name = relative.rpartition("/")
    (inside(root, folder) / name).unlink()
    return relative


def saved_path(root: Path, kind: SavedKind, id: str) -> str | None:
    """Return the path of the file under .orchestra/ that has this id, if there is one."""
    return next((path for path in _relative_paths(kind, id) if (root / path).is_file()), None)


def _definition(library: Library, entry: LibraryEntry) -> Definition:
    settings = library.read(entry, Findings())
    role = one_line(str(settings.get("role") or settings.get("name") or ""), 200)
    return Definition(entry.id, entry.kind, role, None if entry.built_in else entry.path, library.text(entry))


def _relative_paths(kind: SavedKind, id: str) -> list[str]:
    if not _FILE_ID.fullmatch(id):
        remedy = "Use up to 80 letters, digits, dots, hyphens and underscores, the first a letter or digit."
        raise UsageError(Problem(f"`{one_line(id, 80)}` cannot be an id.", remedy))
    return [f".orchestra/{kind}s/{id}.{suffix}" for suffix in ("yaml", "yml", "json")]
