import base64
import os
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from orchestra.core.errors import UsageError
from orchestra.repo.addresses import is_on_origin_host, resolved
from orchestra.repo.git import GitError
from orchestra.repo.remotes import Login
from orchestra.repo.repository import Head, Repository
from tests.support.repos import commit_files, git, make_repo, write_files


def test_opens_subfolders_worktrees_and_bare_repositories(repo, home, tmp_path):
    git(repo, "worktree", "add", "--detach", tmp_path / "linked")
    git(repo, "clone", "--bare", repo, tmp_path / "bare")
    inner, linked, bare = (Repository.open(tmp_path / name, home) for name in ("repo/docs", "linked", "bare"))
    assert (inner.root, inner.subfolder, inner.current_branch()) == (repo, "docs", "main")
    assert (linked.git_dir, linked.current_branch()) == (repo / ".git", None)
    assert not bare.is_dirty()
    for opened in (inner, linked, bare):
        assert list(opened.working_files().paths()) == ["a.txt", "docs/b.md"]


@pytest.mark.parametrize(
    "command",
    ["status", "switch --detach", "switch --orphan new", "switch -c a/é", "update-ref refs/tags/HEAD HEAD"],
)
def test_head_is_read_while_opening(repo, home, command):
    git(repo, *command.split())
    repository = Repository.open(repo / ".git/..", home)
    assert (repository.root, repository.git_dir) == (repo, repo / ".git")
    assert repository.head == Head(repository.find("HEAD"), repository.current_branch())


def test_each_bad_start_gets_one_sentence(repository, home, tmp_path, monkeypatch):
    (tmp_path / "plain").mkdir()
    git(tmp_path, "init", "empty")
    for name, cause in [
        ("plain", "not in a Git repository"),
        ("empty", "no commits"),
        ("absent", "not a folder"),
    ]:
        with pytest.raises(UsageError, match=cause):
            Repository.open(tmp_path / name, home)
    with pytest.raises(UsageError, match="Could not fetch"):
        Repository.open(f"file://{tmp_path}/absent", home)
    for ref in ("mian", "--all"):
        with pytest.raises(UsageError, match=r"names no commit.*main"):
            repository.resolve(ref)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UsageError, match="Git is not installed"):
        Repository.open(repository.root, home)


def test_a_hooks_variables_do_not_point_git_elsewhere(repo, home, tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_DIR", str(tmp_path / "elsewhere"))
    monkeypatch.setenv("GIT_INDEX_FILE", str(tmp_path / "index"))
    assert not Repository.open(repo, home).is_dirty()


def test_a_url_is_cached_and_refreshed_and_keeps_its_own_branches(repo, home):
    first = Repository.open(f"file://{repo}", home)
    git(first.root, "branch", "orchestra/mine", "HEAD")
    newer = commit_files(repo, {"c": "c"})
    git(repo, "branch", "topic")
    second = Repository.open(f"file://{repo}", home)
    assert (second.root, second.current_branch()) == (first.root, "main")
    assert second.resolve() == second.resolve("topic") == newer != second.resolve("orchestra/mine")


def test_a_dirty_commit_touches_neither_index_nor_head(repo, repository):
    head = repository.resolve()
    assert repository.commit_dirty() == head
    write_files(repo, {"a.txt": None, "new": "n", ".gitignore": "secret", "secret": "s"})
    index = (repo / ".git/index").read_bytes()
    assert repository.is_dirty()
    paths = repository.files(repository.commit_dirty()).paths()
    assert paths == repository.working_files().paths() == [".gitignore", "docs/b.md", "new"]
    assert ((repo / ".git/index").read_bytes(), repository.resolve()) == (index, head)


def test_links_are_followed_only_within_the_tree(repo, repository, tmp_path):
    (tmp_path / "outside").write_text("private")
    links = {
        "same": "docs/b.md",
        "folder": "docs",
        "up": "../outside",
        "far": tmp_path / "outside",
        "loop": "loop",
    }
    for name, target in (links | {"config": ".git/config"}).items():
        os.symlink(target, repo / name)
    for tree in (repository.files(commit_files(repo, {})), repository.working_files()):
        assert tree.read("same") == tree.read("folder/b.md") == b"b\n"
        for path in ("up", "far", "loop", "config", "docs", "../outside", "absent"):
            assert tree.read(path) is None


def test_a_push_is_never_forced_and_runs_no_hook(repo, repository, tmp_path):
    git(repo, "clone", "--bare", repo, tmp_path / "remote")
    git(repo, "remote", "add", "origin", tmp_path / "remote")
    old, new = (
        repository.resolve(),
        commit_files(repo, {"hooks/pre-push": f"#!/bin/sh\ntouch {tmp_path}/ran"}),
    )
    (repo / "hooks/pre-push").chmod(0o755)
    git(repo, "config", "core.hooksPath", "hooks")
    repository.push("origin", new, "refs/heads/topic")
    with pytest.raises(GitError, match="non-fast-forward"):
        repository.push("origin", old, "refs/heads/topic")
    repository.fetch("origin", ["refs/heads/topic:refs/orchestra/seen"])
    assert (
        repository.find("refs/orchestra/seen") == repository.remote_refs("origin")["refs/heads/topic"] == new
    )
    assert not (tmp_path / "ran").exists()
    git(repo, "push", "origin", "main")
    assert (tmp_path / "ran").exists()


def test_a_token_reaches_the_server_and_is_never_stored(repo, home):
    class Guarded(SimpleHTTPRequestHandler):
        def __init__(self, *arguments):
            super().__init__(*arguments, directory=repo)

        def do_GET(self):
            if self.headers.get_all("Authorization") == ["Basic " + base64.b64encode(b"me:t0k/en").decode()]:
                return super().do_GET()
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="git"')
            return self.end_headers()

    git(repo, "update-server-info")
    with ThreadingHTTPServer(("127.0.0.1", 0), Guarded) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"127.0.0.1:{server.server_port}"
        with pytest.raises(UsageError, match="Could not fetch"):
            Repository.open(f"http://{address}/.git", home)
        clone = Repository.open(f"http://me:t0k%2Fen@{address}/.git", home)
        assert "t0k" not in (clone.root / "config").read_text()
        # As a CI checkout leaves it.
        git(clone.root, "config", f"http.http://{address}/.extraheader", "Authorization: Basic c3RhbGU=")
        assert "refs/heads/main" in clone.remote_refs("origin", login=Login("t0k/en", "me"))
        server.shutdown()


def test_a_slow_command_is_stopped(repository):
    with pytest.raises(GitError, match="took more than"):
        repository.git.with_config(("alias.wait", "!sleep 600"))("wait", timeout=0.1)


@pytest.mark.parametrize(
    ("address", "origin", "near"),
    [
        ("../lib.git", "git@forge.example:team/app.git", True),
        ("../../other/lib", "git@forge.example:team/app.git", True),
        ("https://FORGE.example/lib", "ssh://git@forge.example:2222/app", True),
        ("../../../elsewhere.example/lib", "https://forge.example/team/app", False),
        ("https://forge.example@elsewhere.example/lib", "https://forge.example/app", False),
        ("https://elsewhere.example#@forge.example/lib", "https://forge.example/app", False),
        ("https://forge.example:8080/lib", "https://forge.example/app", False),
        ("https://forge.example:port/lib", "https://forge.example/app", False),
        ("forge.example:x@[elsewhere.example]:lib", "https://forge.example/app", False),
        ("../lib", "/projects/app", False),
        ("file:///projects/lib", "file:///projects/app", False),
        ("ext::lib", "", False),
    ],
)
def test_which_addresses_are_on_origins_host(address, origin, near):
    assert is_on_origin_host(resolved(address, origin), origin) == near


def test_a_committed_link_does_not_lead_to_an_untracked_file(tmp_path, home):
    repo = make_repo(tmp_path / "repo", {"notes.md": "shared"})
    for link, target in {"AGENTS.md": ".env", "CLAUDE.md": "notes.md", "here": "."}.items():
        (repo / link).symlink_to(target)
    git(repo, "add", ".")
    (repo / ".env").write_text("private")
    (repo / "mine.md").symlink_to(".env")
    files = Repository.open(repo, home).working_files()
    assert [files.read(path) for path in ("AGENTS.md", "here/.env")] == [None, None]
    assert [files.read(path) for path in ("CLAUDE.md", ".env", "mine.md")] == [
        b"shared",
        b"private",
        b"private",
    ]
