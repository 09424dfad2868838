"""The list of runs, grouped by what each needs from the user, and the page that starts one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated

from pydantic import Field
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from orchestra.core.errors import OrchestraError
from orchestra.core.home import OrchestraHome, orchestra_home
from orchestra.core.status import Status
from orchestra.journal.store import RunRow, Store
from orchestra.records.run_secrets import redactor_for
from orchestra.repo.repository import Repository
from orchestra.report.html.page import redacted, title_of
from orchestra.report.run_state import RunState
from orchestra.report.verdict import STANDINGS, TELLING_EVENTS, StatusBadge, standing_of
from orchestra.web.app_state import AppState, Form, app_state_of, query, render
from orchestra.web.live import changes, stamp_of

PAGE = 50
GROUPS = WAITING, READY, STOPPED, WORKING, DONE = (
    "Waiting for you",
    "Ready to review",
    "Stopped short",
    "At work",
    "Done",
)


class RunFilters(Form):
    """The list's query string. `q` is text to find in the goal."""

    q: str = ""
    status: Status | None = None
    repo: str | None = None
    limit: Annotated[int, Field(ge=1, le=2000)] = PAGE


@dataclass(frozen=True)
class RunListItem:
    """One run, as the list shows it."""

    row: RunRow
    run_state: RunState
    title: str
    badge: StatusBadge
    why: str


def index(request: Request) -> Response:
    """Render the list of runs."""
    state, filters = app_state_of(request), query(request, RunFilters)
    rows = _rows(state, filters)
    items = [_item(state.home, row) for row in rows]
    unmerged = _unmerged(items)
    groups: dict[str, list[RunListItem]] = {name: [] for name in GROUPS}
    for item in items:
        groups[_group(item, unmerged)].append(item)
    return render(
        request,
        "manager.html",
        groups=groups,
        filters=filters,
        badges=STANDINGS,
        repositories=state.repositories(),
        next_limit=min(2 * filters.limit, 2000) if filters.limit <= len(rows) < 2000 else None,
        stamp=stamp_of(rows),
    )


def follow(request: Request) -> Response:
    """Stream an event whenever the list changes."""
    state, filters = app_state_of(request), query(request, RunFilters)
    return changes(state, lambda: stamp_of(_rows(state, filters)))


def new(request: Request) -> Response:
    """Render the form that starts a run."""
    return render(
        request, "new.html", repositories=app_state_of(request).repositories(), given=request.query_params
    )


def _rows(state: AppState, filters: RunFilters) -> list[RunRow]:
    """Return the runs to list. Waiting runs are included however old they are."""
    with state.store() as store:

        def find(status: Status | None, limit: int) -> list[RunRow]:
            statuses, goal = [status] if status else [], filters.q.strip()
            return store.runs(
                repository=filters.repo, statuses=statuses, goal=goal, limit=limit, trials=False
            )

        waiting = [] if filters.status else find(Status.WAITING, 2000)
        return list({row.id: row for row in (*waiting, *find(filters.status, filters.limit))}.values())


@lru_cache(500)
def _item(home: OrchestraHome, row: RunRow) -> RunListItem:
    """Return a run's list item. The row changes with every event, so it serves as the cache key."""
    redact = redactor_for(home, row.id)
    with Store(home) as store:
        events = [redacted(event, redact) for event in store.events(row.id, kinds=TELLING_EVENTS)]
    run_state = RunState.of(events).standing_at(row.status)
    badge = standing_of(run_state)
    return RunListItem(row, run_state, title_of(run_state), badge, _why(run_state, badge))


def _why(run_state: RunState, badge: StatusBadge) -> str:
    """Return the line that best helps the user decide what to do with a run."""
    if run_state.wants_approval:
        return "The plan: " + re.sub(r"^- \[.\] ", "", run_state.reason, flags=re.M).replace("\n", " · ")
    if run_state.status.is_live or (run_state.reason and not run_state.status.is_finished):
        return run_state.reason
    if run_state.status is Status.INTERRUPTED:
        return "Its process died. It can be resumed."
    if run_state.status is Status.SUCCEEDED and not run_state.head:
        return run_state.summary
    return f"{badge.why[0].upper()}{badge.why[1:]}." if badge.why else run_state.summary


def _group(item: RunListItem, unmerged: set[str]) -> str:
    """Return the heading that a run is listed under."""
    status = item.row.status
    if status is Status.WAITING:
        return WAITING
    if status.is_live:
        return WORKING
    if status in (Status.CANCELLED, Status.NO_CHANGES) or (
        item.run_state.branch and item.row.id not in unmerged
    ):
        return DONE if status is not Status.INTERRUPTED else STOPPED
    if status is Status.SUCCEEDED:
        return READY if item.run_state.branch else DONE
    return STOPPED


def _unmerged(items: Sequence[RunListItem]) -> set[str]:
    """Return the ids of runs whose branch still exists and has commits that its base branch lacks."""

    @lru_cache
    def branches(repository: str, base: str | None) -> list[str] | None:
        target = f"--no-merged=refs/heads/{base}" if base else "--no-merged=HEAD"
        try:
            return (
                Repository.open(repository, orchestra_home())
                .git("for-each-ref", "--format=%(refname)", target, "refs/heads/")
                .text.split()
            )
        except (OrchestraError, OSError):
            return None

    def is_open(item: RunListItem) -> bool:
        found = branches(item.row.repository, item.run_state.spec.base_branch)
        return found is None or f"refs/heads/{item.run_state.branch}" in found

    return {item.row.id for item in items if item.run_state.branch and is_open(item)}


ROUTES = [Route("/", index), Route("/live", follow), Route("/new", new)]
