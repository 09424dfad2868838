"""The table of providers, and look-ups in it. Importing this module imports no adapter or SDK."""

from typing import TYPE_CHECKING

from orchestra.core.errors import Problem, UsageError
from orchestra.core.model import Endpoint, Model
from orchestra.core.text import suggest
from orchestra.models.provider import Provider
from orchestra.models.providers import (
    anthropic,
    azure,
    bedrock,
    claude_code,
    gemini,
    manual,
    ollama,
    openai,
    vertex,
)

if TYPE_CHECKING:
    from importlib.metadata import EntryPoints

ENTRY_POINT_GROUP = "orchestra.providers"

# When no model is named, the first provider here that has a key is used.
BUILT_IN = {
    provider.name: provider
    for provider in (
        anthropic.PROVIDER,
        openai.PROVIDER,
        gemini.PROVIDER,
        ollama.PROVIDER,
        claude_code.PROVIDER,
        bedrock.PROVIDER,
        vertex.PROVIDER,
        azure.PROVIDER,
        manual.PROVIDER,
    )
}
ALIASES = {alias: provider.name for provider in BUILT_IN.values() for alias in provider.aliases}


def built_in_provider(name: str) -> Provider | None:
    """Return the built-in provider with this name or alias, in any case."""
    name = name.strip().lower()
    return BUILT_IN.get(ALIASES.get(name, name))


def find_provider(name: str) -> Provider | None:
    """Return the built-in or plug-in provider with this name. A plug-in's code is not loaded yet."""
    if provider := built_in_provider(name):
        return provider
    name = name.strip().lower()
    if name not in _plugins().names:
        return None
    return Provider(name=name, create=_create_from_plugin, hosts_other_makers=True, priced_as=name)


def known_provider(name: str) -> Provider:
    """Return the provider with this name, or raise `UsageError` with the nearest names."""
    if provider := find_provider(name):
        return provider
    raise UsageError(Problem(f"There is no provider `{name}`.", suggest(name, provider_names())))


def maker_of(model: str) -> Provider | None:
    """Return the provider that makes a model, judging by the first word of a name such as `gpt-6-luna`."""
    family, dash, _ = model.strip().lower().partition("-")
    makers = (provider for provider in BUILT_IN.values() if provider.model_family == family)
    return next(makers, None) if dash else None


def provider_names() -> list[str]:
    """Return the names of the built-in providers, then those of plug-ins."""
    return [*BUILT_IN, *sorted(_plugins().names - BUILT_IN.keys())]


def create_adapter(endpoint: Endpoint) -> Model:
    """Return the adapter for a model. Call it off the event loop, since importing an SDK takes seconds."""
    return known_provider(endpoint.provider).create(endpoint)


def _create_from_plugin(endpoint: Endpoint) -> Model:
    model: Model = _plugins()[endpoint.provider].load()(endpoint)
    return model


def _plugins() -> "EntryPoints":
    from importlib.metadata import entry_points

    return entry_points(group=ENTRY_POINT_GROUP)
