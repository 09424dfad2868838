"""The tools for agents and workflows. The SDK runs each in a thread."""

import json
from dataclasses import dataclass
from typing import Annotated, Any

from mcp.server import MCPServer
from pydantic import Field

from orchestra.config import definitions
from orchestra.config.definitions import Definition
from orchestra.config.formats.write import to_yaml
from orchestra.config.library import Kind
from orchestra.config.schema import TOPOLOGIES
from orchestra.config.trust import untrusted
from orchestra.core.errors import Problem, UsageError
from orchestra.core.home import orchestra_home
from orchestra.mcp_server.arguments import (
    READS,
    REPLACES,
    Account,
    Budget,
    NewId,
    Overwrite,
    State,
    given,
    with_settings,
)
from orchestra.mcp_server.project import ServedRepository
from orchestra.tools.registry import TOOLS

Role = Annotated[str | None, Field(description="What it is for. Supervisors and routers choose by this.")]
More = Annotated[
    dict[str, Any] | None,
    Field(description="Other keys of its file. Each also works as an argument."),
]
Text = Annotated[
    str | None, Field(description="The whole file, in place of the other settings. It keeps its comments.")
]


@dataclass(frozen=True)
class Defined:
    id: str
    path: str
    text: str
    warnings: list[str]
    needs_trust: list[str]
    """The settings that the user must trust before it can run."""


@dataclass(frozen=True)
class Listed:
    id: str
    role: str
    path: str | None


@dataclass(frozen=True)
class Agents:
    agents: list[Listed]


@dataclass(frozen=True)
class Workflows:
    workflows: list[Listed]


def register(server: MCPServer[None], project: ServedRepository) -> None:
    """Add the tools for agents and workflows to the server."""
    _register_agents(server, project)
    _register_workflows(server, project)


def _register_agents(server: MCPServer[None], project: ServedRepository) -> None:
    @server.tool(annotations=REPLACES)
    def define_agent(
        id: NewId,
        instruction: Annotated[
            str | None, Field(description="Its prompt. {key} is filled from state.")
        ] = None,
        name: str | None = None,
        role: Role = None,
        model: Annotated[str | None, Field(description="provider/name. By default, the team's.")] = None,
        account_id: Account = None,
        tools: Annotated[
            list[str] | str | None,
            Field(description=f"By default the workspace tools; [] is none. From: {', '.join(TOOLS)}."),
        ] = None,
        max_budget: Budget = None,
        output_key: Annotated[
            str | None, Field(description="The key of state that takes its answer.")
        ] = None,
        settings: More = None,
        text: Text = None,
        overwrite: Overwrite = False,
    ) -> Defined:
        """Validate an agent, and write it to .orchestra/agents/ID.yaml."""
        keys = given(name=name, role=role, model=model, account_id=account_id, instruction=instruction)
        keys |= given(tools=tools, max_budget=max_budget, output_key=output_key)
        return _define(project, "agent", id, with_settings(keys, settings), text, overwrite)

    @server.tool(annotations=READS)
    def get_agent(id: str) -> Definition:
        """Read an agent's file."""
        return definitions.read_definition(project.open().working_files(), "agent", id)

    @server.tool(annotations=READS)
    def list_agents() -> Agents:
        """List the reusable agents: the repository's, then the built-in ones, which have no path."""
        return Agents(_list(project, "agent"))

    @server.tool(annotations=REPLACES)
    def delete_agent(id: str) -> Definition:
        """Delete an agent's file from .orchestra/agents/. Returns what it held."""
        return _delete(project, "agent", id)


def _register_workflows(server: MCPServer[None], project: ServedRepository) -> None:
    @server.tool(annotations=REPLACES)
    def define_workflow(
        id: NewId,
        agents: Annotated[
            list[str | dict[str, Any]] | None,
            Field(
                description="In order, each one of: the id of an agent or workflow; {ref: ID, ...} to change its"
                " settings; an agent's own settings, with an `id`; a nested {topology, agents}."
            ),
        ] = None,
        topology: Annotated[
            str | None, Field(description=f"By default sequential. One of: {', '.join(TOPOLOGIES)}.")
        ] = None,
        name: str | None = None,
        role: Role = None,
        state: State = None,
        max_budget: Budget = None,
        settings: More = None,
        text: Text = None,
        overwrite: Overwrite = False,
    ) -> Defined:
        """Validate a workflow, and write it to .orchestra/workflows/ID.yaml."""
        if text is None and not {"type", "topology", "orchestration", "ref"} & (settings or {}).keys():
            topology = topology or "sequential"
        keys = given(
            name=name, role=role, topology=topology, agents=agents, state=state, max_budget=max_budget
        )
        return _define(project, "workflow", id, with_settings(keys, settings), text, overwrite)

    @server.tool(annotations=READS)
    def get_workflow(id: str) -> Definition:
        """Read a workflow's file."""
        return definitions.read_definition(project.open().working_files(), "workflow", id)

    @server.tool(annotations=READS)
    def list_workflows() -> Workflows:
        """List the workflows: the repository's, then the built-in ones, which have no path."""
        return Workflows(_list(project, "workflow"))

    @server.tool(annotations=REPLACES)
    def delete_workflow(id: str) -> Definition:
        """Delete a workflow's file from .orchestra/workflows/. Returns what it held."""
        return _delete(project, "workflow", id)


def refuse_to_replace(path: str | None, overwrite: bool) -> None:
    """Refuse to overwrite an existing file, unless the client asked to."""
    if path and not overwrite:
        raise UsageError(Problem("This exists already.", "To replace it, pass `overwrite: true`.", path))


def _define(
    project: ServedRepository, kind: Kind, id: str, keys: dict[str, Any], text: str | None, overwrite: bool
) -> Defined:
    """Validate and write a definition, from either its keys or its whole text."""
    if text is not None and keys:
        raise UsageError(f"`text` is the whole file, so put `{next(iter(keys))}` in it.")
    repository, home = project.open(), orchestra_home()
    existing = definitions.saved_path(repository.root, kind, id)
    refuse_to_replace(existing, overwrite)
    if text is None:
        keys = {"id": id, **keys}
        text = json.dumps(keys, indent=2) + "\n" if (existing or "").endswith(".json") else to_yaml(keys)
    loaded = definitions.validate_definition(repository.working_files(), kind, id, text, home=home)
    path = definitions.write_definition(repository.root, kind, id, text, replacing=None if overwrite else "")

    warnings = list(loaded.warnings)
    if repository.working_files().read(path) is None:
        warnings.append(f"Git ignores {path}, so no run will find it. Take it out of .gitignore.")
    risks = untrusted(home, repository.git_dir, loaded.risks)
    if risks:
        warnings.append(f"It will not run until the user has run `orchestra trust --{kind} {id}`.")
    return Defined(id, path, text, warnings, [risk.description for risk in risks])


def _list(project: ServedRepository, kind: Kind) -> list[Listed]:
    found = definitions.list_definitions(project.open().working_files(), kind)
    return [Listed(definition.id, definition.role, definition.path) for definition in found]


def _delete(project: ServedRepository, kind: Kind, id: str) -> Definition:
    repository = project.open()
    before = {
        definition.path: definition
        for definition in definitions.list_definitions(repository.working_files(), kind)
    }
    path = definitions.delete_definition(repository.root, kind, id)
    return before.get(path) or Definition(id, kind, "", path, "")
