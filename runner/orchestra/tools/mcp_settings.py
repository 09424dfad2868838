"""Resolves an MCP server's settings against this machine's variables and folders."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from orchestra.core.errors import UsageError
from orchestra.core.secrets import secret_values
from orchestra.tools.variables import expand, passwords_in, referenced

_HEADER = re.compile(r"[\w!#$%&'*+.^`|~-]+:[ -~]*", re.ASCII)
# The SDK passes none of these on, and behind a proxy npx or uvx cannot even fetch the server without them.
_FOR_THE_NETWORK = (
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "NODE_USE_ENV_PROXY"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"),
)


@dataclass(frozen=True)
class ServerSettings:
    """An MCP server's settings, with variables filled in."""

    name: str
    command: Sequence[str]
    """The program and its arguments. Empty for a server that has a `url`."""
    folder: Path
    url: str
    tools: Sequence[str] | None
    timeout: float
    env: dict[str, str] = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    secrets: Sequence[str] = field(repr=False)

    def check(self) -> None:
        """Raise `UsageError` for any problem that shows without starting or calling the server."""
        if fault := self._program_fault() if self.command else self._address_fault():
            raise UsageError(f"The MCP server `{self.name}` cannot be used: {fault}")

    def _program_fault(self) -> str | None:
        if not self.folder.is_dir():
            return f"there is no folder {self.folder}. Correct its `cwd`."
        program = self.command[0]
        if shutil.which(self.folder / program if "/" in program else program, path=self.env.get("PATH")):
            return None
        remedy = "Put its arguments under `args`." if " " in program else "Install it, or give its full path."
        return f"there is no program `{program}`. {remedy}"

    def _address_fault(self) -> str | None:
        if not self.url.lower().startswith(("http://", "https://")):
            return "its `url` must start with https:// or http://."
        for name, value in self.headers.items():
            if not _HEADER.fullmatch(f"{name}:{value}"):
                return f"the header `{name}` holds characters that HTTP does not allow."
        return None


def server_settings(name: str, written: Mapping[str, Any], root: Path) -> ServerSettings:
    """Resolve `written`, an entry of `mcp_servers`. A relative `cwd` starts from `root`."""

    def filled(text: str) -> str:
        return expand(text, f"mcp_servers.{name}")

    command = [os.path.expanduser(filled(written["command"]))] if written["command"] else []
    command += map(filled, written["args"] if command else ())
    url = filled(written["url"] or "").strip()
    env = {key: value for key, value in os.environ.items() if command and key.upper() in _FOR_THE_NETWORK}
    env |= {key: filled(value) for key, value in written["env"].items()}
    headers = {key: filled(value).strip() for key, value in written["headers"].items()}
    named = {
        re.sub("(?i)authorization|cookie", "token", key).replace("-", "_"): headers[key] for key in headers
    }
    secrets = [
        *secret_values(env),
        # Without its scheme, as in `Bearer TOKEN`.
        *(value.rpartition(" ")[2] for value in secret_values(named)),
        *(value for header in written["headers"].values() for value in referenced(header)),
        *(password for text in (url, *command, *env.values()) for password in passwords_in(text)),
    ]
    folder = root / os.path.expanduser(filled(written["cwd"] or "."))
    return ServerSettings(
        name, command, folder, url, written["tools"], written["timeout"], env, headers, secrets
    )
