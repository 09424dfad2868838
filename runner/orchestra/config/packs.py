"""Installs packs of definitions from a Git repository into .orchestra/, and pins them in a lock file."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from orchestra.config.definitions import Overlay, list_definitions, version_of
from orchestra.config.formats.write import inside, write_file
from orchestra.config.formats.yaml_json import read_json, read_settings
from orchestra.config.library import Library, NoFiles, entry_at
from orchestra.config.located import Findings, Location, Map, Seq, decode, plain
from orchestra.config.members import team_of_one
from orchestra.config.references import ReferenceExpander
from orchestra.config.validation import validate
from orchestra.core.codec import from_data, to_json
from orchestra.core.errors import Problem, UsageError
from orchestra.core.files import FileTree
from orchestra.core.text import one_line, suggest

INDEX = "orchestra-packs.yaml"
LOCK = ".orchestra/packs.lock"
MAX_PACK_FILES = 100
_PACK_FILE = re.compile(r"(?:agents|workflows|suites)/[A-Za-z0-9][\w.-]{0,79}\.ya?ml")


@dataclass(frozen=True)
class Pack:
    """A pack as its repository's index lists it."""

    name: str
    description: str
    files: tuple[str, ...] = ()
    """Paths in the repository that offers it."""


@dataclass(frozen=True)
class InstalledPack:
    """A pack as the lock file records it."""

    description: str
    source: str
    commit: str | None
    files: dict[str, str]
    """The version of each as it was written, by its path under .orchestra/."""


def built_in_packs() -> tuple[list[Pack], FileTree]:
    """Return the built-in packs, and the tree that holds their files."""
    definitions = {
        f"{definition.kind}s/{definition.id}.yaml": definition for definition in list_definitions(NoFiles())
    }
    packs = [Pack(definition.id, definition.role, (path,)) for path, definition in definitions.items()]
    return packs, Overlay(NoFiles(), {path: definition.text for path, definition in definitions.items()})


def read_index(source: FileTree) -> list[Pack]:
    """Return the packs that a repository offers. Raises `UsageError`."""
    location, findings = Location(INDEX), Findings()
    data = source.read(INDEX)
    if data is None:
        raise UsageError(Problem(f"That repository has no {INDEX} at its root.", "Check the address."))
    entries = read_settings(decode(data, location), location, findings).get("packs")
    if not isinstance(entries, Seq):
        raise UsageError(location.problem("This has no list of `packs`.", "Add one."))
    packs = [_pack(entry, at, findings) for entry, at in zip(entries, entries.places, strict=True)]
    findings.raise_problems()
    return packs


def installed_packs(root: Path) -> dict[str, InstalledPack]:
    """Return the packs in the lock file, by name."""
    path, location, findings = inside(root, LOCK), Location(LOCK), Findings()
    if not path.is_file():
        return {}
    data = plain(read_json(decode(path.read_bytes(), location), location, findings))
    damaged = UsageError(location.problem("This is damaged.", "Restore it from Git, or delete it."))
    try:
        packs = from_data(dict[str, InstalledPack], data)
    except ValueError as error:
        raise damaged from error
    if not all(_PACK_FILE.fullmatch(file) for pack in packs.values() for file in pack.files):
        raise damaged
    return packs


def add_pack(
    root: Path, files: FileTree, pack: Pack, source: FileTree, origin: tuple[str, str | None], *, force: bool
) -> InstalledPack:
    """Install or update a pack. `origin` is the address and commit of `source`."""
    texts = {_destination(path): _text(source, path) for path in pack.files}
    _check(Overlay(files, {f".orchestra/{path}": text for path, text in texts.items()}), texts)
    packs = installed_packs(root)
    before = packs[pack.name].files if pack.name in packs else {}
    for name, other in packs.items():
        if name != pack.name and (shared := sorted(other.files.keys() & texts.keys())):
            raise UsageError(Problem(f"`{name}` installed {shared[0]}.", "Remove that pack first."))
    _refuse_to_overwrite_edits(
        root, {**{path: version_of(text) for path, text in texts.items()}, **before}, force
    )
    for path, text in texts.items():
        write_file(inside(root, f".orchestra/{path}"), text)
    _delete(root, before.keys() - texts.keys())
    packs[pack.name] = InstalledPack(
        pack.description, *origin, {path: version_of(text) for path, text in texts.items()}
    )
    _save(root, packs)
    return packs[pack.name]


def remove_pack(root: Path, name: str, *, force: bool) -> InstalledPack:
    """Delete a pack's files and its entry in the lock file."""
    packs = installed_packs(root)
    if name not in packs:
        raise UsageError(Problem(f"No pack called `{name}` is installed.", suggest(name, packs)))
    pack = packs.pop(name)
    _refuse_to_overwrite_edits(root, pack.files, force)
    _delete(root, set(pack.files))
    _save(root, packs)
    return pack


def _pack(entry: Any, location: Location, findings: Findings) -> Pack:
    if not (isinstance(entry, Map) and entry.get("name") and isinstance(entry.get("files"), Seq)):
        findings.error(location, "This is not a pack.", "Give it a `name` and a list of `files`.")
        return Pack("", "")
    paths = tuple(map(str, entry["files"]))
    for path, at in zip(paths, entry["files"].places, strict=True):
        if not _PACK_FILE.fullmatch(_destination(path)):
            remedy = "List YAML files from folders called agents, workflows or suites."
            findings.error(at, f"A pack cannot hold `{path}`.", remedy)
    if not 0 < len(paths) == len({_destination(path).lower() for path in paths}) <= MAX_PACK_FILES:
        findings.error(
            location, "Its files cannot be installed.", f"List 1 to {MAX_PACK_FILES}, no two of one name."
        )
    return Pack(one_line(str(entry["name"]), 80), one_line(str(entry.get("description") or ""), 300), paths)


def _destination(path: str) -> str:
    return "/".join(path.split("/")[-2:])


def _text(source: FileTree, path: str) -> str:
    data = source.read(path)
    if data is None:
        raise UsageError(Problem(f"This lists {path}, which is not there.", "Tell its author.", INDEX))
    return decode(data, Location(path))


def _check(files: FileTree, paths: Mapping[str, str]) -> None:
    """Validate only the shape of a pack's definitions: the accounts and servers that they name may come later."""
    findings = Findings()
    for entry in filter(None, (entry_at(f".orchestra/{path}") for path in paths)):
        definition = ReferenceExpander(Library(files), findings).expand(entry)
        if entry.kind == "agent":
            definition = team_of_one(definition)
        validate(definition, findings)
    findings.raise_problems()


def _refuse_to_overwrite_edits(root: Path, expected: Mapping[str, str], force: bool) -> None:
    """Raise `UsageError` for files that the user has edited, unless `force` is set."""
    paths = {name: inside(root, f".orchestra/{name}") for name in expected}
    changed = [
        Problem("This holds text of your own.", "Pass --force to discard it.", f".orchestra/{name}")
        for name, path in paths.items()
        if path.is_file() and version_of(path.read_text("utf-8", "replace")) != expected[name]
    ]
    if changed and not force:
        raise UsageError(*changed)


def _delete(root: Path, paths: set[str]) -> None:
    for folder, name in (path.split("/") for path in paths):
        (inside(root, f".orchestra/{folder}") / name).unlink(missing_ok=True)


def _save(root: Path, packs: dict[str, InstalledPack]) -> None:
    if packs:
        write_file(inside(root, LOCK), to_json(dict(sorted(packs.items())), indent=2) + "\n")
    else:
        (root / LOCK).unlink(missing_ok=True)
