import json
import shutil
from itertools import pairwise

import pytest

import orchestra
from orchestra import UsageError
from orchestra.records import format
from orchestra.records.transfer import RecordMoved
from tests.support.providers import call
from tests.support.puppet import FINISH, FIX, Gate, Puppet, place_of, use
from tests.support.repos import git
from tests.support.runs import CHECK, MODEL, serving
from tests.support.runs import FINISH as WIRE_FINISH
from tests.support.runs import orchestra as command
from tests.support.runs import run as run_in_process

pytestmark = pytest.mark.slow


def append(word, path="log.txt"):
    return use("shell", command=f"echo {word} >> {path}")


def prune(repo):
    git(repo, "reflog", "expire", "--expire=now", "--all")
    git(repo, "gc", "--quiet", "--prune=now")


async def test_by_the_commands_a_run_stopped_in_one_clone_finishes_in_another(here, there, tmp_path):
    def answer(asked):
        word = "hinted" if any("Be brief" in each.text for each in asked.messages) else "plain"
        return [
            call("shell", command="echo once >> log.txt"),
            call("shell", command=f"echo {word} >> log.txt"),
            WIRE_FINISH,
        ][asked.step]

    def does(*arguments, code=0):
        done = command(there.use(), *arguments)
        assert done.returncode == code, done.stderr
        return done

    with serving(answer) as fake:
        id = (await run_in_process(here.repo, max_steps=1)).spec.id
        assert command(here.repo, "push", id, "--to-file", tmp_path / "run").returncode == 0
        shutil.rmtree(here.repo.parent)

        assert 'Not trusted: `sandbox: "host"`' in does("fetch", "--from-file", tmp_path / "run").stdout
        shown = does("show").stdout
        assert "limit_reached" in shown and "another machine's" in shown
        assert "#1   lead: shell echo once" in does("logs").stdout
        assert f"orchestra trust {id}" in does("resume", "--max-steps", 9, code=2).stderr
        does("trust", id[:5])
        result = json.loads(does("resume", "--max-steps", 9, "--json").stdout)
        assert git(there.repo, "show", f"{result['branch']}:log.txt").split() == ["once", "plain"]
        assert ([each.step for each in fake.requests], result["agents"][0]["model"]) == ([0, 1, 2], MODEL)

        fork = does("fork", id, "--at", 1, "--hint", "Be brief", "--max-steps", 9, "--detach").stdout.strip()
        result = await (await orchestra.find(fork)).wait()
        assert git(there.repo, "show", f"{result.branch}:log.txt").split() == ["once", "hinted"]
    assert "came out the same" in does("replay", fork).stdout


async def test_a_parallel_team_stopped_halfway_is_pruned_moved_resumed_forked_and_replayed(here, there):
    held = Gate("Wrote b.")
    scripts = {"a": [append("a", "a.txt"), "Wrote a."], "b": [append("b", "b.txt"), held]}
    model = Puppet(**scripts)
    run = await model.start(here.repo, topology="parallel", agents=[{"id": "a"}, {"id": "b"}])
    await held.reached.wait()
    async for _ in run.stream():
        kinds = [(each.agent, each.kind) for each in await run.events()]
        if ("a", "task_ended") in kinds and ("b", "tool") in kinds:
            break
    stopped = await run.cancel()
    await run.wait()
    prune(here.repo)
    await run.push()

    scripts["b"][1], model.requests = "Wrote b.", []
    moved = await there.take(run, model)
    prune(there.repo)
    assert (await moved.patch(), len(stopped.kept)) == (await run.patch(), 2)
    assert [git(there.repo, "rev-parse", each.ref) for each in stopped.kept] == [
        k.commit for k in stopped.kept
    ]
    assert (await moved.replay()).same
    await moved.resume()
    result = await moved.wait()
    assert [place_of(each) for each in model.requests] == [("b#1", 1)]
    assert [git(there.repo, "show", f"{result.branch}:{id}.txt") for id in "ab"] == ["a", "b"]
    assert (await moved.replay()).same
    fork = await (await moved.fork(2)).wait()
    assert (fork.status, git(there.repo, "diff", result.branch, fork.branch)) == ("succeeded", "")


async def test_the_ref_alone_holds_a_run_through_git_gc(here, there):
    run, result = await Puppet(
        append("gone", "scratch"), use("shell", command="rm scratch"), FIX, FINISH
    ).run(here.repo)
    scratch = next(each.checkpoint for each in await run.events() if each.checkpoint)
    git(here.repo, "branch", "-D", result.branch)
    shutil.rmtree(here.home.root)
    prune(here.repo)
    assert git(here.repo, "show", f"{scratch}:scratch") == "gone"
    assert (await there.fetch(run, remote=str(here.repo))).outcome == "new"
    assert git(there.repo, "rev-parse", result.branch) == result.head
    assert (
        json.loads(git(there.repo, "show", f"{format.REFS}{run.id}:results/result.json"))["head"]
        == result.head
    )

    git(here.repo, "update-ref", "-d", format.REFS + run.id)
    prune(here.repo)
    assert scratch not in git(here.repo, "cat-file", "--batch-all-objects", "--batch-check")


async def test_each_push_of_a_live_run_adds_only_what_is_new(here, there, remote, monkeypatch):
    for module in ("reader", "save"):
        monkeypatch.setattr(f"orchestra.records.{module}.EVENTS_PER_FILE", 3)
    gates = [Gate(use("read_file", path="calc.py")), Gate(FIX), Gate(FINISH)]
    run = await Puppet(*gates).start(here.repo)
    commits = []
    for gate in gates:
        await gate.reached.wait()
        commits.append(await run.push())
        if gate is gates[0]:
            assert (await there.fetch(run)).outcome == "new"
            assert await (await orchestra.find(run.id)).status() == "interrupted"
        gate.opened.set()
    await run.wait()
    commits.append(await run.push())
    assert await run.push() == commits[-1] == git(remote, "rev-parse", format.REFS + run.id)
    for older, newer in pairwise(commits):
        rewritten = git(
            remote, "diff", "--name-only", "--diff-filter=MD", older, newer, "--", "events"
        ).split()
        assert rewritten in ([], git(remote, "ls-tree", "--name-only", older, "events/").split()[-1:])
    assert ["results" in git(remote, "ls-tree", each) for each in commits] == [False, False, False, True]
    assert [(await there.fetch(run)).outcome for _ in range(2)] == ["updated", "unchanged"]
    assert (await (await orchestra.find(run.id)).events())[1:] == (await run.events())[1:]


async def test_of_two_machines_that_carry_a_run_on_the_second_is_told_and_loses_nothing(here, there):
    model = Puppet(FIX, FINISH)
    run, _ = await model.run(here.repo, max_steps=1)
    await run.push()
    theirs = await there.take(run, model)
    for each in (run, theirs):
        await each.resume(max_steps=5)
        await each.wait()
    git(there.repo, "update-ref", "-d", format.REFS + run.id)
    assert (await there.fetch(run)).outcome == "ahead"
    await theirs.push()

    before = await run.events()
    with pytest.raises(RecordMoved):
        await run.push()
    with pytest.raises(UsageError, match="both here and elsewhere"):
        await here.fetch(run)
    assert await run.events() == before
    await here.fetch(run, force=True)
    assert (await run.events())[1:] == (await theirs.events())[1:]


async def test_a_fetched_proof_is_not_taken_on_trust(here, there, tmp_path):
    """The check passes only on the first machine."""
    (tmp_path / "only-here").touch()
    model = Puppet(FIX, FINISH, FINISH)
    run, first = await model.run(here.repo, checks=[f"{CHECK} && test -f {tmp_path}/only-here"])
    await run.push()
    (tmp_path / "only-here").unlink()
    moved = await there.take(run, model)
    for each in (run, moved):
        await each.send("Is it done?")
    assert [(await each.wait()).status for each in (run, moved)] == [first.status, "checks_failed"]
    assert first.status == "succeeded"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"name": "abc"}, "no record of a run `abc`"),
        ({"remote": "orign"}, "no remote `orign`.*origin"),
        ({"trust": True}, "one run at a time"),
        ({"from_file": "absent"}, "is not a file"),
        ({"from_file": __file__}, "not a file that `orchestra push"),
    ],
)
async def test_a_fetch_that_cannot_work_says_why(here, options, cause):
    with pytest.raises(UsageError, match=cause):
        await orchestra.fetch(repo=here.repo, **options)
