"""The record that describes a model provider."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from orchestra.core.model import Endpoint, Model


class ModelServer(Protocol):
    """A server of the user's own, such as Ollama, that can be asked which models it has."""

    def installed_models(self) -> list[str]:
        """Return the names of the models that can chat, or nothing if the server does not answer."""

    def default_model(self) -> str | None:
        """Return the model to use when the settings name none."""

    def context_window(self, model: str) -> int:
        """Return the context window to ask for, in tokens."""


@dataclass(frozen=True, kw_only=True)
class Provider:
    """Everything that Orchestra knows about one provider. Only `name` and `create` are required."""

    name: str
    """The part before the slash in `provider/model`, in lower case."""
    create: Callable[[Endpoint], Model]
    """Makes the adapter for one model. It runs in a thread, and is the place to import an SDK."""
    aliases: tuple[str, ...] = ()
    default_model: str | None = None
    model_family: str | None = None
    """The first word of its own models' names. With `gpt`, the name `gpt-6-luna` needs no provider."""
    hosts_other_makers: bool = False
    """Whether its models have names such as `google/gemma-3`, whose first part is not a provider."""
    apis: tuple[str, ...] = ()
    """Those of `messages`, `responses` and `chat` on which the gateway can forward an engine's calls to it."""

    key_variables: tuple[str, ...] = ()
    """The environment variables that may hold its key, in the order in which they are tried."""
    needs_key: bool = False
    is_compatible_server: Callable[[str], bool] = lambda url: False
    """Whether a base URL is someone else's server with the same API, which may need no key."""
    secret_variables: tuple[str, ...] = ()
    """Other credentials that its SDK reads. Like keys, they are redacted from all output."""
    cloud_variables: tuple[str, ...] = ()
    """Environment variables, any one of which shows that the user has set this cloud up."""

    url_variable: str | None = None
    """The environment variable that overrides its base URL."""
    parse_url: Callable[[str | None], str] | None = None
    """Turns its own `HOST:PORT` notation, or no value, into a URL. Raises `ValueError` if it cannot."""
    server: Callable[[str], ModelServer] | None = None
    """Connects to the server at a base URL, for a provider that the user runs."""
    check_endpoint: Callable[[Endpoint], None] = lambda endpoint: None
    """Raises `UsageError` for settings that cannot work, before a run starts."""
    extra_module: str | None = None
    """A module that it needs, which the package extra with the provider's name installs."""

    priced_as: str | None = None
    """Its id in genai-prices."""
    is_free: Callable[[Endpoint], bool] = lambda endpoint: False
    telemetry_name: str | None = None
    """Its `gen_ai.provider.name` in OpenTelemetry, if that differs from `name`."""
