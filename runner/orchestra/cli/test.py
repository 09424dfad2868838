"""`orchestra test`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from orchestra.cli.eval_options import eval_options, suite_named, suite_options
from orchestra.cli.output import json_option, print_json, print_table, warn
from orchestra.cli.run_options import flag
from orchestra.core.errors import Problem, UsageError

if TYPE_CHECKING:
    from orchestra.evals.results import SuiteResult
    from orchestra.evals.schema import Suite


@click.command()
@click.argument("names", nargs=-1, metavar="[SUITE]...")
@click.option("--model", metavar="PROVIDER/NAME", help="Use this model for every agent.")
@click.option("--agent", metavar="ID", help="Test this agent instead of the suite's target.")
@click.option("--workflow", metavar="ID", help="Test this workflow instead of the suite's target.")
@flag("config")
@suite_options
@click.option("--record", is_flag=True, help="Save the model's replies in .orchestra/suites/recordings/.")
@click.option("--replay", is_flag=True, help="Use the recorded replies, which needs no key.")
@eval_options
@flag("include_dirty")
@click.option("--junit", type=click.Path(dir_okay=False, path_type=Path), help="Write JUnit XML here.")
@click.option("--list", "listing", is_flag=True, help="List the suites, including built-in ones.")
@click.option("--history", is_flag=True, help="List stored results.")
@click.option("--show", metavar="ID|last", help="Print a stored result.")
@json_option
def test(
    names: tuple[str, ...],
    junit: Path | None,
    listing: bool,
    history: bool,
    show: str | None,
    as_json: bool,
    **given: Any,
) -> int:
    """Run the suites in .orchestra/suites/, or those that you name by id or by file.

    \b
    Exit codes: 0 all passed, 3 a case failed, 1 a case could not be decided, 2 bad usage or settings.
    """
    from orchestra.cli.suite_output import print_history, print_result
    from orchestra.config.formats.write import write_file
    from orchestra.evals.junit import junit as junit_xml
    from orchestra.evals.results import exit_code
    from orchestra.evals.storage import list_results, load_result
    from orchestra.runs.signals import until_signalled

    repo = given["repo"]
    if listing:
        _list(repo, as_json)
        return 0
    if history:
        stored = list_results(repo, suite=suite_named(names[0], repo).id if names else None)
        print_json(stored) if as_json else print_history(stored)
        return 0
    if junit:
        # Find out before anything is spent whether the file can be written.
        write_file(junit, junit_xml([]))
    results = [load_result(show, repo)] if show else until_signalled(_run(_suites(names, repo), given))
    if junit:
        write_file(junit, junit_xml(results))
    if as_json:
        print_json(results)
    for result in () if as_json else results:
        print_result(result)
    return exit_code(result.status for result in results)


def _suites(names: tuple[str, ...], repo: str) -> "list[Suite]":
    """Return the named suites or, without names, all of the repository's own."""
    from orchestra.evals.suites import FOLDER, list_suites

    if names:
        return _distinct([suite_named(name, repo) for name in names])
    own = [file for file in list_suites(repo) if file.path]
    if not own:
        raise UsageError(
            Problem(f"There is no suite in {FOLDER}/.", "Add one, or name one of `orchestra test --list`.")
        )
    if problems := [problem for file in own for problem in file.problems]:
        raise UsageError(*problems)
    return _distinct([file.valid() for file in own])


def _distinct(suites: "list[Suite]") -> "list[Suite]":
    """Return the suites without repeats, and refuse two different ones that share an id."""
    by_id: dict[str, Suite] = {}
    for suite in suites:
        if by_id.setdefault(suite.id, suite) != suite:
            cause = f"Two suites have the id `{suite.id}`, so they would share results and recordings."
            raise UsageError(Problem(cause, "Change `id` in one."))
    return list(by_id.values())


async def _run(suites: "list[Suite]", given: dict[str, Any]) -> "list[SuiteResult]":
    """Check every suite first, then run them in order. With `--max-budget`, they share one budget."""
    from orchestra.cli.suite_output import print_progress
    from orchestra.evals.plans import words_for
    from orchestra.evals.run_suite import plan_suite

    wanted = given.pop("cases")
    ready = [
        await plan_suite(suite, cases=words, on_case=print_progress, **given)
        for suite, words in zip(suites, words_for(suites, wanted), strict=True)
        if words or not wanted
    ]
    for plan in ready[1:] if given["max_budget"] is not None else ():
        plan.allowance = ready[0].allowance
    return [await plan.run() for plan in ready]


def _list(repo: str, as_json: bool) -> None:
    from orchestra.evals.suites import list_suites

    suites = list_suites(repo)
    rows = [
        {"id": file.id, "cases": len(file.suite.test_cases) if file.suite else 0, "path": file.path}
        for file in suites
    ]
    if as_json:
        print_json([row | {"problems": file.problems} for row, file in zip(rows, suites, strict=True)])
        return
    print_table(
        ("SUITE", "CASES", "FROM"), ((row["id"], row["cases"], row["path"] or "built in") for row in rows)
    )
    for problem in (problem for file in suites for problem in file.problems):
        warn(str(problem))
