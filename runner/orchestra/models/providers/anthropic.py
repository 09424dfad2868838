"""Anthropic's own API."""

from orchestra.core.model import Endpoint, Model
from orchestra.models.provider import Provider


def _create(endpoint: Endpoint) -> Model:
    from orchestra.models.adapters import anthropic

    return anthropic.create(endpoint)


PROVIDER = Provider(
    name="anthropic",
    create=_create,
    aliases=("claude",),
    default_model="claude-sonnet-5-5",
    model_family="claude",
    apis=("messages",),
    key_variables=("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
    needs_key=True,
    url_variable="ANTHROPIC_BASE_URL",
    priced_as="anthropic",
)
