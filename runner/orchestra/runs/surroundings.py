"""What agents are told about the run that they are in."""

from orchestra.config.schema import Team
from orchestra.core.spec import RunSpec
from orchestra.core.text import clip

_NETWORK = {
    "none": "The sandbox has no network.",
    "all": "The network reaches public hosts, through a proxy.",
}


def surroundings(spec: RunSpec, team: Team, known_failures: str) -> str:
    environment = spec.environment
    if isinstance(team.network, str) and team.network in _NETWORK:
        network = _NETWORK[team.network]
    else:
        index = ["the project's package index"] if environment.indexes else []
        more = [*index, *(() if isinstance(team.network, str) else team.network)]
        network = (
            f"The network reaches only the hosts that setup used{', and ' * bool(more)}{', '.join(more)}."
        )
    facts = [
        spec.subfolder and f"The user started the run in `{spec.subfolder}/`; your paths start at the root.",
        spec.read_only and "This run is read-only: no change is kept, and dependencies are not installed.",
        environment.setup and f"Dependencies are installed already, by: {_commands(environment.setup)}",
        environment.checks
        and "When the team is done, the runner checks the change in a fresh sandbox with: "
        + _commands(environment.checks),
        known_failures,
        environment.services and f"On localhost: {', '.join(each.name for each in environment.services)}.",
        spec.sandbox != "host" and network,
        not spec.read_only and team.protected and "Leave CI workflows and the team's own settings unchanged.",
    ]
    return "\n".join(f"- {fact}" for fact in facts if isinstance(fact, str) and fact)


def _commands(commands: tuple[str, ...]) -> str:
    return clip(", then ".join(f"`{command}`" for command in commands), 1000)
