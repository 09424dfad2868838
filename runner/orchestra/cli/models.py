"""`orchestra models`: the models that are usable on this machine, and their prices."""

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
    available = survey(orchestra_home(), read_accounts(), read_prices(), everything=everything)
    if as_json:
        print_json(available)
        return
    print_table(
        ("MODEL", "ACCOUNT", "INPUT", "OUTPUT", "WINDOW"),
        (_row(model) for model in available if model.usable),
    )
    say("\nPrices are dollars per million tokens. * is the model used when none is named.\n\nNot usable:")
    for model in available:
        if not model.usable:
            say(f"  {model.account or model.provider}: {model.reason}")


def _row(model: AvailableModel) -> tuple[str, ...]:
    rates = (f"{model.price.input:g}", f"{model.price.output:g}") if model.price else ("unknown",) * 2
    window = f"{model.context_window:,}" if model.context_window else "unknown"
    return f"{model.model}{' *' * model.default}", model.account or "", *rates, window
