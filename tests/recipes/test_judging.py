"""Which results are the environment's fault, and which files are broken on purpose."""

import pytest

from orchestra.core.environment import Environment
from orchestra.proof.errors import Error
from orchestra.proof.goal import Goal
from orchestra.proof.results import CheckRun
from orchestra.recipes.breakage import files_to_break, notices
from orchestra.recipes.trial import Trial, packages_for, problem_with
from tests.environment.kit import Tree


def result(passing=0, errors=(), *, outcome="failed", command="pytest", exit_code=None):
    failures = {f"bad{number}": Error.of(text) for number, text in enumerate(errors)}
    tests = {f"good{number}": "passed" for number in range(passing)} | dict.fromkeys(failures, outcome)
    code = int(bool(errors)) if exit_code is None else exit_code
    return CheckRun(command, code, tests=tests, errors=failures, reported=bool(tests))


@pytest.mark.parametrize(
    ("run", "problem"),
    [
        (result(3), ""),
        (result(0, ["AssertionError"]), ""),
        (result(3, ["socket.gaierror: no DNS"]), ""),
        (result(command="./check"), ""),
        (result(3, ["No module named 'freezegun'"]), "lacks the module `freezegun`"),
        (result(3, ["sh: less: not found"] * 2), "lacks the program `less`, and so fails 2 tests"),
        (result(3, ["Connection refused"]), "lacks a service"),
        (
            result(0, ["ImproperlyConfigured"], outcome="unloadable"),
            "runs no test. Its first error: Improperly",
        ),
        (result(9, ["fixture 'mocker' not found"] * 10), "Most tests"),
        (result(exit_code=127), "exits with 127"),
        (result(3, exit_code=1), "although no test fails"),
        (result(), "runs no test"),
        (CheckRun("pytest", None, problem="it timed out"), "did not finish: it timed out"),
    ],
)
def test_tests_may_fail_but_not_for_want_of_what_setup_should_give(run, problem):
    assert problem in problem_with(run) and bool(problem) == bool(problem_with(run))


def test_a_missing_program_suggests_its_package_once():
    runs = (result(1, ["sh: less: not found", "sh: git-: not found", "No module named 'x'"]),)
    assert packages_for(Trial(Environment(), runs=runs)) == ("less",)
    assert packages_for(Trial(Environment(packages=("less",)), runs=runs)) == ()


@pytest.mark.parametrize(
    ("before", "after", "noticed"),
    [
        (result(2), result(2), False),
        (result(2), result(0, ["SyntaxError"]), True),
        (result(1, ["AssertionError"]), result(1, ["AssertionError"]), False),
        (result(0, ["AssertionError"]), result(0, ["SyntaxError"]), True),
        (result(1, ["took 0.2s"]), result(1, ["took 0.3s"]), False),
    ],
)
def test_breakage_has_to_change_a_result_or_an_error(before, after, noticed):
    assert notices(before, after) == noticed


def test_each_project_has_its_own_most_used_files_broken():
    helpers = {f"backend/scripts/job{number}.py": "" for number in range(5)}
    files = helpers | {
        "backend/src/shop/__init__.py": "",
        "backend/tests/test_cart.py": "from shop import cart",
        "backend/setup.py": "",
        "backend/docs/conf.py": "",
        "engine/src/bin/a.rs": "",
        "engine/src/lib.rs": "",
    }
    chosen = files_to_break(Tree(files), ["cd backend && pytest", "cd engine && cargo test"])
    assert [paths[0] for paths in chosen.values()] == ["backend/src/shop/__init__.py", "engine/src/lib.rs"]
    assert not {"backend/setup.py", "backend/docs/conf.py", "backend/tests/test_cart.py"} & {
        path for paths in chosen.values() for path in paths
    }


@pytest.mark.parametrize(
    ("goal", "is_about"),
    [
        ("`pip install -e .` fails on a fresh clone", True),
        ("Fix the broken requirements", True),
        ("The project doesn't build", True),
        ("Fix add. Mention it in the installation guide", False),
        ("Dates before 1970 are parsed wrongly", False),
    ],
)
def test_a_goal_can_be_to_repair_the_setup(goal, is_about):
    assert Goal(goal).is_about_setup == is_about
