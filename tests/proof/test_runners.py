"""Each real test runner reports test by test, with the command as its user wrote it."""

import json
import sys
from functools import partial

import pytest

from orchestra.proof.run_checks import checks_workspace, run_check
from tests.support.needs import program
from tests.support.proof import PYTEST, Project, kinds

pytestmark = pytest.mark.slow

CASES = '''import unittest


class Sums(unittest.TestCase):
    def test_good(self):
        """A docstring."""
        print("test_fake (x.Y) ... FAIL")

    def test_bad(self):
        for number in (1, 2):
            with self.subTest(number=number):
                self.assertEqual(number, 1)

    @unittest.skip("later")
    def test_later(self):
        pass
'''
SUMS = {"test_good": "passed", "test_bad": "failed", "test_later": "skipped"}


async def test_pytest_in_several_steps_and_behind_a_script(tmp_path):
    inner = f"import os\ndef test_outer():\n    assert os.system('{PYTEST} inner.py')\n"
    files = {
        "test_a.py": inner,
        "inner.py": "def test_inner():\n    assert False\n",
        "b/shared.py": "class Shared:\n    def test_b(self):\n        assert False\n",
        "b/test_b.py": "import shared\nclass TestB(shared.Shared):\n    pass\n",
        "b/test_c.py": "import missing\n",
        "run.sh": f"{PYTEST} b",
    }
    [run] = await Project(tmp_path, files).run(f"{PYTEST} test_a.py && sh run.sh")
    assert run.exit_code == 1
    assert run.tests == {
        "test_a.py::test_outer": "passed",
        "b/test_b.py::TestB::test_b": "failed",
        "b/test_c.py": "unloadable",
    }


async def test_pytest_with_its_own_report_or_stopping_early(tmp_path):
    project = Project(tmp_path, {"test_a.py": "def test_a():\n    assert 0\ndef test_b():\n    pass\n"})
    own, hasty, early = await project.run(
        f"{PYTEST} --junitxml=out/own.xml", f"{PYTEST} -x -xvs", f"{PYTEST} --sw"
    )
    assert (own.tests, own.problem) == ({"test_a.py::test_a": "failed", "test_a.py::test_b": "passed"}, "")
    assert (hasty.tests, hasty.problem) == (own.tests, "")
    assert "stopped" in early.problem


POLLUTED = """import subprocess, unittest
state = []
class Cases(unittest.TestCase):
    def test_1_needs_a_program(self):
        state.append(1)
        subprocess.run(["no-such-pager"])
    def test_2_knock_on(self):
        self.assertEqual(state, [])
    @unittest.skip("later")
    def test_3_skipped(self): pass
    def test_4_other(self): pass
"""


@pytest.mark.parametrize("command", [PYTEST, "python -m unittest"])
async def test_tests_can_be_chosen_and_run_apart(tmp_path, command):
    project = Project(tmp_path, {"test_a.py": POLLUTED})
    async with project.sandboxes(), checks_workspace(project, "checks", project.base) as workspace:
        check = partial(run_check, workspace, command, 120, project.redactor)
        whole = await check()
        chosen = first, second, _ = sorted(whole.tests)[:3]
        together, apart = await check(only=chosen), await check(only=chosen, apart_seconds=120)
    assert [together.tests.get(name) for name in sorted(whole.tests)] == ["failed", "failed", "skipped", None]
    assert [apart.tests.get(name) for name in sorted(whole.tests)] == ["failed", "passed", "skipped", None]
    assert (whole.error(first).lack, whole.error(first).name) == ("program", "no-such-pager")
    assert apart.error(first) == whole.error(first)
    assert (
        whole.error(second).text.startswith("AssertionError: Lists differ") and not whole.error(second).lack
    )


@pytest.mark.parametrize("reporter", ["tap", "spec"])
async def test_nodes_own_runner(tmp_path, reporter):
    program("node")
    cases = """const { describe, test } = require("node:test"), assert = require("assert");
describe("sums", () => {
  test("good", () => {});
  test("bad", () => assert.equal(1, 2));
  test("later", { skip: true }, () => {});
});
describe("more", () => test("fine", () => {}));
test("renamed", () => assert.plus());
"""
    files = {"sums.test.js": cases, "lost.test.js": "require('./missing')"}
    [run] = await Project(tmp_path, files).run(f"node --test --test-reporter={reporter}")
    expected = {f"sums::{name[5:]}": outcome for name, outcome in SUMS.items()}
    assert run.tests == {
        **expected,
        "more::fine": "passed",
        "renamed": "outdated",
        "lost.test.js": "unloadable",
    }
    assert run.error("sums::bad").text.endswith("1 == 2")


async def test_unittest(tmp_path):
    files = {"test_sums.py": "import helper\n" + CASES, "src/helper.py": "", "test_lost.py": "import missing"}
    command = "PYTHONPATH=src python -m unittest"
    run, early = await Project(tmp_path, files).run(command, f"{command} -f")
    expected = {f"test_sums.Sums.{name}": outcome for name, outcome in SUMS.items()}
    assert (run.tests, run.problem) == ({**expected, "test_lost": "unloadable"}, "")
    assert "stopped" in early.problem


async def test_a_name_that_is_gone_is_told_from_an_error_in_the_code(tmp_path):
    cases = """import calc, unittest
class Sums(unittest.TestCase):
    def test_renamed(self): calc.plus(1)
    def test_crashes(self): calc.add(1)
    def test_gets_nothing(self): calc.find().name
"""
    files = {"calc.py": "def add(a): return a + ''\ndef find(): pass\n", "test_sums.py": cases}
    for run in await Project(tmp_path, files).run(PYTEST, "python -m unittest"):
        outcomes = {name.rpartition("test_")[2]: outcome for name, outcome in run.tests.items()}
        assert outcomes == {"renamed": "outdated", "crashes": "failed", "gets_nothing": "failed"}


TOX = """[tox]
skipsdist = true
[testenv]
allowlist_externals = *
set_env = PYTHONPATH = {{toxinidir}}/src
commands =
    {python} -m pytest -q -p no:cacheprovider
    sh lint.sh
"""
OLD_FAILURE = "import calc, subprocess\ndef test_old(): subprocess.run(['no-such-pager'])\n"


async def test_old_failures_are_compared_behind_tox_and_excuse_no_other_step(tmp_path):
    files = {
        "tox.ini": TOX.format(python=sys.executable),
        "src/calc.py": "",
        "test_a.py": OLD_FAILURE + "def test_good(): pass\n",
        "lint.sh": "test ! -e bad",
    }
    tox = f"VIRTUALENV_NO_SEED=1 {sys.executable} -m tox --no-list-dependencies"
    clean, linted = await Project(tmp_path, files).run(tox, f"touch bad; {tox}")
    assert clean.tests == {"test_a.py::test_old": "failed", "test_a.py::test_good": "passed"}, clean.log
    assert (clean.exit_code, clean.error("test_a.py::test_old").lack) == (1, "program")
    assert (clean.problem, linted.problem) == ("", "a step other than its tests failed")


@pytest.mark.parametrize("tool", ["make", "npm"])
async def test_an_old_failure_does_not_excuse_the_steps_that_it_keeps_from_running(tmp_path, tool):
    program(tool)
    scripts = {"unit": PYTEST, "lint": "ruff check", "all": "npm run unit && npm run lint"}
    files = {
        "test_a.py": "def test_old(): assert False\n",
        "Makefile": f"all: unit lint\nunit:\n\t{PYTEST}\n\t@echo lint is next\nlint:\n\truff check\n",
        "package.json": json.dumps({"scripts": scripts}),
    }
    start = "npm run" if tool == "npm" else tool
    unit, both = await Project(tmp_path, files).run(f"{start} unit", f"{start} all")
    assert unit.failing == both.failing == {"test_a.py::test_old"}
    assert (unit.problem, both.problem) == ("", "the command has more steps after its tests")


async def test_django(tmp_path):
    files = {
        "manage.py": "from django.core.management import execute_from_command_line as main\nmain()\n",
        "site_settings.py": "SECRET_KEY = 'x'\n",
        "shop/__init__.py": "",
        "shop/tests.py": "import django.test\n"
        + CASES.replace("unittest.TestCase", "django.test.SimpleTestCase"),
    }
    [run] = await Project(tmp_path, files).run("python manage.py test --settings site_settings")
    assert run.tests == {f"shop.tests.Sums.{name}": outcome for name, outcome in SUMS.items()}


async def test_go(tmp_path):
    program("go")
    cases = """package calc
import "testing"
func TestGood(t *testing.T) { t.Run("one", func(t *testing.T) {}) }
func TestBad(t *testing.T) { t.Error("no"); print("no line break") }
func TestLater(t *testing.T) { t.Skip() }
"""
    files = {
        "go.mod": "module calc\ngo 1.18\n",
        "calc_test.go": cases,
        "lost/a_test.go": "package lost\nvar a = b\n",
        "fatal/a_test.go": 'package fatal\nimport ("log"; "testing")\nfunc TestOld(t *testing.T) { t.Fail() }\n'
        'func TestExits(t *testing.T) { log.Fatal("x") }\n',
    }
    runs = await Project(tmp_path, files).run(
        "go list . && go test -vet=off -failfast ./...", "go test -vet=off -json ./..."
    )
    for run in runs:
        assert run.tests == {
            "calc::TestGood": "passed",
            "calc::TestGood/one": "passed",
            "calc::TestBad": "failed",
            "calc::TestLater": "skipped",
            "calc/lost": "unloadable",
            "calc/fatal::TestOld": "failed",
            "calc/fatal::TestExits": "failed",
        }, run.log
        assert run.error("calc::TestBad").text == "no"


async def test_cargo_with_tests_beside_the_code(tmp_path):
    program("cargo")
    code = """pub fn add(a: i32, b: i32) -> i32 { a - b }
#[test] fn adds() { assert_eq!(add(2, 3), 5); }
#[test] #[should_panic] fn panics() { panic!(); }
"""
    files = {
        "Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\n[lib]\ndoctest = false\n',
        "src/lib.rs": code,
        "tests/api.rs": "#[test] fn zero() { assert_eq!(calc::add(1, 0), 1); }\n",
    }
    project = Project(tmp_path, files, checks=["cargo test --offline --quiet"])
    proof = await project.verify({"src/lib.rs": code.replace("#[test] fn adds", "#[test] #[ignore] fn adds")})
    assert kinds(proof) == ["tests_weakened"] and "calc::adds" in proof.flags[0].detail
    assert (proof.checks[0].base_counts.passed, proof.checks[0].base_counts.failed) == (2, 1)


async def test_jest_behind_a_script(tmp_path):
    program("jest")
    cases = """describe("sums", () => {
  test("good", () => {});
  test("bad", () => expect(1).toBe(2));
  test.skip("later", () => {});
  test("renamed", () => require("./calc").plus());
  test("crashes", () => require("./calc").add());
});
"""
    files = {
        "package.json": '{"jest": {"transform": {}}}',
        "sums.test.js": cases,
        "calc.js": "exports.add = () => missing;",
        "lost.test.js": "require('./missing')",
        "run.sh": "jest --runInBand",
    }
    [run] = await Project(tmp_path, files).run("sh run.sh")
    expected = {f"sums.test.js::sums::{name[5:]}": outcome for name, outcome in SUMS.items()}
    expected |= {"sums.test.js::sums::renamed": "outdated", "sums.test.js::sums::crashes": "failed"}
    assert run.tests == {**expected, "lost.test.js": "unloadable"}, run.log


JUNIT = '<testsuite><testcase classname="a.B" name="c"/></testsuite>'
BOMB = '<!DOCTYPE x [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]><testsuite><testcase name="&b;"/></testsuite>'


@pytest.mark.parametrize(
    ("content", "command", "tests", "unreadable"),
    [
        (JUNIT, "cp sample.xml TEST-a.xml", {"a.B::c": "passed"}, False),
        (JUNIT, "true", {}, False),
        (BOMB, "cp sample.xml TEST-a.xml", {}, True),
    ],
)
async def test_only_junit_files_that_the_command_wrote_are_read(
    tmp_path, content, command, tests, unreadable
):
    [run] = await Project(tmp_path, {"sample.xml": content}).run(command)
    assert (run.tests, "cannot be read" in run.problem) == (tests, unreadable)
