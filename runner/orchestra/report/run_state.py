"""What a run's events add up to."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from orchestra.core.codec import from_data
from orchestra.core.effects import Committed, Judged, Kept, Landed, Published, TaskEnded, Verified
from orchestra.core.events import Event
from orchestra.core.notes import RunEnded
from orchestra.core.proof import Flag, Proof, Review, TeamOutcome
from orchestra.core.spec import RunSpec
from orchestra.core.spending import Spending
from orchestra.core.status import ReachedLimit, Status


@dataclass
class RunState:
    spec: RunSpec
    spending: Spending
    status: Status = Status.QUEUED
    reason: str = ""
    """Why the run stopped short, or the question that it waits on."""
    limit: ReachedLimit | None = None
    """The limit that stopped it."""
    wants_approval: bool = False
    wants_answer: bool = False
    summary: str = ""
    """The team's last words."""
    explanation: str = ""
    """Its summary of the change, which a later answer to a mere question does not replace."""
    title: str | None = None
    plan: str = ""
    proof: Proof | None = None
    outcome: TeamOutcome | None = None
    test_changes: str = ""
    """The team's reason for weakening a test or a check."""
    review: Review | None = None
    no_review: str = ""
    """Why a review that was due could not be had."""
    accepted: tuple[Flag, ...] = ()
    """Weakenings that the reviewer agreed the goal asks for. They are no longer among the proof's flags."""
    earned: Status | None = None
    """The status of a run whose team had finished, and that got no further than publishing."""
    subject: str = ""
    head: str | None = None
    branch: str | None = None
    pushed: str | None = None
    pr_url: str | None = None
    seconds: float = 0.0
    state: dict[str, Any] = field(default_factory=dict)
    artifacts: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    kept: list[Kept] = field(default_factory=list)
    """Work that is not in the result, such as the attempts that lost."""
    _proofs: dict[str, Proof] = field(default_factory=dict, repr=False, compare=False)

    @classmethod
    def of(cls, events: Sequence[Event]) -> "RunState":
        run_state = cls(from_data(RunSpec, events[0].data), Spending())
        for event in events:
            run_state.add(event)
        return run_state

    @property
    def verified(self) -> bool:
        """The team and the reviewer hold the goal to be met, and the checks bear out the change."""
        status = self.earned if self.status is Status.FAILED else self.status
        return (
            status is Status.SUCCEEDED
            and self.outcome not in ("partial", "blocked")
            and (self.review is None or self.review.meets_goal)
            and self.proof is not None
            and self.proof.commit != self.spec.base
            and (self.spec.start is None or self.head is not None)
            and is_conclusive(self.proof)
        )

    def standing_at(self, status: Status) -> "RunState":
        """With the store's word on a run that is live or has died, which its events cannot tell."""
        if status.is_live or status is Status.INTERRUPTED:
            return replace(
                self, status=status, reason="", limit=None, wants_approval=False, wants_answer=False
            )
        return self

    def add(self, event: Event) -> None:
        self.seconds = event.elapsed
        self.spending.add(event)
        if event.path or event.kind == "heard":
            self.earned = None
        self._add_note(event)
        self._add_effect(event)

    def _add_note(self, event: Event) -> None:
        data = event.data
        match event.kind:
            case "run_started":
                self.status, self.reason, self.wants_approval = Status.RUNNING, "", False
                self.kept = [each for each in self.kept if not each.unfinished]
                self.wants_answer, self.limit = False, None
            case "run_ended":
                self.status, self.reason, self.state = Status(data["status"]), data["reason"], data["state"]
                self.wants_approval = data["wants_approval"]
                self.wants_answer = bool(data.get("asker"))
                self.limit = RunEnded.of(event).limit
            case "publishing":
                status = Status(data["status"])
                self.earned = status if status.is_finished else None
                self.warnings = [text for text in self.warnings if text not in data["withdrawn"]]
            case "plan":
                self.plan = data["text"]
            case "artifact":
                self.artifacts[data["name"]] = data["content"]
            case "warning" | "network_refused" if data["text"] not in self.warnings:
                self.warnings.append(data["text"])

    def _add_effect(self, event: Event) -> None:
        match event.kind:
            case "task_ended" if not event.path:
                ended = TaskEnded.of(event)
                self.summary, self.title = ended.text, ended.title or self.title
                self.outcome, self.test_changes = ended.outcome, ended.test_changes or self.test_changes
            case "announced" if event.data["warning"]:
                self.warnings.append(event.data["text"])
            case "kept":
                self.kept.append(Kept.of(event))
            case "verified":
                self.proof = Verified.of(event).proof
                self._proofs[self.proof.commit] = self.proof
                self.review, self.no_review, self.accepted = None, "", ()
            case "judged":
                self._add_judged(Judged.of(event))
            case "committed":
                committed = Committed.of(event)
                self.subject = committed.subject
                # The user's own commits are taken in with no key.
                if not self.explanation or (event.key and committed.commit != self.head):
                    self.explanation = self.summary
            case "landed":
                landed = Landed.of(event)
                self.head, self.branch = landed.commit, landed.branch or None
            case "published":
                published = Published.of(event)
                self.pushed, self.pr_url = published.commit, published.url

    def _add_judged(self, judged: Judged) -> None:
        self.summary, self.title = judged.summary, judged.title or self.title
        self.outcome, self.test_changes = judged.outcome, judged.test_changes
        self.review, self.no_review, self.accepted = judged.review, judged.no_review, judged.accepted
        proof = self._proofs.get(judged.proven or "")
        self.proof = proof and without_flags(proof, judged.accepted)


def is_conclusive(proof: Proof) -> bool:
    """The checks pass, they run the changed code, and no flag casts doubt on them."""
    doubted = any(flag.casts_doubt for flag in proof.flags)
    return bool(proof.passed) and not doubted and proof.evidence.level != "untested"


def without_flags(proof: Proof, flags: Sequence[Flag]) -> Proof:
    return replace(proof, flags=tuple(flag for flag in proof.flags if flag not in flags))
