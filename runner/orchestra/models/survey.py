"""Which models this machine's keys, accounts and Ollama make usable. No hosted provider is asked."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from orchestra.core.accounts import Account, Price
from orchestra.core.errors import UsageError
from orchestra.models import ollama_server
from orchestra.models.choice import ModelChoice
from orchestra.models.prices import Catalogue, listed_models
from orchestra.models.providers import find_provider, provider_names
from orchestra.models.routes import Router, base_url


@dataclass(frozen=True)
class Offer:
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
    home: Path, accounts: Sequence[Account], prices: Mapping[str, Price], *, everything: bool
) -> list[Offer]:
    router = Router(accounts, Catalogue(home, prices), ())
    default = None
    with suppress(UsageError):
        default = router.routes(ModelChoice(""))[0].name

    def offers(provider: str, account: Account | None) -> Iterator[Offer]:
        account_id = account.id if account else None
        try:
            usual = router.routes(ModelChoice("", provider, account_id=account_id))[0]
            others = [ModelChoice("", provider, name, (), account_id) for name in more(provider, account)]
        except UsageError as error:
            yield Offer(provider, account_id, False, reason=str(error))
            return
        for route in {each.name: each for each in (usual, *(router.routes(c)[0] for c in others))}.values():
            price = route.tariff.base if route.tariff else None
            is_default = route.name == default and not account
            yield Offer(provider, account_id, True, route.name, price, route.context_window, is_default)

    def more(name: str, account: Account | None) -> list[str]:
        provider = find_provider(name)
        assert provider
        if provider.name == "ollama":
            return ollama_server.installed_models(base_url(provider, account) or "")
        own = [model for model in prices if model.startswith(f"{provider.name}/")]
        return own + (listed_models(provider.priced_as) if everything and provider.priced_as else [])

    sources = [(name, None) for name in provider_names()] + [(each.provider, each) for each in accounts]
    return [offer for provider, account in sources for offer in offers(provider, account)]
