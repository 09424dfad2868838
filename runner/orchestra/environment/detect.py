"""Works out a project's environment from its files and the user's settings."""

import os
import posixpath
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from orchestra.core.environment import Environment, Service
from orchestra.core.errors import Problem, UsageError
from orchestra.core.files import FileTree
from orchestra.environment.devcontainer import detect_devcontainer
from orchestra.environment.languages.language import Toolchain
from orchestra.environment.languages.registry import LANGUAGES
from orchestra.environment.project import Project
from orchestra.environment.services import IMAGE_NAME, connection_variables, expand_services

BASE_IMAGE_VARIABLE = "ORCHESTRA_BASE_IMAGE"
_FROM_SETTINGS = "set in the settings"
_PACKAGE_NAME = re.compile(r"[A-Za-z0-9][\w.+:=~-]{0,200}", re.A)


def detect(files: FileTree) -> Environment:
    """Return the environment that the project's own files call for."""
    project = Project(files)
    found = {language.index: toolchain for language in LANGUAGES if (toolchain := language.detect(project))}
    tested = {index: toolchain for index, toolchain in found.items() if toolchain.checks}
    # A package.json that only holds a formatter should not cost a Python project its image, or a setup.
    toolchains = list((tested or found).values())
    indexes = list(tested or found) or [
        language.index for language in LANGUAGES if project.matching(language.sources)
    ]
    chosen = _image(project, toolchains)
    passed_over = [f"{path} could not be read: {why}" for path, why in project.unreadable.items()]
    return replace(
        chosen,
        trusted=False,
        programs=tuple(toolchain.program for toolchain in toolchains if toolchain.program),
        setup=tuple(command for toolchain in toolchains for command in toolchain.setup),
        checks=tuple(command for toolchain in toolchains for command in toolchain.checks),
        dependency_files=tuple(
            sorted({path for toolchain in found.values() for path in toolchain.dependency_files})
        ),
        indexes=tuple(indexes),
        setup_is_detected=True,
        reasons={
            **chosen.reasons,
            "setup": _join_reasons([*(toolchain.setup_reason for toolchain in toolchains), *passed_over]),
            "checks": _join_reasons(toolchain.checks_reason for toolchain in toolchains),
        },
    )


def resolve(
    files: FileTree,
    *,
    image: str | None = None,
    setup: Sequence[str] | None = None,
    checks: Sequence[str] | None = None,
    packages: Sequence[str] | None = None,
    services: Sequence[Service | str] | None = None,
    env: Mapping[str, str] | None = None,
    trusted: bool = False,
) -> Environment:
    """Return the detected environment, with the user's settings in place of what was detected.

    None means unset. `trusted` says that the user vouches for the image.
    """
    found = detect(files)
    if image is not None:
        found = replace(found, image=image.strip(), only_if_present=False)
        found = replace(found, build_context=None, build_args={}, build_target=None)
    settings = {"image": image, "setup": setup, "checks": checks}
    sidecars = expand_services(services or ())
    environment = replace(
        found,
        trusted=trusted,
        setup=found.setup if setup is None else tuple(setup),
        setup_is_detected=setup is None,
        indexes=found.indexes if setup is None or setup else (),
        checks=found.checks if checks is None else tuple(checks),
        programs=() if setup is not None and checks is not None and image is not None else found.programs,
        packages=tuple(packages or ()),
        services=sidecars,
        env={**connection_variables(sidecars), **(env or {})},
        reasons=found.reasons | {key: _FROM_SETTINGS for key, value in settings.items() if value is not None},
    )
    if problems := _problems(environment, files):
        raise UsageError(*problems)
    return replace(environment, dependency_files=_dependency_files(environment, files))


def setup_after_change(
    environment: Environment, files: FileTree, changed: Collection[str]
) -> tuple[str, ...] | None:
    """Return the setup commands for a changed project, or None if no dependency file changed.

    Only the languages that the base had are considered.
    """
    project = Project(files)
    toolchains = [
        toolchain
        for language in LANGUAGES
        if language.index in environment.indexes and (toolchain := language.detect(project))
    ]
    declared = {
        *environment.dependency_files,
        *(path for toolchain in toolchains for path in toolchain.dependency_files),
    }
    if declared.isdisjoint(changed):
        return None
    # The image was made for the base, which may have had no manifest to ask for the language's tools.
    return tuple(
        f"! command -v {toolchain.program} >/dev/null || {command}"
        if toolchain.program and toolchain.program not in environment.programs
        else command
        for toolchain in toolchains
        for command in toolchain.setup
    )


def _image(project: Project, toolchains: Sequence[Toolchain]) -> Environment:
    base = os.environ.get(BASE_IMAGE_VARIABLE)
    on_base = f"built on {base} as {BASE_IMAGE_VARIABLE} says"
    if container := detect_devcontainer(project):
        if not base or container.dockerfile:
            return container
        reason = f"{container.reasons['image']}, if the engine has that image; otherwise {on_base}"
        return replace(container, only_if_present=True, reasons={"image": reason})
    wanted = next((toolchain for toolchain in toolchains if toolchain.image), None)
    if base:
        instead = f", instead of {wanted.image} ({wanted.image_reason})" if wanted else ""
        return Environment(reasons={"image": on_base + instead})
    if wanted:
        return Environment(wanted.image, reasons={"image": wanted.image_reason})
    return Environment(reasons={"image": "the project asks for no other"})


def _join_reasons(reasons: Iterable[str]) -> str:
    known = ", ".join(sorted(language.name for language in LANGUAGES))
    return (
        "; ".join(reasons) or f"no project in a known language ({known}) was found at the repository's root"
    )


def _problems(environment: Environment, files: FileTree) -> list[Problem]:
    problems = [
        Problem(f"{name!r} is not the name of a system package.", "Give one name per entry of `packages`.")
        for name in environment.packages
        if not _PACKAGE_NAME.fullmatch(name)
    ]
    source = f"({environment.reasons['image']})"
    if dockerfile := environment.dockerfile:
        if files.read(posixpath.normpath(dockerfile)) is None:
            cause = f"The Dockerfile {dockerfile!r} {source} is not in the repository."
            problems.append(Problem(cause, "Commit it, or set `image` to a path from the repository's root."))
    elif environment.image is not None and not IMAGE_NAME.fullmatch(environment.image):
        cause = f"{environment.image!r} {source} is not an image's name."
        problems.append(Problem(cause, "Set `image` to one such as `python:3.12`, or to `./Dockerfile`."))
    return problems


def _dependency_files(environment: Environment, files: FileTree) -> tuple[str, ...]:
    """Return the detected dependency files, and every file that a setup command names."""
    words = {posixpath.normpath(word) for word in re.findall(r"[\w./@+-]+", " ".join(environment.setup))}
    if "make" in words:
        words.add("Makefile")
    return tuple(sorted({*environment.dependency_files, *words.intersection(files.paths())}))
