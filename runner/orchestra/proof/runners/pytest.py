"""pytest, which writes JUnit XML when `PYTEST_ADDOPTS` asks for it."""

import re
import shlex
from xml.etree.ElementTree import Element

from orchestra.proof.results import LOW_COVERAGE, STOPPED_EARLY
from orchestra.proof.runners.runner import ReportRequest, TestRunner, append_to_variable

_TEST_CLASS = re.compile(r"((?:[^.]+\.)*(?:test_[^.]*|[^.]*_test|tests?))\.([A-Z].*)")
# One variable may hold 128 kB on Linux.
_MAX_IGNORED_CHARACTERS = 60_000


def _setup(request: ReportRequest) -> str:
    # pytest itself expands the variable, which `python_hook.py` sets for each process.
    options = [f"--junitxml={request.folder}/$ORCHESTRA_REPORT.xml", "-o", "junit_family=xunit1"]
    # One old failure must not hide the results of the tests after it.
    options += ["--continue-on-collection-errors", "--maxfail=0"]
    if request.has_selection:
        options += ["-p", "orchestra_selection"]
    if sum(len(path) + 16 for path in request.ignored) <= _MAX_IGNORED_CHARACTERS:
        options += [f"--ignore={path}" for path in request.ignored]
    addopts = append_to_variable("PYTEST_ADDOPTS", shlex.join(options))
    return f"unset PYTEST_CURRENT_TEST; export ORCHESTRA_REPORT=reports/pytest; {addopts}"


def _node_id(case: Element) -> str:
    """Return the id that pytest's own command line takes, or "" for a test that is not in a Python file."""
    group, name, file = case.get("classname", ""), case.get("name", ""), case.get("file", "")
    module = file.removesuffix(".py").replace("/", ".")
    if file.endswith(".py") and not group and name == module:
        return file
    if file.endswith(".py") and f"{group}.".startswith(f"{module}."):
        return "::".join([file, *group.removeprefix(module).split(".")[1:], name])
    # For an inherited test, the file is that of the class which defines it.
    if file.endswith(".py") and (own := _TEST_CLASS.fullmatch(group)):
        return "::".join([f"{own[1].replace('.', '/')}.py", *own[2].split("."), name])
    return ""


RUNNER = TestRunner(
    language="Python",
    command=r"pytest|py\.test",
    settings_files=r"\.?pytest\.(?:ini|toml)",
    replace_options={
        r" (?:-x|--exitfirst|--maxfail[= ]\d+)(?= |$)": "",
        r"( -[qvsl]*)x(?=[qvsl]*(?: |$))": r"\1",
    },
    setup=_setup,
    hooks={"sitecustomize.py": "python_hook.py"},
    selection_hooks={"orchestra_selection.py": "pytest_plugin.py", "orchestra_lacks.py": "lacks.py"},
    junit_name=_node_id,
    always_reports=True,
    problems={
        r"^!+ (?:stopping after|Interrupted|_pytest|xdist|Keyboard)|^INTERNALERROR>": STOPPED_EARLY,
        r"Required test coverage .{1,20} not reached": LOW_COVERAGE,
    },
    some_passed=r"\b[1-9]\d* passed\b",
)
