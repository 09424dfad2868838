"""Whole runs in which some of the team's files cannot be part of the change."""

import pytest

from tests.support.puppet import FIX, Gate, Puppet, use
from tests.support.repos import commit_files, git
from tests.support.runs import CHECK

pytestmark = pytest.mark.slow

DONE = use("finish", summary="It adds.", outcome="done")
IGNORED = use("write_file", path="app/lib/fmt.py", content="x = 1\n")


@pytest.fixture
def repo(buggy):
    commit_files(buggy, {".gitignore": "lib/\n", ".gitattributes": "*.key filter=git-crypt\n"})
    return buggy


async def start(repo, team, **more):
    return await team.start(repo, **{"checks": [CHECK], "agents": [{"id": "lead"}], **more})


async def run_state_of(run):
    await run.wait()
    return await run.run_state()


def left_out(run_state):
    return " ".join(flag.detail for flag in run_state.proof.flags if flag.kind == "left_out")


def changed(repo, run_state):
    return git(repo, "diff", "--name-only", run_state.spec.base, run_state.branch).split()


async def test_what_is_still_left_out_at_the_end_is_flagged(repo):
    team = Puppet([FIX, use("write_file", path="a.key", content="password"), IGNORED], DONE, DONE)
    run_state = await run_state_of(await start(repo, team))
    assert (run_state.status, run_state.verified, changed(repo, run_state)) == (
        "succeeded",
        False,
        ["calc.py"],
    )
    assert "app/lib/fmt.py" in left_out(run_state) and "a.key" in left_out(run_state)
    assert "Git ignores app/lib/fmt.py" in team.requests[1].messages[-1].text


async def test_the_flag_goes_with_the_file_though_the_commit_is_the_same(repo):
    team = Puppet([FIX, IGNORED, DONE], [use("shell", command="rm -r app"), DONE])
    run_state = await run_state_of(await start(repo, team))
    assert (run_state.verified, left_out(run_state), len(team.requests)) == (True, "", 2)


@pytest.mark.parametrize("outcome", ["done", "answered"])
@pytest.mark.parametrize(
    ("work", "named"), [([IGNORED], "app/lib/fmt.py"), ([FIX, use("shell", command="git stash")], "calc.py")]
)
async def test_a_run_whose_only_work_is_left_out_fails(repo, work, named, outcome):
    ending = use("finish", summary="It adds.", outcome=outcome)
    team = Puppet([*work, ending], ending)
    run_state = await run_state_of(await start(repo, team))
    assert run_state.status == "no_changes" and run_state.status.exit_code != 0
    assert named in team.heard.partition("not in the change")[2] and named in run_state.warnings[-1]


@pytest.mark.parametrize("written_again", [False, True])
async def test_the_flag_survives_a_resume(repo, written_again):
    again = [use("write_file", path="app/fmt.py", content="x = 1\n")] * written_again
    gate = Gate(DONE)
    run = await start(repo, Puppet([FIX, IGNORED], gate, [*again, DONE]))
    await gate.reached.wait()
    await run.cancel()
    await run.wait()
    gate.opened.set()
    await run.resume()
    run_state = await run_state_of(run)
    assert (run_state.status, run_state.verified) == ("succeeded", written_again)
    assert ("app/lib/fmt.py" in left_out(run_state)) != written_again


@pytest.mark.parametrize(("topology", "is_flagged"), [("parallel", True), ("vote", False)])
async def test_a_members_file_counts_only_if_its_work_is_taken(repo, topology, is_flagged):
    other = use("write_file", path="note.txt", content="x")
    team = Puppet(one=[[FIX, DONE]], two=[[other, IGNORED, DONE]])
    agents = [{"id": "one"}, {"id": "two"}]
    run_state = await run_state_of(await start(repo, team, agents=agents, topology=topology, max_repairs=0))
    assert ("note.txt" in changed(repo, run_state), bool(left_out(run_state))) == (is_flagged, is_flagged)


async def test_what_the_team_wrote_is_kept_though_a_check_makes_it_too(repo):
    by_shell = use("shell", command="echo mine | tee deps.lock report.txt")
    team = Puppet([FIX, use("write_file", path="./schema.json", content="{}"), by_shell, DONE])
    checks = [f"touch deps.lock report.txt schema.json && {CHECK}"]
    run_state = await run_state_of(await start(repo, team, checks=checks))
    assert (changed(repo, run_state), left_out(run_state)) == (["calc.py", "deps.lock", "schema.json"], "")
