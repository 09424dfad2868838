"""Keeps every test away from the user's own store, keys and Git settings."""

import gc
import os

import pytest
from hypothesis import settings

from orchestra.core.home import OrchestraHome

pytest_plugins = ["tests.support.tiers"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

ACCOUNT_VARIABLES = (
    "ANTHROPIC_",
    "OPENAI_",
    "AZURE_OPENAI_",
    "GOOGLE_",
    "GEMINI_",
    "CLAUDE",
    "OLLAMA_",
    "GITHUB_",
    "GH_",
    "GITLAB_",
    "GITEA_",
    "OTEL_",
)


def pytest_collection_finish():
    """Every SDK is loaded by now, and each full collection would scan them all again."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """The test's own ORCHESTRA_HOME."""
    folder = tmp_path_factory.mktemp("home")
    for name in [name for name in os.environ if name.startswith(ACCOUNT_VARIABLES)]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("ORCHESTRA_HOME", str(folder))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    return OrchestraHome(folder)


@pytest.fixture
def buggy(tmp_path):
    """A repository whose `add` subtracts, with a script that checks it."""
    from tests.support.repos import make_repo
    from tests.support.runs import BUGGY

    return make_repo(tmp_path / "project", BUGGY)


@pytest.fixture
def in_memory(monkeypatch):
    """Runs in this process keep their files in memory, and start a sandbox only for a command."""
    from tests.support.memory_workspace import MemoryWorkspaces

    monkeypatch.setattr("orchestra.runs.resources.SandboxWorkspaces", MemoryWorkspaces)


@pytest.fixture(scope="session")
def gitea_server():
    from tests.support.gitea import GiteaServer

    with GiteaServer() as server:
        yield server
