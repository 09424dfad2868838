"""What an agent has left in the clone that is in no checkpoint."""

from __future__ import annotations

import os
from collections.abc import Iterator

from .files import digest, originals
from .ignores import is_by_product
from .shelved import Shelved
from .store import GuestGit, split
from .worktree import Worktree


class Omissions:
    """Tracks the agent's files that checkpoints leave out, and why."""

    def __init__(self, files: Worktree, clone: GuestGit) -> None:
        self._files = files
        self._scanner = files.scanner
        self._root = files.git.workdir + "/"
        self._real_root = os.path.realpath(self._root) + "/"
        self._shelved = Shelved(clone)
        self._written: set[str] = set()
        self._touched_in_submodules: set[str] = set()
        self._submodule_edits: dict[str, list[str]] = {}
        self._touched: set[str] = set()

    def add_written(self, path: str) -> str | None:
        """Track a file that a file tool wrote. Return its path in the clone, or None if it is elsewhere."""
        if inside := self._in_clone(path):
            self._written.add(inside)
        return inside

    def predict_left_out(self, written: str) -> dict[str, str]:
        """Return what `work` will say of a file that has just been written."""
        path = self._in_clone(written)
        if not path:
            return {}
        if self._is_in_submodule(path):
            cause = "submodule"
        elif self._scanner.is_ignored(path):
            cause = "ignored"
        elif self._files.may_be_filtered(path, {}) and self._files.filters.covered([path]):
            cause = "filter"
        else:
            return {}
        return {path: cause} if self._differs_from_original(path) else {}

    def _differs_from_original(self, path: str) -> bool:
        return digest(self._real_root + path) != originals.get(self._real_root + path)

    def _is_in_submodule(self, path: str) -> bool:
        return any(path.startswith(f"{submodule}/") for submodule in self._scanner.submodules)

    def _in_clone(self, path: str) -> str | None:
        real = os.path.realpath(os.path.join(self._root, path))
        if not real.startswith(self._real_root) or real.startswith(f"{self._real_root}.git/"):
            return None
        return real[len(self._real_root) :]

    def work(self, base: str) -> dict[str, str]:
        """Return the agent's files that the checkpoint just taken lacks, each with the cause."""
        found = {}
        for path, (place, blob) in self._shelved.files(base).items():
            entry = self._scanner.entry(path)
            if blob != (entry and entry[1]) and not is_by_product(path):
                found[path] = place
        for path in list(self._written):
            if self._scanner.entry(path) or path in self._files.too_large:
                continue
            if not os.path.isfile(self._root + path):
                self._written.discard(path)
            elif self._differs_from_original(path):
                found[path] = "submodule" if self._is_in_submodule(path) else "ignored"
        found.update(dict.fromkeys(self._edits_in_submodules(), "submodule"))
        found.update(dict.fromkeys(self._files.unfiltered, "filter"))
        return found

    def survey(self) -> None:
        """Note what commands did to files that are ignored or set aside. Call it before a check can do the same."""
        pending = [path for path in self._scanner.passed_over if not is_by_product(path)]
        while pending:
            full = self._root + (path := pending.pop())
            try:
                if os.path.isdir(full) and not os.path.islink(full):
                    names = os.listdir(full)
                    if not self._scanner.is_cache(path):
                        pending += [f"{path}/{name}" for name in names if not is_by_product(name)]
                elif os.lstat(full).st_ctime_ns >= self._scanner.since:
                    self._touched.add(path)
            except OSError:
                continue

    def output(self) -> list[str]:
        """Return the surveyed files that are still missing. They may be work, or only a command's output."""
        missing = (path for path in self._touched - self._written if not self._scanner.entry(path))
        return sorted(path for path in missing if os.path.lexists(self._root + path))

    def _edits_in_submodules(self) -> Iterator[str]:
        for submodule, touched in self._scanner.take_submodule_touches().items():
            self._touched_in_submodules |= touched
            differing = self._differing(submodule)
            self._submodule_edits[submodule] = [
                path
                for path in differing
                if not is_by_product(path[len(submodule) :]) and self._is_touched(path)
            ]
        for edits in self._submodule_edits.values():
            yield from edits

    def _differing(self, submodule: str) -> list[str]:
        folder, entry = self._root + submodule, self._scanner.entry(submodule)
        if not (entry and os.path.isdir(f"{folder}/.git")):
            inside = (path for path in self._touched_in_submodules if path.startswith(f"{submodule}/"))
            return [path for path in inside if os.path.isfile(self._root + path)]
        git = GuestGit(f"{folder}/.git", folder)
        paths = git.ask(
            "diff", "--name-only", "-z", "--no-renames", "--ignore-submodules=none", entry[1], "--"
        )
        paths += git.ask("ls-files", "-z", "--others", "--exclude-standard")
        return [f"{submodule}/{path.rstrip('/')}" for path in paths]

    def _is_touched(self, path: str) -> bool:
        """Return whether an agent changed this path in a submodule. Setup may have changed some too."""
        if os.path.isdir(self._root + path):
            return any(f"{touched}/".startswith(f"{path}/") for touched in self._touched_in_submodules)
        # A deleted file leaves its trace on a folder.
        while path and not os.path.lexists(self._root + path):
            path = split(path)[0][:-1]
        return path in self._touched_in_submodules
