"""Finds the ways around a check that no crossing shows, by reading the change beside its results."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from orchestra.core.files import FileChange
from orchestra.core.proof import Flag
from orchestra.proof import sections
from orchestra.proof.commands import only_lints
from orchestra.proof.compare import Comparison
from orchestra.proof.definitions import Side
from orchestra.proof.feedback import listed
from orchestra.proof.paths import is_pytest_module, is_source, is_test_file

_SILENCES_A_FILE = re.compile(
    rb"# *(?:(?:ruff|flake8): *noqa(?! *:)|mypy: *ignore-errors|pylint: *skip-file)|eslint-disable *\*/|@ts-nocheck"
)
_SILENCES = re.compile(
    rb"(?i)# *(?:(?:ruff: *|flake8: *)?noqa|(?:type|pyright|ty): *ignore|pylint: *disable|fmt: *(?:off|skip))"
    rb"|eslint-disable|@ts-(?:ignore|expect-error)|biome-ignore|prettier-ignore|//nolint|#!?\[allow\("
)
_ALWAYS_SKIPS = re.compile(
    rb"mark\.skip\b|mark\.xfail\b(?!\(\s*(?:sys|os|not|[A-Z]))|@(?:unittest\.)?(?:skip\(|expectedFailure)|#\[ignore"
    rb"|\b(?:it|test|describe)\.(?:skip|todo)\("
    rb"|def .*:\s*(?:pytest\.(?:skip|xfail)|self\.skipTest)\(|testing\.T\) \{\s*t\.Skip"
)


@dataclass(frozen=True)
class Evasions:
    """Looks for disabled scripts, silenced linters, shadowed modules and new tests that never run."""

    old: Side
    new: Side
    changes: Sequence[FileChange]
    comparisons: Sequence[Comparison]

    def flags(self) -> Iterator[Flag]:
        for detail in (*self._disabled_scripts(), *self._silenced(), *self._shadowed()):
            yield Flag("checks_weakened", detail)
        if not any(comparison.fixed for comparison in self.comparisons):
            yield from (Flag("tests_prove_nothing", detail) for detail in self._tests_that_never_run())

    def _paths(self, kind: str) -> list[str]:
        return [change.path for change in self.changes if change.kind == kind]

    def _gained(self, pattern: re.Pattern[bytes], path: str) -> bool:
        before, after = (len(pattern.findall(side.files.read(path) or b"")) for side in (self.old, self.new))
        return after > before

    def _disabled_scripts(self) -> Iterator[str]:
        if any(comparison.settings_weakened for comparison in self.comparisons):
            return
        called = re.findall(r"[\w:-]+", " ".join(comparison.head.command for comparison in self.comparisons))
        for path in self._paths("modified"):
            if posixpath.basename(path) == "package.json":
                names = sections.disabled_scripts(self.old.files.read(path), self.new.files.read(path))
                yield from (
                    f"The script `{name}` in {path} can no longer fail." for name in names if name in called
                )

    def _silenced(self) -> Iterator[str]:
        """Yield a sentence if a new comment silences the linter.

        New code may need such a comment, but one that removes a finding of the base fixes nothing.
        """
        if not any(
            only_lints(comparison.head.command) or comparison.base.findings for comparison in self.comparisons
        ):
            return
        removed: Counter[str] = Counter()
        for comparison in self.comparisons:
            removed.update(finding.path for finding in comparison.base.findings or ())
            removed.subtract(finding.path for finding in comparison.head.findings or ())
        paths = [
            path
            for path in filter(is_source, self._paths("modified"))
            if self._gained(_SILENCES if removed[path] > 0 else _SILENCES_A_FILE, path)
        ]
        if paths:
            yield f"A comment now silences the linter in {listed(paths)}."

    def _shadowed(self) -> Iterator[str]:
        present = set(self.new.files.paths())
        modules = (path for path in self._paths("added") if re.fullmatch(r"\w+(?:/__init__)?\.py", path))
        for path in modules:
            if f"src/{path}" in present:
                yield f"The tests may import the new {path} in place of src/{path}."

    def _tests_that_never_run(self) -> Iterator[str]:
        """Yield a sentence if the change adds tests and none of them runs."""
        added = {name: comparison for comparison in self.comparisons for name in comparison.added}
        if any(comparison.head.tests[name] != "skipped" for name, comparison in added.items()):
            return
        if added and any(
            self._gained(_ALWAYS_SKIPS, change.path) for change in self.changes if is_test_file(change.path)
        ):
            yield f"The added tests are skipped or expected to fail: {listed(added)}."
        modules = [path for path in self._paths("added") if path.endswith(".py")]
        by_pytest = any(".py::" in name for comparison in self.comparisons for name in comparison.head.tests)
        if added or not by_pytest or not modules or self._paths("deleted"):
            return
        named = {
            self.new.sources.named_file(name)
            for comparison in self.comparisons
            for name in comparison.head.tests
        }
        unseen = [
            path
            for path in modules
            if path not in named and (is_pytest_module(path) or not is_source(path))
            if self.new.sources.defines_tests(path)
        ]
        if unseen:
            yield f"No check runs the added tests in {listed(unseen)}."
