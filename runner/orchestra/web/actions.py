"""The routes that start and steer runs. Each run is detached, so that it outlives the server."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Literal, TypeVar

from pydantic import Base64Bytes, create_model
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from orchestra.config.run_options import Front, RunOption, offered_by, resume_options
from orchestra.core.attachments import MAX_TOTAL_BYTES
from orchestra.core.errors import UsageError
from orchestra.core.media import Attachment
from orchestra.core.text import one_line
from orchestra.runs import api
from orchestra.runs.handle import Run
from orchestra.tasks.actions import issue_number
from orchestra.tasks.take_attempt import take_attempt
from orchestra.web.app_state import Form, not_found, posted

# Room for the attachments in base64, and for the rest of the form.
_MAX_BODY_BYTES = MAX_TOTAL_BYTES * 4 // 3 + 2_000_000


class Upload(Form):
    """An attached file. A form sends its content, and never a path for the server to read."""

    name: str
    data: Base64Bytes


class RunOptionsForm(Form):
    """A form with run options. Their values stay text, so that the run's own validation reports errors."""

    run_options: ClassVar[Sequence[RunOption]] = ()
    attach: Sequence[Upload] = ()

    def attachments(self) -> list[Attachment]:
        return [Attachment(upload.name, upload.data) for upload in self.attach]

    def options(self) -> dict[str, Any]:
        """Return the run options that were filled in, as keywords for the API."""
        values = {}
        for option in self.run_options:
            value = getattr(self, option.name)
            if option.type is list:
                value = [line.strip() for line in value.splitlines() if line.strip()]
            values[option.name] = value.strip() if isinstance(value, str) else value
        return {name: value for name, value in values.items() if value}


F = TypeVar("F", bound=RunOptionsForm)


def _with_fields(options: Sequence[RunOption]) -> Callable[[type[F]], type[F]]:
    """Return a class decorator that gives a form one field for each option."""

    def extend(form: type[F]) -> type[F]:
        form.run_options = options
        fields: dict[str, Any] = {
            option.name: (bool, False) if option.type is bool else (str, "") for option in options
        }
        return create_model(form.__name__, __base__=form, **fields)

    return extend


@_with_fields(offered_by(Front.WEB))
class StartForm(RunOptionsForm):
    """The form that starts a run."""

    goal: str = ""
    repo: str
    issue: str = ""


class CommentForm(Form):
    """A review comment on one line of the diff."""

    path: str
    side: Literal["old", "new"]
    line: int
    code: str
    text: str


@_with_fields(resume_options())
class ActionForm(RunOptionsForm):
    """The form for every action on an existing run. Each action reads only the fields that it needs."""

    text: str = ""
    comments: Sequence[CommentForm] = ()
    at: int = 0
    ref: str = ""
    allow_protected: bool = False


async def start(request: Request) -> Response:
    """Start a run, and answer with the address of its page."""
    form = await posted(request, StartForm)
    if not form.repo.strip():
        raise UsageError("Name the repository, by its path or its URL.")
    options: dict[str, Any] = form.options() | {
        "issue": issue_number(form.issue),
        "attach": form.attachments(),
    }
    run = await api.start(form.goal.strip() or None, repo=form.repo.strip(), detach=True, **options)
    return _go_to(run)


async def act(request: Request) -> Response:
    """Apply the action that the path names to a run."""
    form, run = await posted(request, ActionForm), await api.find(request.path_params["run"], repo=None)
    changes, files = form.options(), form.attachments()
    match request.path_params["action"]:
        case "approve":
            await run.approve(form.text, attach=files, detach=True, **changes)
        case "reject":
            await run.reject(form.text, attach=files, detach=True, **changes)
        case "send":
            await run.send(follow_up(form.text, form.comments), attach=files, detach=True, **changes)
        case "resume" if form.text.strip() or files:
            await run.send(form.text, attach=files, detach=True, **changes)
        case "resume":
            await run.resume(detach=True, **changes)
        case "cancel":
            await run.cancel()
        case "publish":
            await run.publish(allow_protected=form.allow_protected)
        case "fork":
            return _go_to(await run.fork(form.at, hint=form.text, detach=True, **changes))
        case "take":
            return _go_to(await take_attempt(run, form.ref))
        case other:
            raise not_found(f"There is no action `{other}`.")
    return JSONResponse({})


def follow_up(text: str, comments: Sequence[CommentForm]) -> str:
    """Join a message and review comments into one message.

    Each comment quotes its line, because line numbers change as the team works.
    """
    if not comments:
        return text
    parts = [text.strip(), "I reviewed the change. Address each of these comments."]
    for comment in sorted(comments, key=lambda comment: (comment.path, comment.line)):
        place = f"{comment.path}:{comment.line}" + (" (a removed line)" if comment.side == "old" else "")
        parts.append(f"{place}\n> {one_line(comment.code, 300)}\n{comment.text.strip()}")
    return "\n\n".join(filter(None, parts))


def _go_to(run: Run) -> Response:
    return JSONResponse({"location": f"/runs/{run.id}"})


ROUTES = [
    Route("/runs", start, methods=["POST"], max_body_size=_MAX_BODY_BYTES),
    Route("/runs/{run}/{action}", act, methods=["POST"], max_body_size=_MAX_BODY_BYTES),
]
