"""Who reviews, and what the reviewer is shown."""

import json
import random

import pytest

from orchestra import find
from orchestra.core.errors import UsageError
from orchestra.core.home import orchestra_home
from orchestra.core.proof import Check, OldFailure, Proof
from orchestra.core.proof import Tests as Names
from orchestra.journal.store import Store
from orchestra.proof.review.brief import brief, shortened
from orchestra.proof.verdict import Work
from tests.support.providers import call
from tests.support.puppet import NAME, Puppet, use
from tests.support.repos import commit_files
from tests.support.runs import CHECK, FINISH, FIX, MODEL, orchestra, run, serving, team_file

OTHER = "anthropic/claude-haiku-4-5"
MET = call("submit_review", meets_goal=True)
BY_HAND = "@edit_file calc.py\nold: a - b\nnew: a + b\n@finish It adds.\noutcome: done\n.\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "models"),
    [
        ({}, [OTHER]),
        ({"auto_review": MODEL}, [MODEL]),
        ({"auto_review": False}, []),
        ({"auto_review": "Off"}, []),
    ],
)
@pytest.mark.slow
async def test_the_review_is_on_the_supervisors_model_unless_set(buggy, settings, models):
    agents = [{"id": "coder"}, {"id": "lead", "model": OTHER}]
    with serving([FIX, FINISH]) as fake:
        run_state = await run(buggy, checks=[CHECK], agents=agents, supervisor="lead", **settings)
    assert [f"anthropic/{request.model}" for request in fake.reviews] == models
    assert (run_state.verified, bool(run_state.review), run_state.no_review) == (True, bool(models), "")


@pytest.mark.parametrize(
    ("value", "cause"), [("openai/gpt-5", "no key for openai"), (3, "true, false, or a model")]
)
async def test_a_reviewer_that_cannot_work_is_refused_before_any_call(buggy, value, cause, monkeypatch):
    with serving([]), pytest.raises(UsageError, match=cause):
        monkeypatch.delenv("OPENAI_API_KEY")
        monkeypatch.delenv("OPENAI_BASE_URL")
        await run(buggy, auto_review=value)


@pytest.mark.slow
def test_a_person_reviews_only_when_named_and_the_flag_turns_it_off(buggy):
    def played(stdin, *flags):
        arguments = "--goal", "Fix add", "--model", "manual", "--sandbox", "host", "--check", CHECK, "--json"
        return json.loads(orchestra(buggy, "run", *arguments, *flags, stdin=stdin).stdout)

    unmet = '@submit_review {"meets_goal": false, "findings": ["No test."]}\n.\n'
    assert played(BY_HAND + unmet)["review"] is None
    commit_files(buggy, team_file("lead", auto_review="manual"))
    result = played(BY_HAND + unmet)
    assert (result["status"], result["review"]) == (
        "incomplete",
        {"meets_goal": False, "findings": ["No test."]},
    )
    assert played(BY_HAND + unmet, "--no-auto-review")["review"] is None


@pytest.mark.slow
async def test_a_review_that_is_resumed_on_a_python_model_stays_on_that_model(buggy):
    def cancel(asked):
        with Store(orchestra_home()) as store:
            orchestra(buggy, "cancel", store.runs()[0].id)
        return MET.after(600)

    with serving([FIX, FINISH], review=cancel) as fake:
        run_state = await run(buggy, checks=[CHECK])
        assert run_state.status == "cancelled"
        reader = Puppet(**{"auto-review": [use("submit_review", meets_goal=True)]})
        again = await find(run_state.spec.id, models={NAME: reader})
        await again.resume(model=NAME)
        result = await again.wait()
    assert (result.review.meets_goal, len(reader.requests), len(fake.reviews)) == (True, 1, 1)


@pytest.mark.slow
async def test_a_secret_in_a_finding_is_hidden(buggy):
    review = [
        call("submit_review", meets_goal=True, findings=["It holds sk-fake-7f3a9c51e0b24d68\nsomewhere."])
    ]
    with serving([FIX, FINISH], review=review):
        run_state = await run(buggy, checks=[CHECK])
    (finding,) = run_state.review.findings
    assert finding.endswith(" somewhere.")
    assert "7f3a9c51" not in finding


def test_the_reviewer_is_shown_old_failures_and_corrected_tests():
    old = OldFailure("No module named yaml", Names(30, ("test_load",)))
    check = Check("pytest", "failed", "failed", corrected=Names.of(["test_mul"]), old_failures=(old,))
    text = brief("Fix add", [], Work("done", True, Proof("c", True, (check,))), "", 10_000)
    assert "(No module named yaml): test_load and 29 more" in text
    assert "now expect something else: test_mul" in text


@pytest.mark.parametrize("seed", range(20))
def test_a_long_diff_keeps_to_its_limit_and_its_small_files_whole(seed):
    rng = random.Random(seed)
    sizes = [100_000, *(rng.choice([5, 50, 5000]) for _ in range(rng.choice([1, 30, 400])))]
    files = [f"diff --git a/{number} b/{number}\n" + "+x\n" * size for number, size in enumerate(sizes)]
    text = shortened("".join(files), 20_000)
    assert len(text) < 23_000
    assert "is cut to about 20,000" in text
    assert all(file in text for file in files[:60] if len(file) < 300)
    assert shortened(files[1], 20_000) == files[1]
