"""OpenAI's models on Azure."""

from orchestra.core.errors import UsageError
from orchestra.core.model import Endpoint, Model
from orchestra.models.provider import Provider


def _create(endpoint: Endpoint) -> Model:
    from orchestra.models.adapters import openai_chat, openai_responses

    return openai_chat.create(endpoint) if endpoint.api == "chat" else openai_responses.create(endpoint)


def _require_url(endpoint: Endpoint) -> None:
    if not endpoint.base_url:
        raise UsageError("Azure needs the address of your resource. Set AZURE_OPENAI_ENDPOINT.")


PROVIDER = Provider(
    name="azure",
    create=_create,
    apis=("responses", "chat"),
    key_variables=("AZURE_OPENAI_API_KEY",),
    secret_variables=("AZURE_OPENAI_AD_TOKEN",),
    cloud_variables=("AZURE_OPENAI_ENDPOINT",),
    url_variable="AZURE_OPENAI_ENDPOINT",
    check_endpoint=_require_url,
    priced_as="azure",
    telemetry_name="azure.ai.openai",
)
