"""Topologies by name."""

from collections.abc import Awaitable, Callable

from orchestra.agents.context import Context
from orchestra.agents.outcome import Outcome
from orchestra.agents.topologies.hierarchical import hierarchical
from orchestra.core.errors import UsageError
from orchestra.core.text import suggest
from orchestra.team.schema import Group

Topology = Callable[[Context, Group, str], Awaitable[Outcome]]
_BUILT_IN: dict[str, Topology] = {"hierarchical": hierarchical}


def topology_named(name: str) -> Topology:
    if name not in _BUILT_IN:
        raise UsageError(f"There is no topology `{name}`. {suggest(name, _BUILT_IN)}")
    return _BUILT_IN[name]
