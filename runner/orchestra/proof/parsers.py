"""Test runners' reports and logs, as outcomes by test name. Every input comes from the sandbox."""

import json
import re
from collections.abc import Iterator
from itertools import pairwise
from xml.etree.ElementTree import Element

from orchestra.proof.errors import Error
from orchestra.proof.paths import is_source
from orchestra.proof.results import Outcome, ReportedTest

Results = Iterator[ReportedTest]

_OUTDATED = re.compile(
    r"(?:Import|ModuleNotFound|Attribute|Name|Type|Reference)Error\b"
    r"(?!.*(?:NoneType|properties of (?:undefined|null)))"
)
_PYTHON_FRAME = re.compile(r'^(?:(\S+\.py):\d+: |  File "([^"\n]+)", line )', re.M)
_NODE_FRAME = re.compile(r"^ +at (?:[^(\n]*\()?(?:file://)?(/[^:\n]+):\d+", re.M)
_ELSEWHERE = re.compile(r"^(?:/|\.\./)|(?:site-packages|node_modules)/")
_TEST_CLASS = re.compile(r"((?:[^.]+\.)*(?:test_[^.]*|[^.]*_test|tests?))\.([A-Z].*)")
_JUNIT_FAILED = {"fail", "failed", "failure", "error", "errored", "timeout", "interrupted", "cancelled"}
_JUNIT_NOT_RUN = {
    *("notrun", "disabled", "suppressed", "filtered", "skip", "skipped", "ignored"),
    *("pending", "untested", "undefined", "inconclusive"),
}
# CTest reports these as skipped, and counts them as failures.
_CTEST_CANNOT_START = {"Unable to find executable", "Required Files Missing", "Fixture dependency failed"}
_GO_TEST = re.compile(r"--- (PASS|FAIL|SKIP): (\S+) \([\d.]+s\)$")
_GO_TURN = re.compile(r"=== (?:RUN|CONT|NAME) +(\S+)")
_GO_MESSAGE = re.compile(r" +\S+\.go:\d+: (.+)")
_GO_PACKAGE = re.compile(r"(ok  |FAIL|\?   )\t(\S+)[\t ]")
_GO_OUTCOMES: dict[str, Outcome] = {"PASS": "passed", "FAIL": "failed", "SKIP": "skipped"}
_CARGO_TARGET = re.compile(r" +(?:Running (?:unittests )?\S+ \(.*/([^/]+)-[0-9a-f]+\)|Doc-tests (\S+))$")
_CARGO_TEST = re.compile(
    r"test (.+?)(?: - should panic| - compile(?: fail)?)? \.\.\. (?:(ok|FAILED|ignored)\b)?"
)
_CARGO_PANIC = re.compile(r"^thread '([^'\n]+)'(?: \(\d+\))? panicked at [^\n]*:\n(.*)", re.M)
_TAP_TEST = re.compile(r"( *)(not )?ok \d+(?: -)? ?(.*)")
_TAP_ERROR = re.compile(r" +(?:error|message): (?:\|-?$)?(.*)")
_SPEC_TEST = re.compile(r"( *)([✔✖﹣⚠▶]) (.*?)( \([\d.]+ms\))?( # .*)?")
_CARGO_OUTCOMES: dict[str, Outcome] = {"ok": "passed", "FAILED": "failed", "ignored": "skipped"}


def read_report(name: str, data: bytes, root: str) -> list[ReportedTest]:
    """Raises ValueError for a file that is not what its name says."""
    try:
        if name.lower().endswith(".xml"):
            return list(_junit(data, root))
        return list(_unittest(data, root) if name.endswith(".jsonl") else _jest(data, root))
    except (SyntaxError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(str(error)) from None


def _failure(name: str, message: str, trace: str, root: str) -> ReportedTest:
    """An error that the project's own code raises is a fault there, and not a name that the test has wrong."""
    error = Error.of(message, trace, root)
    if not _OUTDATED.match(message):
        return ReportedTest(name, "failed", error)
    innermost = [*map("".join, _PYTHON_FRAME.findall(trace)[-1:]), *_NODE_FRAME.findall(trace), ""][0]
    path = innermost.removeprefix(f"{root}/")
    return ReportedTest(
        name, "failed" if is_source(path) and not _ELSEWHERE.search(path) else "outdated", error
    )


def _junit(data: bytes, root: str) -> Results:
    from defusedxml.ElementTree import fromstring

    first_suites: dict[str, str] = {}
    for suite in fromstring(data).iter():
        title = suite.get("name", "").removeprefix(f"{root}/")
        if suite.tag == "testsuite" and (failure := _suite_failure(suite, title, root)):
            yield failure
        for case in suite.findall("testcase"):
            # pytest leaves a nameless entry where it was interrupted.
            if not (name := _junit_name(case)):
                continue
            # An old failure in one suite must not hide a new one of the same name in another.
            if first_suites.setdefault(name, title) != title:
                name = f"{title}::{name}"
            yield _junit_case(case, name, root)


def _junit_failure(element: Element) -> Element | None:
    return next((child for child in element if child.tag in ("failure", "error")), None)


def _suite_failure(suite: Element, title: str, root: str) -> ReportedTest | None:
    """A failure that belongs to no test, as when a file cannot be loaded."""
    if (failure := _junit_failure(suite)) is not None:
        error = Error.of(failure.get("message") or failure.text or "", "", root)
        return ReportedTest(title or "testsuite", "unloadable", error)
    counted = any(suite.get(key, "").strip("0 ") for key in ("failures", "errors"))
    is_empty = suite.find("testcase") is None and suite.find("testsuite") is None
    return ReportedTest(title or "testsuite", "unloadable") if counted and is_empty else None


def _junit_case(case: Element, name: str, root: str) -> ReportedTest:
    if (failure := _junit_failure(case)) is not None:
        message, trace = failure.get("message", ""), failure.text or ""
        if message == "collection failure":
            raised = re.findall(r"^E +(\w+(?:Error|Exception)\b.*)", trace, re.M)
            return ReportedTest(name, "unloadable", Error.of(raised[-1] if raised else trace, trace, root))
        return _failure(name, message or trace, trace, root)
    # GoogleTest, CTest and others may give the outcome only as an attribute.
    said = {case.get(key, "").replace(" ", "").lower() for key in ("status", "result")}
    skip = case.find("skipped")
    reason = "" if skip is None else skip.get("message", "")
    if said & _JUNIT_FAILED or ("notrun" in said and reason in _CTEST_CANNOT_START):
        return ReportedTest(name, "failed", Error.of(reason))
    return ReportedTest(name, "skipped" if skip is not None or said & _JUNIT_NOT_RUN else "passed")


def _junit_name(case: Element) -> str:
    """For pytest, the id that its own command line takes."""
    group, name, file = case.get("classname", ""), case.get("name", ""), case.get("file", "")
    module = file.removesuffix(".py").replace("/", ".")
    if file.endswith(".py") and not group and name == module:
        return file
    if file.endswith(".py") and f"{group}.".startswith(f"{module}."):
        return "::".join([file, *group.removeprefix(module).split(".")[1:], name])
    # For an inherited test, the file is that of the class which defines it.
    if file.endswith(".py") and (own := _TEST_CLASS.fullmatch(group)):
        return "::".join([f"{own[1].replace('.', '/')}.py", *own[2].split("."), name])
    return f"{group}::{name}" if group else name


def _unittest(data: bytes, root: str) -> Results:
    for line in data.splitlines():
        name, outcome, error, frame = json.loads(line)
        if outcome not in ("passed", "skipped", "failed", "unloadable"):
            raise ValueError("unknown outcome")
        if outcome == "failed":
            yield _failure(str(name), error, frame, root)
        else:
            yield ReportedTest(str(name), outcome, Error.of(error, frame, root) if error else None)


def _jest(data: bytes, root: str) -> Results:
    """Vitest writes the same format."""
    for file in json.loads(data)["testResults"]:
        path, cases = file["name"].removeprefix(f"{root}/"), file["assertionResults"]
        if file["status"] == "failed" and all(case["status"] != "failed" for case in cases):
            message = str(file.get("message", "")).replace("● Test suite failed to run", "")
            yield ReportedTest(path, "unloadable", Error.of(message, "", root))
        for case in cases:
            name = "::".join(filter(None, [path, *case["ancestorTitles"], case["title"]]))
            if case["status"] == "failed":
                message = "".join(case.get("failureMessages") or ())
                yield _failure(name, message, message, root)
            else:
                yield ReportedTest(name, "passed" if case["status"] == "passed" else "skipped")


def read_go_log(log: str) -> Results:
    """`go test -v` or `-json`. A package's name comes after its tests."""
    waiting: dict[str, list[ReportedTest]] = {}
    said: dict[tuple[str, str], Error] = {}
    running: dict[str, str] = {}
    started: dict[str, set[str]] = {}
    for stream, line in map(_go_line, log.splitlines()):
        if turn := _GO_TURN.match(line):
            running[stream] = turn[1]
            if line.startswith("=== RUN"):
                started.setdefault(stream, set()).add(turn[1])
        # What a test prints without a line break comes before its result. A logged message may quote one.
        elif (test := _GO_TEST.search(line)) and not _GO_MESSAGE.match(line):
            error = said.pop((stream, test[2]), None)
            result = ReportedTest(test[2], _GO_OUTCOMES[test[1]], error if test[1] == "FAIL" else None)
            waiting.setdefault(stream, []).append(result)
        elif message := _GO_MESSAGE.match(line):
            said.setdefault((stream, running.get(stream, "")), Error.of(message[1]))
        elif package := _GO_PACKAGE.match(line):
            tests = waiting.pop(stream, [])
            unfinished = started.pop(stream, set()) - {each.name for each in tests}
            if package[1] == "FAIL":
                tests += [
                    ReportedTest(name, "failed", Error("The test did not finish."))
                    for name in sorted(unfinished)
                ]
            yield from (each._replace(name=f"{package[2]}::{each.name}") for each in tests)
            if package[1] == "FAIL" and all(each.outcome != "failed" for each in tests):
                yield ReportedTest(package[2], "unloadable")


def _go_line(line: str) -> tuple[str, str]:
    if not line.startswith('{"Time":'):
        return "", line
    try:
        event = json.loads(line)
    except (ValueError, RecursionError):
        return "", line
    return str(event.get("Package", "")), str(event.get("Output", ""))


def read_cargo_log(log: str) -> Results:
    target, panics = None, dict(_CARGO_PANIC.findall(log))
    unfinished, listed = "", list[str]()

    def result(test: str, outcome: Outcome) -> ReportedTest:
        # A documentation test is named after its line, which any edit above it moves.
        name = re.sub(r" ?\(line \d+\)", "", test)
        return ReportedTest(
            f"{target}::{name}", outcome, Error.of(panics.get(name, "")) if outcome == "failed" else None
        )

    for line in log.splitlines():
        if header := _CARGO_TARGET.match(line):
            target, unfinished = header[1] or header[2], ""
        elif not target:
            continue
        elif line.startswith("test result: "):
            # Output that was not captured can garble a test's own line, but not the closing list of failures.
            yield from (result(name, "failed") for name in listed if "FAILED" in line)
        elif test := _CARGO_TEST.match(line):
            unfinished = "" if test[2] else test[1]
            if test[2]:
                yield result(test[1], _CARGO_OUTCOMES[test[2]])
        elif unfinished and line in _CARGO_OUTCOMES:
            yield result(unfinished, _CARGO_OUTCOMES[line])
            unfinished = ""
        elif line == "failures:":
            listed = []
        elif line.startswith("    "):
            listed.append(line.strip())


def read_tap_log(log: str, root: str) -> Results:
    """The Test Anything Protocol, as Node's own runner prints it. A group's line comes after its tests'."""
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
            elif not any("subtestsFailed" in each for each in details):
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


def read_spec_log(log: str, root: str) -> Results:
    """What Node's own runner prints by default from version 23 on. Errors follow the totals."""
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
