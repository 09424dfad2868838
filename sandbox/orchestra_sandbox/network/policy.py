"""Where a sandbox may connect. Nothing here touches the network."""

import ipaddress
import socket
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Literal

_IPV6_UNICAST = ipaddress.IPv6Network("2000::/3")
_NAT64 = ipaddress.IPv6Network("64:ff9b::/96")
# Some releases of Python call parts of the first global; the second serves Azure's machines their settings.
_NOT_PUBLIC = (ipaddress.IPv4Network("192.0.0.0/24"), ipaddress.IPv4Network("168.63.129.16/32"))


@dataclass(frozen=True)
class NetworkPolicy:
    """The hosts that a sandbox may reach: none by default. An entry is `host`, `host:port` or `*.domain`."""

    all_public: bool = False
    hosts: Collection[str] = ()
    """Reachable as long as they resolve to public addresses."""
    private: Collection[str] = ()
    """Reachable wherever they resolve to: the user's mirrors and `allow_private`."""
    served: Mapping[str, Callable[[], socket.socket]] = field(default_factory=dict)
    """Names that the host answers itself, each with a function that returns a connected socket at once."""

    def allows(self, host: str, port: int) -> bool:
        return self.all_public or _listed(self.hosts, host, port) or self.allows_private(host, port)

    def allows_private(self, host: str, port: int) -> bool:
        return host in self.served or _listed(self.private, host, port)


@dataclass(frozen=True)
class Refusal:
    host: str
    port: int
    setting: Literal["network", "allow_private"]
    """The setting that would allow the connection."""

    def __str__(self) -> str:
        if self.setting == "network":
            return f"The sandbox may not reach {self.host}. To allow it, add it to the `network` setting."
        return (
            f"The sandbox may not reach {self.host}, which is a private address. "
            "To allow it, add it to `allow_private` in the user's own config.yaml."
        )


def authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def is_public(address: str) -> bool:
    """Return whether an IP address is on the internet. An IPv4 address wrapped in IPv6 counts as itself."""
    ip = ipaddress.ip_address(address)
    if isinstance(ip, ipaddress.IPv4Address):
        return ip.is_global and not ip.is_multicast and not any(ip in block for block in _NOT_PUBLIC)
    wrapped = ipaddress.IPv4Address(ip.packed[-4:]) if ip in _NAT64 else ip.ipv4_mapped or ip.sixtofour
    return is_public(str(wrapped)) if wrapped else ip in _IPV6_UNICAST and ip.is_global


def is_plainly_private(host: str) -> bool:
    """Return whether a host is private, as far as can be told without resolving its name."""
    try:
        return not is_public(host)
    except ValueError:
        return host.rpartition(".")[2] == "localhost"


def _listed(entries: Collection[str], host: str, port: int) -> bool:
    spellings = (host, f"[{host}]", authority(host, port))
    return any(
        spelling == entry or (entry.startswith("*.") and spelling.endswith(entry[1:]))
        for entry in (written.strip().lower().rstrip(".") for written in entries)
        for spelling in spellings
    )
