import json

import pytest

from tests.support.docker import equipped_image
from tests.support.repos import commit_files
from tests.support.runs import CHECK, MODEL, orchestra

pytestmark = pytest.mark.slow


@pytest.mark.quick
def test_with_no_docker_the_demo_says_so_and_still_proves_its_fix(tmp_path):
    done = orchestra(
        tmp_path, "demo", env={"DOCKER_HOST": f"unix://{tmp_path}/none.sock", "TMPDIR": str(tmp_path)}
    )
    assert done.returncode == 0, done.stderr
    assert "unisolated" in done.stderr
    assert "failed:" not in done.stderr
    for expected in (
        "+    share, remainder",
        "scripted",
        "the checks pass",
        "came out the same",
        "orchestra-run --goal",
    ):
        assert expected in done.stdout


def test_the_demo_runs_in_docker(tmp_path):
    done = orchestra(
        tmp_path, "demo", "--json", env={"ORCHESTRA_BASE_IMAGE": equipped_image(), "TMPDIR": str(tmp_path)}
    )
    result = json.loads(done.stdout)
    assert "unisolated" not in done.stderr
    assert (result["status"], result["verified"], result["flags"]) == ("succeeded", True, [])
    assert [agent["id"] for agent in result["agents"]] == ["lead", "coder", "reviewer"]


def findings(done):
    return {each["subject"]: each["ok"] for each in json.loads(done.stdout)["findings"]}


def test_the_doctor_fails_only_for_what_a_run_needs(buggy):
    arguments = ("doctor", "--sandbox", "host", "--model", MODEL, "--json")
    without, with_key = (
        orchestra(buggy, *arguments),
        orchestra(buggy, *arguments, env={"ANTHROPIC_API_KEY": "k"}),
    )
    assert (without.returncode, findings(without)["Keys"]) == (2, False)
    assert (with_key.returncode, findings(with_key)["Keys"], findings(with_key)["Forge"]) == (0, True, False)


def test_the_doctor_tries_setup_and_checks_with_no_model(buggy):
    def tried(*arguments):
        return orchestra(buggy, "doctor", "--sandbox", "host", "--model", MODEL, *arguments)

    assert tried("--setup", "touch made", "--check", "test -f made").returncode == 0
    failing = tried("--check", CHECK, "--setup")
    assert (failing.returncode, "add is wrong" in failing.stdout) == (3, True)
    commit_files(buggy, {"test_add.py": "import check"})
    assert "Failing: " in tried("--check", "python3 -m unittest", "--setup").stdout
    broken = tried("--setup", "echo no such package; false")
    assert (broken.returncode, "no such package" in broken.stdout) == (1, True)
