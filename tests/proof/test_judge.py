import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestra.proof.commands import goes_on_after_tests, independent_steps, names_test_runner
from orchestra.proof.compare import Comparison
from orchestra.proof.errors import Error
from orchestra.proof.findings import Finding
from orchestra.proof.goal import Goal
from orchestra.proof.judge import judge
from orchestra.proof.old_failures import Relevance, matches
from orchestra.proof.results import CheckRun
from orchestra.proof.sources import Body, SourceIndex
from tests.support.proof import Tree

OUTCOMES = {"+": "passed", "-": "failed", "~": "skipped", "?": "outdated", "!": "unloadable"}


def run(words, **changes):
    """`+a -b` is a run in which `a` passes and `b` fails."""
    tests = {word[1:]: OUTCOMES[word[0]] for word in words.split()}
    fails = any(word[0] in "-?!" for word in words.split())
    return CheckRun(
        **{"command": "pytest", "exit_code": int(fails), "tests": tests, "reported": True, **changes}
    )


def verdict(
    *sides, goal="", known=(), must_pass=(), runs_change=True, changed=("calc.py",), files=(), **more
):
    """`runs_change` says whether the tests run a changed line, or is None where that cannot be traced."""
    runs, tree = [run(side) if isinstance(side, str) else side for side in sides], Tree(files)
    sources = SourceIndex(tree, tree)
    relevance = Relevance(Goal(goal), tree, sources, changed, known, must_pass, lambda test: runs_change)
    found = judge([Comparison(*runs, tests_changed=len(runs) > 2, **more)], relevance)
    return "fails" if found.failures else "passes", *sorted({flag.kind for flag in found.flags})


PASSES, FAILS, WEAKENED = ("passes",), ("fails",), ("passes", "tests_weakened")
# Base, head, then the new tests on the base and the old tests on the head.
SCENARIOS = {
    "fix": (("+a -b", "+a +b"), PASSES),
    "nothing fixed": (("+a -b", "+a -b"), FAILS),
    "one fixed excuses no other": (("-a -b", "+a -b"), FAILS),
    "a fix excuses no breakage": (("-a +b", "+a -b"), FAILS),
    "a fix excuses no new failing test": (("-a", "+a -b"), FAILS),
    "a bent test excuses nothing": (("-a -b", "+a -b", "+a -b", "-a -b"), ("fails", "tests_weakened")),
    "a rename excuses nothing": (("+a -b", "+c -b", "?c -b", "?a -b"), FAILS),
    "a file loads again": (("!f +a", "+f::b +a"), PASSES),
    "a file loads again, and its test fails": (("!f +a", "-f::b +a"), FAILS),
    "a file loads again, only to be skipped": (("!f +a", "~f::b +a"), WEAKENED),
    "an unloadable file is deleted": (("!f +a", "+a"), WEAKENED),
    "a file stops loading": (("+f::b +a", "!f +a"), FAILS),
    "skipped": (("+a -b", "+a ~b"), WEAKENED),
    "deleted while passing": (("+a +b", "+a"), WEAKENED),
    "deleted, and others added elsewhere": (("+a +f::sub", "+a +g::mul +g::div", "+a", "+f::sub"), WEAKENED),
    "deselected, and another added": (("+a +g.py::b", "+a +c", "-c"), WEAKENED),
    "a doctest renamed with its function": (("+calc.py::add", "+calc.py::plus", "+a", "+a"), PASSES),
    "a case goes with the code": (("+g.py::a[1] +g.py::a[2]", "+g.py::a[2]"), PASSES),
    "a new case renumbers the others": (
        (
            "+a[x-out0] +a[y-out1]",
            "+a[n-out0] +a[x-out1] +a[y-out2]",
            "-a[n-out0] +a[x-out1] +a[y-out2]",
            "+a[x-out0]",
        ),
        PASSES,
    ),
    "a case is deleted": (("+a[1] +a[2]", "+a[2]", "+a[2]", "+a[1] +a[2]"), WEAKENED),
    "a subtest is deleted": (("+p::TestA +p::TestA/x", "+p::TestA", "+p::TestA", "-p::TestA/x"), WEAKENED),
    "parameters follow the code": (("+g.py::a[1]", "+g.py::a[2]"), PASSES),
    "broken and loosened": (("+a", "+a", "+a", "-a"), WEAKENED),
    "moved and loosened": (("+f::a", "+g::a", "+g::a", "-f::a"), WEAKENED),
    "bent to a wrong fix": (("-a", "+a", "-a", "-a"), WEAKENED),
    "corrected": (("+a", "+a", "-a", "-a"), PASSES),
    "corrected and renamed": (("+rounds_down", "+rounds_up", "-rounds_up", "-rounds_down"), PASSES),
    "renamed with a fix": (("-a", "+b", "-b", "+a"), PASSES),
    "renamed beside the code": (("+a", "+b"), PASSES),
    "moved while failing": (("-f::a -b", "-g::a +b"), FAILS),
    "adapted to an upgraded library": (("+a", "+a", "+a", "?a"), PASSES),
    "a feature whose test cannot load without it": (("+a", "+a +f::b", "!f", "+a"), PASSES),
    "a refactoring that adds a test": (("+a", "+a +b", "+a +b", "+a"), PASSES),
    "a case put in the middle of a list": (("+a[0]", "+a[0] +a[1]", "-a[0] +a[1]", "+a[0]"), PASSES),
    "an extra test beside a stricter old one": (("+a", "+a +b", "-a +b", "+a"), PASSES),
    "an extra test beside a real fix": (("-a", "+a +b", "-a +b", "+a"), PASSES),
    "no tests": (("", ""), ("fails", "tests_prove_nothing")),
    "only skips": (("~a", "~a"), ("fails", "tests_prove_nothing")),
}


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_scenarios(scenario):
    sides, expected = SCENARIOS[scenario]
    assert verdict(*sides) == expected


NO_NETWORK = Error.of("socket.gaierror: [Errno -3] Temporary failure in name resolution")
TEST_FILE = {"test_n.py": "def test_get():\n    assert net.fetch_page(Cache())\n"}
GET = "test_n.py::test_get"


@pytest.mark.parametrize(
    ("before", "after", "situation", "expected"),
    [
        ("assert 1", "assert 1", {}, FAILS),
        ("assert 1", "assert 1", {"runs_change": False}, PASSES),
        ("at 0x7f12ab", "at 0x7f99cd", {"runs_change": False}, PASSES),
        ("assert 1", "KeyError", {"runs_change": False}, FAILS),
        ("assert 1", "assert 1", {"runs_change": None}, ("passes", "unchecked")),
        ("assert 1", "assert 1", {"runs_change": None, "changed": ["README.md"]}, PASSES),
        ("assert 1", "KeyError", {"known": ["test_get"]}, PASSES),
        ("assert 1", "assert 1", {"runs_change": False, "goal": "test_get fails"}, FAILS),
        ("assert 1", "assert 1", {"runs_change": False, "goal": "Mend fetch_page()"}, FAILS),
        ("assert 1", "assert 1", {"runs_change": False, "goal": "See test_n.py."}, FAILS),
        ("assert 1", "assert 1", {"runs_change": False, "goal": "Fetch a page"}, PASSES),
        ("assert 1", "assert 1", {"runs_change": False, "goal": "Mend `Cache.__get__`"}, FAILS),
        ("assert 1", "assert 1", {"runs_change": False, "goal": "Mend `Other.fetch_page`"}, PASSES),
        ("gaierror", "gaierror", {}, PASSES),
        ("gaierror", "gaierror", {"goal": "Make the tests pass"}, FAILS),
        ("gaierror", "gaierror", {"goal": "Mend `fetch_page`"}, PASSES),
        ("gaierror", "gaierror", {"goal": "Mend `fetch_page`", "runs_change": False}, FAILS),
        ("gaierror", "gaierror", {"must_pass": ["test_get"], "known": ["*"]}, FAILS),
        ("No module named 'lxml'", "No module named 'lxml'", {}, PASSES),
        ("No module named 'slug'", "No module named 'slug'", {"goal": "Write the slug module"}, FAILS),
        ("No module named 'calc.x'", "No module named 'calc.x'", {}, FAILS),
    ],
)
def test_which_old_failures_are_held_against_the_change(before, after, situation, expected):
    sides = [run(f"+a -{GET}", errors={GET: Error.of(text)}) for text in (before, after)]
    assert verdict(*sides, files=TEST_FILE, **situation) == expected


@pytest.mark.parametrize(
    ("module", "goal", "is_proof"),
    [
        ("requests", "Move the button", False),
        ("requests", "Make requests optional", True),
        ("requests", "Declare the missing dependency", True),
        ("requests", "Make the tests pass", True),
        ("calc.sums", "Move the button", True),
    ],
)
def test_a_library_that_is_missing_on_the_base_proves_and_fails_nothing(module, goal, is_proof):
    lacking = run("!f", errors={"f": Error.of(f"ModuleNotFoundError: No module named '{module}'")})
    relevance = Relevance(Goal(goal), Tree({}), SourceIndex(Tree({}), ()), ["calc.py"])
    for sides in ((lacking, run("+f::b")), (run("+a"), run("+a +f::b"), lacking)):
        assert Comparison(*sides).fixed == {"f::b"}
        assert bool(Comparison(*sides, is_beside_the_goal=relevance.is_beside_the_goal).fixed) is is_proof
    expected = FAILS if is_proof else ("passes", "unchecked")
    assert verdict(lacking, lacking, goal=goal) == expected
    assert bool(judge([Comparison(lacking, lacking)], relevance).checks[0].still_failing) is is_proof


def test_a_test_that_needs_the_network_gives_way_to_one_that_proves_the_goal():
    base, head = (run(f"{sign}a +z -{GET}", errors={GET: NO_NETWORK}) for sign in "-+")
    assert verdict(base, head, files=TEST_FILE, goal="Mend `fetch_page`") == PASSES
    assert verdict(base, head, files=TEST_FILE, goal="Mend test_get") == FAILS


def test_an_untraced_old_failure_is_unrelated_where_its_file_is_far_from_a_proven_change():
    sides, situation = (f"-a -{GET}", f"+a -{GET}"), {"files": TEST_FILE, "runs_change": None}
    assert verdict(*sides, **situation) == PASSES
    assert verdict(*sides, changed=["net.py"], **situation) == ("passes", "unchecked")


@pytest.mark.parametrize(("head", "expected"), [("+a +b", PASSES), ("+a ~b", FAILS), ("+a", FAILS)])
def test_what_must_pass_has_to_run(head, expected):
    assert verdict("+a", head, must_pass=["b"]) == expected
    assert verdict("+a", head) == PASSES


def test_a_coverage_floor_that_the_base_misses_too_asks_only_for_no_less():
    def low(percent):
        return run("+a", exit_code=1, problem="coverage is too low", coverage=percent)

    assert verdict(low(80), low(80.5)) == PASSES
    assert verdict(low(80), low(79)) == verdict("+a", low(80)) == FAILS


def lint(*rules, command="ruff check"):
    findings = tuple(Finding("a.py", 1, rule, "no") for rule in rules)
    return CheckRun(command, int(bool(rules)), findings=findings or None)


def test_a_linter_fails_the_run_only_with_a_new_finding_or_one_that_the_goal_is_about():
    assert verdict(lint("F401", "E501"), lint("F401")) == PASSES
    assert verdict(lint("F401"), lint("F401"), goal="Make the tests pass") == PASSES
    assert verdict(lint("F401"), lint("F821")) == FAILS
    assert verdict(lint("F401"), lint("F401", "F401")) == FAILS
    assert verdict(lint("F401"), lint("F401"), goal="Fix the lint errors") == FAILS
    assert verdict(lint("F401"), lint("F401"), goal="Get rid of F401") == FAILS
    assert verdict(lint("F401"), CheckRun("ruff check", 2)) == FAILS
    # Its tests may never have run.
    assert verdict(*[lint("F401", command="make check")] * 2) == FAILS


OLD_BODY = "assert calc.add(2, 3) == 5"


@pytest.mark.parametrize(
    ("name", "body", "old_on_head", "expected"),
    [
        ("test_sum", OLD_BODY, "+", PASSES),
        ("test_sum", f"{OLD_BODY}  # Still.\nassert calc.mul(2, 2) == 4", "+", PASSES),
        ("test_sum", "assert calc.plus(2, 3) == 5", "?", PASSES),
        ("test_adds", "assert calc.add(4, 4) == 8", "+", PASSES),
        ("test_mul", "assert calc.mul(2, 3) == 5", "+", WEAKENED),
        ("test_other", "assert calc.add(0, 0) == 0", "+", WEAKENED),
        ("test_add", "calc.add(2, 3)", "+", WEAKENED),
        ("test_add", "check_sum(2, 3)", "+", PASSES),
    ],
)
def test_a_rename_is_told_from_a_replacement_by_the_source(name, body, old_on_head, expected):
    bodies = {"old_body": lambda test: Body.of(OLD_BODY), "new_body": lambda test: Body.of(body)}
    sides = "+f::test_add", f"+f::{name}", f"+f::{name}", f"{old_on_head}f::test_add"
    assert verdict(*sides, **bodies) == expected


@pytest.mark.parametrize(
    ("body", "new_on_base", "expected"),
    [
        (f"calc.start()\n{OLD_BODY}", "+a -b", PASSES),
        (f"calc.start()\n{OLD_BODY}", "+a +b", WEAKENED),
        (f"if calc.ready():\n    {OLD_BODY}", "+a -b", WEAKENED),
        (OLD_BODY.replace("==", "<="), "+a -b", WEAKENED),
    ],
)
def test_a_test_may_be_adapted_to_a_proven_change_if_its_assertions_stay(body, new_on_base, expected):
    bodies = {"old_body": lambda test: Body.of(OLD_BODY), "new_body": lambda test: Body.of(body)}
    assert verdict("+a", "+a +b", new_on_base, "-a", **bodies) == expected


@pytest.mark.parametrize(
    ("goal", "tests", "lint"),
    [
        ("Make the tests pass", True, False),
        ("fix the failing tests", True, False),
        ("Get the test suite green.", True, False),
        ("The tests are failing", True, False),
        ("Fix the lint errors", False, True),
        ("Make `mypy` happy", False, True),
        ("Fix CI", True, True),
        ("CI failed on the latest commit. Find the cause and mend it.", True, True),
        ("Add a flag, and make sure that the tests pass", False, False),
        ("Fix the build_url helper", False, False),
        ("Fix the test runner's colours", False, False),
        ("Exit with 1 when the build fails", False, False),
    ],
)
def test_goals_that_are_about_failing_checks(goal, tests, lint):
    assert (Goal(goal).is_about_failing_tests, Goal(goal).is_about_failing_lint) == (tests, lint)


@pytest.mark.parametrize(
    ("command", "steps"),
    [
        ("pytest -q && mypy", 2),
        ("cd app && pytest", 1),
        ("npm run build && jest", 1),
        ("./prepare && pytest", 1),
        ("pytest -k 'a && lint'", 1),
    ],
)
def test_only_steps_that_need_no_other_are_run_on_their_own(command, steps):
    assert len(independent_steps(command)) == steps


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
    assert matches("tests/test_a.py::TestB::test_c[1]", [entry]) is expected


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
    if verdict(base, head, new, old, known=known, runs_change=False)[0] == "passes":
        assert head.passing and len(head.failing) <= len(base.failing)
        assert head.failing.isdisjoint(base.passing)


@given(RUNS, RUNS, st.none() | RUNS, st.none() | RUNS)
def test_fewer_tests_never_pass_unflagged(base, head, new, old):
    if verdict(base, head, new, old, runs_change=False) == PASSES and not head.having("unloadable"):
        assert len(head.tests) >= len(base.having("passed", "failed", "outdated"))
