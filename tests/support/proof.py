"""A real repository, and a verifier whose checks run in real host sandboxes."""

import os
import sys
from contextlib import asynccontextmanager
from pathlib import Path

from orchestra.core.environment import Environment
from orchestra.core.home import OrchestraHome
from orchestra.core.secrets import Redactor
from orchestra.proof.run_checks import run_checks
from orchestra.proof.settings import ProofSettings
from orchestra.proof.verifier import CheckVerifier
from orchestra.repo.checkpoints import CheckpointRepo
from orchestra.repo.repository import Repository
from orchestra.workspace.pool import SandboxWorkspaces
from tests.support.repos import commit_files, git, make_repo

PYTEST = "python -m pytest -q"
KNOWN_SECRET = "hunter2-of-this-run"
# Sandboxes have a home of their own, so the tools' folders are named outright.
VARIABLES = {
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    "RUSTUP_HOME": os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup")),
    "GOCACHE": os.environ.get("GOCACHE", str(Path.home() / ".cache/go-build")),
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
}


def kinds(proof):
    return [flag.kind for flag in proof.flags]


class Tree(dict):
    """Files in memory, as a `FileTree`."""

    def paths(self):
        return list(self)

    def read(self, path):
        return self[path].encode() if path in self else None


class Project:
    setup_failures = ()

    def __init__(self, folder, files, checks=(PYTEST,), setup=()):
        self.repo, self.home = make_repo(folder / "repo", files), OrchestraHome(folder / "home")
        self.base = git(self.repo, "rev-parse", "HEAD")
        self.history = CheckpointRepo(Repository.open(self.repo, self.home), self.home, "run", self.base)
        self.environment = Environment(checks=tuple(checks), setup=tuple(setup), env=VARIABLES)
        self.redactor = Redactor([KNOWN_SECRET])
        self.opened = []

    def commit(self, files):
        git(self.repo, "switch", "--quiet", "--detach", self.base)
        return commit_files(self.repo, files)

    def open(self, name, commit, *, for_checks):
        self.opened.append(name)
        return self._pool.open(name, commit, for_checks=for_checks)

    def verifier(self, identity="host", **settings):
        where = self, self.history, self.base, self.environment
        return CheckVerifier(*where, ProofSettings(**settings), identity, self.redactor, _ignore, self.home)

    async def verify(self, files, **settings):
        async with self.sandboxes():
            return await self.verifier(**settings).verify(self.commit(files) if files else self.base)

    async def run(self, *commands):
        async with self.sandboxes():
            return await run_checks(self, self.base, commands, timeout=240, redactor=self.redactor)

    @asynccontextmanager
    async def sandboxes(self):
        self._pool = SandboxWorkspaces(
            self.history, self.environment, kind="host", redactor=self.redactor, note=_ignore, home=self.home
        )
        try:
            yield
        finally:
            await self._pool.close()


def _ignore(*note):
    pass
