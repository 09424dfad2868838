"""unittest and Django's runner, whose results `hooks/python_hook.py` records as JSON lines."""

import json
from collections.abc import Iterator

from orchestra.proof.errors import Error
from orchestra.proof.results import ReportedTest
from orchestra.proof.runners.failures import failed_test
from orchestra.proof.runners.runner import TestRunner


def _read_report(data: bytes, root: str) -> Iterator[ReportedTest]:
    for line in data.splitlines():
        name, outcome, error, frame = json.loads(line)
        if outcome not in ("passed", "skipped", "failed", "unloadable"):
            raise ValueError("unknown outcome")
        if outcome == "failed":
            yield failed_test(str(name), error, frame, root)
        else:
            yield ReportedTest(str(name), outcome, Error.of(error, frame, root) if error else None)


RUNNER = TestRunner(
    language="Python",
    command=r"unittest|django(?:-admin)? test|(?:(?:python[\d.]*|coverage run)(?: -\S+)* )?\S*manage\.py test",
    setup=lambda request: "unset ORCHESTRA_IN_TESTS",
    hooks={"sitecustomize.py": "python_hook.py"},
    selection_hooks={"orchestra_lacks.py": "lacks.py"},
    report_readers={".jsonl": _read_report},
    always_reports=True,
    some_passed=r"^Ran [1-9]\d* tests?\b",
)
