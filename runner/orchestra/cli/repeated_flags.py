"""Refuses a flag that takes one value and is given several, where Click would keep only the last."""

from collections import Counter
from collections.abc import Sequence

import click


def refuse_repeats(ctx: click.Context, arguments: Sequence[str]) -> None:
    """Check the arguments of the context's command, and of any subcommand that they name."""
    command = ctx.command
    try:
        _, rest, given = command.make_parser(ctx).parse_args(list(arguments))
    except click.UsageError:
        return  # Click reports it when it parses them itself.
    for option, times in Counter(given).items():
        if times > 1 and isinstance(option, click.Option) and not (option.multiple or option.is_flag):
            ctx.fail(f"{max(option.opts, key=len)} takes one value, but is given {times} times. Keep one.")
    if isinstance(command, click.Group) and rest and (inner := command.get_command(ctx, rest[0])):
        refuse_repeats(click.Context(inner, ctx, rest[0]), rest[1:])
