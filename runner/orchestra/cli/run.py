"""`orchestra-run`."""

from pathlib import Path
from typing import Any

import click

from orchestra.cli.output import json_option
from orchestra.cli.run_options import limit_options, read_goal, request_from, setting_options


@click.command()
@click.option("--goal", metavar="TEXT|-", help="What to do; - reads it from stdin.")
@click.option(
    "--goal-file", type=click.Path(exists=True, dir_okay=False, path_type=Path), help="A file with the goal."
)
@click.option("--issue", type=click.IntRange(1), metavar="N", help="Take the goal from this issue's thread.")
@setting_options
@click.option("--setup", multiple=True, metavar="CMD", help="Installs dependencies. Repeatable.")
@limit_options
@click.option("--attempts", type=int, metavar="N", help="Try N times side by side, and take the best.")
@click.option("--read-only", is_flag=True, help="For questions: no setup, no checks, no changes kept.")
@click.option("--no-checks", is_flag=True, help="Skip the checks; the result says `not verified`.")
@click.option("--approve-plan", is_flag=True, help="Wait for your approval before changing anything.")
@click.option("--pr", is_flag=True, help="Push the branch and open a pull request.")
@json_option
@click.version_option(package_name="orchestra-run", message="orchestra %(version)s")
def run(goal: str | None, goal_file: Path | None, as_json: bool, **given: Any) -> int:
    """Give a team of agents a goal. They work on a clone in a sandbox, and you get a checked branch.

    \b
    Exit codes: 0 succeeded, 1 failed, 2 bad usage or settings, 3 checks failed,
    4 limit reached, 5 no changes for --pr, 6 waiting for you, 130 cancelled.
    """
    from orchestra.cli.foreground import run_in_foreground
    from orchestra.cli.summary import print_outcome

    story = run_in_foreground(request_from(goal=read_goal(goal, goal_file), **given))
    print_outcome(story, as_json=as_json)
    return story.status.exit_code
