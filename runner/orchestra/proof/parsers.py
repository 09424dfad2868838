"""Test runners' reports and logs, as outcomes by test name. Every input comes from the sandbox."""

import json
import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from orchestra.proof.paths import is_source
from orchestra.proof.results import Outcome

Results = Iterator[tuple[str, Outcome]]

_OUTDATED = re.compile(
    r"(?:Import|ModuleNotFound|Attribute|Name|Type|Reference)Error\b"
    r"(?!.*(?:NoneType|properties of (?:undefined|null)))"
)
_PYTHON_FRAME = re.compile(r'^(?:(\S+\.py):\d+: |  File "([^"\n]+)", line )', re.M)
_NODE_FRAME = re.compile(r"^ +at (?:[^(\n]*\()?(?:file://)?(/[^:\n]+):\d+", re.M)
_ELSEWHERE = re.compile(r"^(?:/|\.\./)|(?:site-packages|node_modules)/")
_TEST_CLASS = re.compile(r"((?:[^.]+\.)*(?:test_[^.]*|[^.]*_test|tests?))\.([A-Z].*)")
_GO_TEST = re.compile(r"\s*--- (PASS|FAIL|SKIP): (\S+) \([\d.]+s\)")
_GO_PACKAGE = re.compile(r"(ok  |FAIL|\?   )\t(\S+)[\t ]")
_GO_OUTCOMES: dict[str, Outcome] = {"PASS": "passed", "FAIL": "failed", "SKIP": "skipped"}
_CARGO_TARGET = re.compile(r" +(?:Running (?:unittests )?\S+ \(.*/([^/]+)-[0-9a-f]+\)|Doc-tests (\S+))$")
_CARGO_TEST = re.compile(r"test (.+?)(?: - should panic| - compile(?: fail)?)? \.\.\. (ok|FAILED|ignored)\b")
_CARGO_OUTCOMES: dict[str, Outcome] = {"ok": "passed", "FAILED": "failed", "ignored": "skipped"}


def read_report(name: str, data: bytes, root: str) -> list[tuple[str, Outcome]]:
    """Raises ValueError for a file that is not what its name says."""
    try:
        if name.endswith(".xml"):
            return list(_junit(data, root))
        return list(_unittest(data, root) if name.endswith(".jsonl") else _jest(data, root))
    except (SyntaxError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(str(error)) from None


def _failure(message: str, trace: str, root: str) -> Outcome:
    """An error that the project's own code raises is a fault there, and not a name that the test has wrong."""
    if not _OUTDATED.match(message):
        return "failed"
    innermost = [*map("".join, _PYTHON_FRAME.findall(trace)[-1:]), *_NODE_FRAME.findall(trace), ""][0]
    path = innermost.removeprefix(f"{root}/")
    return "failed" if is_source(path) and not _ELSEWHERE.search(path) else "outdated"


def _junit(data: bytes, root: str) -> Results:
    from defusedxml.ElementTree import fromstring

    for case in fromstring(data).iter("testcase"):
        failure = next((child for child in case if child.tag in ("failure", "error")), None)
        if failure is None:
            yield _junit_name(case), "passed" if case.find("skipped") is None else "skipped"
        elif failure.get("message") == "collection failure":
            yield _junit_name(case), "unloadable"
        else:
            yield _junit_name(case), _failure(failure.get("message", ""), failure.text or "", root)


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
        yield str(name), _failure(error, frame, root) if outcome == "failed" else outcome


def _jest(data: bytes, root: str) -> Results:
    """Vitest writes the same format."""
    for file in json.loads(data)["testResults"]:
        path, cases = file["name"].removeprefix(f"{root}/"), file["assertionResults"]
        if file["status"] == "failed" and all(case["status"] != "failed" for case in cases):
            yield path, "unloadable"
        for case in cases:
            name = "::".join(filter(None, [path, *case["ancestorTitles"], case["title"]]))
            if case["status"] == "failed":
                message = "".join(case.get("failureMessages") or ())
                yield name, _failure(message, message, root)
            else:
                yield name, "passed" if case["status"] == "passed" else "skipped"


def read_go_log(log: str) -> Results:
    """`go test -v` or `-json`. A package's name comes after its tests."""
    waiting: dict[str, list[tuple[str, Outcome]]] = {}
    for stream, line in map(_go_line, log.splitlines()):
        if test := _GO_TEST.match(line):
            waiting.setdefault(stream, []).append((test[2], _GO_OUTCOMES[test[1]]))
        elif package := _GO_PACKAGE.match(line):
            tests = waiting.pop(stream, [])
            yield from ((f"{package[2]}::{name}", outcome) for name, outcome in tests)
            if package[1] == "FAIL" and all(outcome != "failed" for _, outcome in tests):
                yield package[2], "unloadable"


def _go_line(line: str) -> tuple[str, str]:
    if not line.startswith('{"Time":'):
        return "", line
    try:
        event = json.loads(line)
    except (ValueError, RecursionError):
        return "", line
    return str(event.get("Package", "")), str(event.get("Output", ""))


def read_cargo_log(log: str) -> Results:
    target = None
    for line in log.splitlines():
        if header := _CARGO_TARGET.match(line):
            target = header[1] or header[2]
        elif target and (test := _CARGO_TEST.match(line)):
            # A documentation test is named after its line, which any edit above it moves.
            name = re.sub(r" ?\(line \d+\)", "", test[1])
            yield f"{target}::{name}", _CARGO_OUTCOMES[test[2]]
