import pytest

from tests.support.github import FakeGitHub


@pytest.fixture
def hub(tmp_path, buggy, monkeypatch):
    with FakeGitHub(tmp_path / "hub") as fake:
        fake.adopt(buggy)
        for name, value in fake.env().items():
            monkeypatch.setenv(name, value)
        yield fake
