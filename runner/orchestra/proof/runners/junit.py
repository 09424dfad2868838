"""Reads JUnit XML, the report format that most test runners can write."""

import re
from collections.abc import Callable, Iterator, Sequence
from xml.etree.ElementTree import Element

from orchestra.proof.errors import Error
from orchestra.proof.results import ReportedTest
from orchestra.proof.runners.failures import failed_test

_FAILED = {"fail", "failed", "failure", "error", "errored", "timeout", "interrupted", "cancelled"}
_NOT_RUN = {
    *("notrun", "disabled", "suppressed", "filtered", "skip", "skipped", "ignored"),
    *("pending", "untested", "undefined", "inconclusive"),
}
# CTest reports these as skipped, and counts them as failures.
_CTEST_CANNOT_START = {"Unable to find executable", "Required Files Missing", "Fixture dependency failed"}


def read_junit(
    data: bytes, root: str, namers: Sequence[Callable[[Element], str]] = ()
) -> Iterator[ReportedTest]:
    """Yield the result of each test in a report. The first of `namers` that has a name for a test names it."""
    from defusedxml.ElementTree import fromstring

    first_suites: dict[str, str] = {}
    for suite in fromstring(data).iter():
        title = suite.get("name", "").removeprefix(f"{root}/")
        if suite.tag == "testsuite" and (failure := _suite_failure(suite, title, root)):
            yield failure
        for case in suite.findall("testcase"):
            # pytest leaves a nameless entry where it was interrupted.
            if not (name := _name(case, namers)):
                continue
            # An old failure in one suite must not hide a new one of the same name in another.
            if first_suites.setdefault(name, title) != title:
                name = f"{title}::{name}"
            yield _result(case, name, root)


def _failure_in(element: Element) -> Element | None:
    return next((child for child in element if child.tag in ("failure", "error")), None)


def _suite_failure(suite: Element, title: str, root: str) -> ReportedTest | None:
    """Return a failure that belongs to no test, as when a file cannot be loaded."""
    if (failure := _failure_in(suite)) is not None:
        error = Error.of(failure.get("message") or failure.text or "", "", root)
        return ReportedTest(title or "testsuite", "unloadable", error)
    counted = any(suite.get(key, "").strip("0 ") for key in ("failures", "errors"))
    is_empty = suite.find("testcase") is None and suite.find("testsuite") is None
    return ReportedTest(title or "testsuite", "unloadable") if counted and is_empty else None


def _result(case: Element, name: str, root: str) -> ReportedTest:
    if (failure := _failure_in(case)) is not None:
        message, trace = failure.get("message", ""), failure.text or ""
        if message == "collection failure":
            raised = re.findall(r"^E +(\w+(?:Error|Exception)\b.*)", trace, re.M)
            return ReportedTest(name, "unloadable", Error.of(raised[-1] if raised else trace, trace, root))
        # PHPUnit 9 reports a test that asserts nothing as an error, and does not fail for it.
        if failure.get("type", "").endswith("RiskyTestError"):
            return ReportedTest(name, "passed")
        # PHPUnit gives no message, and starts its text with the test's name.
        text = trace.partition("\n")[2] if trace.startswith(f"{case.get('class')}::") else trace
        return failed_test(name, message or text, trace, root)
    # GoogleTest, CTest and others may give the outcome only as an attribute.
    statuses = {case.get(key, "").replace(" ", "").lower() for key in ("status", "result")}
    skip = case.find("skipped")
    reason = "" if skip is None else skip.get("message", "")
    if statuses & _FAILED or ("notrun" in statuses and reason in _CTEST_CANNOT_START):
        return ReportedTest(name, "failed", Error.of(reason))
    return ReportedTest(name, "skipped" if skip is not None or statuses & _NOT_RUN else "passed")


def _name(case: Element, namers: Sequence[Callable[[Element], str]]) -> str:
    group, name = case.get("classname", ""), case.get("name", "")
    usual = f"{group}::{name}" if group else name
    return next(filter(None, (name_of(case) for name_of in namers)), usual)
