"""Reads the accounts and prices in the user's config.yaml, and edits the accounts without touching the rest."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from pydantic import ConfigDict, TypeAdapter, ValidationError

from orchestra.config.embedded import Accounts, Prices
from orchestra.config.formats.edit import parse_settings, rewrite, with_sections
from orchestra.config.located import Location, Map, decode, locate, placed, plain
from orchestra.core.accounts import Account, Price
from orchestra.core.codec import to_data
from orchestra.core.errors import UsageError
from orchestra.core.home import orchestra_home
from orchestra.core.locks import locked


def config_path() -> Path:
    """Return the path of the user's config.yaml."""
    return orchestra_home().config_file


def read_accounts() -> list[Account]:
    """Return the user's accounts. Other settings are not validated, so an error there does not matter."""
    return list(_validated(Accounts, _settings(_read()), "accounts") or ())


def read_prices() -> dict[str, Price]:
    """Return the user's own prices, by model."""
    return dict(_validated(Prices, _settings(_read()), "prices") or {})


def validated_account(fields: dict[str, Any]) -> Account:
    """Return the account with these fields, or raise `UsageError`."""
    account: Account = _validated(Accounts, placed({"accounts": [fields]}, Location("")), "accounts")[0]
    return account


@contextmanager
def editing_accounts() -> Iterator[list[Account]]:
    """Yield the list of accounts, and save it when the block ends. Edits by other processes wait."""
    path = config_path()
    try:
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        with locked(path.with_suffix(".lock")):
            accounts = read_accounts()
            yield accounts
            rewrite(path.resolve(), _with_accounts(_read(), accounts))
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.") from error


def _read() -> str:
    try:
        return decode(config_path().read_bytes(), _place())
    except FileNotFoundError:
        return ""
    except OSError as error:
        raise UsageError(f"Cannot read {config_path()}: {error.strerror}.") from error


def _place() -> Location:
    return Location(str(config_path()), trusted=True)


def _settings(text: str) -> Map:
    return parse_settings(text, _place())


def _validated(kind: Any, settings: Map, key: str) -> Any:
    """Return one key's value as `kind`, or None if it is absent. Errors name the file and line."""
    if settings.get(key) is None:
        return None
    try:
        strict = ConfigDict(extra="forbid", allow_inf_nan=False)
        return TypeAdapter(kind, config=strict).validate_python(plain(settings[key]))
    except ValidationError as error:
        problems = []
        for detail in error.errors():
            path = (key, *detail["loc"])
            name = next(step for step in reversed(path) if isinstance(step, str))
            cause = detail["msg"].removeprefix("Value error, ").rstrip(".")
            problems.append(locate(settings, path).problem(f"`{name}`: {cause}.", ""))
        raise UsageError(*problems) from error


def _with_accounts(text: str, accounts: Sequence[Account]) -> str:
    """Return the file's text with its `accounts` section replaced. Refuse if anything else would change."""
    listed = [
        {key: value for key, value in to_data(account).items() if value is not None} for account in accounts
    ]
    section = yaml.safe_dump({"accounts": listed}, sort_keys=False, allow_unicode=True) if listed else ""
    return with_sections(text, _place(), {"accounts": section})
