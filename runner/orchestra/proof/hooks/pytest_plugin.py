"""A pytest plug-in that runs only the tests named in `selection.json`, each in its own process if asked."""

# mypy: ignore-errors

import json
import os
import time

import orchestra_lacks
import pytest
from _pytest.runner import runtestprotocol

with open(os.path.join(os.path.dirname(os.path.abspath(__file__)), "selection.json")) as file:
    SELECTION = json.load(file)
NAMES = set(SELECTION["names"])
FILES = {name.partition("::")[0] for name in NAMES}
# A pytest that a test starts has tests of its own.
ACTIVE = "PYTEST_CURRENT_TEST" not in os.environ
STARTED = time.monotonic()


def ignored(path, config):
    path = str(path)
    if not (ACTIVE and NAMES) or not path.endswith(".py") or path.endswith("__init__.py"):
        return None
    return os.path.relpath(path, str(config.rootdir)) not in FILES or None


if int(pytest.__version__.split(".")[0]) >= 7:

    def pytest_ignore_collect(collection_path, config):
        return ignored(collection_path, config)
else:

    def pytest_ignore_collect(path, config):
        return ignored(path, config)


def pytest_collection_modifyitems(items):
    if ACTIVE and NAMES:
        items[:] = [item for item in items if NAMES & {item.nodeid, item.nodeid.partition("[")[0]}]


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item):
    if ACTIVE and SELECTION["watch"]:
        orchestra_lacks.watch(item.nodeid)
    if not (ACTIVE and SELECTION["apart_seconds"]):
        return None
    if time.monotonic() - STARTED < SELECTION["apart_seconds"]:
        for data in run_in_child(item):
            report = item.config.hook.pytest_report_from_serializable(config=item.config, data=data)
            item.ihook.pytest_runtest_logreport(report=report)
    return True


def run_in_child(item):
    """Run a test in a forked process, and return its reports; none if the process died."""
    path = os.path.join(os.path.dirname(os.path.abspath(__file__)), f"apart-{os.getpid()}.json")
    child = os.fork()
    if not child:
        try:
            serialize = item.config.hook.pytest_report_to_serializable
            reports = runtestprotocol(item, log=False, nextitem=None)
            text = json.dumps(
                [serialize(config=item.config, report=report) for report in reports], default=repr
            )
            with open(path, "w") as file:
                file.write(text)
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    if not os.path.exists(path):
        return []
    with open(path) as file:
        reports = json.load(file)
    os.remove(path)
    for report in reports:
        # JSON has no tuples, and pytest insists on one for a skip.
        if isinstance(report["longrepr"], list):
            report["longrepr"] = tuple(report["longrepr"])
    return reports
