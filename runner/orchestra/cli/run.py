"""`orchestra-run`."""

import os
import stat
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from orchestra.cli.output import json_option
from orchestra.cli.run_options import goal_options, read_goal, request_from, run_flags
from orchestra.config.run_options import Front
from orchestra.config.run_request import RunRequest


@click.command()
@goal_options
@run_flags(Front.RUN)
@click.option("--detach", "-d", is_flag=True, help="Run in the background, and print the run's id.")
@json_option
@click.version_option(package_name="orchestra-run", message="orchestra %(version)s")
def run(goal: str | None, goal_file: Path | None, detach: bool, as_json: bool, **given: Any) -> int:
    """Give a team of agents a goal. They work on a clone in a sandbox, and you get a checked branch.

    \b
    Exit codes: 0 succeeded, 1 failed, 2 bad usage or settings, 3 checks failed,
    4 limit reached, 5 no changes, 6 waiting for you, 7 incomplete, 130 cancelled.
    """
    from orchestra.runs.prepare import NoGoal

    request = request_from(goal=read_goal(goal, goal_file), **given)
    try:
        return _start(request, detach, as_json)
    except NoGoal:
        # Only as a last resort: stdin may be a pipe that stays open, or hold a `manual` model's replies.
        if request.goal is not None or not _is_piped():
            raise
    return _start(replace(request, goal=read_goal("-", None)), detach, as_json)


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
