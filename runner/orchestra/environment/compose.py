"""Proposes services from a Compose file."""

import posixpath
import re
import shlex
from collections.abc import Collection
from typing import Any

from orchestra.core.environment import Service
from orchestra.core.errors import Problem, UsageError
from orchestra.core.files import FileTree
from orchestra.environment.project import Project, string, table
from orchestra.environment.services import IMAGE_NAME, MAX_SERVICES, kind_of, service

_NAMES = ("compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml")
_VARIABLE = re.compile(r"\$(?:(\$)|\{\w+(?::?-((?:[^{}]|\{[^{}]*\})*)|:?[?+][^{}]*)?\}|\w+)")
_UNSUPPORTED = (
    "depends_on",
    "links",
    "entrypoint",
    "env_file",
    "extends",
    "privileged",
    "cap_add",
    "devices",
)
_NOT_CARRIED = re.compile(r"\w+_FILE|\w+_RANDOM_ROOT_PASSWORD")
# A shell, a variable, a settings file, or other servers.
_NEEDS_MORE = re.compile(
    r"^\S*sh |\$|\.(conf|cnf|sh)\b|--(replSet|keyFile|replicaof|slaveof|cluster-enabled)"
)
_MYSQL_USERS = ("MYSQL_USER", "MARIADB_USER")
_MONGO_LOGIN = ("MONGO_INITDB_ROOT_USERNAME", "MONGO_INITDB_ROOT_PASSWORD")


def propose_services(files: FileTree) -> list[Service]:
    """Return the Compose file's well-known servers, and other images that are needed and can start alone."""
    project = Project(files)
    paths = project.present(*_NAMES) or project.matching(
        r"(docker/|\.devcontainer/)?(docker-)?compose[\w.-]*\.ya?ml"
    )
    if not paths:
        return []
    declared = {
        str(name): table(container) for name, container in table(_load(project, paths[0]), "services").items()
    }
    own = [container for container in declared.values() if "build" in container]
    needed = {name for container in own for name in _words(container.get("depends_on"))} - _jobs(declared)
    built = {string(container, "image").partition(":")[0] for container in own}
    by_port: dict[object, Service] = {}
    for name, settings in declared.items():
        image = _image(string(settings, "image"))
        if "build" in settings or not IMAGE_NAME.fullmatch(image) or image.partition(":")[0] in built:
            continue
        mounts = _mounts(project, posixpath.dirname(paths[0]), settings)
        if kind_of(image):
            proposed = service(_well_known(name, image, settings, mounts))
        elif name in needed and not mounts and _can_start_alone(settings, declared):
            proposed = Service(name, image, _env(settings), _command(settings), _port(settings))
        else:
            continue
        by_port.setdefault(proposed.port or name, proposed)
    return list(by_port.values())[:MAX_SERVICES]


def _well_known(name: str, image: str, settings: dict[str, Any], mounts: list[str]) -> Service:
    """Return a well-known server without what depends on the rest of the Compose file. Its defaults suffice."""
    env = {
        key: value
        for key, value in _env(settings).items()
        if not _NOT_CARRIED.fullmatch(key) and not any(target in value for target in mounts)
    }
    # The images refuse to start with these.
    env = {key: value for key, value in env.items() if not (key in _MYSQL_USERS and value == "root")}
    if not all(key in env for key in _MONGO_LOGIN):
        env = {key: value for key, value in env.items() if key not in _MONGO_LOGIN}
    if image.startswith(("bitnami", "docker.io/bitnami")) and kind_of(image) == "redis":
        env.setdefault("ALLOW_EMPTY_PASSWORD", "yes")
    command = _command(settings)
    line = " ".join(command)
    if (
        "entrypoint" in settings
        or _lacks_a_value(settings.get("command"))
        or any(target in line for target in mounts)
        or _NEEDS_MORE.search(line)
    ):
        command, line = (), ""
    port = re.search(r"(?:^| )(?:--port[ =]|-p |port=)(\d{1,5})\b", line)
    number = port[1] if port else env.get("PGPORT") or env.get("MYSQL_TCP_PORT") or ""
    return Service(name, image, env, command, int(number) if number.isdecimal() else None)


def _can_start_alone(settings: dict[str, Any], declared: Collection[str]) -> bool:
    """Return whether an unknown image needs no more than a service can be given."""
    written = [*_written_env(settings).values(), *_words(settings.get("command"))]
    names_a_host = re.compile(rf"(?:^|[/@,= ])(?:{'|'.join(map(re.escape, declared))}):\d")
    return not (
        any(settings.get(key) for key in _UNSUPPORTED)
        or _lacks_a_value(written)
        or any(names_a_host.search(_with_defaults(text)) for text in written)
    )


def _jobs(declared: dict[str, dict[str, Any]]) -> set[str]:
    """Return the containers that are meant to end, such as migrations."""
    return {
        name
        for container in declared.values()
        for name, dependency in table(container, "depends_on").items()
        if string(dependency, "condition") == "service_completed_successfully"
    }


def _mounts(project: Project, folder: str, settings: dict[str, Any]) -> list[str]:
    """Return the paths where the container expects the host's files, other than folders for its own data."""
    targets = ["/run/secrets"] if settings.get("secrets") else []
    for entry in _entries(settings, "configs"):
        targets.append(string(entry, "target") or f"/{string(entry, 'source') or entry}")
    for entry in _entries(settings, "volumes"):
        text = entry if isinstance(entry, str) else f"{string(entry, 'source')}:{string(entry, 'target')}"
        source, target, *_ = [*_with_defaults(re.sub(r"^\$\{?PWD\}?", ".", text)).split(":"), ""]
        path = posixpath.normpath(posixpath.join(folder, source))
        committed = path == "." or any(
            file == path or (file.startswith(f"{path}/") and "/.git" not in file) for file in project.paths
        )
        is_for_settings = posixpath.splitext(target)[1] or re.search("^/etc/|conf|cert|ssl|tls", target)
        if target and source.startswith((".", "/", "~")) and (committed or is_for_settings):
            targets.append(target)
    return targets


def _entries(settings: dict[str, Any], key: str) -> list[object]:
    entries = settings.get(key)
    return entries if isinstance(entries, list) else []


def _image(written: str) -> str:
    """Return the image's name, with the default tag if its own tag lacks a variable's value."""
    name, _, tag = re.sub(r"^([^$:]+):", "\\1\n", written).partition("\n")
    return name if _lacks_a_value(tag) and "/" not in tag else _with_defaults(written)


def _command(settings: dict[str, Any]) -> tuple[str, ...]:
    written = settings.get("command")
    return tuple(
        _words(_with_defaults(written)) if isinstance(written, str) else map(_with_defaults, _words(written))
    )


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
        remedy = "Fix it, or list `services` yourself."
        raise UsageError(Problem(cause, remedy, path, mark.line + 1 if mark else None)) from error


def _with_defaults(text: str) -> str:
    """Replace each variable by its default. A repository never gets to read the host's own variables."""
    return _VARIABLE.sub(lambda match: match[1] or _with_defaults(match[2] or ""), text)


def _lacks_a_value(written: object) -> bool:
    texts = [written] if isinstance(written, str) else _words(written)
    return any(
        not match[1] and not _with_defaults(match[0]) for text in texts for match in _VARIABLE.finditer(text)
    )


def _words(value: object) -> list[str]:
    if isinstance(value, list | dict):
        return [word for word in value if isinstance(word, str)]
    try:
        return shlex.split(value) if isinstance(value, str) else []
    except ValueError:
        return []


def _written_env(settings: dict[str, Any]) -> dict[str, str]:
    written = settings.get("environment")
    pairs = table(written) or dict(assignment.partition("=")[::2] for assignment in _words(written))
    return {
        str(name): value
        for name, value in pairs.items()
        if isinstance(value, str) and value not in ("null", "~")
    }


def _env(settings: dict[str, Any]) -> dict[str, str]:
    return {
        name: _with_defaults(value) for name, value in _written_env(settings).items() if _with_defaults(value)
    }


def _port(settings: dict[str, Any]) -> int | None:
    """Return the first port inside the container."""
    entries = settings.get("ports") or settings.get("expose")
    for entry in entries if isinstance(entries, list) else ():
        text = entry if isinstance(entry, str) else string(entry, "target")
        if match := re.search(r"(?:^|:)(\d{1,5})(?:/tcp)?$", _with_defaults(text)):
            return int(match[1])
    return None
