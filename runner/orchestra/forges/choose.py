"""Finds the forge that hosts a Git remote, and the token for it.

A remote can only select a server that is public or that the user named, so a repository cannot have a token
sent to an address of its own.
"""

import re
import subprocess
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from orchestra.core.errors import UsageError
from orchestra.forges.forge import Forge, ForgeServer
from orchestra.forges.kind import CiServer, ForgeKind, PublicHost
from orchestra.forges.registry import KINDS, known_kind

_REMOTE = re.compile(
    r"(?:\w[\w+]*://(?:[^/]*@)?(\[[^]/]+]|[^/:]+)(?::\d*)?/|(?:[^/@]+@)?([^/:]+):(?!//))(.*)"
)
_REPOSITORY = re.compile(r"(?!.*(^|/)\.\.?(/|$))[\w.+-]+(/[\w.+-]+)+")
_API_URL = re.compile(r"https?://([\w.-]+|\[[\da-f:]+])(:\d{1,5})?(/[\w./~%-]*)?", re.I)


@dataclass(frozen=True)
class _Candidate:
    """A server that may be sent a token, and the variables that may hold that token."""

    server: ForgeServer
    token_variables: tuple[str, ...]
    repository: str = ""
    """The repository that a CI job says it is working on."""
    proxy_for: str = ""
    """A public host whose API is reached through this server."""


def forge_for(
    remote_url: str,
    environ: Mapping[str, str],
    *,
    rewritten_url: str | None = None,
    kind: str | None = None,
    api_url: str | None = None,
) -> Forge | None:
    """Return a client for the forge that hosts a remote, or None if no known forge does. Makes no request.

    `remote_url` is the remote as configured, and `rewritten_url` is what `git remote get-url` makes of it.
    `kind` and `api_url` must come from the user, never from a repository.
    """
    remotes = [_host_and_path(url) for url in (rewritten_url, remote_url) if url]
    named = list(_named_servers(environ, kind, api_url))
    for candidate in (*named, *_public_servers(named)):
        if repository := _repository_on(candidate, remotes):
            return _connect(candidate.server, repository, _token(candidate, environ))
    return None


def _host_and_path(url: str) -> tuple[str, str]:
    """Return a remote's host and path. Both are empty for a local folder."""
    match = _REMOTE.fullmatch(url.strip())
    if not match:
        return "", ""
    host = (match[1] or match[2]).strip("[]").lower()
    host = next((public.name for public, _ in _public_hosts() if host in public.aliases), host)
    return host, unquote(match[3]).strip("/").removesuffix(".git")


def _public_hosts() -> Iterator[tuple[PublicHost, ForgeServer]]:
    for kind in KINDS.values():
        for public in kind.public_hosts:
            yield public, ForgeServer(kind.name, public.api_url, f"https://{public.name}")


def _public_server(host: str) -> ForgeServer | None:
    return next((server for public, server in _public_hosts() if public.name == host), None)


def _server(kind: ForgeKind, api_url: str, web_url: str | None = None) -> ForgeServer:
    api_url = api_url.strip().rstrip("/")
    if not _API_URL.fullmatch(api_url):
        raise UsageError(f"The forge's API address must look like https://git.example.com{kind.api_path}.")
    derived = api_url.removesuffix(kind.api_path)
    if kind.has_api_subdomain and derived == api_url:
        derived = api_url.replace("://api.", "://", 1)
    return ForgeServer(kind.name, api_url, (web_url or derived).rstrip("/"))


def _server_at_host(kind: ForgeKind, host: str) -> ForgeServer:
    root = (host if "://" in host else f"https://{host}").rstrip("/")
    return _server(kind, root + kind.api_path)


def _from_settings(kind_name: str | None, api_url: str | None) -> _Candidate:
    if not api_url:
        raise UsageError(
            "The `forge` setting needs an `api_url`, so that the token goes to that server only."
        )
    by_path = (kind.name for kind in KINDS.values() if api_url.rstrip("/").endswith(kind.api_path))
    kind = known_kind(kind_name or next(by_path, "github"))
    server = _server(kind, api_url)
    is_public = server == _public_server(_host(server.web_url))
    return _Candidate(
        server, (*(() if is_public else kind.self_hosted_token_variables), *kind.token_variables)
    )


def _from_ci(kind: ForgeKind, ci: CiServer) -> _Candidate:
    if ci.api_url:
        server = _server(kind, ci.api_url, ci.web_url)
    else:
        web_url = ci.web_url or ""
        server = _public_server(_host(web_url)) or _server_at_host(kind, web_url)
    return _Candidate(server, ci.token_variables, ci.repository, ci.proxy_for)


def _named_servers(
    environ: Mapping[str, str], kind_name: str | None, api_url: str | None
) -> Iterator[_Candidate]:
    """Yield the servers that the settings, a CI job and the host variables name, in that order."""
    if kind_name or api_url:
        yield _from_settings(kind_name, api_url)
    for kind in KINDS.values():
        if ci := kind.ci_server(environ):
            yield _from_ci(kind, ci)
    for kind in KINDS.values():
        if kind.host_variable and (host := environ.get(kind.host_variable)) and not _public_server(host):
            yield _Candidate(
                _server_at_host(kind, host), kind.self_hosted_token_variables or kind.token_variables
            )


def _public_servers(named: list[_Candidate]) -> Iterator[_Candidate]:
    """Yield the public servers, without the variables that hold the token of a server that the user named."""
    for public, server in _public_hosts():
        others = [candidate for candidate in named if candidate.server.api_url != server.api_url]
        taken = {name for candidate in others for name in candidate.token_variables}
        usual = public.token_variables or KINDS[server.kind].token_variables
        yield _Candidate(server, tuple(name for name in usual if name not in taken))


def _host(url: str) -> str:
    return urlsplit(url).hostname or ""


def _repository_on(candidate: _Candidate, remotes: list[tuple[str, str]]) -> str | None:
    """Return the repository's path on this server, or None if the remote is elsewhere."""
    server = candidate.server
    hosts = {_host(server.web_url), _host(server.api_url), candidate.proxy_for} - {""}
    prefix = urlsplit(server.web_url).path.strip("/") + "/"
    paths = [path.removeprefix(prefix) for host, path in remotes if host in hosts]
    # A CI job may have cloned its repository from a mirror or a local cache.
    if any(not host or (not _public_server(host) and path == candidate.repository) for host, path in remotes):
        paths.append(candidate.repository)
    return next((path for path in paths if _REPOSITORY.fullmatch(path)), None)


def _token(candidate: _Candidate, environ: Mapping[str, str]) -> str:
    kind, variables = KINDS[candidate.server.kind], candidate.token_variables
    host = urlsplit(candidate.server.web_url).netloc
    token = next(filter(None, (environ.get(name, "").strip() for name in variables)), "")
    remedies = [f"set {' or '.join(variables)}"] if variables else []
    if command := kind.token_command:
        token = token or _stored_token(kind, [*command.print_token, host], environ)
        remedies.append(f"run `{command.log_in} {host}`")
    if not token:
        remedy = (
            ", or ".join(remedies) or "its usual variables belong to the server that you named; unset that"
        )
        raise UsageError(f"There is no token for {host}: {remedy}.")
    if not re.fullmatch(r"[!-~]+", token):
        raise UsageError(f"The token for {host} holds spaces or other stray characters. Copy it again.")
    return token


def _stored_token(kind: ForgeKind, command: list[str], environ: Mapping[str, str]) -> str:
    """Return the token that the forge's own tool has stored, or an empty string."""
    # The tool would print these variables, whichever host they were meant for.
    hidden = (*kind.token_variables, *kind.self_hosted_token_variables)
    env = {name: value for name, value in environ.items() if name not in hidden}
    try:
        return subprocess.check_output(
            command, env=env, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL, text=True, timeout=20
        ).strip()
    except (OSError, subprocess.SubprocessError):
        return ""


def _connect(server: ForgeServer, repository: str, token: str) -> Forge:
    # Imported here to keep the HTTP client out of runs that publish nothing.
    from orchestra.forges.api import Api

    kind = KINDS[server.kind]
    api = Api(server.api_url, kind.auth_headers(token), kind.page_size_parameter)
    return kind.client(server, repository, token, api)
