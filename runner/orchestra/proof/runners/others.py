"""Test runners that are recognised, but are not asked for a report.

Each is judged by its exit code, unless the project has it write JUnit XML. A runner with a file of its own
stands earlier in the table, and so takes the place of its entry here.
"""

from orchestra.proof.runners.runner import TestRunner

RUNNERS = (
    TestRunner("Python", r"doctest"),
    TestRunner("JavaScript", r"mocha", settings_files=r"\.mocharc(?:\.\w+)?"),
    TestRunner("JavaScript", r"ava", settings_files=r"ava\.config\.\w+"),
    TestRunner("JavaScript", r"tap|jasmine"),
    TestRunner("Rust", r"cargo nextest"),
)
