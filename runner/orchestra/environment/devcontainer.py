"""The image or Dockerfile of a development container, and the toolchains that its features add."""

import posixpath
import re
from dataclasses import dataclass
from typing import Any

from orchestra.core.environment import Environment
from orchestra.environment.project import Project, string, table
from orchestra.environment.versions import LanguageTool, tool_named

_PLACES = (".devcontainer/devcontainer.json", ".devcontainer.json")
_FEATURE = re.compile(r"(?:ghcr\.io/devcontainers/features/)?([a-z]+)(?:[:@].*)?")
_BARE_SYSTEM = re.compile(r"(mcr\.microsoft\.com/(vscode/)?devcontainers/base|debian|ubuntu)(:.*)?")


@dataclass(frozen=True)
class DevContainer:
    """What a project's devcontainer.json asks for."""

    path: str
    environment: Environment | None
    """Its image or Dockerfile. None if it has neither, or an image that holds no toolchain without its features."""
    features: dict[LanguageTool, str]
    """The version of each language that a feature installs."""

    def contradicts(self, project: Project, tool: LanguageTool, release: str) -> bool:
        """Return whether the image is for some version of a tool other than this one."""
        if not self.environment:
            return False
        described = self.environment.image or ""
        if dockerfile := self.environment.dockerfile:
            lines = re.findall(r"(?im)^(?:FROM|ARG) .*", project.text(posixpath.normpath(dockerfile)))
            described = " ".join([*lines, *self.environment.build_args.values()])
        has_tool = re.search(rf"\b({'|'.join(tool.names)}):", described) or tool in self.features
        return bool(has_tool) and not re.search(rf"(?<![\d.]){re.escape(release)}(?!\d)", described)


def detect_devcontainer(project: Project) -> DevContainer | None:
    """Return the project's development container, if it has one.

    Its mounts, hooks and host variables are ignored, since they would reach outside the sandbox.
    """
    paths = project.present(*_PLACES) or project.matching(r"\.devcontainer/[^/]+/devcontainer\.json")
    if not paths:
        return None
    import json5

    path = paths[0]
    settings = project.parse(path, json5.loads)
    features = {
        tool: options if isinstance(options, str) else string(options, "version")
        for name, options in table(settings, "features").items()
        if (match := _FEATURE.fullmatch(name)) and (tool := tool_named(match[1]))
        if options != "none" and string(options, "version") != "none"
    }
    is_bare = features and _BARE_SYSTEM.fullmatch(string(settings, "image"))
    return DevContainer(path, None if is_bare else _image(path, settings), features)


def _image(path: str, settings: dict[str, Any]) -> Environment | None:
    build = table(settings, "build")
    dockerfile = string(build, "dockerfile") or string(settings, "dockerFile")
    if not dockerfile:
        image = string(settings, "image")
        return Environment(image, reasons={"image": path}) if image and "${" not in image else None

    def from_root(relative: str) -> str:
        return posixpath.normpath(posixpath.join(posixpath.dirname(path), relative))

    arguments = {name: str(value) for name, value in table(build, "args").items()}
    return Environment(
        image=f"./{from_root(dockerfile)}",
        build_context=from_root(string(build, "context") or string(settings, "context") or "."),
        build_args={name: value for name, value in arguments.items() if "${" not in value},
        build_target=string(build, "target") or None,
        reasons={"image": path},
    )
