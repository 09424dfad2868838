import asyncio
import threading
from pathlib import Path

import pytest

from orchestra.core.effects import Merged, TaskEnded
from orchestra.report.lines import lines_of
from orchestra.workspace.builder import Builder
from orchestra.workspace.live_sandbox import LiveSandbox
from tests.support.providers import call, quota, refusal, say
from tests.support.repos import commit_files, git
from tests.support.runs import by_agent, events_of, resume, run, serving, team_file
from tests.support.shapes import asked_of, changed, play, speakers, talker, write

pytestmark = pytest.mark.slow

PARALLEL = {"topology": "parallel"}
CLASH = {id: [write("shared.txt", f"{id}\n") + write(f"{id}.txt"), f"Wrote {id}."] for id in "ab"}
LIST = call("list_files")


def meeting(barrier, step, script):
    def answer(asked):
        if asked.step == step:
            barrier.wait()
        return script[asked.step]

    return answer


@pytest.mark.parametrize("writers", ["a", "ab"])
async def test_nobody_sees_a_sibling_s_work_until_it_is_merged(buggy, writers):
    written = threading.Barrier(len(writers) + 1, timeout=120)
    scripts = {id: meeting(written, 1, [write(f"{id}.txt"), LIST, "Done."]) for id in writers}
    scripts |= {"reader": meeting(written, 0, [LIST, "Read."]), "last": [LIST, "End."]}
    agents = [{"id": id, "tools": ["write_file", "list_files"]} for id in writers]
    agents += [talker(id, tools=["list_files"]) for id in ("reader", "last")]
    run_state, fake = await play(buggy, agents, scripts, PARALLEL | {"synthesizer": "last"})
    seen = {id: [w for w in writers if f"{w}.txt" in asked_of(fake, id)[-1].last.text] for id in scripts}
    assert seen == {id: [id] for id in writers} | {"reader": [], "last": list(writers)}
    assert list(changed(buggy, run_state)) == [f"{id}.txt" for id in writers]
    assert ({event.workspace for event in events_of(run_state) if event.agent == "a"} <= {"main", None}) == (
        writers == "a"
    )


async def test_state_is_as_at_the_fork_and_outputs_merge_in_listed_order(buggy):
    fast_is_done = threading.Event()

    def slow(asked):
        assert fast_is_done.wait(120)
        return say("slow")

    def listen(event):
        if isinstance(event.payload, TaskEnded) and event.agent == "fast":
            fast_is_done.set()

    steps = [talker("slow"), talker("late", instruction="Saw {key}.", output_key="key")]
    agents = [{"type": "sequential", "agents": steps}, talker("fast", output_key="key")]
    scripts = {"slow": slow, "late": ["late"], "fast": ["fast"]}
    run_state, fake = await play(buggy, agents, scripts, PARALLEL, state={"key": "old"}, listeners=[listen])
    assert "Saw old." in asked_of(fake, "late")[0].system
    assert run_state.state == {"key": "fast"}


@pytest.mark.quick
@pytest.mark.quick
async def test_a_conflict_goes_to_an_agent_who_is_sent_back_while_markers_remain(buggy):
    half = write("shared.txt", "a\n=======\nb\n")
    merger = [call("read_file", path="shared.txt"), half, "Done.", write("shared.txt", "a\nb\n"), "Done."]
    run_state, fake = await play(buggy, "ab", CLASH | {"merger": merger}, PARALLEL)
    assert changed(buggy, run_state) == {"a.txt": "x", "b.txt": "x", "shared.txt": "a\nb"}
    asked = asked_of(fake, "merger")
    assert all(part in asked[0].task for part in ("- shared.txt", "Wrote a.", "Wrote b."))
    assert "<<<<<<<" in asked[1].last.text
    assert "still there in: shared.txt" in asked[3].last.text
    lines = [line for event in events_of(run_state) for line in lines_of(event)]
    assert {"Merged the work of a", "The work of b conflicts in shared.txt"} <= set(lines)


async def test_lines_that_only_look_like_markers_may_stay(buggy):
    heading = "Heading\n=======\n"
    commit_files(buggy, {"doc.rst": heading})
    scripts = {id: [write("doc.rst", f"{heading}{id}\n"), "Done."] for id in "ab"}
    merger = [write("doc.rst", f"{heading}a\nb\n"), "Done."]
    run_state, _ = await play(buggy, "ab", scripts | {"merger": merger}, PARALLEL)
    assert (run_state.status, changed(buggy, run_state)) == ("succeeded", {"doc.rst": f"{heading}a\nb"})


@pytest.mark.parametrize(
    "merger",
    [
        ["Done.", "Really."],
        [refusal()],
        [quota()],
        [call("shell", command="mv shared.txt moved.txt"), "Done.", "Really."],
    ],
    ids=["lies", "refuses", "run stops", "moves the markers"],
)
async def test_markers_never_reach_the_result(buggy, merger):
    run_state, _ = await play(buggy, "ab", CLASH | {"merger": merger}, PARALLEL)
    assert run_state.status == "failed"
    assert changed(buggy, run_state) == {"a.txt": "x", "shared.txt": "a"}
    assert changed(buggy, run_state, run_state.kept[-1].ref) == {"b.txt": "x", "shared.txt": "b"}
    assert run_state.kept[-1].ref in Path(run_state.spec.artifacts, "report.md").read_text()


async def test_a_supervisor_is_told_of_work_that_could_not_be_merged(buggy):
    lead = [
        call("delegate", agent="a", task="x") + call("delegate", agent="b", task="y"),
        call("finish", summary="Half done."),
    ]
    run_state, fake = await play(buggy, ["lead", "a", "b"], CLASH | {"lead": lead, "merger": [refusal()]})
    merged, unmerged = fake.requests[-1].results
    assert merged.text == "Wrote a.\n\n[Files changed: a.txt, shared.txt]"
    assert unmerged.is_error
    assert run_state.kept[0].ref in unmerged.text


async def test_a_stopped_run_keeps_unmerged_work_and_a_resume_finishes_it(buggy):
    scripts = {id: [write(f"{id}.txt"), quota()] for id in "ab"}
    both = threading.Barrier(2, timeout=120)
    run_state, _ = await play(buggy, "ab", {id: meeting(both, 1, scripts[id]) for id in "ab"}, PARALLEL)
    assert (run_state.status, list(changed(buggy, run_state))) == ("failed", ["a.txt", "b.txt"])
    assert [list(changed(buggy, run_state, kept.ref)) for kept in run_state.kept] == [["a.txt"], ["b.txt"]]

    again = {id: [None, call("shell", command=f"ls *.txt > {id}.saw"), "Done."] for id in "ab"}
    with serving(by_agent(**again)):
        run_state = await resume(run_state)
    assert changed(buggy, run_state) == {"a.txt": "x", "b.txt": "x", "a.saw": "a.txt", "b.saw": "b.txt"}
    assert (run_state.status, run_state.kept) == ("succeeded", [])


@pytest.mark.parametrize(("topology", "landed"), [("parallel", ["a.txt", "b.txt"]), ("vote", [])])
async def test_cancelling_keeps_what_commands_had_done(buggy, tmp_path, topology, landed):
    commit_files(buggy, team_file("a", "b", topology=topology))
    scripts = {id: [call("shell", command=f"touch {id}.txt {tmp_path}/{id}; sleep 200")] for id in "ab"}
    with serving(by_agent(**scripts)):
        running = asyncio.create_task(run(buggy))
        while not (running.done() or all((tmp_path / id).exists() for id in "ab")):
            await asyncio.sleep(0.02)
        running.cancel()
        run_state = await running
    assert (run_state.status, list(changed(buggy, run_state))) == ("cancelled", landed)
    assert [git(buggy, "diff", "--name-only", "HEAD", kept.ref) for kept in run_state.kept] == [
        "a.txt",
        "b.txt",
    ]


@pytest.mark.parametrize(("limit", "most"), [(2, 2), (8, 4)])
async def test_live_sandboxes_are_bounded_and_closed_when_done(buggy, monkeypatch, limit, most):
    live, left, counts, build, close = set(), set(), [], Builder.build, LiveSandbox.close

    async def counted_build(*arguments, **options):
        site = await build(*arguments, **options)
        live.add(id(site))
        counts.append(len(live))
        return site

    async def counted_close(site):
        await close(site)
        live.discard(id(site))

    def listen(event):
        if isinstance(event.payload, Merged):
            left.update(live)

    monkeypatch.setattr(Builder, "build", counted_build)
    monkeypatch.setattr(LiveSandbox, "close", counted_close)
    together = threading.Barrier(most, timeout=120)
    scripts = {id: meeting(together, 1, [write(f"{id}.txt"), "Done."]) for id in "abcd"}
    settings = PARALLEL | {"max_parallel": limit}
    run_state, _ = await play(buggy, "abcd", scripts, settings, listeners=[listen])
    assert (max(counts), left, len(changed(buggy, run_state))) == (most, set(), 4)


async def test_nested_writers_finish_with_room_for_only_one(buggy):
    groups = [{"id": ids, "type": "parallel", "agents": [{"id": id} for id in ids]} for ids in ("ab", "cd")]
    scripts = {id: [write(f"{id}.txt"), "Done."] for id in "abcd"}
    run_state, fake = await play(buggy, groups, scripts, PARALLEL | {"max_parallel": 1})
    assert (len(changed(buggy, run_state)), "".join(speakers(fake))) == (4, "aabbccdd")
