"""A new test runner needs only its record and a place in the table."""

import re
import shlex
from dataclasses import replace
from functools import partial

import pytest

from orchestra.proof.commands import with_reporters
from orchestra.proof.definitions import Side, find_definitions
from orchestra.proof.errors import Error
from orchestra.proof.evidence.check_scope import steps_of
from orchestra.proof.results import ReportedTest
from orchestra.proof.run_checks import checks_workspace, run_check
from orchestra.proof.runners.runner import ReportRequest, TestRunner
from orchestra.proof.runners.table import RUNNERS, RunnerTable
from orchestra.proof.sources import SourceIndex
from tests.support.proof import Project, Tree

# Each `*.toy` file is a test, which passes if it holds the word "yes".
PROGRAM = """#!/bin/sh
report=/dev/null
if [ "$1" = --junit ]; then report=$2; shift 2; fi
[ $# = 0 ] && set -- *.toy
echo '<testsuite>' >"$report"
for test; do
    if grep -q yes "$test"; then word=PASS inner=; else word=FAIL inner='<failure/>' status=1; fi
    echo "toy: $word $test"
    echo "<testcase name='$test'>$inner</testcase>" >>"$report"
done
echo '</testsuite>' >>"$report"
exit ${status:-0}
"""
FILES = {"toytest": PROGRAM, "a.toy": "yes", "b.toy": "no"}
CHECK = "chmod +x toytest; ./toytest"


def read_log(log, root):
    for word, name in re.findall(r"^toy: (PASS|FAIL) (.+)$", log, re.M):
        yield ReportedTest(name, "passed") if word == "PASS" else ReportedTest(name, "failed", Error("no"))


TOY = TestRunner("Ruby", r"toytest", settings_files=r"\.toyrc", select=shlex.join)
BY_REPORT, BY_LOG = replace(TOY, options="--junit {report}.xml"), replace(TOY, read_log=read_log)


@pytest.fixture
def add_runner(monkeypatch):
    def add(runner):
        for name, value in vars(RunnerTable(runner, *RUNNERS)).items():
            monkeypatch.setattr(RUNNERS, name, value)

    return add


@pytest.mark.parametrize("runner", [BY_REPORT, BY_LOG], ids=["report", "log"])
async def test_a_new_runner_gives_results_test_by_test(tmp_path, add_runner, runner):
    project = Project(tmp_path, FILES)
    async with project.sandboxes(), checks_workspace(project, "checks", project.base) as workspace:
        check = partial(run_check, workspace, timeout=60, redactor=project.redactor)
        unknown = await check(CHECK)
        add_runner(runner)
        whole, chosen = await check(CHECK), await check(CHECK, only=["b.toy"])
        twice = await check("./toytest b.toy; ./toytest a.toy")
    assert (unknown.exit_code, unknown.tests) == (1, {})
    assert whole.tests == twice.tests == {"a.toy": "passed", "b.toy": "failed"}
    assert chosen.tests == {"b.toy": "failed"}


def test_a_new_runners_language_and_settings_are_known(add_runner):
    def known():
        side = Side(Tree(), SourceIndex(Tree(), ()))
        [step] = steps_of("bundle exec toytest", Tree())
        return step.language, find_definitions([".toyrc"], side, side, ["toytest"]).settings

    assert known() == (None, set())
    add_runner(TOY)
    assert known() == ("Ruby", {".toyrc"})


@pytest.mark.parametrize(
    ("command", "rewritten"),
    [
        ("cd a && CI=1 cargo test -q b", "cd a && CI=1 cargo test --no-fail-fast b"),
        ("cargo test --no-fail-fast", "cargo test --no-fail-fast"),
        ("echo 'a; cargo test b'; grep cargo test", "echo 'a; cargo test b'; grep cargo test"),
    ],
)
def test_options_are_added_once_and_only_to_a_call_of_the_runner(command, rewritten):
    assert with_reporters(command, ReportRequest("/hooks")).endswith(f"; {rewritten}")
