"""Makes one environment of the projects that a repository's manifests describe."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace

from orchestra.core.environment import Environment
from orchestra.environment.devcontainer import DevContainer, detect_devcontainer
from orchestra.environment.languages.language import Toolchain
from orchestra.environment.languages.registry import LANGUAGES
from orchestra.environment.layout import Part, worth_setting_up
from orchestra.environment.project import Project
from orchestra.environment.versions import tool_of

BASE_IMAGE_VARIABLE = "ORCHESTRA_BASE_IMAGE"


def environment_of(project: Project, found: Sequence[Part]) -> Environment:
    """Return the environment that installs and tests these projects."""
    parts = worth_setting_up(found)
    toolchains = from_root(parts)
    languages = [part.language for part in parts] or [
        language for language in LANGUAGES if project.matching(language.sources)
    ]
    container = detect_devcontainer(project)
    chosen = _image(project, parts, container)
    programs = [toolchain.program for toolchain in toolchains]
    programs += [tool.program for tool in container.features] if container else []
    return replace(
        chosen,
        trusted=False,
        programs=distinct(programs),
        setup=tuple(command for toolchain in toolchains for command in toolchain.setup),
        checks=distinct(command for toolchain in toolchains for command in toolchain.checks),
        dependency_files=tuple(
            sorted({part.project.prefix + path for part in found for path in part.toolchain.dependency_files})
        ),
        indexes=distinct(language.index for language in languages),
        linters=tuple(linter for toolchain in toolchains for linter in toolchain.linters),
        packages=distinct(package for toolchain in toolchains for package in toolchain.packages),
        env={name: value for toolchain in toolchains for name, value in toolchain.env.items()},
        origins={line: origin for toolchain in toolchains for line, origin in toolchain.origins.items()},
        source="rules",
        stage="detected",
        reasons={
            **chosen.reasons,
            "setup": _join_reasons(
                [*(toolchain.setup_reason for toolchain in toolchains), *passed_over(project)]
            ),
            "checks": _join_reasons(toolchain.checks_reason for toolchain in toolchains),
        },
    )


def from_root(parts: Sequence[Part]) -> list[Toolchain]:
    """Return the toolchains of projects that are set up side by side."""
    if sum(part.language.index == "pypi" for part in parts) > 1:
        parts = [replace(part, toolchain=_sharing_python(part.toolchain)) for part in parts]
    return [part.from_root() for part in parts]


def passed_over(project: Project) -> list[str]:
    """Return a note on each file that could not be read."""
    return [f"{path} could not be read: {why}" for path, why in project.unreadable.items()]


def distinct(values: Iterable[str | None]) -> tuple[str, ...]:
    """Return the values that are not empty, each once, in order."""
    return tuple(dict.fromkeys(filter(None, values)))


def _sharing_python(toolchain: Toolchain) -> Toolchain:
    """Keep uv from removing what the other projects put in the one virtual environment."""
    setup = (
        command if "--inexact" in command else command.replace("uv sync", "uv sync --inexact")
        for command in toolchain.setup
    )
    return replace(toolchain, setup=tuple(setup))


def _image(project: Project, parts: Sequence[Part], container: DevContainer | None) -> Environment:
    base = os.environ.get(BASE_IMAGE_VARIABLE)
    on_base = f"built on {base} as {BASE_IMAGE_VARIABLE} says"
    image, reason, is_stale = None, "the project asks for no other", False
    if leader := next((part for part in parts if part.toolchain.image), parts[0] if parts else None):
        image = leader.toolchain.image
        reason = leader.from_root().image_reason if image else reason
        if container and (tool := tool_of(image)):
            if pin := tool.pinned(leader.project):
                is_stale = container.contradicts(project, tool, pin)
            elif tool.release(version := container.features.get(tool, "")):
                image, reason = tool.image_like(image, version), f"a feature in {container.path}"
    if container and (own := container.environment) and not is_stale:
        if not base or own.dockerfile:
            return own
        reason = f"{container.path}, if Docker has that image; otherwise {on_base}"
        return replace(own, only_if_present=True, reasons={"image": reason})
    if base:
        return Environment(reasons={"image": on_base + (f", instead of {image} ({reason})" if image else "")})
    return Environment(image, reasons={"image": reason})


def _join_reasons(reasons: Iterable[str]) -> str:
    known = ", ".join(sorted(language.name for language in LANGUAGES))
    return "; ".join(reasons) or f"no project in a known language ({known}) was found"
