"""Deciding a run's status from the team's outcome, the proof and the review, and what goes back to the team."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Literal

from orchestra.core.proof import Flag, Proof, Review, TeamOutcome
from orchestra.core.status import Status
from orchestra.report.run_state import is_conclusive, without_flags

DoubtKind = Literal["checks", "weakened", "stray_files", "left_out", "app_broken", "gaps", "unmet"]


@dataclass(frozen=True)
class Work:
    """The result of a team's task, with its proof and review."""

    outcome: TeamOutcome
    changed: bool = False
    proof: Proof | None = None
    """With no change: the check of the base, or that of the change which was `withdrawn`."""
    test_changes: str = ""
    review: Review | None = None
    no_review: str = ""
    withdrawn: bool = False
    """The team's answer to failed checks was to undo its change."""
    expects_change: bool = True
    """False where `done` needs no change, as for a team that cannot write."""
    left_out: str = ""
    """Sentences on the team's files that are not in the change."""
    summary: str = ""
    title: str | None = None
    is_outcome_stated: bool = True
    """False where `outcome` is only assumed, since the team gave none."""

    @property
    def is_unfinished(self) -> bool:
        return self.outcome in ("partial", "blocked")

    @property
    def is_unmet(self) -> bool:
        """Whether the reviewer found that the goal is not met."""
        return self.review is not None and not self.review.meets_goal

    @property
    def flags(self) -> tuple[Flag, ...]:
        return self.proof.flags if self.proof and self.changed else ()

    @property
    def weakenings(self) -> tuple[Flag, ...]:
        return tuple(flag for flag in self.flags if flag.is_weakening)

    @property
    def accepted(self) -> tuple[Flag, ...]:
        """The weakenings that the team explained, and that the reviewer agreed the goal asks for."""
        return self.weakenings if self.test_changes and self.review and self.review.meets_goal else ()

    @property
    def blocks_push(self) -> bool:
        return any(flag.blocks_push for flag in self.flags)

    @property
    def is_empty_claim(self) -> bool:
        """Whether there is no change although one was due: the team said `done`, or all its work is left out."""
        return (self.outcome == "done" or bool(self.left_out)) and self.expects_change and not self.changed


@dataclass(frozen=True)
class Doubt:
    """One kind of problem with the work, and the points to tell the team about it."""

    kind: DoubtKind
    points: tuple[str, ...]


def status_of(work: Work, *, pr: bool = False) -> Status:
    """Return the status that the work earns. With `pr`, a run that changed nothing is `no_changes`."""
    if work.blocks_push:
        return Status.CHECKS_FAILED
    if work.is_unfinished:
        return Status.INCOMPLETE
    if work.withdrawn or (work.proof and work.proof.passed is False):
        return Status.CHECKS_FAILED
    if not work.changed:
        return Status.NO_CHANGES if pr or work.is_empty_claim else Status.SUCCEEDED
    if work.weakenings and (work.is_unmet or not work.test_changes):
        return Status.CHECKS_FAILED
    return Status.INCOMPLETE if work.is_unmet else Status.SUCCEEDED


def needs_review(work: Work) -> bool:
    """Return whether the work would succeed, so that only a reviewer could find fault with it."""
    return work.changed and status_of(work) is Status.SUCCEEDED


def doubts_about(work: Work, told: Collection[Doubt] = ()) -> list[Doubt]:
    """Return the doubts to send to the team. Of those already `told`, only failed checks and an unmet goal
    recur.
    """

    def is_told(doubt: Doubt) -> bool:
        if doubt.kind == "gaps":
            return any(earlier.kind == "gaps" for earlier in told)
        return doubt.kind not in ("checks", "unmet") and doubt in told

    if work.withdrawn or (work.is_unfinished and not work.blocks_push):
        return []
    return [doubt for doubt in _doubts(work) if doubt.points and not is_told(doubt)]


def _doubts(work: Work) -> Iterator[Doubt]:
    if (proof := work.proof) is None:
        return
    if proof.feedback:
        yield Doubt("checks", (proof.feedback,))
    if not work.changed:
        return
    if work.is_unmet or not work.test_changes:
        yield Doubt("weakened", tuple(flag.detail for flag in work.weakenings))
    if work.review and work.is_unmet and not work.no_review:
        yield Doubt("unmet", work.review.findings)
    for kind in ("app_broken", "stray_files", "left_out"):
        yield Doubt(kind, tuple(flag.detail for flag in proof.flags if flag.kind == kind))
    yield Doubt("gaps", tuple(f"{gap.path}:{gap.line}: {gap.why}" for gap in proof.evidence.gaps))


def is_worse(work: Work, earlier: Work) -> bool:
    """Return whether an optional round left the work in a poorer state than `earlier`, a change that passed."""
    if work.is_unmet and earlier.review is None and status_of(work) is Status.INCOMPLETE:
        # Nobody read the earlier work, so nothing says that it met the goal either.
        return False
    return _rank(work) > _rank(earlier)


def _rank(work: Work) -> int:
    """Rank work from 0 to 3: passed conclusively, passed, incomplete, failed."""
    status = status_of(work)
    if not (work.changed and work.proof) or work.proof.passed is False or status is Status.CHECKS_FAILED:
        return 3
    if status is Status.INCOMPLETE:
        return 2
    return 0 if is_conclusive(without_flags(work.proof, work.accepted)) else 1
