"""Runs as `sitecustomize` in each Python process of a check, whatever its version of Python 3.

It gives each pytest process a report file of its own, and records what unittest's runner sees, which covers
Django. With a `selection.json` beside it, unittest runs only those tests. A runner that a test itself
starts reports nothing. tox is made to pass all this on to its commands.
"""

# mypy: ignore-errors

import importlib.machinery
import importlib.util
import json
import os
import sys
import time

HERE = os.path.dirname(os.path.abspath(__file__))
NESTED = "PYTEST_CURRENT_TEST" in os.environ or "ORCHESTRA_IN_TESTS" in os.environ
SELECTION = os.path.join(HERE, "selection.json")
REPORT = "{}/{}".format("nested" if NESTED else "reports", os.getpid())


def outcomes(result, started):
    """Yield each test's name, outcome, error and innermost frame from a unittest result."""
    ended = {}
    for test, _ in result.skipped + result.expectedFailures:
        ended[test.id()] = ("skipped", "", "")
    unexpected = [(test, "") for test in result.unexpectedSuccesses]
    for test, trace in result.failures + result.errors + unexpected:
        name = getattr(test, "test_case", test).id()
        unloadable = name not in started or name.startswith("unittest.loader.")
        _, start, last_frame = trace.rpartition('\n  File "')
        lines = last_frame.splitlines()
        error = "\n".join(line for line in lines[bool(start) :] if line[:1].strip())[:1000]
        frame = start[1:] + lines[0] if start else ""
        ended[name] = ("unloadable" if unloadable else "failed", error, frame)
    for name in started.union(ended):
        yield (name.replace("unittest.loader._FailedTest.", ""), *ended.get(name, ("passed", "", "")))


def flattened(suite):
    return [suite] if hasattr(suite, "id") else [test for part in suite for test in flattened(part)]


def in_child(function, *arguments):
    child = os.fork()
    if not child:
        try:
            function(*arguments)
        finally:
            os._exit(0)
    os.waitpid(child, 0)


def run_selection(runner, suite, run_and_report, plain_run):
    from unittest import TestSuite

    with open(SELECTION) as file:
        selection = json.load(file)
    if selection["watch"]:
        importlib.import_module("orchestra_lacks")
    if not selection["names"]:
        return run_and_report(runner, suite)
    names = set(selection["names"])
    tests = [test for test in flattened(suite) if test.id() in names]
    if not selection["apart_seconds"]:
        return run_and_report(runner, TestSuite(tests))
    deadline = time.monotonic() + selection["apart_seconds"]
    for test in tests:
        if time.monotonic() < deadline:
            in_child(run_and_report, runner, TestSuite([test]))
    return plain_run(runner, TestSuite())


def watch_unittest(runner):
    """Patch `unittest.runner` so that it records its results, and runs only the selected tests."""
    plain_run, plain_start = runner.TextTestRunner.run, runner.TextTestResult.startTest

    def start(result, test):
        vars(result).setdefault("_orchestra_started", set()).add(test.id())
        if "orchestra_lacks" in sys.modules:
            sys.modules["orchestra_lacks"].watch(test.id())
        plain_start(result, test)

    def run(self, suite):
        if "PYTEST_CURRENT_TEST" in os.environ or "ORCHESTRA_IN_TESTS" in os.environ:
            return plain_run(self, suite)
        if not os.path.exists(SELECTION):
            return run_and_report(self, suite)
        return run_selection(self, suite, run_and_report, plain_run)

    def run_and_report(self, suite):
        os.environ["ORCHESTRA_IN_TESTS"] = "1"
        try:
            result = plain_run(self, suite)
        finally:
            os.environ.pop("ORCHESTRA_IN_TESTS", None)
        if isinstance(result, runner.TextTestResult):
            name = REPORT + (".stopped.jsonl" if result.shouldStop else ".jsonl")
            with open(os.path.join(HERE, name), "a") as file:
                for row in outcomes(result, getattr(result, "_orchestra_started", set())):
                    file.write(json.dumps(row) + "\n")
        return result

    runner.TextTestRunner.run, runner.TextTestResult.startTest = run, start


def extend_tox(manager):
    """Add a plug-in, since tox hides our variables from its commands and stops at the first that fails."""
    from tox.config.loader.memory import MemoryLoader
    from tox.plugin import impl

    class Reporting:
        @impl
        def tox_add_env_config(self, env_conf):
            # Those with a dot build the package, or tox itself.
            if not env_conf.name.startswith("."):
                env_conf.loaders.insert(0, MemoryLoader(ignore_errors=True))

        @impl
        def tox_before_run_commands(self, tox_env):
            variables = tox_env.environment_variables
            variables.update(
                {name: value for name, value in os.environ.items() if name.startswith("ORCHESTRA_")}
            )
            variables["PYTHONPATH"] = os.pathsep.join(filter(None, [HERE, variables.get("PYTHONPATH")]))
            ours = os.environ.get("PYTEST_ADDOPTS", "")
            if ours not in variables.get("PYTEST_ADDOPTS", ""):
                variables["PYTEST_ADDOPTS"] = variables.get("PYTEST_ADDOPTS", "") + " " + ours

    plain_load = manager.Plugin.load_plugins

    # Loading starts by removing every plug-in.
    def load(plugins, *arguments, **options):
        plain_load(plugins, *arguments, **options)
        plugins.manager.register(Reporting())

    if not NESTED:
        manager.Plugin.load_plugins = load


WATCHERS = {"unittest.runner": watch_unittest, "tox.plugin.manager": extend_tox}


class WhenImported:
    """An import hook that calls a function with each watched module, once that has been imported.

    Importing unittest up front would slow every process, and spoil tests of what gets imported.
    """

    def __init__(self, watchers, skip=lambda name: False):
        self.watchers, self.skip = watchers, skip

    def find_spec(self, name, path=None, target=None):
        if name not in self.watchers or self.skip(name):
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        if spec and spec.loader:
            execute = spec.loader.exec_module
            spec.loader.exec_module = lambda module: (execute(module), self.watchers[name](module))
        return spec


def run_hidden_sitecustomize():
    """Run the project's or the system's own `sitecustomize`, which this file hides."""
    elsewhere = [folder for folder in sys.path if os.path.abspath(folder) != HERE]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", elsewhere)
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


def start_tracing(path):
    spec = importlib.util.spec_from_file_location("orchestra_trace", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.install(WhenImported)


if __name__ == "sitecustomize":
    os.environ["ORCHESTRA_REPORT"] = REPORT
    sys.meta_path.insert(0, WhenImported(WATCHERS))
    if "ORCHESTRA_TRACE" in os.environ:
        start_tracing(os.environ["ORCHESTRA_TRACE"])
    run_hidden_sitecustomize()
