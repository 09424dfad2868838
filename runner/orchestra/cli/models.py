"""`orchestra models`: what can be used from here, and at what price."""

import click

from orchestra.cli.output import json_option, print_json, print_table, say
from orchestra.cli.user_config import read_accounts, read_prices
from orchestra.core.home import orchestra_home
from orchestra.models.available import AvailableModel, survey


@click.command()
@click.option("--all", "everything", is_flag=True, help="List every priced model of the usable providers.")
@json_option
def models(everything: bool, as_json: bool) -> None:
    """List the models that you can use, with their prices."""
    offers = survey(orchestra_home(), read_accounts(), read_prices(), everything=everything)
    if as_json:
        print_json(offers)
        return
    print_table(
        ("MODEL", "ACCOUNT", "INPUT", "OUTPUT", "WINDOW"), (_row(offer) for offer in offers if offer.usable)
    )
    say("\nPrices are dollars per million tokens. * is the model used when none is named.\n\nNot usable:")
    for offer in offers:
        if not offer.usable:
            say(f"  {offer.account or offer.provider}: {offer.reason}")


def _row(offer: AvailableModel) -> tuple[str, ...]:
    rates = (f"{offer.price.input:g}", f"{offer.price.output:g}") if offer.price else ("unknown",) * 2
    window = f"{offer.context_window:,}" if offer.context_window else "unknown"
    return f"{offer.model}{' *' * offer.default}", offer.account or "", *rates, window
