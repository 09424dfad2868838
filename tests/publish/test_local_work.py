import asyncio

import pytest

from orchestra.config.run_request import RunRequest
from orchestra.core.errors import UsageError
from orchestra.runs.prepare import prepare_for_workers
from tests.support.jobs import cli
from tests.support.repos import commit_files, git, write_files
from tests.support.runs import FINISH, FIX, run, serving

pytestmark = pytest.mark.slow


def ran(repo, script=(FIX, FINISH), **given):
    with serving(script if callable(script) else list(script)):
        return asyncio.run(run(repo, "Fix add", no_checks=True, auto_review=False, **given))


def refusal(repo, **given):
    with serving([]) as fake, pytest.raises(UsageError) as refused:
        asyncio.run(run(repo, "Fix add", pr=True, **given))
    assert fake.requests == []
    return str(refused.value)


def test_an_untracked_file_is_named_and_goes_out_only_with_consent(buggy, hub, home):
    write_files(buggy, {".env": "COLOUR=blue\n", "staged.txt": "x"})
    git(buggy, "add", "staged.txt")
    said = refusal(buggy, include_dirty=True)
    assert "`.env`" in said and "--allow-local" in said and "staged.txt" not in said
    with pytest.raises(UsageError, match=r"`\.env`"):
        prepare_for_workers(RunRequest(goal="Fix add", repo=buggy, include_dirty=True), home)

    run_state = ran(buggy, pr=True, include_dirty=True, allow_local=True)
    assert git(hub.bare, "show", f"{run_state.branch}:.env") == "COLOUR=blue"
    assert any("`.env`" in warning for warning in run_state.warnings)


def test_publishing_or_pushing_a_record_later_needs_the_same_consent(buggy, hub):
    write_files(buggy, {".env": "COLOUR=blue\n"})
    run_state = ran(buggy, include_dirty=True)
    for command, code in (("publish", 3), ("push", 2)):
        refused = cli(buggy, command, "last")
        assert (refused.code, "`.env`" in refused.err) == (code, True)
    assert git(hub.bare, "for-each-ref", "--format=%(refname)") == "refs/heads/main"
    assert (cli(buggy, "publish", "last", "--allow-local").code, hub.tip(run_state.branch)) == (
        0,
        run_state.head,
    )


def test_somebody_elses_commit_is_refused_until_a_branch_of_the_remote_has_it(buggy, hub):
    commit_files(buggy, {"theirs.txt": "x"}, "An experiment")
    git(buggy, "commit", "--amend", "--no-edit", "--author", "Other <other@example.com>")
    assert "(An experiment) by other@example.com" in refusal(buggy)
    git(buggy, "push", "--quiet", hub.bare, "HEAD:refs/heads/experiment")
    assert ran(buggy, pr=True).pr_url


def test_a_commit_removed_during_the_run_stops_the_push_and_the_merge(buggy, hub):
    before = hub.tip("main")
    removed = commit_files(buggy, {"customers.csv": "x"}, "A mistake")
    git(buggy, "push", "--quiet", hub.bare, "main")

    def script(asked):
        git(hub.bare, "update-ref", "refs/heads/main", before)
        return FINISH if asked.step else FIX

    run_state = ran(buggy, script, pr=True, allow_local=True)
    assert (run_state.status, hub.tip(run_state.branch)) == ("checks_failed", None)
    assert f"{removed[:12]} (A mistake), which was removed" in run_state.reason

    later = git(buggy, "commit-tree", f"{before}^{{tree}}", "-p", before, "-m", "Later")
    git(buggy, "push", "--quiet", hub.bare, f"{later}:refs/heads/main")
    assert "A mistake" in cli(buggy, "publish", "last", "--merge").err
    assert (cli(buggy, "publish", "last", "--allow-local").code, hub.tip(run_state.branch)) == (
        0,
        run_state.head,
    )


def test_a_commit_removed_before_the_last_fetch_is_found_at_the_start(buggy, hub):
    commit_files(buggy, {"customers.csv": "x"}, "A mistake")
    for tip in ("HEAD", "HEAD~"):
        git(buggy, "update-ref", "refs/remotes/origin/main", tip)
    assert "(A mistake), which was removed from `origin/main`" in refusal(buggy)
