"""Whole runs in which a secret is hidden, or must not be."""

from pathlib import Path

import pytest

from tests.support.puppet import FIX, Puppet, use
from tests.support.repos import commit_files, git
from tests.support.runs import orchestra

pytestmark = pytest.mark.slow

DONE = use("finish", summary="Done.", outcome="done")
SECRET = "/k3Zp9+Qw1xT0aB7="
SHOW = use("shell", command="echo $APP_SECRET")
COPY = use("shell", command="echo 'KEY = \"[redacted]\"' > settings.py")


async def run(repo, team, **more):
    started, _ = await team.run(repo, agents=[{"id": "lead"}], auto_review=False, **more)
    return started, await started.run_state()


def flags(run_state):
    return [flag.kind for flag in run_state.proof.flags]


def changed(repo, run_state):
    return git(repo, "diff", "--name-only", run_state.spec.base, run_state.branch).split()


async def test_values_that_look_like_a_path_or_an_address_are_secrets(buggy):
    team = Puppet(use("shell", command="echo $APP_SECRET $DB | tee key.txt"), DONE)
    env = {"APP_SECRET": SECRET, "DB": "postgres://app:x81kq0vw7z@db/app"}
    _, run_state = await run(buggy, team, env=env, max_repairs=0)
    assert "[redacted] postgres://app:[redacted]@db/app" in team.heard
    assert (run_state.status, flags(run_state)) == ("checks_failed", ["secret"])


async def test_what_the_base_holds_is_never_altered(buggy, monkeypatch):
    monkeypatch.setenv("STORE_SECRET_KEY", "storeadmin")
    commit_files(buggy, {"users.txt": "storeadmin\n"})
    add = use("shell", command="echo storeadmin2 >> users.txt; cat users.txt")
    team = Puppet(use("read_file", path="users.txt"), add, DONE)
    _, run_state = await run(buggy, team, goal="Add a second storeadmin")
    assert (run_state.status, flags(run_state)) == ("succeeded", [])
    assert "1\tstoreadmin" in team.heard and "redacted" not in team.heard
    assert " storeadmin\n+storeadmin2" in Path(run_state.spec.artifacts, "changes.patch").read_text()
    assert "+storeadmin2" in orchestra(buggy, "diff").stdout


async def test_a_key_in_an_untracked_file_stays_hidden(buggy, monkeypatch):
    monkeypatch.setenv("APP_SECRET", SECRET)
    (buggy / "local.env").write_text(f"APP_SECRET={SECRET}\n")
    team = Puppet(use("read_file", path="local.env"), use("finish", summary="Read.", outcome="answered"))
    await run(buggy, team, include_dirty=True)
    assert "APP_SECRET=[redacted]" in team.heard


async def test_the_marker_goes_back_to_the_team_and_is_never_committed(buggy):
    team = Puppet(SHOW, [FIX, COPY], DONE, DONE)
    _, run_state = await run(buggy, team, env={"APP_SECRET": SECRET}, max_repairs=1)
    assert "writes `[redacted]` into settings.py" in team.heard
    assert (run_state.status, flags(run_state), changed(buggy, run_state)) == (
        "checks_failed",
        ["redacted"],
        ["calc.py"],
    )


async def test_a_resumed_run_remembers_that_it_hid_something(buggy):
    team = Puppet(SHOW, FIX, COPY, DONE)
    started, run_state = await run(buggy, team, env={"APP_SECRET": SECRET}, max_repairs=0, max_steps=2)
    assert run_state.status == "limit_reached"
    await started.resume(max_steps=20)
    await started.wait()
    run_state = await started.run_state()
    assert (flags(run_state), changed(buggy, run_state)) == (["redacted"], ["calc.py"])


@pytest.mark.parametrize(
    ("goal", "files"), [("Mask keys as [redacted]", ["settings.py"]), (f"Use {SECRET}", [])]
)
async def test_the_word_may_be_written_only_where_it_hid_nothing(buggy, goal, files):
    _, run_state = await run(buggy, Puppet(COPY, DONE), goal=goal, env={"APP_SECRET": SECRET}, max_repairs=0)
    assert changed(buggy, run_state) == files
