"""Puts a resolved team's agents on engines, each with a model that its engine can call."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from orchestra.config.engine_rules import (
    EDITING_TOOLS,
    NO_COMMAND,
    OWN_LOOP_ONLY,
    REPLACEABLE_TOOLS,
    endless_loop,
    has_engine,
    places_without_engines,
    unknown_engine,
)
from orchestra.config.library import BUILT_IN
from orchestra.config.model_choice import account_of, model_name, provider_of
from orchestra.config.resolve import each_agent, with_model
from orchestra.config.rules import walk
from orchestra.config.schema import Agent, Group, Team
from orchestra.config.sections import Acp
from orchestra.core.engines import ACP, BUILT_IN_ENGINES, OWN_LOOP, EngineInfo, split_engine
from orchestra.core.errors import Problem, UsageError
from orchestra.models.registry import find_provider

Warn = Callable[[str], None]


@dataclass(frozen=True)
class Variant:
    """The engine and model of one attempt, or of one column of a comparison. None leaves the team's own."""

    engine: str | None
    model: str | None

    def __str__(self) -> str:
        return " on ".join(filter(None, [self.engine, self.model]))

    def applied_to(self, team: Team, warn: Warn = lambda text: None) -> Team:
        team = with_model(team, self.model) if self.model else team
        return with_engine(team, self.engine, warn, keep_models=bool(self.model)) if self.engine else team


def variants(engines: Sequence[str], models: Sequence[str]) -> list[Variant]:
    """Pair each engine with those of the models that it can call, or with its default if there is none.

    Raises `UsageError` for a model that none of the engines can call.
    """
    if not engines:
        return [Variant(None, model) for model in models] or [Variant(None, None)]
    found: list[Variant] = []
    for engine in engines:
        info = BUILT_IN_ENGINES.get(split_engine(engine)[0])
        usable = [model for model in models if not info or can_call(info, provider_of(None, model))]
        found += [Variant(engine, model) for model in usable] or [Variant(engine, None)]
    if unused := [model for model in models if model not in {variant.model for variant in found}]:
        cause = f"{unused[0]} has no API that {' or '.join(engines)} can call."
        raise UsageError(Problem(cause, f"Name another model, or add `{OWN_LOOP}` to --engine.", "--model"))
    return found


def can_call(engine: EngineInfo, provider: str | None) -> bool:
    """Return whether a provider has one of the engine's APIs. An unknown one is left to later checks."""
    found = find_provider(provider) if provider else None
    return not found or any(api in found.apis for api in engine.apis)


def with_engine(team: Team, engine: str, warn: Warn, *, keep_models: bool) -> Team:
    """Return the team with the agents that do its work on this engine, as `--engine` asks.

    With `keep_models`, a model that the engine cannot call stays, to be refused. Raises `UsageError`.
    """
    name, command = split_engine(engine)
    if problem := unknown_engine(name):
        raise UsageError(Problem(*problem, "--engine"))
    if name == OWN_LOOP:
        return each_agent(team.model_copy(update={"engine": None}), _on_own_loop)
    team = each_agent(
        team, lambda agent: agent.model_copy(update={"engine": name if has_engine(agent) else None})
    )
    if command:
        team = each_agent(team, lambda agent: agent.model_copy(update={"acp": None}))
        team = team.model_copy(update={"acp": Acp(command=command)})
    return _settled(_given_to_workers(team, name, "--engine", warn), warn, lambda agent: keep_models)


def with_own_engines(team: Team, warn: Warn, keeps_model: Callable[[Agent], bool]) -> Team:
    """Return the team with its own `engine` settings in force. Raises `UsageError`."""
    if team.engine not in (None, OWN_LOOP):
        try:
            team = _given_to_workers(team, str(team.engine), "", warn)
        except UsageError as error:
            # It is only a default, and so also meets agents and workflows that just read.
            if any(EDITING_TOOLS.intersection(agent.tools or ()) for agent in team.all_agents()):
                warn(f"`engine: {team.engine}` is not used. {error.problems[0].cause}")
    return _settled(team, warn, keeps_model)


def with_default_models(team: Team, info_of: Callable[[str], EngineInfo]) -> Team:
    """Return the team with an engine's default model for each of its agents that names none."""

    def filled(agent: Agent) -> Agent:
        if not agent.engine or agent.provider or agent.model or agent.account_id:
            return agent
        return agent.model_copy(update={"model": info_of(agent.engine).default_model})

    return each_agent(team, filled)


def _given_to_workers(team: Team, name: str, source: str, warn: Warn) -> Team:
    """Give the engine to each agent that names none, changes files, and needs no tool of Orchestra's."""
    team = _without_helpers(team, name, warn)
    places = places_without_engines(team)
    agents = list(team.all_agents())
    # The flag can only mean the one agent that there is, even if it just reads.
    may_only_read = bool(source) and len(agents) == 1
    reasons = {id(agent): _reason_to_stay(agent, may_only_read) or places.get(id(agent)) for agent in agents}
    if all(reasons.values()) and not any(map(has_engine, team.all_agents())):
        why = "; ".join(f"`{agent.id}` {reasons[id(agent)]}" for agent in team.all_agents())
        remedy = "Run one agent that changes files with --agent, or give the team such a worker."
        raise UsageError(Problem(f"No agent of this team can be {name}: {why}.", remedy, source))

    def switched(agent: Agent) -> Agent:
        return agent if reasons[id(agent)] else agent.model_copy(update={"engine": name})

    return each_agent(team, switched).model_copy(update={"engine": name})


def _reason_to_stay(agent: Agent, may_only_read: bool = False) -> str | None:
    tools = set(agent.tools or ())
    if agent.kind or agent.engine:
        return "is code" if agent.kind else f"has `engine: {agent.engine}`"
    if not (may_only_read or tools & EDITING_TOOLS):
        return "changes no files"
    others = sorted(tools - REPLACEABLE_TOOLS - {"delegate"})
    return f"needs the tool `{others[0]}`" if others else None


def _without_helpers(team: Team, name: str, warn: Warn) -> Team:
    """Return a supervisor that does all of the work as a team of one, since an engine cannot delegate."""
    lead = team.member(team.supervisor) if team.topology == "hierarchical" and team.supervisor else None
    if not isinstance(lead, Agent) or _reason_to_stay(lead):
        return team
    helpers = [agent for agent in team.all_agents() if agent is not lead]
    if not helpers or any(
        agent.kind or has_engine(agent) or EDITING_TOOLS.intersection(agent.tools or ()) for agent in helpers
    ):
        return team
    update: dict[str, object] = {"team": None}
    if lead.instruction and lead.instruction.strip() in " ".join(
        (BUILT_IN / "team.yaml").read_text("utf-8").split()
    ):
        update["instruction"] = ""
    else:
        left_out = ", ".join(f"`{agent.id}`" for agent in helpers)
        warn(f"`{lead.id}` works alone, without {left_out}, since {name} cannot delegate to them.")
    return team.model_copy(update={"agents": [lead.model_copy(update=update)], "judge": None})


def _settled(team: Team, warn: Warn, keeps_model: Callable[[Agent], bool]) -> Team:
    """Return the team with only such settings on each engine's agent as it can follow."""

    def settled(agent: Agent) -> Agent:
        if not has_engine(agent):
            return _on_own_loop(agent)
        if unused := [f"`{key}`" for key in OWN_LOOP_ONLY if getattr(agent, key) not in (None, {}, ())]:
            warn(f"`{agent.id}` goes without {', '.join(unused)}, which {agent.engine} cannot follow.")
        update: dict[str, object] = {**dict.fromkeys(OWN_LOOP_ONLY), "provider_options": {}, "acp": None}
        if agent.engine == ACP.name:
            if not (acp := agent.acp or team.acp):
                raise UsageError(Problem(f"`{agent.id}` is an ACP agent with no command.", NO_COMMAND))
            update["acp"] = acp
        return agent.model_copy(update=update | _usable_model(agent, team, keeps_model(agent), warn))

    team = each_agent(team, settled)
    for _, member in walk(team):
        if isinstance(member, Group) and (problem := endless_loop(member)):
            raise UsageError(Problem(*problem))
    return team


def _usable_model(agent: Agent, team: Team, keep: bool, warn: Warn) -> dict[str, object]:
    """Return the settings that put an agent on its engine's default model, if it needs that."""
    info, account = BUILT_IN_ENGINES.get(agent.engine or ""), account_of(agent, team)
    if not info or not info.default_model:
        return {}
    provider = provider_of(agent.provider or (account.provider.lower() if account else None), agent.model)
    if provider or agent.model:
        if keep or can_call(info, provider):
            return {}
        name = model_name(agent.provider, agent.model) or provider
        warn(f"{info.title} cannot call {name}, so `{agent.id}` uses {info.default_model}'s default model.")
    return {"model": info.default_model, "provider": None, "account_id": None, "context_window": None}


def _on_own_loop(agent: Agent) -> Agent:
    return agent.model_copy(update={"engine": None, "acp": None})
