"""A real repository with a real pool of workspaces."""

import itertools

from orchestra.core.codec import to_data
from orchestra.core.environment import Environment
from orchestra.core.secrets import Redactor
from orchestra.repo.checkpoints import CheckpointRepo
from orchestra.repo.repository import Repository
from orchestra.repo.submodules import use_listed_addresses
from orchestra.workspace.pool import SandboxWorkspaces

_run_ids = itertools.count(1)


class Project:
    """One run's view of a repository. Close it."""

    def __init__(
        self, folder, home, *, kind="host", base="HEAD", secrets=(), trusted=False, pool=None, **environment
    ):
        self.repository = Repository.open(folder, home)
        self.base = self.repository.resolve(base)
        if trusted:
            use_listed_addresses(self.repository, self.base)
        self.history = CheckpointRepo(self.repository, home, f"run{next(_run_ids)}", self.base)
        self.notes = []
        self.pool = SandboxWorkspaces(
            self.history,
            Environment(**environment),
            kind=kind,
            redactor=Redactor(secrets),
            note=lambda payload: self.notes.append((payload.kind, to_data(payload))),
            home=home,
            **(pool or {}),
        )
        self.main = self.pool.open("main", self.base)

    async def sh(self, command, workspace=None):
        result = await (workspace or self.main).run(command, timeout=120)
        assert result.exit_code == 0, result.output
        return result.output.strip()

    async def changes(self, **options):
        """Take a checkpoint, and return the whole change as {path: kind}."""
        await self.main.checkpoint(**options)
        return {each.path: each.kind for each in self.history.changes(self.base, self.main.head)}

    def noted(self, kind):
        return [data for noted, data in self.notes if noted == kind]

    def setups(self):
        return sum(note["text"].startswith("Setting up") for note in self.noted("progress"))
