"""Clones of one remote, each with a store of its own, as on separate machines."""

import os
from dataclasses import dataclass
from pathlib import Path

import orchestra
from orchestra.core.home import OrchestraHome
from tests.support.repos import git


@dataclass(frozen=True)
class Machine:
    repo: Path
    home: OrchestraHome

    @classmethod
    def cloning(cls, remote, folder):
        (folder / "home").mkdir(parents=True)
        git(folder, "clone", "--quiet", "--no-local", remote, "project")
        return cls(folder / "project", OrchestraHome(folder / "home"))

    def use(self):
        """From now on, this process is on this machine. The `home` fixture undoes it."""
        os.environ["ORCHESTRA_HOME"] = str(self.home)
        return self.repo

    async def fetch(self, run, **options):
        (fetched,) = await orchestra.fetch(run.id, repo=self.use(), **options)
        return fetched

    async def take(self, run, model=None, *, trust=True):
        """The run, as this machine has it after a fetch."""
        await self.fetch(run, trust=trust)
        return await orchestra.find(run.id, models=model.options(self.repo)["models"] if model else {})
