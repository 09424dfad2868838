"""The functions of the built-in topologies, by name."""

from collections.abc import Awaitable, Callable

from orchestra.agents.context import Context
from orchestra.agents.outcome import Outcome
from orchestra.agents.plugins import Plugins, plugin
from orchestra.agents.topologies.consensus import consensus
from orchestra.agents.topologies.debate import debate
from orchestra.agents.topologies.hierarchical import hierarchical
from orchestra.agents.topologies.loop import loop
from orchestra.agents.topologies.mesh import mesh
from orchestra.agents.topologies.parallel import parallel
from orchestra.agents.topologies.round_robin import round_robin
from orchestra.agents.topologies.router import router
from orchestra.agents.topologies.sequential import sequential
from orchestra.agents.topologies.vote import vote
from orchestra.config.schema import Group

TopologyFunction = Callable[[Context, Group, str], Awaitable[Outcome]]
FUNCTIONS: dict[str, TopologyFunction] = {
    function.__name__: function
    for function in (
        hierarchical,
        sequential,
        parallel,
        loop,
        router,
        mesh,
        vote,
        consensus,
        round_robin,
        debate,
    )
}


def topology_named(name: str, given: Plugins) -> TopologyFunction:
    """Return the function of a built-in topology or a plug-in."""
    return FUNCTIONS.get(name) or plugin(given, "topology", name)
