"""A run's toolbox, from its settings."""

from pathlib import Path

from orchestra.config.schema import Team
from orchestra.core.errors import Problem, RunFailed, UsageError
from orchestra.core.home import OrchestraHome
from orchestra.core.secrets import Redactor
from orchestra.core.spec import RunSpec
from orchestra.core.tool_names import mcp_server_of
from orchestra.journal.journal import Journal
from orchestra.repo.checkpoints import CheckpointRepo
from orchestra.runs.extensions import Extensions
from orchestra.tools.documents import Documents, Index
from orchestra.tools.embeddings import embedder
from orchestra.tools.mcp_servers import McpServers
from orchestra.tools.mcp_settings import ServerSettings, server_settings
from orchestra.tools.toolbox import Toolbox
from orchestra.tools.variables import expand, passwords_in
from orchestra.tools.vector_store import LocalStore, PostgresStore


def open_toolbox(
    spec: RunSpec,
    team: Team,
    extensions: Extensions,
    journal: Journal,
    history: CheckpointRepo,
    redact: Redactor,
    home: OrchestraHome,
) -> Toolbox:
    """Starts and loads nothing."""
    index = None
    if "search_documents" in _used(team):
        address = _database(team)
        redact.add(*passwords_in(address))
        store = PostgresStore(address) if address else LocalStore(home)
        index = Index(embedder(team.documents.embedding_model, home), store, redact, journal.note)
    return Toolbox(
        journal=journal,
        redact=redact,
        checks=spec.environment.checks,
        check_timeout=team.check_timeout,
        servers=McpServers([_server(name, spec, team) for name in _servers(team)], journal, redact),
        documents=Documents(team.documents.paths, history.files),
        index=index,
        skills=spec.skills,
        base_files=history.files(spec.base),
        read_only=spec.read_only,
        custom=extensions.tools,
    )


def check_tools(spec: RunSpec, team: Team, home: OrchestraHome) -> None:
    """Raises whatever would keep the agents' tools from working on this machine."""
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
    if problems:
        raise UsageError(*problems)


def _check_search(team: Team, home: OrchestraHome) -> None:
    if "search_documents" in _used(team):
        model = embedder(team.documents.embedding_model, home)
        if address := _database(team):
            PostgresStore(address).known(model.name, ())


def _used(team: Team) -> list[str]:
    return list(dict.fromkeys(tool for agent in team.all_agents() for tool in agent.tools or ()))


def _servers(team: Team) -> list[str]:
    return [name for tool in _used(team) if (name := mcp_server_of(tool) or "") in team.mcp_servers]


def _server(name: str, spec: RunSpec, team: Team) -> ServerSettings:
    # Started in the repository, the user's own `python -m server` would load that repository's server.py.
    in_repository = name in spec.repository_servers or team.mcp_servers[name].cwd
    root = Path(spec.repository) if in_repository else Path.home()
    return server_settings(name, team.mcp_servers[name].model_dump(), root)


def _database(team: Team) -> str:
    return expand(team.documents.store or "", "documents.store")
