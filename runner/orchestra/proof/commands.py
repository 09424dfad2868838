"""Reads a check's command line, and rewrites it so that its test runners report each test."""

import posixpath
import re
import shlex
from collections.abc import Collection, Sequence
from functools import partial

from orchestra.core.text import one_line
from orchestra.proof.runners.runner import ReportRequest, TestRunner
from orchestra.proof.runners.table import RUNNERS

_SHORT_NAME = 60
_LEADING_VARIABLES = re.compile(r"""^(?:\w+=(?:'[^']*'|"[^"]*"|[^\s'"])*+ +)+""")
_LINTER = re.compile(
    r"\b(?:\w*lint\w*|ruff|flake8|black|isort|mypy|pyright|tsc|prettier|biome|clippy|\w*fmt|format|vet"
    r"|type-?check|shellcheck|rubocop|pre-commit|compileall|(?:go|cargo|run) (?:build|check)"
    r"|standardrb|phpstan|bin/(?:psalm|pint)|phpcs|php-cs-fixer|mix credo|dialyzer|spotless\w*|checkstyle\w*|detekt"
    r"|spring-javaformat|(?:deno|dotnet|swift) (?:build|check)|cmake --build(?!.*(?:test|check))"
    r"|(?:check[:-]|test:)types|types:check)\b"
)


def split_steps(command: str) -> list[str]:
    """Return the simple commands of a command line or script, with their spaces normalised."""
    return [step for part in re.split(r"&&|\|\||[;\n]", command) if (step := " ".join(part.split()))]


def folder_of(command: str) -> str:
    """Return the folder that a command first moves to, with a final slash, or "" if it stays at the root."""
    moved = re.match(r"\(?cd +(['\"]?)(.+?)\1 *&&", command)
    return f"{posixpath.normpath(moved[2])}/".removeprefix("./") if moved else ""


def runners_in(command: str) -> list[TestRunner]:
    """Return the test runners that the command starts directly, and not through a script."""
    return [found[0] for step in split_steps(command) if (found := RUNNERS.match(step))]


def names_test_runner(command: str) -> bool:
    return bool(runners_in(command))


def only_lints(command: str) -> bool:
    """Return whether every step looks like a linter, formatter, type checker or compiler."""
    lints = all(_LINTER.search(step) or step.startswith("cd ") for step in split_steps(command))
    return lints and not names_test_runner(command)


def may_run_tests(command: str) -> bool:
    return names_test_runner(command) or (not only_lints(command) and "test" in command)


def with_preparation(wanted: Collection[str], commands: Sequence[str]) -> list[str]:
    """Return the `wanted` checks in order, with each earlier check that may make something that they need."""
    last = max(index for index, command in enumerate(commands) if command in wanted)
    return [
        command
        for command in commands[: last + 1]
        if command in wanted or "build" in command or not (only_lints(command) or may_run_tests(command))
    ]


def goes_on_after_tests(command: str) -> bool:
    """Return whether a step follows the tests.

    In `pytest && mypy`, a failing test says nothing about the step that never ran, or that set the exit code.
    """
    earlier = [step for step in split_steps(command)[:-1] if not only_lints(step)]
    return any(names_test_runner(step) or re.search(r"(?<![a-z])tests?(?![a-z])", step) for step in earlier)


def independent_steps(command: str) -> list[str]:
    """Split a command such as `pytest && mypy` into steps that can each run whatever the others do.

    Any other command is one step.
    """
    steps = [step.strip() for step in command.split("&&")]
    plain = not re.search(r"[;|\n(){}`]|\b(?:cd|build|tsc|export|install)\b", command)
    whole = all(step.count('"') % 2 == step.count("'") % 2 == 0 for step in steps)
    checks = all(names_test_runner(step) or only_lints(step) for step in steps)
    return steps if plain and whole and checks else [command]


def with_reporters(command: str, request: ReportRequest) -> str:
    """Return a script that runs `command` with every runner's per-test reports switched on."""
    for runner in RUNNERS:
        for option, replacement in runner.replace_options.items():
            call = rf"\b(?:{runner.command})(?![^\s;&|)])[^;&|\n]*"
            command = re.sub(call, partial(_replace_within, option, replacement), command)
    command = re.sub(r"[^;&|\n]+", partial(_add_options, request), command)
    # Python has to find the hooks even where the command sets its own path.
    command = re.sub(r"(?<![\w\"'=])PYTHONPATH=(?=[\w.$/\"'])", "PYTHONPATH=$ORCHESTRA_HOOKS:", command)
    setup = [
        f"export ORCHESTRA_HOOKS={shlex.quote(request.folder)}",
        'export PYTHONPATH="$ORCHESTRA_HOOKS${PYTHONPATH:+:$PYTHONPATH}"',
        *dict.fromkeys(runner.setup(request) for runner in RUNNERS if runner.setup),
    ]
    return "; ".join([*filter(None, setup), command])


def _replace_within(option: str, replacement: str, call: re.Match[str]) -> str:
    return re.sub(option, replacement, call[0])


def _add_options(request: ReportRequest, step: re.Match[str]) -> str:
    text, before = step[0], step.string[: step.start()]
    is_quoted = before.count('"') % 2 or before.count("'") % 2
    if is_quoted or not (found := RUNNERS.match(text)):
        return text
    runner, end = found
    # A second call of the same runner must not overwrite the first one's report.
    report = shlex.quote(f"{request.folder}/reports/step-{step.start()}")
    conflicts = runner.no_options_with and re.search(runner.no_options_with, text)
    added = [] if conflicts or runner.options in text else [runner.options.replace("{report}", report)]
    if runner.select and request.only:
        added.append(runner.select(request.only))
    return " ".join([text[:end], *added]) + text[end:]


def short_name(command: str) -> str:
    """Return a command cut to fit a line of progress. The variables in front of it go first."""
    if len(command) > _SHORT_NAME:
        command = _LEADING_VARIABLES.sub("… ", command)
    return one_line(command, _SHORT_NAME)
