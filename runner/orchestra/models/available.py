"""Which models this machine's keys, accounts and Ollama make usable. No hosted provider is asked."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from orchestra.core.accounts import Account, Price
from orchestra.core.errors import UsageError
from orchestra.core.home import OrchestraHome
from orchestra.models.choice import ModelChoice
from orchestra.models.pricing import Catalogue, listed_models
from orchestra.models.provider import Provider
from orchestra.models.registry import known_provider, provider_names
from orchestra.models.routes import ModelResolver, base_url

_ANY_NAME = "NAME"


@dataclass(frozen=True)
class AvailableModel:
    provider: str
    account: str | None
    usable: bool
    model: str | None = None
    price: Price | None = None
    context_window: int | None = None
    default: bool = False
    reason: str | None = None
    """Why it is not usable."""


def survey(
    home: OrchestraHome, accounts: Sequence[Account], prices: Mapping[str, Price], *, everything: bool
) -> list[AvailableModel]:
    """Return the models that each provider and account offers, or the reason why it offers none."""
    resolver = ModelResolver(accounts, Catalogue(home, prices), ())
    default = None
    with suppress(UsageError):
        default = resolver.routes(ModelChoice(""))[0].name

    def offers(name: str, account: Account | None) -> Iterator[AvailableModel]:
        account_id = account.id if account else None
        try:
            provider = known_provider(name)
            # Which models a cloud has depends on the customer, so it has no default.
            is_open = bool(provider.cloud_variables) and not (account and account.default_model)
            names = [_ANY_NAME if is_open else None, *more(provider, account)]
            routes = [resolver.routes(ModelChoice("", name, model, (), account_id))[0] for model in names]
            if is_open and not account and not any(map(os.environ.get, provider.cloud_variables)):
                raise UsageError(f"Nothing shows that it is set up. Set {provider.cloud_variables[0]}.")
        except UsageError as error:
            yield AvailableModel(name, account_id, False, reason=str(error))
            return
        if is_open:
            yield AvailableModel(name, account_id, True, routes.pop(0).name)
        for route in {route.name: route for route in routes}.values():
            price = route.tiered_price.base if route.tiered_price else None
            is_default = route.name == default and not account
            yield AvailableModel(name, account_id, True, route.name, price, route.context_window, is_default)

    def more(provider: Provider, account: Account | None) -> list[str]:
        if provider.server:
            return provider.server(base_url(provider, account) or "").installed_models()
        own = [model for model in prices if model.startswith(f"{provider.name}/")]
        return own + (listed_models(provider.priced_as) if everything and provider.priced_as else [])

    sources = [(name, None) for name in provider_names()] + [
        (account.provider, account) for account in accounts
    ]
    return [offer for provider, account in sources for offer in offers(provider, account)]
