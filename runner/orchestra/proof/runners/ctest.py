"""CTest, whose log names each test, also where `make test` starts it."""

import re
from collections.abc import Iterator

from orchestra.proof.errors import Error
from orchestra.proof.results import STOPPED_EARLY, ReportedTest
from orchestra.proof.runners.runner import TestRunner

_TEST = re.compile(r"^ *\d+/\d+ Test +#\d+: (.{1,1000}?) \.+ *([^.\n]{1,200}?) +[\d.]+ sec$", re.M)
_COMPLAINT = re.compile(r"^.*(?:fail|error|assert|expect).*", re.I | re.M)


def _read_log(log: str, root: str) -> Iterator[ReportedTest]:
    if " Test " not in log:
        return
    parts = _TEST.split(log)
    for name, result, after in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        if result == "Passed":
            yield ReportedTest(name, "passed")
        elif result in ("***Skipped", "***Not Run (Disabled)"):
            yield ReportedTest(name, "skipped")
        else:
            # A failed test's output follows its line.
            output = re.split(r"^ +Start +\d+: |^\d+% tests passed", after, maxsplit=1, flags=re.M)[0]
            complaint = _COMPLAINT.search(output)
            message = complaint[0] if complaint else result.replace("***", " ")
            yield ReportedTest(name, "failed", Error.of(message, "", root))


RUNNER = TestRunner(
    language="C",
    command=r"ctest",
    options="--output-on-failure",
    replace_options={r" --stop-on-failure(?= |$)": "", r" --progress(?= |$)": ""},
    read_log=_read_log,
    problems={
        r"^ *(\d+)/(?!\1 )\d+ Test +#.*\n(?:(?! *\d+/\d+ Test +#).*\n)*?\d+% tests passed": STOPPED_EARLY
    },
    no_tests=r"^No tests were found!!!",
)
