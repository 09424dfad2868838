"""The pages that run suites, compare models and show the results."""

import asyncio
import re
from collections.abc import Sequence
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from orchestra.core.errors import UsageError
from orchestra.evals.compare import MAX_MODELS, ModelResult, compare
from orchestra.evals.results import SuiteResult
from orchestra.evals.run_suite import plan_suite
from orchestra.evals.storage import list_results, load_result
from orchestra.evals.suites import list_suites
from orchestra.web.app_state import Form, app_state_of, not_found, posted, render
from orchestra.web.jobs import EvalJob
from orchestra.web.live import changes, stamp_of
from orchestra.web.side_by_side import Column, Row, rows_of

# Most errors in a request appear within this time, and can then be shown beside the form.
_REFUSAL_SECONDS = 1


class EvalForm(Form):
    """The form that starts a suite or a comparison."""

    repo: str
    suite: str | None = None
    prompt: str | None = None
    models: str = ""
    repeat: int = 1
    max_budget: str = ""


def index(request: Request) -> Response:
    """Render the suites, the jobs in progress and the stored results."""
    state = app_state_of(request)
    root = state.repository(request.query_params.get("repo")).root
    return render(
        request,
        "tests.html",
        repo=str(root),
        repositories=state.repositories(),
        suites=list_suites(root),
        chosen=request.query_params.get("suite"),
        results=list_results(root, limit=30),
        jobs=[job for job in list(state.jobs.values()) if job.is_live],
    )


async def start(request: Request) -> Response:
    """Start a suite or a comparison, and answer with the address of its page."""
    state, form = app_state_of(request), await posted(request, EvalForm)
    models = re.findall(r"[^\s,]+", form.models)
    options: dict[str, Any] = {"max_budget": form.max_budget} if form.max_budget.strip() else {}
    job = EvalJob(form.suite or "One prompt, side by side", prompt=form.prompt or "")
    if form.suite:
        root = (await asyncio.to_thread(state.repository, form.repo)).root
        options |= {"repo": root, "repeat": form.repeat, "on_case": job.add_case}

    async def compare_models() -> None:
        job.models = await compare(models, prompt=form.prompt, suite=form.suite, **options)
        job.results = [row.result for row in job.models if row.result]

    async def run_suite() -> None:
        job.results = [await plan.run()]

    if form.suite and len(models) < 2:
        plan = await plan_suite(form.suite, model=models[0] if models else None, **options)
        job.total = len(plan.cases)
        state.jobs.begin(job, run_suite)
    else:
        await asyncio.wait([state.jobs.begin(job, compare_models)], timeout=_REFUSAL_SECONDS)
        if job.error:
            raise UsageError(state.jobs.pop(job.id).error)
    return JSONResponse({"location": f"/tests/jobs/{job.id}"})


def show_job(request: Request) -> Response:
    """Render a job's results so far."""
    job = _job(request)
    stamp = _stamp(job)
    if job.results:
        rows = _rows(job.results)
    elif job.models:
        rows = [Row("Answers", list(map(_column, job.models)))]
    else:
        rows = rows_of((", ".join(case.response.models), case) for case in list(job.cases))
    values = {"title": job.title, "job": job, "results": job.results, "rows": rows}
    return render(request, "results.html", live=f"/tests/jobs/{job.id}/live", stamp=stamp, **values)


def follow(request: Request) -> Response:
    """Stream an event whenever the job changes."""
    job = _job(request)
    return changes(app_state_of(request), lambda: _stamp(job))


async def stop(request: Request) -> Response:
    """Cancel a job, and wait until it has stopped."""
    if task := _job(request).task:
        task.cancel()
        await asyncio.wait([task])
    return JSONResponse({})


def show_results(request: Request) -> Response:
    """Render stored results side by side."""
    ids = list(dict.fromkeys(request.query_params.getlist("id")))
    if not 1 <= len(ids) <= MAX_MODELS:
        raise UsageError(f"Choose 1 to {MAX_MODELS} results.")
    results = sorted((load_result(id, None) for id in ids), key=lambda result: result.started)
    title = " and ".join(dict.fromkeys(result.name for result in results))
    return render(request, "results.html", title=title, job=None, results=results, rows=_rows(results))


def _rows(results: Sequence[SuiteResult]) -> list[Row]:
    def name(result: SuiteResult) -> str:
        is_shared = sum(other.model == result.model for other in results) > 1
        return " ".join(filter(None, [result.model, result.id if is_shared else ""]))

    return rows_of((name(result), case) for result in results for case in result.cases)


def _column(row: ModelResult) -> Column:
    note = row.error or ("It was cut short by the output limit or the budget." if row.cut else None)
    figures = row.cost_usd, row.tokens_in + row.tokens_out, row.seconds
    title = "/".join(filter(None, [row.provider, row.model]))
    return Column(title, row.text, "error" if row.error else "", note, (), *figures)


def _job(request: Request) -> EvalJob:
    if job := app_state_of(request).jobs.get(request.path_params["job"]):
        return job
    raise not_found("This ended with an earlier server. The results of suites are listed under Tests.")


def _stamp(job: EvalJob) -> str:
    return stamp_of(len(job.cases), job.is_live)


ROUTES = [
    Route("/tests", index),
    Route("/tests/results", show_results),
    Route("/tests/jobs", start, methods=["POST"]),
    Route("/tests/jobs/{job}", show_job),
    Route("/tests/jobs/{job}/live", follow),
    Route("/tests/jobs/{job}/stop", stop, methods=["POST"]),
]
