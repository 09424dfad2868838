"""The options of `orchestra-run`, and the request that they make."""

import io
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import click

from orchestra.config.run_request import RunRequest
from orchestra.core.errors import Problem, UsageError

F = TypeVar("F", bound=Callable[..., Any])
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_MAX_FILE_BYTES = 2**20
_SETTINGS = ("account", "sandbox", "image", "network", "max_steps", "max_budget", "timeout")


def options(*decorators: Callable[[F], F]) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


account_option = click.option(
    "--account", metavar="ID", help="Pay for its provider's models from this account."
)
limit_options: Callable[[Any], Any] = options(
    click.option("--max-steps", metavar="N", help="Model calls for the whole team.  [default: 200]"),
    click.option("--max-budget", metavar="USD", help="Dollars for the whole run.  [default: 10]"),
    click.option("--timeout", metavar="T", help="Active time, such as 90, 30m or 2h.  [default: 2h]"),
)
setting_options: Callable[[Any], Any] = options(
    click.option("--config", type=_FILE, help="A team's file, in place of the repository's manifest."),
    click.option("--repo", default=".", metavar="PATH|URL", help="The repository.  [default: this one]"),
    click.option("--base", metavar="REF", help="The commit to start from.  [default: HEAD]"),
    click.option(
        "--model",
        multiple=True,
        metavar="PROVIDER/NAME",
        help="The team's model; `manual` to play it yourself. Several, with commas, get an attempt each.",
    ),
    account_option,
    click.option("--agent", metavar="ID", help="Run just this agent."),
    click.option("--workflow", metavar="ID", help="Run this workflow."),
    click.option("--set", "state", multiple=True, metavar="KEY=VALUE", help="Shared state. Repeatable."),
    click.option("--check", multiple=True, metavar="CMD", help="Must pass on the change. Repeatable."),
    click.option("--sandbox", metavar="KIND", help="docker, bubblewrap, or host (not isolated)."),
    click.option("--image", metavar="NAME", help="The sandbox's image, or a Dockerfile's path."),
    click.option("--network", metavar="POLICY", help="none, setup, all, or more hosts, with commas."),
    click.option("--env", multiple=True, metavar="KEY[=VALUE]", help="A sandbox variable. Repeatable."),
    click.option("--env-file", type=_FILE, help="A .env file of sandbox variables."),
    click.option("--include-dirty", is_flag=True, help="Start from your uncommitted changes too."),
    click.option("--trust", is_flag=True, help="Allow the repository's settings that reach the host."),
)
goal_options: Callable[[Any], Any] = options(
    click.option("--goal", metavar="TEXT|-", help="What to do; - reads it from stdin."),
    click.option("--goal-file", type=_FILE, help="A file with the goal."),
)
work_options: Callable[[Any], Any] = options(
    setting_options,
    click.option("--setup", multiple=True, metavar="CMD", help="Installs dependencies. Repeatable."),
    limit_options,
    click.option("--attempts", type=int, metavar="N", help="Try N times side by side, and take the best."),
    click.option("--read-only", is_flag=True, help="For questions: no setup, no checks, no changes kept."),
    click.option("--no-checks", is_flag=True, help="Skip the checks; the result says `not verified`."),
    click.option("--must-pass", multiple=True, metavar="TEST", help="Has to run and pass. Repeatable."),
    click.option("--no-auto-review", is_flag=True, help="Skip the review of the change against the goal."),
    click.option("--approve-plan", is_flag=True, help="Wait for your approval before changing anything."),
    click.option("--pr", is_flag=True, help="Push the branch and open a pull request."),
    click.option(
        "--allow-local", is_flag=True, help="Also push untracked files and others' unpushed commits."
    ),
)


def request_from(
    *,
    model: Sequence[str],
    state: Sequence[str],
    setup: Sequence[str],
    check: Sequence[str],
    env: Sequence[str],
    env_file: Path | None,
    no_auto_review: bool = False,
    **given: Any,
) -> RunRequest:
    values = {**(_env_file(env_file) if env_file else {}), **dict(map(_variable, env))}
    models = [name.strip() for each in model for name in each.split(",") if name.strip()]
    settings = {name: given.pop(name, None) for name in _SETTINGS} | {
        "model": models[0] if models else None,
        "setup": list(setup) or None,
        "checks": list(check) or None,
        "auto_review": False if no_auto_review else None,
        "state": dict(map(_state, state)) or None,
        "env": [name for name, value in values.items() if value is None] or None,
    }
    private = {name: value for name, value in values.items() if value is not None}
    return RunRequest(settings=settings, env=private, models=models if len(models) > 1 else (), **given)


def read_goal(goal: str | None, goal_file: Path | None) -> str | None:
    if goal is not None and goal_file:
        raise UsageError("--goal and --goal-file do not go together. Drop one of them.")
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


def _state(pair: str) -> tuple[str, str]:
    key, equals, value = pair.partition("=")
    if not (key.strip() and equals):
        raise UsageError(f"--set takes KEY=VALUE, and `{pair}` is not that.")
    if key.strip() == "account_id":
        raise UsageError("--set is for shared state, and chooses no account. Pass --account ID.")
    return key.strip(), value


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
    for each in bindings:
        if each.error or (each.key and not each.key.isidentifier()):
            text = each.original.string
            line = each.original.line + text.count("\n", 0, len(text) - len(text.lstrip()))
            problems.append(
                Problem("This line is not KEY=VALUE.", "Mend it, or start it with #.", str(path), line)
            )
    if problems:
        raise UsageError(*problems)
    return {each.key: each.value for each in bindings if each.key}
