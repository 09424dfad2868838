"""The list of runs, sorted by what each asks of a person, and the form that starts one."""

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
from orchestra.web.app_state import AppState, Form, query, render, site_of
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
    q: str = ""
    status: Status | None = None
    repo: str | None = None
    limit: Annotated[int, Field(ge=1, le=2000)] = PAGE


@dataclass(frozen=True)
class RunListItem:
    row: RunRow
    run_state: RunState
    title: str
    standing: StatusBadge
    why: str


def index(request: Request) -> Response:
    site, filters = site_of(request), query(request, RunFilters)
    rows = _rows(site, filters)
    items = [_item(site.home, row) for row in rows]
    unmerged = _unmerged(items)
    groups: dict[str, list[RunListItem]] = {name: [] for name in GROUPS}
    for item in items:
        groups[_group(item, unmerged)].append(item)
    return render(
        request,
        "manager.html",
        groups=groups,
        filters=filters,
        standings=STANDINGS,
        repositories=site.repositories(),
        next_limit=min(2 * filters.limit, 2000) if filters.limit <= len(rows) < 2000 else None,
        stamp=stamp_of(rows),
    )


def follow(request: Request) -> Response:
    site, filters = site_of(request), query(request, RunFilters)
    return changes(site, lambda: stamp_of(_rows(site, filters)))


def new(request: Request) -> Response:
    return render(
        request, "new.html", repositories=site_of(request).repositories(), given=request.query_params
    )


def _rows(site: AppState, filters: RunFilters) -> list[RunRow]:
    """A run that waits is listed however old it is."""
    with site.store() as store:

        def find(status: Status | None, limit: int) -> list[RunRow]:
            statuses, goal = [status] if status else [], filters.q.strip()
            return store.runs(
                repository=filters.repo, statuses=statuses, goal=goal, limit=limit, trials=False
            )

        waiting = [] if filters.status else find(Status.WAITING, 2000)
        return list({row.id: row for row in (*waiting, *find(filters.status, filters.limit))}.values())


@lru_cache(500)
def _item(home: OrchestraHome, row: RunRow) -> RunListItem:
    redact = redactor_for(home, row.id)
    with Store(home) as store:
        events = [redacted(event, redact) for event in store.events(row.id, kinds=TELLING_EVENTS)]
    run_state = RunState.of(events).standing_at(row.status)
    standing = standing_of(run_state)
    return RunListItem(row, run_state, title_of(run_state), standing, _why(run_state, standing))


def _why(run_state: RunState, standing: StatusBadge) -> str:
    """The one line that most helps to decide what to do with it."""
    if run_state.wants_approval:
        return "The plan: " + re.sub(r"^- \[.\] ", "", run_state.reason, flags=re.M).replace("\n", " · ")
    if run_state.status.is_live or (run_state.reason and not run_state.status.is_finished):
        return run_state.reason
    if run_state.status is Status.INTERRUPTED:
        return "Its process died. It can be resumed."
    if run_state.status is Status.SUCCEEDED and not run_state.head:
        return run_state.summary
    return f"{standing.why[0].upper()}{standing.why[1:]}." if standing.why else run_state.summary


def _group(item: RunListItem, unmerged: set[str]) -> str:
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
    """The runs whose branch still exists, and holds work that its base branch lacks."""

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
