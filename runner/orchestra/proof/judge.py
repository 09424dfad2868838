"""Decides which checks stand in the way of a change, without running anything. `verdict` then gives the status."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from orchestra.core.proof import Check, Crossing, Flag, FlagKind, Tests
from orchestra.proof.commands import only_lints, runners_in
from orchestra.proof.compare import Comparison
from orchestra.proof.feedback import check_feedback, listed
from orchestra.proof.old_failures import Relation, Relevance, by_cause, matches
from orchestra.proof.results import CheckRun
from orchestra.proof.runners.table import RUNNERS

_NO_TEST_PASSED = "no test passed, so it proves nothing"


@dataclass(frozen=True)
class Judgement:
    """The verdict on every check, with the flags that their results raise."""

    checks: tuple[Check, ...]
    flags: tuple[Flag, ...]
    failures: tuple[str, ...]
    """Feedback for each check that stands in the way."""


def judge(comparisons: Sequence[Comparison], relevance: Relevance) -> Judgement:
    """Decide for each check whether it stands in the way of the change, and why."""
    proven = any(comparison.fixed for comparison in comparisons)
    some_test_passes = any(comparison.head.passing for comparison in comparisons)
    verdicts = [_CheckVerdict(comparison, relevance, proven, some_test_passes) for comparison in comparisons]
    checks = tuple(verdict.row() for verdict in verdicts)
    failures = [
        check_feedback(check, verdict.reason, verdict.head)
        for check, verdict in zip(checks, verdicts, strict=True)
        if verdict.reason and (relevance.changed or verdict.is_asked_for(check))
    ]
    failures += _unmet(comparisons, relevance.must_pass)
    flags = [flag for verdict in verdicts for flag in verdict.flags()] if relevance.changed else []
    return Judgement(checks, tuple(dict.fromkeys(flags)), tuple(failures))


def _unmet(comparisons: Sequence[Comparison], must_pass: Sequence[str]) -> Iterator[str]:
    """Yield a sentence for each `must_pass` entry that did not run. One that fails is reported with its
    check.
    """
    for entry in must_pass:
        outcomes = {
            outcome
            for comparison in comparisons
            for name, outcome in comparison.head.tests.items()
            if matches(name, [entry])
        }
        if not outcomes:
            yield f"`{entry}` must pass, but the checks ran no such test."
        elif outcomes == {"skipped"}:
            yield f"`{entry}` must pass, but it was skipped."


class _CheckVerdict:
    """The verdict on one check. `reason` says why it stands in the way, and is empty if it does not."""

    def __init__(
        self, comparison: Comparison, relevance: Relevance, proven: bool, some_test_passes: bool
    ) -> None:
        self._comparison, self._goal = comparison, relevance.goal
        self.base, self.head = base, head = comparison.base, comparison.head
        self._empty = self._is_empty() and not (some_test_passes and base.exit_code == 0 and not base.tests)
        self._coverage_no_worse = (
            head.coverage is not None and base.coverage is not None and head.coverage >= base.coverage
        ) and not self._goal.is_about_failing_tests
        self._relations: dict[str, Relation] = {
            name: relevance.relation(name, comparison, proven=proven) for name in comparison.failing_on_both
        }
        if alone := comparison.alone:
            knock_on_failures = comparison.added & head.failing & alone.passing
            self._relations |= {
                name: "unrelated" for name in knock_on_failures if not matches(name, relevance.must_pass)
            }
        accounted_for = head.exit_code is not None and (not head.problem or self._coverage_no_worse)
        self._excused = self._with("unrelated", "unclear") if accounted_for and not self._empty else set()
        # `make check` may have stopped at its linter, before any test ran.
        comparable = only_lints(head.command) or some_test_passes
        self._old_findings = len(head.findings or ()) - len(comparison.new_findings)
        self._findings_excused = comparable and accounted_for and not self._asks_for_findings()
        self._lacks = self._lacking_library(relevance)
        self._never_starts = (
            (relevance.setup_is_excused or self._lacks)
            and not self._goal.is_about_failing_tests
            and all(
                run.exit_code and not (run.findings or run.passing or run.having("failed"))
                for run in (base, head)
            )
        )
        self.reason = "" if self._never_starts else self._reason()

    def _lacking_library(self, relevance: Relevance) -> str:
        """Return a library that is missing on both sides, if every failure is for want of one."""
        comparison, failing = self._comparison, sorted(self.head.failing)
        is_all = all(
            comparison.fails_as_before(name) and relevance.is_beside_the_goal(name, comparison.error(name))
            for name in failing
        )
        return comparison.error(failing[0]).name if failing and is_all else ""

    def _with(self, *relations: Relation) -> set[str]:
        return {name for name, relation in self._relations.items() if relation in relations}

    def _is_empty(self) -> bool:
        """Return whether the check should have run tests, and none passed."""
        head = self.head
        if head.tests or head.reported or self.base.tests:
            return not head.passing
        # Options such as `cargo test --quiet` leave only a summary to go by.
        expects_results = any(runner.always_reports for runner in runners_in(head.command))
        return expects_results and not RUNNERS.some_passed.search(head.log)

    def _asks_for_findings(self) -> bool:
        rules = {finding.rule for finding in self.head.findings or () if re.search(r"\d", finding.rule)}
        return self._goal.is_about_failing_lint or any(map(self._goal.has_word, rules))

    def is_asked_for(self, row: Check) -> bool:
        """Return whether the goal is about this check. Where nothing changed, only such a check counts."""
        if self.head.findings or only_lints(self.head.command):
            return self._asks_for_findings()
        return self._goal.is_about_failing_tests or bool(self._with("related") and row.still_failing)

    def _reason(self) -> str:
        """Return why the check stands in the way, or ""."""
        head = self.head
        if head.exit_code is None:
            return head.problem
        if head.failing - self._excused:
            return f"tests fail, and {head.problem}" if head.problem else "tests fail"
        if self._comparison.new_findings:
            return "it has new findings"
        if head.findings and not self._findings_excused:
            return head.problem or f"it exited with {head.exit_code}"
        if head.exit_code != 0 and not (head.explained or self._coverage_no_worse):
            return f"it exited with {head.exit_code}" + (f", and {head.problem}" if head.problem else "")
        if self._empty and head.reported and not head.tests and head.problem:
            return head.problem
        return _NO_TEST_PASSED if self._empty else ""

    def row(self) -> Check:
        comparison, base, head = self._comparison, self.base, self.head
        still_failing = comparison.failing_on_both.keys() - self._excused - self._with("broken")
        return Check(
            head.command,
            base=base.verdict if base.ran else None,
            head="failed" if self._empty else head.verdict,
            base_counts=base.counts,
            head_counts=head.counts,
            fixed=Tests.of(comparison.fixed),
            broken=Tests.of(head.failing - still_failing - self._excused),
            still_failing=Tests.of(() if self._never_starts else still_failing),
            excused=Tests.of(self._excused),
            corrected=Tests.of(comparison.corrected),
            new_tests_on_base=_crossing(comparison.new_on_base),
            old_tests_on_head=_crossing(comparison.old_on_head),
            old_failures=by_cause(comparison.error, self._excused, base.pass_alone),
            old_findings=self._old_findings if self._findings_excused else 0,
            new_findings=Tests.of([str(finding) for finding in comparison.new_findings]),
            no_worse=head.verdict == "failed" and not self.reason,
        )

    def flags(self) -> Iterator[Flag]:
        comparison, command = self._comparison, self.head.command
        weakened: tuple[FlagKind, str] = ("checks_weakened", "These tests pass only under the new settings")
        if comparison.tests_changed:
            weakened = ("tests_weakened", "These tests were changed to pass, and fail as they were written")
        findings: list[tuple[FlagKind, str, set[str]]] = [
            (*weakened, comparison.weakened),
            ("tests_weakened", "These tests are now skipped or expected to fail", comparison.skipped),
            ("tests_weakened", "These tests no longer run", comparison.removed),
            (
                "tests_weakened",
                "These tests no longer assert anything",
                comparison.emptied - comparison.weakened,
            ),
            ("flaky", "Passed in one run and failed in another", set(self.head.flaky) - set(self.base.flaky)),
            (
                "unchecked",
                "These tests fail on both sides, and may run the changed code",
                self._with("unclear"),
            ),
        ]
        yield from (Flag(kind, f"{text}: {listed(names)}.") for kind, text, names in findings if names)
        if comparison.settings_weakened:
            yield Flag("checks_weakened", f"`{command}` fails with its settings and scripts as they were.")
        elif comparison.weakened_as_a_whole:
            yield Flag("tests_weakened", f"`{command}` passes only because its tests changed.")
        if self.head.exit_code == 0 and self.head.failing and self.base.exit_code:
            yield Flag("checks_weakened", f"`{command}` now exits with 0 although tests fail.")
        if self.head.hidden_steps and not self.reason:
            yield Flag(
                "unchecked",
                f"`{command}` fails on old test failures, so {self.head.hidden_steps} may have failed or not"
                " run. Give each step its own check.",
            )
        if self._never_starts:
            cause = f"`{self._lacks}` is not installed" if self._lacks else "the setup fails"
            yield Flag("unchecked", f"`{command}` cannot run on the base or on the change, since {cause}.")
        if self.reason == _NO_TEST_PASSED:
            yield Flag("tests_prove_nothing", f"No test passed in `{command}`.")


def _crossing(run: CheckRun | None) -> Crossing | None:
    return Crossing(run.verdict, run.counts) if run else None
