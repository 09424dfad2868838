"""Works out a project's environment from its files."""

from collections.abc import Collection
from dataclasses import replace

from orchestra.core.environment import Environment
from orchestra.core.files import FileTree
from orchestra.environment.languages.registry import LANGUAGES
from orchestra.environment.layout import Part, find_parts, worth_setting_up
from orchestra.environment.manifests import BASE_IMAGE_VARIABLE, environment_of, from_root
from orchestra.environment.project import Project

__all__ = ["BASE_IMAGE_VARIABLE", "detect", "recipes", "setup_after_change"]


def recipes(files: FileTree) -> list[Environment]:
    """Return the environments that the project's own files suggest, in the order to try them. Never empty."""
    # Imported here, because it brings in YAML and only a run that has no recipe yet needs it.
    from orchestra.environment.ci.candidates import candidates

    project = Project(files)
    parts = find_parts(project)
    return candidates(project, parts, _detected(project, parts))


def detect(files: FileTree) -> Environment:
    """Return the environment that the project's manifests call for. Every run asks this, so it has to be quick."""
    project = Project(files)
    return _detected(project, find_parts(project))


def setup_after_change(
    environment: Environment, files: FileTree, changed: Collection[str]
) -> tuple[str, ...] | None:
    """Return the setup commands for a changed project, or None if no dependency file changed.

    Only the languages that the base had are considered.
    """
    found = find_parts(Project(files))
    parts = [
        _if_installed(part, environment)
        for language in LANGUAGES
        if language.index in environment.indexes
        for part in worth_setting_up(part for part in found if part.language is language)
    ]
    toolchains = from_root(parts)
    declared = {
        *environment.dependency_files,
        *(path for toolchain in toolchains for path in toolchain.dependency_files),
    }
    if declared.isdisjoint(changed):
        return None
    return tuple(command for toolchain in toolchains for command in toolchain.setup)


def _detected(project: Project, parts: list[Part]) -> Environment:
    return replace(environment_of(project, parts), setup_is_detected=True)


def _if_installed(part: Part, environment: Environment) -> Part:
    """Skip a project's setup where the image lacks its tools: the base may have had no manifest to ask for them."""
    program = part.toolchain.program
    if not program or program in environment.programs:
        return part
    setup = tuple(f"! command -v {program} >/dev/null || {command}" for command in part.toolchain.setup)
    return replace(part, toolchain=replace(part.toolchain, setup=setup))
