"""Building the default branch's environment with no run, in a job that may write the cache."""

import asyncio
from collections.abc import Callable
from dataclasses import replace

from orchestra.core.secrets import Redactor
from orchestra.core.spec import RunSpec
from orchestra.records.run_branch import MAIN_WORKSPACE, open_checkpoints
from orchestra.runs.prepare import prepare_for_workers
from orchestra.runs.sandboxes import open_workspaces
from orchestra.tasks.ci import image_cache
from orchestra.tasks.ci.checkout import CiCheckout


async def build_environment(site: CiCheckout, say: Callable[[str], None]) -> RunSpec | None:
    """The spec that a run would have, with its image and snapshot made. None where they are never cached."""
    await asyncio.to_thread(site.destination.deepen, site.default_branch)
    request = replace(site.request(site.team.budget), goal="Build the environment", base=site.tip)
    prepared = await asyncio.to_thread(prepare_for_workers, request, site.home)
    spec = prepared.spec
    if not image_cache.is_cacheable(spec):
        return None
    workspaces = open_workspaces(
        open_checkpoints(spec, site.home),
        spec.environment,
        "docker",
        prepared.team,
        Redactor([site.forge.token]),
        lambda kind, data: say(data["text"]) if "text" in data else None,
        site.home,
    )
    try:
        await workspaces.open(MAIN_WORKSPACE, spec.base).start()
    finally:
        await workspaces.close()
    return spec
