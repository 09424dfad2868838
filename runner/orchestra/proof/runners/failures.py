"""Tells a test that found a fault from one that only uses a name which no longer exists."""

import re

from orchestra.proof.errors import Error
from orchestra.proof.paths import is_source
from orchestra.proof.results import ReportedTest

_OUTDATED = re.compile(
    r"(?:Import|ModuleNotFound|Attribute|Name|Type|Reference)Error\b"
    r"(?!.*(?:NoneType|properties of (?:undefined|null)))"
)
_PYTHON_FRAME = re.compile(r'^(?:(\S+\.py):\d+: |  File "([^"\n]+)", line )', re.M)
_NODE_FRAME = re.compile(r"^ +at (?:[^(\n]*\()?(?:file://)?(/[^:\n]+):\d+", re.M)
_RUBY_OR_PHP_FRAME = re.compile(r"^(\S+\.(?:rb|php)):\d+", re.M)
_ELSEWHERE = re.compile(r"^(?:/|\.\./)|(?:site-packages|node_modules)/")


def failed_test(name: str, message: str, trace: str, root: str) -> ReportedTest:
    """Return the result of a test that failed with this message and stack trace.

    It is `outdated` if the test itself used a missing name. The same error raised by the project's own code
    is a fault there.
    """
    error = Error.of(message, trace, root)
    if not _OUTDATED.match(message):
        return ReportedTest(name, "failed", error)
    others = [*_NODE_FRAME.findall(trace), *_RUBY_OR_PHP_FRAME.findall(trace)]
    innermost = [*map("".join, _PYTHON_FRAME.findall(trace)[-1:]), *others, ""][0]
    path = innermost.removeprefix(f"{root}/").removeprefix("./")
    return ReportedTest(
        name, "failed" if is_source(path) and not _ELSEWHERE.search(path) else "outdated", error
    )
