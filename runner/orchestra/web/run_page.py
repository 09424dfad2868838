"""A run's page. It loads with the start of the diff and the end of the timeline, and fetches the rest on demand."""

from dataclasses import dataclass
from functools import lru_cache
from typing import TypeVar
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from orchestra.core.errors import OrchestraError, UsageError
from orchestra.core.home import OrchestraHome
from orchestra.journal.store import RunRow, Store
from orchestra.records.additions import additions_to
from orchestra.records.run_branch import history_of, patch_of
from orchestra.records.run_secrets import redactor_for
from orchestra.records.stored_settings import team_of
from orchestra.report.html.page import LineBudget, RunPage
from orchestra.report.html.pictures import ServedSources
from orchestra.report.stored_files import StoredFiles, as_picture
from orchestra.runs.limit_remedy import remedy_for
from orchestra.tasks.run_facts import is_task
from orchestra.tasks.take_attempt import attempts_of, can_take
from orchestra.web.app_state import app_state_of, not_found, render
from orchestra.web.live import changes, stamp_of

T = TypeVar("T")
LINES_AT_ONCE = 150
FILES_AT_ONCE = 30
ENTRIES_AT_ONCE = 100
ATTEMPT_LINES = 2000


@dataclass(frozen=True)
class LoadedRun:
    """What a run's page shows."""

    page: RunPage
    trouble: str
    """Why the change cannot be read."""
    raised: dict[str, str]
    """The settings that would lift the limit at which the run stopped."""


def show(request: Request) -> Response:
    """Render a run's page."""
    row = _row(request)
    loaded = _load(app_state_of(request).home, row)
    has_task = is_task(vars(loaded.page.run_state.spec))
    # Not in `loaded`: a branch moves without any event.
    run_state = loaded.page.run_state
    moved = "" if run_state.status.is_live else additions_to(run_state, app_state_of(request).home).unverified
    return _render(
        request, "live_run.html", row, **vars(loaded), unverified=moved, is_task=has_task, stamp=stamp_of(row)
    )


def follow(request: Request) -> Response:
    """Stream an event whenever the run changes."""
    state, run_id = app_state_of(request), _row(request).id

    def look() -> str:
        try:
            with state.store() as store:
                return stamp_of(store.find(run_id))
        except UsageError:
            return "removed"

    return changes(state, look)


def files(request: Request) -> Response:
    """Render the next batch of files in the diff."""
    row, page = _page(request)
    return _render(request, "pieces/files.html", row, page=page, start=request.path_params["start"])


def part(request: Request) -> Response:
    """Render one chunk of a file's diff."""
    row, page = _page(request)
    file = _at(page.files, request.path_params["file"])
    return _render(request, "pieces/part.html", row, part=_at(file.parts, request.path_params["part"]))


def entries(request: Request) -> Response:
    """Render an earlier batch of the timeline."""
    row, page = _page(request)
    return _render(request, "pieces/entries.html", row, page=page, end=request.path_params["end"])


def step(request: Request) -> Response:
    """Render one step, with the change that it made."""
    row, page = _page(request)
    found, patch, trouble = _at(page.steps, request.path_params["number"] - 1), b"", ""
    try:
        if found.before and found.after:
            patch = history_of(page.run_state, app_state_of(request).home).patch(found.before, found.after)
    except OrchestraError as error:
        trouble = str(error)
    return _render(request, "pieces/step.html", row, step=found, files=page.files_in(patch), trouble=trouble)


def media(request: Request) -> Response:
    """Send one of the run's files. Only a picture that can hold no script is shown; the rest are downloads."""
    _, page = _page(request)
    file = page.media.get(request.path_params["commit"])
    data = StoredFiles(page.run_state.spec, app_state_of(request).home).read(file) if file else None
    if file is None or data is None:
        raise not_found("The run has no such file.")
    if picture := as_picture(data):
        return Response(data, media_type=picture.media_type)
    disposition = f"attachment; filename*=UTF-8''{quote(file.name[-200:], safe='', errors='replace')}"
    return Response(data, media_type="application/octet-stream", headers={"Content-Disposition": disposition})


def attempts(request: Request) -> Response:
    """Render the run's change beside the other attempts and work that it kept."""
    row, page = _page(request)
    shown = [
        {**vars(attempt), "files": page.files_in(attempt.patch)}
        for attempt in attempts_of(page.run_state, app_state_of(request).home)
    ]
    values = {"attempts": shown, "attempt_lines": ATTEMPT_LINES, "can_take": can_take(page.run_state)}
    return _render(request, "attempts.html", row, page=page, **values)


def _render(request: Request, template: str, row: RunRow, **values: object) -> Response:
    sizes = {"files_at_once": FILES_AT_ONCE, "entries_at_once": ENTRIES_AT_ONCE}
    lines = LineBudget(LINES_AT_ONCE)
    url = f"/runs/{row.id}"
    return render(
        request,
        template,
        url=url,
        sources=ServedSources(url),
        lines=lines,
        line_budget=LineBudget,
        **sizes,
        **values,
    )


def _row(request: Request) -> RunRow:
    state = app_state_of(request)
    with state.store() as store:
        try:
            return store.find(request.path_params["run"], state.here)
        except UsageError as error:
            raise not_found(str(error)) from error


def _page(request: Request) -> tuple[RunRow, RunPage]:
    row = _row(request)
    return row, _load(app_state_of(request).home, row).page


@lru_cache(4)
def _load(home: OrchestraHome, row: RunRow) -> LoadedRun:
    """Read a run's events and patch. The row changes with every event, so it serves as the cache key."""
    with Store(home) as store:
        events = store.events(row.id)
    try:
        patch, trouble = patch_of(events, home), ""
    except OrchestraError as error:
        patch, trouble = b"", str(error)
    page = RunPage(events, row.status, patch, redactor_for(home, row.id))
    remedy = remedy_for(page.run_state)
    raised = {remedy.setting: remedy.higher(team_of(events)), "agent": remedy.member or ""} if remedy else {}
    return LoadedRun(page, trouble, raised)


def _at(items: list[T], index: int) -> T:
    if not 0 <= index < len(items):
        raise not_found("The run has no such part. Reload the page.")
    return items[index]


ROUTES = [
    Route("/runs/{run}", show),
    Route("/runs/{run}/live", follow),
    Route("/runs/{run}/attempts", attempts),
    Route("/runs/{run}/media/{commit}", media),
    Route("/runs/{run}/files/{start:int}", files),
    Route("/runs/{run}/files/{file:int}/{part:int}", part),
    Route("/runs/{run}/entries/{end:int}", entries),
    Route("/runs/{run}/steps/{number:int}", step),
]
