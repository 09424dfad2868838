"""The record that describes a kind of forge, such as GitLab."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from orchestra.forges.forge import Forge, ForgeServer

if TYPE_CHECKING:
    from orchestra.forges.api import Api


@dataclass(frozen=True)
class PublicHost:
    """A well-known server, which needs no settings."""

    name: str
    api_url: str
    aliases: tuple[str, ...] = ()
    """Its other host names, such as the one for SSH over port 443."""
    token_variables: tuple[str, ...] = ()
    """Used instead of the kind's usual variables."""


@dataclass(frozen=True)
class CiServer:
    """The server and repository that a CI job's environment names. At least one of the URLs is set."""

    api_url: str | None
    web_url: str | None
    repository: str
    token_variables: tuple[str, ...]
    proxy_for: str = ""
    """A public host whose API is reached through this server."""


@dataclass(frozen=True)
class TokenCommand:
    """A forge's own command-line tool, which may have a stored token. Each command takes a host at its end."""

    print_token: tuple[str, ...]
    log_in: str


@dataclass(frozen=True, kw_only=True)
class ForgeKind:
    """Everything that Orchestra knows about one kind of forge. The first four fields are required."""

    name: str
    """The value of the `forge.kind` setting, in lower case."""
    client: Callable[[ForgeServer, str, str, "Api"], Forge]
    """Makes the client from the server, the repository's path, the token and the HTTP connection."""
    api_path: str
    """Where a self-hosted server has its API, such as `/api/v4`."""
    token_variables: tuple[str, ...]
    """The environment variables that may hold its token, in the order in which they are tried."""

    aliases: tuple[str, ...] = ()
    public_hosts: tuple[PublicHost, ...] = ()
    host_variable: str | None = None
    """The environment variable in which its own tools name a self-hosted server."""
    ci_server: Callable[[Mapping[str, str]], CiServer | None] = lambda environ: None
    """Reads the environment of one of its CI jobs."""
    has_api_subdomain: bool = False
    """Whether `https://api.HOST` is the API of `https://HOST`."""

    self_hosted_token_variables: tuple[str, ...] = ()
    """Variables for a self-hosted server's token, where its own tools keep that apart."""
    token_command: TokenCommand | None = None
    auth_headers: Callable[[str], Mapping[str, str]] = lambda token: {"Authorization": f"Bearer {token}"}
    git_user: str = "x-access-token"
    """The user name that goes with the token when Git pushes over HTTPS."""
    pull_request_scopes: tuple[str, ...] = ()
    """Token scopes, any one of which allows opening a pull request."""
    page_size_parameter: str = "per_page"
    stamp_seconds: float = 2
    """How long a thread can go on changing under the same `updated_at`."""
