"""`orchestra compare`."""

import shutil
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from orchestra.cli.eval_options import eval_options, suite_named, suite_options
from orchestra.cli.output import json_option, print_json, print_table, say, warn
from orchestra.cli.run_options import model_names, read_goal
from orchestra.core.errors import UsageError
from orchestra.core.spending import dollars
from orchestra.core.text import clip, inert, one_line

if TYPE_CHECKING:
    from orchestra.evals.compare import ModelResult

_NARROWEST_COLUMN = 30
_LONGEST_ANSWER = 4000


@click.command()
@click.argument("prompt", required=False)
@click.option(
    "--model",
    "-m",
    "models",
    multiple=True,
    metavar="PROVIDER/NAME",
    help="Models to compare. Repeatable, or with commas.",
)
@click.option("--system", default="", metavar="TEXT", help="The system prompt for PROMPT.")
@click.option("--suite", metavar="SUITE", help="Run this suite instead of a prompt.")
@suite_options
@eval_options
@json_option
def compare(
    prompt: str | None, models: tuple[str, ...], system: str, suite: str | None, as_json: bool, **given: Any
) -> int:
    """Give several models the same PROMPT (- reads it from stdin), or run a suite on each model or engine.

    \b
    Exit codes: 0 some model answered, 1 none did, 2 bad usage or settings.
    """
    from orchestra.cli.suite_output import print_progress
    from orchestra.evals.compare import compare as compare_models
    from orchestra.runs.signals import until_signalled

    if suite and system:
        raise UsageError("--system goes with a prompt. A suite's agents have their own instructions.")
    if suite:
        given |= {"suite": suite_named(suite, given["repo"]), "on_case": print_progress}
    else:
        _refuse_suite_options(given.keys() - {"max_budget", "account"})
        given = {"system": system, "max_budget": given["max_budget"], "account": given["account"]}
    rows = until_signalled(compare_models(model_names(models), prompt=read_goal(prompt, None), **given))
    print_json(rows) if as_json else _print(rows)
    return 0 if any(row.pass_rate is not None or not row.error for row in rows) else 1


def _refuse_suite_options(names: set[str]) -> None:
    context = click.get_current_context()
    for parameter in context.command.params:
        if (
            parameter.name in names
            and context.get_parameter_source(parameter.name) is ParameterSource.COMMANDLINE
        ):
            raise UsageError(f"{parameter.opts[0]} goes with --suite, not with a prompt.")


def _print(rows: "Sequence[ModelResult]") -> None:
    from orchestra.cli.suite_output import percent

    results = [row for row in rows if row.result]
    for name in results[0].result.by_case if results and results[0].result else ():
        say(f"\n{one_line(name, 200)}", bold=True)
        _side_by_side([_case_column(row, name) for row in results])
    if answered := [row for row in rows if not row.result and not row.error]:
        _side_by_side([(_name(row), row.text + "\n[cut off at its limit]" * row.cut) for row in answered])
    say()
    header = (
        "ENGINE",
        "PROVIDER",
        "MODEL",
        "LENGTH",
        "TOKENS IN",
        "TOKENS OUT",
        "COST",
        "DURATION",
        "PASS RATE",
        "",
    )
    cells = [
        (row.engine or "", *_figures(row), percent(row.pass_rate), "error" if row.error else "")
        for row in rows
    ]
    first = 0 if any(row.engine for row in rows) else 1
    print_table(header[first:], (row[first:] for row in cells))
    for row in rows:
        if row.error:
            warn(f"{_name(row)}: {row.error}")


def _figures(row: "ModelResult") -> tuple[str, ...]:
    if row.error and not row.tokens_in:
        return row.provider, row.model, *"-----"
    counts = (f"{number:,}" for number in (row.length, row.tokens_in, row.tokens_out))
    return row.provider, row.model, *counts, dollars(row.cost_usd), f"{row.seconds:.1f}s"


def _case_column(row: "ModelResult", name: str) -> tuple[str, str]:
    """Return the title and text of a model's column, which shows its worst run of the case."""
    cases = [case for case in row.result.cases if case.name == name] if row.result else []
    case = min(cases, key=lambda case: ("failed", "error", "passed").index(case.status))
    missed = "".join(
        f"\n[expected: {assertion.expected}]" for assertion in case.assertions if not assertion.passed
    )
    return f"{_name(row)}: {case.status}", case.error or clip(case.response.text, _LONGEST_ANSWER) + missed


def _side_by_side(columns: Sequence[tuple[str, str]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    width = shutil.get_terminal_size((120, 24)).columns
    console, across = Console(width=width, color_system=None), max(1, width // _NARROWEST_COLUMN)
    for start in range(0, len(columns), across):
        shown = columns[start : start + across]
        headers = (Column(Text(inert(title)), ratio=1, overflow="fold") for title, _ in shown)
        table = Table(*headers, box=box.SQUARE, expand=True)
        table.add_row(*(Text(inert(text).strip()) for _, text in shown))
        with console.capture() as captured:
            console.print(table)
        say(captured.get().rstrip())


def _name(row: "ModelResult") -> str:
    return " on ".join(filter(None, [row.engine, f"{row.provider}/{row.model}".lstrip("/")]))
