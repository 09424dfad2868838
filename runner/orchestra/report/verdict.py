"""The verdict in one sentence, with its label, tone and icon. Every front shows these words.

Someone who reads nothing else must not be misled, so only a verified change is ever `good`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from orchestra.core.proof import FlagKind, Proof, Tests
from orchestra.core.status import Status
from orchestra.core.text import count, one_line
from orchestra.report.details import corrected_tests, proving_tests, tests_of
from orchestra.report.phrases import Tone, code, is_no_worse
from orchestra.report.run_state import Story

TELLING_EVENTS = (
    "run_created",
    "run_started",
    "run_ended",
    "task_ended",
    "verified",
    "judged",
    "landed",
    "published",
)
"""The kinds that a verdict rests on. A list of runs leaves the steps, which are most of a journal, unread."""
_QUOTE_LIMIT = 240
_NAME_LIMIT = 100


@dataclass(frozen=True)
class Standing:
    label: str
    tone: Tone
    icon: str
    why: str = ""
    """The rest of the sentence. It may quote a model, and only `code` in it is markup."""

    def because(self, why: str) -> "Standing":
        return replace(self, why=why)

    @property
    def sentence(self) -> str:
        """Without a full stop."""
        return f"{self.label}: {self.why}" if self.why else self.label


STANDINGS = {
    Status.SUCCEEDED: Standing("Succeeded", "good", "check"),
    Status.NO_CHANGES: Standing("No changes", "plain", "dash"),
    Status.RUNNING: Standing("Running", "busy", "spinner"),
    Status.QUEUED: Standing("Queued", "plain", "clock"),
    Status.WAITING: Standing("Waiting for you", "warn", "person"),
    Status.INCOMPLETE: Standing("Incomplete", "warn", "half"),
    Status.LIMIT_REACHED: Standing("Stopped at a limit", "warn", "pause"),
    Status.INTERRUPTED: Standing("Interrupted", "warn", "pause"),
    Status.CANCELLED: Standing("Cancelled", "plain", "dash"),
    Status.CHECKS_FAILED: Standing("Checks failed", "bad", "cross"),
    Status.FAILED: Standing("Failed", "bad", "cross"),
}
"""How each status looks where nothing else is known of the run."""
_VERIFIED = Standing("Verified", "good", "check")
_NOT_VERIFIED = Standing("Not verified", "warn", "alert")
_FLAGGED = Standing("Flagged", "bad", "alert")
_DOUBTS: dict[FlagKind, str] = {
    "secret": "the change adds a secret",
    "redacted": "the change has `[redacted]` in place of a value",
    "protected_path": "the change touches a protected path",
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


def headline(story: Story) -> str:
    return standing_of(story).sentence


def standing_of(story: Story) -> Standing:
    usual = STANDINGS[story.status]
    if story.wants_approval:
        return replace(usual, label="Needs approval", why="the team has a plan for you to read")
    if story.wants_answer:
        return replace(usual, label="Needs an answer", why="the team has a question")
    match story.status:
        case Status.QUEUED | Status.RUNNING:
            return usual
        case Status.SUCCEEDED:
            return _changed(story) if story.head else _unchanged(story)
        case Status.NO_CHANGES:
            return usual.because(_why_no_changes(story))
        case Status.INCOMPLETE:
            return usual.because(_what_is_left(story))
        case Status.CHECKS_FAILED:
            return _refused(story)
    died = "its process died" if story.status is Status.INTERRUPTED else ""
    kept = "the work so far is kept, but not verified"
    return usual.because("; ".join(filter(None, [died, kept if story.head else ""])))


def summary_title(story: Story) -> str:
    """What to call the team's own words, which are no part of the verdict."""
    if story.status in (Status.INCOMPLETE, Status.CHECKS_FAILED):
        return "What the team says"
    return "What changed and why" if story.head else "Answer"


def _unchanged(story: Story) -> Standing:
    if story.spec.read_only or story.outcome == "answered":
        return Standing(
            "Reviewed" if story.spec.read_only and story.spec.start else "Answered", "plain", "check"
        )
    if story.outcome == "not_needed":
        return Standing("No change needed", "plain", "check", f"{_NOT_NEEDED}, which is not verified")
    return Standing("Finished", "plain", "check", "no file changed, so there is nothing to verify")


def _why_no_changes(story: Story) -> str:
    said = {
        "done": "the team says that it is done, but no file changed",
        "answered": "the team only answered",
        "not_needed": _NOT_NEEDED,
    }.get(story.outcome or "", "no file changed")
    return said + (", so there is no pull request" if story.spec.pr else "")


def _what_is_left(story: Story) -> str:
    review, proof = story.review, story.proof
    if review and not review.meets_goal and story.outcome not in ("partial", "blocked"):
        who, words = "the reviewer says that the goal is not met", " ".join(review.findings)
    else:
        who = "the team is blocked" if story.outcome == "blocked" else "the team did not meet the whole goal"
        words = story.summary or story.reason
    failing = "the checks fail, and " if story.head and proof and proof.passed is False else ""
    quote = _both_ends(words).rstrip(".")
    return failing + who + (f": “{quote}”" if quote else "")


def _refused(story: Story) -> Standing:
    proof, usual = story.proof, STANDINGS[Status.CHECKS_FAILED]
    if not proof:
        return usual
    failures = list(_failures(proof))
    if not story.head:
        if story.outcome == "not_needed" and failures:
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
        "the reviewer did not accept the team's reason" if story.test_changes else "the team gave no reason"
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


def _changed(story: Story) -> Standing:
    proof = story.proof
    if not proof or not proof.passed:
        return _NOT_VERIFIED.because(_all_of(["no checks were run", *_doubts(story)]))
    if doubts := _doubts(story):
        return _NOT_VERIFIED.because(_all_of(doubts))
    if not story.verified:
        return _NOT_VERIFIED.because(f"{_checks(proof)}, but the team did not say that the goal is met")
    look = _all_of(list(_to_look_at(story, proof)))
    clauses = (
        f"{_checks(proof)}, {_shown(proof)}",
        story.no_review and "the review could not be had",
        look and f"look at {look}",
    )
    return _VERIFIED.because("; ".join(filter(None, clauses)))


def _doubts(story: Story) -> list[str]:
    if not story.proof:
        return []
    kinds = {flag.kind for flag in story.proof.flags}
    untested = ["no test runs the changed code"] * (story.proof.evidence.level == "untested")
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


def _to_look_at(story: Story, proof: Proof) -> Iterator[str]:
    if gaps := proof.evidence.gaps:
        yield f"{count(len(gaps), 'gap')} in the tests"
    if story.review and story.review.findings:
        yield f"{count(len(story.review.findings), 'finding')} of the reviewer"
    if corrected := corrected_tests(proof):
        yield count(corrected.count, "corrected test")
    if story.accepted:
        yield count(len(story.accepted), "accepted weakening")
    yield from (_WORTH_A_LOOK[flag.kind] for flag in proof.flags if flag.kind in _WORTH_A_LOOK)


def _tests_that(tests: Tests, verb: str, rest: str = "") -> str:
    """One test is named, and more are counted."""
    if tests.count > 1:
        return f"{count(tests.count, 'test')} {verb} {rest}".strip()
    name = code(tests.names[0]) if tests.names and len(tests.names[0]) <= _NAME_LIMIT else "1 test"
    return f"{name} {verb}s {rest}".strip()


def _all_of(phrases: Sequence[str]) -> str:
    *most, last = list(dict.fromkeys(phrases)) or [""]
    return f"{', '.join(most)} and {last}" if most else last


def _both_ends(text: str) -> str:
    """A long summary may name what is left first or last, so it loses its middle."""
    line, half = " ".join(text.split()), _QUOTE_LIMIT // 2
    if len(line) <= _QUOTE_LIMIT:
        return line
    return f"{line[:half].rsplit(' ', 1)[0]} … {line[-half:].split(' ', 1)[-1]}"


def _first_sentence(text: str) -> str:
    return one_line(text.strip().partition("\n")[0].partition(". ")[0], _QUOTE_LIMIT).rstrip(".")
