"""Validates the settings whose types are dataclasses in `core`: accounts, prices and services."""

import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Discriminator, Tag

from orchestra.config.values import ID_PATTERN, as_folded, as_list, as_number, as_text, as_variables
from orchestra.core.accounts import Account, Price
from orchestra.core.environment import Service

EMBEDDED: dict[str | int, Any] = {"accounts": Account, "prices": Price, "services": Service}
_DOLLARS = ("daily_budget", "monthly_budget", "input", "output", "cache_read", "cache_write")


def listed_by(key: str, entries: Mapping[str, Any]) -> list[Any]:
    """Turn a mapping by name into a list of entries that each hold their name under `key`."""
    return [{key: name, **entry} if isinstance(entry, Mapping) else entry for name, entry in entries.items()]


def _services(value: Any) -> Any:
    """Accept a mapping by name, as Compose has, or a list."""
    if not isinstance(value, Mapping):
        return as_list(value)
    full = {
        name: {"image": entry} if isinstance(entry, str) else entry or name for name, entry in value.items()
    }
    return listed_by("name", full)


def _service(value: Any) -> Any:
    if not isinstance(value, Mapping):
        return value
    service = {key: item for key, item in value.items() if item is not None}
    if "name" not in service and isinstance(image := service.get("image"), str):
        service["name"] = re.split("[:@]", image.rpartition("/")[2])[0]
    if isinstance(env := as_variables(service.get("env")), Mapping):
        service["env"] = {name: as_text(item) for name, item in env.items()}
    if isinstance(command := service.get("command"), str | list):
        service["command"] = shlex.split(command) if isinstance(command, str) else [*map(as_text, command)]
    return service


def _checked_service(service: Service) -> Service:
    if service.port is not None and not 0 < service.port < 65536:
        raise ValueError("Write a `port` from 1 to 65535.")
    return service


def _normalised(entry: Any) -> Any:
    """Normalise an account or a price, which may have `$5` for dollars and keywords in any letter case."""
    if not isinstance(entry, Mapping):
        return entry
    result = dict(entry)
    for key, value in entry.items():
        if key in _DOLLARS:
            result[key] = as_number(value)
        elif key in ("provider", "auth"):
            result[key] = as_folded(value)
        elif key == "id":
            result[key] = as_text(value)
    return result


def _checked_price(price: Price) -> Price:
    if any(rate is not None and rate < 0 for rate in vars(price).values()):
        raise ValueError("Write dollars per million tokens, from 0 up.")
    return price


def _checked_account(account: Account) -> Account:
    if not re.fullmatch(ID_PATTERN, account.id):
        raise ValueError("Write an `id` of letters, digits, hyphens and underscores.")
    if min(account.daily_budget or 0, account.monthly_budget or 0) < 0:
        raise ValueError("Write its budgets in US dollars, from 0 up.")
    if account.requests_per_minute is not None and account.requests_per_minute < 1:
        raise ValueError("Write a `requests_per_minute` of at least 1.")
    if account.key_env is not None and not re.fullmatch(r"[A-Za-z_]\w*", account.key_env):
        raise ValueError("`key_env` takes the name of the variable that holds the key, never the key.")
    return account


def _distinct(accounts: Sequence[Account]) -> Sequence[Account]:
    seen = set()
    for account in accounts:
        if account.id in seen:
            raise ValueError(f"Two accounts are called `{account.id}`: rename one.")
        seen.add(account.id)
    return accounts


_ServiceEntry = Annotated[
    Annotated[str, Tag("<short>")]
    | Annotated[Service, BeforeValidator(_service), AfterValidator(_checked_service), Tag("<full>")],
    Discriminator(lambda entry: "<short>" if isinstance(entry, str) else "<full>"),
]
Services = Annotated[
    tuple[_ServiceEntry, ...],
    BeforeValidator(_services, json_schema_input_type=str | list[str | dict[str, Any]] | dict[str, Any]),
]
Prices = dict[str, Annotated[Price, BeforeValidator(_normalised), AfterValidator(_checked_price)]]
Accounts = Annotated[
    tuple[Annotated[Account, BeforeValidator(_normalised), AfterValidator(_checked_account)], ...],
    AfterValidator(_distinct),
]
