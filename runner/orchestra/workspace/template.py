"""What all of a run's sandboxes are made from, worked out once. Everything here blocks."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from orchestra.core.environment import Environment
from orchestra.core.errors import RunFailed
from orchestra.core.events import Note
from orchestra.core.home import OrchestraHome
from orchestra.core.notes import ProgressNote, WarningNote
from orchestra.environment.detect import setup_after_change
from orchestra.repo import lfs
from orchestra.repo.checkpoints import CheckpointRepo
from orchestra.repo.git import GitError
from orchestra.repo.submodules import Submodule, submodules
from orchestra.repo.trees import SUBMODULE, CommitTree
from orchestra.workspace.snapshots import Snapshots

# Below this, cloning takes less time than saving a snapshot would.
FILES_WORTH_A_SNAPSHOT = 2000


@dataclass
class SandboxTemplate:
    """The image, snapshots and Git features that a run's sandboxes need."""

    checkpoints: CheckpointRepo
    environment: Environment
    home: OrchestraHome
    note: Note
    image: str | None = None
    snapshots: Snapshots | None = None
    uses_lfs: bool = False
    uses_other_filters: bool = False
    has_submodules: bool = False
    is_wanted: Callable[[], bool] = lambda: True
    """Once this is false, an image's build is given up at its next line of progress."""

    def prepare(self, kind: str) -> None:
        """Fill in the fields from the base commit, and build the image if `kind` is `docker`."""
        entries = self._files.entries
        pinned = {path: entry.id for path, entry in entries.items() if entry.mode == SUBMODULE}
        self.has_submodules = bool(pinned)
        attributes = (self._files.read(path) for path in entries if path.endswith(".gitattributes"))
        filters = {name for text in attributes for name in re.findall(rb"filter=(\S+)", text or b"")}
        self.uses_lfs, self.uses_other_filters = b"lfs" in filters, bool(filters - {b"lfs"})
        absent = self._fetch_large_files() if self.uses_lfs else []
        if kind != "docker":
            return
        from orchestra.environment.image import prepare_image

        environment = self.environment
        self.image = prepare_image(environment, self._files, self._report_build)
        if environment.setup or len(entries) > FILES_WORTH_A_SNAPSHOT:
            dependencies = {
                path: entries[path].id for path in environment.dependency_files if path in entries
            }
            trusted = bool(pinned and self.checkpoints.repository.trusted_addresses)
            inputs = [
                self.image,
                environment.setup,
                environment.env,
                dependencies,
                pinned,
                trusted,
                absent,
            ]
            self.snapshots = Snapshots(self.home, self.checkpoints, inputs)

    def _report_build(self, text: str) -> None:
        if not self.is_wanted():
            raise RunFailed("The image is no longer needed.")
        self.progress(text)

    def progress(self, text: str) -> None:
        self.note(ProgressNote(text))

    def warn(self, text: str) -> None:
        self.note(WarningNote(text))

    def setup_for(self, commit: str, *, offline: bool) -> tuple[str, ...] | None:
        """Return the setup of a commit whose dependency files differ from the base's, and otherwise None."""
        environment, changes = self.environment, self.checkpoints.changes(self.checkpoints.base, commit)
        differs = any(change.path in environment.dependency_files for change in changes)
        # Offline, commands that the base never ran could only fail.
        if offline or not environment.setup_is_detected:
            return environment.setup if differs else None
        if not differs and all(change.kind != "added" for change in changes):
            return None
        setup = setup_after_change(
            environment, self.checkpoints.files(commit), [change.path for change in changes]
        )
        linters = dict.fromkeys(command for linter in environment.linters for command in linter.setup)
        return setup and (*setup, *(command for command in linters if command in environment.setup))

    @cached_property
    def submodules(self) -> list[Submodule]:
        if not self.has_submodules:
            return []
        self.progress("Finding the submodules")
        found = submodules(self.checkpoints.repository, self.checkpoints.base, self.home)
        for submodule in found:
            if not submodule.source:
                self.warn(f"The submodule {submodule.path} is empty in the sandbox: {submodule.problem}")
        return found

    @cached_property
    def browser_image(self) -> str:
        from orchestra.environment.browser_image import prepare_browser_image

        return prepare_browser_image(self.environment, self._files, self._report_build)

    @cached_property
    def _files(self) -> CommitTree:
        return self.checkpoints.files(self.checkpoints.base)

    def _fetch_large_files(self) -> list[str]:
        """Fetch the base's Git LFS objects, and return those that are still missing."""
        checkpoints, repository = self.checkpoints, self.checkpoints.repository
        names = sorted(lfs.pointers(checkpoints.git, checkpoints.base))
        if not all(map(checkpoints.large_file, names)):
            self.progress("Fetching Git LFS files")
            try:
                repository.move_large_files("fetch", "origin", checkpoints.base, repository.login)
            except GitError as error:
                self.warn(f"Some Git LFS files are only pointers in the sandbox. {error}")
        return [name for name in names if not checkpoints.large_file(name)]
