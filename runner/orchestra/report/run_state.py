"""Works out the current state of a run from its events."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from orchestra.core.effects import (
    Announced,
    Committed,
    EnvironmentChosen,
    Heard,
    Judged,
    Kept,
    Landed,
    Previewed,
    Published,
    TaskEnded,
    Verified,
)
from orchestra.core.environment import SETUP_AGENT, Environment
from orchestra.core.events import Event
from orchestra.core.notes import (
    ArtifactWritten,
    NetworkRefused,
    PackagesAdded,
    PlanWritten,
    Publishing,
    RunEnded,
    RunStarted,
    WarningNote,
)
from orchestra.core.proof import Flag, Proof, Review, TeamOutcome
from orchestra.core.spec import RunSpec
from orchestra.core.spending import Spending
from orchestra.core.status import ReachedLimit, Status


@dataclass
class RunState:
    """A run's status, result, proof and cost, as of its latest event."""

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
    """The team's latest answer."""
    explanation: str = ""
    """The team's summary of the change, which a later answer to a mere question does not replace."""
    setup_report: str = ""
    """How the set-up agent ended, if one was started."""
    title: str | None = None
    plan: str = ""
    proof: Proof | None = None
    outcome: TeamOutcome | None = None
    test_changes: str = ""
    """The team's reason for weakening a test or a check."""
    review: Review | None = None
    no_review: str = ""
    """Why a review that was due could not be done."""
    accepted: tuple[Flag, ...] = ()
    """Weakenings that the reviewer agreed the goal asks for. They are no longer among the proof's flags."""
    earned: Status | None = None
    """The status of a run whose team had finished, and that got no further than publishing."""
    subject: str = ""
    commits: dict[str, str] = field(default_factory=dict)
    """The subject of each commit that the run made."""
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
    previews: dict[str, Previewed] = field(default_factory=dict)
    """The runner's pictures, by the commit that they show."""
    _proofs: dict[str, Proof] = field(default_factory=dict, repr=False, compare=False)

    @classmethod
    def of(cls, events: Sequence[Event]) -> "RunState":
        """Return the state after these events, which must start with the run's first."""
        run_state = cls(RunSpec.of(events[0]), Spending())
        for event in events:
            run_state.add(event)
        return run_state

    @property
    def verified(self) -> bool:
        """Whether the team and the reviewer say that the goal is met, and the checks confirm the change."""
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

    @property
    def preview(self) -> Previewed | None:
        """The runner's pictures of the work that the run delivers, and never those of an earlier round."""
        return self.previews.get(self.proof.commit) if self.proof else None

    def standing_at(self, status: Status) -> "RunState":
        """Return this state with the store's `status` if the run is live or interrupted.

        Events alone cannot tell whether a run's process is still alive.
        """
        if status.is_live or status is Status.INTERRUPTED:
            return replace(
                self, status=status, reason="", limit=None, wants_approval=False, wants_answer=False
            )
        return self

    def add(self, event: Event) -> None:
        """Update the state with the run's next event."""
        self.seconds = event.elapsed
        self.spending.add(event)
        if (environment := environment_after(self.spec.environment, event)) is not self.spec.environment:
            self.spec = replace(self.spec, environment=environment)
        if event.path or isinstance(event.payload, Heard):
            self.earned = None
        if isinstance(event.payload, TaskEnded) and event.agent == SETUP_AGENT:
            self.setup_report = event.payload.text
        if isinstance(event.payload, Previewed):
            self.previews[event.payload.commit] = event.payload
        self._add_note(event)
        self._add_effect(event)

    def _add_note(self, event: Event) -> None:
        match event.payload:
            case RunStarted():
                self.status, self.reason, self.limit = Status.RUNNING, "", None
                self.wants_approval = self.wants_answer = False
                self.kept = [kept for kept in self.kept if not kept.unfinished]
            case RunEnded() as ended:
                self.status, self.reason, self.limit = ended.status, ended.reason, ended.limit
                self.wants_approval, self.wants_answer = ended.wants_approval, bool(ended.asker)
                self.state = ended.state
            case Publishing(status=status, withdrawn=withdrawn):
                self.earned = status if status.is_finished else None
                self.warnings = [text for text in self.warnings if text not in withdrawn]
            case PlanWritten(text=text):
                self.plan = text
            case ArtifactWritten(name=name, content=content):
                self.artifacts[name] = content
            case WarningNote(text=text) | NetworkRefused(text=text) if text not in self.warnings:
                self.warnings.append(text)

    def _add_effect(self, event: Event) -> None:
        match event.payload:
            case TaskEnded() as ended if not event.path:
                self.summary, self.title = ended.text, ended.title or self.title
                self.outcome, self.test_changes = ended.outcome, ended.test_changes or self.test_changes
            case Announced(text=text, warning=True):
                self.warnings.append(text)
            case Kept() as kept:
                self.kept.append(kept)
            case Verified(proof=proof):
                self.proof = self._proofs[proof.commit] = proof
                self.review, self.no_review, self.accepted = None, "", ()
            case Judged() as judged:
                self._add_judged(judged)
            case Committed(commit=commit, subject=subject):
                self.subject = subject
                if (
                    event.key
                    and commit != self.head
                    and not (self.spec.start and commit in self.spec.start.parents)
                ):
                    self.commits[commit] = subject
                # The user's own commits are recorded with no key, and do not replace the explanation.
                if not self.explanation or (event.key and commit != self.head):
                    self.explanation = self.summary
                if self.spec.earlier and not self.commits:
                    self.explanation = self.spec.earlier.summary
            case Landed(commit=commit, branch=branch):
                self.head, self.branch = commit, branch or None
            case Published(commit=commit, url=url):
                self.pushed, self.pr_url = commit, url

    def _add_judged(self, judged: Judged) -> None:
        self.summary, self.title = judged.summary, judged.title or self.title
        self.outcome, self.test_changes = judged.outcome, judged.test_changes
        self.review, self.no_review, self.accepted = judged.review, judged.no_review, judged.accepted
        proof = self._proofs.get(judged.proven or "")
        self.proof = proof and without_flags(proof, judged.accepted)


def environment_after(environment: Environment, event: Event) -> Environment:
    """Return the run's environment once this event has happened."""
    match event.payload:
        case EnvironmentChosen(environment=chosen):
            return chosen
        case PackagesAdded(packages=packages):
            return replace(environment, packages=(*environment.packages, *packages))
    return environment


def is_conclusive(proof: Proof) -> bool:
    """Return whether the checks pass, run the changed code, and have no flag that casts doubt on them."""
    doubted = any(flag.casts_doubt for flag in proof.flags)
    return bool(proof.passed) and not doubted and proof.evidence.level != "untested"


def without_flags(proof: Proof, flags: Sequence[Flag]) -> Proof:
    """Return the proof with these flags removed."""
    return replace(proof, flags=tuple(flag for flag in proof.flags if flag not in flags))
