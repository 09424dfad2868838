"""The names that installed packages offer. Looking them up loads none of their code."""

ENTRY_POINTS = {
    "topology": "orchestra.topologies",
    "strategy": "orchestra.routers",
    "kind": "orchestra.agents",
    "provider": "orchestra.providers",
}


def installed(setting: str) -> list[str]:
    from importlib.metadata import entry_points

    return sorted(entry_points(group=ENTRY_POINTS[setting]).names)
