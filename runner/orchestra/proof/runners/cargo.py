"""`cargo test`, whose log names each test."""

import re
from collections.abc import Iterator

from orchestra.proof.errors import Error
from orchestra.proof.results import OUTSIDE_TESTS, STOPPED_EARLY, Outcome, ReportedTest
from orchestra.proof.runners.runner import TestRunner

_TARGET = re.compile(r" +(?:Running (?:unittests )?\S+ \(.*/([^/]+)-[0-9a-f]+\)|Doc-tests (\S+))$")
_TEST = re.compile(r"test (.+?)(?: - should panic| - compile(?: fail)?)? \.\.\. (?:(ok|FAILED|ignored)\b)?")
_PANIC = re.compile(r"^thread '([^'\n]+)'(?: \(\d+\))? panicked at [^\n]*:\n(.*)", re.M)
_OUTCOMES: dict[str, Outcome] = {"ok": "passed", "FAILED": "failed", "ignored": "skipped"}


def _read_log(log: str, root: str) -> Iterator[ReportedTest]:
    target, panics = None, dict(_PANIC.findall(log))
    unfinished, listed = "", list[str]()

    def result(test: str, outcome: Outcome) -> ReportedTest:
        # A documentation test is named after its line, which any edit above it moves.
        name = re.sub(r" ?\(line \d+\)", "", test)
        return ReportedTest(
            f"{target}::{name}", outcome, Error.of(panics.get(name, "")) if outcome == "failed" else None
        )

    for line in log.splitlines():
        if header := _TARGET.match(line):
            target, unfinished = header[1] or header[2], ""
        elif not target:
            continue
        elif line.startswith("test result: "):
            # Output that was not captured can garble a test's own line, but not the closing list of failures.
            yield from (result(name, "failed") for name in listed if "FAILED" in line)
        elif test := _TEST.match(line):
            unfinished = "" if test[2] else test[1]
            if test[2]:
                yield result(test[1], _OUTCOMES[test[2]])
        elif unfinished and line in _OUTCOMES:
            yield result(unfinished, _OUTCOMES[line])
            unfinished = ""
        elif line == "failures:":
            listed = []
        elif line.startswith("    "):
            listed.append(line.strip())


RUNNER = TestRunner(
    language="Rust",
    command=r"cargo test",
    options="--no-fail-fast",
    replace_options={r" (?:-q|--quiet)(?= |$)": ""},
    always_reports=True,
    read_log=_read_log,
    problems={
        # Only with --no-fail-fast, which a script may lack, does Cargo go on and count the failed targets.
        r"error: test failed, to rerun(?![\s\S]*error: \d+ targets? failed)": STOPPED_EARLY,
        r"^error: could not compile": "some code does not compile",
        r"^Caused by:\n +process didn't exit": OUTSIDE_TESTS,
    },
    no_tests=r"^running 0 tests$",
    some_passed=r"\b[1-9]\d* passed\b",
)
