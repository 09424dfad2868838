"""Makes recipes of what CI jobs, tasks and files for agents say."""

import posixpath
import re
import shlex
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from orchestra.core.environment import Environment, Linter
from orchestra.environment.ci.actions import JobCommand
from orchestra.environment.ci.needs import packages_of, services_of, variables_of
from orchestra.environment.ci.reading import Reading, ecosystem_of, owner_of
from orchestra.environment.languages.language import Toolchain
from orchestra.environment.layout import Part, in_folder
from orchestra.environment.manifests import distinct, environment_of
from orchestra.environment.project import Project
from orchestra.environment.versions import tool_of

MAX_CHECKS = 3
"""How many test commands are taken for one project. Later ones mostly repeat the first with other options."""
MAX_LINTERS = 4
_LINTER_NAME = re.compile(
    r"flake8|pylint|mypy|pyright|pycodestyle|pydocstyle|ruff (check|format)|\bty\b|black|isort|clippy|cargo fmt"
    r"|go vet|rubocop|standardrb|phpstan|psalm|phpcs|php-cs-fixer|credo|mix format|dotnet format|deno \w+|eslint"
    r"|prettier|tsc|biome|spotless|ktlint|detekt|checkstyle|lint|type-?check"
)
Chosen = Mapping[int | None, Reading]
"""A reading for each project, by its place among the parts."""


def with_needs(recipe: Environment, readings: Iterable[Reading]) -> Environment:
    """Return a recipe with the services, system packages and variables that these jobs give their tests."""
    for reading in readings:
        tests = reading.having("test", "environments")
        last = reading.actions.index(tests[0]) if tests else len(reading.actions)
        packages = packages_of(reading.actions[:last])
        env = _shared_variables(reading)
        services = services_of([*recipe.services, *reading.services])
        lines = [*env, *(service.image for service in services)]
        recipe = replace(
            recipe,
            packages=distinct([*recipe.packages, *packages]),
            services=tuple(services),
            env=env | recipe.env,
            origins=dict.fromkeys(lines, reading.job.origin) | packages | recipe.origins,
        )
    return recipe


def with_tests_of(project: Project, parts: Sequence[Part], chosen: Chosen, *, installs: bool) -> Environment:
    """Return the recipe that tests each project as its job does. The others keep what their manifests say.

    `installs` says that the jobs install all that they need, as a CI job does and a task need not.
    """
    changed = [
        _with_version(part, reading, _tested(part, parts, reading, installs)) if reading else part
        for index, part in enumerate(parts)
        for reading in [chosen.get(index)]
    ]
    recipe = environment_of(project, changed)
    if reading := chosen.get(None):
        own = _tested(None, parts, reading, installs)
        reasons = recipe.reasons | {"setup": own.setup_reason, "checks": own.checks_reason}
        recipe = replace(
            recipe, setup=own.setup, checks=own.checks, origins=dict(own.origins), reasons=reasons
        )
    return with_needs(recipe, chosen.values())


def with_setup_of(
    project: Project, parts: Sequence[Part], reading: Reading, rest: Environment
) -> Environment:
    """Return the recipe that installs as a file for agents says, and has the checks of `rest`."""
    installs = reading.having("install")
    owners = [owner_of(action, parts) for action in installs if action.ecosystem]
    covered = {command for owner in owners if owner for command in owner.from_root().setup}
    versioned = environment_of(project, [_with_version(part, reading, None) for part in parts])
    lines = {_line([action], reading): action.origin for action in installs}
    # What the file leaves out, such as another language's packages, is still needed offline.
    recipe = replace(
        versioned,
        setup=distinct([*lines, *(command for command in versioned.setup if command not in covered)]),
        checks=rest.checks,
        services=rest.services,
        packages=rest.packages,
        env=rest.env,
        origins=rest.origins | versioned.origins | lines,
        reasons=versioned.reasons | {"setup": reading.job.origin, "checks": rest.reasons["checks"]},
        source="agent files",
    )
    return with_needs(recipe, [reading])


def linters_of(readings: Iterable[Reading], known: Collection[Linter]) -> dict[str, tuple[Linter, str]]:
    """Return the jobs' lint and type-check commands, with their origins, for the tools that are not `known`."""
    seen = {_linter_key(linter.command) for linter in known}
    found: dict[str, tuple[Linter, str]] = {}
    for reading in readings:
        for action in reading.having("lint") if reading.job.is_routine else ():
            command = in_folder(action.command.folder, action.command.text)
            if (key := _linter_key(command)) not in seen and len(found) < MAX_LINTERS:
                seen.add(key)
                found[command] = Linter(command, _linter_setup(action, reading)), action.origin
    return found


def _linter_key(command: str) -> tuple[str, str]:
    moved = re.match(r"cd (\S+) && ", command)
    name = _LINTER_NAME.search(command[moved.end() if moved else 0 :])
    return moved[1] if moved else "", re.sub("type-?check", "tsc", name[0]) if name else command


def _linter_setup(action: JobCommand, reading: Reading) -> tuple[str, ...]:
    """Return the command that installs a Python linter, at the job's version. Others come with the project's setup."""
    if action.ecosystem != "python":
        return ()
    tool = next(word for word in action.command.words if word not in ("python", "-m"))
    asked = (word for install in reading.having("install") for word in install.command.words)
    return (
        shlex.join(["pip", "install", next((word for word in asked if word.startswith(f"{tool}==")), tool)]),
    )


def _tested(part: Part | None, parts: Sequence[Part], reading: Reading, installs: bool) -> Toolchain:
    """Return how a job installs and tests one project, from the repository's root."""
    own = part.from_root() if part else Toolchain((), reading.job.origin, (), "", ())
    tests = [action for action in reading.having("test") if owner_of(action, parts) is part][:MAX_CHECKS]
    earlier = [
        action
        for action in reading.actions[: reading.actions.index(tests[0])]
        if owner_of(action, parts) is part or (not action.ecosystem and not owner_of(action, parts))
    ]
    # A build belongs to the check: in the setup it would leave the tests with the base's code.
    builds = [action for action in earlier if action.kind == "build"]
    builds = builds if any(action.ecosystem for action in builds) else []
    checks = {_line([*builds, _offline(test, own)], reading): test.origin for test in tests}
    added = [action for action in earlier if action.kind == "install" and not _is_implied(action, part)]
    # `uv run` implies a sync, which adds nothing to one that came before it.
    syncs = [action for action in added if action.command.words[:2] == ("uv", "sync")]
    added = [action for action in added if action not in syncs[1:] or action.command.words[-1] != "--inexact"]
    setup = {_line([action], reading): action.origin for action in added}
    replaces = installs and any(action.ecosystem == "python" for action in added)
    return replace(
        own,
        setup=distinct([*(() if replaces else own.setup), *setup]),
        setup_reason=reading.job.origin if replaces else own.setup_reason,
        checks=tuple(checks),
        checks_reason=tests[0].origin,
        origins={**own.origins, **setup, **checks},
    )


def _offline(test: JobCommand, own: Toolchain) -> JobCommand:
    """Return a test command with the options by which the project's own check does without the network."""
    words, usual = test.command.words, " ".join(own.checks).split()
    added = [word for word in ("-B", "--offline", "--no-restore") if word in usual and word not in words]
    if not added or words[0] not in usual or "test" not in words:
        return test
    end = words.index("test") + 1
    return replace(test, command=replace(test.command, words=(*words[:end], *added, *words[end:])))


def _is_implied(action: JobCommand, part: Part | None) -> bool:
    """Return whether the project's own setup does the same, as it does for `npm ci` and `bundle install`.

    In Python the command also says which of the project's dependencies the tests need.
    """
    if not part or action.ecosystem in ("", "python") or action.command.folder != part.folder:
        return False
    return bool(part.toolchain.setup) and all(
        word[0] == "-" or word == "test" for word in action.command.words[2:] if word
    )


def _with_version(part: Part, reading: Reading, tested: Toolchain | None) -> Part:
    """Return a project with a job's commands, on the job's version of its language unless it pins another."""
    toolchain = part.toolchain
    tool = tool_of(toolchain.image) if toolchain.image or ecosystem_of(part) == "python" else None
    if tool and tool.release(version := reading.job.versions.get(tool, "")) and not tool.pinned(part.project):
        image = tool.image_like(toolchain.image, version)
        toolchain = replace(toolchain, image=image, image_reason=f"{reading.job.origin} uses {version}")
    return replace(part, toolchain=toolchain, instead=tested)


def _shared_variables(reading: Reading) -> dict[str, str]:
    """Return the variables of a job's first test command, which become those of the whole recipe."""
    first = next(iter(reading.having("test", "environments")), None)
    env, folder = (first.command.env, first.command.folder) if first else (reading.job.env, "")
    return variables_of(env, reading.services, folder)


def _line(actions: Sequence[JobCommand], reading: Reading) -> str:
    """Return one command line that runs these in turn, each in its folder and with its own variables."""
    shared, here, steps = _shared_variables(reading), "", []
    for action in actions:
        command = action.command
        if command.folder != here:
            steps.append(
                in_folder(posixpath.relpath(f"/{command.folder}", f"/{here}"), ":").removesuffix(" && :")
            )
            here = command.folder
        own = variables_of(command.env, reading.services, here).items() - shared.items()
        text = re.sub(r"^mkdir (?!-)", "mkdir -p ", command.text)
        steps.append("".join(f"{name}={shlex.quote(value)} " for name, value in sorted(own)) + text)
    return " && ".join(steps)
