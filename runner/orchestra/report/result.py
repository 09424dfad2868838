"""`result.json`: the outcome of a run, for programs."""

from dataclasses import dataclass
from typing import Any

from orchestra.core.effects import Kept
from orchestra.core.messages import Usage
from orchestra.core.proof import Evidence, EvidenceLevel, Flag, Gap, Review, TeamOutcome, Verdict
from orchestra.core.status import Status
from orchestra.report.run_state import RunState
from orchestra.report.screenshots import screens_of


@dataclass(frozen=True)
class AgentResult:
    """What one agent used."""

    id: str
    model: str
    steps: int
    tokens: Usage
    cost_usd: float | None
    engine: str | None = None
    """None for Orchestra's own loop."""


@dataclass(frozen=True)
class CheckResult:
    """One check's result on the base and on the change. None where it was not run."""

    command: str
    base: Verdict | None = None
    head: Verdict | None = None


@dataclass(frozen=True)
class EvidenceResult:
    """How much the tests show about the changed lines."""

    level: EvidenceLevel
    tests: tuple[str, ...]
    gaps: tuple[Gap, ...]


@dataclass(frozen=True)
class ScreenshotResult:
    """One screen of the app, before and after the change. The paths are within the artifacts folder."""

    name: str
    before: str | None
    after: str | None
    difference: str | None
    changed: float
    """The share of the pixels that differ, from 0 to 1."""
    problem: str | None


@dataclass(frozen=True)
class RunResult:
    """The outcome of a run, as `result.json` and the Python API give it."""

    id: str
    status: Status
    goal: str
    summary: str
    base: str
    head: str | None
    branch: str | None
    steps: int
    cost_usd: float | None
    tokens: Usage
    agents: tuple[AgentResult, ...]
    state: dict[str, Any]
    checks: tuple[CheckResult, ...]
    flags: tuple[Flag, ...]
    pr_url: str | None
    artifacts: str
    verified: bool
    reason: str | None
    seconds: float
    warnings: tuple[str, ...]
    kept: tuple[Kept, ...]
    outcome: TeamOutcome | None
    evidence: EvidenceResult
    review: Review | None
    screenshots: tuple[ScreenshotResult, ...]


def result_of(run_state: RunState) -> RunResult:
    """Return the public result for a run's state."""
    spec, spending, proof = run_state.spec, run_state.spending, run_state.proof
    ran = (
        {check.command: CheckResult(check.command, check.base, check.head) for check in proof.checks}
        if proof
        else {}
    )
    evidence = proof.evidence if proof else Evidence()
    return RunResult(
        id=spec.id,
        status=run_state.status,
        goal=spec.goal,
        summary=run_state.summary or run_state.reason,
        base=spec.base,
        head=run_state.head,
        branch=run_state.branch,
        steps=spending.total.steps,
        cost_usd=spending.total.cost_usd,
        tokens=spending.total.tokens,
        agents=tuple(
            AgentResult(
                agent,
                spending.models[agent],
                spent.steps,
                spent.tokens,
                spent.cost_usd,
                spending.engines.get(agent),
            )
            for agent, spent in spending.by_agent.items()
        ),
        state=run_state.state,
        checks=tuple(ran.get(command, CheckResult(command)) for command in spec.environment.checks),
        flags=proof.flags if proof else (),
        pr_url=run_state.pr_url,
        artifacts=spec.artifacts,
        verified=run_state.verified,
        reason=run_state.reason or None,
        seconds=run_state.seconds,
        warnings=(*filter(None, [spec.label]), *run_state.warnings),
        kept=tuple(run_state.kept),
        outcome=run_state.outcome,
        evidence=EvidenceResult(evidence.level, evidence.tests, evidence.gaps),
        review=run_state.review,
        screenshots=tuple(
            ScreenshotResult(
                screen.name,
                screen.path("before"),
                screen.path("after"),
                screen.path("difference"),
                screen.comparison.changed,
                screen.comparison.problem or None,
            )
            for screen in screens_of(run_state.preview)
        ),
    )
