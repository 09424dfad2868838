import pytest

from orchestra.publish.destination import Destination
from orchestra.repo.repository import Repository
from tests.support.repos import git, make_repo

FILES = {"calc.py": "total = sum(prices)\n", "src/app.py": "print(1)\n"}


@pytest.fixture
def repo(tmp_path):
    """A repository whose origin is a bare one beside it."""
    folder = make_repo(tmp_path / "project", FILES)
    git(tmp_path, "clone", "--quiet", "--bare", folder, "origin.git")
    git(folder, "remote", "add", "origin", tmp_path / "origin.git")
    return folder


@pytest.fixture
def ours(repo, home):
    return Destination(Repository.open(repo, home), "origin", None, None)


@pytest.fixture
def theirs(repo, tmp_path, home):
    git(tmp_path, "clone", "--quiet", "origin.git", "other")
    return Destination(Repository.open(tmp_path / "other", home), "origin", None, None)
