"""Topologies, routers and agents in Python: handed in by the caller, or installed as entry points."""

import asyncio
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from orchestra.config.plugins import ENTRY_POINTS
from orchestra.core.errors import UsageError

Plugins = Mapping[str, Mapping[str, Callable[..., Any]]]
"""The caller's own, by the setting that names them: `topology`, `strategy` or `kind`."""


def plugin(given: Plugins, setting: str, name: str) -> Callable[..., Any]:
    from importlib.metadata import entry_points

    if name in given[setting]:
        return given[setting][name]
    for entry in entry_points(group=ENTRY_POINTS[setting], name=name):
        try:
            loaded: Callable[..., Any] = entry.load()
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            raise UsageError(f"The {setting} `{name}` ({entry.value}) does not load. {cause}") from error
        return loaded
    raise UsageError(f"There is no {setting} `{name}` here. Install its package, or pass it in again.")


async def call(function: Callable[..., Any], *arguments: object) -> Any:
    """A plain function runs in a thread, so that it cannot hold up the other agents."""
    result = await asyncio.to_thread(function, *arguments)
    return await result if inspect.isawaitable(result) else result
