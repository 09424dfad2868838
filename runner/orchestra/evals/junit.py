"""Writes suite results as JUnit XML, which CI services can show."""

import re
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from orchestra.core.text import inert, one_line
from orchestra.evals.results import CaseResult, SuiteResult

_NOT_XML = re.compile("[\ufffe\uffff]")


def junit(results: Sequence[SuiteResult]) -> str:
    """Return the results as a JUnit XML document, with one `testsuite` for each."""
    root = Element("testsuites", _counts([case for result in results for case in result.cases]))
    for result in results:
        suite = SubElement(root, "testsuite", _counts(result.cases), name=_text(result.suite))
        suite.set("time", f"{result.seconds:.3f}")
        repeated = len(result.cases) > len(result.by_case)
        for case in result.cases:
            name = f"{case.name} #{case.attempt}" if repeated else case.name
            element = SubElement(suite, "testcase", classname=_text(result.suite), name=_text(name))
            _fill(element, case)
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _fill(element: Element, case: CaseResult) -> None:
    element.set("time", f"{case.response.seconds:.3f}")
    if case.status == "error":
        SubElement(element, "error", message=_text(case.error or ""))
    elif failed := [assertion for assertion in case.assertions if not assertion.passed]:
        message = one_line("Expected: " + "; ".join(assertion.expected for assertion in failed), 300)
        details = "\n\n".join(
            f"expected: {assertion.expected}\nactual: {assertion.actual}" for assertion in failed
        )
        SubElement(element, "failure", message=_text(message)).text = _text(details)
    SubElement(element, "system-out").text = _text(case.response.text)


def _counts(cases: Sequence[CaseResult]) -> dict[str, str]:
    statuses = [case.status for case in cases]
    counts = {"tests": len(cases), "failures": statuses.count("failed"), "errors": statuses.count("error")}
    return {name: str(number) for name, number in counts.items()}


def _text(text: str) -> str:
    return _NOT_XML.sub("", inert(text))
