import pytest

from orchestra.forges.choose import forge_for
from orchestra.forges.registry import KINDS
from orchestra.repo.git import Git
from orchestra.repo.remotes import Login, logged_in
from tests.support.github import FakeGitHub
from tests.support.gitlab import FakeGitLab
from tests.support.repos import commit_files, git, make_repo

LINES = "".join(f"line {number}\n" for number in range(1, 31))


class HostedRepository:
    """A hosted repository, its clone, and the forge that Orchestra chooses for it."""

    def __init__(self, host, folder, monkeypatch):
        self.host = host
        self.repo = make_repo(folder / "clone", {"app.py": LINES})
        host.adopt(self.repo)
        self.forge = forge_for(host.clone_url, host.env())
        self.waits = []
        self.forge.api.sleep = self.waits.append
        monkeypatch.setenv("GIT_TERMINAL_PROMPT", "0")
        login = Login(self.forge.token, KINDS[self.forge.server.kind].git_user)
        for name, value in logged_in(Git(self.repo), host.clone_url, login).env.items():
            monkeypatch.setenv(name, value)

    def push(self, branch, files=None):
        """By default, adds a line 11 to app.py."""
        git(self.repo, "checkout", "--quiet", "--detach", "main")
        commit = commit_files(
            self.repo, files or {"app.py": LINES.replace("line 11\n", "new\nline 11\n")}, branch
        )
        git(self.repo, "push", "--quiet", "origin", f"HEAD:refs/heads/{branch}")
        return commit


@pytest.fixture
def github(tmp_path, monkeypatch):
    with FakeGitHub(tmp_path / "forge") as host:
        host.max_page_size = 2
        yield HostedRepository(host, tmp_path, monkeypatch)


@pytest.fixture
def gitlab(tmp_path, monkeypatch):
    with FakeGitLab(tmp_path / "forge") as host:
        host.max_page_size = 2
        yield HostedRepository(host, tmp_path, monkeypatch)


@pytest.fixture
def gitea(gitea_server, tmp_path, monkeypatch):
    return HostedRepository(gitea_server.new_repository(), tmp_path, monkeypatch)


@pytest.fixture(params=["github", "gitlab", "gitea"])
def hosted(request):
    return request.getfixturevalue(request.param)
