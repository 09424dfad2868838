"""Whole runs, from the team's ending to the status."""

import asyncio
import json
from dataclasses import replace
from pathlib import Path

import pytest

import orchestra
from orchestra.agents.limits import TeamLimits
from orchestra.core.errors import UsageError
from orchestra.core.model import Fault, ProviderError
from orchestra.core.proof import Evidence, Flag, Gap
from orchestra.proof.verifier import CheckVerifier
from tests.support.puppet import FIX, NAME, Gate, Puppet, use
from tests.support.repos import git
from tests.support.runs import CHECK

pytestmark = pytest.mark.slow

REVIEWER = "puppet/reviewer"
MET = use("submit_review", meets_goal=True, findings=[])
UNMET = use("submit_review", meets_goal=False, findings=["calc.py:1 has no docstring"])
BREAK = use("edit_file", path="calc.py", old="a + b", new="a * b")
NOTE = use("write_file", path="note.txt", content="x")


def finish(outcome="done", summary="It adds.", **more):
    return use("finish", summary=summary, outcome=outcome, **more)


DONE = finish()


def fail(request):
    raise ProviderError("The quota is used up.", Fault.QUOTA)


class Reader(Puppet):
    """Gives its turns in order, whichever review asks."""

    def __init__(self, *turns):
        super().__init__()
        self.turns = list(turns)

    async def complete(self, request):
        self.scripts = {"auto-review": [self.turns.pop(0)] * 20}
        return await super().complete(request)


async def start(repo, team, reader=None, **more):
    if reader:
        prices = {name: {"input": 10, "output": 10} for name in (NAME, REVIEWER)}
        more = {"models": {NAME: team, REVIEWER: reader}, "auto_review": REVIEWER, "prices": prices, **more}
    return await team.start(repo, **{"checks": [CHECK], "agents": [{"id": "lead"}], **more})


async def play(repo, team, reader=None, **more):
    run = await start(repo, team, reader, **more)
    await run.wait()
    return await run.run_state()


def file_of(repo, run_state, path="calc.py"):
    return git(repo, "show", f"{run_state.branch}:{path}")


def changed(repo, run_state):
    return git(repo, "diff", "--name-only", run_state.spec.base, run_state.branch).split()


@pytest.fixture
def finds(monkeypatch):
    """Adds to each real proof, so that these tests do not depend on how a flag or a gap is found."""
    verify = CheckVerifier.verify

    def add(**fields):
        async def verify_more(self, commit, follow_ups=()):
            return replace(await verify(self, commit, follow_ups), **fields)

        monkeypatch.setattr(CheckVerifier, "verify", verify_more)

    return add


@pytest.fixture
def gaps(finds):
    finds(evidence=Evidence("partial", ("test_add",), (Gap("calc.py", 2, "no test runs it"),)))


@pytest.fixture
def weakened(finds):
    finds(flags=(Flag("tests_weakened", "test_mul is gone"),))


@pytest.mark.parametrize("outcome", ["partial", "blocked"])
async def test_unfinished_work_is_landed_as_incomplete_with_no_round_or_review(buggy, outcome):
    run_state = await play(buggy, Puppet([NOTE, finish(outcome)]), Reader())
    assert (run_state.status, run_state.status.exit_code, changed(buggy, run_state)) == (
        "incomplete",
        7,
        ["note.txt"],
    )
    result = json.loads(Path(run_state.spec.artifacts, "result.json").read_text())
    assert (result["outcome"], result["verified"], result["review"], result["steps"]) == (
        outcome,
        False,
        None,
        1,
    )
    assert set(result["evidence"]) == {"level", "tests", "gaps"}


@pytest.mark.parametrize(
    ("outcome", "options", "status"),
    [
        ("answered", {}, "succeeded"),
        ("blocked", {}, "incomplete"),
        ("blocked", {"read_only": True}, "incomplete"),
        ("done", {"read_only": True}, "succeeded"),
        ("done", {"agents": [{"id": "lead", "tools": ["read_file"]}]}, "succeeded"),
        ("done", {"max_repairs": 0}, "no_changes"),
        ("done", {"max_steps": 2}, "no_changes"),
    ],
)
async def test_an_ending_with_no_change_that_costs_no_round_and_no_check(buggy, outcome, options, status):
    run_state = await play(buggy, Puppet(finish(outcome)), **options)
    assert (run_state.status, run_state.outcome, run_state.proof, run_state.branch) == (
        status,
        outcome,
        None,
        None,
    )
    assert (run_state.spending.total.steps, run_state.verified, run_state.warnings[1:]) == (1, False, [])


async def test_an_artifact_is_a_result(buggy):
    team = Puppet([use("save_artifact", name="notes.md", content="x"), DONE])
    assert (await play(buggy, team)).status == "succeeded"


@pytest.mark.quick
async def test_a_fix_left_in_the_stash_is_asked_for_once(buggy):
    stash = use("shell", command="git -c user.name=a -c user.email=a@example.com stash")
    team = Puppet([FIX, stash, DONE], [use("shell", command="git stash pop"), DONE])
    run_state = await play(buggy, team)
    assert "no file has changed" in team.heard
    assert (run_state.status, run_state.verified) == ("succeeded", True)

    run_state = await play(buggy, Puppet(DONE, DONE))
    assert (run_state.status, run_state.spending.total.steps) == ("no_changes", 2)


async def test_a_change_begun_after_that_ask_can_be_resumed(buggy):
    run_state = await play(buggy, Puppet(DONE, FIX, fail))
    assert (run_state.status, changed(buggy, run_state)) == ("failed", ["calc.py"])
    assert (await play(buggy, Puppet(DONE, fail))).status == "no_changes"


async def test_an_answer_with_a_change_is_asked_once_to_undo_it(buggy):
    team = Puppet([NOTE, finish("answered")], [use("shell", command="rm note.txt"), finish("answered")])
    run_state = await play(buggy, team)
    assert "undo them" in team.heard
    assert (run_state.status, run_state.branch, run_state.proof) == ("succeeded", None, None)

    run_state = await play(buggy, Puppet([FIX, finish("answered")], finish("answered")))
    assert (run_state.status, run_state.verified, run_state.spending.total.steps) == ("succeeded", True, 2)


async def test_not_needed_is_checked_on_the_base_and_is_never_verified(buggy):
    run_state = await play(buggy, Puppet(finish("not_needed")), checks=["true"])
    assert (run_state.status, run_state.proof.passed, run_state.verified, run_state.branch) == (
        "succeeded",
        True,
        False,
        None,
    )


async def test_a_wrong_not_needed_goes_back_and_no_other_word_gets_past_it(buggy, finds):
    finds(passed=False, feedback="test_add fails")
    team = Puppet(finish("not_needed"), finish("answered"), DONE)
    run_state = await play(buggy, team)
    assert "test_add fails" in team.heard
    assert (run_state.status, run_state.spending.total.steps) == ("checks_failed", 3)


async def test_must_pass_and_later_messages_reach_the_checks(buggy, monkeypatch):
    seen, verify = [], CheckVerifier.verify

    async def spy(self, commit, follow_ups=()):
        seen.append((self._settings.goal, self._settings.must_pass, list(follow_ups)))
        return replace(await verify(self, commit, follow_ups), passed=True, feedback="")

    monkeypatch.setattr(CheckVerifier, "verify", spy)
    reader = Reader(MET)
    run = await start(buggy, Puppet(finish("answered"), [FIX, DONE]), reader, must_pass="test_add")
    await run.wait()
    await run.send("Now mend it")
    await run.wait()
    assert seen == [("Fix add", ("test_add",), []), ("Fix add", ("test_add",), ["Now mend it"])]
    assert "Now mend it" in reader.heard


@pytest.mark.parametrize(
    "options",
    [{"checks": []}, {"read_only": True}, {"checks": None, "no_checks": True}, {"must_pass": [" "]}],
)
async def test_must_pass_that_could_not_be_kept_is_refused(buggy, options):
    with pytest.raises(UsageError, match="--must-pass"):
        await start(buggy, Puppet(), **{"must_pass": ["test_add"], **options})


async def test_an_unexplained_weakening_goes_back_once_and_then_fails(buggy, weakened):
    team = Puppet([FIX, DONE], DONE)
    run_state = await play(buggy, team, Reader())
    assert "test_mul is gone" in team.heard
    assert (run_state.status, run_state.verified, run_state.spending.total.steps) == (
        "checks_failed",
        False,
        2,
    )


@pytest.mark.parametrize(
    ("reviews", "status", "flags", "verified"),
    [(None, "succeeded", 1, False), ([fail], "succeeded", 1, False), ([MET], "succeeded", 0, True)],
)
async def test_a_reason_costs_no_round_and_only_a_review_clears_it(
    buggy, weakened, reviews, status, flags, verified
):
    reader = reviews and Reader(*reviews)
    run_state = await play(buggy, Puppet([FIX, finish(test_changes="mul was removed")]), reader)
    assert (run_state.status, len(run_state.proof.flags), run_state.verified) == (status, flags, verified)
    assert (len(run_state.accepted), run_state.test_changes) == (1 - flags, "mul was removed")
    assert not reader or ("mul was removed" in reader.heard and "test_mul is gone" in reader.heard)


async def test_a_reason_that_the_reviewer_rejects_fails_the_run(buggy, weakened):
    run_state = await play(buggy, Puppet([FIX, finish(test_changes="it failed")], DONE), Reader(UNMET))
    assert (run_state.status, run_state.accepted, len(run_state.proof.flags)) == ("checks_failed", (), 1)


@pytest.mark.quick
async def test_gaps_and_findings_go_back_together_and_gaps_only_once(buggy, gaps):
    team = Puppet([FIX, DONE], [NOTE, DONE])
    run_state = await play(buggy, team, Reader(UNMET, MET))
    assert "calc.py:2: no test runs it" in team.heard
    assert "has no docstring" in team.heard
    assert (run_state.status, run_state.verified, changed(buggy, run_state)) == (
        "succeeded",
        True,
        ["calc.py", "note.txt"],
    )
    assert run_state.spending.by_agent["auto-review"].steps == 2
    assert run_state.spending.total.cost_usd == pytest.approx(4 * 0.011)


async def test_declining_the_gaps_costs_no_second_review(buggy, gaps):
    run_state = await play(buggy, Puppet([FIX, DONE], finish("not_needed")), Reader(MET))
    assert (run_state.status, run_state.outcome, run_state.verified, run_state.no_review) == (
        "succeeded",
        "done",
        True,
        "",
    )


async def test_a_round_that_does_not_fit_is_skipped(buggy, gaps):
    run_state = await play(buggy, Puppet([FIX, DONE]), max_steps=2)
    assert (run_state.status, run_state.verified, run_state.warnings[1:]) == ("succeeded", True, [])


@pytest.mark.parametrize(
    ("turns", "options", "cause"),
    [
        ([BREAK, fail], {}, "quota"),
        ([BREAK, NOTE, use("read_file", path="calc.py")], {"max_steps": 4}, "used up its steps"),
        ([[BREAK, DONE], DONE], {}, "left the work worse"),
        ([[use("shell", command="git checkout -- calc.py"), finish("blocked")]], {}, "left the work worse"),
    ],
)
async def test_an_optional_round_never_loses_passing_work(buggy, gaps, turns, options, cause):
    run_state = await play(buggy, Puppet([FIX, finish(summary="The first.")], *turns), **options)
    assert (run_state.status, run_state.verified, run_state.summary) == ("succeeded", True, "The first.")
    assert "a + b" in file_of(buggy, run_state)
    assert cause in run_state.warnings[-1]
    (kept,) = run_state.kept
    assert "a + b" not in git(buggy, "show", f"{kept.ref}:calc.py")


async def test_the_same_stop_in_a_repair_round_stops_the_run(buggy):
    run_state = await play(buggy, Puppet([NOTE, DONE], FIX, fail))
    assert (run_state.status, run_state.verified) == ("failed", False)


async def test_running_out_of_time_in_an_optional_round_still_delivers(buggy, gaps, monkeypatch):
    deadlines, timeout = [], asyncio.timeout

    def watched(delay):
        deadlines.append(timeout(delay))
        return deadlines[-1] if delay and delay > 3600 else deadlines.pop()

    async def use_up_the_time(request):
        monkeypatch.setattr(TeamLimits, "seconds_left", -1)
        # Longer than the driver takes to look at the time.
        deadlines[-1].reschedule(asyncio.get_running_loop().time() + 0.5)
        await asyncio.Event().wait()

    monkeypatch.setattr(asyncio, "timeout", watched)
    run_state = await play(buggy, Puppet([FIX, DONE], BREAK, use_up_the_time))
    assert (run_state.status, run_state.verified) == ("succeeded", True)
    assert "used up its time" in run_state.warnings[-1]


async def test_follow_ups_and_a_replay_find_their_place_after_a_stopped_round(buggy, gaps):
    team = Puppet([FIX, DONE], BREAK, fail)
    run = await start(buggy, team, Reader(MET, MET))
    await run.wait()
    team.scripts["lead"] = [[NOTE, DONE], DONE, finish("answered", "Yes.")]
    for message in ("Add a note", "Is it there?"):
        await run.send(message)
        await run.wait()
    run_state = await run.run_state()
    assert (run_state.status, run_state.summary, run_state.verified) == ("succeeded", "Yes.", True)
    assert (changed(buggy, run_state), len(run_state.kept), len(team.requests)) == (
        ["calc.py", "note.txt"],
        1,
        6,
    )
    assert "a + b" in file_of(buggy, run_state)

    replayed = await run.replay()
    assert (replayed.same, replayed.status) == (True, "succeeded")


async def test_a_goal_that_stays_unmet_is_incomplete_and_open_to_a_follow_up(buggy):
    team = Puppet([FIX, DONE], DONE, finish("answered", "Because."), [NOTE, DONE])
    run = await start(buggy, team, Reader(UNMET, MET))
    result = await run.wait()
    assert (result.status, result.verified, result.steps) == ("incomplete", False, 3)
    assert result.review.findings == ("calc.py:1 has no docstring",)

    await run.send("Why?")
    result = await run.wait()
    assert (result.status, result.summary, result.steps) == ("incomplete", "Because.", 4)

    await run.send("Go on")
    result = await run.wait()
    assert (result.status, result.verified, result.review.meets_goal) == ("succeeded", True, True)


async def test_an_unmet_goal_is_not_forgotten_when_the_second_review_fails(buggy):
    run_state = await play(buggy, Puppet([FIX, DONE], [NOTE, DONE]), Reader(UNMET, fail))
    assert (run_state.status, run_state.review.meets_goal) == ("incomplete", False)
    assert "quota" in run_state.no_review


async def test_a_follow_up_that_takes_the_change_back_reaches_the_branch(buggy):
    team = Puppet([NOTE, DONE], [use("shell", command="rm note.txt"), DONE])
    run = await start(buggy, team, checks=[])
    await run.wait()
    await run.send("Take it back")
    await run.wait()
    assert changed(buggy, await run.run_state()) == []


async def test_the_reviewer_starts_afresh_and_can_only_read(buggy):
    write = use("write_file", path="calc.py", content="")
    reader = Reader([use("read_file", path="check.py"), write], use("submit_review", meets_goal=False), MET)
    run_state = await play(buggy, Puppet([FIX, finish(summary="Trust me.")]), reader)
    assert [tool.name for tool in reader.requests[0].tools] == [
        "read_file",
        "search",
        "list_files",
        "submit_review",
    ]
    for text in (
        "Fix add",
        "+    return a + b",
        "add is wrong",
        "no tool `write_file`",
        "`findings` is empty",
    ):
        assert text in reader.heard
    assert "Trust me." not in reader.heard
    assert (run_state.verified, run_state.review.meets_goal, run_state.summary) == (True, True, "Trust me.")


@pytest.mark.parametrize(
    ("turns", "options", "cause"),
    [
        ([fail], {}, "quota"),
        ([], {"max_steps": 1}, "used up its steps"),
        (["Looks good.", "Really."], {}, "did not call `submit_review`"),
        ([use("search", pattern=f"x{number}") for number in range(8)], {}, "in its 8 steps"),
    ],
)
async def test_a_review_that_cannot_be_had_is_reported_and_fails_nothing(buggy, turns, options, cause):
    run_state = await play(buggy, Puppet([FIX, DONE]), Reader(*turns), **options)
    assert (run_state.status, run_state.verified, run_state.review) == ("succeeded", True, None)
    assert cause in run_state.no_review


async def test_a_message_sent_during_the_review_goes_to_the_team(buggy):
    gate = Gate(use("read_file", path="calc.py"))
    team, reader = Puppet([FIX, DONE], finish("answered")), Reader(gate, MET)
    run = await start(buggy, team, reader)
    await gate.reached.wait()
    await run.send("Does it add?")
    gate.opened.set()
    await run.wait()
    assert "Does it add?" in team.heard
    assert "Does it add?" not in reader.heard


async def test_a_run_cancelled_in_its_review_resumes_there(buggy):
    gate = Gate(MET)
    team, reader = Puppet([FIX, DONE]), Reader(use("read_file", path="calc.py"), gate, MET)
    run = await start(buggy, team, reader)
    await gate.reached.wait()
    await run.cancel()
    result = await run.wait()
    assert (result.status, result.verified) == ("cancelled", False)
    await run.resume()
    result = await run.wait()
    assert (result.status, result.verified, result.steps, len(team.requests)) == ("succeeded", True, 3, 1)


async def test_a_replay_takes_the_round_that_the_review_caused(buggy):
    run = await start(buggy, Puppet([FIX, DONE], [NOTE, DONE]), Reader(UNMET, MET))
    await run.wait()
    replayed = await run.replay()
    result = await (await orchestra.find(replayed.id)).result()
    assert (replayed.same, result.steps, result.cost_usd, result.review.meets_goal) == (True, 4, 0, True)
