"""`orchestra bench`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from orchestra.cli.eval_options import eval_options
from orchestra.cli.output import json_option, print_json, print_table, say
from orchestra.cli.run_options import EXISTING_FILE, flag, model_names
from orchestra.core.errors import Problem, UsageError
from orchestra.core.spending import dollars
from orchestra.core.text import count

if TYPE_CHECKING:
    from orchestra.evals.bench.benchmark import BenchResult
    from orchestra.evals.bench.scores import Estimate, Score
    from orchestra.evals.bench.tasks import BenchTask

_DEFAULT_TASKS = 10
_progress = partial(say, err=True)


@click.command()
@click.option(
    "--tasks",
    type=click.IntRange(1),
    metavar="N",
    help="How many tasks to use.  [default: 10, or every instance]",
)
@click.option(
    "--commits",
    type=click.IntRange(1, 100_000),
    default=200,
    metavar="N",
    help="How many commits to search.  [default: 200]",
)
@click.option("--base", metavar="REF", help="The commit to search back from.  [default: HEAD]")
@click.option(
    "--instances", type=EXISTING_FILE, help="Take tasks from this SWE-bench JSON Lines file instead."
)
@click.option("--controls", is_flag=True, help="Score the true and empty patches, without a model.")
@click.option(
    "--model",
    "-m",
    "models",
    multiple=True,
    metavar="PROVIDER/NAME",
    help="Models to score. Repeatable, or with commas.",
)
@click.option(
    "--config", "configs", type=EXISTING_FILE, multiple=True, help="A team file to score. Repeatable."
)
@click.option("--agent", "agents", multiple=True, metavar="ID", help="An agent to score. Repeatable.")
@click.option("--workflow", "workflows", multiple=True, metavar="ID", help="A workflow to score. Repeatable.")
@click.option("--no-baseline", is_flag=True, help="Skip the single-agent baseline.")
@flag("setup")
@flag("checks", help="Commands that run the tests. Repeatable.")
@click.option("--task-budget", metavar="USD", help="The budget for each attempt.  [default: the team's]")
@eval_options
@click.option(
    "--predictions",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write SWE-bench predictions to this folder.",
)
@click.option("--fresh", is_flag=True, help="Ignore stored tasks and attempts.")
@json_option
def bench(predictions: Path | None, as_json: bool, **given: Any) -> int:
    """Score teams, engines and models on past commits, judging each by the commit's hidden tests.

    Run the same command again to continue where it stopped.

    \b
    Exit codes: 0 done, 1 an attempt is unfinished or no control could be
    judged, 2 bad usage or settings, 3 a control gave the wrong result.
    """
    from orchestra.evals.bench.attempt import EMPTY_PATCH, TRUE_PATCH
    from orchestra.evals.bench.instances import write_predictions
    from orchestra.runs.signals import until_signalled

    if predictions and given["controls"]:
        raise UsageError("--controls calls no model, so it has no predictions. Remove one of the flags.")
    if predictions:
        _make_folder(predictions)
    try:
        result = until_signalled(_run(**given))
    except KeyboardInterrupt:
        _progress("Stopped. Run the same command to continue.")
        raise
    for path in write_predictions(predictions, result.attempts) if predictions else ():
        _progress(f"Wrote {path}")
    print_json(result) if as_json else _print(result, given["controls"])
    if not given["controls"]:
        return int(any(score.unfinished for score in result.scores))
    outcomes = {(attempt.contender, attempt.outcome) for attempt in result.attempts}
    if outcomes & {(TRUE_PATCH, "unsolved"), (EMPTY_PATCH, "solved")}:
        return 3
    return int(not any(score.judged for score in result.scores))


async def _run(
    *,
    tasks: int | None,
    commits: int,
    instances: Path | None,
    controls: bool,
    no_baseline: bool,
    jobs: int,
    fresh: bool,
    **given: Any,
) -> "BenchResult":
    """Find the tasks, then score every contender, or the controls, on them."""
    from orchestra.config.user_settings import from_flags
    from orchestra.evals.bench.benchmark import Benchmark
    from orchestra.evals.bench.contenders import contenders
    from orchestra.evals.bench.find_tasks import TaskFinder
    from orchestra.runs.api import request_of

    teams = {name: given.pop(name) for name in ("configs", "agents", "workflows")}
    teams["models"] = model_names(given.pop("models"))
    budget = from_flags({"max_budget": given.pop("max_budget")}).max_budget
    given["max_budget"] = given.pop("task_budget")
    request, extensions = request_of(
        None, None, {name: value for name, value in given.items() if value != ()}
    )
    entrants = contenders(request, baseline=not no_baseline, **teams)
    benchmark = Benchmark(entrants, extensions, jobs, _progress)
    finder = TaskFinder(
        replace(entrants[0].request, settings={**request.settings, "account": None}),
        extensions,
        jobs,
        _progress,
        fresh,
    )

    async def check(task: "BenchTask | None" = None) -> None:
        if not controls:
            await benchmark.check(budget, task)

    if instances:
        found = await finder.in_file(instances, tasks, check)
    else:
        await check()
        found = await finder.in_history(tasks or _DEFAULT_TASKS, commits)
    return await (benchmark.controls(found) if controls else benchmark.run(found, budget, fresh=fresh))


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(Problem(f"Cannot make this folder: {error.strerror}.", file=str(folder))) from None


def _print(result: "BenchResult", controls: bool) -> None:
    say()
    if controls:
        print_table(
            ("PATCH", "SOLVED"),
            ((score.contender, f"{score.solved}/{score.judged}") for score in result.scores),
        )
    else:
        header = ("TEAM", "SOLVED", "RATE", "FALSE CLAIMS", "COST A TASK", "TIME A TASK", "AGAINST ONE AGENT")
        print_table(header, map(_row, result.scores))
        say("\nRanges are 95% intervals over the tasks.")
    if unjudged := [task for task in result.tasks if task.problem]:
        say(
            f"{count(len(unjudged), 'task')} could not be judged here, such as {unjudged[0].id}: {unjudged[0].problem}"
        )
    if left := [attempt for attempt in result.attempts if attempt.outcome == "unfinished"]:
        say(f"Left out as unfinished: {count(len(left), 'attempt')}. {left[0].detail}", color="yellow")
        say("Run the same command to finish them.")


def _row(score: "Score") -> tuple[str, ...]:
    from orchestra.report.phrases import duration

    def shown(estimate: "Estimate | None", show: Callable[[float], str]) -> str:
        return f"{show(estimate.value)} ({show(estimate.low)} to {show(estimate.high)})" if estimate else "-"

    return (
        score.contender,
        f"{score.solved}/{score.judged}",
        shown(score.rate, "{:.0%}".format),
        f"{score.falsely_claimed}/{score.claimed}",
        shown(score.cost_usd, dollars),
        shown(score.seconds, duration),
        "" if score.wins is None else f"{score.wins} won, {score.losses} lost",
    )
