"""Connections from the host, directly or through the host's own proxy."""

import asyncio
import base64
import ipaddress
import socket
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from orchestra_sandbox.network.policy import authority

# For each address but the last, so that a dead IPv6 route does not use up all the time.
ATTEMPT_SECONDS = 4

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


@dataclass(frozen=True)
class Upstream:
    """The proxy that the host's HTTP_PROXY or HTTPS_PROXY names."""

    host: str
    port: int
    tls: bool
    headers: list[tuple[str, str]] = field(repr=False)

    async def connect(self) -> Streams:
        return await asyncio.open_connection(self.host, self.port, ssl=self.tls or None)

    async def tunnel(self, host: str, port: int) -> Streams:
        reader, writer = await self.connect()
        try:
            target = authority(host, port)
            lines = [f"CONNECT {target} HTTP/1.1", f"Host: {target}", *map(": ".join, self.headers), "", ""]
            writer.write("\r\n".join(lines).encode())
            head = b""
            with suppress(asyncio.IncompleteReadError, asyncio.LimitOverrunError):
                head = await reader.readuntil(b"\r\n\r\n")
            if (status := head[9:12]) != b"200":
                raise OSError(
                    f"the host's proxy answered {status.decode() if status.isdigit() else 'nothing'}"
                )
        except BaseException:
            writer.close()
            raise
        return reader, writer


def find_upstream(scheme: str, host: str, port: int) -> Upstream | None:
    """Return the host's proxy for this address, if it has one. It may block.

    Errors never quote the proxy's address, which can hold a password.
    """
    from urllib.request import getproxies, proxy_bypass

    proxies = getproxies()
    url = proxies.get(scheme) or proxies.get("all")
    if not url or proxy_bypass(authority(host, port)) or _in_listed_range(host, proxies.get("no", "")):
        return None
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        proxy_port = parts.port or (443 if parts.scheme == "https" else 80)
    except ValueError:
        raise OSError(f"the host's {scheme.upper()}_PROXY is not a valid address") from None
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise OSError(f"the host's {scheme.upper()}_PROXY must be an http:// or https:// address")
    headers = []
    if parts.username is not None:
        login = unquote(f"{parts.username}:{parts.password or ''}").encode()
        headers.append(("Proxy-Authorization", f"Basic {base64.b64encode(login).decode()}"))
    return Upstream(parts.hostname, proxy_port, parts.scheme == "https", headers)


async def resolve(host: str) -> list[str]:
    """Return a name's addresses, or none if it is unknown."""
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (socket.gaierror, UnicodeError):
        return []
    return list(dict.fromkeys(str(entry[4][0]) for entry in found))


async def connect(addresses: list[str], port: int) -> Streams:
    """Connect to the first address that answers.

    A name could resolve differently than when it was checked.
    """
    if not addresses:
        raise OSError("the name does not resolve")
    for address in addresses[:-1]:
        with suppress(OSError):
            return await asyncio.wait_for(asyncio.open_connection(address, port), ATTEMPT_SECONDS)
    return await asyncio.open_connection(addresses[-1], port)


def _in_listed_range(host: str, no_proxy: str) -> bool:
    """Return whether NO_PROXY covers the host by a range such as 10.0.0.0/8, which urllib does not read."""
    for entry in no_proxy.split(","):
        with suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip(), strict=False):
                return True
    return False
