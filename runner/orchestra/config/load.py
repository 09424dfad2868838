"""From a repository's files, flags and the user's config to one resolved team."""

import json
from collections.abc import Collection, Mapping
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
from orchestra.config.references import Expander
from orchestra.config.resolve import complete, with_account, with_model
from orchestra.config.risks import Risk, environment_risks, price_risk, repository_risks
from orchestra.config.rules import find_faults
from orchestra.config.schema import Team
from orchestra.config.skills import read_skills
from orchestra.config.user_limits import CEILINGS, loosened, with_way_out
from orchestra.config.validation import validate
from orchestra.core.environment import Environment
from orchestra.core.files import FileTree
from orchestra.core.home import OrchestraHome
from orchestra.core.spec import Skill
from orchestra.core.tool_names import mcp_server_of


@dataclass(frozen=True)
class LoadedTeam:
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
        return setting in self.sources and not self.sources[setting].trusted

    def image_risks(self, environment: Environment, files: FileTree) -> list[Risk]:
        """The risks of the image that was detected or set, unless the user set it."""
        by_user = "image" in self.sources and self.sources["image"].trusted
        return [] if by_user else environment_risks(environment, files)

    def price_risks(self, lowered: Collection[str]) -> list[Risk]:
        """The risks of those of the `lowered` prices that the repository set."""
        return [
            replace(price_risk(name, price), file=place.file, line=place.line)
            for name, price in self.team.prices.items()
            if name in lowered and not (place := self.sources[f"prices.{name}"]).trusted
        ]


def load_team(
    files: FileTree,
    *,
    flags: Mapping[str, Any],
    config: Path | None,
    home: OrchestraHome,
    agent: str | None = None,
    workflow: str | None = None,
    extra_tools: Collection[str] = (),
    plugins: Collection[str] = (),
) -> LoadedTeam:
    """Raises `UsageError` with every problem. Nothing here checks trust: see `trust.require`.

    `flags` are settings by their schema names, where None is unset (an empty list is not). `extra_tools` and
    `plugins` are the names of the tools, and of the topologies, routers, kinds and models, that the caller brings.
    One more flag, `account`, puts every agent of that account's provider on it.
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
    lineup = MemberSelector(layers, Library(files, provider), findings)
    if agent is not None:
        settings = lineup.one_agent(agent)
    else:
        settings = lineup.listed() if workflow is None else lineup.workflow(workflow)
    return finish(settings, files, layers, lineup.expander, findings, extra_tools, plugins, account)


def finish(
    settings: Map,
    files: FileTree,
    layers: Layers,
    expander: Expander,
    findings: Findings,
    extra_tools: Collection[str] = (),
    plugins: Collection[str] = (),
    account: str | None = None,
) -> LoadedTeam:
    """Checks merged settings whose references are expanded."""
    _add_mcp_servers(settings, files, expander, findings)
    team, dropped = validate(settings, findings)
    # With an account, a model's name need not start with a provider's.
    has_account = any(each.id == account for each in team.accounts)
    checked = team.model_copy(update={"account_id": account}) if has_account else team
    for fault in find_faults(checked, extra_tools, plugins):
        if fault.depends_on not in dropped:
            findings.error(locate(settings, fault.path), fault.cause, fault.remedy)
    own = _own_settings(layers.user, findings)
    findings.raise_problems()
    risks = repository_risks(team, settings)
    guides = Guidance(files, findings)
    guidance = guides.at_start(layers.guidance)
    skills = read_skills(files, guides.of_folder(""), findings)
    # Playing the model by hand must never leave one agent spending real money.
    team = with_model(complete(team), "manual") if layers.flags.get("model") == "manual" else complete(team)
    if account is not None and layers.flags.get("model") != "manual":
        team = with_account(team, account)
    for path, risk in loosened(team, own):
        place = locate(settings, path)
        is_chosen = account is not None and (risk.setting, risk.value) == ("account_id", json.dumps(account))
        if not (place.trusted or is_chosen):
            risks.append(replace(with_way_out(risk), file=place.file, line=place.line))
    return LoadedTeam(team, guidance, findings.warnings, _sources(settings), skills, risks, own)


def _own_settings(user: Map, findings: Findings) -> Team:
    unread = (key for key in user if key not in (*CEILINGS, "accounts", "prices") or user[key] is None)
    return validate(user.without(*unread), findings)[0]


def _add_mcp_servers(settings: Map, files: FileTree, expander: Expander, findings: Findings) -> None:
    """Servers that were written down for other tools count only where an agent asks for them."""
    servers = settings.get("mcp_servers") or Map(settings.place)
    if not isinstance(servers, Map):
        return
    servers, others = servers.without(), None
    for agent in agents_in(settings):
        for tool in _tool_names(agent):
            if (name := mcp_server_of(tool)) is None or name in servers:
                continue
            if others is None:
                others = read_mcp_json(files, findings)
            if source := next((each for each in (expander.servers, others) if name in each), None):
                servers.put(name, source[name], replace(source.places[name], trusted=False))
            elif (place := agent.places["tools"]).file in expander.foreign_files:
                findings.warn(place, f"Left out: the tools of `{name}`, which is not a known MCP server.")
                agent["tools"] = [each for each in agent["tools"] if each != tool]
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
            sources |= {f"{key}.{each['id']}": place for each, place in entries if isinstance(each, Map)}
    return sources
