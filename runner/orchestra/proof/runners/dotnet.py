"""`dotnet test`, which writes a TRX report for each test project when it is asked to."""

from collections.abc import Iterator

from orchestra.proof.errors import Error
from orchestra.proof.results import STOPPED_EARLY, ReportedTest
from orchestra.proof.runners.runner import TestRunner

_PASSED = {"Passed", "PassedButRunAborted", "Warning"}
_NOT_RUN = {"NotExecuted", "Inconclusive", "Pending"}


def _read_report(data: bytes, root: str) -> Iterator[ReportedTest]:
    from defusedxml.ElementTree import fromstring

    run = fromstring(data)
    classes = {
        test.get("id"): method.get("className", "").partition(",")[0]
        for test in run.iterfind(".//{*}UnitTest")
        for method in test.iterfind("{*}TestMethod")
    }
    for result in run.iterfind(".//{*}UnitTestResult"):
        # xUnit puts the class in the test's name, and NUnit and MSTest do not.
        group = classes.get(result.get("testId"), "")
        name = "::".join(filter(None, [group, result.get("testName", "").removeprefix(f"{group}.")]))
        if (outcome := result.get("outcome")) in _PASSED | _NOT_RUN:
            yield ReportedTest(name, "passed" if outcome in _PASSED else "skipped")
        else:
            message = result.findtext("{*}Output/{*}ErrorInfo/{*}Message", "")
            yield ReportedTest(name, "failed", Error.of(message, "", root))


RUNNER = TestRunner(
    language="C#",
    command=r"dotnet test",
    settings_files=r".*\.runsettings|xunit\.runner\.json",
    # As properties, since `--logger` is an error for a project that does not use VSTest.
    options="-p:VSTestLogger=trx -p:VSTestResultsDirectory={report}.results",
    # With a built assembly, the arguments go to another program.
    no_options_with=r" --results-directory|\.dll\b",
    attachments=r"\.results/.*(?<!\.trx)$",
    report_readers={".trx": _read_report},
    problems={
        r"^(?:Test Run Aborted|The active test run was aborted)": STOPPED_EARLY,
        r": error (?:CS|FS|BC|NETSDK)\d+: ": "some code does not compile",
    },
    no_tests=r"^No test is available in ",
)
