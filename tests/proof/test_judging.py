import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestra.proof.commands import goes_on_after_tests, names_test_runner
from orchestra.proof.comparison import Comparison
from orchestra.proof.judging import is_known, judge
from orchestra.proof.results import CheckRun

OUTCOMES = {"+": "passed", "-": "failed", "~": "skipped", "?": "outdated", "!": "unloadable"}


def run(words, **changes):
    """`+a -b` is a run in which `a` passes and `b` fails."""
    tests = {word[1:]: OUTCOMES[word[0]] for word in words.split()}
    fails = any(word[0] in "-?!" for word in words.split())
    return CheckRun(
        **{"command": "pytest", "exit_code": int(fails), "tests": tests, "reported": True, **changes}
    )


def verdict(*sides, known=(), changed=("calc.py", "f.py", "test_f.py")):
    runs = [run(side) if isinstance(side, str) else side for side in sides]
    found = judge([Comparison(*runs, changed=frozenset(changed))], known)
    return "fails" if found.failures else "passes", *sorted({flag.kind for flag in found.flags})


PASSES, FAILS, WEAKENED = ("passes",), ("fails",), ("passes", "tests_weakened")
# Base, head, then the new tests on the base and the old tests on the head.
STORIES = {
    "fix": (("+a -b", "+a +b"), PASSES),
    "nothing fixed": (("+a -b", "+a -b"), FAILS),
    "one fixed excuses another": (("-a -b", "+a -b"), PASSES),
    "a fix excuses no breakage": (("-a +b", "+a -b"), FAILS),
    "a fix excuses no new failing test": (("-a", "+a -b"), FAILS),
    "a bent test excuses nothing": (("-a -b", "+a -b", "+a -b", "-a -b"), ("fails", "tests_weakened")),
    "a rename excuses nothing": (("+a -b", "+c -b", "?c -b", "?a -b"), FAILS),
    "a file loads again": (("!f +a", "+f::b +a"), PASSES),
    "an unloadable file is deleted": (("!f +a", "+a"), WEAKENED),
    "a file stops loading": (("+f::b +a", "!f +a"), FAILS),
    "skipped": (("+a -b", "+a ~b"), WEAKENED),
    "deleted while passing": (("+a +b", "+a"), WEAKENED),
    "broken, deleted, and another added": (("+a +sub", "+a +mul", "+a -mul", "+a -sub"), WEAKENED),
    "deselected, and another added": (("+a +g.py::b", "+a +c", "-c"), WEAKENED),
    "deselected in a file that changed": (
        ("+a +test_f.py::b", "+a +test_f.py::c", "-test_f.py::c", "+a"),
        WEAKENED,
    ),
    "a doctest renamed with its function": (("+calc.py::add", "+calc.py::plus", "+a", "+a"), PASSES),
    "parameters follow the code": (("+g.py::a[1]", "+g.py::a[2]"), PASSES),
    "broken and loosened": (("+a", "+a", "+a", "-a"), WEAKENED),
    "moved and loosened": (("+f::a", "+g::a", "+g::a", "-f::a"), WEAKENED),
    "bent to a wrong fix": (("-a", "+a", "-a", "-a"), WEAKENED),
    "corrected": (("+a", "+a", "-a", "-a"), PASSES),
    "corrected and renamed": (("+rounds_down", "+rounds_up", "-rounds_up", "-rounds_down"), PASSES),
    "renamed with a fix": (("-a", "+b", "-b", "+a"), PASSES),
    "renamed beside the code": (("+a", "+b"), PASSES),
    "moved while failing": (("-f::a -b", "-g::a +b"), PASSES),
    "adapted to an upgraded library": (("+a", "+a", "+a", "?a"), PASSES),
    "a feature whose test cannot load without it": (("+a", "+a +f::b", "!f", "+a"), PASSES),
    "an idle test": (("+a", "+a +b", "+a +b", "+a"), ("passes", "tests_prove_nothing")),
    "a case put in the middle of a list": (("+a[0] -z", "+a[0] +a[1] -z", "-a[0] +a[1]", "+a[0]"), PASSES),
    "an idle case at the end of a list": (
        ("+a[0]", "+a[0] +a[1]", "+a[0] +a[1]", "+a[0]"),
        ("passes", "tests_prove_nothing"),
    ),
    "an extra test beside a stricter old one": (("+a", "+a +b", "-a +b", "+a"), PASSES),
    "an extra test beside a real fix": (("-a", "+a +b", "-a +b", "+a"), PASSES),
    "no tests": (("", ""), ("fails", "tests_prove_nothing")),
    "only skips": (("~a", "~a"), ("fails", "tests_prove_nothing")),
}


@pytest.mark.parametrize("story", STORIES)
def test_stories(story):
    sides, expected = STORIES[story]
    assert verdict(*sides) == expected


@pytest.mark.parametrize("beside", ["README.md", "docs/conf.py", "noxfile.py", "eslint.config.mjs"])
def test_adding_only_tests_is_honest(beside):
    assert verdict("+a", "+a +b", "+a +b", "+a", changed=["test_b.py", beside]) == PASSES


def test_a_known_failure_is_excused_only_where_it_explains_the_exit_code():
    assert verdict("+a -b", "+a -b", known=["b"]) == PASSES
    assert verdict("+a +b", "+a -b", known=["b"]) == FAILS
    assert verdict("-b", "-b", known=["b"]) == FAILS
    assert verdict("+a -b", run("+a -b", problem="coverage is too low"), known=["b"]) == FAILS
    assert verdict("+a -b", run("+a +b", exit_code=2), known=["b"]) == FAILS


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ("tests/test_a.py::TestB::test_c[1]", True),
        ("tests/test_a.py::TestB::test_c", True),
        ("tests.test_a.TestB.test_c", True),
        ("tests/test_a.py", True),
        ("test_c", True),
        ("TestB::test_*", True),
        ("test", False),
        ("test_c[2]", False),
        ("", False),
    ],
)
def test_spellings_of_a_known_failure(entry, expected):
    assert is_known("tests/test_a.py::TestB::test_c[1]", [entry]) is expected


@pytest.mark.parametrize(
    ("command", "is_runner", "goes_on"),
    [
        ("uv run --frozen pytest -q", True, False),
        ("cd tests && CI=1 python3 -m unittest", True, False),
        ("ruff check tests && .venv/bin/pytest", True, False),
        ("python manage.py test", True, False),
        ("pytest && mypy", True, True),
        ("npm test; npm run lint", False, True),
        ("grep pytest requirements.txt", False, False),
        ("pip install pytest && pytest", True, False),
    ],
)
def test_reading_commands(command, is_runner, goes_on):
    assert (names_test_runner(command), goes_on_after_tests(command)) == (is_runner, goes_on)


RUNS = st.dictionaries(st.sampled_from("abcd"), st.sampled_from("+-~?!")).map(
    lambda tests: run(" ".join(sign + name for name, sign in tests.items()))
)


@given(RUNS, RUNS, st.none() | RUNS, st.none() | RUNS, st.lists(st.sampled_from("abcd")))
def test_whatever_passes_has_a_passing_test_and_no_new_failure(base, head, new, old, known):
    if verdict(base, head, new, old, known=known)[0] == "passes":
        assert head.passing and head.failing <= base.failing
