"""Node's own test runner, whose log names each test in either of its two default formats."""

import re
from collections.abc import Iterator
from itertools import pairwise

from orchestra.proof.errors import Error
from orchestra.proof.results import Outcome, ReportedTest
from orchestra.proof.runners.runner import TestRunner

_TAP_TEST = re.compile(r"( *)(not )?ok \d+(?: -)? ?(.*)")
_TAP_ERROR = re.compile(r" +(?:error|message): (?:\|-?$)?(.*)")
_SPEC_TEST = re.compile(r"( *)([✔✖﹣⚠▶]) (.*?)( \([\d.]+ms\))?( # .*)?")


def _read_tap(log: str, root: str) -> Iterator[ReportedTest]:
    """Yield the results in the Test Anything Protocol, as Node prints it. A group's line follows its tests'."""
    if not re.search(r"^TAP version \d+$", log, re.M) or not re.search(r"^# Subtest: ", log, re.M):
        return
    lines, groups, last_depth = log.replace(f"{root}/", "").splitlines(), [""], 0
    for number, line in enumerate(lines):
        depth = (len(line) - len(line.lstrip(" "))) // 4
        if line.lstrip(" ").startswith("# Subtest: "):
            groups[depth:] = [line.partition(": ")[2]]
        elif test := _TAP_TEST.fullmatch(line):
            title, _, directive = test[3].partition(" # ")
            name = "::".join([*groups[:depth], title])
            is_group, last_depth = last_depth > depth, depth
            details = lines[number + 1 : number + 12]
            if directive.upper().startswith(("SKIP", "TODO")):
                yield ReportedTest(name, "skipped")
            elif not test[2]:
                yield from () if is_group else [ReportedTest(name, "passed")]
            elif not any("subtestsFailed" in detail for detail in details):
                yield _tap_failure(name, details)


def _tap_failure(name: str, details: list[str]) -> ReportedTest:
    messages = (
        found[1] or " ".join(details[number + 1 : number + 4])
        for number, line in enumerate(details)
        if (found := _TAP_ERROR.match(line))
    )
    error = Error.of(next(messages, "").strip("'\" "))
    if any(line.lstrip().startswith("exitCode:") for line in details):
        return ReportedTest(name, "unloadable", error)
    return ReportedTest(name, "outdated" if error.text.endswith("is not a function") else "failed", error)


def _read_spec(log: str, root: str) -> Iterator[ReportedTest]:
    """Yield the results in the format that is the default from Node 23 on. Errors follow the totals."""
    if not re.search(r"^\N{INFORMATION SOURCE} duration_ms [\d.]+$", log, re.M):
        return
    lines = log.replace(f"{root}/", "").splitlines()
    # A test's line is repeated word for word above its error, and its duration tells it from a namesake.
    errors = {line: after.strip() for line, after in pairwise(lines) if line.startswith("✖ ")}
    repeated = {after for line, after in pairwise(lines) if line.startswith("test at ")}
    groups: list[str] = []
    for before, line in pairwise(["", *lines]):
        if before.startswith("test at ") or not (test := _SPEC_TEST.fullmatch(line)):
            continue
        indent, mark, title, duration, directive = test.groups("")
        depth = len(indent) // 2
        if mark == "▶" and not duration:
            groups[depth:] = [title]
        if not (duration or directive):
            continue
        is_group, groups = len(groups) > depth, groups[:depth]
        name, line = "::".join([*groups, title]), line.lstrip()
        if mark in "﹣⚠" or directive:
            yield ReportedTest(name, "skipped")
        elif mark == "✔" and not is_group:
            yield ReportedTest(name, "passed")
        elif mark == "✖" and (line in repeated or not is_group):
            error = Error.of(errors.get(line, "") if line in repeated else "")
            outcome: Outcome = "outdated" if error.text.endswith("is not a function") else "failed"
            yield ReportedTest(name, "unloadable" if error.text == "'test failed'" else outcome, error)


RUNNER = TestRunner(
    language="JavaScript",
    command=r"(?:node|tsx)(?: \S+)* --test",
    read_log=lambda log, root: [*_read_tap(log, root), *_read_spec(log, root)],
)
