"""Adds up each contender's attempts, with confidence intervals."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean, quantiles

from orchestra.evals.bench.tasks import BenchAttempt

_Z = NormalDist().inv_cdf(0.975)
_RESAMPLES = 2000


@dataclass(frozen=True)
class Estimate:
    """A mean over tasks, with its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Score:
    """One contender's results over all tasks."""

    contender: str
    solved: int
    judged: int
    unjudged: int
    unfinished: int
    rate: Estimate | None
    cost_usd: Estimate | None
    """For one task. None where a price is unknown."""
    seconds: Estimate | None
    wins: int | None = None
    """Tasks that it solved and the baseline did not. None where it has no baseline."""
    losses: int | None = None
    claimed: int = 0
    """Judged tasks whose run ended as `succeeded` with a change."""
    falsely_claimed: int = 0
    """Those of them that were not solved."""


def score(name: str, attempts: Sequence[BenchAttempt], baseline: str | None = None) -> Score:
    """Return the score of the contender `name`, compared task by task with `baseline`."""
    own = [attempt for attempt in attempts if attempt.contender == name]
    outcomes = [attempt.outcome for attempt in own]
    solved, judged = outcomes.count("solved"), outcomes.count("solved") + outcomes.count("unsolved")
    ended = [attempt for attempt in own if attempt.outcome != "unfinished"]
    costs = [attempt.cost_usd for attempt in ended if attempt.cost_usd is not None]
    theirs = {attempt.task: attempt.outcome for attempt in attempts if attempt.contender == baseline}
    pairs = [(attempt.outcome, theirs.get(attempt.task)) for attempt in own]
    claims = [attempt.outcome for attempt in own if attempt.claimed]
    return Score(
        name,
        solved,
        judged,
        outcomes.count("unjudged"),
        outcomes.count("unfinished"),
        wilson(solved, judged) if judged else None,
        bootstrap(costs) if ended and len(costs) == len(ended) else None,
        bootstrap([attempt.seconds for attempt in ended]) if ended else None,
        pairs.count(("solved", "unsolved")) if theirs else None,
        pairs.count(("unsolved", "solved")) if theirs else None,
        claims.count("solved") + claims.count("unsolved"),
        claims.count("unsolved"),
    )


def wilson(successes: int, trials: int) -> Estimate:
    """Return a success rate with its Wilson interval, which holds for few trials and for rates of 0 or 1."""
    rate, scale = successes / trials, 1 + _Z**2 / trials
    centre = (rate + _Z**2 / (2 * trials)) / scale
    margin = _Z * math.sqrt(rate * (1 - rate) / trials + _Z**2 / (4 * trials**2)) / scale
    return Estimate(rate, min(rate, max(0.0, centre - margin)), max(rate, min(1.0, centre + margin)))


def bootstrap(values: Sequence[float]) -> Estimate:
    """Return the mean with a seeded bootstrap interval, since costs and times are skewed."""
    rng = random.Random(0)
    cuts = quantiles([fmean(rng.choices(values, k=len(values))) for _ in range(_RESAMPLES)], n=40)
    return Estimate(fmean(values), cuts[0], cuts[-1])
