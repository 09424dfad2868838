"""Opening what a team works with, from its settings: sandboxes, tools and models."""

import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from orchestra.agents.context import Member, agents_in
from orchestra.agents.model_choice import choice_of
from orchestra.agents.routers import routing_agent, strategy_of
from orchestra.config.rules import walk
from orchestra.config.schema import Agent, Group, Team
from orchestra.core.environment import Environment
from orchestra.core.errors import Problem, RunFailed, UsageError
from orchestra.core.events import Note
from orchestra.core.extensions import Extensions
from orchestra.core.home import OrchestraHome
from orchestra.core.notes import FileStored
from orchestra.core.secrets import Redactor
from orchestra.core.spec import RunSpec
from orchestra.journal.journal import Journal
from orchestra.journal.media import MediaStore
from orchestra.models.choice import Spend
from orchestra.models.pool import ModelPool
from orchestra.proof.review.choose_model import ReviewerChoice
from orchestra.recipes.trial import Trials
from orchestra.records.recording import NoModels
from orchestra.repo.checkpoints import CheckpointRepo
from orchestra.repo.submodules import use_listed_addresses
from orchestra.runs.web_tools import chromium_problem, web_tools
from orchestra.tools.documents import Documents, Index
from orchestra.tools.embeddings import embedder
from orchestra.tools.mcp_servers import McpServers
from orchestra.tools.mcp_settings import ServerSettings, server_settings
from orchestra.tools.registry import mcp_server_of
from orchestra.tools.toolbox import Toolbox
from orchestra.tools.variables import expand, passwords_in
from orchestra.tools.vector_store import LocalStore, PostgresStore
from orchestra.workspace.pool import SandboxWorkspaces
from orchestra_sandbox.spec import ResourceLimits


def open_workspaces(
    checkpoints: CheckpointRepo,
    environment: Environment,
    kind: str,
    team: Team,
    redact: Redactor,
    note: Note,
    home: OrchestraHome,
) -> SandboxWorkspaces:
    """Return the pool of sandboxed workspaces, with the team's network and resource limits.

    The caller must have established trust, which also covers the addresses of submodules and LFS.
    """
    use_listed_addresses(checkpoints.repository, checkpoints.base)
    usual = ResourceLimits()
    limits = ResourceLimits(
        team.memory or usual.memory_bytes,
        team.cpus or usual.cpus,
        team.pids or usual.processes,
        team.disk or usual.disk_bytes,
    )
    return SandboxWorkspaces(
        checkpoints,
        environment,
        kind=kind,
        redactor=redact,
        note=note,
        home=home,
        network=team.network,
        allow_private=team.allow_private,
        limits=limits,
    )


def open_trials(
    checkpoints: CheckpointRepo,
    kind: str,
    team: Team,
    variables: Mapping[str, str],
    redact: Redactor,
    note: Note,
    home: OrchestraHome,
) -> Trials:
    """Return what tries recipes in the team's kind of sandbox. `variables` are the user's, for every recipe."""

    def workspaces(environment: Environment, note: Note) -> SandboxWorkspaces:
        return open_workspaces(checkpoints, environment, kind, team, redact, note, home)

    return Trials(
        workspaces, checkpoints, home, kind, team.network, variables, team.check_timeout, redact, note
    )


def open_toolbox(
    spec: RunSpec,
    team: Team,
    extensions: Extensions,
    journal: Journal,
    checkpoints: CheckpointRepo,
    redact: Redactor,
    home: OrchestraHome,
) -> Toolbox:
    """Return the toolbox for a run. No server is started and no document is loaded yet."""
    index = None
    if "search_documents" in _tool_names(team):
        address = _database(team)
        redact.add(*passwords_in(address))
        store = PostgresStore(address) if address else LocalStore(home)
        index = Index(embedder(team.documents.embedding_model, home), store, redact, journal.note)
    return Toolbox(
        journal=journal,
        media=MediaStore(
            checkpoints, journal.note, (stored.commit for stored in journal.payloads(FileStored))
        ),
        redact=redact,
        checks=spec.environment.checks,
        check_timeout=team.check_timeout,
        servers=McpServers([_server(name, spec, team) for name in _servers(team)], journal, redact),
        documents=Documents(team.documents.paths, checkpoints.files),
        index=index,
        skills=spec.skills,
        base_files=checkpoints.files(spec.base),
        add_packages=None,
        read_only=spec.read_only,
        custom=extensions.tools,
        web_tools=cache(lambda: web_tools(spec, team, checkpoints.files(spec.base))),
    )


def check_tools(spec: RunSpec, team: Team, home: OrchestraHome) -> None:
    """Raise `UsageError` with whatever would keep the agents' tools from working on this machine."""
    problems: list[Problem] = []
    for name in _servers(team):
        try:
            _server(name, spec, team).check()
        except UsageError as error:
            problems += error.problems
    try:
        _check_search(team, home)
    except (UsageError, RunFailed) as error:
        problems.append(Problem(str(error)))
    if problem := chromium_problem(spec, team):
        problems.append(problem)
    if problems:
        raise UsageError(*problems)


def _check_search(team: Team, home: OrchestraHome) -> None:
    if "search_documents" in _tool_names(team):
        model = embedder(team.documents.embedding_model, home)
        if address := _database(team):
            PostgresStore(address).known(model.name, ())


def _tool_names(team: Team) -> list[str]:
    return list(dict.fromkeys(tool for agent in team.all_agents() for tool in agent.tools or ()))


def _servers(team: Team) -> list[str]:
    return [name for tool in _tool_names(team) if (name := mcp_server_of(tool) or "") in team.mcp_servers]


def _server(name: str, spec: RunSpec, team: Team) -> ServerSettings:
    # Started in the repository, the user's own `python -m server` would load that repository's server.py.
    in_repository = name in spec.repository_servers or team.mcp_servers[name].cwd
    root = Path(spec.repository) if in_repository else Path.home()
    return server_settings(name, team.mcp_servers[name].model_dump(), root)


def _database(team: Team) -> str:
    return expand(team.documents.store or "", "documents.store")


def model_pool(
    run_id: str,
    team: Team,
    extensions: Extensions,
    home: OrchestraHome,
    spent: tuple[Spend, ...] = (),
    note: Note = lambda *_: None,
) -> ModelPool:
    """Return the team's model pool. Raise `UsageError` if any agent's model is unusable."""
    pool = unchecked_pool(run_id, team, extensions, home, spent, note)
    capped = {agent for member in team.agents for agent in _capped(member)}
    pool.check([choice_of(agent) for agent in model_users(team, extensions)], capped)
    return pool


def unchecked_pool(
    run_id: str, team: Team, extensions: Extensions, home: OrchestraHome, spent: tuple[Spend, ...], note: Note
) -> ModelPool:
    """Return the team's model pool without checking its models. A replay's pool reaches no provider."""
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
    """Return the agents that have a model: the supervisor first, then the others, routers and a named
    reviewer.
    """
    agents = sorted(team.all_agents(), key=lambda agent: agent.id != team.supervisor)
    agents += (routing_agent(router, team) for router in routers_using(team, "llm"))
    agents += filter(None, [reviewer_choice(extensions).named_reviewer(team)])
    return [agent for agent in agents if not agent.kind]


def reviewer_choice(extensions: Extensions) -> ReviewerChoice:
    return ReviewerChoice(extensions.models, is_replay=extensions.recording is not None)


def host_variables(team: Team) -> dict[str, str]:
    """Return the variables that `env` passes on from this machine. Raise `UsageError` if one is unset."""
    names = [name for name, value in team.env.items() if value is None]
    if unset := [name for name in names if name not in os.environ]:
        raise UsageError(
            *(
                f"`env` passes on {name}, which is not set here. Export it, or give it a value."
                for name in unset
            )
        )
    return {name: os.environ[name] for name in names}


def routers_using(team: Team, strategy: str) -> list[Group]:
    """Return the router groups, at any depth, that use this strategy."""
    groups = (member for _, member in walk(team) if isinstance(member, Group))
    return [group for group in groups if group.topology == "router" and strategy_of(group) == strategy]


def _capped(member: Member) -> set[str]:
    """Return the ids of the agents that are under a budget of their own or of a workflow."""
    if member.max_budget is not None:
        return {agent.id for agent in agents_in(member)}
    group = member.team if isinstance(member, Agent) else member
    return {agent for child in group.agents for agent in _capped(child)} if group else set()
