"""The table of test runners, and the questions that are asked of all of them at once."""

import re
from collections.abc import Iterable, Iterator

from orchestra.proof.results import STOPPED_EARLY, ReportedTest
from orchestra.proof.runners import (
    bun,
    cargo,
    ctest,
    deno,
    dotnet,
    exunit,
    go,
    jest,
    jvm,
    node,
    others,
    phpunit,
    pytest,
    ruby,
    swift,
    unittest,
    vitest,
)
from orchestra.proof.runners.junit import read_junit
from orchestra.proof.runners.runner import TestRunner

LAUNCHER = (
    r"(?:(?:\w+=\S*|env|exec|time|cross-env|timeout \S+|npx(?: -\S+)*|(?:uv|poetry|pdm|pipenv) run(?: -\S+)*"
    r"|(?:pnpm|yarn|bundle) exec|bunx|c8|nyc) )*(?:\S*/)?(?:(?:python[\d.]*|coverage run)(?: -\S+)*? -m )?"
)
"""The pattern of what may stand before a program's name: `CI=1 uv run python -m `."""


class RunnerTable:
    """A list of test runners, with their patterns compiled."""

    def __init__(self, *runners: TestRunner) -> None:
        self._runners = runners
        self.settings_files = _any_of(runner.settings_files for runner in runners)
        self.no_tests = _any_of(runner.no_tests for runner in runners)
        self.some_passed = _any_of(runner.some_passed for runner in runners)
        self.family = _any_of([*(runner.family for runner in runners), r"[^[]*"])

    def __iter__(self) -> Iterator[TestRunner]:
        return iter(self._runners)

    def match(self, step: str) -> tuple[TestRunner, int] | None:
        """Return the runner that one step of a command starts, and the index where its arguments begin."""
        launcher = rf"\s*{LAUNCHER}(?:(?:pnpm|yarn) )?"
        for runner in self:
            if found := re.match(rf"{launcher}(?:{runner.command})(?=[\s)]|$)", step):
                return runner, found.end()
        return None

    def read_report(self, name: str, data: bytes, root: str) -> list[ReportedTest]:
        """Return the results in a report file. Raises ValueError if it is not what its name says."""
        if any(runner.attachments and re.search(runner.attachments, name) for runner in self):
            return []
        readers = {suffix: read for runner in self for suffix, read in runner.report_readers.items()}
        suffix = max(filter(name.endswith, readers), key=len, default=None)
        namers = [runner.junit_name for runner in self if runner.junit_name]
        try:
            return list(readers[suffix](data, root) if suffix else read_junit(data, root, namers))
        except (SyntaxError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise ValueError(str(error)) from None

    def read_log(self, log: str, root: str) -> list[ReportedTest]:
        """Return the results that any runner printed in a check's log."""
        return [test for runner in self if runner.read_log for test in runner.read_log(log, root)]

    def problem_in(self, log: str) -> str:
        """Return a reason besides failing tests that the log gives for the exit code, or ""."""
        problems = [
            problem
            for runner in self
            for pattern, problem in runner.problems.items()
            if re.search(pattern, log, re.M)
        ]
        return STOPPED_EARLY if STOPPED_EARLY in problems else next(iter(problems), "")


def _any_of(patterns: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(f"(?:{pattern})" for pattern in patterns if pattern), re.M)


# Where two commands match, the first counts.
RUNNERS = RunnerTable(
    pytest.RUNNER,
    unittest.RUNNER,
    jest.RUNNER,
    vitest.RUNNER,
    node.RUNNER,
    go.RUNNER,
    cargo.RUNNER,
    bun.RUNNER,
    deno.RUNNER,
    jvm.MAVEN,
    jvm.GRADLE,
    ruby.RUNNER,
    phpunit.RUNNER,
    dotnet.RUNNER,
    ctest.RUNNER,
    exunit.RUNNER,
    swift.RUNNER,
    *others.RUNNERS,
)
