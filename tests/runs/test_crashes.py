import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.github import FakeGitHub
from tests.support.needs import program
from tests.support.providers import call
from tests.support.repos import git
from tests.support.runs import FINISH, FIX, MODEL, by_agent, command, serving

pytestmark = pytest.mark.slow


def killed_runs(repo, tmp_path, *kills):
    """The first run is unharmed, and every other must come out as it did."""
    with FakeGitHub(tmp_path / "hub") as hub:
        hub.adopt(repo)
        done = subprocess.run(
            [sys.executable, "-m", "tests.support.killing", repo, *map(str, kills)],
            cwd=Path(__file__).parents[2],
            env=os.environ | hub.env(),
            capture_output=True,
            text=True,
        )
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    runs = report["runs"]
    assert git(repo, "show", f"{runs[0]['branch']}:log.txt").split() == ["lead", "coder", "one", "two"]
    tree = git(repo, "rev-parse", f"{runs[0]['branch']}^{{tree}}")
    for run in runs:
        assert (run["status"], run["repeated"], run["steps"], run["asked"]) == ("succeeded", [], 10, 10)
        assert git(repo, "rev-parse", f"{run['branch']}^{{tree}}") == tree
        assert git(hub.bare, "rev-parse", run["branch"]) == git(repo, "rev-parse", run["branch"])
        assert git(repo, "rev-list", "--count", f"main..{run['branch']}") == "1"
    assert [pull["head"]["ref"] for pull in hub.pulls] == [run["branch"] for run in runs]
    return report


def test_a_kill_before_and_after_every_kind_of_event_loses_and_repeats_nothing(buggy, tmp_path):
    report = killed_runs(buggy, tmp_path)
    # The first two are written together with the run itself.
    kinds = set(report["runs"][0]["kinds"]) - {"run_created", "warning"}
    assert kinds >= {"model", "tool", "heard", "verified", "committed", "landed", "published", "run_ended"}
    assert set(report["fired"]) >= {f"{when} {kind}" for kind in kinds for when in ("before", "after")}


@pytest.mark.timeout(1200)
def test_many_kills_at_random_moments_lose_and_repeat_nothing(buggy, tmp_path, soak):
    kills = soak(small=15, full=100)
    assert sum(run["kills"] for run in killed_runs(buggy, tmp_path, kills)["runs"]) >= kills


def test_a_full_disk_stops_a_run_resumably(buggy, tmp_path, home):
    private = [program("unshare"), "--map-root-user", "--mount", "sh", "-c"]
    mount = 'mount -t tmpfs -o size=8m tmpfs "$ORCHESTRA_HOME"'
    if subprocess.run([*private, mount], capture_output=True).returncode:
        pytest.skip("needs to mount a small file system of its own")
    filled = tmp_path / "filled"
    fill = f"echo once >> log.txt; mkdir {filled} && head -c 9000000 /dev/zero > {home}/filler"
    script = f"""{mount} || exit
        "$0" run --goal "Fix add" --sandbox host --no-auto-setup --model {MODEL} >&2; echo $?
        rm "$ORCHESTRA_HOME/filler"; "$0" resume --json"""
    with serving(by_agent(lead=[FIX, call("shell", command=fill), FINISH])) as fake:
        done = subprocess.run(
            [*private, script, *command("orchestra")], cwd=buggy, capture_output=True, text=True
        )

    first_exit, _, resumed = done.stdout.partition("\n")
    assert (first_exit, done.returncode) == ("1", 0), done.stderr
    assert "free space" in done.stderr
    assert "orchestra resume" in done.stderr
    assert "Traceback" not in done.stderr
    assert "Unexpected" not in done.stderr
    assert git(buggy, "show", f"{json.loads(resumed)['branch']}:log.txt") == "once"
    assert [asked.step for asked in fake.requests].count(0) == 1
