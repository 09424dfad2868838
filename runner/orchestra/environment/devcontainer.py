"""The image or Dockerfile of a development container."""

import posixpath

from orchestra.core.environment import Environment
from orchestra.environment.project import Project, string, table

_PLACES = (".devcontainer/devcontainer.json", ".devcontainer.json")


def detect_devcontainer(project: Project) -> Environment | None:
    """Return the image or Dockerfile of the project's development container, if it has one.

    Its mounts, hooks and host variables are ignored, since they would reach outside the sandbox.
    """
    paths = project.present(*_PLACES) or project.matching(r"\.devcontainer/[^/]+/devcontainer\.json")
    if not paths:
        return None
    import json5

    path = paths[0]
    settings = project.parse(path, json5.loads)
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
