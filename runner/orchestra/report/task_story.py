"""The story of a task: its first goal, its plan and all its runs. It is kept in a hidden line of the pull
request's body, so that it outlives any one store.
"""

import base64
import hashlib
import json
import math
import re
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from orchestra.core.codec import from_data, to_json
from orchestra.core.proof import Review
from orchestra.core.spec import BACKGROUND, EarlierWork, RunSpec
from orchestra.core.status import Status
from orchestra.core.text import clip, encodable, one_line
from orchestra.forges.bodies import MARK
from orchestra.report.run_state import RunState
from orchestra.report.verdict import standing_of

MAX_LINE = 16_000
MAX_RUNS = 100
_MAX_JSON = 1_000_000
_MAX_COMMITS = 10
_TEXT_LENGTHS = (8_000, 3_000, 1_000, 300, 0)
# Only right below the mark, where no text from a model or a template can stand.
_LINE = re.compile(rf"{MARK} -->\s{{1,4}}{MARK} story ([A-Za-z0-9+/=]{{1,{MAX_LINE}}}) -->")
_RUN_ID = re.compile(r"[0-9a-z]{1,32}")
_COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")


@dataclass(frozen=True)
class StoryRun:
    """One run of a task."""

    id: str
    verdict: str = ""
    cost_usd: float | None = 0.0
    """None if a model's price is unknown."""
    commits: tuple[tuple[str, str], ...] = ()
    """The short id and the subject of each."""


@dataclass(frozen=True)
class TaskStory:
    """What a pull request remembers of its task. Its texts are not sanitised for showing."""

    commit: str = ""
    """The head that the last verdict is about."""
    verified: bool = False
    after: int | None = None
    """The pull request that this one is stacked on."""
    issue: int | None = None
    goal: str = ""
    goal_key: str = ""
    plan: str = ""
    runs: tuple[StoryRun, ...] = ()
    older_cost_usd: float = 0.0
    """Of the runs that no longer fit in `runs`."""
    work: EarlierWork | None = None
    """What the team and the reviewer last said."""

    @property
    def run_ids(self) -> tuple[str, ...]:
        return tuple(run.id for run in self.runs)

    @property
    def cost_usd(self) -> float:
        """The cost of all its runs, as far as prices are known."""
        return self.older_cost_usd + sum(run.cost_usd or 0.0 for run in self.runs)


def goal_key(goal: str, state: object) -> str:
    """Return a digest that is the same for the same goal and the same values of its placeholders."""
    asked = [goal.partition(BACKGROUND)[0].split(), state or {}]
    return hashlib.sha256(json.dumps(asked, sort_keys=True, default=str).encode()).hexdigest()[:24]


def goal_key_of(spec: RunSpec) -> str:
    return goal_key(spec.goal, spec.team.get("state"))


def work_of(run_state: RunState) -> EarlierWork:
    """Return what a run's team and reviewer said of its work, for a run that continues it."""
    status = run_state.earned or run_state.status
    said_unfinished = run_state.outcome in ("partial", "blocked")
    stopped_short = not status.is_finished or (status is Status.INCOMPLETE and run_state.review is None)
    return EarlierWork(
        "partial" if stopped_short and not said_unfinished else run_state.outcome or "done",
        clip(run_state.explanation or run_state.summary, 10_000),
        run_state.test_changes,
        run_state.review,
        run_state.no_review,
        run_state.verified,
    )


def story_after(told: TaskStory | None, others: Sequence[RunState], latest: RunState) -> TaskStory:
    """Return the story once `latest` is published. `others` are the task's stored runs, oldest first."""
    story, known = told or TaskStory(), [*others, latest]
    runs = {run.id: run for run in story.runs}
    for run_state in known:
        run, entry = run_state.spec.id, _entry(run_state)
        if run_state is latest or (run not in runs and not story.older_cost_usd):
            runs[run] = entry
        elif run in runs and (entry.cost_usd or 0.0) > (runs[run].cost_usd or 0.0):
            # It has spent more since it last published.
            runs[run] = entry
    plans = [latest.plan, story.plan, *(other.plan for other in reversed(others))]
    return replace(
        story,
        commit=latest.head or "",
        verified=latest.verified,
        issue=latest.spec.issue or story.issue or known[0].spec.issue,
        goal=story.goal or known[0].spec.goal.partition(BACKGROUND)[0],
        goal_key=story.goal_key or goal_key_of(known[0].spec),
        plan=next(filter(None, plans), ""),
        runs=tuple(runs.values()),
        work=work_of(latest),
    )


def story_line(story: TaskStory, limit: int = MAX_LINE, hide: Callable[[str], str] = str) -> str:
    """Return the hidden line, shortened to fit `limit` if it can be.

    `hide` takes secrets out of each text, since no scan of the body would find them once they are encoded.
    """
    for length in _TEXT_LENGTHS:
        data = zlib.compress(to_json(_shortened(story, length, hide)).encode(), 9)
        line = f"{MARK} story {base64.b64encode(data).decode()} -->"
        if len(line) <= min(limit, MAX_LINE):
            break
    return line


def read_story(body: str) -> TaskStory | None:
    """Return the story in the body of one of our pull requests, or None if it has none or a damaged one."""
    if not (match := _LINE.match(body)):
        return None
    try:
        data = zlib.decompressobj().decompress(base64.b64decode(match[1]), _MAX_JSON)
        story = from_data(TaskStory, json.loads(data))
    except (ValueError, zlib.error, RecursionError):
        return None
    costs = [story.older_cost_usd, *(run.cost_usd or 0.0 for run in story.runs)]
    is_sound = (
        (not story.commit or _COMMIT.fullmatch(story.commit))
        and all(map(_RUN_ID.fullmatch, story.run_ids))
        and all(math.isfinite(cost) and cost >= 0 for cost in costs)
        and all(number is None or 0 < number < 10**9 for number in (story.issue, story.after))
    )
    return _shortened(story, _TEXT_LENGTHS[0], encodable) if is_sound else None


def _entry(run_state: RunState) -> StoryRun:
    commits = tuple((commit[:12], subject) for commit, subject in run_state.commits.items())
    return StoryRun(
        run_state.spec.id, standing_of(run_state).label, run_state.spending.total.cost_usd, commits
    )


def _shortened(story: TaskStory, length: int, hide: Callable[[str], str]) -> TaskStory:
    """Return the story with no text above `length` characters, and with the commits of its latest runs only."""

    def text(whole: str, limit: int = length) -> str:
        shown = hide(whole)
        return shown if len(shown) <= limit else shown[: limit - 1] + "…" if limit else ""

    def run(whole: StoryRun, age: int) -> StoryRun:
        commits = whole.commits[-_MAX_COMMITS:] if age < length // 200 else ()
        named = tuple((commit[:12], one_line(hide(subject), 80)) for commit, subject in commits)
        return replace(whole, verdict=whole.verdict[:40], commits=named)

    work = story.work
    if work:
        review = work.review and Review(
            work.review.meets_goal, tuple(text(found, length // 16) for found in work.review.findings[:20])
        )
        reasons = text(work.test_changes, length // 4), text(work.no_review, length // 16)
        work = EarlierWork(work.outcome, text(work.summary), reasons[0], review, reasons[1], work.verified)
    older, kept = story.runs[:-MAX_RUNS], story.runs[-MAX_RUNS:]
    return replace(
        story,
        goal=text(story.goal),
        goal_key=story.goal_key[:24],
        plan=text(story.plan),
        runs=tuple(run(whole, len(kept) - 1 - index) for index, whole in enumerate(kept)),
        older_cost_usd=story.older_cost_usd + sum(whole.cost_usd or 0.0 for whole in older),
        work=work,
    )
