"""`orchestra ci`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from orchestra.cli.output import json_option, print_json, say, warn
from orchestra.cli.run_options import flag
from orchestra.core.engines import engine_names
from orchestra.core.errors import OrchestraError, UsageError
from orchestra.core.home import orchestra_home
from orchestra.core.status import Status
from orchestra.forges import sanitise
from orchestra.forges.actions import write_outputs, write_summary
from orchestra.forges.decision import Action, Decision
from orchestra.forges.events import read_event
from orchestra.forges.progress import ProgressComment
from orchestra.forges.triggers import decide
from orchestra.tasks.checkout import Checkout, Inputs, job_id, local_team

if TYPE_CHECKING:
    from orchestra.report.run_state import RunState

_FOLDER = click.Path(file_okay=False, path_type=Path)


@click.command(context_settings={"auto_envvar_prefix": "ORCHESTRA_CI"})
@click.option(
    "--event", type=click.Path(path_type=Path), envvar="GITHUB_EVENT_PATH", help="The event's JSON file."
)
@click.option("--dry-run", is_flag=True, help="Only say what would happen, and why.")
@click.option("--goal", default="", help="The goal for a schedule, or a dispatch without one.")
@click.option("--model", metavar="PROVIDER/NAME", help="The team's model.")
@flag("account")
@flag("engine", default=None)
@click.option("--review", is_flag=True, help="Review pull requests as they are opened.")
@click.option("--approve-plan", is_flag=True, help="On an issue, wait for `/orchestra approve`.")
@click.option("--cache", type=_FOLDER, help="The folder that keeps images between jobs.")
@click.option("--collect", type=_FOLDER, help="Only gather the last run's record and artifacts here.")
@click.option("--fill-cache", is_flag=True, help="Only build the default branch's environment into --cache.")
@json_option
def ci(
    event: Path | None,
    dry_run: bool,
    goal: str,
    model: str | None,
    account: str | None,
    engine: str | None,
    review: bool,
    approve_plan: bool,
    cache: Path | None,
    collect: Path | None,
    fill_cache: bool,
    as_json: bool,
) -> int:
    """Handle a GitHub or Gitea event in a workflow.

    An event that is not meant for Orchestra exits 0, and the reason is printed.
    """
    if collect:
        return _collect(collect, cache)
    if fill_cache:
        return _fill_cache(cache, Inputs(model=model))
    if event is None:
        raise UsageError("There is no event. Pass --event FILE, or run this in a workflow.")
    checkout, decision = _decide(
        event, Inputs(goal, model, review, approve_plan, account, engine_names(engine)), dry_run
    )
    write_outputs({"action": decision.action, "reason": decision.reason}, os.environ)
    if checkout and checkout.engines and decision.action is not Action.IGNORE:
        write_outputs({"engines": " ".join(checkout.engines)}, os.environ)
    acts = not dry_run and decision.action is not Action.IGNORE
    _print_decision(decision, as_json=as_json and not acts, err=acts)
    if checkout and acts:
        return _act(checkout, decision, cache, as_json)
    if not dry_run:
        write_summary(f"Nothing to do. {sanitise.table_cell(decision.reason)}", os.environ)
        if checkout and decision.capped and decision.thread:
            ProgressComment(checkout.forge, decision.thread).update(f"**Not started.** {decision.reason}")
    return 0


def _decide(event: Path, inputs: Inputs, dry_run: bool) -> tuple[Checkout | None, Decision]:
    """Return the checkout and what to do about the event. There is no checkout if it cannot be opened."""
    payload, name = read_event(event), os.environ.get("GITHUB_EVENT_NAME", "")
    try:
        checkout = Checkout.open(orchestra_home(), inputs)
    except OrchestraError as error:
        rules = inputs.rules(local_team(payload, orchestra_home(), inputs))
        decision = decide(payload, rules, None, event_name=name)
        if not dry_run and decision.action is not Action.IGNORE:
            raise
        warn(f"This was decided from the event alone. {error}")
        return None, decision
    return checkout, decide(
        payload, inputs.rules(checkout.team), checkout.forge, event_name=name, job=job_id()
    )


def _print_decision(decision: Decision, *, as_json: bool, err: bool) -> None:
    if as_json:
        number = decision.thread.number if decision.thread else None
        shown = ("action", "reason", "actor", "text", "budget_usd", "unchecked")
        print_json({name: getattr(decision, name) for name in shown} | {"thread": number})
        return
    say(f"{decision.action.replace('_', ' ').capitalize()}: {decision.reason}", err=err)
    for guard in decision.unchecked:
        say(f"  Not checked, because the forge is unavailable: {guard}.", err=err)


def _act(checkout: Checkout, decision: Decision, cache: Path | None, as_json: bool) -> int:
    """Carry out the decision, write the job's summary and outputs, and return the exit code."""
    from orchestra.cli.summary import print_outcome
    from orchestra.runs.signals import until_signalled
    from orchestra.tasks.ci import image_cache
    from orchestra.tasks.ci.job import CiJob

    if cache:
        with _only_a_warning("The cached environment was not used."):
            image_cache.load(cache)
    job = CiJob(checkout, decision, lambda text: say(text, err=True))
    try:
        run_state = until_signalled(job.carry_out())
    finally:
        write_summary(job.text, os.environ)
    _write_result(run_state)
    print_outcome(run_state, as_json=as_json)
    return 0 if _job_passes(run_state) else run_state.status.exit_code


def _job_passes(run_state: "RunState") -> bool:
    """Return whether the job should pass. A run without changes passes, unless the team claims to have made one."""
    if run_state.status is Status.NO_CHANGES:
        return run_state.outcome != "done"
    return run_state.status in (Status.SUCCEEDED, Status.WAITING)


def _write_result(run_state: "RunState") -> None:
    outputs = {
        "status": run_state.status,
        "outcome": run_state.outcome,
        "verified": str(run_state.verified).lower(),
        "run-id": run_state.spec.id,
        "branch": run_state.branch if run_state.pushed else None,
        "pr-url": run_state.pr_url,
        "cost-usd": run_state.spending.total.cost_usd,
    }
    write_outputs({name: "" if value is None else str(value) for name, value in outputs.items()}, os.environ)


def _collect(folder: Path, cache: Path | None) -> int:
    """Save the last run's artifacts and record, and cache its environment.

    This is a workflow step of its own, because cancelling a job, or its timing out, kills the step with the
    run.
    """
    from orchestra.records.transfer import export_file
    from orchestra.runs.signals import until_signalled
    from orchestra.tasks.ci import artifact, image_cache

    run_state = until_signalled(artifact.last_run())
    if run_state is None:
        say("There is no run to collect.", err=True)
        return 0
    artifact.gather(run_state, folder)
    with _only_a_warning("The record is left out, so a follow-up will start from the thread."):
        export_file(run_state.spec.id, orchestra_home(), folder / artifact.RECORD)
    with _only_a_warning("The environment was not cached."):
        if cache and (key := image_cache.save(run_state.spec, orchestra_home(), cache)):
            write_outputs({"cache-key": key}, os.environ)
    return 0


def _fill_cache(cache: Path | None, inputs: Inputs) -> int:
    from orchestra.runs.signals import until_signalled
    from orchestra.tasks.ci import image_cache
    from orchestra.tasks.ci.warm_cache import build_environment

    if cache is None:
        raise UsageError("--fill-cache needs a folder to fill. Pass --cache DIR.")
    checkout = Checkout.open(orchestra_home(), inputs)
    with _only_a_warning("The cached environment was not used."):
        image_cache.load(cache)
    with _only_a_warning("The environment was not cached."):
        spec = until_signalled(build_environment(checkout, lambda text: say(text, err=True)))
        if spec and (key := image_cache.save(spec, checkout.home, cache)):
            write_outputs({"cache-key": key}, os.environ)
    return 0


@contextmanager
def _only_a_warning(consequence: str) -> Iterator[None]:
    """Print an error as a warning that starts with its consequence, and continue."""
    from orchestra_sandbox.errors import SandboxError

    try:
        yield
    except (OrchestraError, SandboxError) as error:
        warn(f"{consequence} {error}")
