"""The one repository that a server is for. No client can name another."""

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
    folder: Path
    """Many clients start a server in a folder of their own, where only prompts and sessions can work."""

    def open(self) -> Repository:
        repository = Repository.open(self.folder, orchestra_home())
        if repository.bare:
            raise UsageError(f"{repository.root} is bare. Serve a clone that has a working tree.")
        return repository

    @property
    def root(self) -> str:
        """As runs record it."""
        return repository_at(self.folder) or str(self.open().root)

    async def run(self, name: str) -> Run:
        run = await find(name, repo=self.root)
        self.require_own((await run.run_state()).spec.repository, f"Run {run.id}")
        return run

    def require_own(self, repository: str, subject: str) -> None:
        if repository != self.root:
            raise UsageError(f"{subject} belongs to another repository, and this server is for {self.root}.")
