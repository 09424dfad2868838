"""A task's page, which lists its runs, and the page that confirms its merge."""

import asyncio

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from orchestra.core.errors import UsageError
from orchestra.tasks import actions
from orchestra.tasks.board import glance_at_run
from orchestra.tasks.task import Task
from orchestra.web.app_state import Form, app_state_of, not_found, posted, render
from orchestra.web.board import TaskItem
from orchestra.web.live import changes, stamp_of


class MergeForm(Form):
    """The head commit and the base branch that the user was shown."""

    head: str
    base: str


def show(request: Request) -> Response:
    """Render a task with its runs, newest first."""
    state, task = app_state_of(request), _task(request)
    with state.store() as store:
        rows = [store.find(run_id) for run_id in task.stored_runs]
    stored = {row.id: (row, glance_at_run(state.home, row)) for row in rows}
    runs = {run_id: stored.get(run_id) for run_id in reversed(task.runs)}
    return render(request, "task.html", item=TaskItem.of(state.home, task), runs=runs, stamp=stamp_of(task))


def follow(request: Request) -> Response:
    """Stream an event whenever the task changes."""
    state, task = app_state_of(request), _task(request)

    def look() -> str:
        return stamp_of(*(each for each in state.board.poll([task.repository]).tasks if each.id == task.id))

    return changes(state, look)


def confirm_merge(request: Request) -> Response:
    """Render the question before a merge. This page is not live, so what it names cannot change unseen."""
    item = TaskItem.of(app_state_of(request).home, _task(request))
    return render(request, "merge.html", item=item, question=actions.merge_question(item.task))


async def merge(request: Request) -> Response:
    """Merge the task's pull request."""
    form, task = await posted(request, MergeForm), await asyncio.to_thread(_task, request)
    await asyncio.to_thread(actions.merge, app_state_of(request).home, task, form.head, form.base)
    return JSONResponse({"location": "/"})


def _task(request: Request) -> Task:
    """Return the task that the path names, by its id or that of any of its runs."""
    state, name, repo = app_state_of(request), request.path_params["task"], request.query_params.get("repo")
    roots = [root for root in state.repositories() if repo in (None, root)]
    found = [task for task in state.board.read(roots).tasks if name == task.id or name in task.runs]
    if not found:
        raise not_found(f"There is no task `{name}`.")
    if len(found) > 1:
        raise UsageError(f"Several repositories have a task `{name}`. Open it from the board.")
    return found[0]


ROUTES = [
    Route("/tasks/{task}", show),
    Route("/tasks/{task}/live", follow),
    Route("/tasks/{task}/merge", confirm_merge),
    Route("/tasks/{task}/merge", merge, methods=["POST"]),
]
