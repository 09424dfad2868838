"""`orchestra resume`, `send`, `approve`, `reject` and `cancel`."""

import asyncio
from typing import TYPE_CHECKING, Any

import click

from orchestra.cli.completion import run_ids
from orchestra.cli.inspect_run import run_argument
from orchestra.cli.output import json_option, say
from orchestra.cli.run_options import Decorator, options, read_goal, resume_flags

if TYPE_CHECKING:
    from orchestra.report.run_state import RunState

trust_option = click.option(
    "--trust", is_flag=True, default=None, help="Accept a fetched run's settings that reach this machine."
)
continue_options: Decorator = options(
    resume_flags(),
    click.option("--detach", "-d", is_flag=True, help="Go on in the background."),
    trust_option,
    json_option,
)


@click.command()
@run_argument
@continue_options
def resume(name: str, detach: bool, as_json: bool, **changes: Any) -> int:
    """Carry a run on from its last step, after a crash, a cancel, a failure or a limit.

    RUN is an id, a prefix of one, or `last`. It exits as the run does.
    """
    from orchestra.cli.foreground import carry_on

    return carry_on(name, lambda run: run.resume(detach=detach, **changes), detach=detach, as_json=as_json)


@click.command()
@click.argument("name", metavar="RUN", shell_complete=run_ids)
@click.argument("text", required=False)
@continue_options
def send(name: str, text: str | None, detach: bool, as_json: bool, **changes: Any) -> int:
    """Steer a live run, answer a waiting one, or give a finished one a follow-up on its branch.

    Without TEXT, or with -, it is read from stdin. A run that had stopped goes on, and this exits as it does.
    """
    from orchestra.cli.foreground import carry_on, has_person
    from orchestra.runs.api import find

    run_id = asyncio.run(find(name)).id
    if text is None and has_person():
        text = click.prompt("Message", err=True)
    message = read_goal("-" if text is None else text, None) or ""
    return carry_on(
        run_id, lambda run: run.send(message, detach=detach, **changes), detach=detach, as_json=as_json
    )


@click.command()
@run_argument
@click.option("--message", "-m", default="", metavar="TEXT", help="A note to go with the approval.")
@continue_options
def approve(name: str, message: str, detach: bool, as_json: bool, **changes: Any) -> int:
    """Approve a run's plan, and have it carried out. It exits as the run does."""
    from orchestra.cli.foreground import carry_on

    return carry_on(
        name, lambda run: run.approve(message, detach=detach, **changes), detach=detach, as_json=as_json
    )


@click.command()
@run_argument
@click.option("--message", "-m", metavar="TEXT", help="What should be different.")
@continue_options
def reject(name: str, message: str | None, detach: bool, as_json: bool, **changes: Any) -> int:
    """Send a run's plan back for a new one. To drop the run instead, cancel it."""
    from orchestra.cli.foreground import carry_on, has_person

    if message is None and has_person():
        message = click.prompt("What should be different?", "", show_default=False, err=True)
    reason = message or ""
    return carry_on(
        name, lambda run: run.reject(reason, detach=detach, **changes), detach=detach, as_json=as_json
    )


@click.command()
@click.argument("name", metavar="RUN", shell_complete=run_ids)
@json_option
def cancel(name: str, as_json: bool) -> None:
    """Stop a run and keep its work; it can be resumed. RUN is an id, a prefix of one, or `last`."""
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
