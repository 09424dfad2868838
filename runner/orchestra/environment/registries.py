"""The package registries that the host's own package managers use. No repository's file is read here."""

import base64
import configparser
import netrc
import os
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from orchestra.environment.project import string, table


@dataclass(frozen=True)
class Registry:
    """A package registry or mirror, with the credentials that the host has for it."""

    role: str
    """`pypi`, `pypi-extra`, `npm`, an npm scope such as `@acme`, `cargo` or `go`."""
    url: str
    """Without credentials."""
    authorization: str = field(default="", repr=False)
    secret: str = field(default="", repr=False)


@dataclass(frozen=True)
class HostSettings:
    """What the host's package managers are set to use."""

    registries: list[Registry]
    certificate_files: list[str]
    variables: dict[str, str]
    """Settings that go with the registries, and hold no secret."""


def read_host_settings() -> HostSettings:
    """Read the settings of pip, uv, npm, Cargo and Go from the user's and the system's files."""
    pip, npm, cargo, go = (
        _pip_settings(),
        _npm_settings(),
        _toml(_cargo_home() / "config.toml"),
        _go_settings(),
    )
    found = [*_python(pip), *_npm(npm), *_cargo(cargo), *_go(go)]
    certificates = [pip.get("cert"), npm.get("cafile"), string(cargo, "http", "cainfo")]
    variables = {
        name: go[name] for name in ("GOPRIVATE", "GONOPROXY", "GONOSUMDB", "GOSUMDB") if go.get(name)
    }
    if hosts := " ".join(pip.get("trusted-host", "").split()):
        variables |= {"PIP_TRUSTED_HOST": hosts, "UV_INSECURE_HOST": hosts}
    return HostSettings(list(dict.fromkeys(filter(None, found))), list(filter(None, certificates)), variables)


def _registry(role: str, url: str, token: str = "", scheme: str = "Bearer ") -> Registry | None:
    """Return the registry at a web address, or None for anything else, such as a folder on the host."""
    try:
        parts = urlsplit(url.strip())
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            return None
    except ValueError:
        return None
    bare = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
    if token:
        return Registry(role, bare, scheme + token, token)
    if parts.username is not None:
        user, password = unquote(parts.username), unquote(parts.password or "")
    else:
        user, password = _netrc_login(parts.hostname)
    authorization = f"Basic {_basic(user, password)}" if user or password else ""
    return Registry(role, bare, authorization, password or user)


def _basic(user: str, password: str) -> str:
    return base64.b64encode(os.fsencode(f"{user}:{password}")).decode()


def _netrc_login(host: str) -> tuple[str, str]:
    with suppress(OSError, netrc.NetrcParseError):
        if login := netrc.netrc(os.environ.get("NETRC") or Path.home() / ".netrc").hosts.get(host):
            return login[0], login[2] or ""
    return "", ""


def _text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig", errors="replace")
    except OSError:
        return ""


def _toml(path: Path) -> dict[str, Any]:
    """Return a TOML file's content. A broken one counts as empty, since its own tool will report it."""
    try:
        return tomllib.loads(_text(path))
    except tomllib.TOMLDecodeError:
        return {}


def _assignments(path: Path) -> dict[str, str]:
    lines = (
        line.partition("=") for line in _text(path).splitlines() if not line.lstrip().startswith(("#", ";"))
    )
    return {name.strip(): value.strip().strip("\"'") for name, _, value in lines}


def _user_files(relative: str) -> list[Path]:
    """Return where a tool's settings are on macOS and on Linux. The later file wins."""
    usual = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    return [Path.home() / "Library/Application Support" / relative, usual / relative]


def _pip_settings() -> dict[str, str]:
    system = ("/etc/xdg/pip/pip.conf", "/etc/pip.conf", "/Library/Application Support/pip/pip.conf")
    files = [*map(Path, system), Path.home() / ".pip/pip.conf", *_user_files("pip/pip.conf")]
    if chosen := os.environ.get("PIP_CONFIG_FILE"):
        files = [] if chosen == os.devnull else [*files, Path(chosen)]
    parser = configparser.RawConfigParser(strict=False)
    for file in files:
        with suppress(configparser.Error):
            parser.read_string(_text(file))
    pairs = [pair for section in ("global", "install") if section in parser for pair in parser.items(section)]
    pairs += [(name[4:].lower(), value) for name, value in os.environ.items() if name.startswith("PIP_")]
    return {name.replace("_", "-"): value for name, value in pairs}


def _python(pip: dict[str, str]) -> Iterator[Registry | None]:
    uv = _toml(Path("/etc/uv/uv.toml")) | _toml(_user_files("uv/uv.toml")[-1])
    indexes = uv["index"] if isinstance(uv.get("index"), list) else []
    defaults = [os.environ.get(name) for name in ("UV_DEFAULT_INDEX", "UV_INDEX_URL")]
    defaults += [_uv_url(index) for index in indexes if table(index).get("default")] + [
        string(uv, "index-url")
    ]
    if url := pip.get("index-url") or next(filter(None, defaults), None):
        yield _registry("pypi", re.sub(r"^[\w-]+=", "", url))
    extras = [
        pip.get("extra-index-url", ""),
        *(os.environ.get(name, "") for name in ("UV_INDEX", "UV_EXTRA_INDEX_URL")),
    ]
    extras += [_uv_url(index) for index in indexes if not table(index).keys() & {"default", "explicit"}]
    for url in " ".join(extras).split():
        yield _registry("pypi-extra", re.sub(r"^[\w-]+=", "", url))


def _uv_url(index: object) -> str:
    prefix = "UV_INDEX_" + re.sub(r"\W", "_", string(index, "name")).upper()
    user, password = (
        quote(os.environ.get(f"{prefix}_{part}", ""), safe="") for part in ("USERNAME", "PASSWORD")
    )
    return string(index, "url").replace("://", f"://{user}:{password}@" if user or password else "://", 1)


def _npm_settings() -> dict[str, str]:
    variables = {
        name.lower()[11:]: value
        for name, value in os.environ.items()
        if name.lower().startswith("npm_config_")
    }
    written = _assignments(Path(variables.get("userconfig") or Path.home() / ".npmrc"))
    filled = {
        name: re.sub(r"\$\{(\w+)\??\}", lambda m: os.environ.get(m[1], ""), value)
        for name, value in written.items()
    }
    return filled | variables


def _npm(settings: dict[str, str]) -> Iterator[Registry | None]:
    for name, url in settings.items():
        if match := re.fullmatch(r"(?:(@[\w.-]+):)?registry", name):
            yield _registry(match[1] or "npm", url, *_npm_login(settings, url))


def _npm_login(settings: dict[str, str], url: str) -> tuple[str, str]:
    """Return the token and scheme of the longest prefix of the address that has any, as npm does."""
    prefix = "//" + url.partition("//")[2].rstrip("/")
    while prefix.strip("/"):
        login = {
            key.rpartition(":")[2]: value
            for key, value in settings.items()
            if key.rpartition(":")[0].rstrip("/") == prefix
        }
        if login.get("_authToken"):
            return login["_authToken"], "Bearer "
        if login.get("_auth"):
            return login["_auth"], "Basic "
        with suppress(KeyError, ValueError):
            return _basic(login["username"], base64.b64decode(login["_password"]).decode()), "Basic "
        prefix = prefix.rpartition("/")[0]
    return "", ""


def _cargo_home() -> Path:
    return Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo")


def _cargo(settings: dict[str, Any]) -> Iterator[Registry | None]:
    name = string(settings, "source", "crates-io", "replace-with")
    url = string(settings, "source", name, "registry") or string(settings, "registries", name, "index")
    if url.startswith("sparse+"):
        token = os.environ.get(f"CARGO_REGISTRIES_{name.upper().replace('-', '_')}_TOKEN")
        token = token or string(_toml(_cargo_home() / "credentials.toml"), "registries", name, "token")
        yield _registry("cargo", url.removeprefix("sparse+"), token, scheme="")


def _go_settings() -> dict[str, str]:
    files = [Path(chosen)] if (chosen := os.environ.get("GOENV")) else _user_files("go/env")
    written = {name: value for file in files for name, value in _assignments(file).items()}
    return written | {name: value for name, value in os.environ.items() if name.startswith("GO") and value}


def _go(settings: dict[str, str]) -> Iterator[Registry | None]:
    for url in re.split("[,|]", settings.get("GOPROXY", "")):
        yield _registry("go", url)
