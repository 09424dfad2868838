import pytest

from tests.support.github import FakeGitHub
from tests.support.jobs import Runner, project
from tests.support.repos import commit_files, make_repo


@pytest.fixture
def hub(tmp_path):
    repo = make_repo(tmp_path / "project", {"README.md": "Sums.\n"})
    commit_files(repo, project())
    with FakeGitHub(tmp_path / "hub") as fake:
        fake.adopt(repo)
        yield fake


@pytest.fixture
def runner(hub, tmp_path):
    return Runner(hub, tmp_path)


@pytest.fixture
def issue(hub):
    return hub.open_issue("add subtracts", "It should add.", "visitor")
