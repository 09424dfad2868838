"""The titled lists that follow the verdict. Every interface shows the same ones, in the same order."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from orchestra.core.effects import Previewed
from orchestra.core.proof import MAX_NAMES, Flag, Proof, Tests
from orchestra.core.status import Status
from orchestra.core.text import count, one_line
from orchestra.report.phrases import Tone, code
from orchestra.report.run_state import RunState
from orchestra.report.screenshots import screens_of

FLAGS = "Flags"
SCREENSHOTS = "Before and after"
_TEXT_LIMIT = 1000
_NAMES_IN_A_LINE = 3

STILL_FAILING = "Old failures that the goal or the changed code touches (known_failures excuses one)"


@dataclass(frozen=True)
class DetailItem:
    """One line in a list of details."""

    tone: Tone
    name: str = ""
    """A test, a place or a command, to be shown as it is."""
    text: str = ""
    """Only `code` in it is markup."""

    def __post_init__(self) -> None:
        # A line break in a test's name or a model's words could pass for a line of the runner's.
        object.__setattr__(self, "name", one_line(self.name, _TEXT_LIMIT))
        object.__setattr__(self, "text", one_line(self.text, _TEXT_LIMIT))

    def __str__(self) -> str:
        return ": ".join(filter(None, [self.name, self.text]))


@dataclass(frozen=True)
class Detail:
    """A titled list of details, such as the tests that fail."""

    title: str
    items: Sequence[DetailItem]
    unnamed: int = 0
    """How many more there are, whose names the run did not keep."""

    def first(self, limit: int) -> list[DetailItem]:
        """Return at most `limit` items, followed by one that counts the rest."""
        more = self.unnamed + len(self.items[limit:])
        return [*self.items[:limit], *([DetailItem("plain", text=f"and {more:,} more")] if more else [])]


def details_of(run_state: RunState) -> list[Detail]:
    """Return the run's non-empty lists of details, starting with those that count against the change."""
    proof = run_state.proof or Proof("", None)
    checks = proof.checks
    details = (
        Detail(FLAGS, list(_flags(run_state, proof))),
        _named("Tests that fail with the change", "bad", tests_of(check.broken for check in checks)),
        _named(STILL_FAILING, "bad", tests_of(check.still_failing for check in checks)),
        _named("New lint findings", "bad", tests_of(check.new_findings for check in checks)),
        _named("Tests that fail without the change, and pass with it", "good", proving_tests(proof)),
        Detail(
            "Gaps in the tests",
            [DetailItem("warn", f"{gap.path}:{gap.line}", gap.why) for gap in proof.evidence.gaps],
        ),
        Detail(SCREENSHOTS, list(screenshot_items(run_state.preview))),
        Detail("Review", list(_review(run_state))),
        _named("Corrected tests, which now expect something else", "warn", corrected_tests(proof)),
        Detail("Weakenings that the reviewer accepted", list(_accepted(run_state))),
        Detail("Already failing on the base", list(_old_failures(proof))),
        Detail("Not tried", [DetailItem("plain", text=text) for text in [proof.evidence.not_tried] if text]),
    )
    return [detail for detail in details if detail.items or detail.unnamed]


def tests_of(groups: Iterable[Tests]) -> Tests:
    """Combine the tests of several checks. A test that two checks name counts once."""
    names, unnamed = dict[str, None](), 0
    for group in groups:
        names |= dict.fromkeys(group.names)
        unnamed += group.count - len(group.names)
    return Tests(len(names) + unnamed, tuple(names))


def proving_tests(proof: Proof) -> Tests:
    """Return the tests that fail without the change and pass with it."""
    named, fixed = proof.evidence.tests, tests_of(check.fixed for check in proof.checks)
    if not named and proof.evidence.level == "unknown":
        return fixed
    return Tests(max(len(named), fixed.count) if len(named) >= MAX_NAMES else len(named), named)


def corrected_tests(proof: Proof) -> Tests:
    """Return the tests that passed on the base and now expect something else."""
    return tests_of(check.corrected for check in proof.checks)


def what_to_try(run_state: RunState) -> str:
    """Return `checks` or `setup` if that failed, and a shell in the run's sandbox could show why."""
    if run_state.status.is_live or not run_state.spec.sandbox:
        return ""
    if run_state.proof and run_state.proof.passed is False:
        return "checks"
    return "setup" * any("The setup command `" in text for text in (run_state.reason, *run_state.warnings))


def screenshot_items(preview: Previewed | None) -> Iterator[DetailItem]:
    """Yield a line for each screen that differs or lacks a picture, and one for all the others."""
    if preview and preview.problem:
        yield DetailItem("warn", text=f"The runner could not take its pictures. {preview.problem}")
    screens = screens_of(preview)
    for screen in screens:
        if not screen.is_unchanged:
            shown = screen.comparison
            is_sound = shown.before and shown.after and not shown.breakage
            yield DetailItem("plain" if is_sound else "warn", screen.name, screen.finding)
    if same := [code(screen.name) for screen in screens if screen.is_unchanged]:
        yield DetailItem("plain", text=f"No difference: {', '.join(same)}.")


def _named(title: str, tone: Tone, tests: Tests) -> Detail:
    return Detail(title, [DetailItem(tone, name) for name in tests.names], tests.count - len(tests.names))


def _flags(run_state: RunState, proof: Proof) -> Iterator[DetailItem]:
    for flag in proof.flags:
        yield _flag(flag, "bad" if flag.blocks_push else "warn")
    if any(flag.is_weakening for flag in proof.flags):
        yield from _reason(run_state)


def _accepted(run_state: RunState) -> Iterator[DetailItem]:
    if run_state.accepted:
        yield from (_flag(flag, "warn") for flag in run_state.accepted)
        yield from _reason(run_state)


def _flag(flag: Flag, tone: Tone) -> DetailItem:
    return DetailItem(tone, flag.kind, flag.detail)


def _reason(run_state: RunState) -> Iterator[DetailItem]:
    if run_state.test_changes:
        yield DetailItem("plain", text=f"The team's reason: {run_state.test_changes}")


def _review(run_state: RunState) -> Iterator[DetailItem]:
    if review := run_state.review:
        if review.meets_goal:
            yield DetailItem("good", text="The reviewer says that the change meets the goal.")
        else:
            yield DetailItem("bad", text="The reviewer says that the goal is not met.")
        yield from (DetailItem("warn", text=finding) for finding in review.findings)
    if run_state.no_review:
        yield DetailItem(
            "plain", text=f"There was no {'further ' if review else ''}review. {run_state.no_review}"
        )
    elif not review and run_state.status is Status.SUCCEEDED and run_state.head and run_state.outcome:
        yield DetailItem("plain", text="The automatic review is off with this run's settings or model.")


def _old_failures(proof: Proof) -> Iterator[DetailItem]:
    for check in proof.checks:
        for failure in check.old_failures:
            error = f" with {code(one_line(failure.error, 300))}" if failure.error.strip() else ""
            remedy = failure.remedy if "`" in failure.remedy else code(failure.remedy)
            advice = f" Remedy: {remedy}" if failure.remedy else ""
            yield DetailItem("plain", text=f"{_failing(failure.tests)}{error}.{advice}")
        if check.excused and not check.old_failures:
            yield DetailItem("plain", text=f"{_failing(check.excused)}.")
        if check.old_findings:
            yield DetailItem("plain", check.command, count(check.old_findings, "old finding"))


def _failing(tests: Tests) -> str:
    names = [code(one_line(name, 150)) for name in tests.names[:_NAMES_IN_A_LINE]]
    more = tests.count - len(names)
    who = ", ".join(names) + (f" and {more:,} more" if more else "") if names else count(more, "test")
    return f"{who} {'fails' if tests.count == 1 else 'fail'}"
