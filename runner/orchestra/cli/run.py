"""`orchestra-run`."""

import os
import re
import stat
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from orchestra.cli.output import json_option
from orchestra.cli.run_options import goal_options, issue_numbers, read_goal, request_from, run_flags
from orchestra.config.run_options import Front
from orchestra.config.run_request import RunRequest
from orchestra.core.errors import UsageError
from orchestra.core.home import orchestra_home

if TYPE_CHECKING:
    from orchestra.runs.series import PlannedRun

_NUMBERS = re.compile(r"[#\d,]+")


class _RunCommand(click.Command):
    """Reads `--issue 1 2` as `--issue 1,2`, since an option in Click takes a fixed number of values."""

    allow_extra_args = True

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        joined: list[str] = []
        for word in args:
            ends_with_issue = joined[-2:-1] == ["--issue"] or (joined and joined[-1].startswith("--issue="))
            if ends_with_issue and _NUMBERS.fullmatch(word):
                joined[-1] += f",{word}"
            else:
                joined.append(word)
        if (extra := super().parse_args(ctx, joined)) and not ctx.resilient_parsing:
            ctx.fail(f'Unexpected argument {extra[0]!r}. Give the goal in quotes, as --goal "...".')
        return extra


@click.command(cls=_RunCommand)
@goal_options
@click.option(
    "--stack/--no-stack",
    default=None,
    help="Make each item of the goal's checklist a run, stacked on the one before."
    "  [default: if the goal file holds only a checklist]",
)
@run_flags(Front.RUN)
@click.option("--detach", "-d", is_flag=True, help="Run in the background, and print the run's id.")
@json_option
@click.version_option(package_name="orchestra-run", message="orchestra %(version)s")
def run(
    goal: str | None, goal_file: Path | None, stack: bool | None, detach: bool, as_json: bool, **given: Any
) -> int:
    """Give a team of agents a goal. They work on a clone in a sandbox, and you get a checked branch.

    \b
    Exit codes: 0 succeeded, 1 failed, 2 bad usage or settings, 3 checks failed,
    4 limit reached, 5 no changes, 6 waiting for you, 7 incomplete, 130 cancelled.
    """
    from orchestra.runs.prepare import NoGoal

    request = request_from(goal=read_goal(goal, goal_file), **given)
    if planned := _series(request, issue_numbers(given["issue"]), goal_file, stack):
        from orchestra.cli.series import detach_series, run_series

        if not detach:
            return run_series(planned, as_json=as_json)
        detach_series(planned, as_json=as_json)
        return 0
    try:
        return _start(request, detach, as_json)
    except NoGoal:
        # Only as a last resort: stdin may be a pipe that stays open, or hold a `manual` model's replies.
        if request.goal is not None or not _is_piped():
            raise
    return _start(replace(request, goal=read_goal("-", None)), detach, as_json)


def _series(
    request: RunRequest, issues: list[int], goal_file: Path | None, stack: bool | None
) -> "list[PlannedRun]":
    """Return the runs that several issues or a checklist make, or [] for an ordinary run."""
    from orchestra.runs.series import plan_issues, plan_stack, read_checklist

    if stack and (issues or request.read_only):
        raise UsageError(
            f"--stack and {'--issue' if issues else '--read-only'} do not go together. Drop one of them."
        )
    if len(issues) > 1:
        return plan_issues(request, issues, orchestra_home())
    if not (stack or (stack is None and goal_file and not issues and not request.read_only)):
        return []
    checklist = read_checklist(request.goal or "")
    if stack or (len(checklist.items) > 1 and not checklist.has_prose):
        return plan_stack(request, checklist, str(goal_file or "--goal"))
    return []


def _is_piped() -> bool:
    """Return whether stdin is a pipe or a file, rather than a terminal."""
    return sys.stdin is not None and not stat.S_ISCHR(os.fstat(sys.stdin.fileno()).st_mode)


def _start(request: RunRequest, detach: bool, as_json: bool) -> int:
    from orchestra.cli.foreground import run_in_background, run_in_foreground
    from orchestra.cli.summary import print_outcome

    if detach:
        run_in_background(request, as_json=as_json)
        return 0
    run_state = run_in_foreground(request, prompts=not as_json)
    print_outcome(run_state, as_json=as_json)
    return run_state.status.exit_code
