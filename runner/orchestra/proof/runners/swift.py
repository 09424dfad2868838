"""`swift test`, whose log names each test of XCTest and of Swift Testing."""

import re
from collections import Counter
from collections.abc import Iterator

from orchestra.proof.errors import Error
from orchestra.proof.results import STOPPED_EARLY, Outcome, ReportedTest
from orchestra.proof.runners.runner import TestRunner

# XCTest writes `Class.test` on Linux, and `-[Module.Class test]` on macOS.
_XCTEST_NAME = r"(?:-\[\w+\.)?(\w+)[. ](\w+)\]?"
_XCTEST = re.compile(rf"Test Case '{_XCTEST_NAME}' (passed|failed|skipped) \(")
_XCTEST_ERROR = re.compile(rf":\d+: error: {_XCTEST_NAME} : (.*)")
_NAME = r'^\S{1,2} +Test (?!run with |case )(".*?"|\S+\))'
_TESTING = re.compile(rf"{_NAME}(?: with \d+ test cases?)? (passed|failed|skipped|was cancelled)\b", re.M)
_TESTING_ERROR = re.compile(rf"{_NAME} recorded an issue.*? at \S+:\d+:\d+: (.*)", re.M)
_OUTCOMES: dict[str, Outcome] = {"passed": "passed", "failed": "failed"}


def _read_log(log: str, root: str) -> Iterator[ReportedTest]:
    results, messages = [], []
    if "Test Suite '" in log:
        results += [(f"{group}::{test}", word) for group, test, word in _XCTEST.findall(log)]
        messages += [(f"{group}::{test}", message) for group, test, message in _XCTEST_ERROR.findall(log)]
    if " Test run started." in log:
        results += _TESTING.findall(log)
        messages += _TESTING_ERROR.findall(log)
    first = dict(reversed(messages))
    # Swift Testing does not say which suite a test is in. Namesakes are numbered, failures first, so that an old
    # failure cannot hide a new one.
    seen: Counter[str] = Counter()
    for name, word in sorted(results, key=lambda result: (result[1] != "failed", result[1] != "passed")):
        seen[name] += 1
        error = Error.of(first.get(name, ""), "", root) if word == "failed" else None
        yield ReportedTest(
            f"{name} [{seen[name]}]" if seen[name] > 1 else name, _OUTCOMES.get(word, "skipped"), error
        )


RUNNER = TestRunner(
    language="Swift",
    command=r"swift test",
    # In parallel, XCTest names only the tests that fail.
    replace_options={r" (?:--parallel|--num-workers[= ]\d+|-q|--quiet)(?= |$)": ""},
    read_log=_read_log,
    problems={r"^error: .*[Ee]xited with (?:unexpected )?signal code|^\*\*\* Program crashed": STOPPED_EARLY},
)
