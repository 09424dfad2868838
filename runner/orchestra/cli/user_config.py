"""The accounts and prices in the user's own config.yaml. The rest of that file stays as it was typed."""

import fcntl
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import yaml

from orchestra.config.embedded import Accounts, Prices
from orchestra.config.formats.yaml_json import read_settings
from orchestra.config.layers import as_layer
from orchestra.config.located import Findings, Location, Map, decode, locate, placed, plain
from orchestra.core.accounts import Account, Price
from orchestra.core.codec import to_data
from orchestra.core.errors import UsageError
from orchestra.core.home import orchestra_home


def config_path() -> Path:
    return orchestra_home().config_file


def read_accounts() -> list[Account]:
    return list(_validated(Accounts, _settings(_read()), "accounts") or ())


def read_prices() -> dict[str, Price]:
    return dict(_validated(Prices, _settings(_read()), "prices") or {})


def validated_account(fields: dict[str, Any]) -> Account:
    account: Account = _validated(Accounts, placed({"accounts": [fields]}, Location("")), "accounts")[0]
    return account


@contextmanager
def editing_accounts() -> Iterator[list[Account]]:
    """Saves the list as the block leaves it. Other processes' edits wait their turn."""
    path = config_path()
    try:
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        with path.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            accounts = read_accounts()
            yield accounts
            _write(path.resolve(), _with_accounts(_read(), accounts))
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.") from error


def _read() -> str:
    try:
        return decode(config_path().read_bytes(), _place())
    except FileNotFoundError:
        return ""
    except OSError as error:
        raise UsageError(f"Cannot read {config_path()}: {error.strerror}.") from error


def _write(path: Path, text: str) -> None:
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    uses_crlf = path.exists() and b"\r\n" in path.read_bytes()
    draft.write_text(text, encoding="utf-8", newline="\r\n" if uses_crlf else "\n")
    if path.exists():
        shutil.copymode(path, draft)
    draft.replace(path)


def _place() -> Location:
    return Location(str(config_path()), trusted=True)


def _settings(text: str) -> Map:
    findings = Findings()
    settings = as_layer(read_settings(text, _place(), findings), findings)
    findings.raise_problems()
    return settings


def _validated(kind: Any, settings: Map, key: str) -> Any:
    from pydantic import ConfigDict, TypeAdapter, ValidationError

    if settings.get(key) is None:
        return None
    try:
        strict = ConfigDict(extra="forbid", allow_inf_nan=False)
        return TypeAdapter(kind, config=strict).validate_python(plain(settings[key]))
    except ValidationError as error:
        problems = []
        for each in error.errors():
            path = (key, *each["loc"])
            name = next(step for step in reversed(path) if isinstance(step, str))
            cause = each["msg"].removeprefix("Value error, ").rstrip(".")
            problems.append(locate(settings, path).problem(f"`{name}`: {cause}.", ""))
        raise UsageError(*problems) from error


def _with_accounts(text: str, accounts: Sequence[Account]) -> str:
    listed = [{key: value for key, value in to_data(each).items() if value is not None} for each in accounts]
    section = yaml.safe_dump({"accounts": listed}, sort_keys=False, allow_unicode=True) if listed else ""
    before = _settings(text)
    lines = [f"{line}\n" for line in text.removesuffix("\n").split("\n")] if text else []
    start = end = len(lines)
    if "accounts" in before:
        start = (before.places["accounts"].line or 1) - 1
        later = [place.line - 1 for place in before.places.values() if place.line and place.line - 1 > start]
        end = min(later, default=len(lines))
        while lines[end - 1].strip()[:1] in ("", "#"):
            end -= 1
    edited = "".join([*lines[:start], section, *lines[end:]])
    with suppress(UsageError):
        after = _settings(edited)
        if after.without("accounts") == before.without("accounts") and after.get("accounts", []) == listed:
            return edited
    raise UsageError(f"{config_path()} is laid out in a way that cannot be edited safely. Edit it by hand.")
