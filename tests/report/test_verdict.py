"""The first sentence misleads nobody, whatever became of the run."""

from dataclasses import replace
from itertools import product
from typing import get_args

import pytest

from orchestra.core.proof import Check, Crossing, Evidence, EvidenceLevel, Flag, FlagKind, Gap, Review
from orchestra.core.status import Status
from orchestra.report.phrases import AFTER, NEW_ON_OLD, CheckStatus, results_of
from orchestra.report.verdict import STANDINGS, headline, standing_of
from tests.support.run_states import FIXED, GREEN, named, run_state_of, unchanged, with_everything

GUTTED = [Flag("tests_weakened", "An assertion can no longer fail, in test_calc.py.")]
RED = Check("pytest", "failed", "failed")
MANY = named(*(f"test_{n}" for n in range(31)))


def failed(*checks, **fields):
    return run_state_of(Status.CHECKS_FAILED, checks=checks, passed=False, evidence=Evidence(), **fields)


SENTENCES = {
    "Verified: the checks pass, and `test_add` proves the change": run_state_of(),
    "Verified: the checks pass, and 31 tests prove the change": run_state_of(
        checks=[replace(FIXED, fixed=MANY)], evidence=Evidence("proven", MANY.names)
    ),
    "Verified: the checks pass, and `t` proves the change; look at 2 gaps in the tests": run_state_of(
        evidence=Evidence("partial", ("t",), (Gap("a.py", 3, "`<` as `<=`"), Gap("a.py", 3, "1 as 2")))
    ),
    "Verified: the checks pass, and tests run the changed code, though none fails without it": run_state_of(
        checks=[GREEN], evidence=Evidence("covered")
    ),
    "Verified: the checks pass, and no code changed; look at its binary files": run_state_of(
        checks=[GREEN], evidence=Evidence("no_code"), flags=[Flag("binary", "")]
    ),
    "Verified: the checks pass, but it is not known whether they run the changed lines": run_state_of(
        checks=[GREEN], evidence=Evidence()
    ),
    "Verified: the checks are no worse than the base (which has 1 failing test and 12 lint findings), and"
    " `test_add` proves the change; look at 1 gap in the tests, 1 finding of the reviewer,"
    " 1 corrected test and 1 accepted weakening": with_everything(),
    "Verified: the checks pass, and `test_add` proves the change; the review could not be had": run_state_of(
        no_review="No money was left."
    ),
    "Not verified: no checks were run": run_state_of(checks=[], passed=None, evidence=Evidence()),
    "Not verified: no test runs the changed code": run_state_of(
        checks=[GREEN], evidence=Evidence("untested")
    ),
    "Not verified: a test was weakened": run_state_of(flags=GUTTED, test_changes="It was wrong."),
    "Not verified: no check covers some of the changed code and a test is flaky": run_state_of(
        flags=[Flag("flaky", ""), Flag("unchecked", "")]
    ),
    "Flagged: a test was weakened, and the team gave no reason": run_state_of(
        Status.CHECKS_FAILED, flags=GUTTED
    ),
    "Flagged: a test was weakened, and the reviewer did not accept the team's reason": run_state_of(
        Status.CHECKS_FAILED, flags=GUTTED, test_changes="It was wrong.", review=Review(True)
    ),
    "Flagged: the change adds a secret, so it is not pushed": run_state_of(
        Status.CHECKS_FAILED, flags=[Flag("secret", "")]
    ),
    "Checks failed: 2 tests fail with the change and `c` still fails": failed(
        replace(RED, broken=named("a", "b"), still_failing=named("c"))
    ),
    "Checks failed: `ruff` has 1 new finding": failed(
        replace(RED, no_worse=True), Check("ruff", "passed", "failed", new_findings=named("a.py: F821"))
    ),
    "Checks failed: `pytest` fails": failed(RED),
    "Checks failed: the team undid its change, so the goal is not met": failed(RED, head=None),
    "Checks failed: the team says that it already works, but `c` still fails": failed(
        replace(RED, still_failing=named("c")), head=None, outcome="not_needed"
    ),
    "Incomplete: the team is blocked: “I need the API's key”": unchanged(
        Status.INCOMPLETE, outcome="blocked", summary="I need\nthe API's key."
    ),
    "Incomplete: the checks fail, and the team did not meet the whole goal: “mul is left”": run_state_of(
        Status.INCOMPLETE, passed=False, outcome="partial", summary="mul is left"
    ),
    "Incomplete: the reviewer says that the goal is not met: “mul is untouched”": run_state_of(
        Status.INCOMPLETE, summary="All done!", review=Review(False, ("mul is untouched.",))
    ),
    "Answered": unchanged(outcome="answered"),
    "No change needed: the team says that it already works, which is not verified": unchanged(
        outcome="not_needed"
    ),
    "No changes: the team says that it is done, but no file changed": unchanged(Status.NO_CHANGES),
    "No changes: the team only answered, so there is no pull request": unchanged(
        Status.NO_CHANGES, outcome="answered", spec={"pr": True}
    ),
    "Stopped at a limit: the work so far is kept, but not verified": run_state_of(
        Status.LIMIT_REACHED, passed=None
    ),
    "Interrupted: its process died": unchanged(Status.INTERRUPTED),
    "Needs an answer: the team has a question": unchanged(Status.WAITING, wants_answer=True),
    "Running": run_state_of(Status.RUNNING),
}
# As the first release stored them: with no outcome, no evidence, and no `no_worse`.
OLD_SENTENCES = {
    "Verified: the checks are no worse than the base (which has 1 failing test), and `a` proves the change": (
        run_state_of(
            checks=[replace(RED, fixed=named("a"), excused=named("b"))], evidence=Evidence(), outcome=None
        )
    ),
    "Finished: no file changed, so there is nothing to verify": unchanged(outcome=None),
}


@pytest.mark.parametrize(("sentence", "run_state"), (SENTENCES | OLD_SENTENCES).items())
def test_the_sentence(sentence, run_state):
    assert headline(run_state) == sentence


def test_a_long_summary_still_says_what_is_left():
    run_state = run_state_of(
        Status.INCOMPLETE, outcome="partial", summary="I mended a lot. " * 99 + "`div` is left."
    )
    assert headline(run_state).endswith("`div` is left”") and len(headline(run_state)) < 300


def test_only_a_change_with_nothing_in_doubt_is_green_or_called_verified():
    assert set(STANDINGS) == set(Status)
    kinds = [None, *get_args(FlagKind)]
    for status, passed, kind, level in product(Status, (True, False, None), kinds, get_args(EvidenceLevel)):
        flags = [Flag(kind, "")] if kind else []
        standing = standing_of(run_state_of(status, passed=passed, flags=flags, evidence=Evidence(level)))
        sound = passed and level != "untested" and not any(flag.casts_doubt for flag in flags)
        expected = bool(sound and status is Status.SUCCEEDED)
        assert (standing.tone == "good") == standing.sentence.startswith("Verified") == expected
        assert standing.why or status.is_live or passed is False


def test_a_failure_that_is_good_news_is_not_red():
    proof = with_everything().proof
    tests, lint = (results_of(check, proof) for check in proof.checks)
    assert tests[NEW_ON_OLD] == CheckStatus("failed, as they should (2 passed, 1 failed)", "good")
    assert lint[AFTER] == CheckStatus("no worse", "plain")

    worse = replace(RED, new_tests_on_base=Crossing("failed"))
    results = results_of(worse, failed(worse).proof)
    assert (results[AFTER], results[NEW_ON_OLD]) == (
        CheckStatus("failed", "bad"),
        CheckStatus("failed", "plain"),
    )
