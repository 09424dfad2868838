"""Finds and calls topologies, routers and agents that a caller or an installed package provides."""

import asyncio
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from orchestra.config.plugins import ENTRY_POINTS
from orchestra.core.errors import UsageError

Plugins = Mapping[str, Mapping[str, Callable[..., Any]]]
"""The Python caller's plug-ins, by the setting that names them: `topology`, `strategy` or `kind`."""


def plugin(given: Plugins, setting: str, name: str) -> Callable[..., Any]:
    """Return the function that `setting: name` refers to, from `given` or else from an entry point."""
    if name in given[setting]:
        return given[setting][name]
    from importlib.metadata import entry_points

    for entry in entry_points(group=ENTRY_POINTS[setting], name=name):
        try:
            loaded: Callable[..., Any] = entry.load()
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            raise UsageError(f"The {setting} `{name}` ({entry.value}) does not load. {cause}") from error
        return loaded
    raise UsageError(f"There is no {setting} `{name}` here. Install its package, or pass it in again.")


async def call(function: Callable[..., Any], *arguments: object) -> Any:
    """Call a sync or async plug-in. A sync one runs in a thread, so that it cannot block other agents."""
    result = await asyncio.to_thread(function, *arguments)
    return await result if inspect.isawaitable(result) else result
