"""Works out a project's environment from its files and the user's settings."""

import os
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from orchestra.core.environment import Environment
from orchestra.core.files import FileTree
from orchestra.environment.devcontainer import detect_devcontainer
from orchestra.environment.languages.language import Toolchain
from orchestra.environment.languages.registry import LANGUAGES
from orchestra.environment.project import Project

BASE_IMAGE_VARIABLE = "ORCHESTRA_BASE_IMAGE"


def recipes(files: FileTree) -> list[Environment]:
    """Return the environments that the project's own files suggest, in the order to try them. Never empty."""
    return [detect(files)]


def detect(files: FileTree) -> Environment:
    """Return the environment that the project's manifests call for. Every run asks this, so it has to be quick."""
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
        linters=tuple(linter for toolchain in toolchains for linter in toolchain.linters),
        packages=tuple(package for toolchain in toolchains for package in toolchain.packages),
        env={name: value for toolchain in toolchains for name, value in toolchain.env.items()},
        source="rules",
        stage="detected",
        reasons={
            **chosen.reasons,
            "setup": _join_reasons([*(toolchain.setup_reason for toolchain in toolchains), *passed_over]),
            "checks": _join_reasons(toolchain.checks_reason for toolchain in toolchains),
        },
    )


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
