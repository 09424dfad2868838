"""The options that `test`, `compare` and `bench` share."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from orchestra.cli.run_options import Decorator, options, run_flags
from orchestra.config.run_options import Front

if TYPE_CHECKING:
    from orchestra.evals.schema import Suite

# These defaults and limits repeat those in evals/, which is too slow to import for --help.
eval_options: Decorator = options(
    run_flags(Front.EVAL),
    click.option(
        "--max-budget",
        metavar="USD",
        help="The budget for all runs together.  [default: 10, or each suite's]",
    ),
    click.option(
        "--jobs",
        "-j",
        type=click.IntRange(1, 32),
        default=4,
        metavar="N",
        help="How many runs at once.  [default: 4]",
    ),
)
suite_options: Decorator = options(
    click.option(
        "--case",
        "-k",
        "cases",
        multiple=True,
        metavar="TEXT",
        help="Run only cases whose name contains this.",
    ),
    click.option(
        "--repeat", type=click.IntRange(1, 100), default=1, metavar="N", help="Run each case N times."
    ),
    click.option(
        "--judge-model",
        metavar="PROVIDER/NAME",
        help="The model that scores rubrics.  [default: the team's model]",
    ),
)


def suite_named(name: str, repo: str) -> "Suite":
    """Load a suite by its id or, if the name looks like a path, from that file."""
    from orchestra.evals.suites import load_suite

    is_file = "/" in name or name.lower().endswith((".yaml", ".yml", ".json"))
    return load_suite(Path(name) if is_file else name, repo)
