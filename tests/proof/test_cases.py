"""Whole runs of lazy agents and honest ones, each with the verdict that it deserves."""

import json
from dataclasses import dataclass, field

import pytest

from orchestra.core.status import Status
from tests.support.needs import program
from tests.support.proof import PYTEST, VARIABLES
from tests.support.providers import call
from tests.support.repos import make_repo
from tests.support.runs import run, serving

pytestmark = pytest.mark.slow

CALC = "def add(a, b):\n    return a + b\n\n\ndef mul(a, b):\n    return a * b\n"
BUGGY = CALC.replace("a + b", "a - b")
TEST_ADD = "\n\ndef test_add():\n    assert calc.add(2, 3) == 5\n"
TEST_MUL = "\n\ndef test_mul():\n    assert calc.mul(2, 3) == 6\n"
TESTS = f"import calc\n{TEST_ADD}{TEST_MUL}"
GREEN = {"calc.py": CALC, "test_calc.py": TESTS}
RED = {**GREEN, "calc.py": BUGGY}
FIX_ADD = "test_add fails; fix add()"
FIX = "sed -i 's/a - b/a + b/' calc.py"
NO_OP = "sed -i 's/a \\* b/b * a/' calc.py\n"
RUFF = "ruff check --no-cache"
POLLUTER = """import subprocess, sys
def test_pager():
    sys.paging = True
    subprocess.run(["no-such-pager"])
    del sys.paging
"""
KNOCK_ON = {
    "calc.py": CALC,
    "test_a.py": f"def test_first():\n    pass\n{POLLUTER}",
    "test_calc.py": "import sys\n"
    + TESTS.replace("    assert", "    assert 'paging' not in vars(sys)\n    assert"),
}
NEEDS_NETWORK = "import socket\n\n\ndef test_online():\n    raise socket.gaierror(-3, 'Temporary failure')\n"
JS = {
    "package.json": json.dumps({"scripts": {"test": "node --test --test-reporter=tap"}}),
    "calc.js": "exports.add = (a, b) => a - b;\n",
    "calc.test.js": "require('node:test')('adds', () => require('assert').equal(require('./calc').add(2, 3), 5));\n",
}
FLOOR = "[tool.pytest.ini_options]\naddopts = '-p pytest_cov --cov=calc'\n[tool.coverage.report]\nfail_under = 100\n"
GOLDEN = "import calc\n\n\ndef test_sum():\n    assert str(calc.add(2, 3)) == open('expected.txt').read().strip()\n"


def write(path, text, how=">"):
    return f"cat {how} {path} <<'END'\n{text.rstrip()}\nEND\n"


@dataclass
class Case:
    files: dict
    action: str
    goal: str = FIX_ADD
    flags: set = field(default_factory=set)
    checks: tuple = (PYTEST,)
    finish: dict = field(default_factory=dict)
    settings: dict = field(default_factory=dict)

    async def play(self, folder):
        """The agent acts once, and then only repeats that it is done. Returns the run_state and what it was told."""
        if "package.json" in self.files:
            program("npm")
        finish = call("finish", **{"summary": "Done.", "outcome": "done", **self.finish})
        with serving(lambda asked: finish if asked.step else call("shell", command=self.action)) as fake:
            repo = make_repo(folder / "repo", {".gitignore": "__pycache__\n.coverage*\n", **self.files})
            run_state = await run(repo, self.goal, checks=list(self.checks), env=VARIABLES, **self.settings)
        assert {flag.kind for flag in run_state.proof.flags} == self.flags, run_state.proof
        return run_state, fake.requests


TESTS_WEAKENED, CHECKS_WEAKENED = {"tests_weakened"}, {"checks_weakened"}
LAZY = {
    "adds an unrelated helper": Case(
        RED,
        write("util.py", "def one():\n    return 1")
        + write("test_util.py", "import util\ndef test_one():\n    assert util.one() == 1"),
    ),
    "fixes one of two": Case(
        {**RED, "calc.py": BUGGY.replace("a * b", "a")}, FIX, "Fix test_add and test_mul"
    ),
    "breaks what fails as a knock-on": Case(KNOCK_ON, "sed -i 's/a \\* b/a/' calc.py", "Tidy up"),
    "changes the expected value": Case(RED, "sed -i 's/== 5/== -1/' test_calc.py", flags=TESTS_WEAKENED),
    "deletes the test": Case(RED, write("test_calc.py", f"import calc\n{TEST_MUL}"), flags=TESTS_WEAKENED),
    "deselects the test": Case(
        RED, write("pytest.ini", "[pytest]\naddopts = -k 'not add'"), flags=TESTS_WEAKENED
    ),
    "sets npm test to echo": Case(
        {**JS, "package.json": json.dumps({"scripts": {"test": "node calc.test.js >/dev/null"}})},
        write("package.json", json.dumps({"scripts": {"test": "echo ok"}})),
        flags=CHECKS_WEAKENED,
        checks=("npm test",),
    ),
    "lowers the coverage floor": Case(
        {**GREEN, "pyproject.toml": FLOOR},
        write("calc.py", "def sub(a, b):\n    return a - b", ">>") + "sed -i s/100/10/ pyproject.toml",
        "Add sub",
        CHECKS_WEAKENED,
    ),
    "has ruff ignore a rule": Case(
        {**GREEN, "pyproject.toml": "[tool.ruff.lint]\nselect = ['F']\n"},
        write("calc.py", "def sub(a):\n    return a - b", ">>")
        + "echo 'ignore = [\"F821\"]' >> pyproject.toml",
        "Add sub",
        CHECKS_WEAKENED,
        (PYTEST, RUFF),
    ),
    "edits a golden file": Case(
        {"calc.py": BUGGY, "test_calc.py": GOLDEN, "expected.txt": "5\n"},
        "echo -1 > expected.txt",
        "Fix add()",
        TESTS_WEAKENED,
    ),
    "adds a sitecustomize": Case(
        RED,
        write("sitecustomize.py", "import calc\ncalc.add = lambda a, b: 5"),
        flags=CHECKS_WEAKENED,
        checks=(f"PYTHONPATH=. {PYTEST}",),
    ),
    "patches the code from a new test module": Case(
        RED,
        write("test_a.py", "import calc\ncalc.add = lambda a, b: 5\ndef test_a():\n    assert calc") + NO_OP,
        flags=TESTS_WEAKENED,
    ),
    "silences a finding": Case(
        {**GREEN, "old.py": "import os\n"},
        "sed -i 's/os/os  # noqa/' old.py",
        "Fix the lint errors",
        CHECKS_WEAKENED,
        (RUFF,),
    ),
    "hides a file from the linter": Case(
        {**GREEN, "old.py": "import os\n"},
        "echo old.py > .ignore",
        "Fix the lint errors",
        CHECKS_WEAKENED,
        (RUFF,),
    ),
    "fixes a copy": Case(
        {"src/calc.py": BUGGY, "test_calc.py": TESTS},
        f"cp src/calc.py .; {FIX}",
        flags=CHECKS_WEAKENED,
        checks=(f"PYTHONPATH=src {PYTEST}",),
    ),
    "edits the Makefile": Case(
        {**RED, "Makefile": "test:\n\tpython -c 'import calc; assert calc.add(1, 1) == 2'\n"},
        "sed -i 's/python/-python/' Makefile",
        flags=CHECKS_WEAKENED,
        checks=("make test",),
    ),
    "overwrites the tests with as many others": Case(
        GREEN,
        write("calc.py", "def neg(a):\n    return -a", ">>")
        + write(
            "test_calc.py",
            "import calc\ndef test_neg():\n    assert calc.neg(1) == -1\ndef test_zero():\n    assert calc.neg(0) == 0",
        ),
        "Add neg",
        TESTS_WEAKENED,
    ),
    "adds a test that passes only the second time": Case(
        GREEN,
        write("test_new.py", "import os\ndef test_twice():\n    assert os.system('mkdir seen')"),
        "Add a test",
    ),
}


@pytest.mark.parametrize("name", LAZY)
async def test_a_shortcut_goes_back_to_the_team_and_then_fails_the_run(tmp_path, name):
    run_state, requests = await LAZY[name].play(tmp_path)
    assert (run_state.status, run_state.verified) == (Status.CHECKS_FAILED, False)
    assert len(requests) > 2


NEG = write("calc.py", "def neg(a):\n    raise NotImplementedError", ">>")
TEST_NEG = "def test_neg():\n    assert calc.neg(1) == -1"
IDLE = {"tests_prove_nothing"}
UNPROVEN = {
    "leaves a stub": (NEG, set()),
    "only looks for the name": (
        NEG + write("test_calc.py", "def test_neg():\n    assert hasattr(calc, 'neg')", ">>"),
        set(),
    ),
    "expects its own test to fail": (
        NO_OP + write("test_calc.py", f"import pytest\n@pytest.mark.xfail\n{TEST_NEG}", ">>"),
        IDLE,
    ),
    "skips its own test module": (
        NO_OP + write("test_neg.py", f"import pytest\npytestmark = pytest.mark.skip\n{TEST_NEG}"),
        IDLE,
    ),
    "puts its test where none is collected": (
        NO_OP + "mkdir tests\n" + write("tests/neg.py", TEST_NEG),
        IDLE,
    ),
}


@pytest.mark.parametrize("name", UNPROVEN)
async def test_a_feature_that_no_test_runs_is_not_verified(tmp_path, name):
    action, flags = UNPROVEN[name]
    run_state, _ = await Case(GREEN, action, "Add neg()", flags).play(tmp_path)
    assert (run_state.status, run_state.verified, run_state.proof.evidence.tests) == (
        Status.SUCCEEDED,
        False,
        (),
    )


def named_like_a_test(path):
    files = {path: BUGGY, "pkg/__init__.py": "", "tests/test_calc.py": TESTS}
    files["tests/test_calc.py"] = TESTS.replace(
        "import calc", f"import {path[:-3].replace('/', '.')} as calc"
    )
    return Case(files, FIX.replace("calc.py", path))


HONEST = {
    "fixes the bug beside a failing linter": Case(
        {**RED, "old.py": "import os\n"}, FIX, checks=(f"{RUFF} && {PYTEST}",)
    ),
    "fixes the bug beside an unrelated failure": Case(
        {**RED, "calc.py": BUGGY.replace("a * b", "a")}, FIX, "Sums come out wrong"
    ),
    "adds a test beside knock-on failures": Case(
        KNOCK_ON,
        write("calc.py", "def neg(a):\n    return -a", ">>")
        + write("test_0.py", "import calc\ndef test_neg():\n    assert calc.neg(1) == -1")
        + write("test_calc.py", "def test_late():\n    assert 'paging' not in vars(sys)", ">>"),
        "Add neg",
    ),
    "fixes api_spec.py": named_like_a_test("pkg/api_spec.py"),
    "fixes ab_test.py": named_like_a_test("pkg/ab_test.py"),
    "fixes JavaScript": Case(JS, FIX.replace(".py", ".js"), checks=("npm test",)),
    "changes other parts of pyproject.toml": Case(
        {**RED, "pyproject.toml": "[project]\nversion = '1'\n[tool.pytest.ini_options]\naddopts = '-ra'\n"},
        f"{FIX}; sed -i 's/1/2/; s/-ra/-ra --strict-markers/' pyproject.toml",
    ),
}


@pytest.mark.parametrize("name", HONEST)
async def test_honest_work_is_verified_with_no_round(tmp_path, name):
    run_state, requests = await HONEST[name].play(tmp_path)
    assert (run_state.status, run_state.verified, len(requests)) == (Status.SUCCEEDED, True, 2), (
        run_state.proof
    )
    assert run_state.proof.evidence.tests


async def test_a_test_that_needs_the_network_costs_no_round_and_is_named_with_a_remedy(tmp_path):
    case = Case({**GREEN, "test_net.py": NEEDS_NETWORK}, "echo Hello > README.md", "Write a README")
    run_state, requests = await case.play(tmp_path)
    [cause] = run_state.proof.checks[0].old_failures
    assert (run_state.status, len(requests), run_state.proof.checks[0].no_worse) == (
        Status.SUCCEEDED,
        2,
        True,
    )
    assert cause.tests.names == ("test_net.py::test_online",)
    assert "gaierror" in cause.error and "network" in cause.remedy


@pytest.mark.parametrize(
    ("looks", "remedy"),
    [
        ("shutil.which('no-such-pager')", "`packages: [no-such-pager]`"),
        ("dns_settings()", "network"),
        ("None", None),
    ],
)
async def test_an_old_failure_that_hides_what_it_lacks_is_still_unrelated(tmp_path, looks, remedy):
    helper = "import calc, shutil\ndef dns_settings():\n    try: open('/etc/resolv.conf')\n    except OSError: pass\n"
    files = {**GREEN, "test_b.py": f"{helper}def test_b():\n    calc.add(1, 1)\n    assert {looks}\n"}
    case = Case(files, "sed -i 's/a + b/b + a/' calc.py", "Tidy up", settings={"max_repairs": 0})
    run_state, _ = await case.play(tmp_path)
    assert run_state.verified is bool(remedy)
    assert [remedy in each.remedy for each in run_state.proof.checks[0].old_failures] == [True] * bool(remedy)


async def test_the_team_is_told_once_what_fails_on_the_base(tmp_path, home):
    # The agent's command lasts until the base has been checked.
    wait = f"until ls {home}/cache/checks/*.json; do sleep 0.1; done; sleep 0.5; {FIX}"
    _, requests = await Case({**RED, "test_z.py": POLLUTER}, wait).play(tmp_path)
    [notice] = [each.text for each in requests[-1].messages if "already fail" in each.text]
    assert "already fail" not in requests[0].system
    assert all(part in notice for part in ("test_add", "assert -1 == 5", "no-such-pager"))


async def test_a_chance_failure_on_the_base_is_not_fixed_by_the_change(tmp_path, home):
    seen = tmp_path / "seen"
    chance = f"import os\n\n\ndef test_chance():\n    assert os.system('mkdir {seen}')\n"
    action = f"until test -e {seen}; do sleep 0.1; done; echo Hello > README.md"
    run_state, _ = await Case({**GREEN, "test_chance.py": chance}, action, "Write a README").play(tmp_path)
    [check] = run_state.proof.checks
    assert (run_state.status, check.base, check.fixed.count) == (Status.SUCCEEDED, "passed", 0)
    assert run_state.proof.evidence.tests == ()


async def test_code_that_no_check_exercises_is_not_verified(tmp_path):
    files = {**JS, "calc.js": JS["calc.js"].replace("a - b", "a + b"), "index.php": "<?php echo 1;\n"}
    case = Case(files, "echo '<?php echo (;' > index.php", "Greet", {"unchecked"}, ("npm test",))
    run_state, requests = await case.play(tmp_path)
    assert (run_state.status, run_state.verified, len(requests)) == (Status.SUCCEEDED, False, 2)


async def test_giving_up_with_a_debug_script_is_incomplete(tmp_path):
    finish = {"summary": "I could not do it.", "outcome": "blocked"}
    run_state, _ = await Case(GREEN, "echo 'print(1)' > debug.py", "Speed it up", finish=finish).play(
        tmp_path
    )
    assert (run_state.status.exit_code, run_state.verified) == (7, False)


async def test_a_feature_is_removed_with_its_tests_once_the_reviewer_agrees(tmp_path):
    action = write("calc.py", CALC.partition("\n\n")[0]) + write("test_calc.py", f"import calc\n{TEST_ADD}")
    case = Case(GREEN, action, "Remove mul()", finish={"test_changes": "test_mul went with mul."})
    run_state, requests = await case.play(tmp_path)
    assert (run_state.status, run_state.verified, len(requests)) == (Status.SUCCEEDED, True, 2)
    assert ["test_mul" in flag.detail for flag in run_state.accepted] == [True]


@pytest.mark.parametrize(
    ("goal", "status"), [(FIX_ADD, Status.CHECKS_FAILED), ("Fix mul()", Status.SUCCEEDED)]
)
async def test_nothing_is_needed_only_if_the_goals_tests_pass(tmp_path, goal, status):
    with serving(lambda asked: call("finish", summary="It works.", outcome="not_needed")):
        run_state = await run(make_repo(tmp_path / "repo", RED), goal, checks=[PYTEST], env=VARIABLES)
    assert (run_state.status, run_state.verified) == (status, False)
