"""The strategies by which a router chooses a member: keyword, model, embedding or plug-in."""

import re
from dataclasses import dataclass, replace

from orchestra.agents import plugins
from orchestra.agents.context import Context, Member
from orchestra.agents.control_tools import FinalTool
from orchestra.agents.outcome import Outcome
from orchestra.agents.prompt_files import prompt
from orchestra.agents.roster import about, named, roster
from orchestra.config.model_choice import inherited
from orchestra.config.schema import Agent, Group, Team
from orchestra.core.errors import AgentFailed, ToolError
from orchestra.core.text import suggest
from orchestra.tools.embeddings import embedder

# Embedding models read only the start of a text, and hosted ones refuse a long one.
_MAX_EMBEDDED = 4_000


@dataclass(frozen=True)
class Route:
    """A router's choice."""

    agent: str | None
    """None where nobody fits."""
    reason: str = ""
    confidence: float | None = None


def strategy_of(group: Group) -> str:
    """Return the group's strategy. The default is `keyword` if any member has keywords, or else `llm`."""
    return group.strategy or ("keyword" if any(member.keywords for member in group.agents) else "llm")


async def choose(context: Context, group: Group, task: str) -> Route:
    """Choose a member for the task, by the group's strategy."""
    strategy = strategy_of(group)
    if strategy == "keyword":
        return by_keyword(group, task)
    if strategy == "llm":
        return await _by_model(context, group, task)
    choosing = _by_embedding if strategy == "embedding" else _by_plugin

    return Route(**await context.remember("route", lambda: choosing(context, group, task)))


def by_keyword(group: Group, task: str) -> Route:
    """Choose the member with the most keywords in the task.

    A keyword matches at the start of a word: `test` finds "Tests", but not "latest".
    """
    text = " ".join(task.casefold().split())

    def found(member: Member) -> list[str]:
        words = dict.fromkeys(" ".join(keyword.casefold().split()) for keyword in member.keywords)
        return [
            word for word in words if re.search(rf"(?:(?<![a-z0-9])|(?![a-z0-9])){re.escape(word)}", text)
        ]

    best = max(group.agents, key=lambda member: len(found(member)))
    if words := found(best):
        return Route(best.id, f"the task mentions {', '.join(words)}")
    return Route(None, "no keyword matches")


def routing_agent(group: Group, team: Team) -> Agent:
    """Return the agent that chooses under the `llm` strategy."""
    agent = Agent(id="router", role="Chooses who takes a task", model=group.router_model, tools=())
    return agent.model_copy(update=inherited(agent, team))


async def _by_model(context: Context, group: Group, task: str) -> Route:
    def route_to_agent(agent: str, reason: str, confidence: float) -> Outcome:
        """Send the task to one agent. `confidence`, from 0 to 1, is how sure you are that it is the right one."""
        if not 0 <= confidence <= 1:
            raise ToolError("`confidence` must be from 0 to 1.")
        details = {"agent": named(agent, group.agents).id, "reason": reason, "confidence": confidence}
        return Outcome(reason, signal="route_to_agent", details=details)

    chooser = routing_agent(group, context.services.team)
    invocation = replace(context, controls=()).seat(chooser, controls=[FinalTool(route_to_agent)])
    outcome = await invocation.give(prompt("route", roster=roster(context, group.agents), task=task))
    return Route(**outcome.details) if outcome.signal else Route(None, "the routing model chose nobody")


async def _by_embedding(context: Context, group: Group, task: str) -> Route:
    profiles = [" ".join([about(member) or member.id, *member.keywords]) for member in group.agents]
    model = embedder(group.embedding_model, context.services.home)
    wanted, *offered = await model.embed([text[:_MAX_EMBEDDED] for text in (task, *profiles)])
    scores = [sum(a * b for a, b in zip(wanted, vector, strict=True)) for vector in offered]
    # The vectors have length 1, so these are cosines.
    best = max(scores)
    return Route(group.agents[scores.index(best)].id, "its role is nearest in meaning", round(best, 3))


async def _by_plugin(context: Context, group: Group, task: str) -> Route:
    function = plugins.plugin(context.services.plugins, "strategy", str(group.strategy))
    try:
        answer = await plugins.call(function, group, task)
    except Exception as error:
        raise AgentFailed(f"The router `{group.strategy}` failed: {error!r}") from error
    route = answer if isinstance(answer, Route) else Route(answer, f"chosen by `{group.strategy}`")
    ids = [member.id for member in group.agents]
    if route.agent is not None and route.agent not in ids:
        raise AgentFailed(
            f"The router `{group.strategy}` chose `{route.agent}`, who is not here."
            f" {suggest(str(route.agent), ids)}"
        )
    return route
