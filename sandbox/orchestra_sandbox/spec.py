"""What to launch."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from orchestra_sandbox.network.policy import NetworkPolicy


@dataclass(frozen=True)
class ResourceLimits:
    """What one sandbox may use. The guest watches those that its backend cannot enforce."""

    memory_bytes: int = 8 * 2**30
    cpus: float = 4
    """Only for Docker, and lowered to the number that the daemon has."""
    processes: int = 4096
    disk_bytes: int = 32 * 2**30


@dataclass(frozen=True)
class SandboxSpec:
    image: str | None = None
    """Docker needs one that the daemon already has, with Python 3.8 or newer as `python3`."""
    limits: ResourceLimits = ResourceLimits()
    labels: Mapping[str, str] = field(default_factory=dict)
    network: NetworkPolicy = field(default_factory=NetworkPolicy)
    beside: str | None = None
    """The container of a Docker sandbox whose loopback, and with it whose proxy and policy, this one shares."""
    read_only: Mapping[str, str] = field(default_factory=dict)
    """Only for bubblewrap: the host's folders of installed programs, by the path at which commands see them."""


@dataclass(frozen=True)
class Paths:
    """Absolute folders, as commands see them. All three exist and are writable."""

    workdir: str
    """Where commands run and the clone goes."""
    home: str
    scratch: str


ISOLATED_PATHS = Paths(workdir="/workspace", home="/home/orchestra", scratch="/scratch")
USER_NAME = "orchestra"
USER_ID = 1000
PASSWD_LINE = f"{USER_NAME}:x:{USER_ID}:{USER_ID}::{ISOLATED_PATHS.home}:/bin/sh\n"
GROUP_LINE = f"{USER_NAME}:x:{USER_ID}:\n"
