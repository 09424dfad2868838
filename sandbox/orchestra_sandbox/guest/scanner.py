"""Finds the files that may differ from the last checkpoint, without reading any."""

from __future__ import annotations

import os
import stat
import time
from collections.abc import Iterator
from operator import attrgetter

from .ignores import Ignores, is_by_product
from .store import FOLDER, SUBMODULE, GuestGit, split
from .watcher import FileWatcher

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .store import Entry

    Signature = tuple[int, int, int, int]
    Suspect = tuple[str, os.stat_result | None]
    """A path, and what is there: None where a file has gone."""

_signature = attrgetter("st_ctime_ns", "st_size", "st_ino", "st_mode")
_MAX_TICK_SECONDS = 0.02
_KINDS = (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)


class Scanner:
    def __init__(self, git: GuestGit, folders: dict[str, dict[str, Entry]], masked: set[str]) -> None:
        self.folders = folders
        """The last checkpoint."""
        self.masked = masked
        """Untracked files and folders that setup or the checks made."""
        self.provisional: set[str] = set()
        """Files that only checkpoints added. A later line in .gitignore takes them out again."""
        self.passed_over: set[str] = set()
        """The ignored and masked files and folders that have been seen."""
        self.submodules: set[str] = set()
        self.since = 0
        """When setup or a check last ended. Whatever has changed since is an agent's doing."""
        self._submodule_touches: dict[str, set[str]] = {}
        self._root = git.workdir + "/"
        self.watcher = FileWatcher(self._root)
        self._clock = os.path.join(git.git_dir, "HEAD")
        self._ignores = Ignores(git)
        self.is_cache = self._ignores.is_cache
        self._settled: dict[str, Signature] = {}
        self._rules: dict[str, bytes] = {}
        self._started = 0
        self._trusted_before = 0
        self._whole_folders = False

    def now(self) -> int:
        """Return the time by the file system's own clock, however coarse that is."""
        os.utime(self._clock)
        return os.stat(self._clock).st_ctime_ns

    def trust(self, moment: int) -> None:
        """Assume that files unchanged since `moment` match the last checkpoint."""
        self._trusted_before = self.since = moment
        try:
            # Commands are running already, and the next scan has to find what they have written.
            for path, _ in self.scan():
                self.unsettle(path)
        finally:
            self._trusted_before = 0

    def start_afresh(self) -> None:
        """Count only changes from now on as an agent's."""
        ended, deadline = self.now(), time.monotonic() + _MAX_TICK_SECONDS
        while self.now() == ended and time.monotonic() < deadline:
            time.sleep(0.001)
        self.since = ended + 1
        self._submodule_touches.clear()

    def take_submodule_touches(self) -> dict[str, set[str]]:
        """Return and clear the changed files and folders of each submodule."""
        touches, self._submodule_touches = self._submodule_touches, {}
        return touches

    def distrust(self, up_to_size: int) -> None:
        self.watcher.mark_all_dirty()
        self._settled = {path: known for path, known in self._settled.items() if known[1] > up_to_size}

    def settle(self, path: str, status: os.stat_result) -> None:
        """Leave this file out of later scans until it changes."""
        # A second write within the same tick of the clock could leave no trace.
        if status.st_ctime_ns < self._started:
            self._settled[path] = _signature(status)

    def unsettle(self, path: str) -> None:
        self._settled.pop(path, None)
        self.watcher.mark_dirty(split(path)[0])

    def entry(self, path: str) -> Entry | None:
        folder, name = split(path)
        entry = self.folders.get(folder, {}).get(name)
        return None if entry and entry[0] == FOLDER else entry

    def is_ignored(self, path: str) -> bool:
        """Return whether a file is untracked, and ignored by its own name or by a folder's."""
        if self.entry(path):
            return False
        folder = split(path)[0]
        while folder not in self.folders:
            if self._ignores.cover(folder[:-1], True):
                return True
            folder = split(folder[:-1])[0]
        return self._ignores.cover(path, False)

    def unmask(self, path: str) -> None:
        """Let one file count again, while its neighbours in a masked folder still do not."""
        reached = ""
        for name in path.split("/"):
            reached += name
            if reached in self.masked:
                self.masked.remove(reached)
                self.masked.update(f"{reached}/{child}" for child in self._list(f"{reached}/") or ())
            reached += "/"

    def scan(self, *, whole_folders: bool = False) -> list[Suspect]:
        """Return the paths that may differ from the last checkpoint.

        With `whole_folders`, a new folder of build output stands for all that is in it.
        """
        self._started, self._whole_folders = self.now(), whole_folders
        found: list[Suspect] = []
        pending = [""]
        self.watcher.catch_up()
        while pending:
            if not self.watcher.is_quiet(folder := pending.pop()):
                self.watcher.watch(folder)
                self._visit(folder, found, pending)
        return found

    def _visit(self, folder: str, found: list[Suspect], pending: list[str]) -> None:
        present = self._list(folder)
        if present is None:
            return
        self._follow_rules(folder, ".gitignore" in present)
        tracked = self.folders.get(folder, {})
        for name in tracked.keys() - present.keys():
            found += self._gone(folder + name, tracked[name][0])
        for name, status in present.items():
            path = folder + name
            # Nearly every file ends here.
            if (
                self._settled.get(path) == _signature(status)
                and name in tracked
                and path not in self.provisional
            ):
                continue
            mode = tracked[name][0] if name in tracked else None
            if stat.S_ISDIR(status.st_mode):
                self._visit_folder(path, status, mode, found, pending)
            elif mode and mode not in (FOLDER, SUBMODULE) and path not in self.provisional:
                self._visit_file(path, status, found, self._trusted_before)
            elif path in self.masked or self._ignores.cover(path, False):
                self.passed_over.add(path)
                found += self._gone(path, mode)
            else:
                found += self._gone(path, mode) if mode == FOLDER else ()
                self._visit_file(path, status, found, 0)

    def _visit_file(
        self, path: str, status: os.stat_result, found: list[Suspect], trusted_before: int
    ) -> None:
        if status.st_ctime_ns < trusted_before:
            self.settle(path, status)
        elif self._settled.get(path) != _signature(status):
            found.append((path, status))

    def _visit_folder(
        self, path: str, status: os.stat_result, mode: str | None, found: list[Suspect], pending: list[str]
    ) -> None:
        if mode == FOLDER:
            pending.append(f"{path}/")
        elif mode == SUBMODULE:
            self._visit_submodule(path, status)
        else:
            found += self._gone(path, mode)
            if path in self.masked or self._ignores.cover(path, True):
                self.passed_over.add(path)
            elif self._whole_folders and is_by_product(split(path)[1]):
                found.append((path, status))
            else:
                pending.append(f"{path}/")

    def _visit_submodule(self, submodule: str, status: os.stat_result) -> None:
        self.submodules.add(submodule)
        pending = [(submodule, status)]
        while pending:
            path, status = pending.pop()
            is_folder = stat.S_ISDIR(status.st_mode)
            if is_folder and self.watcher.is_quiet(f"{path}/"):
                continue
            if status.st_ctime_ns >= self.since:
                self._submodule_touches.setdefault(submodule, set()).add(path)
            if is_folder:
                self.watcher.watch(f"{path}/")
                present = self._list(f"{path}/") or {}
                names = (name for name in present if name != ".git" and not is_by_product(name))
                pending += [(f"{path}/{name}", present[name]) for name in names]

    def _gone(self, path: str, mode: str | None) -> Iterator[Suspect]:
        if mode == FOLDER:
            for name, entry in self.folders[f"{path}/"].items():
                yield from self._gone(f"{path}/{name}", entry[0])
        elif mode:
            self.unsettle(path)
            yield path, None

    def _list(self, folder: str) -> dict[str, os.stat_result] | None:
        """Return a folder's files, links and folders, or None if it cannot be read, which counts as unchanged."""
        try:
            present = _statuses(self._root + folder)
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except OSError:
            return None
        if not folder:
            present.pop(".git", None)
        return present

    def _follow_rules(self, folder: str, has_rules: bool) -> None:
        path, rules = f"{self._root}{folder}.gitignore", b""
        if has_rules and os.path.isfile(path) and os.access(path, os.R_OK):
            with open(path, "rb") as file:
                rules = file.read(2**20)
        if rules != self._rules.get(folder, b""):
            self._rules[folder] = rules
            self._ignores.forget()


def _statuses(folder: str) -> dict[str, os.stat_result]:
    # Through a descriptor, the system does not walk the whole path again for each file.
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    statuses = {}
    try:
        for name in os.listdir(descriptor):
            try:
                status = os.lstat(name, dir_fd=descriptor)
            except FileNotFoundError:
                continue
            if stat.S_IFMT(status.st_mode) in _KINDS:
                statuses[name] = status
    finally:
        os.close(descriptor)
    return statuses
