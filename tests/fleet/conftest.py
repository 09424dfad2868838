import os
import threading

import pytest

import orchestra
from orchestra.core.home import OrchestraHome
from tests.support import needs
from tests.support.fleet import PATIENCE, configure, temporal_server, until, worker_here
from tests.support.repos import git
from tests.support.runs import MODEL


@pytest.fixture(scope="session")
def temporal(tmp_path_factory):
    with temporal_server(needs.program("temporal"), tmp_path_factory.mktemp("temporal")) as address:
        yield address


@pytest.fixture
def settings(temporal):
    """With a queue of the test's own."""
    return {"address": temporal, "task_queue": os.urandom(4).hex(), "push_interval": 0.2}


@pytest.fixture
def sender(settings, buggy, home, tmp_path, monkeypatch):
    # A worker's artifacts go under the current folder.
    monkeypatch.chdir(tmp_path)
    configure(home, settings)
    return Sender(settings, buggy, tmp_path)


@pytest.fixture
def gate():
    held = Gate()
    yield held
    held.open()


class Sender:
    """A repository with a remote, on a machine that sends its runs to the fleet."""

    def __init__(self, settings, repo, folder):
        self.settings, self.repo, self.folder, self.remote = settings, repo, folder, folder / "remote.git"
        git(folder, "clone", "--quiet", "--bare", repo, self.remote)
        git(repo, "remote", "add", "origin", self.remote)
        git(repo, "fetch", "--quiet", "origin")

    def worker(self, name="worker", served=(), **own):
        home = configure(OrchestraHome(self.folder / name), self.settings, **{"sandbox": "host", **own})
        return worker_here(home, served=served)

    async def submit(self, goal="Fix add", **more):
        usual = {"repo": self.repo, "sandbox": "host", "model": MODEL, "setup": [], "checks": []}
        return await orchestra.start(goal, detach=True, **usual | more)


class Gate:
    """Holds a fake provider's reply back."""

    def __init__(self):
        self._reached, self._opened = threading.Event(), threading.Event()
        self.open = self._opened.set

    def hold(self):
        self._reached.set()
        self._opened.wait(PATIENCE)

    async def reached(self):
        await until(self._reached.is_set)
