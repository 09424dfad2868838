"""A request's team and environment, and what in them needs the user's trust."""

import json
from dataclasses import dataclass

from orchestra.config.load import LoadedTeam, load_team
from orchestra.config.risks import Risk
from orchestra.config.run_request import RunRequest
from orchestra.config.schema import Team
from orchestra.core.engines import BUILT_IN_ENGINES, OWN_LOOP, split_engine
from orchestra.core.environment import Environment
from orchestra.core.errors import Problem, UsageError
from orchestra.core.extensions import Extensions
from orchestra.core.home import OrchestraHome
from orchestra.environment.detect import detect
from orchestra.environment.settings import EnvironmentSettings
from orchestra.models.pricing import lowered_prices
from orchestra.repo.repository import Repository
from orchestra.repo.submodules import untrusted_addresses


@dataclass(frozen=True)
class RunSettings:
    loaded: LoadedTeam
    environment: Environment
    risks: list[Risk]
    """Nothing may be run on these settings until each of them is trusted."""


def resolve_settings(
    request: RunRequest, repository: Repository, base: str, home: OrchestraHome, extensions: Extensions
) -> RunSettings:
    """The team is read as it is on disk, so that it can be tried before it is committed."""
    _refuse_plugins_from_client(request)
    files = repository.files(base)
    team_files = files if repository.bare else repository.working_files()
    loaded = load_team(
        repository.files(request.team_from) if request.team_from else team_files,
        flags={**request.settings, "model": request.models[0]} if request.models else request.settings,
        config=request.config,
        home=home,
        agent=request.agent,
        workflow=request.workflow,
        engines=request.engine,
        extra_tools=[tool.spec.name for tool in extensions.tools],
        plugins=[name for given in (*extensions.plugins.values(), extensions.models) for name in given],
    )
    team = loaded.team
    environment = environment_settings(team).applied_to(detect(files), files)
    risks = [*loaded.risks, *loaded.price_risks(lowered_prices(team.prices, home, loaded.own.prices))]
    if team.sandbox in (None, "docker"):
        risks += loaded.image_risks(environment, files)
    return RunSettings(loaded, environment, [*risks, *address_risks(repository, base)])


def _refuse_plugins_from_client(request: RunRequest) -> None:
    """Refuse an MCP client's choice of an engine whose code this machine would load."""
    known = [*BUILT_IN_ENGINES, OWN_LOOP]
    for engine in request.engine if request.from_client else ():
        if split_engine(engine)[0] not in known:
            cause = f"A client cannot choose the engine `{engine}`."
            raise UsageError(
                Problem(cause, f"Use one of {', '.join(known)}, or set `engine` in the team's file.")
            )


def environment_settings(team: Team) -> EnvironmentSettings:
    """Return what a trusted team's settings say of its environment."""
    return EnvironmentSettings(
        image=team.image,
        setup=team.setup,
        checks=team.checks,
        formatters=team.formatters,
        packages=team.packages,
        services=team.services,
        env={name: value for name, value in team.env.items() if value is not None},
        trusted=True,
    )


def address_risks(repository: Repository, base: str) -> list[Risk]:
    effect = "is fetched by this machine, from another host than origin"
    addresses = untrusted_addresses(repository, base)
    return [Risk("submodules and LFS", json.dumps(address), effect) for address in addresses]
