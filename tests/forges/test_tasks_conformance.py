"""What following a task needs from every forge, with people acting on the two fakes and on a real Gitea."""

from dataclasses import replace

import pytest

from orchestra.forges.bodies import is_marked
from orchestra.forges.errors import ForgeError
from orchestra.forges.forge import VERDICT_CONTEXT, Approvals, Proposal, Thread
from tests.support.people import FORGES, Status, hosted, wait_until
from tests.support.repos import git

pytestmark = pytest.mark.slow


@pytest.fixture(params=FORGES)
def people(request, tmp_path):
    server = request.getfixturevalue("gitea_server") if request.param == "gitea" else None
    with hosted(request.param, tmp_path, {"app.py": "one\n"}, gitea=server) as people:
        people.host.max_page_size = 2
        yield people


def merge_refusal(forge, number, head):
    """None if it was merged."""
    try:
        return forge.merge(number, head)
    except ForgeError as error:
        return error.reason


def settled_refusal(forge, number, head):
    reasons = []
    wait_until(
        lambda: reasons.append(merge_refusal(forge, number, head)) or reasons[-1] != "try_later", "Undecided"
    )
    return reasons[-1]


def check_issues(people, forge):
    number = people.open_issue("It crashes", "On start", by=people.stranger)
    ours = forge.create_issue("Weekly tidying", "Tidy")
    assert is_marked(ours.body) and ours.is_open and forge.threads(label="orchestra") == []
    for each in (number, ours.number):
        people.label(each, "orchestra")
    people.label(number, "bug")
    people.unlabel(number, "bug")
    people.comment(number, "Also on exit", by=people.stranger)
    people.edit_issue(number, title="It crashes twice", body="Edited", by=people.stranger)
    forge.close_issue(ours.number)

    (listed,) = forge.threads(label="orchestra")
    assert (listed.thread, listed.title, listed.body) == (Thread(number), "It crashes twice", "Edited")
    assert (listed.author, listed.labels, listed.comments) == (people.stranger, ("orchestra",), 1)
    assert [summary.is_open for summary in forge.threads()] == [True, False]
    assert listed in forge.threads(since=listed.updated_at)
    assert forge.threads(since="2090-01-01T02:00:00.5+02:00") == []
    assert sorted((done.actor, done.label) for done in forge.activity(number)) == [
        (people.maintainer, ""),
        (people.maintainer, "bug"),
        (people.maintainer, "orchestra"),
        (people.stranger, ""),
    ]
    return number


def check_ci(people, forge, commit):
    forge.set_status(commit, passed=False, description="No 🎉 " * 100)
    assert people.statuses(commit)[VERDICT_CONTEXT].state == "failed"
    assert (forge.ci_state(commit), forge.failed_jobs(commit)) == ("none", [])
    people.set_ci(commit, "passed", name="lint")
    for state in ("pending", "failed", "passed"):
        people.set_ci(commit, state, description="3 tests")
        assert forge.ci_state(commit) == state
        failed = [(job.name, job.log) for job in forge.failed_jobs(commit)]
        assert failed == ([("ci", "3 tests")] if state == "failed" else [])
    forge.set_status(commit, passed=True, description="Verified", url="https://example.com/run")
    assert people.statuses(commit)[VERDICT_CONTEXT] == Status("passed", "Verified", "https://example.com/run")


def check_reviews(people, forge, pull):
    people.review(pull, "changes_requested", "Nearly", [("app.py", 2, "Why two?")])
    assert forge.approvals(pull) == Approvals((), (people.maintainer,))
    (asked,) = (review for review in forge.reviews(pull.number) if review.state == "changes_requested")
    assert (asked.author, asked.commit, asked.by_bot) == (people.maintainer, pull.head_sha, False)
    assert asked.submitted_at
    for text in ("Because", "And so"):
        last = [comment for review in forge.reviews(pull.number) for comment in review.comments][-1]
        forge.reply(pull.number, last, text)
    thread = [comment for review in forge.reviews(pull.number) for comment in review.comments]
    assert [(c.path, c.line, is_marked(c.body)) for c in thread] == [
        ("app.py", 2, ours) for ours in (False, True, True)
    ]

    people.review(pull, "approved")
    people.review(pull, "commented", "A thought")
    assert forge.approvals(pull) == Approvals((people.maintainer,), ())
    head = people.push(pull.head, {"app.py": "one\ntwo\nthree\n"})
    moved = forge.pull_request(pull.number)
    assert moved.head_sha == head and forge.approvals(moved) == Approvals()
    people.review(pull, "approved")
    assert forge.approvals(moved) == Approvals((people.maintainer,), ())
    return head


def test_a_task_from_its_issue_to_its_merge(people):
    forge = people.forge
    issue = check_issues(people, forge)
    people.push("fix", {"app.py": "one\ntwo\n"})
    pull = forge.create_pull_request(Proposal("fix", "main", "Fix", f"Closes #{issue}"))
    assert Thread(pull.number, is_pull_request=True) in [summary.thread for summary in forge.threads()]
    check_ci(people, forge, pull.head_sha)
    head = check_reviews(people, forge, pull)

    people.push("next", {"more.py": "more\n"}, start="fix")
    proposal = Proposal("next", "fix", "Next", "Stacked")
    child = forge.create_pull_request(replace(proposal, draft=True))
    people.push("rival", {"app.py": "other\n"})
    rival = forge.create_pull_request(Proposal("rival", "main", "Rival", "Conflicts"))
    assert sorted(each.head for each in forge.open_pull_requests()) == ["fix", "next", "rival"]
    assert settled_refusal(forge, child.number, child.head_sha) == "not_mergeable"
    assert settled_refusal(forge, pull.number, pull.head_sha) == "head_moved"
    assert forge.issue(issue).is_open and people.read("main", "app.py") == "one"
    assert settled_refusal(forge, pull.number, head) is None
    assert people.read("main", "app.py") == "one\ntwo\nthree" and not forge.issue(issue).is_open
    # Gitea answers a conflict as it does while it is still looking for one.
    conflict = "try_later" if forge.server.kind == "gitea" else "not_mergeable"
    assert merge_refusal(forge, rival.number, rival.head_sha) == conflict

    people.close(rival)
    forge.retarget(child.number, "main")
    forge.update_pull_request(child.number, proposal)
    people.merge(child, squash=True)
    assert people.read("main", "more.py") == "more"
    assert git(people.repo, "rev-parse", "origin/main^@", "origin/main~^2").split()[1:] == [head]
    assert [(each.merged, each.is_open) for each in people.pulls()] == [
        (True, False),
        (True, False),
        (False, False),
    ]
    assert forge.pull_request(child.number).merged and forge.open_pull_requests() == []
