"""The repository that a server serves."""

from dataclasses import dataclass
from pathlib import Path

from orchestra.core.errors import UsageError
from orchestra.core.home import orchestra_home
from orchestra.repo.find_repo import repository_at
from orchestra.repo.repository import Repository
from orchestra.runs.api import find
from orchestra.runs.handle import Run


@dataclass(frozen=True)
class ServedRepository:
    """The only repository that clients can work on."""

    folder: Path
    """It need not be a repository: many clients start servers elsewhere, and prompts and sessions still work."""

    def open(self) -> Repository:
        """Open the repository, and refuse a bare one."""
        repository = Repository.open(self.folder, orchestra_home())
        if repository.bare:
            raise UsageError(f"{repository.root} is bare. Serve a clone that has a working tree.")
        return repository

    @property
    def root(self) -> str:
        """The repository's path, as runs record it."""
        return repository_at(self.folder) or str(self.open().root)

    async def run(self, name: str) -> Run:
        """Find a run, and refuse one that belongs to another repository."""
        run = await find(name, repo=self.root)
        self.require_own((await run.run_state()).spec.repository, f"Run {run.id}")
        return run

    def require_own(self, repository: str, subject: str) -> None:
        """Refuse `subject` if it belongs to another repository."""
        if repository != self.root:
            raise UsageError(f"{subject} belongs to another repository, and this server is for {self.root}.")
