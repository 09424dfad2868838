"""Sorts the files of a change into code, what cannot be traced, and what is not code."""

import json
import re
import tomllib
from collections.abc import Collection
from dataclasses import dataclass, field
from posixpath import basename
from typing import Any

from orchestra.proof.evidence import line_change, python_change
from orchestra.proof.evidence.code import ChangedCode
from orchestra.proof.evidence.languages import is_document, is_tooling, language
from orchestra.proof.evidence.statements import Module
from orchestra.repo.checkpoints import CheckpointRepo
from orchestra.repo.trees import LINK, SUBMODULE, CommitTree

MAX_FILES = 500
MAX_FILE_BYTES = 2**20
_METADATA = re.compile(
    "version|description|readme|authors?|maintainers|contributors|licen[cs]e(?:-files)?|keywords|classifiers"
    "|urls|homepage|repository|documentation|bugs|funding|categories"
)


@dataclass
class Change:
    """The changed files that can alter the project's behaviour."""

    code: list[ChangedCode] = field(default_factory=list)
    unread: dict[str, str] = field(default_factory=dict)
    """Code whose changed lines are not known, by path, with the reason."""
    other: list[str] = field(default_factory=list)
    """Files that may alter behaviour but have no lines to trace: templates, data, lock files."""
    paths: list[str] = field(default_factory=list)
    """Every file of the new commit."""

    @property
    def is_empty(self) -> bool:
        return not (self.code or self.unread or self.other)


def read_change(checkpoints: CheckpointRepo, base: str, commit: str, not_code: Collection[str]) -> Change:
    """Return the changed code, without documents, package metadata and the `not_code` files."""
    old, new = checkpoints.files(base), checkpoints.files(commit)
    change = Change(paths=list(new.paths()))
    sources: list[str] = []
    for file in checkpoints.changes(base, commit):
        if is_document(file.path) or file.path in not_code or _only_metadata(file.path, old, new):
            continue
        entry = new.entries.get(file.path) or old.entries[file.path]
        is_code = language(file.path) and not is_tooling(file.path) and entry.mode not in (LINK, SUBMODULE)
        (sources if is_code else change.other).append(file.path)
    if len(sources) > MAX_FILES:
        change.unread = dict.fromkeys(sources, f"more than {MAX_FILES} files of code changed")
        return change
    for tree in (old, new):
        sizes = tree.sizes([path for path in sources if path in tree.entries])
        change.unread |= {path: "it is larger than 1 MB" for path in sizes if sizes[path] > MAX_FILE_BYTES}
    versions = {path: (old.read(path), new.read(path)) for path in sources if path not in change.unread}
    _compare_python(change, {path: pair for path, pair in versions.items() if language(path) == "Python"})
    for path, (before, after) in versions.items():
        if language(path) != "Python":
            change.code.append(line_change.compare(path, before or b"", after or b""))
    change.code = [code for code in change.code if code.pieces or code.deletes]
    return change


def _compare_python(change: Change, versions: dict[str, tuple[bytes | None, bytes | None]]) -> None:
    modules = {}
    for path, (before, after) in versions.items():
        try:
            old = Module(before or b"")
        except ValueError:
            old = Module(b"")
        try:
            modules[path] = old, Module(after or b"")
        except ValueError:
            change.unread[path] = "the Python that runs Orchestra cannot parse it"
    moved = {
        scope.texts
        for old, new in modules.values()
        for name, scope in old.scopes.items()
        if name not in new.scopes
    }
    for path, (old, new) in modules.items():
        change.code.append(python_change.compare(path, versions[path][1] or b"", old, new, moved))


def _only_metadata(path: str, old: CommitTree, new: CommitTree) -> bool:
    if basename(path) not in ("pyproject.toml", "Cargo.toml", "package.json"):
        return False
    parse = json.loads if path.endswith(".json") else tomllib.loads
    try:
        before, after = (parse((tree.read(path) or b"").decode("utf-8-sig")) for tree in (old, new))
        for tables in (before, after):
            for name in ("project", "package"):
                _drop_metadata(tables.get(name, {}))
            _drop_metadata(tables.get("tool", {}).get("poetry", {}))
            _drop_metadata(tables)
    except (ValueError, AttributeError, TypeError, RecursionError):
        return False
    return bool(before == after)


def _drop_metadata(table: dict[str, Any]) -> None:
    for key in [key for key in table if _METADATA.fullmatch(key)]:
        del table[key]
