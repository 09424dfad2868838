"""What a model costs, from the user's `prices` or from genai-prices."""

import json
import os
import re
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.util import find_spec
from typing import Any

from orchestra.core.accounts import Price
from orchestra.core.atomic import write_atomically
from orchestra.core.codec import to_data
from orchestra.core.home import OrchestraHome
from orchestra.core.messages import Usage
from orchestra.core.model import Endpoint
from orchestra.models.registry import find_provider

_RATES = ("input", "output", "cache_read", "cache_write")


@dataclass(frozen=True)
class TieredPrice:
    """A model's price, which may rise with the size of the input."""

    tiers: tuple[tuple[int, Price], ...]
    """Rising. A call with more input tokens than a tier's start pays that price for all of its tokens."""

    @classmethod
    def flat(cls, price: Price) -> "TieredPrice":
        return cls(((0, price),))

    @property
    def base(self) -> Price:
        return self.tiers[0][1]

    @property
    def is_free(self) -> bool:
        return not any(any(_rates(price)) for _, price in self.tiers)

    def cost(self, usage: Usage) -> float:
        fresh, output, read, write = self._rates_at(usage.input)
        uncached = max(usage.input - usage.cache_read - usage.cache_write, 0)
        return (
            uncached * fresh + usage.output * output + usage.cache_read * read + usage.cache_write * write
        ) / 1e6

    def worst_cost(self, usage: Usage) -> float:
        """Return the most that so many tokens can cost, whatever the cache does."""
        fresh, output, read, write = self._rates_at(usage.input)
        return (usage.input * max(fresh, read, write) + usage.output * output) / 1e6

    def _rates_at(self, input_tokens: int) -> tuple[float, float, float, float]:
        reached = [price for start, price in self.tiers if input_tokens > start]
        return _rates(reached[-1] if reached else self.base)


FREE = TieredPrice.flat(Price(0, 0))
ASSUMED = TieredPrice.flat(Price(15, 75, cache_read=1.5))
"""What a budget counts for a model with no known price. It is never shown as a cost."""


@dataclass(frozen=True)
class ModelListing:
    tiered_price: TieredPrice | None = None
    context_window: int | None = None


class Catalogue:
    """Looks up prices and context windows. genai-prices is slow to import, so answers are cached for the day."""

    def __init__(self, home: OrchestraHome, prices: Mapping[str, Price]) -> None:
        self._home = home
        self._prices = {_canonical(name): price for name, price in prices.items()}
        self._answers: dict[str, Any] | None = None

    def find(self, endpoint: Endpoint) -> ModelListing:
        listed = self.listed(endpoint)
        own = self.own_tiered_price(f"{endpoint.provider}/{endpoint.name}")
        return ModelListing(own, listed.context_window) if own else listed

    def own_tiered_price(self, model: str) -> TieredPrice | None:
        """Return the price that the settings give `provider/name`, with or without its provider."""
        own = self.own_price(model) or self.own_price(model.partition("/")[2])
        return TieredPrice.flat(own) if own else None

    def own_price(self, name: str) -> Price | None:
        return self._prices.get(_canonical(name))

    def listed(self, endpoint: Endpoint) -> ModelListing:
        provider = find_provider(endpoint.provider)
        if provider and provider.is_free(endpoint):
            return ModelListing(FREE)
        if not provider or not provider.priced_as:
            return ModelListing()
        return self.ask(provider.priced_as, endpoint.name, endpoint.base_url)

    def ask(self, seller: str | None, model: str, url: str | None = None) -> ModelListing:
        if self._answers is None:
            self._answers = self._read()
        # An address may hold a password, which has no place in a file.
        url = url and url.partition("//")[0] + "//" + url.partition("//")[2].rpartition("@")[2]
        # No seller is known by its port, and a local server may have a new one each time.
        url = url and re.sub(r":\d+(?=/|$)", "", url, count=1)
        key = f"{seller} {model} {url}"
        if key not in self._answers:
            self._answers[key] = to_data(_look_up(seller, model, url))
            self._write()
        answer = self._answers[key]
        tiers = answer["tiered_price"] and tuple(
            (at, Price(**price)) for at, price in answer["tiered_price"]["tiers"]
        )
        return ModelListing(TieredPrice(tiers) if tiers else None, answer["context_window"])

    def _read(self) -> dict[str, Any]:
        edition = _cache_version()
        with suppress(OSError, ValueError):
            kept = json.loads(self._home.price_cache.read_bytes())
            if isinstance(kept, dict) and kept.get("edition") == edition:
                return kept
        return {"edition": edition}

    def _write(self) -> None:
        with suppress(OSError):
            self._home.create()
            write_atomically(self._home.price_cache, json.dumps(self._answers).encode())


def lowered_prices(
    prices: Mapping[str, Price], home: OrchestraHome, own: Mapping[str, Price] = {}
) -> list[str]:
    """Return the names in `prices` that make a model count for less than it would, and so stretch a budget.

    It would count at the user's `own` price, else at the known one, else at the assumed one.
    """
    catalogue = Catalogue(home, own)

    def lowers(name: str, price: Price) -> bool:
        prefix, _, rest = name.partition("/")
        provider = find_provider(prefix) if rest else None
        known = catalogue.listed(Endpoint(provider.name, rest)) if provider else ModelListing()
        # A compatible server may sell another maker's model, which is then known by its name alone.
        tiered_price = (
            catalogue.own_tiered_price(name)
            or known.tiered_price
            or catalogue.ask(None, name.rpartition("/")[2]).tiered_price
        )
        listed = [_rates(tier) for _, tier in (tiered_price or ASSUMED).tiers]
        return any(new < usual for rates in listed for new, usual in zip(_rates(price), rates, strict=True))

    return [name for name, price in prices.items() if lowers(name, price)]


def assumed_rates() -> str:
    return f"${ASSUMED.base.input:g} for a million input tokens and ${ASSUMED.base.output:g} for output"


def price_advice(models: Iterable[str], home: OrchestraHome) -> str:
    entries = ", ".join(f"{json.dumps(model)}: {{input: DOLLARS, output: DOLLARS}}" for model in models)
    return (
        f"Add the price of a million tokens, which is 0 on a server of your own, to {home.config_file}:"
        f" `prices: {{{entries}}}`."
    )


def listed_models(seller: str) -> list[str]:
    from genai_prices.data_snapshot import get_snapshot

    models = [
        model for provider in get_snapshot().providers if provider.id == seller for model in provider.models
    ]
    now = datetime.now(UTC)
    return [model.id for model in models if not model.deprecated and _tiered_price(model.get_prices(now))]


def _rates(price: Price) -> tuple[float, float, float, float]:
    read, write = (price.input if rate is None else rate for rate in (price.cache_read, price.cache_write))
    return price.input, price.output, read, write


def _canonical(name: str) -> str:
    prefix, _, rest = name.lower().partition("/")
    provider = find_provider(prefix) if rest else None
    return f"{provider.name}/{rest}" if provider else name.lower()


def _cache_version() -> str:
    """Return the cache's version, which changes with the installed library and, as prices have start dates,
    daily.
    """
    library = find_spec("genai_prices")
    assert library and library.origin
    return f"{os.stat(library.origin).st_ctime_ns} {time.strftime('%F', time.gmtime())}"


def _look_up(seller: str | None, model: str, url: str | None) -> ModelListing:
    from genai_prices.data_snapshot import get_snapshot

    for seller_id, address in [(None, url), (seller, None)] if url else [(seller, None)]:
        with suppress(LookupError):
            _, info = get_snapshot().find_provider_model(model, None, seller_id, address)
            # Where the price depends on the hour, the dearest hour keeps a budget safe.
            hours = (datetime.now(UTC).replace(hour=hour) for hour in range(24))
            hourly_prices = [
                tiered_price for hour in hours if (tiered_price := _tiered_price(info.get_prices(hour)))
            ]
            return ModelListing(
                max(hourly_prices, key=lambda price: price.base.output, default=None), info.context_window
            )
    return ModelListing()


def _tiered_price(listed: Any) -> TieredPrice | None:
    rates = [getattr(listed, f"{name}_mtok") for name in _RATES]
    if rates[0] is None or rates[1] is None:
        return None

    def price_from(start: int) -> Price:
        def at(rate: Any) -> Any:
            reached = [tier.price for tier in getattr(rate, "tiers", ()) if tier.start <= start]
            return None if rate is None else float(reached[-1] if reached else getattr(rate, "base", rate))

        return Price(*map(at, rates))

    starts = sorted({0, *(tier.start for rate in rates for tier in getattr(rate, "tiers", ()))})
    return TieredPrice(tuple((start, price_from(start)) for start in starts))
