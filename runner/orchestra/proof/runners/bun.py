"""`bun test`, whose log names each test."""

import re
from collections.abc import Iterator

from orchestra.proof.errors import Error
from orchestra.proof.results import STOPPED_EARLY, Outcome, ReportedTest
from orchestra.proof.runners.runner import TestRunner

_FILE = re.compile(r"(?:::group::)?(\S.*\.[cm]?[jt]sx?):")
# What a test prints without a line break comes before its result.
_TEST = re.compile(r"\((pass|fail|skip|todo)\) (.*?)(?: \[[\d.]+m?s\])?$")
_ERROR = re.compile(r"error: |\w*Error: ")
_REPEATS = re.compile(r"\d+ tests? (?:failed|skipped|todo):")
_OUTCOMES: dict[str, Outcome] = {"pass": "passed", "fail": "failed", "skip": "skipped", "todo": "skipped"}


def _read_log(log: str, root: str) -> Iterator[ReportedTest]:
    if not re.search(r"^bun test v\d", log, re.M):
        return
    file, message, is_outside_tests = "", "", False
    for line in log.splitlines():
        if header := _FILE.fullmatch(line):
            file, message = header[1], ""
        elif _REPEATS.fullmatch(line):
            # A long run ends with a list of these tests, without their files.
            file = ""
        elif not file:
            continue
        elif line == "# Unhandled error between tests":
            message, is_outside_tests = "", True
        elif is_outside_tests and (_ERROR.match(line) or (line.startswith("-----") and message)):
            yield ReportedTest(file, "unloadable", Error.of(line, "", root))
            message, is_outside_tests = "", False
        elif is_outside_tests:
            message = line
        elif test := _TEST.search(line):
            error = Error.of(message, "", root) if test[1] == "fail" else None
            yield ReportedTest(f"{file}::{test[2].replace(' > ', '::')}", _OUTCOMES[test[1]], error)
            message = ""
        elif _ERROR.match(line):
            message = message or line


RUNNER = TestRunner(
    language="JavaScript",
    command=r"bun test",
    settings_files=r"bunfig\.toml",
    replace_options={r" --bail(?:[= ]\d+)?(?= |$)": "", r" --(?:only-failures|dots)(?= |$)": ""},
    read_log=_read_log,
    problems={r"^Bailed out after \d+ failure": STOPPED_EARLY},
)
