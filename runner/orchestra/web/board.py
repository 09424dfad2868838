"""The board of tasks, grouped by what each needs from the user, and the page that starts a run."""

from collections import Counter
from dataclasses import dataclass
from typing import Annotated
from urllib.parse import quote, urlencode

from pydantic import Field
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from orchestra.core.errors import OrchestraError
from orchestra.core.home import OrchestraHome
from orchestra.core.status import Status
from orchestra.report.verdict import STANDINGS
from orchestra.tasks.actions import RECENT_DAYS, open_issues
from orchestra.tasks.board import Glance, glance_at
from orchestra.tasks.listing import Listing
from orchestra.tasks.task import Task, pull_number
from orchestra.tasks.watched import TaskState
from orchestra.web.app_state import AppState, Form, app_state_of, query, render
from orchestra.web.live import changes, stamp_of

PAGE = 50
MAX_PAGE = 2000
GROUPS: dict[TaskState, str] = {
    "needs_you": "Needs you",
    "working": "At work",
    "in_review": "Ready to review",
    "queued": "Up next",
    "blocked": "Up next",
    "merged": "Done",
    "closed": "Done",
}


class TaskFilters(Form):
    """The board's query string."""

    q: str = ""
    """Text to find in the title or the last run's goal, or an issue's number."""
    status: Status | None = None
    """That of the last run."""
    repo: str | None = None
    limit: Annotated[int, Field(ge=1, le=MAX_PAGE)] = PAGE
    """How many tasks each group shows."""

    def matches(self, task: Task) -> bool:
        if self.status and not (task.run and task.run.status is self.status):
            return False
        words = self.q.strip().casefold()
        texts = (task.title, task.run.goal if task.run else "")
        return not words or words.lstrip("#") == str(task.issue) or any(words in t.casefold() for t in texts)


@dataclass(frozen=True)
class TaskItem:
    """One task, with the addresses that a page links to."""

    task: Task
    glance: Glance

    @classmethod
    def of(cls, home: OrchestraHome, task: Task) -> "TaskItem":
        return cls(task, glance_at(home, task))

    def url(self, page: str = "") -> str:
        repo = urlencode({"repo": self.task.repository}, errors="surrogateescape")
        return f"/tasks/{quote(self.task.id, safe='')}{page}?{repo}"

    @property
    def pull_number(self) -> int | None:
        return pull_number(self.task.pr_url)

    @property
    def pr_url(self) -> str:
        return _if_web_address(self.task.pr_url)

    @property
    def issue_url(self) -> str:
        return _if_web_address(self.task.issue_url)


def _if_web_address(url: str | None) -> str:
    """Return the address if it is a web address. In a record from elsewhere, it could be a script."""
    return url if url and url.startswith(("https://", "http://")) else ""


def index(request: Request) -> Response:
    """Render the board."""
    state, filters = app_state_of(request), query(request, TaskFilters)
    listing = state.board.read(_roots(state, filters))
    shown, totals = _shown(listing, filters)
    groups: dict[str, list[TaskItem]] = {name: [] for name in GROUPS.values()}
    for task in shown:
        groups[GROUPS[task.state]].append(TaskItem.of(state.home, task))
    has_more = len(shown) < totals.total() and filters.limit < MAX_PAGE
    return render(
        request,
        "board.html",
        groups=groups,
        totals=totals,
        warnings=listing.warnings,
        filters=filters,
        badges=STANDINGS,
        repositories=state.repositories(),
        next_limit=min(2 * filters.limit, MAX_PAGE) if has_more else None,
        stamp=stamp_of(shown, totals, listing.warnings),
    )


def follow(request: Request) -> Response:
    """Stream an event whenever the board changes."""
    state, filters = app_state_of(request), query(request, TaskFilters)

    def look() -> str:
        listing = state.board.poll(_roots(state, filters))
        return stamp_of(*_shown(listing, filters), listing.warnings)

    return changes(state, look)


def new(request: Request) -> Response:
    """Render the form that starts a run."""
    return render(
        request, "new.html", repositories=app_state_of(request).repositories(), given=request.query_params
    )


def issues(request: Request) -> Response:
    """Render the open issues to choose from. The form loads them afterwards, since that waits for the forge."""
    state = app_state_of(request)
    root = request.query_params.get("repo", "")
    if root not in state.repositories():
        trouble = "Issues are listed only for a repository that has runs. You can still type a number."
        return render(request, "pieces/issues.html", issues=[], trouble=trouble)
    try:
        found, trouble = open_issues(state.home, root), ""
    except OrchestraError as error:
        found, trouble = [], str(error)
    states = {task.issue: GROUPS[task.state] for task in state.board.poll([root]).tasks}
    return render(
        request, "pieces/issues.html", issues=found, trouble=trouble, states=states, days=RECENT_DAYS
    )


def _roots(state: AppState, filters: TaskFilters) -> list[str]:
    return [root for root in state.repositories() if filters.repo in (None, root)]


def _shown(listing: Listing, filters: TaskFilters) -> tuple[list[Task], Counter[str]]:
    """Return the tasks to show, and how many match in each group."""
    shown, totals = [], Counter[str]()
    for task in filter(filters.matches, listing.tasks):
        totals[GROUPS[task.state]] += 1
        if totals[GROUPS[task.state]] <= filters.limit:
            shown.append(task)
    return shown, totals


ROUTES = [Route("/", index), Route("/live", follow), Route("/new", new), Route("/issues", issues)]
