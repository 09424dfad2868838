"""`go test`, whose log names each test once `GOFLAGS` makes it verbose."""

import json
import re
from collections.abc import Iterator

from orchestra.proof.errors import Error
from orchestra.proof.results import STOPPED_EARLY, Outcome, ReportedTest
from orchestra.proof.runners.runner import TestRunner

_TEST = re.compile(r"--- (PASS|FAIL|SKIP): (\S+) \([\d.]+s\)$")
_TURN = re.compile(r"=== (?:RUN|CONT|NAME) +(\S+)")
_MESSAGE = re.compile(r" +\S+\.go:\d+: (.+)")
_PACKAGE = re.compile(r"(ok  |FAIL|\?   )\t(\S+)[\t ]")
_OUTCOMES: dict[str, Outcome] = {"PASS": "passed", "FAIL": "failed", "SKIP": "skipped"}
CURRENT_FLAGS = "${GOFLAGS:-$(GOTOOLCHAIN=local go env GOFLAGS 2>/dev/null)}"
"""Shell text for the flags that Go would use. Setting the variable hides those of `go env -w`."""


def _read_log(log: str, root: str) -> Iterator[ReportedTest]:
    """Yield the results in the output of `go test -v` or `-json`. A package's name comes after its tests."""
    waiting: dict[str, list[ReportedTest]] = {}
    errors: dict[tuple[str, str], Error] = {}
    running: dict[str, str] = {}
    started: dict[str, set[str]] = {}
    for stream, line in map(_package_and_text, log.splitlines()):
        if turn := _TURN.match(line):
            running[stream] = turn[1]
            if line.startswith("=== RUN"):
                started.setdefault(stream, set()).add(turn[1])
        # What a test prints without a line break comes before its result. A logged message may quote one.
        elif (test := _TEST.search(line)) and not _MESSAGE.match(line):
            error = errors.pop((stream, test[2]), None)
            result = ReportedTest(test[2], _OUTCOMES[test[1]], error if test[1] == "FAIL" else None)
            waiting.setdefault(stream, []).append(result)
        elif message := _MESSAGE.match(line):
            errors.setdefault((stream, running.get(stream, "")), Error.of(message[1]))
        elif package := _PACKAGE.match(line):
            tests = waiting.pop(stream, [])
            unfinished = started.pop(stream, set()) - {result.name for result in tests}
            if package[1] == "FAIL":
                tests += [
                    ReportedTest(name, "failed", Error("The test did not finish."))
                    for name in sorted(unfinished)
                ]
            yield from (result._replace(name=f"{package[2]}::{result.name}") for result in tests)
            if package[1] == "FAIL" and all(result.outcome != "failed" for result in tests):
                yield ReportedTest(package[2], "unloadable")


def _package_and_text(line: str) -> tuple[str, str]:
    if not line.startswith('{"Time":'):
        return "", line
    try:
        event = json.loads(line)
    except (ValueError, RecursionError):
        return "", line
    return str(event.get("Package", "")), str(event.get("Output", ""))


RUNNER = TestRunner(
    language="Go",
    command=r"go test",
    replace_options={r" --?failfast(?= |$)": ""},
    setup=lambda request: f'export GOFLAGS="{CURRENT_FLAGS} -test.v=true"',
    family=r"[^[]*?::(?:Test|Example|Fuzz)\w*(?=/)",
    always_reports=True,
    read_log=_read_log,
    problems={r"^panic: ": STOPPED_EARLY},
    no_tests=r"\[no test files\]|\[no tests to run\]",
    some_passed=r"^ok  \t\S+\t\S+$",
)
