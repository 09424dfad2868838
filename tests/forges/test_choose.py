import os
import subprocess

import pytest

from orchestra.core.errors import UsageError
from orchestra.forges.choose import forge_for
from orchestra.repo.git import Git
from tests.support.github import FakeGitHub
from tests.support.repos import git

TOKENS = {"GITHUB_TOKEN": "hub", "GITLAB_TOKEN": "lab", "GITEA_TOKEN": "tea", "PATH": os.devnull}
ENTERPRISE = {"GITHUB_API_URL": "https://ghe.test/api/v3", "GITHUB_REPOSITORY": "o/r"}
PUBLIC = ("https://api.github.com", "o/r", "hub")


def chosen(remote, variables=None, **options):
    forge = forge_for(remote, TOKENS | (variables or {}), **options)
    return forge and (forge.server.api_url, forge.repository, forge.token)


@pytest.mark.parametrize(
    "remote",
    [
        "https://github.com/o/r",
        "https://me:pass@GitHub.com/o/r.git/",
        "git@github.com:o/r.git",
        "ssh://git@ssh.github.com:443/o/r.git",
    ],
)
def test_every_spelling_of_a_remote(remote):
    assert chosen(remote) == PUBLIC


@pytest.mark.parametrize(
    "remote",
    [
        "https://github.com.other.test/o/r",
        "https://github.com@other.test/o/r",
        "https://gitlab.other.test/o/r",
        "https://github.com/o/../r",
        "/srv/github.com/o/r",
        "file:///srv/o/r",
    ],
)
def test_any_other_remote_has_no_forge(remote):
    assert chosen(remote) is None


def test_servers_that_the_user_names():
    enterprise = ("https://ghe.test/api/v3", "o/r", "hub")
    assert chosen("git@ghe.test:o/r", ENTERPRISE) == enterprise
    assert chosen("/srv/mirror.git", ENTERPRISE) == enterprise
    assert chosen("git://mirror.test/o/r", ENTERPRISE) == enterprise
    assert chosen("https://other.test/x/y", ENTERPRISE) is None
    assert chosen("git@gitlab.com:a/b/c.git", ENTERPRISE) == ("https://gitlab.com/api/v4", "a/b/c", "lab")
    assert chosen("https://lab.test/a/b", {"CI_API_V4_URL": "https://lab.test/api/v4"})[2] == "lab"
    forgejo = {"kind": "Forgejo", "api_url": "https://host.test/git/api/v1/"}
    assert chosen("https://host.test/git/o/r.git", **forgejo) == (
        "https://host.test/git/api/v1",
        "o/r",
        "tea",
    )
    assert chosen("https://other.test/o/r.git", **forgejo) is None


def test_a_rewritten_remote_counts_in_either_form():
    assert chosen("hub:o/r", rewritten_url="https://github.com/o/r") == PUBLIC
    assert chosen("https://github.com/o/r", rewritten_url="/srv/mirror.git") == PUBLIC
    proxy = {"GITHUB_API_URL": "http://127.0.0.1:1"}
    assert chosen("https://github.com/o/r", proxy, rewritten_url="/srv/m") == (
        "http://127.0.0.1:1",
        "o/r",
        "hub",
    )


@pytest.mark.parametrize(
    ("remote", "variables", "options", "message"),
    [
        ("git@github.com:o/r", {"GITHUB_TOKEN": " "}, {}, "GITHUB_TOKEN or GH_TOKEN, or run `gh auth login"),
        ("git@github.com:o/r", {"GITHUB_TOKEN": "a\nb"}, {}, "stray characters"),
        ("git@github.com:o/r", ENTERPRISE, {}, "no token for github.com"),
        ("git@ghe.test:o/r", {"GH_HOST": "ghe.test"}, {}, "GH_ENTERPRISE_TOKEN"),
        ("git@gitlab.com:o/r", {"GITLAB_HOST": "lab.test"}, {}, "no token for gitlab.com"),
        ("git@codeberg.org:o/r", {}, {}, "CODEBERG_TOKEN"),
        ("git@a.test:o/r", {}, {"kind": "gitea"}, "needs an `api_url`"),
        ("git@a.test:o/r", {}, {"kind": "gitlub", "api_url": "https://a.test"}, "Did you mean"),
        ("git@a.test:o/r", {}, {"api_url": "a.test/api/v4"}, "must look like"),
    ],
)
def test_no_token_is_borrowed_from_another_host_and_bad_settings_are_named(
    remote, variables, options, message
):
    with pytest.raises(UsageError, match=message):
        chosen(remote, variables, **options)


def test_gh_is_asked_for_the_hosts_own_token(tmp_path):
    (tmp_path / "gh").write_text('#!/bin/sh\necho "${GITHUB_TOKEN:-stored-for-$4}"\n')
    (tmp_path / "gh").chmod(0o755)
    assert chosen("git@github.com:o/r", ENTERPRISE | {"PATH": str(tmp_path)})[2] == "stored-for-github.com"


def test_git_sends_the_token_once_and_to_the_forge_alone(github, tmp_path):
    git(github.repo, "config", f"http.{github.host.url}/.extraheader", "AUTHORIZATION: basic bGVmdDpvdmVy")
    assert github.push("topic") == github.host.tip("topic")
    with FakeGitHub(tmp_path / "other") as other, pytest.raises(subprocess.CalledProcessError) as caught:
        git(github.repo, "ls-remote", other.clone_url)
    assert "could not read Username" in caught.value.stderr
    added = Git(github.repo, env={"GIT_CONFIG_COUNT": "1"}).with_config(("a.b", ""), ("a.b", "c")).env
    assert added["GIT_CONFIG_COUNT"] == "3" and "GIT_CONFIG_KEY_0" not in added
