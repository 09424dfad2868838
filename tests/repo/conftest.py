import pytest

from orchestra.repo.checkpoints import CheckpointRepo
from orchestra.repo.repository import Repository
from tests.support.repos import make_repo


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "repo", {"a.txt": "1\n2\n3\n4\n5\n", "docs/b.md": "b\n"})


@pytest.fixture
def repository(repo, home):
    return Repository.open(repo, home)


@pytest.fixture
def checkpoints(repository, home):
    return CheckpointRepo(repository, home, "run", repository.resolve())
