"""Installs packs of definitions from a Git repository into .orchestra/, and pins them in a lock file."""

import hashlib
import re
from codecs import BOM_UTF8
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from orchestra.config.definitions import Overlay, list_definitions
from orchestra.config.formats.write import inside, write_file
from orchestra.config.formats.yaml_json import read_json, read_settings
from orchestra.config.library import Library, NoFiles, entry_at
from orchestra.config.located import Findings, Location, Map, Seq, decode, plain
from orchestra.config.marketplace import PLUGIN_NAME
from orchestra.config.members import team_of_one
from orchestra.config.references import ReferenceExpander
from orchestra.config.validation import validate
from orchestra.core.atomic import write_atomically
from orchestra.core.codec import from_data, to_json
from orchestra.core.errors import Problem, UsageError
from orchestra.core.files import FileTree
from orchestra.core.text import one_line, suggest
from orchestra.repo.export import is_portable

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
    marketplace: str | None = None
    """The address of the marketplace that listed it, if it is a Claude Code plugin."""


def built_in_packs() -> tuple[list[Pack], FileTree]:
    """Return the built-in packs, and the tree that holds their files."""
    definitions = {
        f"{definition.kind}s/{definition.id}.yaml": definition for definition in list_definitions(NoFiles())
    }
    packs = [Pack(definition.id, definition.role, (path,)) for path, definition in definitions.items()]
    return packs, Overlay(NoFiles(), {path: definition.text for path, definition in definitions.items()})


def read_index(source: FileTree) -> list[Pack] | None:
    """Return the packs that a repository offers, or None if it has no index. Raises `UsageError`."""
    location, findings = Location(INDEX), Findings()
    data = source.read(INDEX)
    if data is None:
        return None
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
    if not all(_may_hold(name, file) for name, pack in packs.items() for file in pack.files):
        raise damaged
    return packs


def add_pack(
    root: Path, files: FileTree, pack: Pack, source: FileTree, origin: tuple[str, str | None], *, force: bool
) -> InstalledPack:
    """Install or update a pack. `origin` is the address and commit of `source`."""
    texts = {_destination(path): _text(source, path) for path in pack.files}
    written = {f".orchestra/{path}": text for path, text in texts.items()}
    check_definitions(Overlay(files, written), written)
    contents = {path: text.encode() for path, text in texts.items()}
    return install(root, pack.name, InstalledPack(pack.description, *origin, {}), contents, force=force)


def install(
    root: Path,
    name: str,
    pack: InstalledPack,
    contents: Mapping[str, bytes],
    executable: Collection[str] = (),
    *,
    force: bool,
) -> InstalledPack:
    """Write a pack's files under .orchestra/, in place of its earlier ones, and record it in the lock file."""
    packs = installed_packs(root)
    for other_name, other in packs.items():
        if other_name == name:
            if _plain_address(other.marketplace) != _plain_address(pack.marketplace) and not force:
                cause = f"`{name}` is already installed, from {other.marketplace or other.source}."
                raise UsageError(Problem(cause, "Remove it first, or pass --force to replace it."))
        elif shared := sorted(other.files.keys() & contents.keys()):
            raise UsageError(Problem(f"`{other_name}` installed {shared[0]}.", "Remove that pack first."))
        elif pack.marketplace and other_name.lower() == name.lower():
            cause = f"`{other_name}` is installed, and differs only in letter case."
            raise UsageError(Problem(cause, "Remove that pack first."))
    before = packs[name].files if name in packs else {}
    versions = {path: _version(data) for path, data in sorted(contents.items())}
    _refuse_to_overwrite_edits(root, {**versions, **before}, force)
    _delete(root, before.keys() - contents.keys())
    for path, data in contents.items():
        _write(_path(root, path), data, path in executable)
    packs[name] = replace(pack, files=versions)
    _save(root, packs)
    return packs[name]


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


def check_definitions(files: FileTree, paths: Iterable[str]) -> list[str]:
    """Validate the definitions among `paths`, and return their ids.

    Only their shape is checked: the accounts and servers that they name may come later.
    """
    findings = Findings()
    entries = list(filter(None, map(entry_at, paths)))
    for entry in entries:
        definition = ReferenceExpander(Library(files), findings).expand(entry)
        if entry.kind == "agent":
            definition = team_of_one(definition)
        validate(definition, findings)
    findings.raise_problems()
    return [entry.id for entry in entries]


def _may_hold(name: str, path: str) -> bool:
    """Return whether the pack of this name can have installed a file."""
    in_plugin = PLUGIN_NAME.fullmatch(name) and path.startswith(f"plugins/{name}/")
    return bool(_PACK_FILE.fullmatch(path) or (in_plugin and is_portable(path.split("/", 2)[2])))


def _plain_address(address: str | None) -> str | None:
    return address and address.rstrip("/").removesuffix(".git")


def _version(data: bytes) -> str:
    """Return a file's hash, which ignores line endings and a byte order mark as `version_of` does."""
    return hashlib.sha256(data.removeprefix(BOM_UTF8).replace(b"\r\n", b"\n")).hexdigest()


def _path(root: Path, name: str) -> Path:
    """Return the real path of a pack's file. A plugin's can have any name, so no link may redirect it."""
    path = inside(root, f".orchestra/{name}")
    if name.startswith("plugins/") and path != inside(root, ".orchestra") / name:
        raise UsageError(Problem("A link leads this elsewhere.", "Remove the link.", f".orchestra/{name}"))
    return path


def _write(path: Path, data: bytes, executable: bool) -> None:
    try:
        write_atomically(path, data)
        mode = path.stat().st_mode & 0o666
        path.chmod(mode | (mode & 0o444) >> 2 if executable else mode)
    except OSError as error:
        raise UsageError(Problem(f"Cannot write this: {error.strerror}.", file=str(path))) from error


def _refuse_to_overwrite_edits(root: Path, expected: Mapping[str, str], force: bool) -> None:
    """Raise `UsageError` for files that the user has edited, unless `force` is set."""
    paths = {name: _path(root, name) for name in expected}
    changed = [
        Problem("This holds text of your own.", "Pass --force to discard it.", f".orchestra/{name}")
        for name, path in paths.items()
        if path.is_file() and _version(path.read_bytes()) != expected[name]
    ]
    if changed and not force:
        raise UsageError(*changed)


def _delete(root: Path, paths: set[str]) -> None:
    for folder, _, name in (path.rpartition("/") for path in paths):
        parent = inside(root, f".orchestra/{folder}")
        with suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError):
            (parent / name).unlink()
        if folder.startswith("plugins/"):
            with suppress(OSError):
                for emptied in (parent, *parent.parents[: folder.count("/")]):
                    emptied.rmdir()


def _save(root: Path, packs: dict[str, InstalledPack]) -> None:
    if packs:
        write_file(inside(root, LOCK), to_json(dict(sorted(packs.items())), indent=2) + "\n")
    else:
        (root / LOCK).unlink(missing_ok=True)
