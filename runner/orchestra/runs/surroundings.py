"""What agents are told at their start about the run: its repository, toolchain, checks and network."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from orchestra.config.schema import Team
from orchestra.core.spec import RunSpec
from orchestra.core.text import clip, count, inert, one_line
from orchestra.environment.image import base_image_name

MAX_LAYOUT_LENGTH = 900
_NETWORK = {
    "none": "The sandbox has no network.",
    "all": "The network reaches public hosts, through a proxy.",
}


def describe_surroundings(spec: RunSpec, team: Team, layout: str, known_failures: str) -> str:
    """Return the list of facts that agents are told about the run and its sandbox."""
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
        layout,
        spec.sandbox and _toolchain(spec),
        spec.subfolder and f"The user started the run in `{spec.subfolder}/`; your paths start at the root.",
        spec.read_only and "This run is read-only: no change is kept, and dependencies are not installed.",
        environment.setup and f"Dependencies are installed already, by: {_commands(environment.setup)}",
        environment.checks
        and "When the team is done, the runner checks the change in a fresh sandbox with: "
        + _commands(environment.checks),
        environment.checks
        and environment.doubt
        and f"Those checks are in doubt. {environment.doubt}"
        " Only a test that goes from failing to passing can verify the change.",
        environment.formatters and "The runner formats the files that you change.",
        known_failures,
        environment.services
        and f"On localhost: {', '.join(service.name for service in environment.services)}.",
        spec.sandbox != "host" and network,
        not spec.read_only and team.protected and "Leave CI workflows and the team's own settings unchanged.",
    ]
    return "\n".join(f"- {fact}" for fact in facts if isinstance(fact, str) and fact)


def _toolchain(spec: RunSpec) -> str:
    environment = spec.environment
    if spec.sandbox != "docker":
        return "Commands use the programs that are installed on the user's machine."
    programs = ", ".join(dict.fromkeys(["git", "python3", *environment.programs, *environment.packages]))
    if environment.only_if_present:
        return f"The sandbox has {programs}. You are not root."
    return f"The sandbox is built from `{base_image_name(environment)}`, with {programs}. You are not root."


def describe_layout(paths: Sequence[str]) -> str:
    """Return the repository's top level, with the content of as many folders as there is room for."""
    sizes: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for path in paths:
        folder = ""
        for part in path.split("/")[:3]:
            name = part if folder + part == path else f"{part}/"
            sizes[folder][name] += 1
            folder += name
    opened: set[str] = set()

    def listing(folder: str) -> str:
        entries = sorted(sizes[folder], key=lambda name: (name.startswith("."), not name.endswith("/"), name))
        most = 12 if folder else 30
        shown = [entry(folder, name) for name in entries[:most]]
        return ", ".join([*shown, f"{len(entries) - most} more"] if len(entries) > most else shown)

    def entry(folder: str, name: str) -> str:
        shown = one_line(inert(name), 60)
        if folder + name in opened:
            return f"{shown}{{{listing(folder + name)}}}"
        return f"{shown} ({sizes[folder][name]:,})" if name.endswith("/") else shown

    def priority(folder: str) -> tuple[object, ...]:
        is_aside = folder.lower().startswith(("test", "doc", "example", "bench", "vendor"))
        return is_aside, folder.count("/"), -sizes[folder].total()

    candidates = sorted((folder for folder in sizes if folder and not folder.startswith(".")), key=priority)
    for folder in candidates[:40]:
        opened.add(folder)
        if len(listing("")) > MAX_LAYOUT_LENGTH:
            opened.remove(folder)
    layout = one_line(listing(""), MAX_LAYOUT_LENGTH)
    return f"The repository has {count(len(paths), 'file')}{': ' * bool(paths)}{layout}"


def _commands(commands: tuple[str, ...]) -> str:
    return clip(", then ".join(f"`{command}`" for command in commands), 1000)
