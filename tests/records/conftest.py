import pytest

from tests.support.machines import Machine
from tests.support.repos import git


@pytest.fixture
def remote(buggy, tmp_path):
    git(tmp_path, "clone", "--quiet", "--bare", buggy, "remote.git")
    return tmp_path / "remote.git"


@pytest.fixture
def here(remote, tmp_path):
    machine = Machine.cloning(remote, tmp_path / "here")
    machine.use()
    return machine


@pytest.fixture
def there(remote, tmp_path):
    return Machine.cloning(remote, tmp_path / "there")
