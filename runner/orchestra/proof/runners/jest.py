"""Jest, which writes a JSON report when `hooks/node_hook.cjs` adds the options for one."""

import json
from collections.abc import Iterator

from orchestra.proof.errors import Error
from orchestra.proof.results import LOW_COVERAGE, ReportedTest
from orchestra.proof.runners.failures import failed_test
from orchestra.proof.runners.runner import ReportRequest, TestRunner, append_to_variable


def _setup(request: ReportRequest) -> str:
    return append_to_variable("NODE_OPTIONS", f'--require "{request.folder}/node_hook.cjs"')


def _read_report(data: bytes, root: str) -> Iterator[ReportedTest]:
    for file in json.loads(data)["testResults"]:
        path, cases = file["name"].removeprefix(f"{root}/"), file["assertionResults"]
        if file["status"] == "failed" and all(case["status"] != "failed" for case in cases):
            message = str(file.get("message", "")).replace("● Test suite failed to run", "")
            yield ReportedTest(path, "unloadable", Error.of(message, "", root))
        for case in cases:
            name = "::".join(filter(None, [path, *case["ancestorTitles"], case["title"]]))
            if case["status"] == "failed":
                message = "".join(case.get("failureMessages") or ())
                yield failed_test(name, message, message, root)
            else:
                yield ReportedTest(name, "passed" if case["status"] == "passed" else "skipped")


RUNNER = TestRunner(
    language="JavaScript",
    command=r"jest",
    settings_files=r"jest\.(?:config|setup|workspace)\.\w+",
    setup=_setup,
    hooks={"node_hook.cjs": "node_hook.cjs"},
    report_readers={".json": _read_report},
    always_reports=True,
    problems={r"coverage threshold for": LOW_COVERAGE},
    some_passed=r"\b[1-9]\d* passed\b",
)
