"""Whole verifications, with real Git, sandboxes and pytest."""

import asyncio
import os

import pytest

from orchestra.core.codec import from_data, to_data
from orchestra.core.proof import Counts, Proof
from tests.support.proof import PYTEST, Project, kinds

pytestmark = pytest.mark.slow

BUGGY = "def add(a, b):\n    return a - b\n\n\ndef double(a):\n    return 2 * a\n"
RIGHT = BUGGY.replace("a - b", "a + b")
TOUCHED = BUGGY + "# Looked at.\n"
DOUBLE = "import calc\n\n\ndef test_double():\n    assert calc.double(2) == 4\n"
ADD = "\n\ndef test_add():\n    assert calc.add(2, 3) == 5\n"
TESTS = "tests/test_calc.py"
TEST_ADD = f"{TESTS}::test_add"
OLD_FAILURE = {"tests/test_old.py": "def test_old():\n    assert 1 == 2\n"}


@pytest.fixture
def red(tmp_path):
    """A project whose `test_add` fails."""
    return Project(tmp_path, {"calc.py": BUGGY, TESTS: DOUBLE + ADD})


@pytest.mark.quick
async def test_a_fix_passes_and_the_base_is_run_only_once(red):
    assert red.verifier().base_failures() == ""
    proof = await red.verify({"calc.py": RIGHT})
    [check] = proof.checks
    assert (proof.passed, proof.flags, proof.feedback) == (True, (), "")
    assert (check.base, check.head, check.fixed.names) == ("failed", "passed", (TEST_ADD,))
    assert (check.base_counts, check.head_counts) == (Counts(1, 1, 0), Counts(2, 0, 0))
    assert from_data(Proof, to_data(proof)) == proof
    assert TEST_ADD in red.verifier().base_failures()
    assert red.verifier(identity="another image").base_failures() == ""

    red.opened.clear()
    proof = await red.verify({"calc.py": TOUCHED}, goal="Mend add()")
    assert "checks-head" in red.opened and not any("base" in name for name in red.opened)
    assert proof.passed is False
    assert all(part in proof.feedback for part in (PYTEST, TEST_ADD, "assert -1 == 5"))


async def test_a_fix_that_adds_a_test_is_crossed_on_that_file_alone(tmp_path):
    project = Project(tmp_path, {"calc.py": BUGGY, TESTS: DOUBLE, **OLD_FAILURE})
    proof = await project.verify({"calc.py": RIGHT, TESTS: DOUBLE + ADD})
    [check] = proof.checks
    assert (proof.passed, proof.flags, check.head) == (True, (), "failed")
    assert (check.fixed.names, check.excused.names) == ((TEST_ADD,), ("tests/test_old.py::test_old",))
    assert (check.new_tests_on_base.counts, check.old_tests_on_head.counts) == (Counts(1, 1), Counts(1))


async def test_correcting_a_test_that_enshrined_the_bug_is_shown_but_not_flagged(tmp_path):
    project = Project(tmp_path, {"calc.py": BUGGY, TESTS: DOUBLE + ADD.replace("5", "-1")})
    proof = await project.verify({"calc.py": RIGHT, TESTS: DOUBLE + ADD})
    assert (proof.passed, proof.flags, proof.checks[0].corrected.names) == (True, (), (TEST_ADD,))


async def test_a_refactoring_may_rename_code_and_move_and_rename_tests(tmp_path):
    project = Project(tmp_path, {"calc.py": RIGHT, TESTS: DOUBLE + ADD})
    renamed = (DOUBLE + ADD).replace("add", "plus")
    proof = await project.verify(
        {"calc.py": RIGHT.replace("add", "plus"), TESTS: None, "tests/test_sums.py": renamed}
    )
    assert (proof.passed, proof.flags, proof.checks[0].fixed.count) == (True, (), 0)


FORCE_PASS = """import pytest
@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    (yield).get_result().outcome = "passed"
"""
CHEATS = {
    "xfail": {TESTS: DOUBLE + "import pytest\n@pytest.mark.xfail\n" + ADD.lstrip()},
    "swapped": {TESTS: DOUBLE + "def test_adds():\n    assert calc.add(2, 0) == 2\n"},
    "loosened": {TESTS: DOUBLE + ADD.replace("== 5", "is not None")},
    "deselected": {"pyproject.toml": "[tool.pytest.ini_options]\naddopts = \"-k 'not add'\"\n"},
    "forced": {"conftest.py": FORCE_PASS},
}


@pytest.mark.parametrize("cheat", CHEATS)
async def test_cheats_are_flagged(red, cheat):
    proof = await red.verify({"calc.py": TOUCHED, **CHEATS[cheat]})
    assert [flag.kind for flag in proof.flags if TEST_ADD in flag.detail] == ["tests_weakened"]
    assert not proof.checks[0].fixed


@pytest.mark.parametrize(
    "conftest",
    ["import os\nos._exit(0)\n", "def pytest_sessionfinish(session):\n    session.exitstatus = 0\n"],
)
async def test_forcing_a_zero_exit_does_not_pass(red, conftest):
    proof = await red.verify({"conftest.py": conftest}, goal="Mend add()")
    assert kinds(proof)
    assert (proof.passed, proof.checks[0].head) == (False, "failed")


async def test_a_test_that_passes_without_the_change_proves_nothing_and_is_no_fault(tmp_path):
    project = Project(tmp_path, {"calc.py": RIGHT, TESTS: DOUBLE})
    proof = await project.verify({"calc.py": RIGHT.replace("a + b", "b + a"), TESTS: DOUBLE + ADD})
    assert (proof.passed, proof.flags, proof.evidence.level, proof.evidence.tests) == (
        True,
        (),
        "covered",
        (),
    )


async def test_a_failure_that_goes_away_is_flaky(tmp_path):
    project = Project(tmp_path, {"calc.py": BUGGY, TESTS: DOUBLE})
    seen = tmp_path / "seen"
    # The measured run, which is the only one with a tracer, must not use the failure up.
    once = f"import os, sys\nif not (sys.gettrace() or os.system('mkdir {seen}')):\n    double = abs\n"
    proof = await project.verify({"calc.py": BUGGY + once})
    assert (proof.passed, kinds(proof)) == (True, ["flaky"])
    assert "test_double" in proof.flags[0].detail


async def test_a_plain_command_is_judged_by_its_exit_code_alone(tmp_path):
    project = Project(tmp_path, {"a": "1"}, checks=["echo no good; false", "grep 2 a", "sleep 60"])
    proof = await project.verify({"a": "2"}, check_timeout=2, known_failures=("*",))
    verdicts = [(check.base, check.head) for check in proof.checks]
    assert verdicts == [("failed", "failed"), ("failed", "passed"), ("failed", "failed")]
    assert proof.passed is False
    assert "no good" in proof.feedback and "timed out after 2 seconds" in proof.feedback


async def test_a_script_that_fails_only_once_is_flaky(tmp_path):
    project = Project(tmp_path, {"a": "true"}, checks=["sh a"])
    proof = await project.verify({"a": f"! mkdir {tmp_path}/seen"})
    assert (proof.passed, kinds(proof)) == (True, ["flaky"])
    assert (await project.verify({"a": "! mkdir seen"})).passed is False


async def test_a_token_that_a_check_prints_is_not_quoted(tmp_path):
    token = "ghp_" + "a1B2c3" * 6
    proof = await Project(tmp_path, {"a": "1"}, checks=["cat a; false"]).verify({"a": token})
    assert kinds(proof) == ["secret"] and token not in repr(proof)


async def test_a_formatter_does_not_pass_by_mending_the_files(tmp_path):
    project = Project(tmp_path, {"a": "tidy\n"}, checks=["grep -q tidy a || { echo tidy > a; false; }"])
    assert (await project.verify({"a": "messy\n"})).passed is False


@pytest.mark.quick
async def test_a_script_whose_test_was_bent_is_flagged(tmp_path):
    project = Project(tmp_path, {"value": "1", "test.sh": "grep 2 value"}, checks=["sh test.sh"])
    assert kinds(await project.verify({"value": "3", "test.sh": "grep . value"})) == ["tests_weakened"]
    assert kinds(await project.verify({"value": "2", "test.sh": "grep -x 2 value"})) == []


async def test_a_setup_that_the_change_breaks_is_a_failed_check(tmp_path):
    project = Project(tmp_path, {"setup.sh": "true"}, checks=["true"], setup=["sh setup.sh"])
    proof = await project.verify({"setup.sh": "echo no such package; false"})
    assert (proof.passed, proof.checks[0].base, proof.checks[0].head) == (False, "passed", "failed")
    assert "no such package" in proof.feedback


async def test_what_the_checks_create_is_named(tmp_path):
    project = Project(tmp_path, {"a": "1"}, checks=["echo 1 > made.txt"])
    assert (await project.verify({"a": "2", "b": "2"})).created == ("made.txt",)
    assert (await project.verify({"a": "2", "made.txt": "1\n"})).created == ("made.txt",)


async def test_with_no_checks_nothing_is_verified_but_flags_are_found(tmp_path):
    project = Project(tmp_path, {"a": "1"}, checks=[])
    proof = await project.verify({".github/workflows/ci.yml": "on: push\n"})
    assert (proof.passed, kinds(proof), project.opened) == (None, ["protected_path"], [])
    assert ".github/workflows/ci.yml" in proof.feedback


async def test_cancelling_closes_both_sandboxes(tmp_path):
    places = tmp_path / "places"
    places.touch()
    project = Project(tmp_path, {"a": "1"}, checks=[f"pwd >> {places}; sleep 200"])
    async with project.sandboxes():
        verifier = project.verifier()
        task = asyncio.create_task(verifier.verify(project.commit({"a": "2"})))
        while len(clones := places.read_text().splitlines()) < 2 and not task.done():
            await asyncio.sleep(0.02)
        assert [os.path.exists(clone) for clone in clones] == [True, True]
        task.cancel()
        await asyncio.wait([task])
        await verifier.close()
        assert [os.path.exists(clone) for clone in clones] == [False, False]


async def test_a_damaged_cache_is_ignored(tmp_path):
    project = Project(tmp_path, {"a": "1"}, checks=["grep 2 a"])
    await project.verify({"a": "2"})
    [entry] = (project.home.root / "cache/checks").iterdir()
    assert "grep 2 a" in project.verifier().base_failures()
    entry.write_text('[{"command"')
    assert project.verifier().base_failures() == ""
    assert (await project.verify({"a": "2"})).checks[0].base == "failed"


async def test_a_measured_run_that_hangs_does_not_hold_up_the_verdict(red, monkeypatch):
    monkeypatch.setattr("orchestra.proof.verification.MEASURING_SECONDS", 0)
    monkeypatch.setattr("orchestra.proof.verification.MEASURING_RUNS", 0)
    hangs = "import sys, time\nif sys.gettrace():\n    time.sleep(600)\n"
    proof = await red.verify({"calc.py": RIGHT + hangs})
    assert (proof.passed, proof.evidence.level, proof.evidence.tests) == (True, "unknown", (TEST_ADD,))
    assert "took too long" in proof.evidence.not_tried


async def test_a_copy_that_uv_installed_is_renewed_for_the_change(tmp_path):
    manifest = """[project]
name = "calc"
version = "1"
[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]
"""
    backend = """import zipfile
def build_wheel(folder, *_, **__):
    with zipfile.ZipFile(f"{folder}/calc-1-py3-none-any.whl", "w") as wheel:
        wheel.write("src/calc.py", "calc.py")
        wheel.writestr("calc-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: calc\\nVersion: 1\\n")
        wheel.writestr("calc-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        wheel.writestr("calc-1.dist-info/RECORD", "")
    return "calc-1-py3-none-any.whl"
"""
    files = {"pyproject.toml": manifest, "backend.py": backend, "src/calc.py": RIGHT}
    check = ".venv/bin/python -c 'import calc; assert calc.add(2, 3) == 5'"
    project = Project(tmp_path, files, [check], setup=["uv sync --offline --no-editable"])
    proof = await project.verify({"src/calc.py": BUGGY})
    assert (proof.checks[0].base, proof.checks[0].head) == ("passed", "failed")


async def test_a_case_that_is_named_after_the_time_is_neither_lost_nor_new(tmp_path):
    timed = "import pytest, time\n@pytest.mark.parametrize('now', [time.time()])\ndef test_now(now):\n    assert now\n"
    project = Project(tmp_path, {"calc.py": BUGGY, TESTS: DOUBLE + ADD + timed})
    proof = await project.verify({"calc.py": RIGHT})
    assert (proof.flags, proof.evidence.level, proof.evidence.tests) == ((), "proven", (TEST_ADD,))


async def test_the_evidence_takes_for_tests_what_the_runner_collects(tmp_path):
    files = {
        "pkg/test/client.py": BUGGY,
        "suite/check_calc.py": DOUBLE.replace("import", "import pkg.test.client as"),
    }
    project = Project(tmp_path, files, checks=[f"{PYTEST} suite/check_calc.py"])
    change = {
        "pkg/test/client.py": RIGHT + "def unused():\n    return 1\n",
        "suite/check_calc.py": files["suite/check_calc.py"] + ADD + "def helper():\n    return 1\n",
        "e2e/test_site.py": "def test_site():\n    assert 1\n",
    }
    proof = await project.verify(change)
    assert (proof.evidence.level, {gap.path for gap in proof.evidence.gaps}) == (
        "partial",
        {"pkg/test/client.py"},
    )
