"""The record that describes a test runner."""

import shlex
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element

from orchestra.proof.results import ReportedTest


@dataclass(frozen=True)
class ReportRequest:
    """What one run of a check asks of the test runners."""

    folder: str
    """A folder outside the clone that holds the hooks. Every file in its `reports/` is read afterwards."""
    only: Collection[str] = ()
    """The tests to run; empty for all. A runner that cannot select tests runs them all."""
    ignored: Sequence[str] = ()
    """Test files that need not run, as absolute paths."""
    has_selection: bool = False
    """Whether the folder has the `selection_hooks`, and a `selection.json` for them."""


@dataclass(frozen=True)
class TestRunner:
    """How to recognise a test runner, make it report each test, and read what it reports.

    Only `language` and `command` are required: JUnit XML that a check writes in the clone is found and read
    anyway. A script can hide any runner, so `setup`, `hooks` and the log patterns apply to every check, and
    must do nothing where the runner is absent. Patterns are regular expressions.
    """

    __test__ = False  # pytest would collect the class for its name.

    language: str
    """The language that it tests, as `evidence/languages.py` names it."""
    command: str
    """The pattern of its command, without a folder or a launcher such as `npx` or `bundle exec`."""
    settings_files: str = ""
    """The pattern of the names of its settings files. A change to one is also checked without that change."""

    # Switching reports on.
    options: str = ""
    """Shell text to put after `command`. `{report}` stands for a new report's path, without a suffix."""
    no_options_with: str = ""
    """The pattern of a call that `options` would conflict with, such as one that names its own report."""
    replace_options: Mapping[str, str] = field(default_factory=dict)
    """Patterns to replace among its arguments: those that stop at the first failure, or hide tests' names."""
    setup: Callable[[ReportRequest], str] | None = None
    """Returns shell commands to run first. Unlike `options`, variables reach a runner inside a script."""
    hooks: Mapping[str, str] = field(default_factory=dict)
    """Files to copy to the request's folder: each one's name there, and its name in `proof/hooks/`."""

    # Selecting tests, which is how a failure is confirmed without running the whole suite again.
    select: Callable[[Collection[str]], str] | None = None
    """Returns shell text to put after `command`, so that only the named tests run."""
    selection_hooks: Mapping[str, str] = field(default_factory=dict)
    """Like `hooks`, but copied only together with a `selection.json`."""

    # Reading reports.
    report_readers: Mapping[str, Callable[[bytes, str], Iterable[ReportedTest]]] = field(default_factory=dict)
    """By the end of a report's name, a function of its content and the clone's path. JUnit XML needs none."""
    attachments: str = ""
    """The pattern of the paths of files that it writes beside its reports, and that are none."""
    junit_name: Callable[[Element], str] | None = None
    """Returns a better name than `classname::name` for a `<testcase>`, or "" if it is another runner's."""
    family: str = ""
    """The pattern of a test's name up to its parameters or subtest, where those do not start with `[`."""
    always_reports: bool = False
    """Whether a run without results has run no test. Such a check fails, even if it exits with 0."""

    # Reading the log.
    read_log: Callable[[str, str], Iterable[ReportedTest]] | None = None
    """Returns the results in a log, given the log and the clone's path."""
    problems: Mapping[str, str] = field(default_factory=dict)
    """Patterns which show that failing tests are not the whole reason for the exit code, each with the reason."""
    no_tests: str = ""
    """The pattern of a line which says that it found no tests."""
    some_passed: str = ""
    """The pattern of a summary which says that tests passed, for a run that names none."""


def append_to_variable(name: str, text: str) -> str:
    """Return a shell command that adds `text` to a variable of options, for a runner's `setup`."""
    return f'export {name}="${{{name}:-}} "{shlex.quote(text)}'
