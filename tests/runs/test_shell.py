"""Which files a shell opens on, and what becomes of the edits."""

import re
import socket
from pathlib import Path

import pytest

import orchestra
from orchestra.core.errors import UsageError
from orchestra.maintenance import gc
from orchestra.records.additions import additions_to
from orchestra.runs.api import fetch
from orchestra.runs.shell import ShellRequest, open_shell
from orchestra.runs.step_files import files_at
from tests.support import stored_runs
from tests.support.puppet import FINISH, FIX, Gate, Puppet, finish, use
from tests.support.repos import git
from tests.support.runs import CHECK

pytestmark = [pytest.mark.anyio, pytest.mark.slow]

MINE = "echo mine > mine.txt"
COPY = use("shell", command="cp mine.txt copy.txt")


async def visit(run, command, meanwhile=lambda: None, **request):
    """Runs a command that must succeed, and returns its output and the closed shell."""
    output = bytearray()

    async def nothing():
        yield b""

    async def gather(chunk):
        output.extend(chunk)

    async with open_shell(run, ShellRequest(**request)) as shell:
        console = await shell.start(command, None)
        assert (await console.attach(nothing(), gather, gather)).exit_code == 0, output
        meanwhile()
    return output.decode().strip(), shell


async def test_kept_edits_never_undo_other_work_and_a_follow_up_builds_on_them(buggy, home):
    git(buggy, "config", "user.name", "Ada")
    git(buggy, "config", "user.email", "ada@example.com")
    run, result = await Puppet(FIX, FINISH, COPY, FINISH).run(buggy, checks=[CHECK])
    branch, own = result.branch, git(buggy, "rev-parse", result.branch)

    output, shell = await visit(run, f"git status -s; {MINE}; echo 1 >> check.py; git stash -q")
    assert (output, shell.workspace.left_out) == ("", {"stashed": ["check.py"]})
    assert git(buggy, "diff", "--name-only", branch, shell.saved.ref) == "mine.txt"
    assert additions_to(await run.run_state(), home).shell_refs == [shell.saved.ref]
    assert "from a shell" in str((await gc.collect(home, 0, unpublished=False, dry_run=True)).kept)

    _, shell = await visit(run, "sed -i.old 's/a - b/a * b/' calc.py", at=0, keep=True)
    assert "conflict" in shell.saved.problem and "a * b" in git(buggy, "show", f"{shell.saved.ref}:calc.py")
    _, shell = await visit(run, MINE, lambda: git(buggy, "switch", "-q", branch), keep=True)
    assert "checked out" in shell.saved.problem and shell.saved.ref
    with pytest.raises(UsageError, match="checked out"):
        await visit(run, MINE, keep=True)
    git(buggy, "switch", "-q", "-")
    assert git(buggy, "rev-parse", branch) == own
    assert not additions_to(await run.run_state(), home).unverified

    await visit(run, f"{MINE}; git add .; git commit -qm 'Add mine'", at=0, keep=True)
    assert git(buggy, "log", "-1", "--format=%an %s %P", branch) == f"Ada Add mine {own}"
    assert git(buggy, "diff", "--name-only", own, branch) == "mine.txt"
    assert (git(buggy, "status", "-s"), git(buggy, "branch", "--show-current")) == ("", "main")
    assert additions_to(await run.run_state(), home).unverified
    output, shell = await visit(run, "cat mine.txt")
    assert (output, shell.saved) == ("mine", None)

    await run.send("Copy it.")
    assert (await run.wait()).verified
    assert git(buggy, "show", f"{branch}:copy.txt") == git(buggy, "show", f"{branch}:mine.txt") == "mine"
    assert not additions_to(await run.run_state(), home).unverified


@pytest.mark.parametrize(
    ("script", "settings", "status"),
    [
        ([finish("It subtracts.", outcome="answered"), COPY, FINISH], {"max_repairs": 0}, None),
        ([FIX, COPY, FINISH], {}, "limit_reached"),
    ],
    ids=["with no branch", "in the middle of a task"],
)
async def test_a_run_goes_on_from_a_kept_commit(buggy, script, settings, status):
    model = Puppet(*script)
    run, result = await model.run(buggy, max_steps=1 if status else 9, **settings)
    assert result.status == status if status else not result.branch
    await visit(run, "echo first > mine.txt", keep=True)
    _, shell = await visit(run, f"grep first mine.txt && {MINE}", keep=True)
    await run.send("Copy it.", max_steps=20)
    result = await run.wait()
    assert result.status == "succeeded", result.reason
    assert "I have changed mine.txt myself" in model.heard
    assert git(buggy, "rev-parse", f"{result.branch}~") == shell.saved.commit
    assert git(buggy, "show", f"{result.branch}:copy.txt") == "mine"


async def test_a_live_run_can_be_visited_but_not_added_to(buggy):
    gate = Gate(FINISH)
    run = await Puppet(FIX, use("shell", command="true"), gate).start(buggy)
    await gate.reached.wait()
    assert "a + b" in (await visit(run, f"cat calc.py; {MINE}"))[0]
    with pytest.raises(UsageError, match="still working"):
        await visit(run, MINE, keep=True)
    gate.opened.set()
    assert git(buggy, "diff", "--name-only", "main", (await run.wait()).branch) == "calc.py"


async def test_a_failed_setup_still_opens_and_a_busy_port_starts_nothing(buggy, tmp_path):
    log = tmp_path / "setups"
    run, result = await Puppet(FIX, FINISH).run(
        buggy, setup=[f"echo ran >> {log}; echo no such thing; exit 9"]
    )
    assert result.status == "failed"
    log.unlink()
    with socket.create_server(("127.0.0.1", 0)) as busy, pytest.raises(UsageError, match="another program"):
        await visit(run, "true", ports={busy.getsockname()[1]: 8000})
    with pytest.raises(UsageError, match="needs Docker"):
        await visit(run, "true", packages=["less"])
    assert not log.exists()
    output, shell = await visit(run, "cat calc.py")
    [warning] = shell.workspace.warnings
    assert (
        "a - b" in output and re.match("(?s)The setup command .* 9.*no such thing", warning) and log.exists()
    )


async def test_a_setup_that_only_the_change_breaks_still_opens(buggy):
    run, _ = await Puppet(FIX, FINISH).run(buggy, setup=["grep 'a - b' calc.py"], max_repairs=0)
    output, shell = await visit(run, "git status -s; tail -1 calc.py")
    assert output == "return a + b" and "exited with 1" in shell.workspace.warnings[0]


async def test_a_fetched_run_needs_trust(buggy, tmp_path, monkeypatch):
    run, _ = await Puppet(FIX, FINISH).run(buggy)
    await run.push(to_file=tmp_path / "record")
    git(tmp_path, "clone", "-q", "--no-local", "--single-branch", buggy, "other")
    monkeypatch.setenv("ORCHESTRA_HOME", str(tmp_path / "other-home"))
    await fetch(repo=tmp_path / "other", from_file=tmp_path / "record")
    run = await orchestra.find(run.id)
    with pytest.raises(UsageError, match="--trust"):
        await visit(run, "true")
    assert "a + b" in (await visit(run, "cat calc.py", at=1, trust=True))[0]


async def test_each_step_of_a_released_version_has_its_own_agents_files(home, tmp_path):
    release = min((Path(__file__).parents[1] / "journal/releases").iterdir())
    repo = tmp_path / "project"
    stored_runs.load(release, home, repo)
    runs = {row.goal: await orchestra.find(row.id) for row in await orchestra.list_runs()}
    for name in ("parallel team", "in a repair"):
        stored_runs.load_checkpoints(release, home, repo, runs[name].id)
    run = runs["parallel team"]
    events = await run.events()
    steps = [event.agent for event in events if event.kind == "model"]
    first, second, _ = (number for number, agent in enumerate(steps, 1) if agent == "writer")
    folder = home.checkpoint_repo(run.id)
    assert git(folder, "show", f"{files_at(events, first)}:log.txt") == "one"
    assert "a + b" in git(folder, "show", f"{files_at(events, steps.index('coder') + 1)}:calc.py")
    assert (await visit(run, "cat log.txt; tail -1 calc.py", at=second))[0] == "one\ntwo\n    return a - b"
    with pytest.raises(UsageError, match="has taken 5 steps"):
        await visit(run, "true", at=6)
    with pytest.raises(UsageError, match="its own files rather than yours"):
        await visit(runs["in a repair"], MINE, keep=True)
