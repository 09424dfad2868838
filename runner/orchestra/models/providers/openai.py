"""OpenAI's own API, and every server that is compatible with it."""

from orchestra.core.errors import Problem, UsageError
from orchestra.core.model import Endpoint, Model
from orchestra.models.profiles import is_openai_address, openai_profile
from orchestra.models.provider import Provider


def _create(endpoint: Endpoint) -> Model:
    from orchestra.models.adapters import openai_chat, openai_proxied, openai_responses

    if endpoint.api == "chat":
        return openai_chat.create(endpoint)
    if endpoint.api or is_openai_address(endpoint.base_url):
        return openai_responses.create(endpoint)
    if openai_profile(endpoint.name).is_openai_reasoner:
        return openai_proxied.create(endpoint)
    return openai_chat.create(endpoint)


def _check_api(endpoint: Endpoint) -> None:
    if endpoint.api == "chat" and is_openai_address(endpoint.base_url):
        profile = openai_profile(endpoint.name)
        if profile.chat_tools_need_no_reasoning and "none" not in profile.efforts:
            cause = f"OpenAI does not let {endpoint.name} call tools on Chat Completions."
            raise UsageError(Problem(cause, "Remove `api: chat`."))


PROVIDER = Provider(
    name="openai",
    create=_create,
    default_model="gpt-6.2-sol",
    model_family="gpt",
    hosts_other_makers=True,
    apis=("responses", "chat"),
    key_variables=("OPENAI_API_KEY",),
    needs_key=True,
    is_compatible_server=lambda url: not is_openai_address(url),
    url_variable="OPENAI_BASE_URL",
    check_endpoint=_check_api,
    priced_as="openai",
)
