"""The files of a commit, and of a working folder."""

import io
import os
import posixpath
import re
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path, PurePosixPath

from orchestra.repo.git import Git, lines

LINK = "120000"
SUBMODULE = "160000"
_MAX_LINKS = 40
_FULL_ID = re.compile("[0-9a-f]{40}|[0-9a-f]{64}")


@dataclass(frozen=True)
class TreeEntry:
    mode: str
    id: str


@dataclass
class _Listing:
    entries: Mapping[str, TreeEntry] | None = None


@lru_cache(3)
def _shared_listing(commit: str) -> _Listing:
    """Return the place for a commit's entries. A full id means the same files in every repository."""
    return _Listing()


class CommitTree:
    """The files of a commit, read from Git when they are first needed."""

    def __init__(self, git: Git, commit: str) -> None:
        self._git = git
        self._commit = commit
        self._listing = _shared_listing(commit) if _FULL_ID.fullmatch(commit) else _Listing()
        self._last_blob = ("", b"")

    @property
    def entries(self) -> Mapping[str, TreeEntry]:
        """The files, links and submodules by path, in Git's order."""
        if self._listing.entries is None:
            self._listing.entries = self._list()
        return self._listing.entries

    def derive_from(self, other: "CommitTree", edits: Mapping[str, TreeEntry | None]) -> None:
        """Work out the entries from those of another commit and the difference, if those are known."""
        if self._listing.entries is None and other._listing.entries is not None:
            edited = {**other.entries, **edits}
            paths = sorted(edited, key=os.fsencode)
            self._listing.entries = {path: entry for path in paths if (entry := edited[path])}

    def _list(self) -> dict[str, TreeEntry]:
        listing = self._git("ls-tree", "-r", "-z", "--full-tree", "--end-of-options", self._commit)
        entries = {}
        for line in listing.fields:
            details, _, path = line.partition("\t")
            mode, _, name = details.split()
            entries[path] = TreeEntry(mode, name)
        return entries

    def paths(self) -> Sequence[str]:
        return [path for path, entry in self.entries.items() if entry.mode != SUBMODULE]

    def read(self, path: str) -> bytes | None:
        entry = self.entries.get(self.real_path(path) or "")
        return self._blob(entry) if entry and entry.mode != SUBMODULE else None

    def contents(self, paths: Sequence[str]) -> dict[str, bytes]:
        """Return the contents of many files, given by their real paths, in one call to Git."""
        names = lines(*(self.entries[path].id for path in paths))
        output = io.BytesIO(self._git("cat-file", "--batch=%(objectsize)", stdin=names).data)
        return {path: output.read(int(output.readline()) + 1)[:-1] for path in paths}

    def under(self, folder: str) -> dict[str, str]:
        """Return the full path of each entry under a folder, by its path from there. Empty means the root."""
        paths, prefix = self._sorted_paths, folder and f"{folder}/"
        # "0" is the character after "/".
        found = paths[bisect_left(paths, prefix) : bisect_left(paths, f"{folder}0") if folder else None]
        return {path.removeprefix(prefix): path for path in found}

    @cached_property
    def _sorted_paths(self) -> list[str]:
        return sorted(self.entries)

    def sizes(self, paths: Sequence[str]) -> dict[str, int]:
        names = lines(*(self.entries[path].id for path in paths))
        sizes = self._git("cat-file", "--batch-check=%(objectsize)", stdin=names).data.split()
        return dict(zip(paths, map(int, sizes), strict=True))

    def containing(self, words: Sequence[str]) -> list[str]:
        """Return the text files that have any of these whole words, in any letter case."""
        if not words:
            return []
        patterns = (part for word in words for part in ("-e", word))
        found = self._git("grep", "-lzIiwF", *patterns, self._commit, "--", ok=(0, 1))
        return [name.partition(":")[2] for name in found.fields]

    def real_path(self, path: str) -> str | None:
        """Return a path with its links followed, empty for the root, or None if it leaves the commit."""
        remaining, reached, links = path.split("/"), "", 0
        while remaining:
            step = posixpath.normpath(posixpath.join(reached, remaining.pop(0)))
            entry = self.entries.get(step)
            if entry is None or entry.mode != LINK:
                reached = step
                continue
            target = os.fsdecode(self._blob(entry))
            links += 1
            if target.startswith("/") or links > _MAX_LINKS:
                return None
            remaining[:0] = target.split("/")
        if path.startswith("/") or reached.partition("/")[0] == "..":
            return None
        return "" if reached == "." else reached

    def _blob(self, entry: TreeEntry) -> bytes:
        name, data = self._last_blob
        if name != entry.id:
            data = self._git("cat-file", "blob", entry.id).data
            self._last_blob = entry.id, data
        return data


class FolderTree:
    """Tracked and unignored files, as they are on disk."""

    def __init__(self, git: Git) -> None:
        self._git = git
        self._root = git.folder.resolve()

    @cached_property
    def _listed(self) -> dict[str, bool]:
        """The files, each with whether it is tracked."""
        listing = self._git("ls-files", "-z", "-t", "--stage", "--others", "--deleted", "--exclude-standard")
        present: dict[str, bool] = {}
        absent: set[str] = set()
        for line in listing.fields:
            tag, rest = line[0], line[2:]
            path = rest if tag == "?" else rest.partition("\t")[2]
            is_folder = path.endswith("/") or (tag != "?" and rest.startswith(SUBMODULE))
            is_missing = tag == "R" or (tag == "S" and not os.path.lexists(self._root / path))
            if is_folder or is_missing:
                absent.add(path)
            else:
                present[path] = tag != "?"
        return {path: present[path] for path in sorted(present.keys() - absent)}

    def paths(self) -> Sequence[str]:
        return list(self._listed)

    def read(self, path: str) -> bytes | None:
        if "\0" in path:
            return None
        target = Path(os.path.realpath(self._root / path))
        name = str(target.relative_to(self._root)) if target.is_relative_to(self._root) else ""
        if name not in self._listed or not target.is_file():
            return None
        # Someone else may have committed the link, and an untracked file such as `.env` is the user's alone.
        ways_in = (path, *map(str, PurePosixPath(path).parents))
        return None if not self._listed[name] and any(map(self._listed.get, ways_in)) else target.read_bytes()
