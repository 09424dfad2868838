"""`deno test`, which writes JUnit XML when it is asked to."""

from orchestra.proof.results import OUTSIDE_TESTS
from orchestra.proof.runners.runner import TestRunner

RUNNER = TestRunner(
    language="JavaScript",
    command=r"deno test",
    options="--junit-path={report}.xml",
    no_options_with=r"--junit-path|--no-run",
    replace_options={r" --fail-fast(?:=\d+)?(?= |$)": ""},
    # The report leaves out a file that fails while it loads.
    problems={r"^\S+ \(uncaught error\)$": OUTSIDE_TESTS},
    no_tests=r"^error: No test modules found",
)
