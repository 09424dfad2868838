"""Which model settings an agent takes from its team. The names themselves are resolved when a run starts."""

from collections.abc import Iterator
from typing import Any

from orchestra.config.plugins import installed
from orchestra.config.schema import Agent, Group, ModelSettings, Team
from orchestra.core.accounts import Account
from orchestra.core.text import nearest, suggest

PROVIDERS = ("anthropic", "openai", "gemini", "ollama", "claude-code", "bedrock", "vertex", "azure", "manual")
ALIASES = {"claude": "anthropic", "google": "gemini"}
_MAKERS = {"claude": "anthropic", "gpt": "openai", "gemini": "gemini"}
_OF_ANY_MODEL = ("fallback", "temperature", "reasoning_effort", "max_output_tokens")
_OF_ONE_PROVIDER = ("provider", "account_id", "api", "provider_options")
_OF_ONE_MODEL = ("model", "context_window")


def provider_of(provider: str | None, model: str | None) -> str | None:
    """None where neither says."""
    prefix, slash, _ = (model or "").strip().lower().partition("/")
    if provider or slash or prefix in (*PROVIDERS, *ALIASES):
        return ALIASES.get(provider or prefix, provider or prefix)
    return _MAKERS.get(prefix.partition("-")[0])


def model_name(provider: str | None, model: str | None) -> str | None:
    """For showing: `provider/name` as far as the settings say, and None for the default."""
    if not provider or not model or model.lower().startswith(f"{provider}/"):
        return model or provider
    return f"{ALIASES.get(provider, provider)}/{model}"


def inherited(agent: Agent, team: Team) -> dict[str, Any]:
    """What is particular to one provider or model never passes to an agent that uses another."""
    own = _provider(agent, team)
    keys = list(_OF_ANY_MODEL)
    if own is None or own == _provider(team, team):
        has_default = any(each.id == agent.account_id and each.default_model for each in team.accounts)
        same_model = agent.model in (None, team.model) and not has_default
        keys += [*_OF_ONE_PROVIDER, *(_OF_ONE_MODEL if same_model else ())]
    values = {key: getattr(team, key) for key in keys if getattr(agent, key) in (None, {})}
    if own is None and agent.model and not team.provider and "/" in (team.model or ""):
        values["provider"] = _provider(team, team)
    return values


def _provider(settings: ModelSettings, team: Team) -> str | None:
    account = account_of(settings, team)
    paid_by = account.provider.lower() if account else None
    # Under a team's `provider`, a bare name is one of that provider's, whoever made the model.
    bare = team.provider and settings.model not in (None, *PROVIDERS) and "/" not in (settings.model or "")
    return provider_of(settings.provider or paid_by or (team.provider if bare else None), settings.model)


def can_pay(account: Account, settings: ModelSettings) -> bool:
    """Whether the model is from the account's provider, or leaves its provider open."""
    prefix = (settings.model or "").partition("/")[0].strip().lower()
    # A compatible server has names such as `google/gemma-3`, which name no provider.
    if account.base_url and not settings.provider and "/" in (settings.model or ""):
        return prefix == account.provider.lower() or prefix not in (*PROVIDERS, *installed("provider"))
    return provider_of(settings.provider, settings.model) in (
        None,
        provider_of(account.provider.lower(), None),
    )


def could_use(account: Account, agent: Agent, team: Team) -> bool:
    """Whether a resolved agent is on the account's provider, whichever account it has now."""
    current = account_of(agent, team)
    provider = agent.provider or (current.provider.lower() if current else None)
    return not agent.kind and can_pay(account, agent.model_copy(update={"provider": provider}))


def account_of(settings: ModelSettings, team: Team) -> Account | None:
    return next((each for each in team.accounts if each.id == settings.account_id), None)


def plugin_providers(member: Agent | Group) -> Iterator[tuple[str, str]]:
    """The settings that name a provider from an installed package, each with that provider."""
    for key in ("provider", "model", "fallback", "router_model", "embedding_model", "auto_review"):
        value = getattr(member, key, None)
        names = value if isinstance(value, tuple | list) else [value] if isinstance(value, str) else []
        for name in names:
            prefix = name.partition("/")[0].strip().lower()
            if prefix not in (*PROVIDERS, *ALIASES) and prefix in installed("provider"):
                yield key, prefix


def model_faults(settings: ModelSettings, team: Team) -> Iterator[tuple[str, str, str]]:
    """The key, cause and remedy of each."""
    accounts = [account.id for account in team.accounts]
    if settings.account_id and settings.account_id not in accounts:
        remedy = f"{suggest(settings.account_id, accounts)} `orchestra accounts add` adds one."
        yield "account_id", f"There is no account `{settings.account_id}`.", remedy
    provider = provider_of(settings.provider, settings.model)
    if provider is None or provider in PROVIDERS or provider in installed("provider"):
        return
    # Any other prefix may be a model that the caller hands in, or part of a name on a compatible server.
    misspelt = nearest(provider, PROVIDERS) and not (settings.account_id or team.provider or team.account_id)
    if settings.provider or misspelt:
        key = "provider" if settings.provider else "model"
        yield key, f"There is no provider `{provider}`.", suggest(provider, [*PROVIDERS, *ALIASES])
