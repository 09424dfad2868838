"""What a person does to a run. Whatever sets one going detaches it, so that it outlives the server."""

from collections.abc import Sequence
from typing import Any, Literal

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from orchestra.core.errors import UsageError
from orchestra.core.text import one_line
from orchestra.runs import api
from orchestra.runs.handle import Run
from orchestra.web.app_state import Form, not_found, posted


class LimitsForm(Form):
    """As typed. The run's own checks say what is wrong with them."""

    model: str = ""
    account: str = ""
    max_steps: str = ""
    max_budget: str = ""
    timeout: str = ""

    def settings(self) -> dict[str, Any]:
        names = (*LimitsForm.model_fields, "max_routing_loops", "agent", "workflow", "base")
        return {name: value for name in names if (value := getattr(self, name, "").strip())}


class StartForm(LimitsForm):
    goal: str = ""
    repo: str
    base: str = ""
    agent: str = ""
    workflow: str = ""
    checks: str = ""
    approve_plan: bool = False
    pr: bool = False
    read_only: bool = False


class CommentForm(Form):
    path: str
    side: Literal["old", "new"]
    line: int
    code: str
    text: str


class ActionForm(LimitsForm):
    text: str = ""
    comments: Sequence[CommentForm] = ()
    max_routing_loops: str = ""
    agent: str = ""
    at: int = 0
    allow_protected: bool = False


async def start(request: Request) -> Response:
    form = await posted(request, StartForm)
    if not form.repo.strip():
        raise UsageError("Name the repository, by its path or its URL.")
    checks = [line.strip() for line in form.checks.splitlines() if line.strip()]
    options = form.settings() | form.model_dump(include={"approve_plan", "pr", "read_only"})
    options |= {"checks": checks} if checks else {}
    run = await api.start(form.goal.strip() or None, repo=form.repo.strip(), detach=True, **options)
    return _go_to(run)


async def act(request: Request) -> Response:
    form, run = await posted(request, ActionForm), await api.find(request.path_params["run"], repo=None)
    changes = form.settings()
    match request.path_params["action"]:
        case "approve":
            await run.approve(form.text, detach=True, **changes)
        case "reject":
            await run.reject(form.text, detach=True, **changes)
        case "send":
            await run.send(follow_up(form.text, form.comments), detach=True, **changes)
        case "resume" if form.text.strip():
            await run.send(form.text, detach=True, **changes)
        case "resume":
            await run.resume(detach=True, **changes)
        case "cancel":
            await run.cancel()
        case "publish":
            await run.publish(allow_protected=form.allow_protected)
        case "fork":
            return _go_to(await run.fork(form.at, hint=form.text, detach=True, **changes))
        case other:
            raise not_found(f"There is no action `{other}`.")
    return JSONResponse({})


def follow_up(text: str, comments: Sequence[CommentForm]) -> str:
    """One message. Each comment quotes its line, since the numbers move as the team works."""
    if not comments:
        return text
    parts = [text.strip(), "I reviewed the change. Address each of these comments."]
    for each in sorted(comments, key=lambda each: (each.path, each.line)):
        place = f"{each.path}:{each.line}" + (" (a removed line)" if each.side == "old" else "")
        parts.append(f"{place}\n> {one_line(each.code, 300)}\n{each.text.strip()}")
    return "\n\n".join(filter(None, parts))


def _go_to(run: Run) -> Response:
    return JSONResponse({"location": f"/runs/{run.id}"})


ROUTES = [Route("/runs", start, methods=["POST"]), Route("/runs/{run}/{action}", act, methods=["POST"])]
