"""One check on both sides of a change, compared test by test."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from pathlib import PurePosixPath

from orchestra.proof.commands import only_lints
from orchestra.proof.paths import is_test_file
from orchestra.proof.results import FAILURES, CheckRun

_LIKE_NAMES = 0.5
_TEST_FILE = re.compile(r"((?:[^:]*/)?([^:/]+\.(?:py|[cm]?[jt]sx?)))::")


@dataclass(frozen=True)
class Comparison:
    base: CheckRun
    head: CheckRun
    new_on_base: CheckRun | None = None
    """The change's tests on the old code."""
    old_on_head: CheckRun | None = None
    """The old tests on the new code."""
    changed: frozenset[str] = frozenset()
    """The paths that the change touches."""

    @cached_property
    def successors(self) -> dict[str, str]:
        """Each test of the base that is still there, to its name now, which a move changes."""
        found = {name: name for name in self.base.tests if name in self.head.tests}
        newcomers: dict[str, list[str]] = {}
        for name in sorted(self.head.tests.keys() - found.keys(), reverse=True):
            newcomers.setdefault(_split(name)[1], []).append(name)
        for name in sorted(self.base.tests.keys() - found.keys()):
            if namesakes := newcomers.get(_split(name)[1]):
                found[name] = namesakes.pop()
        return found

    @cached_property
    def added(self) -> set[str]:
        return self.head.tests.keys() - self.successors.values()

    @cached_property
    def gone(self) -> set[str]:
        """Tests that ran on the base, and have no namesake now. A file that loads again is not one."""
        names = self.base.having("passed", *FAILURES) - self.successors.keys()
        loads = {name for name in self.base.having("unloadable") if self._tests_within(name)}
        return names - loads

    def _tests_within(self, group: str) -> set[str]:
        # unittest calls a class that could not start `setUpClass (module.Class)`.
        group = group.rpartition("(")[2].rstrip(")")
        return {name for name in self._passing if name.startswith((f"{group}::", f"{group}."))}

    @cached_property
    def failing_on_both(self) -> set[str]:
        return {self.successors.get(name, "") for name in self.base.failing} & self.head.failing

    @cached_property
    def fixed(self) -> set[str]:
        bent = {self.successors.get(name) for name in self.bent}
        failed = {self.successors.get(name, "") for name in self.base.failing}
        failed.update(*map(self._tests_within, self.base.having("unloadable")))
        if self.base.exit_code and not self.base.tests:
            failed |= self.head.passing
        # As many newcomers as tests that went may be those tests, renamed along with the code that they call.
        if len(self.added) > len(self.gone):
            failed |= {name for name in self._maybe_added if self._needs_new_code(name)}
        return (failed & self.head.passing) - bent

    @cached_property
    def _maybe_added(self) -> set[str]:
        """A case put in the middle of a numbered list takes an old case's name, and the last one looks new."""
        longer = {_family(name) for name in self.added}
        return {name for name in self.head.tests if _family(name) in longer}

    def _needs_new_code(self, name: str) -> bool:
        if not (crossed := self.new_on_base):
            return False
        return crossed.tests[name] in FAILURES if name in crossed.tests else crossed.partly_unloadable

    @cached_property
    def _overruled(self) -> set[str]:
        """Old tests that the new code does not satisfy, and that fail no longer."""
        if not self.old_on_head:
            return set()
        # A test that only names something which has since been renamed has not been contradicted.
        unmet = self.old_on_head.having("failed") | (self.old_on_head.having("outdated") & self.base.failing)
        unmet &= self.base.having("passed", *FAILURES)
        return {name for name in unmet if name in self.gone or self.successors.get(name) in self._passing}

    @cached_property
    def _passing(self) -> set[str]:
        return self.head.passing

    @cached_property
    def corrected(self) -> set[str]:
        """Tests that held the old behaviour in place, and now hold the new one just as firmly."""
        return {
            name
            for name in self._overruled & self.base.passing
            if any(map(self._needs_new_code, self._rewritten_as(name)))
        }

    def _rewritten_as(self, name: str) -> Iterator[str]:
        if name in self.successors:
            yield self.successors[name]
            return
        group, leaf = _split(name)
        for other in self.added & self._passing:
            other_group, other_leaf = _split(other)
            if other_group == group and _likeness(leaf, other_leaf) >= _LIKE_NAMES:
                yield other

    @cached_property
    def bent(self) -> set[str]:
        return (self._overruled - self.corrected) - self.gone

    @property
    def skipped(self) -> set[str]:
        now = self.head.having("skipped")
        return {name for name in self.base.having("passed", *FAILURES) if self.successors.get(name) in now}

    @property
    def removed(self) -> set[str]:
        """Tests that are gone, and not by a rename."""
        if self.head.partly_unloadable or (self.head.problem and self.head.exit_code != 0):
            return set()
        gone = self.gone - self.corrected
        if len(self.gone) > len(self.added - self.head.having("skipped")):
            return gone
        satisfied = self.old_on_head.passing if self.old_on_head else set()
        return (gone & self._overruled) | ((gone & self.base.failing) - satisfied) | self._deselected(gone)

    def _deselected(self, gone: set[str]) -> set[str]:
        """Tests that do not run even where their file is as it was: configuration leaves them out."""
        crossed = self.old_on_head
        missed = gone - crossed.tests.keys() if crossed and not crossed.partly_unloadable else set()
        # A test's parameters may come from the code, and change with it.
        reparametrised = {_family(name) for name in self.added}
        touched = {PurePosixPath(path).name for path in self.changed}
        return {
            name
            for name in gone
            if (file := _TEST_FILE.match(name)) and _family(name) not in reparametrised
            # A doctest's file is code, which the crossing does not put back.
            if file[2] not in touched or (name in missed and is_test_file(file[1]))
        }

    @property
    def bent_as_a_whole(self) -> bool:
        """The same rule as for one test, for a script that gives only an exit code."""
        if self.head.tests or not (self.old_on_head and self.new_on_base) or only_lints(self.head.command):
            return False
        overruled = self.head.verdict == "passed" and bool(self.old_on_head.exit_code)
        return overruled and (self.base.verdict == "failed" or self.new_on_base.verdict == "passed")

    @property
    def vacuous(self) -> set[str]:
        """The added tests, if there are some and the old code satisfies all of the change's tests."""
        if not self.new_on_base or len(self.added) <= len(self.gone):
            return set()
        if self._passing & self.new_on_base.failing:
            return set()
        return self.added if self.added <= self.new_on_base.having("passed", "skipped") else set()


def _family(name: str) -> str:
    """The name without its parameters."""
    return name.partition("[")[0]


def _split(name: str) -> tuple[str, str]:
    """A test's file or class, and its own name."""
    stem, bracket, parameters = name.partition("[")
    group, _, leaf = stem.rpartition("::" if "::" in stem else ".")
    return group, leaf + bracket + parameters


def _likeness(one: str, other: str) -> float:
    one, other = (re.sub(r"^test_?", "", name.lower()) for name in (one, other))
    return SequenceMatcher(None, one, other).ratio()
