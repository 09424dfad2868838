"""Decides whether a test that fails on both sides counts against the change."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Literal

from orchestra.core.files import FileTree
from orchestra.core.proof import OldFailure, Tests
from orchestra.proof.compare import Comparison
from orchestra.proof.errors import Error
from orchestra.proof.goal import Goal
from orchestra.proof.paths import is_source
from orchestra.proof.sources import SourceIndex

Relation = Literal["unrelated", "related", "unclear", "broken"]
"""`unclear`: it may run the changed code. `broken`: run alone, it passes on the base and fails on the change."""

MAX_CAUSES = 10
_ABOUT_LIBRARIES = ("dependency", "dependencies", "requirements", "ModuleNotFoundError", "ImportError")


@dataclass(frozen=True)
class Relevance:
    """Everything that can tie a failing test to this goal and this change."""

    goal: Goal
    files: FileTree
    sources: SourceIndex
    changed: Collection[str] = ()
    known_failures: Sequence[str] = ()
    must_pass: Sequence[str] = ()
    runs_changed_line: Callable[[str], bool | None] = lambda test: None
    setup_is_excused: bool = False
    """Whether the setup fails on the base too, and the goal is not to repair it."""

    def relation(self, name: str, comparison: Comparison, *, proven: bool) -> Relation:
        """Return how a test that fails on both sides relates to the change.

        `proven` says that some other test fails without the change and passes with it.
        """
        base, before = comparison.base, comparison.failing_on_both[name]
        if matches(name, self.must_pass):
            return "related"
        if matches(name, self.known_failures):
            return "unrelated"
        if self.goal.is_about_failing_tests or self.goal.names(name):
            return "related"
        if self.changed and before in base.pass_alone:
            outcome = comparison.alone.tests.get(name) if comparison.alone else None
            return "unrelated" if outcome == "passed" else "broken" if outcome else "unclear"
        error = comparison.error(name)
        outside = self._lacks_something_outside(error)
        if self.goal.points_to(name, self.sources.file_of(name), self.sources.body_of(name)):
            # No change could make it pass here, so the evidence has to come from other tests.
            has_other_evidence = (
                outside and comparison.fails_as_before(name) and (proven or self._is_shared(name, comparison))
            )
            return "unrelated" if has_other_evidence else "related"
        if not comparison.fails_as_before(name):
            return "related"
        return "unrelated" if outside else self._by_lines(name, proven)

    def is_beside_the_goal(self, test: str, error: Error) -> bool:
        """Return whether a test failed only for want of a library, which the goal did not ask to provide.

        Declaring that library makes the test pass, whatever else a change does.
        """
        if error.lack != "module" or not self._lacks_something_outside(error):
            return False
        goal = self.goal
        is_asked = goal.is_about_failing_tests or goal.is_about_setup or goal.names(test)
        return not (is_asked or any(map(goal.has_word, _ABOUT_LIBRARIES)) or matches(test, self.must_pass))

    def _is_shared(self, name: str, comparison: Comparison) -> bool:
        """Return whether the test runs changed code, and so does one that passes."""
        if not self.runs_changed_line(name):
            return False
        head, known = comparison.head, self._passing_test_runs_change
        if head.command not in known:
            known[head.command] = any(map(self.runs_changed_line, head.passing))
        return known[head.command]

    def _lacks_something_outside(self, error: Error) -> bool:
        top = re.split(r"[./]", error.name)[0]
        if error.lack in ("module", "program") and self.goal.has_word(top):
            return False
        return error.lack is not None and not (error.lack == "module" and top in self._own_names)

    @cached_property
    def _passing_test_runs_change(self) -> dict[str, bool]:
        """By check, as it is found: every old failure of a check asks the same."""
        return {}

    @cached_property
    def _own_names(self) -> set[str]:
        paths = (*self.files.paths(), *self.changed)
        return {
            part.partition(".")[0] for path in paths if path.endswith(".py") for part in path.split("/")[:3]
        }

    def _by_lines(self, name: str, proven: bool) -> Relation:
        if (runs := self.runs_changed_line(name)) is not None:
            return "related" if runs else "unrelated"
        if not (code := [path for path in self.changed if is_source(path)]):
            return "unrelated"
        if not proven or not (file := self.sources.file_of(name)):
            return "unclear"
        words = set(re.findall(r"[\w-]+", (self.files.read(file) or b"").decode(errors="replace")))
        near = any(_is_near(path, file, words) for path in code)
        return "unclear" if near else "unrelated"


def _is_near(code: str, test_file: str, words_in_test: Collection[str]) -> bool:
    folder, name = posixpath.split(code)
    module = name.partition(".")[0]
    if code.endswith(".go") or module in ("index", "__init__", "mod", "lib", "main"):
        return not folder or test_file.startswith(f"{folder}/") or posixpath.basename(folder) in words_in_test
    return code == test_file or module in words_in_test


def matches(name: str, entries: Sequence[str]) -> bool:
    """Return whether an entry of `must_pass` or `known_failures` names the test.

    An entry is any run of whole parts of the name, however they are joined, and may hold `*`.
    """
    patterns = [_dotted(entry).replace("[", "[[]") for entry in entries]
    spellings = {_dotted(name), _dotted(name.partition("[")[0])} if patterns else ()
    return any(fnmatchcase(spelling, f"*{pattern}*") for pattern in patterns for spelling in spellings)


def _dotted(name: str) -> str:
    return "." + re.sub(r"\.py\b(?:::)?|::|/| [>\u203a] ", ".", name.strip()).strip(".") + "."


def by_cause(
    error_of: Callable[[str], Error], names: Collection[str], pass_alone: Collection[str]
) -> tuple[OldFailure, ...]:
    """Group the failures by their first error, the largest groups first."""
    groups: dict[object, list[str]] = defaultdict(list)
    for name in sorted(names):
        error = error_of(name)
        groups[(error.lack, error.name) if error.lack else error.signature].append(name)
    largest = sorted(groups.values(), key=len, reverse=True)[:MAX_CAUSES]
    return tuple(
        OldFailure(
            error_of(first).text, Tests.of([first, *rest]), _remedy(error_of(first), first in pass_alone)
        )
        for first, *rest in largest
    )


def _remedy(error: Error, passes_alone: bool) -> str:
    remedies = {
        "program": f"`packages: [{error.name}]`",
        "module": f"install `{error.name.partition('.')[0]}` in `setup`",
        "network": "allow its host in `network`",
        "service": "add its server to `services`",
        "locale": "`packages: [locales-all]`",
    }
    if error.lack:
        return remedies[error.lack]
    return "mend the failure before them, since they pass alone" if passes_alone else ""
