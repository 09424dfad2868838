"""`orchestra accounts`: named ways to pay for a provider, each with its own key and limits."""

import os
import re
from contextlib import closing
from dataclasses import replace
from shlex import quote
from typing import Any, get_args

import click

from orchestra.cli.output import json_option, print_json, print_table, say, warn
from orchestra.cli.user_config import config_path, editing_accounts, read_accounts, validated_account
from orchestra.core.accounts import Account, Auth
from orchestra.core.codec import to_data
from orchestra.core.errors import Problem, UsageError
from orchestra.core.home import orchestra_home
from orchestra.core.spending import dollars
from orchestra.core.text import suggest
from orchestra.journal.ledger import Ledger
from orchestra.models.provider import Provider
from orchestra.models.registry import known_provider
from orchestra.models.routes import base_url
from orchestra.models.spend_limits import period_starts


@click.group()
def accounts() -> None:
    """Manage provider accounts, which agents choose by `account_id`. Keys are never stored."""


@accounts.command()
@click.argument("id")
@click.option("--provider", required=True, metavar="NAME", help="Such as anthropic, openai or ollama.")
@click.option(
    "--auth", type=click.Choice(get_args(Auth)), help="How to sign in.  [default: the provider's usual way]"
)
@click.option("--key-env", metavar="VARIABLE", help="The environment variable that holds the key.")
@click.option("--base-url", metavar="URL", help="A server to use instead of the provider's.")
@click.option("--default-model", metavar="NAME", help="The model for agents that name none.")
@click.option("--daily-budget", metavar="USD", help="The limit for all runs, per UTC day.")
@click.option("--monthly-budget", metavar="USD", help="The limit for all runs, per UTC month.")
@click.option("--requests-per-minute", type=int, metavar="N", help="The rate limit for all runs.")
@json_option
def add(as_json: bool, **fields: Any) -> None:
    """Add an account to your own settings."""
    _refuse_secrets(fields["key_env"], fields["base_url"])
    account = validated_account({name: value for name, value in fields.items() if value is not None})
    provider = known_provider(account.provider)
    account = replace(account, provider=provider.name)
    _refuse_useless(account, provider)
    with editing_accounts() as known:
        for other in known:
            if other.id.casefold() == account.id.casefold():
                remedy = f"Remove it first, or edit {config_path()}."
                raise UsageError(Problem(f"There is already an account `{other.id}`.", remedy))
        known.append(account)
    if account.key_env and not os.environ.get(account.key_env):
        warn("The variable for its key is not set here.")
    use = f"An agent uses it with `account_id: {account.id}`, and a run with --account {quote(account.id)}."
    _report(account, f"Added `{account.id}`. {use}", as_json)


@accounts.command("list")
@json_option
def list_accounts(as_json: bool) -> None:
    """Show your accounts, and what each has spent."""
    with closing(Ledger(orchestra_home())) as ledger:
        rows = [to_data(account) | _usage(account, ledger) for account in read_accounts()]
    if as_json:
        print_json(rows)
    elif rows:
        print_table(("ID", "PROVIDER", "KEY", "MODEL", "TODAY", "THIS MONTH", "PER MINUTE"), map(_row, rows))
    else:
        say("There are no accounts. Add one with `orchestra accounts add ID --provider NAME`.")


@accounts.command()
@click.argument("account_id", metavar="ID")
@json_option
def remove(account_id: str, as_json: bool) -> None:
    """Remove an account from your own settings."""
    with editing_accounts() as known:
        ids = [account.id for account in known]
        if account_id not in ids:
            raise UsageError(Problem(f"There is no account `{account_id}`.", suggest(account_id, ids)))
        account = known.pop(ids.index(account_id))
    _report(account, f"Removed `{account_id}`.", as_json)


def _refuse_secrets(key_env: str | None, url: str | None) -> None:
    """Refuse a key or password in a flag. The error does not repeat the value, which may be the key."""
    if key_env and key_env not in os.environ and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", key_env):
        raise UsageError("--key-env takes the name of a variable, such as WORK_API_KEY, and never the key.")
    if url and re.match(r"[^/]*//[^/]*@|.*[?&][\w-]*(key|token)=", url, re.I):
        raise UsageError("--base-url holds a password or key. Put it in a variable, and pass --key-env.")


def _refuse_useless(account: Account, provider: Provider) -> None:
    """Refuse an `--auth` that could not work with this provider and these flags."""
    url = base_url(provider, account)
    if account.auth not in ("login", "none"):
        return
    if account.key_env:
        raise UsageError(f"--auth {account.auth} reads no key. Leave out either that or --key-env.")
    if provider.needs_key and not url:
        raise UsageError(
            f"{provider.name} takes a key. Leave out --auth, or give a --base-url that needs none."
        )


def _usage(account: Account, ledger: Ledger) -> dict[str, Any]:
    """Return what the account has spent today and this month, and whether its key is set."""
    spent = {f"{period}_spent": ledger.total(account.id, at) for period, at in period_starts().items()}
    return {**spent, "key_is_set": bool(os.environ.get(account.key_env)) if account.key_env else None}


def _row(row: dict[str, Any]) -> list[str]:
    def use(period: str) -> str:
        spent, budget = row[f"{period}_spent"], row[f"{period}_budget"]
        return ("unknown" if spent is None else dollars(spent)) + (
            "" if budget is None else f" of {dollars(budget)}"
        )

    key = (row["key_env"] or row["auth"] or "default") + " (not set)" * (row["key_is_set"] is False)
    model, rate = row["default_model"] or "default", row["requests_per_minute"] or ""
    return [row["id"], row["provider"], key, model, use("daily"), use("monthly"), str(rate)]


def _report(account: Account, text: str, as_json: bool) -> None:
    if as_json:
        print_json(account)
    else:
        say(text)
