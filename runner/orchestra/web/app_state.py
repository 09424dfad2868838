"""What every page needs: the store, the repositories, the templates and its own input."""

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
from orchestra.journal.usage import repositories
from orchestra.repo.repository import Repository
from orchestra.report.html.jinja import environment
from orchestra.web.fleet_watch import FleetWatch
from orchestra.web.jobs import EvalJobs

F = TypeVar("F", bound="Form")
TEMPLATES = Path(__file__).with_name("templates")


class Form(BaseModel):
    model_config = ConfigDict(extra="forbid")


@dataclass(frozen=True)
class AppState:
    home: OrchestraHome
    here: str | None
    is_stopping: Callable[[], bool]
    fleet: FleetWatch
    jobs: EvalJobs = field(default_factory=EvalJobs)

    def store(self) -> Store:
        return Store(self.home)

    def repositories(self) -> list[str]:
        """The one that the server was started in, then those with runs."""
        with self.store() as store:
            return list(dict.fromkeys(filter(None, [self.here, *repositories(store)])))

    def repository(self, root: str | None) -> Repository:
        """Only a known one, so that no link can have any other folder read, or any URL cloned."""
        known = self.repositories()
        if not known:
            raise UsageError("There is no repository to work in. Start `orchestra ui` inside one.")
        if root and root not in known:
            raise not_found("That repository has no runs. Start `orchestra ui` inside it.")
        return Repository.open(root or known[0], self.home)


def site_of(request: Request) -> AppState:
    site: AppState = request.app.state.site
    return site


def query(request: Request, form: type[F]) -> F:
    """A blank field is one that was left out."""
    return form.model_validate(
        {k: v for k, v in request.query_params.items() if v and k in form.model_fields}
    )


async def posted(request: Request, form: type[F]) -> F:
    return form.model_validate_json(await request.body() or b"{}")


def render(request: Request, template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    return HTMLResponse(fill(template, address=request.url.path, **values), status)


def fill(template: str, /, **values: Any) -> str:
    options = {"start_options": offered_by(Front.WEB), "resume_options": resume_options()}
    return encodable(environment(TEMPLATES).get_template(template).render(options | values))


def not_found(text: str) -> HTTPException:
    return HTTPException(404, text)
