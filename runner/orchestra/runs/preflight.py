"""Whether this machine can drive a run: its keys, its sandbox, and somewhere to publish."""

import asyncio
import os

from orchestra.agents.context import Member, agents_in
from orchestra.agents.model_choice import choice_of
from orchestra.agents.plugins import plugin
from orchestra.agents.routers import routing_agent, strategy_of
from orchestra.config.resolve import with_model
from orchestra.config.rules import walk
from orchestra.config.schema import STRATEGIES, TOPOLOGIES, Agent, Group, Team
from orchestra.core.errors import Problem, UsageError
from orchestra.core.events import Note
from orchestra.core.home import OrchestraHome
from orchestra.core.spec import RunSpec
from orchestra.environment.services import require_backend
from orchestra.models.choice import Spend
from orchestra.models.pool import ModelPool
from orchestra.proof.review.choose_model import ReviewerChoice
from orchestra.records.recording import NoModels
from orchestra.repo.repository import Repository
from orchestra.runs.extensions import Extensions
from orchestra.runs.tooling import check_tools
from orchestra.tools.embeddings import embedder
from orchestra.tools.toolbox import needs_sandbox
from orchestra_sandbox import launch
from orchestra_sandbox.errors import SandboxUnavailable


async def check(spec: RunSpec, team: Team, extensions: Extensions, home: OrchestraHome) -> str | None:
    """Raises everything that is wrong at once. Returns the kind of sandbox to use, if any is needed."""
    sandbox = asyncio.create_task(choose_sandbox(spec, team))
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


def uses_sandbox(team: Team) -> bool:
    return any(needs_sandbox(agent.tools or ()) for agent in team.all_agents())


async def choose_sandbox(spec: RunSpec, team: Team) -> str | None:
    if not uses_sandbox(team):
        return None
    try:
        kind = team.sandbox or await launch.first_isolated()
        if team.sandbox:
            await launch.check(kind)
    except SandboxUnavailable as error:
        raise UsageError(str(error)) from None
    require_backend(spec.environment.services, kind)
    return kind


def model_pool(
    run_id: str,
    team: Team,
    extensions: Extensions,
    home: OrchestraHome,
    spent: tuple[Spend, ...] = (),
    note: Note = lambda kind, data: None,
) -> ModelPool:
    """A pool in which every agent's model is known to be usable."""
    pool = unchecked_pool(run_id, team, extensions, home, spent, note)
    capped = {agent for member in team.agents for agent in _capped(member)}
    pool.check([choice_of(agent) for agent in model_users(team, extensions)], capped)
    return pool


def unchecked_pool(
    run_id: str, team: Team, extensions: Extensions, home: OrchestraHome, spent: tuple[Spend, ...], note: Note
) -> ModelPool:
    return (NoModels if extensions.recording else ModelPool)(
        run_id,
        home,
        accounts=team.accounts,
        prices=team.prices,
        max_budget=team.budget,
        budget_is_set=team.max_budget is not None,
        spent=spent,
        note=note,
        models=extensions.models,
    )


def model_users(team: Team, extensions: Extensions) -> list[Agent]:
    """Everyone who has a model: the supervisor first, then the other agents, routers and a named reviewer."""
    agents = sorted(team.all_agents(), key=lambda agent: agent.id != team.supervisor)
    agents += (routing_agent(each, team) for each in _routers(team, "llm"))
    agents += filter(None, [reviewer_choice(extensions).named_reviewer(team)])
    return [agent for agent in agents if not agent.kind]


def reviewer_choice(extensions: Extensions) -> ReviewerChoice:
    return ReviewerChoice(extensions.models, is_replay=extensions.recording is not None)


def host_variables(team: Team) -> dict[str, str]:
    """The variables that the settings ask to have passed on from this machine."""
    names = [name for name, value in team.env.items() if value is None]
    if unset := [name for name in names if name not in os.environ]:
        raise UsageError(
            *(
                f"`env` passes on {name}, which is not set here. Export it, or give it a value."
                for name in unset
            )
        )
    return {name: os.environ[name] for name in names}


def _routers(team: Team, strategy: str) -> list[Group]:
    groups = (member for _, member in walk(team) if isinstance(member, Group))
    return [each for each in groups if each.topology == "router" and strategy_of(each) == strategy]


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
    for router in () if extensions.recording else _routers(team, "embedding"):
        embedder(router.embedding_model, home)


def _capped(member: Member) -> set[str]:
    if member.max_budget is not None:
        return {agent.id for agent in agents_in(member)}
    group = member.team if isinstance(member, Agent) else member
    return {agent for each in group.agents for agent in _capped(each)} if group else set()


def _check_destination(spec: RunSpec, team: Team, home: OrchestraHome) -> None:
    if spec.pr:
        from orchestra.publish.destination import destination_of

        destination_of(Repository.open(spec.repository, home), team)
