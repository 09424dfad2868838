"""Selects the team's members: those that the settings list, one agent or workflow, or the default team."""

from typing import Any

from orchestra.config.formats.yaml_json import read_settings
from orchestra.config.layers import Layers, as_layer, merge
from orchestra.config.library import BUILT_IN, Kind, Library, NoFiles
from orchestra.config.located import Findings, Location, Map, Seq, placed
from orchestra.config.references import ReferenceExpander
from orchestra.config.rules import MEMBER_REFERENCES
from orchestra.config.schema import Group
from orchestra.core.text import suggest

_DEFAULT_TEAM = Location("the default team", trusted=True)
_TEAM_KEYS = tuple(
    key for key in Group.model_fields if key not in ("state", "max_budget", "max_routing_loops")
)


class MemberSelector:
    """Builds merged settings around the selected members, with their references expanded."""

    def __init__(self, layers: Layers, library: Library, findings: Findings) -> None:
        self._layers = layers
        self._library = library
        self._findings = findings
        self.expander = ReferenceExpander(library, findings)

    def listed(self) -> Map:
        """Return the settings with the agents of the first layer that lists any, or with the default team."""
        layers = [self._layers.flags, *self._layers.files]
        first = next((index for index, layer in enumerate(layers) if layer.get("agents") is not None), None)
        if first is None:
            default = read_settings(
                (BUILT_IN / "team.yaml").read_text("utf-8"), _DEFAULT_TEAM, self._findings
            )
            # A repository's own `reviewer`, perhaps another tool's, need not be read-only.
            built_in = ReferenceExpander(Library(NoFiles()), self._findings)
            return merge([*layers, built_in.group(placed(default, _DEFAULT_TEAM))])
        layers[first] = self.expander.group(layers[first])
        ids = [member.get("id") for member in _members(layers[first])]
        for index in range(first + 1, len(layers)):
            # A lower layer's supervisor belongs to that layer's own list.
            dangling = [key for key in MEMBER_REFERENCES if layers[index].get(key) not in ids]
            if layers[index].get("agents") is not None:
                layers[index] = layers[index].without(*dangling)
        return merge(layers)

    def one_agent(self, id: str) -> Map:
        """Return the settings for running one of the team's agents alone, or else a definition of that id."""
        discarded = Findings()
        listed = agents_in(MemberSelector(self._layers, self._library, discarded).listed())
        agent = next((member for member in listed if str(member.get("id")) == id), None)
        if agent is None or (agent.location == _DEFAULT_TEAM and id in self._library.ids("agent")):
            agent = self._definition(id, "agent", [str(member.get("id")) for member in listed])
        else:
            self.listed()
        return self.around_agent(agent)

    def around_agent(self, agent: Map) -> Map:
        """Return the run's settings with this agent as the only member."""
        flags = self._layers.flags
        if "model" in flags:
            agent = agent.without("model", "provider", "account_id", "api", "provider_options")
        return merge([flags, team_of_one(agent), self._run_settings()])

    def workflow(self, id: str) -> Map:
        """Return the settings for running the workflow with this id."""
        return self.around_workflow(self._definition(id, "workflow", []))

    def around_workflow(self, definition: Map) -> Map:
        """Return the run's settings with this workflow as the team."""
        layer = as_layer(definition.without("agents"), self._findings)
        layer.put("agents", definition.get("agents"), definition.places.get("agents", definition.location))
        return merge([self._layers.flags, layer, self._run_settings()])

    def _run_settings(self) -> Map:
        """Return the files' settings without those that describe the team's members and topology."""
        return merge([*self._layers.files, Map(self._layers.flags.location)]).without(*_TEAM_KEYS)

    def _definition(self, id: str, kind: Kind, others: list[str]) -> Map:
        entry = next(self._library.candidates(id, kind), None)
        if entry is None:
            other = next(self._library.candidates(id), None)
            known = dict.fromkeys([*others, *self._library.ids(kind)])
            remedy = f"Use --{other.kind}." if other else suggest(id, known)
            self._findings.error(Location(f"--{kind}"), f"No {kind} is called `{id}`.", remedy)
            self._findings.raise_problems()
        assert entry
        return self.expander.expand(entry)


def team_of_one(agent: Map) -> Map:
    """Return a group whose only member is this agent."""
    team, agents = Map(agent.location), Seq()
    agents.put(agent, agent.location)
    team.put("agents", agents, agent.location)
    return team


def _members(group: Any) -> list[Map]:
    members = group.get("agents") if isinstance(group, Map) else None
    return [member for member in members if isinstance(member, Map)] if isinstance(members, Seq) else []


def agents_in(group: Any) -> list[Map]:
    """Return every agent in a group's unvalidated settings, at any depth."""
    found = []
    for member in _members(group):
        found += agents_in(member) if "agents" in member else [member, *agents_in(member.get("team"))]
    return found
