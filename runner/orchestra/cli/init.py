"""`orchestra init`: a starter team and settings for this repository."""

import os
from pathlib import Path

import click

from orchestra.cli.output import json_option, print_json, say
from orchestra.config.formats.write import inside, write_file
from orchestra.config.guidance import Guidance
from orchestra.config.layers import AGENTS_MD, CONFIGS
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


@click.command()
@click.option("--repo", default=".", type=click.Path(path_type=Path), help="The repository.")
@click.option("--github", is_flag=True, help="Write the GitHub Actions workflow instead.")
@click.option("--action", metavar="OWNER/REPO@REF", help="With --github: where Orchestra's action is.")
@json_option
def init(repo: Path, github: bool, action: str | None, as_json: bool) -> None:
    """Write a starter team, with the settings that this repository's files show. No file is ever overwritten.

    They go in a new AGENTS.md or, where there are instructions for agents already, in .orchestra/config.yaml.
    """
    repository = Repository.open(repo.absolute(), orchestra_home())
    if repository.bare:
        raise UsageError(f"{repository.root} is bare. Run this in a clone that has a working tree.")
    if action and not github:
        raise UsageError("--action is for the workflow: add --github.")
    if github:
        from orchestra.cli.init_github import write_workflow

        write_workflow(repository, action, as_json)
        return
    root, files = repository.root, repository.working_files()
    if existing := settings_file(root):
        message = f"{existing} already holds settings, so nothing was written. `orchestra team` shows them."
        print_json({"written": [], "existing": existing}) if as_json else say(message)
        return
    environment, services = detect(files), propose_services(files)
    settings = starter_settings(environment, services)
    # A new AGENTS.md would take the place of CLAUDE.md and its like.
    if Guidance(files).of_folder("") or any(os.path.lexists(root / each) for each in AGENTS_MD):
        text, name = starter_config(settings), CONFIGS[0]
    else:
        text, name = starter_agents_md(root.name, settings), AGENTS_MD[0]
    write_file(inside(root, name), text)
    found = {
        "agents": [agent["id"] for agent in starter_agents()],
        "setup": environment.setup,
        "checks": environment.checks,
        "services": [s.image for s in services],
    }
    if as_json:
        print_json({"written": [name], "existing": None, **found})
        return
    say(f"Wrote {name}.", bold=True)
    for key, values in found.items():
        say(f"  {key}: {'; '.join(values) or 'none found'}")
    say('Read it over and commit it. Then try: orchestra-run --goal "…"')
