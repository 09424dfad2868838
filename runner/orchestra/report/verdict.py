"""Puts a run's verdict into one sentence, with a label, tone and icon. Every interface shows these words.

Someone who reads nothing else must not be misled, so only a verified change is ever `good`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from orchestra.core.effects import Judged, Landed, Published, TaskEnded, Verified
from orchestra.core.notes import RunEnded, RunStarted
from orchestra.core.proof import FlagKind, Proof, Tests
from orchestra.core.spec import RunSpec
from orchestra.core.status import Status
from orchestra.core.text import count, one_line
from orchestra.report.details import corrected_tests, proving_tests, tests_of
from orchestra.report.phrases import Tone, code, is_no_worse
from orchestra.report.run_state import RunState

TELLING_EVENTS = tuple(
    cls.kind for cls in (RunSpec, RunStarted, RunEnded, TaskEnded, Verified, Judged, Landed, Published)
)
"""The kinds of event that a verdict depends on. A list of runs reads only these, and skips the many steps."""
_QUOTE_LIMIT = 240
_NAME_LIMIT = 100


@dataclass(frozen=True)
class StatusBadge:
    """A verdict as it is shown: a label, its tone and icon, and the reason."""

    label: str
    tone: Tone
    icon: str
    why: str = ""
    """The rest of the sentence. It may quote a model, and only `code` in it is markup."""

    def because(self, why: str) -> "StatusBadge":
        """Return this badge with a reason."""
        return replace(self, why=why)

    @property
    def sentence(self) -> str:
        """The label and the reason, without a full stop."""
        return f"{self.label}: {self.why}" if self.why else self.label


STANDINGS = {
    Status.SUCCEEDED: StatusBadge("Succeeded", "good", "check"),
    Status.NO_CHANGES: StatusBadge("No changes", "plain", "dash"),
    Status.RUNNING: StatusBadge("Running", "busy", "spinner"),
    Status.QUEUED: StatusBadge("Queued", "plain", "clock"),
    Status.WAITING: StatusBadge("Waiting for you", "warn", "person"),
    Status.INCOMPLETE: StatusBadge("Incomplete", "warn", "half"),
    Status.LIMIT_REACHED: StatusBadge("Stopped at a limit", "warn", "pause"),
    Status.INTERRUPTED: StatusBadge("Interrupted", "warn", "pause"),
    Status.CANCELLED: StatusBadge("Cancelled", "plain", "dash"),
    Status.CHECKS_FAILED: StatusBadge("Checks failed", "bad", "cross"),
    Status.FAILED: StatusBadge("Failed", "bad", "cross"),
}
"""How each status looks where nothing else is known of the run."""
_VERIFIED = StatusBadge("Verified", "good", "check")
_NOT_VERIFIED = StatusBadge("Not verified", "warn", "alert")
_FLAGGED = StatusBadge("Flagged", "bad", "alert")
_DOUBTS: dict[FlagKind, str] = {
    "secret": "the change adds a secret",
    "redacted": "the change has `[redacted]` in place of a value",
    "protected_path": "the change touches a protected path",
    "app_broken": "the app fails with the change",
    "tests_weakened": "a test was weakened",
    "checks_weakened": "a check was weakened",
    "tests_prove_nothing": "the tests prove nothing about the change",
    "unchecked": "no check covers some of the changed code",
    "flaky": "a test is flaky",
    "stray_files": "scratch files were left in the change",
    "left_out": "some of the team's files were left out of the change",
}
_WORTH_A_LOOK: dict[FlagKind, str] = {"binary": "its binary files", "large_change": "the size of the change"}
_NOT_NEEDED = "the team says that it already works"


def headline(run_state: RunState) -> str:
    """Return the run's verdict as one sentence."""
    return standing_of(run_state).sentence


def standing_of(run_state: RunState) -> StatusBadge:
    """Return the badge for the run's verdict."""
    usual = STANDINGS[run_state.status]
    if run_state.wants_approval:
        return replace(usual, label="Needs approval", why="the team has a plan for you to read")
    if run_state.wants_answer:
        return replace(usual, label="Needs an answer", why="the team has a question")
    match run_state.status:
        case Status.QUEUED | Status.RUNNING:
            return usual
        case Status.SUCCEEDED:
            return _changed(run_state) if run_state.head else _unchanged(run_state)
        case Status.NO_CHANGES:
            return usual.because(_why_no_changes(run_state))
        case Status.INCOMPLETE:
            return usual.because(_what_is_left(run_state))
        case Status.CHECKS_FAILED:
            return _refused(run_state)
    died = "its process died" if run_state.status is Status.INTERRUPTED else ""
    kept = "the work so far is kept, but not verified"
    return usual.because("; ".join(filter(None, [died, kept if run_state.head else ""])))


def summary_title(run_state: RunState) -> str:
    """Return the heading for the team's own summary, which is not part of the verdict."""
    if run_state.status in (Status.INCOMPLETE, Status.CHECKS_FAILED):
        return "What the team says"
    return "What changed and why" if run_state.head else "Answer"


def _unchanged(run_state: RunState) -> StatusBadge:
    if run_state.spec.prove_only:
        return StatusBadge("Checked", "plain", "check", "the branch was only tried on the present base")
    if run_state.spec.read_only or run_state.outcome == "answered":
        return StatusBadge(
            "Reviewed" if run_state.spec.read_only and run_state.spec.start else "Answered", "plain", "check"
        )
    if run_state.outcome == "not_needed":
        return StatusBadge("No change needed", "plain", "check", f"{_NOT_NEEDED}, which is not verified")
    return StatusBadge("Finished", "plain", "check", "no file changed, so there is nothing to verify")


def _why_no_changes(run_state: RunState) -> str:
    said = {
        "done": "the team says that it is done, but no file changed",
        "answered": "the team only answered",
        "not_needed": _NOT_NEEDED,
    }.get(run_state.outcome or "", "no file changed")
    return said + (", so there is no pull request" if run_state.spec.pr and not run_state.spec.pull else "")


def _what_is_left(run_state: RunState) -> str:
    review, proof = run_state.review, run_state.proof
    if review and not review.meets_goal and run_state.outcome not in ("partial", "blocked"):
        who, words = "the reviewer says that the goal is not met", " ".join(review.findings)
    else:
        who = (
            "the team is blocked"
            if run_state.outcome == "blocked"
            else "the team did not meet the whole goal"
        )
        words = run_state.summary or run_state.reason
    failing = "the checks fail, and " if run_state.head and proof and proof.passed is False else ""
    quote = _both_ends(words).rstrip(".")
    return failing + who + (f": “{quote}”" if quote else "")


def _refused(run_state: RunState) -> StatusBadge:
    proof, usual = run_state.proof, STANDINGS[Status.CHECKS_FAILED]
    if not proof:
        return usual
    failures = list(_failures(proof))
    if not (run_state.head or run_state.spec.prove_only):
        if run_state.outcome == "not_needed" and failures:
            return usual.because(f"{_NOT_NEEDED}, but {_all_of(failures)}")
        return usual.because("the team undid its change, so the goal is not met")
    grave = [_DOUBTS[flag.kind] for flag in proof.flags if flag.blocks_push]
    weakened = [_DOUBTS[flag.kind] for flag in proof.flags if flag.is_weakening]
    if proof.passed is False:
        return usual.because(_all_of([*failures, *grave, *weakened]) or _first_sentence(proof.feedback))
    if grave:
        return _FLAGGED.because(f"{_all_of([*grave, *weakened])}, so it is not pushed")
    if not weakened:
        return usual.because("the team undid its latest change, which failed them")
    excuse = (
        "the reviewer did not accept the team's reason"
        if run_state.test_changes
        else "the team gave no reason"
    )
    return _FLAGGED.because(f"{_all_of(weakened)}, and {excuse}")


def _failures(proof: Proof) -> Iterator[str]:
    if broken := tests_of(check.broken for check in proof.checks):
        yield _tests_that(broken, "fail", "with the change")
    if still := tests_of(check.still_failing for check in proof.checks):
        yield _tests_that(still, "still fail")
    for check in proof.checks:
        command = code(one_line(check.command, _NAME_LIMIT))
        if check.new_findings:
            yield f"{command} has {count(check.new_findings.count, 'new finding')}"
        elif check.head == "failed" and not (check.broken or check.still_failing or check.no_worse):
            yield f"{command} fails"


def _changed(run_state: RunState) -> StatusBadge:
    proof = run_state.proof
    if not proof or not proof.passed:
        return _NOT_VERIFIED.because(_all_of(["no checks were run", *_doubts(run_state)]))
    if doubts := _doubts(run_state):
        return _NOT_VERIFIED.because(_all_of(doubts))
    if not run_state.verified:
        return _NOT_VERIFIED.because(f"{_checks(proof)}, but the team did not say that the goal is met")
    look = _all_of(list(_to_look_at(run_state, proof)))
    clauses = (
        f"{_checks(proof)}, {_shown(proof)}",
        run_state.no_review and "the review could not be had",
        look and f"look at {look}",
    )
    return _VERIFIED.because("; ".join(filter(None, clauses)))


def _doubts(run_state: RunState) -> list[str]:
    if not run_state.proof:
        return []
    kinds = {flag.kind for flag in run_state.proof.flags}
    untested = ["no test runs the changed code"] * (run_state.proof.evidence.level == "untested")
    return [*(doubt for kind, doubt in _DOUBTS.items() if kind in kinds), *untested]


def _checks(proof: Proof) -> str:
    red = [check for check in proof.checks if is_no_worse(check, proof)]
    if not red:
        return "the checks pass"
    tests, findings = tests_of(check.excused for check in red), sum(check.old_findings for check in red)
    old = [count(n, noun) for n, noun in ((tests.count, "failing test"), (findings, "lint finding")) if n]
    return "the checks are no worse than the base" + (f" (which has {_all_of(old)})" if old else "")


def _shown(proof: Proof) -> str:
    if tests := proving_tests(proof):
        return f"and {_tests_that(tests, 'prove', 'the change')}"
    if proof.evidence.level == "no_code":
        return "and no code changed"
    if proof.evidence.level == "covered":
        return "and tests run the changed code, though none fails without it"
    for check in proof.checks:
        if (check.base, check.head) == ("failed", "passed"):
            return f"and {code(one_line(check.command, _NAME_LIMIT))} failed without the change"
    return "but it is not known whether they run the changed lines"


def _to_look_at(run_state: RunState, proof: Proof) -> Iterator[str]:
    if gaps := proof.evidence.gaps:
        yield f"{count(len(gaps), 'gap')} in the tests"
    if run_state.review and run_state.review.findings:
        yield f"{count(len(run_state.review.findings), 'finding')} of the reviewer"
    if corrected := corrected_tests(proof):
        yield count(corrected.count, "corrected test")
    if run_state.accepted:
        yield count(len(run_state.accepted), "accepted weakening")
    yield from (_WORTH_A_LOOK[flag.kind] for flag in proof.flags if flag.kind in _WORTH_A_LOOK)


def _tests_that(tests: Tests, verb: str, rest: str = "") -> str:
    """Return a clause about the tests, which names a single test and counts several."""
    if tests.count > 1:
        return f"{count(tests.count, 'test')} {verb} {rest}".strip()
    name = code(tests.names[0]) if tests.names and len(tests.names[0]) <= _NAME_LIMIT else "1 test"
    return f"{name} {verb}s {rest}".strip()


def _all_of(phrases: Sequence[str]) -> str:
    *most, last = list(dict.fromkeys(phrases)) or [""]
    return f"{', '.join(most)} and {last}" if most else last


def _both_ends(text: str) -> str:
    """Shorten a summary by cutting its middle, since what is left to do may come first or last."""
    line, half = " ".join(text.split()), _QUOTE_LIMIT // 2
    if len(line) <= _QUOTE_LIMIT:
        return line
    return f"{line[:half].rsplit(' ', 1)[0]} … {line[-half:].split(' ', 1)[-1]}"


def _first_sentence(text: str) -> str:
    return one_line(text.strip().partition("\n")[0].partition(". ")[0], _QUOTE_LIMIT).rstrip(".")
