import pytest

from orchestra.workspace.snapshots import prune
from tests.support.docker import base_image
from tests.support.repos import make_repo
from tests.support.workspaces import Project


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "repo", {"app.py": "one\n", "lib/util.py": "two\n", "deps.txt": "a\n"})


@pytest.fixture
async def project(home):
    opened = []

    def open_project(folder, **options):
        opened.append(Project(folder, home, **options))
        return opened[-1]

    yield open_project
    for opened_project in opened:
        await opened_project.pool.close()


@pytest.fixture
def pruned(home):
    base_image()
    yield
    prune(home, unused_days=0)
