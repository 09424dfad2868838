"""Loads one resolved team from flags, a repository's files and the user's config."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from orchestra.config.formats.other_tools import read_mcp_json
from orchestra.config.guidance import Guidance
from orchestra.config.layers import Layers, merge, read_layers
from orchestra.config.library import Library
from orchestra.config.located import Findings, Location, Map, Seq, locate
from orchestra.config.members import MemberSelector, agents_in
from orchestra.config.model_choice import provider_of
from orchestra.config.references import ReferenceExpander
from orchestra.config.resolve import complete, with_account, with_model
from orchestra.config.risks import Risk, environment_risks, price_risk, repository_risks
from orchestra.config.rules import find_violations
from orchestra.config.schema import Team
from orchestra.config.skills import read_skills
from orchestra.config.user_limits import CEILINGS, loosened, with_flag_hint
from orchestra.config.validation import validate
from orchestra.core.environment import Environment
from orchestra.core.files import FileTree
from orchestra.core.home import OrchestraHome
from orchestra.core.spec import Skill
from orchestra.tools.registry import mcp_server_of


@dataclass(frozen=True)
class LoadedTeam:
    """A resolved team, with the guidance, warnings and risks that were found while loading it."""

    team: Team
    guidance: str
    warnings: list[str]
    sources: dict[str, Location]
    """Where each setting that is not a default was written, and each entry of one, as in `env.HOME`."""
    skills: list[Skill]
    risks: list[Risk]
    """The repository's settings that count only with the user's trust."""
    own: Team
    """The limits, accounts and prices in the user's own config.yaml."""

    def from_repository(self, setting: str) -> bool:
        """Return whether the repository wrote this setting."""
        return setting in self.sources and not self.sources[setting].trusted

    def image_risks(self, environment: Environment, files: FileTree) -> list[Risk]:
        """Return the risks of the image that was detected or set, unless the user set it."""
        by_user = "image" in self.sources and self.sources["image"].trusted
        return [] if by_user else environment_risks(environment, files)

    def price_risks(self, lowered: Collection[str]) -> list[Risk]:
        """Return the risks of those `lowered` prices that the repository set."""
        return [
            replace(price_risk(name, price), file=location.file, line=location.line)
            for name, price in self.team.prices.items()
            if name in lowered and not (location := self.sources[f"prices.{name}"]).trusted
        ]


def load_team(
    files: FileTree,
    *,
    flags: Mapping[str, Any],
    config: Path | None,
    home: OrchestraHome,
    agent: str | None = None,
    workflow: str | None = None,
    engines: Sequence[str] = (),
    extra_tools: Collection[str] = (),
    plugins: Collection[str] = (),
) -> LoadedTeam:
    """Load and resolve the team, or raise `UsageError` with every problem.

    This does not check trust: see `trust.require`.

    `flags` are settings by their schema names, where None is unset (an empty list is not). One more flag,
    `account`, puts every agent of that account's provider on it. `extra_tools` and `plugins` are the names of
    the tools, and of the topologies, routers, kinds and models, that the caller brings. One of `engines`
    overrides the team's own. Several are left for the attempts to apply.
    """
    findings = Findings()
    if agent is not None and workflow is not None:
        findings.error(Location("--agent"), "This cannot go with --workflow.", "Give one of them.")
        findings.raise_problems()
    flags = dict(flags)
    account = flags.pop("account", None)
    layers = read_layers(files, flags, config, home, findings)
    run = merge([layers.flags, *layers.files])
    provider = provider_of(
        *(str(run[key]).lower() if run.get(key) else None for key in ("provider", "model"))
    )
    selector = MemberSelector(layers, Library(files, provider), findings)
    if agent is not None:
        settings = selector.one_agent(agent)
    else:
        settings = selector.listed() if workflow is None else selector.workflow(workflow)
    return validate_and_resolve(
        settings, files, layers, selector.expander, findings, extra_tools, plugins, account, engines
    )


def validate_and_resolve(
    settings: Map,
    files: FileTree,
    layers: Layers,
    expander: ReferenceExpander,
    findings: Findings,
    extra_tools: Collection[str] = (),
    plugins: Collection[str] = (),
    account: str | None = None,
    engines: Sequence[str] = (),
) -> LoadedTeam:
    """Turn merged settings, whose references are expanded, into a resolved team."""
    _add_mcp_servers(settings, files, expander, findings)
    team, dropped = validate(settings, findings)
    # With an account, a model's name need not start with a provider's.
    has_account = any(known.id == account for known in team.accounts)
    checked = team.model_copy(update={"account_id": account}) if has_account else team
    for violation in find_violations(checked, extra_tools, plugins):
        if violation.depends_on not in dropped:
            findings.error(locate(settings, violation.path), violation.cause, violation.remedy)
    own = _own_settings(layers.user, findings)
    findings.raise_problems()
    risks = repository_risks(team, settings)
    guides = Guidance(files, findings)
    guidance = guides.at_start(layers.guidance)
    skills = read_skills(files, guides.of_folder(""), findings)
    written = team
    # Playing the model by hand must never leave one agent spending real money.
    team = with_model(complete(team), "manual") if layers.flags.get("model") == "manual" else complete(team)
    if account is not None and layers.flags.get("model") != "manual":
        team = with_account(team, account)
    for path, risk in loosened(team, own):
        location = locate(settings, path)
        is_chosen = account is not None and (risk.setting, risk.value) == ("account_id", json.dumps(account))
        if not (location.trusted or is_chosen):
            risks.append(replace(with_flag_hint(risk), file=location.file, line=location.line))
    if engines or team.engine or any(agent.engine for agent in team.all_agents()):
        is_model_asked = account is not None or "model" in layers.flags
        team = _with_engines(team, written, engines, is_model_asked, findings)
    return LoadedTeam(team, guidance, findings.warnings, _sources(settings), skills, risks, own)


def _with_engines(
    team: Team, written: Team, engines: Sequence[str], is_model_asked: bool, findings: Findings
) -> Team:
    """Apply the engines. A model from a flag, or written beside an agent's `engine`, is never replaced."""
    from orchestra.config.engines import with_engine, with_own_engines

    if len(engines) == 1:
        return with_engine(team, engines[0], findings.warnings.append, keep_models=is_model_asked)
    paired = {
        agent.id
        for agent in written.all_agents()
        if agent.engine and (agent.model or agent.provider or agent.account_id)
    }
    team = team.model_copy(update={"engine": None}) if engines else team
    return with_own_engines(
        team, findings.warnings.append, lambda agent: is_model_asked or agent.id in paired
    )


def _own_settings(user: Map, findings: Findings) -> Team:
    unread = (key for key in user if key not in (*CEILINGS, "accounts", "prices") or user[key] is None)
    return validate(user.without(*unread), findings)[0]


def _add_mcp_servers(settings: Map, files: FileTree, expander: ReferenceExpander, findings: Findings) -> None:
    """Add the MCP servers that are defined in other tools' files, but only those that an agent uses."""
    servers = settings.get("mcp_servers") or Map(settings.location)
    if not isinstance(servers, Map):
        return
    servers, others = servers.without(), None
    for agent in agents_in(settings):
        for tool in _tool_names(agent):
            if (name := mcp_server_of(tool)) is None or name in servers:
                continue
            if others is None:
                others = read_mcp_json(files, findings)
            if source := next((defined for defined in (expander.servers, others) if name in defined), None):
                servers.put(name, source[name], replace(source.places[name], trusted=False))
            elif (location := agent.places["tools"]).file in expander.other_tools_files:
                findings.warn(location, f"Left out: the tools of `{name}`, which is not a known MCP server.")
                agent["tools"] = [other for other in agent["tools"] if other != tool]
    if servers:
        settings.put(
            "mcp_servers", servers, settings.places.get("mcp_servers") or next(iter(servers.places.values()))
        )


def _tool_names(agent: Map) -> list[str]:
    tools = agent.get("tools")
    if isinstance(tools, str):
        return [name.strip() for name in tools.split(",")]
    return list(dict.fromkeys(map(str, tools))) if isinstance(tools, list) else []


def _sources(settings: Map) -> dict[str, Location]:
    sources = {}
    for key, value in settings.items():
        if value is not None:
            sources[key] = settings.places[key]
        if isinstance(value, Map):
            sources |= {f"{key}.{name}": value.places[name] for name in value}
        elif isinstance(value, Seq) and key in ("agents", "accounts"):
            entries = zip(value, value.places, strict=True)
            sources |= {
                f"{key}.{entry['id']}": location for entry, location in entries if isinstance(entry, Map)
            }
    return sources
