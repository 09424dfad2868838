"""Runs as `sitecustomize` in each Python process of a check, whatever its version of Python 3.

It gives each pytest process a report file of its own, and records what unittest's runner sees, which covers
Django. A runner that a test itself starts reports nothing.
"""

# mypy: ignore-errors

import importlib.machinery
import importlib.util
import json
import os
import sys

HERE = os.path.dirname(os.path.abspath(__file__))
NESTED = "PYTEST_CURRENT_TEST" in os.environ or "ORCHESTRA_IN_TESTS" in os.environ
REPORT = "{}/{}".format("nested" if NESTED else "reports", os.getpid())


def outcomes(result, started):
    ended = {}
    for test, _ in result.skipped + result.expectedFailures:
        ended[test.id()] = ("skipped", "", "")
    unexpected = [(test, "") for test in result.unexpectedSuccesses]
    for test, trace in result.failures + result.errors + unexpected:
        name = getattr(test, "test_case", test).id()
        unloadable = name not in started or name.startswith("unittest.loader.")
        error = ([""] + [line for line in trace.splitlines() if line[:1].isalpha()])[-1][:200]
        frame = ([""] + [line for line in trace.splitlines() if line.startswith('  File "')])[-1]
        ended[name] = ("unloadable" if unloadable else "failed", error, frame)
    for name in started.union(ended):
        yield (name.replace("unittest.loader._FailedTest.", ""), *ended.get(name, ("passed", "", "")))


def watch(runner):
    plain_run, plain_start = runner.TextTestRunner.run, runner.TextTestResult.startTest

    def start(result, test):
        vars(result).setdefault("_orchestra_started", set()).add(test.id())
        plain_start(result, test)

    def run(self, test):
        if "PYTEST_CURRENT_TEST" in os.environ or "ORCHESTRA_IN_TESTS" in os.environ:
            return plain_run(self, test)
        os.environ["ORCHESTRA_IN_TESTS"] = "1"
        try:
            result = plain_run(self, test)
        finally:
            os.environ.pop("ORCHESTRA_IN_TESTS", None)
        if isinstance(result, runner.TextTestResult):
            name = REPORT + (".stopped.jsonl" if result.shouldStop else ".jsonl")
            with open(os.path.join(HERE, name), "a") as file:
                for row in outcomes(result, getattr(result, "_orchestra_started", set())):
                    file.write(json.dumps(row) + "\n")
        return result

    runner.TextTestRunner.run, runner.TextTestResult.startTest = run, start


class WhenImported:
    """Importing unittest up front would slow every process, and spoil tests of what gets imported."""

    def find_spec(self, name, path=None, target=None):
        spec = importlib.machinery.PathFinder.find_spec(name, path) if name == "unittest.runner" else None
        if spec and spec.loader:
            execute = spec.loader.exec_module
            spec.loader.exec_module = lambda module: (execute(module), watch(module))
        return spec


def run_the_one_that_we_hide():
    elsewhere = [folder for folder in sys.path if os.path.abspath(folder) != HERE]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", elsewhere)
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


if __name__ == "sitecustomize":
    os.environ["ORCHESTRA_REPORT"] = REPORT
    sys.meta_path.insert(0, WhenImported())
    run_the_one_that_we_hide()
