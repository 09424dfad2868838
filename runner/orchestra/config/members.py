"""Decides who is in the team: those that the settings list, one agent or workflow, or the default."""

from typing import Any

from orchestra.config.formats.yaml_json import read_settings
from orchestra.config.layers import Layers, as_layer, merge
from orchestra.config.library import BUILT_IN, Kind, Library, NoFiles
from orchestra.config.located import Findings, Location, Map, Seq, placed
from orchestra.config.references import Expander
from orchestra.config.rules import NAMES_A_MEMBER
from orchestra.config.schema import Group
from orchestra.core.text import suggest

_DEFAULT_TEAM = Location("the default team", trusted=True)
_SHAPE = tuple(key for key in Group.model_fields if key not in ("state", "max_budget", "max_routing_loops"))


class MemberSelector:
    def __init__(self, layers: Layers, library: Library, findings: Findings) -> None:
        self._layers = layers
        self._library = library
        self._findings = findings
        self.expander = Expander(library, findings)

    def listed(self) -> Map:
        """The list comes whole from the first layer that has one."""
        layers = [self._layers.flags, *self._layers.files]
        first = next((index for index, layer in enumerate(layers) if layer.get("agents") is not None), None)
        if first is None:
            default = read_settings(
                (BUILT_IN / "team.yaml").read_text("utf-8"), _DEFAULT_TEAM, self._findings
            )
            # A repository's own `reviewer`, perhaps another tool's, need not be read-only.
            built_in = Expander(Library(NoFiles()), self._findings)
            return merge([*layers, built_in.group(placed(default, _DEFAULT_TEAM))])
        layers[first] = self.expander.group(layers[first])
        ids = [member.get("id") for member in _members(layers[first])]
        for index in range(first + 1, len(layers)):
            # A weaker layer's supervisor belongs to that layer's own list.
            strangers = [key for key in NAMES_A_MEMBER if layers[index].get(key) not in ids]
            if layers[index].get("agents") is not None:
                layers[index] = layers[index].without(*strangers)
        return merge(layers)

    def one_agent(self, id: str) -> Map:
        """One of the team's agents, or else a definition."""
        unheard = Findings()
        listed = agents_in(MemberSelector(self._layers, self._library, unheard).listed())
        agent = next((each for each in listed if str(each.get("id")) == id), None)
        if agent is None or (agent.place == _DEFAULT_TEAM and id in self._library.ids("agent")):
            agent = self._definition(id, "agent", [str(each.get("id")) for each in listed])
        else:
            self.listed()
        return self.around_agent(agent)

    def around_agent(self, agent: Map) -> Map:
        flags = self._layers.flags
        if "model" in flags:
            agent = agent.without("model", "provider", "account_id", "api", "provider_options")
        return merge([flags, team_of(agent), self._settings_alone()])

    def workflow(self, id: str) -> Map:
        return self.around_workflow(self._definition(id, "workflow", []))

    def around_workflow(self, definition: Map) -> Map:
        layer = as_layer(definition.without("agents"), self._findings)
        layer.put("agents", definition.get("agents"), definition.places.get("agents", definition.place))
        return merge([self._layers.flags, layer, self._settings_alone()])

    def _settings_alone(self) -> Map:
        return merge([*self._layers.files, Map(self._layers.flags.place)]).without(*_SHAPE)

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


def team_of(agent: Map) -> Map:
    team, agents = Map(agent.place), Seq()
    agents.put(agent, agent.place)
    team.put("agents", agents, agent.place)
    return team


def _members(group: Any) -> list[Map]:
    members = group.get("agents") if isinstance(group, Map) else None
    return [each for each in members if isinstance(each, Map)] if isinstance(members, Seq) else []


def agents_in(group: Any) -> list[Map]:
    found = []
    for member in _members(group):
        found += agents_in(member) if "agents" in member else [member, *agents_in(member.get("team"))]
    return found
