"""Compares one check on both sides of a change, test by test."""

from bisect import bisect_left
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from orchestra.proof import renames
from orchestra.proof.commands import only_lints
from orchestra.proof.errors import Error
from orchestra.proof.findings import Finding, new_findings
from orchestra.proof.results import FAILURES, CheckRun
from orchestra.proof.sources import Body, family


def _no_source(name: str) -> Body | None:
    return None


@dataclass(frozen=True)
class Comparison:
    """All the runs of one check, and what they show about each test."""

    base: CheckRun
    head: CheckRun
    new_on_base: CheckRun | None = None
    """The change's tests and settings on the old code."""
    old_on_head: CheckRun | None = None
    """The old tests and settings on the new code."""
    old_settings: CheckRun | None = None
    """The old settings on the new code and its tests."""
    alone: CheckRun | None = None
    """Tests that fail on the change, perhaps only because another does, each run in a process of its own."""
    tests_changed: bool = False
    old_body: Callable[[str], Body | None] = _no_source
    new_body: Callable[[str], Body | None] = _no_source
    """A test's source on each side, where its file changed."""
    moved_files: Mapping[str, str] = field(default_factory=dict)
    is_beside_the_goal: Callable[[str, Error], bool] = lambda test, error: False
    """Whether a test's failure without the change says nothing of the goal, as when a library is missing."""

    @cached_property
    def successors(self) -> dict[str, str]:
        """The name that each remaining test of the base has now, by its old name."""
        outdated: set[str] = set()
        if crossed := self.old_on_head:
            outdated = crossed.having("outdated")
            if crossed.partly_unloadable:
                outdated |= self.base.tests.keys() - crossed.tests.keys()
        return renames.successors(self.base.tests, self.head.tests, self.old_body, self.new_body, outdated)

    @cached_property
    def added(self) -> set[str]:
        return self.head.tests.keys() - self.successors.values()

    @cached_property
    def gone(self) -> set[str]:
        """Tests that ran on the base and have no successor. A file that loads again is not one."""
        loads = {name for name in self.base.having("unloadable") if self._running_within(name)}
        return self._ran_on_base - self.successors.keys() - loads

    @cached_property
    def _ran_on_base(self) -> set[str]:
        return self.base.having("passed", *FAILURES)

    def _running_within(self, group: str) -> list[str]:
        # unittest calls a class that could not start `setUpClass (module.Class)`.
        group, names = group.rpartition("(")[2].rstrip(")"), self._running_in_order
        spans = ((f"{group}::", f"{group}:;"), (f"{group}.", f"{group}/"))
        return [
            name for low, high in spans for name in names[bisect_left(names, low) : bisect_left(names, high)]
        ]

    @cached_property
    def _running_in_order(self) -> list[str]:
        return sorted(self.head.having("passed", "failed"))

    @cached_property
    def failing_on_both(self) -> dict[str, str]:
        """The name on the base of each test that fails on both sides, by its name now."""
        pairs = ((self.successors.get(name, ""), name) for name in self.base.failing)
        return {now: before for now, before in pairs if now in self.head.failing}

    def error(self, name: str) -> Error:
        """Return why a test fails on the change, with what it lacked on the base if it fails the same way."""
        now, before = self.head.error(name), self.base.error(self.failing_on_both.get(name, name))
        return now.explained_by(before) if self.fails_as_before(name) else now

    def fails_as_before(self, name: str) -> bool:
        """Return whether a test fails on both sides with the same error."""
        if (old_name := self.failing_on_both.get(name)) is None:
            return False
        now, before = self.head.error(name), self.base.error(old_name)
        if old_name in self.base.varying or (now.lack and (now.lack, now.name) == (before.lack, before.name)):
            return now.kind == before.kind
        return now.signature == before.signature

    @cached_property
    def fixed(self) -> set[str]:
        """Tests that fail without the change and pass with it."""
        telling = {
            name for name in self.base.failing if not self.is_beside_the_goal(name, self.base.error(name))
        }
        failed = {self.successors.get(name, "") for name in telling}
        failed.update(*map(self._running_within, telling & self.base.having("unloadable")))
        if self.base.exit_code and not self.base.tests and not self.base.findings:
            failed |= self.head.passing
        if self.new_on_base:
            renamed = {now for before, now in self.successors.items() if self._only_renames(before, now)}
            failed |= {name for name in self._new_or_edited - renamed if self._shows_something(name)}
        return (failed & self.head.passing) - {self.successors.get(name) for name in self.weakened}

    def _shows_something(self, name: str) -> bool:
        """Return whether a test needs the change. One that asserts nothing and only misses a new name does
        not.
        """
        body, crossed = self.new_body(name), self.new_on_base
        asserts_nothing = body and not body.assertions and crossed and crossed.tests.get(name) != "failed"
        return self._needs_new_code(name) and not asserts_nothing and not self._only_lacks_a_library(name)

    def _only_lacks_a_library(self, name: str) -> bool:
        """Return whether a test fails on the old code, or its file does not load, for a cause beside the goal."""
        if not (crossed := self.new_on_base):
            return False
        failures = [name] if name in crossed.tests else crossed.having("unloadable")
        return bool(failures) and all(self.is_beside_the_goal(name, crossed.error(each)) for each in failures)

    def _only_renames(self, before: str, now: str) -> bool:
        """Return whether a test only follows a renamed function. It then fails on the old code, yet shows
        nothing.
        """
        old, new = self.old_body(before), self.new_body(now)
        if before in self._contradicted:
            return False
        if old and new:
            return old.literals == new.literals and len(old.tokens) == len(new.tokens) and old != new
        return before != now

    @cached_property
    def _new_or_edited(self) -> set[str]:
        """The tests that the change adds or edits.

        A case put in the middle of a numbered list takes an old case's name, so its whole family counts.
        """
        longer = {family(name) for name in self.added}
        edited = {
            now
            for before, now in self.successors.items()
            if before in self._contradicted or self.old_body(before) != self.new_body(now)
        }
        crossed = self.new_on_base.failing if self.new_on_base else set()
        return edited | self.added | {name for name in crossed if family(name) in longer}

    def _needs_new_code(self, name: str) -> bool:
        if not (crossed := self.new_on_base):
            return False
        return name in crossed.failing if name in crossed.tests else crossed.partly_unloadable

    @cached_property
    def _contradicted(self) -> set[str]:
        """Old tests that the new code does not satisfy, and whose new versions pass."""
        if not (crossed := self.old_on_head):
            return set()
        # A test that only names something which has since been renamed has not been contradicted.
        unmet = crossed.having("failed") | (crossed.having("outdated") & self.base.failing)
        if crossed.partly_unloadable:
            unmet |= set(filter(self._lost_values, self.base.failing - crossed.tests.keys()))
        return {name for name in unmet & self._ran_on_base if self.successors.get(name) in self.head.passing}

    def _lost_values(self, name: str) -> bool:
        old, new = self.old_body(name), self.new_body(self.successors.get(name, name))
        return bool(old and new and old.literals - new.literals)

    @cached_property
    def corrected(self) -> set[str]:
        """Tests that required the old behaviour, and now require the new one just as strictly."""
        changed = {family(name) for name in self.added if self._needs_new_code(name)}
        return {
            name
            for name in self._contradicted & self.base.passing
            if self._needs_new_code(self.successors[name])
            or family(self.successors[name]) in changed
            or self._only_adapted(name)
        }

    def _only_adapted(self, name: str) -> bool:
        """Return whether only a test's preparation was edited, to follow a change that other tests show."""
        old, new = self.old_body(name), self.new_body(self.successors[name])
        return bool(old and new and self._shows_change and old != new and new.is_as_strict_as(old))

    @cached_property
    def _shows_change(self) -> bool:
        return bool(self.new_on_base and self.new_on_base.failing - self.head.failing)

    @cached_property
    def weakened(self) -> set[str]:
        """Tests that pass only because they, or their settings, were changed."""
        return self._contradicted - self.corrected

    @property
    def skipped(self) -> set[str]:
        """Tests that ran on the base and are now skipped."""
        now = self.head.having("skipped")
        return {name for name in self._ran_on_base if self.successors.get(name) in now}

    @property
    def emptied(self) -> set[str]:
        """Tests that had assertions and have none, nor a new call that could hold them."""
        bodies = ((name, self.old_body(name), self.new_body(now)) for name, now in self.successors.items())
        return {
            family(name)
            for name, old, new in bodies
            if old and new and old.assertions and not new.assertions and new.calls <= old.calls
        }

    @property
    def removed(self) -> set[str]:
        """Tests that are gone, and not by a move or a rename."""
        head = self.head
        cut_short = head.exit_code != 0 and (not head.tests or (head.problem and head.coverage is None))
        if cut_short or head.having("unloadable") - self.base.tests.keys():
            return set()
        families = set(map(family, head.tests))
        return {name for name in self.gone if not (family(name) in families and self._follows_the_code(name))}

    def _follows_the_code(self, case: str) -> bool:
        """Return whether a test's case is generated from the code, and so is gone from the old test too."""
        crossed = self.old_on_head
        return not crossed or (case not in crossed.tests and not crossed.partly_unloadable)

    @cached_property
    def new_findings(self) -> list[Finding]:
        return new_findings(self.base.findings or (), self.head.findings or (), self.moved_files)

    @property
    def weakened_as_a_whole(self) -> bool:
        """Whether a script that gives only an exit code passes only because its tests were changed."""
        return (
            self.tests_changed
            and not only_lints(self.head.command)
            and self._script_weakened(self.old_on_head)
        )

    @property
    def settings_weakened(self) -> bool:
        """Whether the old settings find a fault in the change that the new ones let through."""
        old, head = self.old_settings, self.head
        if not old or old.exit_code in (0, None):
            return False
        if old.findings:
            return bool(new_findings(head.findings or (), old.findings))
        if not head.tests:
            return self._script_weakened(old)
        hidden = old.failing - head.tests.keys() - self.base.tests.keys() - old.having("unloadable")
        floor = old.problem != head.problem and old.failing <= head.failing
        return bool(hidden) or floor or (head.exit_code == 0 and not old.failing)

    def _script_weakened(self, crossed: CheckRun | None) -> bool:
        if self.head.tests or self.head.verdict != "passed" or not (crossed and crossed.exit_code):
            return False
        corrected = (
            self.base.verdict == "passed" and self.new_on_base and self.new_on_base.verdict == "failed"
        )
        return not corrected
