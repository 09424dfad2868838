"""What every page shares: the server's state, and helpers to read forms and render templates."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse

from orchestra.config.run_options import Front, offered_by, resume_options
from orchestra.core.errors import UsageError
from orchestra.core.home import OrchestraHome
from orchestra.core.text import encodable
from orchestra.journal.store import Store
from orchestra.repo.repository import Repository
from orchestra.report.html.jinja import environment
from orchestra.runs.fleet import Fleet
from orchestra.tasks.board import Board
from orchestra.tasks.listing import known_repositories
from orchestra.web.jobs import EvalJobs

F = TypeVar("F", bound="Form")
TEMPLATES = Path(__file__).with_name("templates")
_REFRESH_SECONDS = 1
_NEWEST = 50


class Form(BaseModel):
    """The base class of posted forms and query strings. Unknown fields are refused."""

    model_config = ConfigDict(extra="forbid")


class FleetWatch:
    """Refreshes this machine's copies of a fleet's runs while a page is open."""

    def __init__(self, fleet: Fleet | None, repository: str | None) -> None:
        self._fleet = fleet
        self._repository = repository
        self._refreshing: asyncio.Task[None] | None = None

    def refresh_soon(self) -> None:
        """Start a refresh unless one is under way. It never waits, so a fleet that is down delays no page."""
        if self._fleet and (self._refreshing is None or self._refreshing.done()):
            self._refreshing = asyncio.create_task(self._refresh(self._fleet))

    async def _refresh(self, fleet: Fleet) -> None:
        await fleet.discover(self._repository, limit=_NEWEST)
        await asyncio.sleep(_REFRESH_SECONDS)


@dataclass(frozen=True)
class AppState:
    """The state that all requests share."""

    home: OrchestraHome
    here: str | None
    """The repository that the server was started in."""
    is_stopping: Callable[[], bool]
    fleet: FleetWatch
    board: Board
    jobs: EvalJobs = field(default_factory=EvalJobs)

    def store(self) -> Store:
        return Store(self.home)

    def repositories(self) -> list[str]:
        """Return the repository that the server was started in, then those that have runs."""
        return known_repositories(self.home, self.here)

    def repository(self, root: str | None) -> Repository:
        """Open a known repository. Others are refused, so that no link can read a folder or clone a URL."""
        known = self.repositories()
        if not known:
            raise UsageError("There is no repository to work in. Start `orchestra ui` inside one.")
        if root and root not in known:
            raise not_found("That repository has no runs. Start `orchestra ui` inside it.")
        return Repository.open(root or known[0], self.home)


def app_state_of(request: Request) -> AppState:
    """Return the state of the server that got this request."""
    state: AppState = request.app.state.orchestra
    return state


def query(request: Request, form: type[F]) -> F:
    """Return the query string as a form. A blank field counts as absent."""
    return form.model_validate(
        {k: v for k, v in request.query_params.items() if v and k in form.model_fields}
    )


async def posted(request: Request, form: type[F]) -> F:
    """Return the request's JSON body as a form."""
    return form.model_validate_json(await request.body() or b"{}")


def render(request: Request, template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    """Return a template as an HTML response."""
    return HTMLResponse(fill(template, address=request.url.path, **values), status)


def fill(template: str, /, **values: Any) -> str:
    """Return the text of a rendered template."""
    options = {"start_options": offered_by(Front.WEB), "resume_options": resume_options()}
    return encodable(environment(TEMPLATES).get_template(template).render(options | values))


def not_found(text: str) -> HTTPException:
    """Return the exception for a 404 response with this message."""
    return HTTPException(404, text)
