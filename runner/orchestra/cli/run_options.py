"""Click flags built from the table of run options, and the request that their values make."""

import io
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import click

from orchestra.config.run_options import (
    RUN_OPTIONS,
    Front,
    RunOption,
    build_request,
    offered_by,
    resume_options,
)
from orchestra.config.run_request import RunRequest
from orchestra.core.engines import engine_names
from orchestra.core.errors import Problem, UsageError

F = TypeVar("F", bound=Callable[..., Any])
Decorator = Callable[[Any], Any]
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_MAX_FILE_BYTES = 2**20
_BY_NAME = {option.name: option for option in RUN_OPTIONS}
_TAKES_SEVERAL: dict[str, dict[str, Any]] = {
    "model": {"multiple": True},
    "engine": {"multiple": True},
    "issue": {"multiple": True, "type": str, "metavar": "N..."},
}


def options(*decorators: Callable[[F], F]) -> Callable[[F], F]:
    """Combine Click decorators into one. `--help` lists their options in this order."""

    def decorate(command: F) -> F:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def flag(name: str, **overrides: Any) -> Decorator:
    """Return the Click option for one run option. `overrides` replace arguments of `click.option`."""
    option = _BY_NAME[name]
    spelling = _spelling(option)
    text = option.flag_help or option.help
    arguments: dict[str, Any] = {"metavar": option.metavar}
    if option.type is bool:
        arguments["is_flag"] = True
        if option.is_setting:
            # An absent flag must leave the value in the team's file alone.
            arguments |= {"default": None, "flag_value": not spelling.startswith("--no-")}
    elif option.type in (list, dict):
        arguments["multiple"] = True
        text += " Repeatable."
    elif option.type is Path:
        arguments["type"] = EXISTING_FILE
    elif not option.is_setting:
        # Settings stay text, so that they are parsed and reported as they are in files.
        arguments["type"] = _number_range(option) or option.type
        arguments["default"] = getattr(RunRequest, name)
    arguments["help"] = f"{text}  [default: {option.default}]" if option.default else text
    return click.option(spelling, name, **arguments | overrides)


def run_flags(front: Front) -> Decorator:
    """Return a decorator that adds a command's run options. Pass their values to `request_from`."""
    flags = []
    for option in offered_by(front):
        flags.append(flag(option.name, **_TAKES_SEVERAL.get(option.name, {})))
        if option.name == "env":
            flags.append(click.option("--env-file", type=EXISTING_FILE, help="A .env file for the sandbox."))
    return options(*flags)


def resume_flags() -> Decorator:
    """Return a decorator that adds the options that a resume may change."""
    return options(*(flag(option.name, help=option.resume_help) for option in resume_options()))


goal_options: Decorator = options(
    click.option("--goal", metavar="TEXT|-", help="What to do. With -, it is read from stdin."),
    click.option("--goal-file", type=EXISTING_FILE, help="Read the goal from this file."),
)


def request_from(
    *,
    model: Sequence[str],
    env: Sequence[str],
    env_file: Path | None,
    issue: Sequence[str] = (),
    **given: Any,
) -> RunRequest:
    """Return the request that the values of `run_flags` describe."""
    for option in RUN_OPTIONS:
        if option.name in given and option.type is dict:
            given[option.name] = dict(_key_and_value(option, pair) for pair in given[option.name]) or None
        elif option.name in given and option.type is list and option.is_setting:
            given[option.name] = list(given[option.name]) or None
    if "account_id" in (given.get("state") or {}):
        raise UsageError("--set is for shared state, and does not choose an account. Pass --account ID.")

    given["issue"] = next(iter(issue_numbers(issue)), None)
    models = model_names(model)
    variables = {**(_env_file(env_file) if env_file else {}), **dict(map(_variable, env))}
    # A variable's name is a setting, and so is recorded. A value given here is not.
    settings = {
        "model": models[0] if models else None,
        "env": [name for name, value in variables.items() if value is None] or None,
    }
    given["env"] = {name: value for name, value in variables.items() if value is not None}
    given["models"] = models if max(len(models), len(engine_names(given.get("engine")))) > 1 else ()
    return build_request(given, settings)


def model_names(values: Sequence[str]) -> list[str]:
    """Return the models in the values of a repeated flag, each of which may list several with commas."""
    return [name.strip() for value in values for name in value.split(",") if name.strip()]


def issue_numbers(values: Sequence[str]) -> list[int]:
    """Return the numbers in the values of `--issue`, each of which may list several."""
    words = [word for value in values for word in value.replace(",", " ").split() or [value]]
    if wrong := [word for word in words if not re.fullmatch(r"#?[1-9][0-9]{0,8}", word)]:
        raise UsageError(f"--issue takes numbers from 1 up, such as `--issue 3 4`, but got `{wrong[0]}`.")
    return list(dict.fromkeys(int(word.lstrip("#")) for word in words))


def read_goal(goal: str | None, goal_file: Path | None) -> str | None:
    """Return the goal from `--goal`, stdin or `--goal-file`, or None if none was given."""
    if goal is not None and goal_file:
        raise UsageError("--goal and --goal-file cannot be used together. Remove one.")
    if goal == "-":
        return _text(sys.stdin.buffer, "stdin")
    if goal_file:
        with goal_file.open("rb") as file:
            return _text(file, str(goal_file))
    return goal


def _text(file: BinaryIO, name: str) -> str:
    data = file.read(_MAX_FILE_BYTES + 1)
    if len(data) > _MAX_FILE_BYTES:
        raise UsageError(Problem("This is larger than the limit of 1 MiB.", "Is it the right file?", name))
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(Problem("This is not UTF-8 text.", "Save it as UTF-8.", name, line)) from None


def _number_range(option: RunOption) -> click.ParamType[Any] | None:
    if option.minimum is None:
        return None
    return click.IntRange(option.minimum) if option.type is int else click.FloatRange(option.minimum)


def _key_and_value(option: RunOption, pair: str) -> tuple[str, str]:
    key, equals, value = pair.partition("=")
    if not (key.strip() and equals):
        raise UsageError(f"{_spelling(option)} takes KEY=VALUE, but got `{pair}`.")
    return key.strip(), value


def _spelling(option: RunOption) -> str:
    return option.flag or "--" + option.name.replace("_", "-")


def _variable(pair: str) -> tuple[str, str | None]:
    name, equals, value = pair.partition("=")
    if not (name.isidentifier() and name.isascii()):
        raise UsageError(f"--env takes KEY or KEY=VALUE, and `{name}` is not a variable's name.")
    return name, value if equals else None


def _env_file(path: Path) -> dict[str, str | None]:
    from dotenv.parser import parse_stream

    with path.open("rb") as file:
        bindings = list(parse_stream(io.StringIO(_text(file, str(path)))))
    problems = []
    for binding in bindings:
        if binding.error or (binding.key and not binding.key.isidentifier()):
            text = binding.original.string
            line = binding.original.line + text.count("\n", 0, len(text) - len(text.lstrip()))
            problems.append(
                Problem("This line is not KEY=VALUE.", "Fix it, or start it with #.", str(path), line)
            )
    if problems:
        raise UsageError(*problems)
    return {binding.key: binding.value for binding in bindings if binding.key}
