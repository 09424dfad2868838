"""`orchestra doctor --live`: checks that call the real services. Each failure's text ends with its remedy."""

import platform
from contextlib import suppress
from importlib.metadata import version

from orchestra.agents.model_choice import choice_of
from orchestra.config.schema import Team
from orchestra.core.errors import UsageError
from orchestra.core.extensions import Extensions
from orchestra.core.spending import dollars
from orchestra.forges.errors import ForgeError
from orchestra.forges.forge import Forge
from orchestra.forges.registry import known_kind
from orchestra.journal.store import new_id
from orchestra.models.live_test import ToolRoundTrip
from orchestra.models.pool import ModelPool
from orchestra.publish.destination import Destination
from orchestra.runs.resources import model_users


def versions() -> str:
    """Return the versions of Orchestra, the providers' SDKs and Python, for a bug report."""
    packages = ("orchestra-run", "anthropic", "openai", "google-genai")
    system = f"Python {platform.python_version()} on {platform.system()} {platform.machine()}"
    return ", ".join([*(f"{name} {version(name)}" for name in packages), system])


def round_trips_of(team: Team, pool: ModelPool) -> list[ToolRoundTrip]:
    """Return a test call for each model, fallbacks included, and each set of settings that it is used with."""
    round_trips: dict[object, ToolRoundTrip] = {}
    for agent in model_users(team, Extensions()):
        # The diagnostic for keys already reports a model that cannot be reached at all.
        with suppress(UsageError):
            for route in pool.routes(choice_of(agent)):
                options = {} if route.is_foreign else agent.provider_options
                settings = (agent.temperature, agent.reasoning_effort, options)
                if not route.name.startswith("manual/"):
                    round_trips.setdefault(
                        (route.endpoint, repr(settings)), ToolRoundTrip(agent.id, route, *settings)
                    )
    return list(round_trips.values())


def cost_notice(round_trips: list[ToolRoundTrip]) -> str:
    """Return the notice that lists the calls about to be made, and the most that each can cost."""
    costs = [(round_trip.route.name, round_trip.worst_cost) for round_trip in round_trips]
    lines = (
        f"  {name}: {'price unknown' if cost is None else f'at most {dollars(cost)}'}" for name, cost in costs
    )
    return "\n".join(["Making two small calls to each of:", *lines])


def publishing_rights(destination: Destination, commit: str) -> str:
    """Describe what the user may publish, writing nothing. Raise `ForgeError` where `--pr` would fail."""
    branch = f"orchestra/doctor-{new_id()}"
    # Git may get in with a key, which says nothing of the token.
    token = [_token_rights(destination.forge, branch)] if destination.forge else []
    destination.push(commit, branch, dry_run=True)
    return "\n".join([f"`{destination.remote}` accepts a push (a dry run: nothing was written)", *token])


def _token_rights(forge: Forge, branch: str) -> str:
    forge.default_branch()
    forge.find_pull_request(branch)
    scopes, needed = forge.token_scopes(), known_kind(forge.server.kind).pull_request_scopes
    if scopes is None:
        return "the token reads pull requests; the forge does not tell whether it may open one"
    if not set(scopes) & set(needed):
        raise ForgeError(
            "forbidden", f"The token lacks the `{needed[0]}` scope: it has {', '.join(scopes) or 'none'}"
        )
    return f"the token may open pull requests (scopes: {', '.join(scopes)})"
