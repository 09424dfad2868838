"""The providers that we know, and where each finds its key, its address and its adapter."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

from orchestra.core.model import Endpoint, Model
from orchestra.models.profiles import is_openai_address, openai_profile

if TYPE_CHECKING:
    from importlib.metadata import EntryPoints

ENTRY_POINT_GROUP = "orchestra.providers"
ALIASES = {"claude": "anthropic", "google": "gemini"}


@dataclass(frozen=True)
class Provider:
    name: str
    default_model: str | None = None
    key_variables: tuple[str, ...] = ()
    needs_key: bool = False
    url_variable: str | None = None
    priced_as: str | None = None
    """Its id in genai-prices."""
    cloud_variables: tuple[str, ...] = ()
    """Any one of these shows that the user has set this cloud up."""
    extra_module: str | None = None
    """What the extra with the provider's name installs."""


_ALL = (
    Provider(
        "anthropic",
        "claude-sonnet-5-5",
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        True,
        "ANTHROPIC_BASE_URL",
        "anthropic",
    ),
    Provider("openai", "gpt-6.2-sol", ("OPENAI_API_KEY",), True, "OPENAI_BASE_URL", "openai"),
    Provider(
        "gemini",
        "gemini-4-neon",
        ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
        True,
        "GOOGLE_GEMINI_BASE_URL",
        "google",
    ),
    Provider("ollama", key_variables=("OLLAMA_API_KEY",), url_variable="OLLAMA_HOST"),
    Provider(
        "claude-code",
        "claude-sonnet-5-5",
        ("CLAUDE_CODE_OAUTH_TOKEN", "CLAUDE_CODE_TOKEN"),
        url_variable="ANTHROPIC_BASE_URL",
        priced_as="anthropic",
        extra_module="claude_agent_sdk",
    ),
    Provider(
        "bedrock",
        key_variables=("AWS_BEARER_TOKEN_BEDROCK",),
        priced_as="aws",
        cloud_variables=("AWS_REGION", "AWS_DEFAULT_REGION", "AWS_PROFILE"),
        extra_module="botocore",
    ),
    Provider(
        "vertex", priced_as="google", cloud_variables=("ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT")
    ),
    Provider(
        "azure",
        key_variables=("AZURE_OPENAI_API_KEY",),
        url_variable="AZURE_OPENAI_ENDPOINT",
        priced_as="azure",
        cloud_variables=("AZURE_OPENAI_ENDPOINT",),
    ),
    Provider("manual", "you"),
)
BUILT_IN = {provider.name: provider for provider in _ALL}


def find_provider(name: str) -> Provider | None:
    name = name.strip().lower()
    name = ALIASES.get(name, name)
    if name in BUILT_IN:
        return BUILT_IN[name]
    return Provider(name, priced_as=name) if name in _plugins().names else None


def provider_names() -> list[str]:
    return [*BUILT_IN, *sorted(_plugins().names - BUILT_IN.keys())]


def create_adapter(endpoint: Endpoint) -> Model:
    """Imports an SDK, which takes seconds: call it off the event loop."""
    create: Callable[[Endpoint], Model] = (
        import_module(f"orchestra.models.adapters.{_adapter_module(endpoint)}").create
        if endpoint.provider in BUILT_IN
        else _plugins()[endpoint.provider].load()
    )
    return create(endpoint)


def _adapter_module(endpoint: Endpoint) -> str:
    match endpoint.provider:
        case "openai" if not endpoint.api and not is_openai_address(endpoint.base_url):
            return "openai_proxied" if openai_profile(endpoint.name).is_openai_reasoner else "openai_chat"
        case "openai" | "azure":
            return "openai_chat" if endpoint.api == "chat" else "openai_responses"
        case "vertex":
            return "anthropic" if endpoint.name.startswith("claude") else "gemini"
        case "bedrock":
            return "anthropic"
    return endpoint.provider.replace("-", "_")


def _plugins() -> "EntryPoints":
    from importlib.metadata import entry_points

    return entry_points(group=ENTRY_POINT_GROUP)
