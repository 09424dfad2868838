"""Engines as members of a team, shown with a tiny engine in a host sandbox."""

import asyncio
import random

import pytest

import orchestra
from orchestra.agents.engines import driver
from orchestra.agents.engines.conversation import files_in
from orchestra.core.effects import EngineSaved, ToolUsed
from orchestra.core.home import orchestra_home
from orchestra.core.notes import WarningNote
from orchestra.records.run_branch import open_checkpoints
from orchestra.report.html.timeline import TimelineStep, timeline_of
from tests.support.engines import (
    APPENDS,
    DONE,
    FIX,
    KILLS,
    assert_paid_once,
    commands,
    install_toys,
    run_with_kills,
    shell,
)
from tests.support.providers import call, cut_call, finish, overflow, quota, say
from tests.support.providers.server import KEY
from tests.support.repos import commit_files, git
from tests.support.runs import CHECK, MODEL, by_agent, serving, team_file

pytestmark = pytest.mark.slow
OPTIONS = {
    "engine": "toy",
    "model": MODEL,
    "sandbox": "host",
    "setup": [],
    "auto_setup": False,
    "trust": True,
}


@pytest.fixture(autouse=True)
def _toys(tmp_path, monkeypatch):
    install_toys(tmp_path / "site", monkeypatch)


async def work(repo, goal="Fix add", **options):
    run = await orchestra.start(goal, repo=repo, **(OPTIONS | options))
    return run, await run.wait()


def shown(repo, result, path="log.txt"):
    return git(repo, "show", f"{result.branch}:{path}").split()


async def warnings_of(run):
    return "\n".join(note.text for note in WarningNote.all_in(await run.events()))


async def test_an_engine_s_steps_are_recorded_and_later_tasks_continue_its_conversation(buggy, tmp_path):
    commit_files(buggy, {"AGENTS.md": "Use tabs.", "lib/AGENTS.md": "Keep lib small.", "lib/a.py": ""})
    (note := tmp_path / "note.txt").write_text("A sign is wrong.")
    script = [
        call("Bash", command=f"cat ~/attachments/note.txt lib/a.py; echo {KEY[:9]}''{KEY[9:]}; touch x.txt"),
        "I am done.",
        DONE,
        call("Bash", command=FIX),
        DONE,
        "It was a minus.\nOutcome: answered",
    ]
    with serving(script) as fake:
        run, result = await work(buggy, checks=[CHECK], attach=[note])
        assert (result.status, result.verified, result.summary) == ("succeeded", True, "It adds now.")
        await run.send("What was wrong?")
        assert (await run.wait()).summary == "It was a minus."
    first, second, asked_again, repair, _, follow_up = fake.requests
    assert "Use tabs." in first.system
    assert CHECK in first.system
    assert "/attachments/note.txt" in first.text
    assert "A sign is wrong.[redacted]" in second.results[0].text
    assert "Keep lib small." in second.text
    assert "without stating an outcome" in asked_again.last.text
    assert "add is wrong" in repair.text
    assert (follow_up.step, follow_up.text.count("Keep lib small.")) == (5, 1)
    assert git(buggy, "log", "-1", "--format=%s", result.branch) == "Make add add"
    assert (result.agents[0].engine, result.agents[0].steps) == ("toy", 5)

    events = await run.events()
    step = next(entry for entry in timeline_of(events) if isinstance(entry, TimelineStep))
    assert ([tool.name for tool in step.tools], bool(step.after)) == (["Bash"], True)
    checkpoints = open_checkpoints((await run.run_state()).spec, orchestra_home())
    last = EngineSaved.all_in(events)[-1].conversation
    saved = files_in(checkpoints, last)["messages.jsonl"]
    assert (len(saved.splitlines()), KEY.encode() in saved) == (12, False)
    assert sum(map(len, checkpoints.kept_series(last))) < len(saved) + 300


async def test_a_message_reaches_a_working_engine_and_stays_in_place(buggy):
    loop, started = asyncio.get_running_loop(), asyncio.Future()

    def script(asked):
        if asked.step == 0:
            asyncio.run_coroutine_threadsafe(send(), loop).result()
        return commands(*APPENDS[:2])(asked)

    async def send():
        await (await started).send("Mind the docs.")

    with serving(script) as fake:
        started.set_result(run := await orchestra.start("Count", repo=buggy, **OPTIONS))
        assert (await run.wait()).agents[0].steps == 3
    assert [asked.text.count("[Message from the user] Mind the docs.") for asked in fake.requests] == [
        0,
        1,
        1,
    ]
    assert fake.requests[2].text.startswith(fake.requests[1].text)


async def test_a_stopped_run_goes_on_in_another_clone_and_can_be_forked_and_replayed(
    buggy, tmp_path, monkeypatch
):
    with serving(commands(APPENDS[0], "summarise", *APPENDS[1:])) as fake:
        fake.script = (lambda steps: lambda asked: steps(asked) if asked.tools else "Short.")(fake.script)
        run, result = await work(buggy, max_steps=4)
        assert (result.status, shown(buggy, result)) == ("limit_reached", ["1", "2"])
        await run.push(to_file=tmp_path / "run.bundle")
        git(tmp_path, "clone", "--quiet", "--single-branch", buggy, other := tmp_path / "other")
        monkeypatch.setenv("ORCHESTRA_HOME", str(tmp_path / "other-home"))
        await orchestra.fetch(from_file=tmp_path / "run.bundle", repo=other)
        run = await orchestra.find(run.id)
        await run.resume(max_steps=20, trust=True)
        result = await run.wait()
        assert (result.status, shown(other, result), len(fake.billed)) == ("succeeded", ["1", "2", "3"], 6)

        fake.script = commands(APPENDS[0], "echo fork >> log.txt")
        assert shown(other, await (await run.fork(1, hint="Try another way.")).wait()) == ["1", "fork"]
        assert "Try another way." in fake.requests[-1].text
    replay = await run.replay()
    assert (replay.same, replay.status) == (True, "succeeded")


async def test_a_replay_runs_the_engine_s_tools_again(buggy):
    with serving(commands("echo $PROGRAM > log.txt")):
        run, _ = await work(buggy)
    divergence = (await run.replay()).divergence
    assert (divergence.step, divergence.paths) == (1, ("log.txt",))


def test_a_run_killed_at_each_kind_of_step_resumes_to_the_same_files_without_paying_twice(buggy):
    with serving(commands(*APPENDS)) as fake:
        result = orchestra.block(run_with_kills(buggy, OPTIONS, KILLS).result())
    assert (shown(buggy, result), result.agents[0].steps) == (["1", "2", "3"], 4)
    assert_paid_once(fake, KILLS)


async def test_endless_agents_never_pass_a_cap(buggy, soak):
    chance = random.Random(19)
    team = team_file({"id": "one", "engine": "toy"}, {"id": "two", "engine": "toy"}, topology="parallel")
    commit_files(buggy, team)

    def endless(asked):
        turn = shell(asked, f"echo {asked.step} > {asked.system.split('`')[1]}.txt")
        return turn.using(input=asked.tokens, output=asked.max_output_tokens).after(0.02)

    for number in range(soak(small=3, full=30)):
        steps, dollars, seconds = chance.randint(1, 9), chance.uniform(0.03, 0.2), chance.uniform(1, 1.5)
        cap = [{"max_steps": steps}, {"max_budget": dollars}, {"timeout": seconds}][number % 3]
        with serving(endless) as fake:
            run, result = await work(buggy, **{"max_steps": 10_000, "max_budget": 1000, **cap})
        state = await run.run_state()
        assert (result.status, state.limit.setting) == ("limit_reached", *cap), result.reason
        assert len(fake.billed) == steps or "max_steps" not in cap
        assert result.cost_usd <= cap.get("max_budget", 1000)
        assert result.tokens.output >= sum(usage.output for usage in fake.billed) or "timeout" in cap
        began = [
            event.elapsed - event.payload.seconds for event in await run.events() if event.kind == "model"
        ]
        assert max(began, default=0) <= cap.get("timeout", 1000) + 0.2


async def test_a_crash_a_hang_a_cut_reply_and_a_dead_sandbox_lose_no_work(buggy, tmp_path, monkeypatch):
    monkeypatch.setattr(driver, "TOOL_SECONDS", 1.5)
    once = f"mkdir {tmp_path}/died && kill -9 $SANDBOX $PROGRAM"
    script = [
        call("Bash", command=f"{APPENDS[0]}; kill -9 $PROGRAM"),
        call("Bash", command=f"{APPENDS[1]}; sleep 600"),
        cut_call("Bash", command="echo cut >> log.txt"),
        call("Bash", command=f"{APPENDS[2]}; {once}"),
        DONE,
    ]
    with serving(script) as fake:
        run, result = await work(buggy)
    assert (result.status, shown(buggy, result), len(fake.billed)) == ("succeeded", ["1", "2", "3"], 5)
    warnings = await warnings_of(run)
    assert all(cause in warnings for cause in ("exited with 137", "no model call for 1.5 s", "sandbox ended"))
    assert "cut off at the output limit" in fake.requests[3].last.text


async def test_a_step_that_keeps_killing_the_sandbox_is_given_up(buggy):
    script = [call("Bash", command=APPENDS[0]), call("Bash", command="kill -9 $SANDBOX $PROGRAM"), DONE]
    with serving(script) as fake:
        _, result = await work(buggy)
    assert (result.status, shown(buggy, result)) == ("succeeded", ["1"])
    assert "that step was undone" in fake.requests[-1].text


@pytest.mark.parametrize(
    ("before", "script", "reason"),
    [
        ("echo No licence >&2; exit 3", [], "never called its model. It exited with 3. No licence"),
        ("exit 0", [], "never called its model. It ended without an answer."),
        ("sleep 600", [], "never called its model. It made no model call for"),
        (":", [call("Bash", command=f"{line}; kill $PROGRAM") for line in APPENDS], "broke off 3 times"),
        (":", [call("Bash", command=APPENDS[0]), quota()], "spend limit"),
        (":", [call("Bash", command=APPENDS[0]), overflow()], "too long"),
        (":", [cut_call("Bash", command="true")] * 3, "3 replies in a row were of no use"),
    ],
    ids=["exits", "does nothing", "hangs", "crashes", "quota", "overflow", "cut"],
)
async def test_an_engine_that_cannot_go_on_fails_with_the_cause(buggy, monkeypatch, before, script, reason):
    monkeypatch.setattr(driver, "START_SECONDS", 0.2 if "sleep" in before else 60)
    commit_files(buggy, team_file({"id": "lead", "options": {"before": before}}))
    with serving(script):
        _, result = await work(buggy)
    assert (result.status, reason in result.reason) == ("failed", True), result.reason
    if "log.txt" in str(script):
        assert shown(buggy, result)[0] == "1"


@pytest.mark.parametrize("engine", ["forgetful", "toy"])
async def test_an_engine_that_cannot_continue_its_conversation_is_told_what_it_did(buggy, engine):
    refuses = {"before": 'test -e "$FOLDER/messages.jsonl" && exit 1'}
    commit_files(buggy, team_file({"id": "lead", "options": refuses}))
    with serving([call("Bash", command=FIX), "Fixed.", DONE]) as fake:
        _, result = await work(buggy, engine=engine)
    assert (result.status, fake.requests[2].step) == ("succeeded", 0)
    assert all(text in fake.requests[2].task for text in ("Fix add", "a - b/a + b", "Fixed."))


async def test_engines_work_under_a_supervisor_where_a_reader_changes_nothing(buggy):
    reader = {"id": "reader", "engine": "toy", "tools": ["read_file"], "output_schema": {"type": "integer"}}
    workers = [{"id": "coder", "engine": "toy"}, reader, {"id": "slow", "engine": "toy", "max_steps": 1}]
    commit_files(buggy, team_file("lead", *workers))
    delegated = [call("delegate", agent=worker["id"], task="Go") for worker in workers]
    script = by_agent(
        lead=[sum(delegated, say("")), finish("Fixed.", outcome="done")],
        coder=commands(FIX, then=f"{DONE}\nTest changes: It was wrong."),
        reader=[call("Bash", command="touch stray.txt"), "Two.", "2\nOutcome: answered"],
        slow=commands(*APPENDS),
    )
    with serving(script) as fake:
        run, result = await work(buggy, engine=None)
    coder, reader, slow = (said.text for said in fake.requests[-1].results)
    assert "It was wrong." in coder
    assert reader.startswith("2\n")
    assert "used up its steps" in slow
    changed = git(buggy, "diff", "--name-only", "main", result.branch).split()
    assert (result.status, "calc.py" in changed, "stray.txt" in changed) == ("succeeded", True, False)
    assert (await run.replay()).same


async def test_nothing_changes_until_the_plan_is_approved(buggy):
    script = [call("Bash", command="touch early.txt"), "1. Flip the sign.", call("Bash", command=FIX), DONE]
    with serving(script) as fake:
        run, result = await work(buggy, approve_plan=True)
        assert (result.status, result.reason) == ("waiting", "1. Flip the sign.")
        await run.approve()
        result = await run.wait()
    assert (git(buggy, "diff", "--name-only", "main", result.branch), fake.requests[-1].step) == (
        "calc.py",
        3,
    )


async def test_a_read_only_run_answers_and_keeps_nothing(buggy):
    with serving(commands(FIX, then="It subtracts.\nOutcome: answered")):
        _, result = await work(buggy, read_only=True)
    assert (result.status, result.summary, result.branch) == ("succeeded", "It subtracts.", None)


async def test_our_own_loop_resolves_the_conflicts_of_engines(buggy):
    commit_files(buggy, team_file("one", "two", topology="parallel"))
    merger = [call("write_file", path="log.txt", content="1 2"), finish("Both.", outcome="done")]
    with serving(by_agent(one=commands(APPENDS[0]), two=commands(APPENDS[1]), merger=merger)):
        _, result = await work(buggy)
    assert (result.status, shown(buggy, result)) == ("succeeded", ["1", "2"])


async def test_the_gateway_is_closed_once_the_engine_has_answered(buggy):
    commit_files(buggy, team_file({"id": "one", "engine": "toy"}, "two", topology="sequential"))
    knock = "python3 -c \"import http.client as h; h.HTTPConnection(open('port').read().strip()).connect()\""
    knock += " 2>/dev/null && echo open || echo closed"
    two = [call("shell", command=knock), finish("Seen.", outcome="done")]
    with serving(by_agent(one=commands(f"echo $GATEWAY > port; {knock}"), two=two)):
        run, _ = await work(buggy, engine=None)
    during, after, *_ = ToolUsed.all_in(await run.events())
    assert (during.result.text.split()[0], "closed" in after.result.text) == ("open", True)
