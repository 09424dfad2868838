import subprocess
import time
from dataclasses import replace

import pytest

from orchestra.core.errors import RunFailed
from orchestra.core.status import Status
from orchestra.forges.errors import REMEDIES, ForgeError, push_refusal
from orchestra.forges.forge import Proposal, Thread
from orchestra.forges.pulls import ensure_pull_request
from tests.support.forge_server import Reply
from tests.support.repos import git

PROPOSAL = Proposal("topic", "main", "Fix", "Why")


def refusal(call, *arguments):
    with pytest.raises(ForgeError) as caught:
        call(*arguments)
    assert isinstance(caught.value, RunFailed) and str(caught.value).endswith(REMEDIES[caught.value.reason])
    assert caught.value.status is Status.FAILED
    return caught.value.reason


def test_githubs_refusals_to_open_a_pull_request(github):
    github.push("topic")
    git(github.host.bare, "branch", "same", "main")
    assert refusal(ensure_pull_request, github.forge, replace(PROPOSAL, head="same")) == "no_commits"
    long = replace(PROPOSAL, body="a line\n" * 10_000, labels=("bug",))
    assert refusal(github.forge.create_pull_request, long) == "body_too_long"
    github.host.may_open_pulls = False
    assert refusal(ensure_pull_request, github.forge, long) == "actions_may_not_open"
    github.host.may_open_pulls = github.host.read_only = True
    assert refusal(ensure_pull_request, github.forge, long) == "forbidden"
    github.host.read_only = False
    assert ensure_pull_request(github.forge, long).created
    assert github.host.pulls[0]["labels"] == [{"name": "bug"}]


def test_without_drafts_the_title_says_it(github):
    github.push("topic")
    github.host.drafts_available = False
    for _ in range(2):
        published = ensure_pull_request(github.forge, replace(PROPOSAL, draft=True))
        assert published.pull_request.title == "[Draft] Fix" and len(published.warnings) == 1
    assert ensure_pull_request(github.forge, PROPOSAL).pull_request.title == "Fix"


def test_losing_the_race_to_open_it_updates_the_winners(github):
    github.push("topic")
    github.host.open_pull("topic")
    github.host.interruptions.append(Reply(200, []))
    assert not ensure_pull_request(github.forge, PROPOSAL).created
    assert [pull["title"] for pull in github.host.pulls] == ["Fix"]


def test_rate_limits_are_waited_out_within_bounds(github):
    def spent(seconds):
        headers = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": str(int(time.time()) + seconds)}
        return Reply(403, {"message": "API rate limit exceeded"}, headers)

    github.host.limit_rate(seconds=7)
    github.host.interruptions += [Reply(429, b""), spent(-5)]
    assert github.forge.default_branch() == "main" and github.waits == [7, 120, 1]
    github.host.interruptions.append(spent(3600))
    assert refusal(github.forge.default_branch) == "rate_limited" and len(github.waits) == 3
    github.host.limit_rate(times=4)
    assert refusal(github.forge.default_branch) == "rate_limited"


def test_a_read_is_retried_but_a_comment_is_never_posted_twice(github):
    github.host.open_issue("Crash", "")
    github.host.interruptions += [Reply(502, b"<html>")] * 2
    assert github.forge.issue(1).title == "Crash"
    github.host.interruptions.append(Reply(502, b"<html>"))
    assert refusal(github.forge.add_comment, Thread(1), "Hi") == "unavailable" and not github.host.comments
    github.host.interruptions.append(Reply(200, b"<html>Sign in"))
    assert refusal(github.forge.default_branch) == "unavailable"


def test_real_refused_pushes(github, monkeypatch):
    def reason(*arguments):
        with pytest.raises(subprocess.CalledProcessError) as caught:
            github.push(*arguments)
        return push_refusal(caught.value.stderr).reason

    github.host.refuse_workflow_changes()
    github.push("topic")
    assert reason("topic", {"other": "x"}) == "branch_moved"
    assert reason("ci", {".github/workflows/ci.yml": "x"}) == "workflows"
    github.host.read_only = True
    assert reason("new") == "forbidden"
    github.host.tokens.clear()
    assert reason("new") == "bad_token"


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        ("GH013: Repository rule violations found\n- Push cannot contain secrets", "secret"),
        ("GH006: Protected branch update failed\nCommits must have verified signatures.", "unsigned"),
        ("GitLab: You are not allowed to push code to protected branches", "protected_branch"),
        ("git@github.com: Permission denied (publickey).", "ssh"),
        ("fatal: repository 'https://me:hunter2@a.test/' not found", "not_found"),
        ("pre-receive hook declined", "refused"),
    ],
)
def test_other_refused_pushes(message, reason):
    error = push_refusal(message)
    assert error.reason == reason and "hunter2" not in str(error)
