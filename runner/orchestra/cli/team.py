"""`orchestra team`: what a run would use, and where each setting came from."""

from pathlib import Path
from typing import Any

import click

from orchestra.cli.output import json_option, print_json, print_table, say, warn
from orchestra.cli.run_options import flag
from orchestra.config import trust
from orchestra.config.flowchart import mermaid
from orchestra.config.json_schema import settings_schema
from orchestra.config.load import LoadedTeam
from orchestra.config.model_choice import model_name
from orchestra.config.risks import Risk
from orchestra.config.run_request import RunRequest
from orchestra.config.run_settings import resolve_settings
from orchestra.config.schema import Agent, Group
from orchestra.core.codec import to_json
from orchestra.core.environment import Environment
from orchestra.core.extensions import Extensions
from orchestra.core.home import orchestra_home
from orchestra.core.text import count, one_line
from orchestra.repo.repository import Repository

_ALWAYS_SHOWN = ("topology", "model", "max_steps", "max_budget", "timeout", "network")
_SHOWN_APART = ("agents", "image", "setup", "checks")
_MAY_HOLD_SECRETS = ("env", "mcp_servers", "notify", "accounts", "documents", "provider_options")


@click.command()
@flag("repo")
@click.option(
    "--config", type=click.Path(path_type=Path), help="A team file to use instead of the repository's."
)
@click.option("--agent", metavar="ID", help="Show this agent, as it would run alone.")
@click.option("--workflow", metavar="ID", help="Show this workflow.")
@click.option("--model", metavar="MODEL", help="Show the team as it would run with this model.")
@click.option("--graph", is_flag=True, help="Print a Mermaid flowchart.")
@click.option("--schema", is_flag=True, help="Print the JSON Schema of the settings, for editors.")
@json_option
def team(
    repo: str,
    config: Path | None,
    agent: str | None,
    workflow: str | None,
    model: str | None,
    graph: bool,
    schema: bool,
    as_json: bool,
) -> None:
    """Show the team and settings in the files on disk, and where each value came from."""
    if schema:
        print_json(settings_schema())
        return
    home = orchestra_home()
    repository = Repository.open(repo, home)
    request = RunRequest(config=config, agent=agent, workflow=workflow, settings={"model": model})
    settings = resolve_settings(request, repository, repository.resolve(), home, Extensions())
    loaded, environment = settings.loaded, settings.environment
    for warning in loaded.warnings:
        warn(warning)
    if graph:
        print_json({"mermaid": mermaid(loaded.team)}) if as_json else say(mermaid(loaded.team))
        return
    untrusted = trust.untrusted(home, repository.git_dir, settings.risks)
    if as_json:
        print_json(_report(loaded, environment, untrusted))
    else:
        _show(loaded, environment, untrusted)


def _report(loaded: LoadedTeam, environment: Environment, untrusted: list[Risk]) -> dict[str, Any]:
    """Return what `--json` prints."""
    return {
        **_described(loaded.team),
        "max_budget": loaded.team.budget,
        "image": environment.image,
        "setup": environment.setup,
        "checks": environment.checks,
        "services": environment.services,
        "reasons": environment.reasons,
        "guidance": loaded.guidance,
        "skills": loaded.skills,
        "sources": {key: str(place) for key, place in loaded.sources.items()},
        "needs_trust": [risk.description for risk in untrusted],
        "warnings": loaded.warnings,
    }


def _described(member: Agent | Group) -> dict[str, Any]:
    """Return an agent or group as JSON data, with each model's full name."""
    data = member.model_dump(mode="json")
    if "model" in data:
        data["model"] = model_name(data["provider"], data["model"])
    if isinstance(member, Group):
        data["agents"] = [_described(child) for child in member.agents]
    elif member.team:
        data["team"] = _described(member.team)
    return data


def _show(loaded: LoadedTeam, environment: Environment, untrusted: list[Risk]) -> None:
    say(f"Agents, from {loaded.sources['agents'].file}", bold=True)
    _show_members(loaded.team, "  ")
    say()
    print_table(("SETTING", "VALUE", "FROM"), [*_settings(loaded), *_environment(loaded, environment)])
    if environment.stage == "detected":
        say(
            "\nThe setup and checks are untried. A run takes what proves itself, which `orchestra setup` shows."
        )
    guidance = count(len(loaded.guidance), "character") if loaded.guidance else "none"
    say(f"\nGuidance: {guidance}. Skills: {', '.join(skill.name for skill in loaded.skills) or 'none'}.")
    if untrusted:
        say("\nA run needs `orchestra trust` for these:", color="yellow")
        for risk in untrusted:
            say(f"  {risk.description}")


def _show_members(group: Group, indent: str) -> None:
    for member in group.agents:
        notes = [member.topology] if isinstance(member, Group) else []
        notes += [key for key in ("supervisor", "judge", "synthesizer") if getattr(group, key) == member.id]
        title = f"{member.id} ({', '.join(notes)})" if notes else member.id
        say(f"{indent}{title}{': ' if member.role else ''}{one_line(member.role, 80)}")
        if isinstance(member, Agent):
            model = member.kind or model_name(member.provider, member.model) or "default model"
            tools = ", ".join(member.tools or ()) or "no tools"
            say(f"{indent}  {member.engine} on {model}" if member.engine else f"{indent}  {model}; {tools}")
        if nested := member.team if isinstance(member, Agent) else member:
            _show_members(nested, indent + "    ")


def _settings(loaded: LoadedTeam) -> list[tuple[str, str, object]]:
    """Return a table row for each setting. Values that may hold secrets are not shown."""
    values = loaded.team.model_dump(mode="json") | {"max_budget": f"${loaded.team.budget:g}"}
    values["model"] = values["model"] or "the provider's default"
    values["timeout"] = f"{loaded.team.timeout:g}s"
    rows: list[tuple[str, str, object]] = []
    for key in dict.fromkeys([*_ALWAYS_SHOWN, *(key for key in loaded.sources if key in values)]):
        if key in _MAY_HOLD_SECRETS:
            entries = {name: at for name, at in loaded.sources.items() if name.startswith(f"{key}.")}
            rows += [(name, "set", place) for name, place in entries.items()]
        elif key not in _SHOWN_APART:
            rows.append((key, _short(values[key]), loaded.sources.get(key, "default")))
    return rows


def _environment(loaded: LoadedTeam, environment: Environment) -> list[tuple[str, str, object]]:
    values = {
        "image": [environment.image or "Orchestra's own"],
        "setup": environment.setup or ["none"],
        "checks": environment.checks or ["none"],
    }
    return [
        ("", _short(value), "")
        if index
        else (key, _short(value), loaded.sources.get(key) or f"detected: {environment.reasons.get(key)}")
        for key, lines in values.items()
        for index, value in enumerate(lines)
    ]


def _short(value: object) -> str:
    return one_line(value if isinstance(value, str) else to_json(value), 60)
