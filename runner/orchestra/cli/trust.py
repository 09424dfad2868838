"""`orchestra trust`: allow a repository's settings that reach outside the sandbox."""

import asyncio
from pathlib import Path

import click

from orchestra.cli.completion import run_ids
from orchestra.cli.output import json_option, print_json, say
from orchestra.cli.run_options import flag
from orchestra.config.risks import Risk
from orchestra.config.run_request import RunRequest
from orchestra.config.run_settings import resolve_settings
from orchestra.config.trust import grant, revoke, untrusted
from orchestra.core.errors import Problem
from orchestra.core.extensions import Extensions
from orchestra.core.home import OrchestraHome, orchestra_home
from orchestra.records import trust as record_trust
from orchestra.repo.repository import Repository
from orchestra.runs.api import find


@click.command()
@click.argument("name", metavar="[RUN]", required=False, shell_complete=run_ids)
@flag("repo")
@click.option("--base", default="HEAD", metavar="REF", help="The commit whose Dockerfile to trust.")
@click.option(
    "--config", type=click.Path(path_type=Path), help="A team file to use instead of the repository's."
)
@click.option("--agent", metavar="ID", help="Trust what this agent's definition needs.")
@click.option("--workflow", metavar="ID", help="Trust what this workflow needs.")
@click.option("--list", "only_list", is_flag=True, help="Only show what would be trusted.")
@click.option("--revoke", "forget", is_flag=True, help="Revoke all trust in this repository.")
@json_option
def trust(
    name: str | None,
    repo: str,
    base: str,
    config: Path | None,
    agent: str | None,
    workflow: str | None,
    only_list: bool,
    forget: bool,
    as_json: bool,
) -> None:
    """Allow this repository's settings that reach outside the sandbox, with their current values.

    If one changes, runs are refused until you trust it again. With RUN, allow that fetched run's settings
    instead.
    """
    if only_list and forget:
        raise click.UsageError("--list and --revoke cannot be used together. Remove one.")
    home = orchestra_home()
    if name:
        _trust_run(asyncio.run(find(name, repo=repo)).id, home, only_list, forget, as_json)
        return
    repository = Repository.open(repo, home)
    if forget:
        revoke(home, repository.git_dir)
        print_json({"settings": []}) if as_json else say(f"Nothing in {repository.root} is trusted now.")
        return
    request = RunRequest(config=config, agent=agent, workflow=workflow)
    risks = resolve_settings(request, repository, repository.resolve(base), home, Extensions()).risks
    if not only_list:
        grant(home, repository.git_dir, risks)
    _report(risks, untrusted(home, repository.git_dir, risks), as_json)


def _trust_run(run_id: str, home: OrchestraHome, only_list: bool, forget: bool, as_json: bool) -> None:
    if forget:
        record_trust.revoke(run_id, home)
    elif not only_list:
        record_trust.grant(run_id, home)
    _report(*record_trust.imported_risks(run_id, home), as_json)


def _report(risks: list[Risk], refused: list[Risk], as_json: bool) -> None:
    if as_json:
        print_json({"settings": [{**vars(risk), "trusted": risk not in refused} for risk in risks]})
        return
    for risk in dict.fromkeys(risks):
        described = Problem(risk.description, file=risk.file, line=risk.line)
        say(f"{'Not trusted' if risk in refused else 'Trusted'}: {described}")
    if not risks:
        say("Nothing in these settings needs trust.")
