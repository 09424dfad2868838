"""Runs the issues of a list, or the steps of a checklist, one after another."""

from collections.abc import Sequence
from dataclasses import replace

from orchestra.cli.foreground import run_in_background, run_in_foreground
from orchestra.cli.output import print_json, print_table, say
from orchestra.cli.summary import print_outcome
from orchestra.core.errors import UsageError
from orchestra.core.status import USAGE_EXIT_CODE, Status
from orchestra.report.result import RunResult, result_of
from orchestra.report.verdict import standing_of
from orchestra.runs.series import PlannedRun


def run_series(planned: Sequence[PlannedRun], *, as_json: bool) -> int:
    """Run each in turn, skipping what depends on a failure. Return the first failure's exit code, or 0."""
    failures: dict[str, int] = {}
    rows: list[tuple[str, str, str]] = []
    results: list[RunResult] = []
    previous, is_cancelled = None, False
    for place, run in enumerate(planned, 1):
        failed = [name for name in run.needs if name in failures]
        if failed or is_cancelled:
            why = "Skipped: " + (f"it depends on {' and '.join(failed)}" if failed else "cancelled")
            say(f"\n{run.name.capitalize()}. {why}.", err=True, color="yellow")
            failures[run.name] = Status.FAILED.exit_code
            rows.append((run.name, why, ""))
            continue
        say(f"\n{run.name.capitalize()} (run {place} of {len(planned)})", err=True, bold=True)
        request = run.request
        if run.follows_previous and previous:
            request = replace(request, after=previous, base=None, include_dirty=False)
        try:
            run_state = run_in_foreground(request, prompts=not as_json)
        except UsageError as error:
            say(f"Error: {error}", err=True, color="red")
            failures[run.name] = USAGE_EXIT_CODE
            rows.append((run.name, "Not started", ""))
            continue
        results.append(result_of(run_state))
        if not as_json:
            print_outcome(run_state, as_json=False)
        if run_state.status.exit_code:
            failures[run.name] = run_state.status.exit_code
        previous = run_state.spec.id if run_state.head else previous
        is_cancelled = run_state.status is Status.CANCELLED
        rows.append((run.name, standing_of(run_state).label, run_state.pr_url or run_state.branch or ""))
    if as_json:
        print_json(results)
    else:
        say()
        print_table(("Task", "Verdict", "Work"), rows)
    return next(iter(failures.values()), 0)


def detach_series(planned: Sequence[PlannedRun], *, as_json: bool) -> None:
    """Start runs in the background, if none has to wait for another."""
    if waiting := next((run for run in planned if run.needs), None):
        other = ", or pass --no-stack" if waiting.follows_previous else ""
        raise UsageError(
            f"With --detach, {waiting.name} cannot wait for {waiting.needs[0]}. Drop --detach{other}."
        )
    for run in planned:
        run_in_background(run.request, as_json=as_json)
