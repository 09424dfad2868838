"""What a job's commands need around them: services, system packages and variables."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from orchestra.core.environment import PLAIN_PACKAGE, Service
from orchestra.environment.ci.actions import JobCommand
from orchestra.environment.ci.job import WORKSPACE, is_known
from orchestra.environment.services import kind_of, service, short_name

_MAX_PACKAGES = 40
_MAX_VARIABLES = 30
_WELL_KNOWN = re.compile(
    r"(postgres|redis|mysql|mariadb|mongo|memcached|rabbitmq|postgis/postgis|pgvector/pgvector"
    r"|timescale/timescaledb|valkey/valkey)(:\w[\w.-]{0,100})?",
    re.A,
)
_NAME = re.compile(r"[A-Za-z_]\w{0,100}", re.A)
# These serve the CI service, hold credentials, or would undo how the sandbox is set up.
_NOT_FOR_TESTS = re.compile(
    r"CI(CD)?(_.*)?|PATH|HOME|SHELL|TERM|ENV|BASH_ENV|TMPDIR|GOPATH|GOFLAGS|GOTOOLCHAIN|VIRTUAL_ENV|MSRV.*|PYTHON|OS"
    r"|(LD|GIT|GH|GITHUB|GITLAB|ACTIONS|RUNNER|ORCHESTRA|DOCKER|PIP|UV|POETRY|PDM|NPM_CONFIG|YARN|CARGO|RUSTUP"
    r"|RUSTC|SCCACHE|COVERAGE|COVERALLS|CODECOV|SONAR|TWINE|FF|XDG|BUNDLE|CACHE|ARTIFACT|TRANSFER)_.*|(TOX|NOX|HATCH|RUSTDOC).*|RUST_(BACKTRACE|LOG)"
    r"|.*(TOKEN|COLOR|CACHE_?(DIR|KEY|PATH|FOLDER)|PROXY|REGISTRY|_HOME|CERT|CA_BUNDLE|CREDENTIAL|IMAGE).*"
    r"|(?!COMPOSER_ROOT).*_VERSIONS?|(MAVEN|GRADLE)_(CLI_)?OPTS",
    re.I,
)
_WARNINGS_FAIL = re.compile(r"-D ?warnings|-Z")


def packages_of(actions: Iterable[JobCommand]) -> dict[str, str]:
    """Return the packages that `apt-get install` is given, each with its origin."""
    found: dict[str, str] = {}
    for action in actions:
        if action.kind == "packages":
            words = action.command.words
            names = (word.partition("=")[0] for word in words[words.index("install") + 1 :])
            found |= {
                name: action.origin
                for name in names
                if PLAIN_PACKAGE.fullmatch(name) and "docker" not in name
            }
    return dict(list(found.items())[:_MAX_PACKAGES])


def services_of(declared: Sequence[Service]) -> list[Service]:
    """Return the well-known servers among a job's services, one of each kind, on their usual ports."""
    found: dict[str, Service] = {}
    for each in declared:
        image = each.image.partition("@")[0].removeprefix("docker.io/").removeprefix("library/")
        if not _WELL_KNOWN.fullmatch(image):
            continue
        env = {
            name: value for name, value in each.env.items() if _is_plain(name, value) and "HOST" not in name
        }
        if each.env.get("POSTGRES_HOST_AUTH_METHOD") == "trust":
            env["POSTGRES_HOST_AUTH_METHOD"] = "trust"
        if any("ALLOW_EMPTY" in name for name in env):
            env = {"MYSQL_ROOT_PASSWORD": ""} | env
        found.setdefault(kind_of(image), Service(short_name(image), image, env))
    return list(found.values())


def variables_of(env: Mapping[str, str], declared: Sequence[Service], folder: str = "") -> dict[str, str]:
    """Return the variables that tests may need, with the services at the addresses that they have in a sandbox."""
    root = "/".join(".." for _ in folder.split("/")) if folder else "."
    found = [
        (name, _on_loopback(name, value.replace(WORKSPACE, root), declared))
        for name, value in env.items()
        if value and _is_plain(name, value.replace(WORKSPACE, root)) and not _NOT_FOR_TESTS.fullmatch(name)
        if not (name == "RUSTFLAGS" and _WARNINGS_FAIL.search(value))
    ]
    return dict(found[:_MAX_VARIABLES])


def _is_plain(name: str, value: str) -> bool:
    return bool(_NAME.fullmatch(name)) and is_known(value) and value.isprintable() and len(value) < 1000


def _on_loopback(name: str, value: str, declared: Sequence[Service]) -> str:
    for each in declared:
        if not kind_of(each.image):
            continue
        host = re.escape(each.name)
        value = re.sub(rf"(@|//|host=){host}(?=[:/ ]|$)(?![^/]*@)", r"\g<1>127.0.0.1", value)
        if re.search("HOST|SERVER|ADDR", name, re.I):
            value = re.sub(rf"^{host}(?=:\d+$|$)", "127.0.0.1", value)
        if each.port and (usual := service(replace(each, port=None)).port):
            start = (
                r"(localhost:|127\.0\.0\.1:|^)" if "PORT" in name.upper() else r"(localhost:|127\.0\.0\.1:)"
            )
            value = re.sub(rf"{start}{each.port}\b", rf"\g<1>{usual}", value)
    return value
