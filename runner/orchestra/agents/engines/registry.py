"""Finds an engine by its name: a built-in one, or one that an installed package offers."""

from importlib import import_module

from orchestra.agents.engines.engine import Engine
from orchestra.config.plugins import ENTRY_POINTS
from orchestra.core.errors import UsageError

# Each module has an `ENGINE`, and is imported only by a run that uses it.
_BUILT_IN = {
    "acp": "orchestra.agents.engines.acp",
    "claude-code": "orchestra.agents.engines.claude_code",
    "codex": "orchestra.agents.engines.codex",
}


def find_engine(name: str) -> Engine:
    """Return the engine with this name. Raises `UsageError`."""
    if name in _BUILT_IN:
        built_in: Engine = import_module(_BUILT_IN[name]).ENGINE
        return built_in
    from importlib.metadata import entry_points

    for entry in entry_points(group=ENTRY_POINTS["engine"], name=name):
        try:
            loaded = entry.load()
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            raise UsageError(f"The engine `{name}` ({entry.value}) does not load. {cause}") from error
        if not isinstance(loaded, Engine):
            raise UsageError(f"The engine `{name}` ({entry.value}) is not an `Engine`.")
        return loaded
    raise UsageError(f"There is no engine `{name}` here. Install its package.")
