"""`orchestra init`: a starter team and settings, or a GitHub Actions workflow."""

import os
import re
from pathlib import Path

import click

from orchestra.cli.output import json_option, print_json, say
from orchestra.config.formats.write import inside, write_file
from orchestra.config.guidance import Guidance
from orchestra.config.layers import AGENTS_MD, CONFIGS
from orchestra.config.load import load_team
from orchestra.config.starter import (
    settings_file,
    starter_agents,
    starter_agents_md,
    starter_config,
    starter_settings,
)
from orchestra.core.errors import UsageError
from orchestra.core.home import orchestra_home
from orchestra.environment.compose import propose_services
from orchestra.environment.detect import detect
from orchestra.repo.repository import Repository
from orchestra.tasks.ci.workflow import PATH, UNKNOWN_ACTION, secrets_of, workflow

_SETTING = (
    "Settings > Actions > General > Workflow permissions >"
    " Allow GitHub Actions to create and approve pull requests"
)


@click.command()
@click.option("--repo", default=".", type=click.Path(path_type=Path), help="The repository.")
@click.option("--github", is_flag=True, help="Write the GitHub Actions workflow instead.")
@click.option("--action", metavar="OWNER/REPO@REF", help="With --github, the action that the workflow uses.")
@json_option
def init(repo: Path, github: bool, action: str | None, as_json: bool) -> None:
    """Write a starter team, with settings detected from this repository. No file is overwritten.

    They go in a new AGENTS.md, or in .orchestra/config.yaml if the repository already has instructions for
    agents.
    """
    repository = Repository.open(repo.absolute(), orchestra_home())
    if repository.bare:
        raise UsageError(f"{repository.root} is bare. Run this in a clone that has a working tree.")
    if action and not github:
        raise UsageError("--action only applies to the workflow. Add --github.")
    if github:
        _write_workflow(repository, action, as_json)
        return
    root, files = repository.root, repository.working_files()
    if existing := settings_file(root):
        message = f"{existing} already holds settings, so nothing was written. `orchestra team` shows them."
        print_json({"written": [], "existing": existing}) if as_json else say(message)
        return
    environment, services = detect(files), propose_services(files)
    settings = starter_settings(environment, services)
    # A new AGENTS.md would take the place of CLAUDE.md and its like.
    if Guidance(files).of_folder("") or any(os.path.lexists(root / path) for path in AGENTS_MD):
        text, name = starter_config(settings), CONFIGS[0]
    else:
        text, name = starter_agents_md(root.name, settings), AGENTS_MD[0]
    write_file(inside(root, name), text)
    found = {
        "agents": [agent["id"] for agent in starter_agents()],
        "setup": environment.setup,
        "checks": environment.checks,
        "services": [service.image for service in services],
    }
    if as_json:
        print_json({"written": [name], "existing": None, **found})
        return
    say(f"Wrote {name}.", bold=True)
    for key, values in found.items():
        say(f"  {key}: {'; '.join(values) or 'none found'}")
    say('Read it over and commit it. Then try: orchestra-run --goal "…"')


def _write_workflow(repository: Repository, action: str | None, as_json: bool) -> None:
    """Write the GitHub Actions workflow, and list what the repository's settings need for it."""
    if action and not re.fullmatch(r"[\w.-]+/[\w./-]+@[\w./-]+|\./[\w./-]*", action):
        raise UsageError(f"--action takes OWNER/REPO@REF or ./FOLDER, and `{action}` is neither.")
    files = repository.working_files()
    team = load_team(files, flags={}, config=None, home=orchestra_home()).team
    exists = os.path.lexists(repository.root / PATH)
    if not exists:
        branch = repository.default_branch() or "main"
        write_file(inside(repository.root, PATH), workflow(files, team, action or UNKNOWN_ACTION, branch))
    secrets = secrets_of(team)
    if as_json:
        written = {"written": [] if exists else [PATH], "existing": PATH if exists else None}
        print_json(written | {"secrets": secrets, "setting": _SETTING})
        return
    say(f"{PATH} is there already, so nothing was written." if exists else f"Wrote {PATH}.", bold=True)
    steps = [
        not (action or exists)
        and f"In it, replace {UNKNOWN_ACTION} with the repository that holds Orchestra.",
        secrets and f"Under Settings > Secrets and variables > Actions, add {', '.join(secrets)}.",
        f"Turn on {_SETTING}.",
        f"Commit it to the default branch, then give an issue the label `{team.ci.label}`.",
    ]
    for number, step in enumerate(filter(None, steps), 1):
        say(f"  {number}. {step}")
