"""Proposes services from a Compose file."""

import re
import shlex
from typing import Any

from orchestra.core.environment import Service
from orchestra.core.errors import Problem, UsageError
from orchestra.core.files import FileTree
from orchestra.environment.project import Project, string, table
from orchestra.environment.services import kind_of, service

_NAMES = ("compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml")
_VARIABLE = re.compile(r"\$(?:(\$)|\{\w+(?::?-([^{}]*)|:?[?+][^{}]*)?\}|\w+)")


def propose_services(files: FileTree) -> list[Service]:
    """The well-known servers, and the ready-made images that the project's own containers depend on."""
    project = Project(files)
    paths = project.present(*_NAMES) or project.matching(
        r"(docker/|\.devcontainer/)?(docker-)?compose[\w.-]*\.ya?ml"
    )
    if not paths:
        return []
    declared = {str(name): table(each) for name, each in table(_load(project, paths[0]), "services").items()}
    needed = {
        name for each in declared.values() if "build" in each for name in _words(each.get("depends_on"))
    }
    by_port: dict[object, Service] = {}
    for name, settings in declared.items():
        image = _filled(string(settings, "image"))
        if image and "build" not in settings and (kind_of(image) or name in needed):
            command = tuple(map(_filled, _words(settings.get("command"))))
            port = None if kind_of(image) else _port(settings)
            proposed = service(Service(name, image.rstrip(":"), _env(settings), command, port))
            by_port.setdefault(proposed.port or name, proposed)
    return list(by_port.values())


def _load(project: Project, path: str) -> object:
    import yaml

    try:
        # Every scalar stays text, as in Compose: `no` is not false, and `22:22` is not a number.
        loader = type(
            "Loader",
            (yaml.SafeLoader,),
            {"yaml_implicit_resolvers": {"<": yaml.SafeLoader.yaml_implicit_resolvers["<"]}},
        )
        return yaml.load(re.sub(r"!(reset|override)\b", "", project.text(path)), loader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        cause = f"This is not valid YAML: {getattr(error, 'problem', None) or type(error).__name__}."
        remedy = "Mend it, or list `services` yourself."
        raise UsageError(Problem(cause, remedy, path, mark.line + 1 if mark else None)) from error


def _filled(text: str) -> str:
    """A variable becomes its default. The host's own variables are never read on a repository's word."""
    return _VARIABLE.sub(lambda match: match[1] or match[2] or "", text)


def _words(value: object) -> list[str]:
    if isinstance(value, list | dict):
        return [each for each in value if isinstance(each, str)]
    try:
        return shlex.split(value) if isinstance(value, str) else []
    except ValueError:
        return []


def _env(settings: dict[str, Any]) -> dict[str, str]:
    written = settings.get("environment")
    pairs = table(written) or dict(each.partition("=")[::2] for each in _words(written))
    return {
        str(name): _filled(value)
        for name, value in pairs.items()
        if isinstance(value, str) and _filled(value)
    }


def _port(settings: dict[str, Any]) -> int | None:
    """The first port inside the container."""
    entries = settings.get("ports") or settings.get("expose")
    for entry in entries if isinstance(entries, list) else ():
        text = entry if isinstance(entry, str) else string(entry, "target")
        if match := re.search(r"(?:^|:)(\d{1,5})(?:/tcp)?$", _filled(text)):
            return int(match[1])
    return None
