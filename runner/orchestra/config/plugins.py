"""Lists the plug-ins that installed packages offer, without loading their code."""

from orchestra.models.registry import ENTRY_POINT_GROUP

ENTRY_POINTS = {
    "topology": "orchestra.topologies",
    "strategy": "orchestra.routers",
    "kind": "orchestra.agents",
    "engine": "orchestra.engines",
    "provider": ENTRY_POINT_GROUP,
}


def installed(setting: str) -> list[str]:
    """Return the names that installed packages offer for a setting, such as `topology`."""
    from importlib.metadata import entry_points

    return sorted(entry_points(group=ENTRY_POINTS[setting]).names)
