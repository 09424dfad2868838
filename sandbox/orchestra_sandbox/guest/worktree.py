"""Compares the clone's files with the last checkpoint."""

from __future__ import annotations

import os
import re
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress

from . import lfs
from .files import digest
from .filters import Filters
from .ignores import is_lock_file
from .objects import GitPack, edit_trees, object_id
from .scanner import Scanner
from .store import FILE, FOLDER, LINK, PROGRAM, SUBMODULE, GuestGit, fields, listing, split

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .scanner import Suspect
    from .store import Entry

    Difference = tuple[str, Entry | None, bytes]
    """A path, its entry and its blob. A file that has gone has no entry."""

MAX_FILE_BYTES = 100 * 2**20
MAX_CHECKPOINT_BYTES = 400 * 2**20
_OTHER_FILTER = re.compile(rb"filter=(?!lfs\s)")
_REWRITING_ATTRIBUTES = (b"filter", b"ident", b"working-tree-encoding")


class Worktree:
    def __init__(
        self, git: GuestGit, commit: str, masked: set[str], overlaid: dict[str, Entry | None]
    ) -> None:
        self.git = git
        self._first_commit = commit
        self.algorithm = "sha256" if len(commit) == 64 else "sha1"
        self.scanner = Scanner(git, git.folders(commit), masked)
        self.overlaid = overlaid
        """Tracked files as setup or the checks left them. They count as unchanged until they change again."""
        self.too_large: list[str] = []
        self.lfs_objects: list[str] = []
        self.filters = Filters(git, commit)
        self.unfiltered: set[str] = set()
        """Files that are kept out of the checkpoints, because a filter should have transformed them."""
        self._lock_files = self._masked_lock_files()

    def checkpoint(self, pack: GitPack) -> str | None:
        """Put what changed in the pack, and return the new tree."""
        edits: dict[str, Entry | None] = {}
        self.too_large, self.lfs_objects = [], []
        for path, before in self._lock_files.items():
            # The checks will need the lock file that goes with the agent's dependencies.
            if path in self.scanner.masked and digest(f"{self.git.workdir}/{path}") != before:
                self.claim(path)
        for path, entry, data in self._without_unfiltered(self._differences(self.scanner.scan())):
            if pack.unpacked_size + len(data) > MAX_CHECKPOINT_BYTES:
                self.too_large.append(path)
                continue
            edits[path] = entry
            self.overlaid.pop(path, None)
            if entry:
                pack.add(b"blob", data)
                self.lfs_objects += filter(None, [lfs.pointed_at(data)])
                if not self.scanner.entry(path):
                    self.scanner.provisional.add(path)
        return edit_trees(self.scanner.folders, edits, pack) if edits else None

    def may_be_filtered(self, path: str, attributes: dict[str, bytes]) -> bool:
        """Return whether a filter could apply to a path, without asking Git.

        `attributes` caches what was read.
        """
        return self.filters.on_base or bool(
            _OTHER_FILTER.search(self._attributes(split(path)[0], attributes))
        )

    def _without_unfiltered(self, differences: Iterable[Difference]) -> Iterator[Difference]:
        """Hold back what a filter should have transformed, so that it never leaves the sandbox."""
        attributes: dict[str, bytes] = {}

        suspects, others = {}, set()
        for path, entry, data in differences:
            if entry and data and entry[0] != LINK and self.may_be_filtered(path, attributes):
                suspects[path] = entry, data
            else:
                others.add(path)
                yield path, entry, data
        earlier = []
        if any(split(path)[1] == ".gitattributes" for path in (*suspects, *others)):
            self.filters.forget()
            added = self.scanner.provisional - others - suspects.keys()
            earlier = [
                path for path in added if self.scanner.entry(path) and self.may_be_filtered(path, attributes)
            ]
        covered = self.filters.covered([*suspects, *earlier])
        self.unfiltered = set()
        for path in (*suspects, *earlier):
            entry, data = suspects.get(path) or (self.scanner.entry(path), b"")
            if entry and path in covered and not self.filters.has_transformed(entry[1]):
                self.unfiltered.add(path)
                self.scanner.unsettle(path)
                if path in self.scanner.provisional and self.scanner.entry(path):
                    yield path, None, b""
            elif path in suspects:
                yield path, entry, data

    def set_aside(self, *, whole_folders: bool) -> list[str]:
        """Keep all that happened since the last checkpoint out of the next ones, and return the new paths."""
        scanned = self.scanner.scan(whole_folders=whole_folders)
        suspects = [(path, status) for path, status in scanned if path not in self.unfiltered]
        made = {path for path, status in suspects if status and self._is_new(path, status)}
        self.scanner.masked.update(made)
        tracked = [(path, status) for path, status in suspects if not status or path not in made]
        self.overlaid.update({path: entry for path, entry, _ in self._differences(tracked)})
        self._lock_files = self._masked_lock_files()
        self.scanner.passed_over.update(made)
        self.scanner.start_afresh()
        self._look_again_at_unfiltered()
        return sorted(made)

    def _masked_lock_files(self) -> dict[str, object]:
        return {
            path: digest(f"{self.git.workdir}/{path}") for path in self.scanner.masked if is_lock_file(path)
        }

    def _look_again_at_unfiltered(self) -> None:
        for path in self.unfiltered:
            self.scanner.unsettle(path)

    def claim(self, path: str) -> None:
        """Take back a file that was set aside."""
        self.scanner.unmask(path)
        self.scanner.unsettle(path)
        self.overlaid.pop(path, None)

    def _is_new(self, path: str, status: os.stat_result) -> bool:
        return stat.S_ISDIR(status.st_mode) or not self.scanner.entry(path)

    def move(self, commit: str) -> None:
        """Make the files those of a commit. What is ignored or set aside stays, unless it is in the way."""
        stale = {path for path, _, _ in self._differences(self.scanner.scan())} - self.unfiltered
        self._look_again_at_unfiltered()
        self.filters.forget()
        folders = self.git.folders(commit)
        old, new = _files(self.scanner.folders), _files(folders)
        stale |= {path for path in {*old, *new} if old.get(path) != new.get(path)}
        for path in stale:
            if path not in new:
                self._remove(path)
        self.git("read-tree", commit)
        self.git("checkout-index", "--force", "-z", "--stdin", stdin=listing(sorted(stale & new.keys())))
        for path in stale:
            self.claim(path)
        self.scanner.folders = folders
        self.scanner.provisional.clear()
        self.scanner.watcher.mark_all_dirty()

    def _remove(self, path: str) -> None:
        folder = os.path.join(self.git.workdir, split(path)[0])
        # Beneath a link, it would be some other file.
        if os.path.realpath(folder) == os.path.normpath(folder):
            with suppress(OSError):
                os.unlink(os.path.join(self.git.workdir, path))
                while path := os.path.dirname(path):
                    os.rmdir(os.path.join(self.git.workdir, path))

    def _differences(self, suspects: list[Suspect]) -> Iterator[Difference]:
        """Yield each file that really differs, with its entry and blob."""
        for path, entry, data in self._contents(suspects):
            if entry == self.scanner.entry(path):
                self.overlaid.pop(path, None)
            elif path not in self.overlaid or entry != self.overlaid[path]:
                yield path, entry, data

    def _contents(self, suspects: list[Suspect]) -> Iterator[Difference]:
        attributes: dict[str, bytes] = {}
        to_convert = []
        for path, status in suspects:
            if status is None:
                yield path, None, b""
            elif (data := self._read(path, status)) is not None:
                entry = (_mode(status), object_id(self.algorithm, b"blob", data))
                differs = entry[0] != LINK and entry != self.scanner.entry(path)
                if differs and _may_convert(data, self._attributes(split(path)[0], attributes)):
                    to_convert.append(path)
                else:
                    yield path, entry, data
        if to_convert:
            yield from self._converted(to_convert)

    def _read(self, path: str, status: os.stat_result) -> bytes | None:
        """Return a file's content, or None if it is unreadable or too large, which counts as unchanged."""
        full_path = os.path.join(self.git.workdir, path)
        data = None
        try:
            if stat.S_ISLNK(status.st_mode):
                data = os.fsencode(os.readlink(full_path))
            elif status.st_size > MAX_FILE_BYTES:
                self.too_large.append(path)
            else:
                with open(full_path, "rb") as file:
                    data = file.read(MAX_FILE_BYTES)
        except OSError:
            return None
        self.scanner.settle(path, status)
        return data

    def _attributes(self, folder: str, known: dict[str, bytes]) -> bytes:
        """Return the text of every .gitattributes that applies in a folder."""
        if folder not in known:
            known[folder] = self._attributes(split(folder[:-1])[0], known) if folder else b""
            if os.path.isfile(path := f"{self.git.workdir}/{folder}.gitattributes"):
                with suppress(OSError), open(path, "rb") as file:
                    known[folder] += file.read(2**20)
        return known[folder]

    def _converted(self, paths: list[str]) -> Iterator[Difference]:
        """Yield the files as `git add` would store them.

        It looks at the index, to leave committed CRLF alone.
        """
        git = GuestGit(self.git.git_dir, self.git.workdir, index="converting")
        self.git.ensure_index(self._first_commit)
        shutil.copyfile(self.git.index, git.index)
        git("update-index", "--add", "--remove", "--replace", "-z", "--stdin", stdin=listing(paths))
        wanted = set(paths)
        for line in fields(git("ls-files", "--stage", "-z")):
            details, _, path = line.partition("\t")
            if path in wanted:
                mode, name, _ = details.split()
                same = (mode, name) == self.scanner.entry(path)
                yield path, (mode, name), b"" if same else git("cat-file", "blob", name)


def _may_convert(data: bytes, attributes: bytes) -> bool:
    return bool(attributes) and (b"\r\n" in data or any(name in attributes for name in _REWRITING_ATTRIBUTES))


def _mode(status: os.stat_result) -> str:
    if stat.S_ISLNK(status.st_mode):
        return LINK
    return PROGRAM if status.st_mode & stat.S_IXUSR else FILE


def _files(folders: dict[str, dict[str, Entry]]) -> dict[str, Entry]:
    return {
        folder + name: entry
        for folder, entries in folders.items()
        for name, entry in entries.items()
        if entry[0] not in (FOLDER, SUBMODULE)
    }
