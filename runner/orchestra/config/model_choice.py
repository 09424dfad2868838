"""Works out an agent's provider and account, and the model settings that it inherits from its team."""

from collections.abc import Iterator
from typing import Any

from orchestra.config.plugins import installed
from orchestra.config.schema import Agent, Group, ModelSettings, Team
from orchestra.core.accounts import Account
from orchestra.core.text import nearest, suggest
from orchestra.models.registry import ALIASES, BUILT_IN, maker_of

_OF_ANY_MODEL = ("fallback", "temperature", "reasoning_effort", "max_output_tokens")
_OF_ONE_PROVIDER = ("provider", "account_id", "api", "provider_options")
_OF_ONE_MODEL = ("model", "context_window")


def provider_of(provider: str | None, model: str | None) -> str | None:
    """Return the provider that these two settings name, or None if neither does."""
    prefix, slash, _ = (model or "").strip().lower().partition("/")
    if provider or slash or prefix in (*BUILT_IN, *ALIASES):
        return ALIASES.get(provider or prefix, provider or prefix)
    maker = maker_of(prefix)
    return maker.name if maker else None


def model_name(provider: str | None, model: str | None) -> str | None:
    """Return a name to show: `provider/name` as far as the settings say, or None for the default."""
    if not provider or not model or model.lower().startswith(f"{provider}/"):
        return model or provider
    return f"{ALIASES.get(provider, provider)}/{model}"


def inherited(agent: Agent, team: Team) -> dict[str, Any]:
    """Return the model settings that an agent takes from its team.

    Those that belong to one provider or model never pass to an agent that uses another.
    """
    own = _provider(agent, team)
    keys = list(_OF_ANY_MODEL)
    if own is None or own == _provider(team, team):
        has_default = any(
            account.id == agent.account_id and account.default_model for account in team.accounts
        )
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
    bare = team.provider and settings.model not in (None, *BUILT_IN) and "/" not in (settings.model or "")
    return provider_of(settings.provider or paid_by or (team.provider if bare else None), settings.model)


def can_pay(account: Account, settings: ModelSettings) -> bool:
    """Return whether the model is from the account's provider, or leaves its provider open."""
    prefix = (settings.model or "").partition("/")[0].strip().lower()
    # A compatible server has names such as `google/gemma-3`, which name no provider.
    if account.base_url and not settings.provider and "/" in (settings.model or ""):
        return prefix == account.provider.lower() or prefix not in (*BUILT_IN, *installed("provider"))
    return provider_of(settings.provider, settings.model) in (
        None,
        provider_of(account.provider.lower(), None),
    )


def could_use(account: Account, agent: Agent, team: Team) -> bool:
    """Return whether a resolved agent is on the account's provider, whichever account it has now."""
    current = account_of(agent, team)
    provider = agent.provider or (current.provider.lower() if current else None)
    return not agent.kind and can_pay(account, agent.model_copy(update={"provider": provider}))


def account_of(settings: ModelSettings, team: Team) -> Account | None:
    """Return the account that `account_id` names, if the team has it."""
    return next((account for account in team.accounts if account.id == settings.account_id), None)


def plugin_providers(member: Agent | Group) -> Iterator[tuple[str, str]]:
    """Yield each setting that names a provider from an installed package, with that provider."""
    for key in ("provider", "model", "fallback", "router_model", "embedding_model", "auto_review"):
        value = getattr(member, key, None)
        names = value if isinstance(value, tuple | list) else [value] if isinstance(value, str) else []
        for name in names:
            prefix = name.partition("/")[0].strip().lower()
            if prefix not in (*BUILT_IN, *ALIASES) and prefix in installed("provider"):
                yield key, prefix


def model_violations(settings: ModelSettings, team: Team) -> Iterator[tuple[str, str, str]]:
    """Yield the key, cause and remedy for an account or provider that does not exist."""
    accounts = [account.id for account in team.accounts]
    if settings.account_id and settings.account_id not in accounts:
        remedy = f"{suggest(settings.account_id, accounts)} `orchestra accounts add` adds one."
        yield "account_id", f"There is no account `{settings.account_id}`.", remedy
    provider = provider_of(settings.provider, settings.model)
    if provider is None or provider in BUILT_IN or provider in installed("provider"):
        return
    # Any other prefix may be a model that the caller hands in, or part of a name on a compatible server.
    misspelt = nearest(provider, BUILT_IN) and not (settings.account_id or team.provider or team.account_id)
    if settings.provider or misspelt:
        key = "provider" if settings.provider else "model"
        yield key, f"There is no provider `{provider}`.", suggest(provider, [*BUILT_IN, *ALIASES])
