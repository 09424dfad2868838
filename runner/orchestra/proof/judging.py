"""From the results of the checks to a verdict. Nothing here runs anything."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from orchestra.core.proof import Check, Crossing, Flag, Tests
from orchestra.proof.commands import names_test_runner
from orchestra.proof.comparison import Comparison
from orchestra.proof.paths import is_source
from orchestra.proof.results import CheckRun
from orchestra.proof.wording import check_feedback, listed

_NO_TEST_PASSED = "no test passed, so it proves nothing"
_SOME_PASSED = re.compile(r"\b[1-9]\d* passed\b|^Ran [1-9]\d* tests?\b|^ok  \t\S+\t\S+$", re.M)


@dataclass(frozen=True)
class Judgement:
    checks: tuple[Check, ...]
    flags: tuple[Flag, ...]
    failures: tuple[str, ...]
    """Feedback for each check that stands in the way."""


def judge(comparisons: Sequence[Comparison], known_failures: Sequence[str]) -> Judgement:
    something_fixed = any(each.fixed for each in comparisons)
    some_test_passes = any(each.head.passing for each in comparisons)
    checks, failures = [], []
    flags = [flag for each in comparisons for flag in _flags(each)]
    for each in comparisons:
        empty = _is_empty(each) and not (
            some_test_passes and each.base.exit_code == 0 and not each.base.tests
        )
        excused = set() if empty else _excused(each, known_failures, something_fixed)
        reason = _reason(each.head, excused, empty)
        checks.append(_row(each, excused, empty))
        if reason:
            failures.append(check_feedback(checks[-1], reason, each.head.log))
        if reason == _NO_TEST_PASSED:
            flags.append(Flag("tests_prove_nothing", f"No test passed in `{each.head.command}`."))
    vacuous = set().union(*(each.vacuous for each in comparisons))
    source_changed = any(is_source(path) for each in comparisons for path in each.changed)
    if vacuous and source_changed and not something_fixed and not any(each.corrected for each in comparisons):
        detail = f"The added tests pass without the change too: {listed(vacuous)}."
        flags.append(Flag("tests_prove_nothing", detail))
    return Judgement(tuple(checks), tuple(dict.fromkeys(flags)), tuple(failures))


def _is_empty(comparison: Comparison) -> bool:
    head = comparison.head
    if head.tests or head.reported or comparison.base.tests:
        return not head.passing
    # Options such as `cargo test --quiet` leave only a summary to go by.
    return names_test_runner(head.command) and not _SOME_PASSED.search(head.log)


def _excused(comparison: Comparison, known_failures: Sequence[str], something_fixed: bool) -> set[str]:
    if comparison.head.problem or comparison.head.exit_code is None:
        return set()
    return {name for name in comparison.failing_on_both if something_fixed or is_known(name, known_failures)}


def is_known(name: str, known_failures: Sequence[str]) -> bool:
    """An entry is any run of whole parts of the name, however they are joined, and may hold `*`."""
    patterns = (_dotted(entry).replace("[", "[[]") for entry in known_failures)
    spellings = {_dotted(name), _dotted(name.partition("[")[0])}
    return any(fnmatchcase(each, f"*{pattern}*") for pattern in patterns for each in spellings)


def _dotted(name: str) -> str:
    return "." + re.sub(r"\.py\b(?:::)?|::|/| [>\u203a] ", ".", name.strip()).strip(".") + "."


def _reason(head: CheckRun, excused: set[str], empty: bool) -> str:
    """Why the check stands in the way, or nothing."""
    if head.exit_code is None:
        return head.problem
    if head.failing - excused:
        return f"tests fail, and {head.problem}" if head.problem else "tests fail"
    if head.exit_code != 0 and not excused:
        return f"it exited with {head.exit_code}"
    if empty and head.reported and not head.tests and head.problem:
        return head.problem
    return _NO_TEST_PASSED if empty else ""


def _row(comparison: Comparison, excused: set[str], empty: bool) -> Check:
    base, head = comparison.base, comparison.head
    return Check(
        head.command,
        base=base.verdict if base.ran else None,
        head="failed" if empty else head.verdict,
        base_counts=base.counts,
        head_counts=head.counts,
        fixed=Tests.of(comparison.fixed),
        broken=Tests.of(head.failing - comparison.failing_on_both),
        still_failing=Tests.of(comparison.failing_on_both - excused),
        excused=Tests.of(excused),
        corrected=Tests.of(comparison.corrected),
        new_tests_on_base=_crossing(comparison.new_on_base),
        old_tests_on_head=_crossing(comparison.old_on_head),
    )


def _crossing(run: CheckRun | None) -> Crossing | None:
    return Crossing(run.verdict, run.counts) if run else None


def _flags(comparison: Comparison) -> Iterator[Flag]:
    weakened = {
        "These tests were changed to pass, and fail as they were written": comparison.bent,
        "These tests are now skipped or expected to fail": comparison.skipped,
        "These tests no longer run": comparison.removed,
    }
    for finding, names in weakened.items():
        if names:
            yield Flag("tests_weakened", f"{finding}: {listed(names)}.")
    if comparison.bent_as_a_whole:
        yield Flag("tests_weakened", f"`{comparison.head.command}` passes only because its tests changed.")
    if flaky := comparison.head.flaky:
        yield Flag("flaky", f"Passed in one run and failed in another: {listed(flaky)}.")
