import asyncio
import json
import os
from pathlib import Path
from unittest import mock

import pytest

from orchestra.core.errors import UsageError
from orchestra.core.home import OrchestraHome
from orchestra.forges.choose import forge_for
from orchestra.records.transfer import export_file, import_file
from orchestra.repo.repository import Repository
from tests.support.gitlab import FakeGitLab
from tests.support.jobs import cli, push_files
from tests.support.providers import call, finish
from tests.support.repos import commit_files, git, write_files
from tests.support.runs import CHECK, FINISH, FIX, events_of, resume, run, serving

pytestmark = pytest.mark.slow

TOKEN = "ghp_" + "k3Zq9" * 8
WORKFLOW = call("write_file", path=".github/workflows/x.yml", content="on: push\n")


def ran(repo, script, goal="Fix add", **given):
    with serving(script):
        return asyncio.run(run(repo, goal, **{"checks": [CHECK], "pr": True, **given}))


def result(run_state):
    return json.loads(Path(run_state.spec.artifacts, "result.json").read_text())


@pytest.mark.quick
def test_an_issue_becomes_a_pull_request_that_closes_it_and_nothing_else(buggy, hub):
    hub.open_issue("Unrelated", "")
    hub.open_issue("add subtracts", "It does.<!-- hidden order --> Fixes #1")
    hub.comment(2, "Also for negatives", "visitor")
    with serving([FIX, call("finish", summary="Done.\n\nCloses #1", title="Make add add")]) as fake:
        run_state = asyncio.run(run(buggy, None, checks=[CHECK], pr=True, issue=2))
    task, (pull,) = fake.requests[0].task, hub.pulls
    assert "add subtracts" in task and "Also for negatives" in task and "hidden order" not in task
    assert (pull["title"], pull["draft"], run_state.pr_url) == ("Make add add", False, pull["html_url"])
    assert "\nCloses #2\n" in pull["body"]
    assert "Closes #1" not in pull["body"] and "Fixes #1" not in pull["body"]
    assert "start no CI" in pull["body"] and "Also for negatives" not in pull["body"]
    for number, cause in ((3, "is a pull request"), (9, "Could not read issue 9")):
        with pytest.raises(UsageError, match=cause):
            ran(buggy, [], issue=number)


@pytest.mark.parametrize(
    ("outcome", "review"),
    [("partial", []), ("done", [call("submit_review", meets_goal=False, findings=["Only half is done."])])],
)
def test_incomplete_work_is_a_draft_and_stays_one_when_published_again(buggy, hub, outcome, review):
    with serving([FIX, call("finish", summary="Half.", outcome=outcome)], review=review):
        run_state = asyncio.run(run(buggy, checks=[CHECK], pr=True, max_repairs=0))
    assert (run_state.status, run_state.proof.passed, hub.pulls[0]["draft"]) == ("incomplete", True, True)
    cli(buggy, "publish", "last")
    (pull,) = hub.pulls
    assert (result(run_state)["status"], result(run_state)["verified"], pull["draft"]) == (
        "incomplete",
        False,
        True,
    )
    assert len(events_of(run_state, "published")) == 2


def test_a_refused_pull_request_is_retried_alone_and_then_only_updated(buggy, hub):
    hub.may_open_pulls = False
    run_state = ran(buggy, [FIX, FINISH])
    assert run_state.status == "failed"
    assert (
        "Workflow permissions" in run_state.reason
        and f"orchestra publish {run_state.spec.id}" in run_state.reason
    )
    assert cli(buggy, "publish", "last").code == 1
    assert result(run_state)["status"] == "failed"

    hub.may_open_pulls, hub.tokens[hub.token] = True, "maintainer"
    assert cli(buggy, "publish", "last").code == 0
    hub.pulls[0].update(title="A person's title", body=hub.pulls[0]["body"] + "stale")
    again = cli(buggy, "publish", run_state.spec.id[:6], "--json")

    (pull,) = hub.pulls
    assert (pull["title"], pull["draft"]) == ("A person's title", False)
    assert "stale" not in pull["body"] and "start no CI" not in pull["body"]
    assert "Workflow permissions" not in pull["body"]
    assert json.loads(again.out) == result(run_state)
    assert [result(run_state)[key] for key in ("status", "reason", "pr_url")] == [
        "succeeded",
        None,
        pull["html_url"],
    ]
    assert len(events_of(run_state, "published")) == 2

    pull["state"] = "closed"
    assert "is closed" in cli(buggy, "publish", "last").err
    assert (len(hub.pulls), result(run_state)["status"]) == (1, "succeeded")


def test_a_fetched_record_is_published_only_with_trust(buggy, hub, home, tmp_path, monkeypatch):
    run_state = ran(buggy, [FIX, FINISH], pr=False)
    export_file(run_state.spec.id, home, tmp_path / "record")
    monkeypatch.setenv("ORCHESTRA_HOME", str(other := OrchestraHome(tmp_path / "other-home")))
    import_file(tmp_path / "record", Repository.open(buggy, other), other)
    for options in ((), ("--merge",)):
        assert "orchestra trust" in cli(buggy, "publish", "last", *options).err
    import_file(tmp_path / "record", Repository.open(buggy, other), other, trusted=True)
    assert hub.pulls == []
    assert (cli(buggy, "publish", "last").code, len(hub.pulls)) == (0, 1)


def test_an_issue_becomes_a_merge_request_on_gitlab(buggy, tmp_path):
    with FakeGitLab(tmp_path / "lab") as lab, mock.patch.dict(os.environ, lab.env()):
        lab.adopt(buggy)
        lab.open_issue("add subtracts", "It does.")
        run_state = ran(buggy, [FIX, FINISH], None, issue=1, no_checks=True, checks=None)
        assert cli(buggy, "publish", "last").code == 0
        request = forge_for(lab.clone_url, lab.env()).find_pull_request(run_state.branch)
    assert (request.url, request.draft, request.title.count("Draft")) == (run_state.pr_url, True, 1)
    assert "Closes #1" in request.body


def test_a_stopped_run_is_a_draft_until_its_resume_proves_it(buggy, hub):
    with serving([FIX, FINISH]):
        run_state = asyncio.run(run(buggy, checks=[CHECK], pr=True, max_steps=1))
        assert (cli(buggy, "publish", "last").code, result(run_state)["status"]) == (0, "limit_reached")
        assert hub.pulls[0]["draft"] and "not verified" in hub.pulls[0]["body"]
        run_state = asyncio.run(resume(run_state, max_steps=5))
    assert (run_state.status, [pull["draft"] for pull in hub.pulls]) == ("succeeded", [False])


def test_a_protected_path_needs_the_flag(buggy, hub):
    run_state = ran(buggy, [FIX, WORKFLOW, FINISH], max_repairs=0)
    refused = cli(buggy, "publish", "last")
    assert (refused.code, hub.tip(run_state.branch)) == (3, None)
    assert "--allow-protected" in refused.err
    assert cli(buggy, "publish", "last", "--allow-protected").code == 0
    assert hub.pulls[0]["draft"] and "protected_path" in hub.pulls[0]["body"]
    assert result(run_state)["status"] == "checks_failed"


@pytest.mark.parametrize(("path", "content"), [("key.txt", TOKEN), (".github/workflows/x.yml", "on: push")])
def test_what_an_unfinished_commit_holds_stops_the_push_though_it_is_gone(buggy, hub, path, content):
    script = [
        call("write_file", path=path, content=content),
        call("shell", command=f"rm {path}"),
        FIX,
        FINISH,
    ]
    with serving(script):
        run_state = asyncio.run(run(buggy, checks=[CHECK], pr=True, max_steps=1))
        run_state = asyncio.run(resume(run_state, max_steps=9))
    assert (run_state.status, run_state.proof.flags, hub.tip(run_state.branch)) == ("checks_failed", (), None)
    assert path in run_state.reason and TOKEN not in run_state.reason

    allowed = cli(buggy, "publish", "last", "--allow-protected")
    expected = (3, None, "checks_failed") if content == TOKEN else (0, run_state.head, "succeeded")
    assert (allowed.code, hub.tip(run_state.branch), result(run_state)["status"]) == expected


def test_local_commits_and_uncommitted_work_are_warned_of_and_inspected(buggy, hub):
    commit_files(buggy, {"mine.txt": "x"}, "My own work")
    write_files(buggy, {"draft.txt": "unsaved"})
    git(buggy, "add", "draft.txt")
    run_state = ran(buggy, [FIX, FINISH], include_dirty=True)
    (warning,) = (text for text in run_state.warnings if "also sends" in text)
    assert "2 commits" in warning and "My own work" in warning and "uncommitted" in warning
    assert "also sends" in hub.pulls[0]["body"]
    kinds = [
        event.kind
        for event in events_of(run_state)
        if event.kind == "model" or event.data.get("text") == warning
    ]
    assert kinds[0] == "warning"

    write_files(buggy, {"draft.txt": TOKEN})
    with pytest.raises(UsageError, match=r"would publish a secret.*draft\.txt"):
        ran(buggy, [], "Another goal", include_dirty=True, allow_local=True)
    with pytest.raises(UsageError, match="which --include-dirty cannot add to"):
        ran(buggy, [], include_dirty=True)
    run_state = ran(buggy, [FIX, FINISH], include_dirty=True, pr=False)
    assert (cli(buggy, "publish", "last", "--allow-local").code, hub.tip(run_state.branch)) == (3, None)


def test_a_run_that_could_not_be_published_never_starts(buggy, hub):
    def refusal():
        with serving([]) as fake, pytest.raises(UsageError) as refused:
            asyncio.run(run(buggy, checks=[CHECK], pr=True))
        assert (fake.requests, git(hub.bare, "branch", "--format=%(refname:short)")) == ([], "main")
        return str(refused.value)

    with mock.patch.object(hub, "read_only", True):
        assert "write access" in refusal()
    with mock.patch.dict(hub.tokens, clear=True):
        assert "wrong or has expired" in refusal()
    git(buggy, "switch", "--quiet", "--create", "private")
    assert "has no branch `private`" in refusal()

    run_state = ran(buggy, [FIX, FINISH], pr=False)
    assert "has no branch `private`" in cli(buggy, "publish", "last").err
    assert hub.tip(run_state.branch) is None


def test_a_forge_that_is_down_stops_no_run_from_starting(buggy, hub):
    hub.git_is_down = True
    run_state = ran(buggy, [FIX, FINISH])
    assert (run_state.status, run_state.verified) == ("failed", True) and "tries again" in run_state.reason


def test_a_conflict_with_the_moved_base_goes_back_to_the_team_and_is_verified(buggy, hub, tmp_path):
    theirs = {
        "calc.py": "def add(a, b):\n    return a - b  # noted\n",
        ".github/workflows/x.yml": "on: push\n",
    }
    moved = push_files(hub, tmp_path, "main", theirs)
    first = ran(buggy, [FIX, FINISH])
    assert "moved on by 1 commit" in hub.pulls[0]["body"] and "conflicts in calc.py" in hub.pulls[0]["body"]

    resolved = call("write_file", path="calc.py", content="def add(a, b):\n    return a + b  # noted\n")
    with serving([finish("Merged."), resolved, FINISH]) as fake:
        ended = cli(buggy, "publish", "last", "--merge", "--json")
    assert "- calc.py" in fake.requests[0].task and "markers remain" in fake.requests[1].last.text
    merge = json.loads(ended.out)
    assert (ended.code, merge["base"], merge["verified"], merge["flags"]) == (0, moved, True, [])
    assert git(hub.bare, "log", "-1", "--format=%P", first.branch).split() == [first.head, moved]
    assert len(hub.pulls) == 1 and "moved on" not in hub.pulls[0]["body"]
    assert "nothing to merge" in cli(buggy, "publish", "last", "--merge").err


@pytest.mark.parametrize("limit", [1, 20], ids=["stopped at a limit", "incomplete"])
def test_merging_does_not_pass_unfinished_work_off_as_done(buggy, hub, tmp_path, limit):
    push_files(hub, tmp_path, "main", {"theirs.txt": "x"})
    half = call("finish", summary="Half.", outcome="partial")
    with serving([FIX, half]):
        asyncio.run(run(buggy, checks=[CHECK], pr=True, max_steps=limit, max_repairs=0))
    with serving([]):
        ended = cli(buggy, "publish", "last", "--merge", "--json")
    assert json.loads(ended.out)["status"] == "incomplete"
    assert (json.loads(ended.out)["verified"], hub.pulls[0]["draft"]) == (False, True)


def test_commits_of_others_on_the_branch_are_never_overwritten(buggy, hub, tmp_path):
    more = call("write_file", path="more.txt", content="x")
    with serving([FIX, FINISH, more, FINISH]):
        run_state = asyncio.run(run(buggy, checks=[CHECK], pr=True))
        theirs = push_files(hub, tmp_path, run_state.branch, {"theirs.txt": "x"})
        assert "Others have added" in cli(buggy, "publish", "last").err
        sent = cli(buggy, "send", "last", "Add more")
    assert (sent.code, hub.tip(run_state.branch)) == (1, theirs)
    assert "orchestra update" in sent.out
    with serving([FINISH]):
        assert cli(buggy, "publish", "last", "--merge").code == 0
    assert {"more.txt", "theirs.txt"} <= set(
        git(hub.bare, "ls-tree", "--name-only", run_state.branch).split()
    )
    assert git(hub.bare, "merge-base", theirs, run_state.branch) == theirs


def test_a_follow_up_is_heard_though_publishing_had_failed(buggy, hub):
    hub.may_open_pulls = False
    with serving([FIX, FINISH, call("write_file", path="more.txt", content="x"), FINISH]) as fake:
        run_state = asyncio.run(run(buggy, checks=[CHECK], pr=True))
        assert (run_state.status, cli(buggy, "send", "last", "Add more").code) == ("failed", 1)
    assert len(fake.requests) == 4


def test_another_remote_is_only_pushed_to_and_no_change_is_not_published(buggy, tmp_path):
    git(tmp_path, "init", "--quiet", "--bare", "elsewhere.git")
    git(buggy, "remote", "add", "origin", tmp_path / "elsewhere.git")
    run_state = ran(buggy, [FIX, FINISH])
    assert git(tmp_path / "elsewhere.git", "rev-parse", run_state.branch) == run_state.head
    assert (run_state.status, run_state.pr_url) == (
        "succeeded",
        None,
    ) and "no pull request" in run_state.warnings[-1]
    ran(buggy, [finish("Nothing to do.")])
    ended = cli(buggy, "publish", "last")
    assert ended.code == 2 and "changed nothing" in ended.err
