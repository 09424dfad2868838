"""Sidecar services: working defaults for the common ones, and starting them."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import pairwise
from typing import Protocol
from urllib.parse import quote

from orchestra.core.environment import Service
from orchestra.core.errors import Problem, RunFailed, UsageError
from orchestra.core.text import inert
from orchestra_sandbox.errors import ImageMissing, SandboxError

IMAGE_NAME = re.compile(r"[A-Za-z0-9][\w./:@-]{0,400}", re.A)
MAX_SERVICES = 12
_KINDS = {
    **dict.fromkeys(("postgres", "postgis", "pgvector", "timescaledb"), "postgres"),
    **dict.fromkeys(("redis", "valkey", "redis-stack-server"), "redis"),
    **dict.fromkeys(("mysql", "mariadb"), "mysql"),
    **{name: name for name in ("mongo", "memcached", "rabbitmq")},
}
_PORTS = {
    "postgres": 5432,
    "redis": 6379,
    "mysql": 3306,
    "mongo": 27017,
    "memcached": 11211,
    "rabbitmq": 5672,
}
_SETTINGS = {
    "postgres": {"POSTGRES_PASSWORD": "postgres"},
    "mysql": {"MYSQL_ROOT_PASSWORD": "mysql", "MYSQL_DATABASE": "app"},
}
_ALIASES = {"postgresql": "postgres", "mongodb": "mongo", "valkey": "valkey/valkey"}


class RunningServices(Protocol):
    """Sidecar containers that have been started."""

    def close(self) -> None:
        """Blocks until they are gone."""


class _NoServices:
    def close(self) -> None:
        """There is nothing to stop."""


def short_name(image: str) -> str:
    return re.split("[:@]", image.rpartition("/")[2])[0]


def kind_of(image: str) -> str:
    """Return the well-known server that an image's name suggests, or nothing for any other."""
    return _KINDS.get(short_name(image), "")


def service(spec: Service | str) -> Service:
    """Expand a short form such as `postgres:16`, and fill in what a well-known server needs."""
    if isinstance(spec, str):
        name, colon, tag = spec.strip().partition(":")
        image = _ALIASES.get(name.lower(), name.lower()) + colon + tag
        spec = Service(short_name(image), image)
    kind = kind_of(spec.image)
    return replace(spec, env=_SETTINGS.get(kind, {}) | spec.env, port=spec.port or _PORTS.get(kind))


def expand_services(specs: Iterable[Service | str]) -> tuple[Service, ...]:
    """Return the services with their defaults filled in. Raise `UsageError` if they cannot run together."""
    services = tuple(map(service, specs))
    if len(services) > MAX_SERVICES:
        raise UsageError(f"There are {len(services)} services, and the limit is {MAX_SERVICES}.")
    problems = []
    for index, wanted in enumerate(services):
        if not IMAGE_NAME.fullmatch(wanted.image):
            problems.append(
                Problem(f"The service {wanted.image!r} is not an image's name.", "Try `postgres:16`.")
            )
        if earlier := next(
            (other for other in services[:index] if wanted.port and other.port == wanted.port), None
        ):
            cause = f"The services {earlier.name} and {wanted.name} would both listen on port {wanted.port}."
            problems.append(Problem(cause, "Move one with its `command`, and set its `port`."))
    if problems:
        raise UsageError(*problems)
    return services


def connection_variables(services: Sequence[Service]) -> dict[str, str]:
    """Return the variables by which the project's code finds the services. The first to set one wins."""
    return {name: value for server in reversed(services) for name, value in _variables(server).items()}


def _variables(server: Service) -> dict[str, str]:
    env, address = server.env, f"127.0.0.1:{server.port}"

    def url(scheme: str, user: str, password: str, path: str = "") -> str:
        login = f"{quote(user, safe='')}:{quote(password, safe='')}@" if password else ""
        return f"{scheme}://{login}{address}/{quote(path, safe='')}"

    match kind_of(server.image):
        case "postgres":
            user, password = env.get("POSTGRES_USER", "postgres"), env["POSTGRES_PASSWORD"]
            database = env.get("POSTGRES_DB", user)
            return {
                "DATABASE_URL": url("postgresql", user, password, database),
                "PGHOST": "127.0.0.1",
                "PGPORT": str(server.port),
                "PGDATABASE": database,
                "PGUSER": user,
                "PGPASSWORD": password,
            }
        case "mysql":
            # MariaDB's image prefers its own names.
            password, database = (
                env.get(f"MARIADB_{part}") or env[f"MYSQL_{part}"] for part in ("ROOT_PASSWORD", "DATABASE")
            )
            return {"DATABASE_URL": url("mysql", "root", password, database)}
        case "redis":
            password = dict(pairwise(server.command)).get("--requirepass", "")
            return {"REDIS_URL": url("redis", "", password, "0")}
        case "mongo":
            user, password = (env.get(f"MONGO_INITDB_ROOT_{part}", "") for part in ("USERNAME", "PASSWORD"))
            return {"MONGODB_URI": url("mongodb", user, password)}
        case "rabbitmq":
            user, password = (env.get(f"RABBITMQ_DEFAULT_{part}", "guest") for part in ("USER", "PASS"))
            return {"AMQP_URL": url("amqp", user, password)}
    return {}


def require_backend(services: Sequence[Service], backend: str) -> None:
    """Raise `UsageError` if there are services and the sandbox cannot run containers."""
    if services and backend != "docker":
        names = ", ".join(server.name for server in services)
        raise UsageError(
            Problem(
                f"Services ({names}) run as containers, and this sandbox is {backend}.",
                "Use `--sandbox docker`, or remove `services`.",
            )
        )


def start_services(
    services: Sequence[Service], container_id: str | None, progress: Callable[[str], None]
) -> RunningServices:
    """Start fresh sidecars beside a sandbox's container. Blocks until their ports answer."""
    if not container_id:
        require_backend(services, "not one")
    if not services or not container_id:
        return _NoServices()
    from orchestra_sandbox.sidecars import Sidecar, Sidecars

    wanted = [
        Sidecar(server.name, server.image, server.env, server.command, server.port) for server in services
    ]
    try:
        with ExitStack() as undo:
            sidecars = Sidecars(container_id)
            undo.callback(sidecars.close)
            sidecars.start(wanted, progress)
            undo.pop_all()
    except ImageMissing as error:
        raise RunFailed(f"{error} In `services`, name an image that Docker has or can pull.") from error
    except SandboxError as error:
        raise RunFailed(inert(str(error))) from error
    return sidecars
