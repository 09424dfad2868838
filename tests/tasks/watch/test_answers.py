"""The watcher's answers, with real runs in processes of their own."""

import pytest

pytestmark = pytest.mark.slow


def test_a_question_is_asked_on_the_issue_and_failed_ci_is_mended(watched, monkeypatch):
    people, number = watched.people, watched.issue("Ask a")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        # Killed between writing its claim and storing the run.
        patch.setattr("orchestra.runs.prepare.create", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        watched.once()
    assert watched.once(daily_budget=1) == {number: "needs_you"} and "Which colour?" in watched.said(number)
    people.comment(number, "/orchestra Blue.")
    watched.once()
    assert b"Blue." in watched.model.requests[-1].raw
    people.set_ci(people.pulls()[0].head_sha, "failed")
    watched.once()
    assert watched.once() == {number: "in_review"}
    [pull] = people.pulls()
    assert people.read(pull.head, "ci.txt") == "mended" and f"Closes #{number}" in pull.body
    assert people.statuses(pull.head_sha)["orchestra/verdict"].state == "passed"
    people.review(pull, "approved")
    assert watched.once() == {number: "in_review"}, "merging is off by default"
    people.merge(pull, squash=True)
    assert watched.once() == {number: "merged"}


@pytest.mark.parametrize("watched", [{"pull_request": {"merge": "when_approved"}}], indirect=True)
def test_a_merge_needs_a_writers_approval_at_the_head_and_green_checks_on_the_present_base(watched):
    people, number = watched.people, watched.issue("Add a")
    watched.once()

    def stays_open():
        return watched.once() == watched.once() == {number: "in_review"}

    people.review(pull := people.pulls()[0], "approved", by=people.stranger)
    assert stays_open()
    people.review(pull, "approved")
    head = people.push(pull.head, {"theirs.txt": "A person's commit\n"})
    assert stays_open()
    people.set_ci(head, "pending")
    people.review(pull, "approved")
    assert stays_open()
    people.set_ci(head, "passed")
    people.push("main", {"other.txt": "The base moves\n"})
    calls = len(watched.model.requests)
    assert watched.once() == {number: "in_review"} and watched.once() == {number: "merged"}, watched.log
    assert len(watched.model.requests) == calls and people.pulls()[0].head_sha == head
