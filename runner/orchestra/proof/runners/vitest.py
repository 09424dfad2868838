"""Vitest, which uses Jest's hook and writes Jest's report format."""

from dataclasses import replace

from orchestra.proof.results import LOW_COVERAGE, OUTSIDE_TESTS
from orchestra.proof.runners import jest

RUNNER = replace(
    jest.RUNNER,
    command=r"vitest",
    settings_files=r"vitest\.(?:config|setup|workspace)\.\w+|vite\.config\.\w+",
    problems={
        r"Coverage for .{1,40} does not meet": LOW_COVERAGE,
        r"Vitest caught \d+ unhandled": OUTSIDE_TESTS,
    },
)
