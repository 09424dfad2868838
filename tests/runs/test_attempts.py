import json
from pathlib import Path

import pytest

from orchestra.core.errors import UsageError
from orchestra.core.proof import Evidence, Flag, Proof
from tests.support.providers import call, finish, quota, refusal
from tests.support.runs import CHECK, FIX, orchestra, resume, run, serving
from tests.support.shapes import FIXED, changed, play, talker, write

pytestmark = pytest.mark.slow

NAMES = ("claude-sonnet-5-5", "claude-haiku-4-5")
MODELS = [f"anthropic/{name}" for name in NAMES]
SMALL, LARGE = [FIX, finish("Small")], [FIX + write("extra.txt", "x\n" * 9), finish("Large")]
WRONG = [write("other.txt"), finish("Wrong")]
FLAGGED = [FIX + call("shell", command=r"printf '\0\1' > blob.bin"), finish("Flagged")]


def by_model(*scripts):
    return lambda asked: scripts[NAMES.index(asked.model)][asked.step]


@pytest.mark.parametrize(
    ("first", "second", "why"),
    [
        (WRONG, LARGE, "its checks failed"),
        (FLAGGED, LARGE, "it has more flags"),
        (LARGE, SMALL, "its diff is no smaller"),
        ([FIX, refusal()], LARGE, "it did not finish"),
        ([FIX, finish("Half", outcome="partial")], LARGE, "it said that some of the goal is left"),
        ([FIX, finish("Stuck", outcome="blocked")], LARGE, "it said that it was blocked"),
    ],
)
async def test_the_best_attempt_lands_and_the_other_is_kept(buggy, first, second, why):
    with serving(by_model(first, second)):
        run_state = await run(buggy, models=MODELS, checks=[CHECK])
    assert (run_state.status, run_state.verified, run_state.summary) == (
        "succeeded",
        True,
        second[-1].calls[0].arguments["summary"],
    )
    assert set(changed(buggy, run_state)) == {"calc.py", *(["extra.txt"] if second is LARGE else [])}
    (kept,) = run_state.kept
    assert kept.ref == f"refs/orchestra/kept/{run_state.spec.id}/attempt-1"
    assert kept.reason == f"Picked attempt 2 ({MODELS[1]}) over attempt 1 ({MODELS[0]}): {why}."
    assert changed(buggy, run_state, kept.ref)
    assert kept.ref in Path(run_state.spec.artifacts, "report.md").read_text()


@pytest.mark.parametrize(
    ("small", "large", "why"),
    [
        (
            {"flags": (Flag("checks_weakened", "."),)},
            {"flags": (Flag("flaky", "."), Flag("stray_files", "."))},
            "it weakens a test or a check",
        ),
        (
            {"flags": (Flag("unchecked", "."),)},
            {"flags": (Flag("binary", "."), Flag("large_change", "."))},
            "more is in doubt about it",
        ),
        (
            {"evidence": Evidence("partial", ("test_add",))},
            {"evidence": Evidence("proven", ("test_add",))},
            "its tests show less about its change",
        ),
        ({}, {"evidence": Evidence("unknown", ("test_add",))}, "no test tells its change from the base"),
    ],
)
async def test_doubts_and_weaker_evidence_outweigh_a_smaller_diff(buggy, monkeypatch, small, large, why):
    proofs = [small, large]

    async def check(context, commit):
        return Proof(commit, True, **proofs.pop(0))

    monkeypatch.setattr("orchestra.agents.context.Context.check", check)
    with serving(by_model(SMALL, LARGE)):
        run_state = await run(buggy, models=MODELS, checks=[])
    assert run_state.summary == "Large"
    assert run_state.kept[0].reason.endswith(f": {why}.")


async def test_doing_nothing_is_not_the_smallest_diff_and_the_winner_s_model_repairs(buggy):
    def answer(asked):
        if asked.model == NAMES[0]:
            return finish("Nothing to do.")
        return (SMALL if "did not pass" in asked.task else WRONG)[asked.step]

    with serving(answer) as fake:
        run_state = await run(buggy, "The whole goal", models=MODELS, checks=[CHECK])
    assert (run_state.status, changed(buggy, run_state)) == (
        "succeeded",
        {"calc.py": FIXED, "other.txt": "x"},
    )
    assert "The whole goal" in fake.requests[-1].task


async def test_a_judge_breaks_a_tie(buggy):
    def judge(asked):
        assert "+    return a + b" in asked.task
        return call("pick_attempt", attempt=3 - asked.step, reason="Thorough")

    scripts = {"lead": by_model(SMALL, LARGE), "judge": judge}
    run_state, _ = await play(buggy, ["lead", talker("judge")], scripts, {"judge": "judge"}, models=MODELS)
    assert run_state.summary == "Large"
    assert 'the judge said "Thorough"' in run_state.kept[0].reason


async def test_stopped_attempts_are_kept_apart_and_resumed(buggy):
    with serving(by_model([FIX, quota()], [FIX, quota()])):
        run_state = await run(buggy, attempts=2)
    assert (run_state.status, run_state.branch) == ("failed", None)
    assert changed(buggy, run_state, run_state.kept[0].ref) == {"calc.py": FIXED}
    with serving(by_model(SMALL)):
        run_state = await resume(run_state)
    assert (run_state.status, run_state.spending.total.steps, len(run_state.kept)) == ("succeeded", 5, 1)


async def test_the_run_fails_if_every_attempt_does(buggy):
    with serving(lambda asked: refusal()):
        run_state = await run(buggy, attempts=2)
    assert (run_state.status, run_state.reason[:21]) == ("failed", "Every attempt failed.")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"attempts": 0}, "from 1 to 16"),
        ({"attempts": 1, "models": MODELS}, "too many for --attempts 1"),
        ({"attempts": 2, "approve_plan": True}, "do not go together"),
        ({"models": [MODELS[0], "anthropic/unpriced"], "max_budget": 1}, "unpriced has no known price"),
    ],
)
async def test_bad_attempts_are_refused_before_the_run(buggy, given, message):
    with serving([]), pytest.raises(UsageError, match=message):
        await run(buggy, **given)


def test_the_command_takes_models_with_commas_or_repeated(buggy):
    models = ["--model", f"{MODELS[0]}, {MODELS[1]}", "--model", MODELS[0]]
    with serving(by_model(LARGE, SMALL)):
        done = orchestra(
            buggy,
            "run",
            "--goal",
            "Fix",
            "--sandbox",
            "host",
            "--no-auto-setup",
            "--attempts",
            4,
            *models,
            "--json",
        )
    result = json.loads(done.stdout)
    assert (done.returncode, result["summary"], len(result["kept"])) == (0, "Small", 3)
    assert f"Picked attempt 2 ({MODELS[1]})" in done.stderr
    assert "lead (attempt 3): " in done.stderr
