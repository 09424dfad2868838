"""Which forge a remote is on, and with which token.

A remote only ever picks among servers that are public or that the user named, so a repository
cannot steer a token to an address of its own.
"""

import base64
import re
import subprocess
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from orchestra.core.errors import UsageError
from orchestra.core.text import suggest
from orchestra.forges.forge import Forge, ForgeServer

_API_PATHS = {"github": "/api/v3", "gitlab": "/api/v4", "gitea": "/api/v1"}
_TOKENS = {
    "github": ("GITHUB_TOKEN", "GH_TOKEN"),
    "gitlab": ("GITLAB_TOKEN", "GITLAB_ACCESS_TOKEN", "GL_TOKEN"),
    "gitea": ("GITEA_TOKEN", "FORGEJO_TOKEN"),
}
_ENTERPRISE_TOKENS = ("GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
_PUBLIC = {
    "github.com": ForgeServer("github", "https://api.github.com", "https://github.com"),
    "gitlab.com": ForgeServer("gitlab", "https://gitlab.com/api/v4", "https://gitlab.com"),
    "gitea.com": ForgeServer("gitea", "https://gitea.com/api/v1", "https://gitea.com"),
    "codeberg.org": ForgeServer("gitea", "https://codeberg.org/api/v1", "https://codeberg.org"),
}
_ALIASES = {"ssh.github.com": "github.com", "www.github.com": "github.com", "altssh.gitlab.com": "gitlab.com"}
_REMOTE = re.compile(
    r"(?:\w[\w+]*://(?:[^/]*@)?(\[[^]/]+]|[^/:]+)(?::\d*)?/|(?:[^/@]+@)?([^/:]+):(?!//))(.*)"
)
_REPOSITORY = re.compile(r"(?!.*(^|/)\.\.?(/|$))[\w.+-]+(/[\w.+-]+)+")


@dataclass(frozen=True)
class _Known:
    server: ForgeServer
    tokens: tuple[str, ...]
    repository: str = ""
    """The repository that a CI job says it is working on."""
    stands_for: str = ""
    """A public host whose API is reached through this server."""


def forge_for(
    remote_url: str,
    environ: Mapping[str, str],
    *,
    rewritten_url: str | None = None,
    kind: str | None = None,
    api_url: str | None = None,
) -> Forge | None:
    """None where the remote is on no forge that we know. Makes no request.

    `remote_url` is the remote as configured, and `rewritten_url` is what `git remote get-url` makes of it.
    `kind` and `api_url` must come from the user, never from a repository.
    """
    remotes = [_split(url) for url in (rewritten_url, remote_url) if url]
    named = list(_named_servers(environ, kind, api_url))
    for known in (*named, *_public_servers(named)):
        if repository := _repository_on(known, remotes):
            return _connect(known.server, repository, _token(known, environ))
    return None


def git_config(forge: Forge) -> list[tuple[str, str]]:
    """Git settings that send the token to this forge alone. Keep them out of command lines."""
    user = "oauth2" if forge.server.kind == "gitlab" else "x-access-token"
    basic = base64.b64encode(f"{user}:{forge.token}".encode()).decode()
    key = f"http.{forge.server.web_url}/.extraHeader"
    # The empty value drops the header that actions/checkout leaves behind: two are refused.
    return [(key, ""), (key, f"Authorization: Basic {basic}")]


def git_environment(forge: Forge, environ: Mapping[str, str]) -> dict[str, str]:
    """The variables to add to `environ` so that Git has `git_config`, after the user's own settings."""
    number = int(environ.get("GIT_CONFIG_COUNT") or 0)
    variables: dict[str, str] = {}
    for key, value in git_config(forge):
        variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        number += 1
    return variables | {"GIT_CONFIG_COUNT": str(number)}


def _split(url: str) -> tuple[str, str]:
    """Host and path. A folder has no host."""
    match = _REMOTE.fullmatch(url.strip())
    if not match:
        return "", ""
    host = (match[1] or match[2]).strip("[]").lower()
    return _ALIASES.get(host, host), unquote(match[3]).strip("/").removesuffix(".git")


def _server(kind: str, api_url: str, web_url: str | None = None) -> ForgeServer:
    api_url = api_url.strip().rstrip("/")
    if not re.fullmatch(r"https?://([\w.-]+|\[[\da-f:]+])(:\d{1,5})?(/[\w./~%-]*)?", api_url, re.I):
        raise UsageError(f"The forge's API address must look like https://git.example.com{_API_PATHS[kind]}.")
    derived = api_url.removesuffix(_API_PATHS[kind])
    if kind == "github" and derived == api_url:
        derived = api_url.replace("://api.", "://", 1)
    return ForgeServer(kind, api_url, (web_url or derived).rstrip("/"))


def _at_host(kind: str, host: str) -> ForgeServer:
    root = (host if "://" in host else f"https://{host}").rstrip("/")
    return _server(kind, root + _API_PATHS[kind])


def _from_settings(kind: str | None, api_url: str | None) -> _Known:
    if not api_url:
        raise UsageError(
            "The `forge` setting needs an `api_url`, so that the token goes to that server only."
        )
    by_path = (name for name, path in _API_PATHS.items() if api_url.rstrip("/").endswith(path))
    kind = (kind or next(by_path, "github")).lower().replace("forgejo", "gitea")
    if kind not in _API_PATHS:
        raise UsageError(f"There is no forge kind `{kind}`. {suggest(kind, [*_API_PATHS, 'forgejo'])}")
    server = _server(kind, api_url)
    enterprise = kind == "github" and server not in _PUBLIC.values()
    return _Known(server, (*(_ENTERPRISE_TOKENS if enterprise else ()), *_TOKENS[kind]))


def _named_servers(environ: Mapping[str, str], kind: str | None, api_url: str | None) -> Iterator[_Known]:
    if kind or api_url:
        yield _from_settings(kind, api_url)
    web, repository = environ.get("GITHUB_SERVER_URL"), environ.get("GITHUB_REPOSITORY", "")
    if api := environ.get("GITHUB_API_URL"):
        if api.rstrip("/").endswith(_API_PATHS["gitea"]):  # Gitea Actions sets GitHub's variables.
            yield _Known(_server("gitea", api, web), (*_TOKENS["gitea"], "GITHUB_TOKEN"), repository)
        else:
            proxy = not web and not api.rstrip("/").endswith(_API_PATHS["github"])
            yield _Known(_server("github", api, web), _TOKENS["github"], repository, "github.com" * proxy)
    elif web:
        yield _Known(_PUBLIC.get(_host(web)) or _at_host("github", web), _TOKENS["github"], repository)
    if api := environ.get("CI_API_V4_URL"):
        server = _server("gitlab", api, environ.get("CI_SERVER_URL"))
        yield _Known(server, _TOKENS["gitlab"], environ.get("CI_PROJECT_PATH", ""))
    for variable, its_kind, tokens in (
        ("GH_HOST", "github", _ENTERPRISE_TOKENS),
        ("GITLAB_HOST", "gitlab", _TOKENS["gitlab"]),
        ("GITEA_SERVER_URL", "gitea", _TOKENS["gitea"]),
    ):
        if environ.get(variable, "") not in ("", *_PUBLIC):
            yield _Known(_at_host(its_kind, environ[variable]), tokens)


def _public_servers(named: list[_Known]) -> Iterator[_Known]:
    """A variable that holds the token of a server that the user named is not for a public one."""
    for host, server in _PUBLIC.items():
        taken = {name for known in named if known.server.api_url != server.api_url for name in known.tokens}
        usual = ("CODEBERG_TOKEN",) if host == "codeberg.org" else _TOKENS[server.kind]
        yield _Known(server, tuple(name for name in usual if name not in taken))


def _host(url: str) -> str:
    return urlsplit(url).hostname or ""


def _repository_on(known: _Known, remotes: list[tuple[str, str]]) -> str | None:
    server = known.server
    hosts = {_host(server.web_url), _host(server.api_url), known.stands_for} - {""}
    prefix = urlsplit(server.web_url).path.strip("/") + "/"
    found = [path.removeprefix(prefix) for host, path in remotes if host in hosts]
    mirrored = any(not host or (host not in _PUBLIC and path == known.repository) for host, path in remotes)
    if mirrored:
        found.append(known.repository)
    return next((path for path in found if _REPOSITORY.fullmatch(path)), None)


def _token(known: _Known, environ: Mapping[str, str]) -> str:
    host = urlsplit(known.server.web_url).netloc
    token = next(filter(None, (environ.get(name, "").strip() for name in known.tokens)), "")
    remedies = [f"set {' or '.join(known.tokens)}"] if known.tokens else []
    if known.server.kind == "github":
        token = token or _token_from_gh(host, environ)
        remedies.append(f"run `gh auth login --hostname {host}`")
    if not token:
        remedy = (
            ", or ".join(remedies) or "its usual variables belong to the server that you named; unset that"
        )
        raise UsageError(f"There is no token for {host}: {remedy}.")
    if not re.fullmatch(r"[!-~]+", token):
        raise UsageError(f"The token for {host} holds spaces or other stray characters. Copy it again.")
    return token


def _token_from_gh(host: str, environ: Mapping[str, str]) -> str:
    # gh would hand back these variables, whichever host they were meant for.
    env = {k: v for k, v in environ.items() if k not in (*_TOKENS["github"], *_ENTERPRISE_TOKENS)}
    command = ["gh", "auth", "token", "--hostname", host]
    try:
        return subprocess.check_output(
            command, env=env, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL, text=True, timeout=20
        ).strip()
    except (OSError, subprocess.SubprocessError):
        return ""


def _connect(server: ForgeServer, repository: str, token: str) -> Forge:
    # Imported here to keep the HTTP client out of runs that publish nothing.
    from orchestra.forges.gitea import Gitea
    from orchestra.forges.github import GitHub
    from orchestra.forges.gitlab import GitLab

    if server.kind == "gitlab":
        return GitLab(server, repository, token)
    return (Gitea if server.kind == "gitea" else GitHub)(server, repository, token)
