"""Resolves the names in an agent's settings to endpoints, keys and prices."""

import os
import shlex
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from importlib.util import find_spec
from urllib.parse import urlsplit

from orchestra.core.accounts import Account
from orchestra.core.errors import Problem, UsageError
from orchestra.core.extras import install_command
from orchestra.core.model import Endpoint
from orchestra.core.text import suggest
from orchestra.models.choice import ModelChoice
from orchestra.models.pricing import Catalogue, TieredPrice
from orchestra.models.provider import Provider
from orchestra.models.registry import BUILT_IN, find_provider, known_provider, maker_of, provider_names

DEFAULT_WINDOW = 128_000
# Given no key at all, an SDK would take the one in the environment and send it to this other server.
_NO_KEY = "not-needed"


@dataclass(frozen=True)
class ModelRoute:
    """One way to reach one model."""

    name: str
    endpoint: Endpoint | None
    """None for a model that was handed in ready-made."""
    account: Account | None
    tiered_price: TieredPrice | None
    context_window: int
    is_foreign: bool = False
    """A fallback to another provider, which would refuse the `provider_options` that were meant for the first."""

    @property
    def is_free(self) -> bool:
        return self.tiered_price is not None and self.tiered_price.is_free

    @property
    def key_advice(self) -> str:
        """What to do when its server refuses the key. Empty where no variable holds one."""
        provider = self.endpoint and find_provider(self.endpoint.provider)
        names = key_variables(provider, self.account) if provider else ()
        if used := next(filter(_variable, names), None):
            return f"Check {used}."
        return f"It was sent no key: set {' or '.join(names)}." if names else ""


class ModelResolver:
    """Turns a `ModelChoice` into routes.

    Its calls may block: they read prices, and ask Ollama what it has.
    """

    def __init__(
        self, accounts: Iterable[Account], catalogue: Catalogue, ready_made: Collection[str]
    ) -> None:
        self._accounts = {account.id: account for account in accounts}
        self._catalogue = catalogue
        self._ready_made = ready_made
        self._known: dict[ModelChoice, list[ModelRoute]] = {}
        self._accounts_in_use: list[Account] = []

    def use_accounts_of(self, choices: Iterable[ModelChoice]) -> None:
        """Record the accounts that a team's agents name, which its fallbacks then prefer."""
        ids = dict.fromkeys(choice.account_id for choice in choices)
        self._accounts_in_use = [self._accounts[id] for id in ids if id in self._accounts]
        self._known.clear()

    def routes(self, choice: ModelChoice) -> list[ModelRoute]:
        """Return the agent's model, then its fallbacks."""
        choice = replace(choice, agent="", fallback=tuple(choice.fallback))
        if choice not in self._known:
            self._known[choice] = self._resolve(choice)
        return self._known[choice]

    def _resolve(self, choice: ModelChoice) -> list[ModelRoute]:
        account = self._account(choice.account_id)
        routes: list[ModelRoute] = []
        problems: list[Problem] = []
        for place, model in enumerate([choice.model, *choice.fallback]):
            try:
                if place == 0:
                    routes.append(self._first(choice, account))
                elif model:
                    routes.append(self._fallback(model, choice, account, routes))
            except UsageError as error:
                problems += error.problems
        if problems:
            raise UsageError(*problems)
        return routes

    def _account(self, account_id: str | None) -> Account | None:
        if account_id and account_id not in self._accounts:
            remedy = f"{suggest(account_id, self._accounts)} `orchestra accounts add` adds one."
            raise UsageError(Problem(f"There is no account `{account_id}`.", remedy))
        return self._accounts[account_id] if account_id else None

    def _first(self, choice: ModelChoice, account: Account | None) -> ModelRoute:
        spelled = "/".join(filter(None, [choice.provider, choice.model]))
        for name in self._ready_made:
            if name in (spelled, choice.model) or not (spelled or account):
                return self._ready(name, choice)
        owner = known_provider(account.provider) if account else None
        given = known_provider(choice.provider) if choice.provider else owner
        if not (given or spelled.strip()):
            given = _first_usable(self._accounts)
        provider, name = _split(choice.model or "", given)
        if account and owner and provider != owner:
            cause = f"Account `{account.id}` is for {owner.name}, but the model is from {provider.name}."
            raise UsageError(Problem(cause, "Choose another account or model."))
        return self._route(provider, name, account, choice)

    def _fallback(
        self, model: str, choice: ModelChoice, account: Account | None, before: list[ModelRoute]
    ) -> ModelRoute:
        if model in self._ready_made:
            return self._ready(model, choice)
        first = before[0].endpoint if before else None
        provider, name = _split(model, _implied_provider(model, first))
        payer = account if account and find_provider(account.provider) == provider else None
        if not first or first.provider == provider.name:
            return self._route(provider, name, payer, choice)
        payer = self._fallback_account(provider)
        # A hosted model's window, given to Ollama, would have it set aside more memory than there is.
        route = self._route(provider, name, payer, replace(choice, context_window=None))
        if choice.context_window and choice.context_window < route.context_window:
            route = self._route(provider, name, payer, choice)
        return replace(route, is_foreign=True)

    def _fallback_account(self, provider: Provider) -> Account | None:
        """Return the account for a fallback to another provider, which the settings cannot name.

        It is the one that an agent of the team uses, else the one with the provider's usual key, else the
        provider's only one. An account with its own server need not have the model, so it is never chosen.
        """
        candidates = [
            account
            for account in self._accounts.values()
            if find_provider(account.provider) == provider
            and not account.base_url
            and _has_key(provider, account)
        ]
        in_use = [account for account in self._accounts_in_use if account in candidates]
        usual = [account for account in candidates if account.key_env in (None, *provider.key_variables)]
        only = candidates if len(candidates) == 1 else []
        return next(iter(in_use or usual or only), None)

    def _ready(self, name: str, choice: ModelChoice) -> ModelRoute:
        own = self._catalogue.own_price(name)
        provider, _, rest = name.partition("/")
        tiered_price = (
            TieredPrice.flat(own) if own else self._catalogue.listed(Endpoint(provider, rest)).tiered_price
        )
        account = self._account(choice.account_id)
        return ModelRoute(name, None, account, tiered_price, choice.context_window or DEFAULT_WINDOW)

    def _route(
        self, provider: Provider, name: str, account: Account | None, choice: ModelChoice
    ) -> ModelRoute:
        if provider.extra_module and not find_spec(provider.extra_module):
            command = install_command(provider.name)
            raise UsageError(f"The provider {provider.name} needs an extra: run `{command}`.")
        url = base_url(provider, account)
        key = _key(provider, account, url)
        name = name or _default_model(provider, account, url)
        endpoint = Endpoint(provider.name, name, key, url, choice.api)
        provider.check_endpoint(endpoint)
        listing = self._catalogue.find(endpoint)
        window = choice.context_window or listing.context_window
        if not window:
            window = provider.server(url or "").context_window(name) if provider.server else DEFAULT_WINDOW
        endpoint = replace(endpoint, context_window=window)
        return ModelRoute(f"{provider.name}/{name}", endpoint, account, listing.tiered_price, window)


def base_url(provider: Provider, account: Account | None = None) -> str | None:
    url = (account and account.base_url) or _variable(provider.url_variable)
    source = (
        f"The base_url of account `{account.id}`" if account and account.base_url else provider.url_variable
    )
    if provider.parse_url:
        try:
            return provider.parse_url(url)
        except ValueError as error:
            raise UsageError(Problem(f"{source} is not an address: {error}.", "Write HOST:PORT.")) from error
    if url and not _is_address(url):
        raise UsageError(Problem(f"{source} is not an address.", "Write https://HOST or http://HOST:PORT."))
    return url


def _is_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def key_variables(provider: Provider, account: Account | None) -> tuple[str, ...]:
    if account and account.auth in ("login", "none"):
        return ()
    if account and account.key_env:
        return (account.key_env,)
    # The provider's own key goes to another address only where the account names it.
    return () if account and account.base_url else provider.key_variables


def _has_key(provider: Provider, account: Account) -> bool:
    """Return whether the account's key is set, or it needs none."""
    try:
        _key(provider, account, None)
    except UsageError:
        return False
    return True


def _key(provider: Provider, account: Account | None, url: str | None) -> str | None:
    variables = key_variables(provider, account)
    for variable in variables:
        if key := _variable(variable):
            if not (key.isascii() and key.isprintable()):
                raise UsageError(Problem(f"{variable} holds characters that no key has.", "Copy it again."))
            return key
    if account and account.key_env and variables:
        raise UsageError(Problem(f"Account `{account.id}` has no key.", f"Set {account.key_env}."))
    if account and account.base_url and account.auth != "login" and provider.key_variables:
        return _NO_KEY
    if not provider.needs_key:
        return None
    if url and (not variables or provider.is_compatible_server(url)):
        return _NO_KEY
    remedy = f"Set {' or '.join(variables)}." if variables else "Give its account a `key_env`."
    raise UsageError(Problem(f"There is no key for {provider.name}.", remedy))


def _default_model(provider: Provider, account: Account | None, url: str | None) -> str:
    if account and account.default_model:
        return _without_prefix(account.default_model, provider)
    if provider.server:
        if name := provider.server(url or "").default_model():
            return name
        cause = f"No {provider.name.title()} with a model answers at {url}."
        raise UsageError(Problem(cause, "Start it, and pull a model."))
    if not provider.default_model:
        raise UsageError(Problem(f"{provider.name} has no default model.", f"Write `{provider.name}/NAME`."))
    return provider.default_model


def _split(model: str, given: Provider | None) -> tuple[Provider, str]:
    """Return the provider and the model's name there, which is empty for its default."""
    model = model.strip()
    if given and not model:
        return given, ""
    prefix, slash, rest = model.partition("/")
    named = _named_provider(model)
    if given and (not named or (slash and given.hosts_other_makers)):
        return given, _without_prefix(model, given)
    if named:
        return named, rest
    if slash:
        return known_provider(prefix), rest
    if maker := maker_of(model):
        return maker, model
    remedy = f"Write it as `provider/{model}`. {suggest(model, provider_names())}"
    raise UsageError(Problem(f"The model `{model}` names no provider.", remedy))


def _implied_provider(fallback: str, first: Endpoint | None) -> Provider | None:
    """Return the first model's provider for a fallback that names none, if that provider could have it."""
    if not first or _named_provider(fallback):
        return None
    provider = known_provider(first.provider)
    sells_only_its_own = provider.model_family and not first.base_url
    is_foreign = sells_only_its_own and ("/" in fallback or maker_of(fallback))
    return None if is_foreign else provider


def _named_provider(model: str) -> Provider | None:
    return find_provider(model.partition("/")[0])


def _without_prefix(model: str, provider: Provider) -> str:
    return model.partition("/")[2] if _named_provider(model) == provider else model


def _first_usable(accounts: Collection[str]) -> Provider:
    hosted = [provider for provider in BUILT_IN.values() if provider.needs_key]
    for provider in hosted:
        if any(map(_variable, provider.key_variables)):
            return provider
    for provider in BUILT_IN.values():
        if provider.server and provider.server(base_url(provider) or "").default_model():
            return provider
    remedy = "Set ANTHROPIC_API_KEY, OPENAI_API_KEY or GEMINI_API_KEY, start Ollama, or pass --model."
    if accounts:
        remedy += f" An account is used only when named: --account {shlex.quote(next(iter(accounts)))}."
    raise UsageError(Problem("There is no model to use.", remedy))


def _variable(name: str | None) -> str | None:
    return os.environ.get(name or "", "").strip() or None
