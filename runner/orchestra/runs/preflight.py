"""Checking that this machine can execute a run: its keys, tools and sandbox, and somewhere to publish."""

import asyncio
from collections.abc import Awaitable

from orchestra.agents.plugins import plugin
from orchestra.config.resolve import with_model
from orchestra.config.rules import walk
from orchestra.config.schema import STRATEGIES, TOPOLOGIES, Group, Team
from orchestra.core.errors import Problem, UsageError
from orchestra.core.extensions import Extensions
from orchestra.core.home import OrchestraHome
from orchestra.core.spec import RunSpec
from orchestra.environment.services import require_backend
from orchestra.publish.destination import destination_of
from orchestra.repo.repository import Repository
from orchestra.runs.resources import check_tools, host_variables, model_pool, routers_using
from orchestra.tools.embeddings import embedder
from orchestra.tools.toolbox import needs_sandbox
from orchestra_sandbox import launch
from orchestra_sandbox.errors import SandboxUnavailable


async def check(spec: RunSpec, team: Team, extensions: Extensions, home: OrchestraHome) -> str | None:
    """Return the kind of sandbox to use, or None if the run needs none. Raise one `UsageError` with every
    problem.
    """
    sandbox = asyncio.create_task(_sandbox_for(spec, team))
    results = await asyncio.gather(
        asyncio.to_thread(model_pool, spec.id, team, extensions, home),
        sandbox,
        asyncio.to_thread(_check_destination, spec, team, home),
        asyncio.to_thread(host_variables, team),
        asyncio.to_thread(check_tools, spec, team, home),
        asyncio.to_thread(_check_topologies, spec, team, extensions, home),
        *(
            asyncio.to_thread(model_pool, spec.id, with_model(team, model), extensions, home)
            for model in spec.models
        ),
        *([_check_engines(spec, team, extensions, home, sandbox)] if uses_engines(spec, team) else []),
        return_exceptions=True,
    )
    problems: list[Problem] = []
    for result in results:
        if isinstance(result, UsageError):
            problems += result.problems
        elif isinstance(result, BaseException):
            raise result
    if problems:
        raise UsageError(*dict.fromkeys(problems))
    return sandbox.result()


def uses_engines(spec: RunSpec, team: Team) -> bool:
    """Return whether another maker's program may work in this run."""
    has_engines = spec.engines or any(agent.engine for agent in team.all_agents())
    return bool(has_engines) and not (spec.setup_only or spec.prove_only)


async def _check_engines(
    spec: RunSpec, team: Team, extensions: Extensions, home: OrchestraHome, sandbox: Awaitable[str | None]
) -> None:
    from orchestra.runs import engines

    teams = engines.teams_of(spec, team)
    await asyncio.to_thread(engines.check_programs, teams, await sandbox)
    for each in teams:
        pool = await asyncio.to_thread(model_pool, spec.id, each, extensions, home)
        if not extensions.recording:
            await asyncio.to_thread(engines.check_models, each, pool)


def uses_sandbox(team: Team) -> bool:
    """Return whether any agent is an engine, or has a tool that needs a sandbox."""
    return any(agent.engine or needs_sandbox(agent.tools or ()) for agent in team.all_agents())


async def choose_sandbox(team: Team) -> str:
    """Return the kind of sandbox that is set, or else the first isolated one. Raise `UsageError` if it cannot start."""
    try:
        if team.sandbox:
            await launch.check(team.sandbox)
        return team.sandbox or await launch.first_isolated()
    except SandboxUnavailable as error:
        raise UsageError(str(error)) from None


async def _sandbox_for(spec: RunSpec, team: Team) -> str | None:
    if not (uses_sandbox(team) or spec.engines or spec.setup_only):
        return None
    kind = await choose_sandbox(team)
    require_backend(spec.environment.services, kind)
    return kind


def _check_topologies(spec: RunSpec, team: Team, extensions: Extensions, home: OrchestraHome) -> None:
    for _, member in walk(team):
        for setting, built_in in (("topology", TOPOLOGIES), ("strategy", STRATEGIES), ("kind", ())):
            if (name := getattr(member, setting, None)) and name not in built_in:
                plugin(extensions.plugins, setting, name)
        if isinstance(member, Group) and member.until == "checks" and not spec.environment.checks:
            raise UsageError(
                f"The loop `{member.id}` runs until the checks pass, and this run has none."
                " Set `checks`, or choose another `until`."
            )
    for router in () if extensions.recording else routers_using(team, "embedding"):
        embedder(router.embedding_model, home)


def _check_destination(spec: RunSpec, team: Team, home: OrchestraHome) -> None:
    if spec.pr:
        destination_of(Repository.open(spec.repository, home), team)
