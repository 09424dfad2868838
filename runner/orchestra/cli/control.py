"""`orchestra resume`, `send`, `approve`, `reject` and `cancel`."""

import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from orchestra.cli.completion import required_run_argument, run_argument
from orchestra.cli.output import json_option, say
from orchestra.cli.run_options import Decorator, flag, options, read_goal, resume_flags

if TYPE_CHECKING:
    from orchestra.report.run_state import RunState

trust_option = click.option(
    "--trust",
    is_flag=True,
    default=None,
    help="Allow a fetched run's settings that reach outside the sandbox.",
)
continue_options: Decorator = options(
    resume_flags(),
    click.option("--detach", "-d", is_flag=True, help="Continue in the background."),
    trust_option,
    json_option,
)


@click.command()
@run_argument
@continue_options
def resume(name: str, detach: bool, as_json: bool, **changes: Any) -> int:
    """Resume a run from its last step, after a crash, cancellation, failure or limit.

    RUN is an id, a prefix of one, or `last`. The exit code is the run's.
    """
    from orchestra.cli.foreground import continue_run

    return continue_run(
        name, lambda run: run.resume(detach=detach, **changes), detach=detach, as_json=as_json
    )


@click.command()
@required_run_argument
@click.argument("text", required=False)
@flag("attach")
@continue_options
def send(
    name: str, text: str | None, attach: Sequence[str], detach: bool, as_json: bool, **changes: Any
) -> int:
    """Steer a live run, answer a waiting one, or give a finished one a follow-up on its branch.

    Without TEXT, or with -, the message is read from stdin. A stopped run resumes, and the exit code is the
    run's.
    """
    from orchestra.cli.foreground import continue_run, is_interactive
    from orchestra.runs.api import find

    run_id = asyncio.run(find(name)).id
    if text is None and is_interactive():
        text = click.prompt("Message", "" if attach else None, show_default=False, err=True)
    message = read_goal("-" if text is None else text, None) or ""
    return continue_run(
        run_id,
        lambda run: run.send(message, attach=attach, detach=detach, **changes),
        detach=detach,
        as_json=as_json,
    )


@click.command()
@run_argument
@click.option("--message", "-m", default="", metavar="TEXT", help="A note for the team.")
@flag("attach")
@continue_options
def approve(
    name: str, message: str, attach: Sequence[str], detach: bool, as_json: bool, **changes: Any
) -> int:
    """Approve a run's plan, and let the run continue. The exit code is the run's."""
    from orchestra.cli.foreground import continue_run

    return continue_run(
        name,
        lambda run: run.approve(message, attach=attach, detach=detach, **changes),
        detach=detach,
        as_json=as_json,
    )


@click.command()
@run_argument
@click.option("--message", "-m", metavar="TEXT", help="What to change in the plan.")
@flag("attach")
@continue_options
def reject(
    name: str, message: str | None, attach: Sequence[str], detach: bool, as_json: bool, **changes: Any
) -> int:
    """Reject a run's plan, and ask for a new one. To end the run instead, cancel it."""
    from orchestra.cli.foreground import continue_run, is_interactive

    if message is None and is_interactive():
        message = click.prompt("What should be different?", "", show_default=False, err=True)
    reason = message or ""
    return continue_run(
        name,
        lambda run: run.reject(reason, attach=attach, detach=detach, **changes),
        detach=detach,
        as_json=as_json,
    )


@click.command()
@required_run_argument
@json_option
def cancel(name: str, as_json: bool) -> None:
    """Stop a run and keep its work, so that it can be resumed.

    RUN is an id, a prefix of one, or `last`.
    """
    from orchestra.cli.summary import print_outcome
    from orchestra.core.status import Status
    from orchestra.runs.api import find

    async def stop() -> "RunState":
        run = await find(name)
        await run.cancel()
        return await run.run_state()

    run_state = asyncio.run(stop())
    if run_state.status is not Status.CANCELLED:
        say(f"Run {run_state.spec.id} had already ended.", err=True)
    print_outcome(run_state, as_json=as_json)
