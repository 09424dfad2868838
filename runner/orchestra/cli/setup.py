"""`orchestra setup`."""

import asyncio
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from orchestra.cli.output import json_option, print_json, say, warn
from orchestra.cli.run_options import request_from, run_flags
from orchestra.config.run_options import Front
from orchestra.config.run_request import RunRequest
from orchestra.core.environment import Environment
from orchestra.core.errors import UsageError
from orchestra.core.home import orchestra_home
from orchestra.core.status import Status

if TYPE_CHECKING:
    from orchestra.config.run_settings import RunSettings
    from orchestra.repo.repository import Repository

_GOAL = "Work out the project's setup and checks"
_SETUP_BUDGET = 2.0


@click.command()
@click.option("--save", is_flag=True, help="Write the recipe to .orchestra/config.yaml, if it proves itself.")
@run_flags(Front.SETUP)
@json_option
def setup(save: bool, as_json: bool, **given: Any) -> int:
    """Work out how to install and test this repository, and prove it in a sandbox.

    It tries what the project's own files say, which needs no key. If none of that works, an agent on your model
    tries, for up to $2. The recipe is printed as settings, and later runs use it even without --save.

    \b
    Exit codes: 0 a recipe proves itself, 2 bad usage or settings, 3 none does.
    """
    from orchestra.config import trust
    from orchestra.config.run_settings import resolve_settings
    from orchestra.core.extensions import Extensions
    from orchestra.maintenance.setup import try_environment
    from orchestra.recipes.save import sections_of
    from orchestra.repo.repository import Repository
    from orchestra.runs.preflight import choose_sandbox
    from orchestra.runs.prepare import base_commit
    from orchestra.runs.signals import until_signalled

    request, home = request_from(**given), orchestra_home()
    repository = Repository.open(request.repo, home)
    if save and repository.bare:
        raise UsageError("--save needs a clone with a working tree. Run it in one, or copy what is printed.")
    base = base_commit(request, repository)
    settings = resolve_settings(request, repository, base, home, Extensions())
    if not request.trust:
        trust.require(home, repository.git_dir, settings.risks)
    sandbox = asyncio.run(choose_sandbox(settings.loaded.team))
    trial = until_signalled(
        try_environment(
            repository, base, settings, sandbox, request.env, home, lambda text: say(text, err=True)
        )
    )
    recipe = replace(trial.recipe, doubt=trial.problem)
    if trial.problem:
        say(f"\n{trial.log.strip()}\n" if trial.log else "", err=True)
        if recipe.source != "settings" and trial.started and given["auto_setup"] is not False:
            recipe = _ask_agent(request, settings) or recipe

    sections = sections_of(recipe, settings.environment, settings.loaded.team)
    is_new = recipe.source != "settings" and not recipe.doubt
    saved = _save(repository, request, base, recipe, sections) if save and is_new else None
    if as_json:
        print_json({"proven": not recipe.doubt, "problem": recipe.doubt, "saved": saved, "recipe": recipe})
    else:
        _show(recipe, sections, saved, sandbox)
    return Status.CHECKS_FAILED.exit_code if recipe.doubt else 0


def _ask_agent(request: RunRequest, settings: "RunSettings") -> Environment | None:
    """Start a run of the set-up agent alone, and return its recipe. Return None if it has no model, or stops."""
    from orchestra.cli.foreground import run_in_foreground

    budget = {"max_budget": min(_SETUP_BUDGET, settings.loaded.team.budget)}
    given = {key: value for key, value in request.settings.items() if value is not None}
    try:
        run_state = run_in_foreground(replace(request, goal=_GOAL, setup_only=True, settings=budget | given))
    except UsageError as error:
        warn(f"No set-up agent was started. {error}")
        return None
    if run_state.status is Status.CANCELLED:
        raise KeyboardInterrupt
    if not run_state.status.is_finished:
        warn(f"The set-up agent stopped. {run_state.reason}")
        return None
    if run_state.spec.environment.doubt and run_state.setup_report:
        say(f"\nThe set-up agent says:\n{run_state.setup_report}", err=True)
    return run_state.spec.environment


def _save(
    repository: "Repository", request: RunRequest, base: str, recipe: Environment, sections: dict[str, str]
) -> str:
    """Write the settings, warn of any that another file overrides, and return the file's name."""
    from orchestra.config.run_settings import resolve_settings
    from orchestra.core.extensions import Extensions
    from orchestra.recipes.save import save

    name = save(repository.root, sections)
    now = resolve_settings(request, repository, base, orchestra_home(), Extensions()).environment
    if overridden := [key for key in sections if getattr(now, key) != getattr(recipe, key)]:
        warn(
            f"Other settings override {', '.join(overridden)} in {name}. `orchestra team` shows where they are."
        )
    return name


def _show(recipe: Environment, sections: dict[str, str], saved: str | None, sandbox: str) -> None:
    from orchestra.environment.image import describe_image

    if recipe.checks:
        say("\nThe best one tried:" if recipe.doubt else "", err=True)
        say("".join(sections.values()))
    where = f"in Docker, on {describe_image(recipe)}" if sandbox == "docker" else f"in the {sandbox} sandbox"
    if recipe.doubt:
        heading = "Your settings do not work" if recipe.source == "settings" else "No recipe proves itself"
        say(f"{heading} {where}. {recipe.doubt}", err=True, color="red")
        say("Set `setup` and `checks` in .orchestra/config.yaml, and run this again.", err=True)
    elif recipe.source == "settings":
        say(f"Your settings work {where}. To have a recipe worked out, remove `checks` from them.", err=True)
    else:
        say(f"This recipe proves itself {where}: its tests run, and notice broken code.", err=True, bold=True)
        say(f"Wrote {saved}. Read it over and commit it." if saved else "Later runs will use it.", err=True)
