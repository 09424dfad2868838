"""Running suites, comparing models, and reading the results."""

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
from orchestra.web.app_state import Form, not_found, posted, render, site_of
from orchestra.web.jobs import EvalJob
from orchestra.web.live import changes, stamp_of
from orchestra.web.side_by_side import Column, Row, rows_of

# Most refusals come this soon, and are better shown beside the form.
_REFUSAL_SECONDS = 1


class EvalForm(Form):
    repo: str
    suite: str | None = None
    prompt: str | None = None
    models: str = ""
    repeat: int = 1
    max_budget: str = ""


def index(request: Request) -> Response:
    site = site_of(request)
    root = site.repository(request.query_params.get("repo")).root
    return render(
        request,
        "tests.html",
        repo=str(root),
        repositories=site.repositories(),
        suites=list_suites(root),
        chosen=request.query_params.get("suite"),
        results=list_results(root, limit=30),
        jobs=[job for job in list(site.jobs.values()) if job.is_live],
    )


async def start(request: Request) -> Response:
    site, order = site_of(request), await posted(request, EvalForm)
    models = re.findall(r"[^\s,]+", order.models)
    options: dict[str, Any] = {"max_budget": order.max_budget} if order.max_budget.strip() else {}
    job = EvalJob(order.suite or "One prompt, side by side", prompt=order.prompt or "")
    if order.suite:
        root = (await asyncio.to_thread(site.repository, order.repo)).root
        options |= {"repo": root, "repeat": order.repeat, "on_case": job.hear}

    async def compare_models() -> None:
        job.models = await compare(models, prompt=order.prompt, suite=order.suite, **options)
        job.results = [each.result for each in job.models if each.result]

    async def run_suite() -> None:
        job.results = [await ready.run()]

    if order.suite and len(models) < 2:
        ready = await plan_suite(order.suite, model=models[0] if models else None, **options)
        job.total = len(ready.cases)
        site.jobs.begin(job, run_suite)
    else:
        await asyncio.wait([site.jobs.begin(job, compare_models)], timeout=_REFUSAL_SECONDS)
        if job.error:
            raise UsageError(site.jobs.pop(job.id).error)
    return JSONResponse({"location": f"/tests/jobs/{job.id}"})


def show_job(request: Request) -> Response:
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
    job = _job(request)
    return changes(site_of(request), lambda: _stamp(job))


async def stop(request: Request) -> Response:
    if task := _job(request).task:
        task.cancel()
        await asyncio.wait([task])
    return JSONResponse({})


def show_results(request: Request) -> Response:
    ids = list(dict.fromkeys(request.query_params.getlist("id")))
    if not 1 <= len(ids) <= MAX_MODELS:
        raise UsageError(f"Choose 1 to {MAX_MODELS} results.")
    results = sorted((load_result(id, None) for id in ids), key=lambda result: result.started)
    title = " and ".join(dict.fromkeys(result.name for result in results))
    return render(request, "results.html", title=title, job=None, results=results, rows=_rows(results))


def _rows(results: Sequence[SuiteResult]) -> list[Row]:
    def name(result: SuiteResult) -> str:
        is_shared = sum(each.model == result.model for each in results) > 1
        return " ".join(filter(None, [result.model, result.id if is_shared else ""]))

    return rows_of((name(result), case) for result in results for case in result.cases)


def _column(row: ModelResult) -> Column:
    note = row.error or ("It was cut short by the output limit or the budget." if row.cut else None)
    figures = row.cost_usd, row.tokens_in + row.tokens_out, row.seconds
    title = "/".join(filter(None, [row.provider, row.model]))
    return Column(title, row.text, "error" if row.error else "", note, (), *figures)


def _job(request: Request) -> EvalJob:
    if job := site_of(request).jobs.get(request.path_params["job"]):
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
