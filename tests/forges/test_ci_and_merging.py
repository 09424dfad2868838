"""The rules for CI, approvals and merging that are particular to GitHub or to GitLab."""

import pytest

from orchestra.forges.errors import ForgeError
from orchestra.forges.forge import Approvals, Proposal, PullRequestReview
from orchestra.forges.summaries import approvals_at
from tests.support.repos import git

COMMIT = "a" * 40


def open_pull(hosted):
    hosted.push("fix")
    return hosted.forge.create_pull_request(Proposal("fix", "main", "Fix", "Why"))


def parents_of_main(hosted):
    return len(git(hosted.host.bare, "rev-parse", "main^@").split())


def test_github_counts_each_workflows_latest_run_and_outside_checks(github):
    host, forge = github.host, github.forge
    host.finish_job(COMMIT, "test", "FAILED")
    assert forge.ci_state(COMMIT) == "failed"
    again = host.finish_job(COMMIT, "test", "", failed=False)
    assert (forge.ci_state(COMMIT), forge.failed_jobs(COMMIT)) == ("passed", [])
    for conclusion, state in ((None, "pending"), ("action_required", "pending"), ("cancelled", "failed")):
        again["conclusion"] = conclusion
        assert forge.ci_state(COMMIT) == state
    again["conclusion"] = "success"
    host.set_check(COMMIT, "coverage", "failure", "Down by 3%")
    assert forge.ci_state(COMMIT) == "failed"
    assert [(job.name, job.log) for job in forge.failed_jobs(COMMIT)] == [("coverage", "Down by 3%")]


def test_gitlab_passes_over_a_job_that_may_fail_but_not_a_pipeline_with_no_job(gitlab):
    host, forge = gitlab.host, gitlab.forge
    host.finish_job(COMMIT, "test", "", failed=False)
    host.finish_job(COMMIT, "lint", "untidy")["allow_failure"] = True
    assert (forge.ci_state(COMMIT), forge.failed_jobs(COMMIT)) == ("passed", [])
    host.statuses.clear()
    assert forge.ci_state(COMMIT) == "failed"


def test_github_merges_by_a_method_that_branch_rules_allow(github):
    pull = open_pull(github)
    github.host.merge_methods = set()
    with pytest.raises(ForgeError) as caught:
        github.forge.merge(pull.number, pull.head_sha)
    assert caught.value.reason == "merge_method"
    github.host.merge_methods = {"squash"}
    github.forge.merge(pull.number, pull.head_sha)
    assert parents_of_main(github) == 1 and github.forge.pull_request(pull.number).merged


def test_gitlab_resets_approvals_takes_time_to_decide_and_may_require_squashing(gitlab):
    host, forge, pull = gitlab.host, gitlab.forge, open_pull(gitlab)
    host.comment(pull.number, "approved this merge request", "visitor", "merge_requests")
    host.approve(pull.number)
    assert forge.approvals(pull) == Approvals(("maintainer",))
    host.approvals.clear()
    assert forge.approvals(pull) == Approvals()

    host.replies_without_a_diff, host.project["squash_option"] = 1, "always"
    with pytest.raises(ForgeError) as caught:
        forge.merge(pull.number, pull.head_sha)
    assert caught.value.reason == "try_later"
    forge.merge(pull.number, pull.head_sha)
    assert parents_of_main(gitlab) == 1


@pytest.mark.parametrize(
    ("said", "standing"),
    [
        ([("approved", "head"), ("dismissed", "head")], Approvals()),
        ([("approved", "head"), ("changes_requested", "head")], Approvals((), ("ann",))),
        ([("changes_requested", "old"), ("commented", "head")], Approvals((), ("ann",))),
        ([("changes_requested", "old"), ("approved", "old")], Approvals()),
    ],
)
def test_a_reviewers_latest_word_counts(said, standing):
    reviews = [PullRequestReview(1, "ann", "", state=state, commit=commit) for state, commit in said]
    assert approvals_at("head", reviews) == standing
