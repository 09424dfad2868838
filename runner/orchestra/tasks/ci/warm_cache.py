"""Building the default branch's environment without a run, in a job that may write to the cache."""

import asyncio
from collections.abc import Callable
from dataclasses import replace

from orchestra.core.notes import NetworkRefused, ProgressNote, WarningNote
from orchestra.core.payload import Payload
from orchestra.core.secrets import Redactor
from orchestra.core.spec import RunSpec
from orchestra.records.run_branch import MAIN_WORKSPACE, open_checkpoints
from orchestra.runs.prepare import prepare_for_workers
from orchestra.runs.resources import open_workspaces
from orchestra.tasks.checkout import Checkout
from orchestra.tasks.ci import image_cache


async def build_environment(checkout: Checkout, say: Callable[[str], None]) -> RunSpec | None:
    """Build the image and snapshot that a run would use, and return its spec, or None if they are never
    cached.
    """
    await asyncio.to_thread(checkout.destination.deepen, checkout.default_branch)
    request = replace(checkout.request(checkout.team.budget), goal="Build the environment", base=checkout.tip)
    prepared = await asyncio.to_thread(prepare_for_workers, request, checkout.home)
    spec = prepared.spec
    if not image_cache.is_cacheable(spec):
        return None

    def show(payload: Payload) -> None:
        if isinstance(payload, ProgressNote | WarningNote | NetworkRefused):
            say(payload.text)

    workspaces = open_workspaces(
        open_checkpoints(spec, checkout.home),
        spec.environment,
        "docker",
        prepared.team,
        Redactor([checkout.forge.token]),
        show,
        checkout.home,
    )
    try:
        await workspaces.open(MAIN_WORKSPACE, spec.base).start()
    finally:
        await workspaces.close()
    return spec
