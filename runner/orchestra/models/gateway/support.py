"""Whether the gateway can serve an agent's models, which is known before anything is spent."""

from collections.abc import Sequence
from dataclasses import replace
from urllib.parse import urlsplit

from orchestra.core.errors import Problem, UsageError
from orchestra.core.model import Endpoint
from orchestra.models.profiles import is_openai_address
from orchestra.models.registry import BUILT_IN, find_provider
from orchestra.models.routes import ModelRoute

_TITLES = {"messages": "Anthropic Messages", "responses": "OpenAI Responses", "chat": "Chat Completions"}


def check_routes(routes: Sequence[ModelRoute], apis: Sequence[str], engine: str) -> str:
    """Return the first of `apis` that a model and all its fallbacks speak, or raise `UsageError`."""
    problems: list[Problem] = []
    for route in routes:
        try:
            api_for(route, apis, engine)
        except UsageError as error:
            problems += error.problems
    if problems:
        raise UsageError(*problems)
    for api in apis:
        if all(api in apis_of(route) for route in routes):
            return api
    cause = f"{routes[0].name} and its fallbacks have no API in common, and the engine {engine} keeps to one."
    raise UsageError(Problem(cause, "Choose fallbacks from the same provider."))


def api_for(route: ModelRoute, apis: Sequence[str], engine: str) -> str:
    """Return the first of an engine's `apis` on which a model can be served, or raise `UsageError`."""
    endpoint = route.endpoint
    if endpoint is None:
        cause = f"The engine {engine} cannot use {route.name}, which is not behind a model API."
        raise UsageError(Problem(cause, _remedy(apis)))
    if _is_login(route, endpoint):
        cause = f"The engine {engine} needs an API key, and {route.name} would use a subscription's login."
        raise UsageError(Problem(cause, f"{_remedy(apis)} Set that provider's API key, not an OAuth token."))
    for api in apis:
        if api in apis_of(route):
            return api
    speaks = " or ".join(_TITLES.get(api, api) for api in apis)
    cause = f"The engine {engine} speaks {speaks}, on which the gateway cannot reach {route.name}."
    is_pinned = endpoint.api and set(apis) & set(_provider_apis(endpoint))
    raise UsageError(Problem(cause, f"Remove `api: {endpoint.api}`." if is_pinned else _remedy(apis)))


def apis_of(route: ModelRoute) -> tuple[str, ...]:
    """Return the APIs on which calls can be forwarded to a model."""
    endpoint = route.endpoint
    if endpoint is None or _is_login(route, endpoint):
        return ()
    apis = _provider_apis(endpoint)
    return (endpoint.api,) if endpoint.api and endpoint.api in apis else apis


def upstream(endpoint: Endpoint, api: str) -> Endpoint:
    """Return the endpoint whose adapter speaks `api` to this one's server."""
    if endpoint.provider != "ollama":
        return endpoint if api == "messages" else replace(endpoint, api=api)
    if api == "messages":
        return replace(endpoint, provider="anthropic")
    return replace(endpoint, provider="openai", base_url=f"{endpoint.base_url}/v1", api=api)


def _provider_apis(endpoint: Endpoint) -> tuple[str, ...]:
    provider = find_provider(endpoint.provider)
    return provider.apis if provider else ()


def _is_login(route: ModelRoute, endpoint: Endpoint) -> bool:
    key = endpoint.api_key or ""
    # ChatGPT's tokens are JWTs. So are those of many companies' own gateways, which are welcome.
    is_chatgpt = urlsplit(endpoint.base_url or "").hostname == "chatgpt.com" or (
        endpoint.provider == "openai" and is_openai_address(endpoint.base_url) and key.startswith("eyJ")
    )
    return (
        endpoint.provider == "claude-code"
        or key.startswith(("sk-ant-oat", "sk-ant-ort"))
        or is_chatgpt
        or (endpoint.provider == "anthropic" and bool(route.account and route.account.auth == "login"))
    )


def _remedy(apis: Sequence[str]) -> str:
    names = [name for name, provider in BUILT_IN.items() if set(apis) & set(provider.apis)]
    return (
        f"Choose a model from {' or '.join(names)}, or from a compatible server at that provider's base URL."
    )
