import click
import pytest

from orchestra.cli.main import orchestra as root
from orchestra.cli.main import refuse_repeats
from tests.support.runs import orchestra


def check(*arguments):
    refuse_repeats(click.Context(root, info_name="orchestra"), arguments)


def single_value_flags(command=root, path=()):
    for each in command.params:
        if isinstance(each, click.Option) and not (each.is_flag or each.multiple):
            yield path, each.opts
    for name in command.list_commands(None) if isinstance(command, click.Group) else ():
        yield from single_value_flags(command.get_command(None, name), (*path, name))


def test_every_command_refuses_a_second_value_in_any_spelling():
    flags = list(single_value_flags())
    assert (("run",), ["--base"]) in flags and any(len(path) == 2 for path, _ in flags)
    for path, names in flags:
        check(*path, names[0], "1")
        with pytest.raises(click.UsageError, match="takes one value, but is given 2 times"):
            check(*path, names[-1], "1", f"{max(names, key=len)}=2")


def test_lists_switches_and_values_that_look_like_flags_may_repeat():
    check("run", "--check", "a", "--check", "b", "--json", "--json", "--goal", "--goal")
    check("send", "last", "--", "--model", "a", "--model", "b")


def test_the_installed_command_stops_at_once(tmp_path):
    done = orchestra(tmp_path, "run", "--base", "a", "--base", "b")
    assert done.returncode == 2 and "--base takes one value" in done.stderr
