"""What a run's engines need from this machine. Only a run that has one imports this, and only once it is trusted."""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from orchestra.agents.engines.registry import find_engine
from orchestra.agents.model_choice import choice_of
from orchestra.config.engines import variants
from orchestra.config.schema import Agent, Team
from orchestra.core.engines import BUILT_IN_ENGINES, EngineInfo
from orchestra.core.errors import Problem, UsageError
from orchestra.core.spec import RunSpec
from orchestra.environment.engines.installed import find_installed
from orchestra.models.pool import ModelPool
from orchestra.workspace.engines import SandboxEngines


def engine_info(name: str) -> EngineInfo:
    """Return the facts about an engine, loading it if it is a plug-in. Raises `UsageError`."""
    return BUILT_IN_ENGINES.get(name) or find_engine(name).info


def teams_of(spec: RunSpec, team: Team) -> list[Team]:
    """Return the team as each kind of attempt has it."""
    return [variant.applied_to(team) for variant in variants(spec.engines, spec.models)]


def sandbox_engines(teams: Sequence[Team]) -> SandboxEngines | None:
    """Return what these teams' sandboxes must be given, or None if their agents need nothing."""
    agents = _engine_agents(teams)
    engines = (engine_info(name) for name in sorted({str(agent.engine) for agent in agents}))
    programs = tuple(engine for engine in engines if engine.program)
    installs = tuple(sorted({agent.acp.install for agent in agents if agent.acp and agent.acp.install}))
    return SandboxEngines(programs, installs) if programs or installs else None


def check_models(team: Team, pool: ModelPool) -> None:
    """Raise `UsageError` if an agent's model or a fallback has no API that its engine can call."""
    for agent in _engine_agents([team]):
        engine = engine_info(str(agent.engine))
        pool.check_gateway(choice_of(agent), engine.apis, engine.name)


def check_programs(teams: Sequence[Team], sandbox: str | None) -> None:
    """Raise `UsageError` if a program is not installed, or if this kind of sandbox cannot run it."""
    needed, problems = sandbox_engines(teams), list[Problem]()
    for engine in needed.programs if needed else ():
        try:
            folder = find_installed(engine).folder
            if (
                sandbox == "bubblewrap"
                and os.geteuid() == 0
                and (closed := next(_closed_to_others(folder), None))
            ):
                cause = f"Started by root, bubblewrap runs as nobody, who may not read {engine.title} in {closed}."
                raise UsageError(Problem(cause, "Use `--sandbox docker`, or run Orchestra as another user."))
        except UsageError as error:
            problems += error.problems
    if problems:
        raise UsageError(*problems)


def describe(teams: Sequence[Team]) -> str:
    """Return a line for each engine of these teams, with its package's version or its command."""
    lines = []
    for agent in _engine_agents(teams):
        engine = engine_info(str(agent.engine))
        command = agent.acp and f"`{agent.acp.command}`, which only a run will try"
        source = _package(engine) if engine.program else command or "a plug-in"
        lines.append(f"{engine.name}: {source}")
    return "\n".join(dict.fromkeys(lines))


def installed_programs() -> str:
    """Return the names of the built-in engines whose programs are installed."""
    names = []
    for engine in BUILT_IN_ENGINES.values():
        with suppress(UsageError):
            names += [f"{engine.name} ({_package(engine)})"] if engine.program else []
    return ", ".join(names)


def _package(engine: EngineInfo) -> str:
    installed = find_installed(engine)
    return f"{installed.program.distribution} {installed.version}"


def _engine_agents(teams: Sequence[Team]) -> list[Agent]:
    return [agent for team in teams for agent in team.all_agents() if agent.engine]


def _closed_to_others(folder: Path) -> Iterator[Path]:
    return (path for path in (*reversed(folder.parents), folder) if not path.stat().st_mode & stat.S_IXOTH)
