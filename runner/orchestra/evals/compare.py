"""Runs one prompt or suite on several models or engines at once."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import zip_longest
from typing import Any

from orchestra.config.engines import Variant, variants
from orchestra.config.model_choice import provider_of
from orchestra.core.crash import describe
from orchestra.core.engines import engine_names
from orchestra.core.errors import OrchestraError, UsageError
from orchestra.core.extensions import Extensions
from orchestra.core.messages import Stop, Usage
from orchestra.evals.ask import SingleModel, checked_prompt
from orchestra.evals.evaluate import Evaluator
from orchestra.evals.results import AssertionResult, SuiteResult, total_cost
from orchestra.evals.run_suite import OnCase, SuiteRun, planner_for
from orchestra.evals.schema import Expected, Suite
from orchestra.evals.shared_budget import DEFAULT_JOBS, Share, SharedBudget

MAX_MODELS = 16


@dataclass(frozen=True)
class ModelResult:
    """One row of a comparison. For a suite, the figures are sums over its cases, the judge left out."""

    provider: str
    model: str
    error: str | None = None
    """Why it gave no answer. For a suite, the first of its cases' errors."""
    text: str = ""
    """The answer to a prompt. A suite's answers are in `result`."""
    cut: bool = False
    """The answer to a prompt ended at the output limit or the budget."""
    length: int = 0
    tokens_in: int = 0
    tokens_out: int = 0
    cost_usd: float | None = 0.0
    seconds: float = 0.0
    pass_rate: float | None = None
    """The share of a suite's cases, or of a prompt's assertions, that passed."""
    assertions: tuple[AssertionResult, ...] = ()
    result: SuiteResult | None = None
    engine: str | None = None
    """The engine that it was asked to run on, if any."""


async def compare(
    candidates: Sequence[str],
    *,
    prompt: str | None = None,
    suite: Suite | str | None = None,
    **options: Any,
) -> list[ModelResult]:
    """Run a prompt or a suite on each model, and return a row for each, in order.

    A model that fails or has no key gets a row with its `error`. With `prompt`, the options are those of
    `ask`, `expected` and `judge_model`. With `suite`, they are those of `run_suite`, except for recordings.
    `max_budget` is for all the models together. With a suite, `engine` names one or several engines, and
    each gets a row for every model that it can call.
    """
    engines = engine_names(options.pop("engine", None))
    if engines and suite is None:
        raise UsageError(
            "An engine works on a repository, so compare engines on a suite, or with `orchestra bench`."
        )
    names = list(dict.fromkeys(name.strip() for name in candidates if name.strip()))
    if not (names or engines) or len(names) > MAX_MODELS:
        raise UsageError(f"Name 1 to {MAX_MODELS} models to compare. `orchestra models` lists them.")
    if prompt is not None and suite is None:
        return await _on_prompt(names, checked_prompt(prompt), **options)
    if suite is not None and prompt is None:
        return await _on_suite(variants(engines, names), suite, **options)
    raise UsageError("Give a prompt or a suite to compare the models on, and not both.")


async def _on_prompt(
    names: list[str],
    prompt: str,
    *,
    system: str = "",
    expected: Expected | Mapping[str, Any] | None = None,
    judge_model: str | None = None,
    models: Mapping[str, Any] | None = None,
    **settings: Any,
) -> list[ModelResult]:
    extensions, rows = Extensions(models=models or {}), dict[str, ModelResult]()
    evaluator = None if expected is None else await Evaluator.of(expected, judge_model, settings, extensions)
    single_models: dict[str, SingleModel] = {}
    for name in names:
        try:
            single_models[name] = await SingleModel.of({**settings, "model": name}, extensions)
        except UsageError as error:
            rows[name] = _row(name, error=describe(error))
    _require_usable_model(names, rows)

    async def answer(name: str, allocation: Share) -> None:
        try:
            if name not in rows:
                reply = await single_models[name].say(prompt, allocation, system)
                row = _row(reply.model, text=reply.text, cut=reply.stop is Stop.CUT)
                rows[name] = _with_figures(
                    row, len(reply.text.strip()), reply.tokens, reply.cost_usd, reply.seconds
                )
            if evaluator:
                assertions = await evaluator.examine(prompt, rows[name].text, allocation)
                rate = sum(assertion.passed for assertion in assertions) / len(assertions)
                rows[name] = replace(rows[name], assertions=tuple(assertions), pass_rate=rate)
        except OrchestraError as error:
            allocation.requeue_if_short(error)
            rows[name] = replace(
                rows.get(name) or _row(name, cost_usd=allocation.cost_usd), error=describe(error)
            )

    budget = next(iter(single_models.values())).team.budget
    await SharedBudget(budget, len(single_models)).run_all([partial(answer, name) for name in single_models])
    return [rows[name] for name in names]


async def _on_suite(
    columns: list[Variant],
    suite: Suite | str,
    *,
    repeat: int = 1,
    jobs: int = DEFAULT_JOBS,
    cases: Sequence[str] = (),
    judge_model: str | None = None,
    on_case: OnCase | None = None,
    **options: Any,
) -> list[ModelResult]:
    planner, rows = await planner_for(suite, cases, options), dict[Variant, ModelResult]()
    plans = {}
    for column in columns:
        try:
            plans[column] = await planner.plan(column.model, engine=column.engine)
        except UsageError as error:
            rows[column] = _row(column.model or "", error=describe(error), engine=column.engine)
    _require_usable_model(columns, rows)
    judge, budget = await planner.judge(judge_model), SharedBudget(planner.budget, jobs)
    done = iter(range(1, len(plans) * len(planner.cases) * repeat + 1))

    def report(result: Any, _: int, per_model: int) -> None:
        if on_case:
            on_case(result, next(done), per_model * len(plans))

    runs = {
        column: SuiteRun(planner, plan, column.model, repeat, judge, budget, report, engine=column.engine)
        for column, plan in plans.items()
    }
    started = time.time()
    try:
        # Case by case, so that a budget which runs out has been as fair to each model as it can be.
        await budget.run_all(
            [case for same_case in zip_longest(*(run.cases for run in runs.values())) for case in same_case]
        )
    finally:
        rows |= {column: _suite_row(run.save_result_so_far(started)) for column, run in runs.items()}
    return [rows[column] for column in columns]


def _require_usable_model(names: Sequence[object], unusable: Mapping[Any, ModelResult]) -> None:
    """Raise `UsageError` if none of the models can be used."""
    if len(unusable) == len(names):
        raise UsageError(*dict.fromkeys(str(row.error) for row in unusable.values()))


def _suite_row(result: SuiteResult) -> ModelResult:
    responses = [case.response for case in result.cases]
    row = _row(
        next((model for response in responses for model in response.models), result.model or ""),
        error=next((case.error for case in result.cases if case.error), None),
        pass_rate=result.tally.pass_rate,
        result=result,
        engine=result.engine,
    )
    return _with_figures(
        row,
        sum(len(response.text.strip()) for response in responses),
        sum((response.tokens for response in responses), Usage()),
        total_cost(response.cost_usd for response in responses),
        round(sum(response.seconds for response in responses), 3),
    )


def _with_figures(
    row: ModelResult, length: int, tokens: Usage, cost: float | None, seconds: float
) -> ModelResult:
    return replace(
        row, length=length, tokens_in=tokens.input, tokens_out=tokens.output, cost_usd=cost, seconds=seconds
    )


def _row(name: str, **fields: Any) -> ModelResult:
    return ModelResult(provider_of(None, name) or "", name.partition("/")[2] or name, **fields)
