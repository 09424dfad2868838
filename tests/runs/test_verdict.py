import itertools
from dataclasses import replace

import pytest

from orchestra.core.proof import Evidence, Flag, Gap, Proof, Review
from orchestra.proof.verdict import Work, doubts_about, is_worse, needs_review, status_of

PASSES = Proof("c", True)
FAILS = Proof("c", False, feedback="test_add fails")
UNCHECKED = Proof("c", None)
MET, UNMET = Review(True, ("a stray print",)), Review(False, ("mul is not done",))


def flagged(*kinds, proof=PASSES):
    return replace(proof, flags=tuple(Flag(kind, f"about {kind}") for kind in kinds))


def gapped(line=2):
    return replace(PASSES, evidence=Evidence("partial", gaps=(Gap("calc.py", line, "no test runs it"),)))


def change(proof=PASSES, outcome="done", **more):
    return Work(outcome, True, proof, **more)


WEAKENED = flagged("tests_weakened")
SECRET = replace(flagged("secret"), feedback="a secret")


@pytest.mark.parametrize(
    ("work", "status", "doubts"),
    [
        (change(), "succeeded", []),
        (change(UNCHECKED), "succeeded", []),
        (change(FAILS), "checks_failed", ["checks"]),
        (change(outcome="answered"), "succeeded", []),
        (change(FAILS, "not_needed"), "checks_failed", ["checks"]),
        (change(outcome="partial"), "incomplete", []),
        (change(FAILS, "blocked"), "incomplete", []),
        (change(WEAKENED, "partial"), "incomplete", []),
        (change(SECRET), "checks_failed", ["checks"]),
        (change(SECRET, "partial"), "checks_failed", ["checks"]),
        (Work("done"), "no_changes", []),
        (Work("done", expects_change=False), "succeeded", []),
        (Work("answered"), "succeeded", []),
        (Work("not_needed", proof=PASSES), "succeeded", []),
        (Work("not_needed", proof=WEAKENED), "succeeded", []),
        (Work("not_needed", proof=FAILS), "checks_failed", ["checks"]),
        (Work("partial"), "incomplete", []),
        (Work("blocked"), "incomplete", []),
        (Work("done", proof=WEAKENED, withdrawn=True), "checks_failed", []),
        (change(WEAKENED), "checks_failed", ["weakened"]),
        (change(flagged("checks_weakened")), "checks_failed", ["weakened"]),
        (change(WEAKENED, review=MET), "checks_failed", ["weakened"]),
        (change(WEAKENED, test_changes="asked"), "succeeded", []),
        (change(WEAKENED, test_changes="asked", review=MET), "succeeded", []),
        (change(WEAKENED, test_changes="asked", review=UNMET), "checks_failed", ["weakened", "unmet"]),
        (change(review=MET), "succeeded", []),
        (change(review=UNMET), "incomplete", ["unmet"]),
        (change(review=UNMET, no_review="no steps left"), "incomplete", []),
        (change(no_review="no steps left"), "succeeded", []),
        (change(gapped()), "succeeded", ["gaps"]),
        (change(flagged("stray_files", "left_out")), "succeeded", ["stray_files", "left_out"]),
        (change(flagged("unchecked", "flaky", "binary", "large_change")), "succeeded", []),
        (
            change(flagged("tests_weakened", "stray_files", proof=FAILS)),
            "checks_failed",
            ["checks", "weakened", "stray_files"],
        ),
    ],
)
def test_the_status_and_what_goes_back(work, status, doubts):
    assert status_of(work) == status
    assert [doubt.kind for doubt in doubts_about(work)] == doubts


def test_a_pull_request_needs_a_change():
    works = Work("answered"), Work("not_needed", proof=PASSES), Work("done", expects_change=False)
    assert {status_of(work, pr=True) for work in works} == {"no_changes"}
    assert status_of(Work("blocked"), pr=True) == "incomplete"
    assert status_of(change(), pr=True) == "succeeded"


def test_only_a_reason_that_the_reviewer_agrees_with_clears_a_weakening():
    for reason, review in itertools.product(["", "asked"], [None, MET, UNMET]):
        work = change(flagged("tests_weakened", "flaky"), test_changes=reason, review=review)
        cleared = ["tests_weakened"] if reason and review is MET else []
        assert [flag.kind for flag in work.accepted] == cleared


def test_only_failed_checks_and_an_unmet_goal_go_back_twice():
    def again(first, second):
        return [doubt.kind for doubt in doubts_about(second, doubts_about(first))]

    assert again(change(FAILS), change(FAILS)) == ["checks"]
    assert again(change(review=UNMET), change(review=UNMET)) == ["unmet"]
    assert again(change(gapped(2)), change(gapped(3))) == []
    assert again(change(WEAKENED), change(WEAKENED)) == []
    assert again(change(WEAKENED), change(flagged("checks_weakened"))) == ["weakened"]


def test_only_work_that_would_succeed_is_reviewed():
    due = change(), change(UNCHECKED), change(WEAKENED, test_changes="asked")
    not_due = change(FAILS), change(WEAKENED), change(SECRET), change(outcome="partial"), Work("answered")
    assert all(map(needs_review, due))
    assert not any(map(needs_review, not_due))


def test_worse_work_is_told_from_better():
    best_first = [
        change(review=MET),
        change(flagged("flaky"), review=MET),
        change(review=UNMET),
        change(FAILS, "partial"),
    ]
    for (first, one), (second, other) in itertools.product(enumerate(best_first), repeat=2):
        assert is_worse(one, other) == (first > second)
    assert is_worse(Work("not_needed", proof=PASSES), change())
    assert not is_worse(change(review=UNMET), change(no_review="overloaded"))
