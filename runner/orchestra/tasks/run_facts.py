"""Reads the few facts about each run that a list of tasks needs. A stopped run's are read only once."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from orchestra.journal.store import RunRow, Store
from orchestra.tasks.list_cache import ListCache

_SPEC_FIELDS = (
    "issue",
    "branch",
    "base",
    "base_branch",
    "read_only",
    "prove_only",
    "trial",
    "setup_only",
    "label",
)
_REPLAY_LABEL = "A replay of run "


class RunFacts(NamedTuple):
    """What a run's events say about its task."""

    updated: float
    """The time of the last event that was read."""
    is_task: bool
    """False for a trial, a replay or a run that only finds a recipe."""
    issue: int | None
    branch: str
    base: str
    base_branch: str | None
    read_only: bool
    """Whether it only reads or checks, and so does not decide its task's state."""
    head: str
    """The last commit that it landed, if any."""
    pr_url: str | None
    verified: bool | None


class StoredRun(NamedTuple):
    row: RunRow
    facts: RunFacts


def stored_runs(store: Store, root: str) -> list[StoredRun]:
    """Return the repository's runs that belong to a task, oldest first."""
    cache = ListCache(store.home, root, "runs")
    known, stopped, runs = cache.load(), {}, []
    for row in reversed(store.runs(repository=root, limit=-1, trials=False)):
        values = known.get(row.id)
        if not (
            isinstance(values, list) and len(values) == len(RunFacts._fields) and values[0] == row.updated
        ):
            values = list(_read(store, row))
        if not row.status.is_live:
            stopped[row.id] = values
        runs.append(StoredRun(row, RunFacts(*values)))
    if stopped != known:
        cache.save(stopped)
    return [run for run in runs if run.facts.is_task]


def is_task(spec: Mapping[str, Any]) -> bool:
    """Return whether a run with these fields in its spec belongs to a task."""
    return not (spec["trial"] or spec["setup_only"] or _REPLAY_LABEL in (spec["label"] or ""))


def _read(store: Store, row: RunRow) -> RunFacts:
    spec = store.last_fields(row.id, "run_created", *_SPEC_FIELDS)
    # A run with no branch has landed nothing, so its events need no search.
    landed = store.last_fields(row.id, "landed", "commit") if row.branch else {}
    published = store.last_fields(row.id, "published", "url") if row.branch else {}
    return RunFacts(
        updated=row.updated,
        is_task=bool(spec) and is_task(spec),
        issue=spec.get("issue"),
        branch=spec.get("branch", ""),
        base=spec.get("base", ""),
        base_branch=spec.get("base_branch"),
        read_only=bool(spec.get("read_only") or spec.get("prove_only")),
        head=landed.get("commit", ""),
        pr_url=published.get("url"),
        verified=store.is_verified(row.id) if row.branch else None,
    )
