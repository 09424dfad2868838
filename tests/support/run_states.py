"""Stories of runs that never ran, for tests of how a verdict is shown."""

from dataclasses import replace

from orchestra.core import proof
from orchestra.core.environment import Environment
from orchestra.core.proof import Check, Counts, Crossing, Evidence, Flag, Gap, OldFailure, Proof, Review
from orchestra.core.spec import RunSpec
from orchestra.core.spending import Spending
from orchestra.core.status import Status
from orchestra.report.run_state import RunState

HEAD = "c" * 40
SPEC = RunSpec("0123456789", "Fix add", "/r", "b" * 40, "main", "x", "/a", {}, "", Environment(), "host")


def named(*names):
    return proof.Tests.of(names)


GREEN = Check("pytest", "passed", "passed")
FIXED = Check(
    "pytest",
    "passed",
    "passed",
    Counts(2),
    Counts(3),
    fixed=named("test_add"),
    new_tests_on_base=Crossing("failed", Counts(2, 1)),
    old_tests_on_head=Crossing("passed", Counts(2)),
)
PROVEN = Evidence("proven", ("test_add",))


def run_state_of(
    status=Status.SUCCEEDED, *, checks=(FIXED,), flags=(), evidence=PROVEN, passed=True, **fields
):
    found = Proof(HEAD, passed, tuple(checks), tuple(flags), evidence=evidence)
    spec = replace(SPEC, **fields.pop("spec", {}))
    return RunState(spec, Spending(), status, **{"proof": found, "head": HEAD, "outcome": "done", **fields})


def unchanged(status=Status.SUCCEEDED, **fields):
    return run_state_of(status, proof=None, head=None, **fields)


def with_everything(text=""):
    """A verified run with something in every list. `text` is added to each that a model or a test wrote."""
    old = OldFailure(f"FileNotFoundError: 'less'{text}", named(f"test_pager{text}"), "packages: [less]")
    tests = replace(
        FIXED, base="failed", head="failed", excused=old.tests, old_failures=(old,), no_worse=True
    )
    lint = Check("ruff check", "failed", "failed", old_findings=12, no_worse=True)
    return run_state_of(
        checks=[replace(tests, corrected=named(f"test_rounding{text}")), lint],
        evidence=Evidence(
            "partial",
            (f"test_add{text}",),
            (Gap("calc.py", 2, f"no test runs it{text}"),),
            f"3 mutants.{text}",
        ),
        review=Review(True, (f"The README still says minus.{text}",)),
        accepted=(Flag("tests_weakened", f"`test_sub` is gone.{text}"),),
        test_changes=f"Subtraction was removed, as asked.{text}",
    )
