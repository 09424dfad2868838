"""What a project needs in order to be built and checked."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Service:
    """A sidecar on the sandbox's own loopback."""

    name: str
    image: str
    env: dict[str, str] = field(default_factory=dict)
    command: tuple[str, ...] = ()
    port: int | None = None
    """Commands wait until this port accepts connections."""


@dataclass(frozen=True)
class Environment:
    image: str | None = None
    """An image's name, or the path of a Dockerfile in the repository. None is Orchestra's own image."""
    build_context: str | None = None
    build_args: dict[str, str] = field(default_factory=dict)
    packages: tuple[str, ...] = ()
    """System packages to add to the image."""
    setup: tuple[str, ...] = ()
    checks: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    services: tuple[Service, ...] = ()
    dependency_files: tuple[str, ...] = ()
    """The files whose change makes the setup worth running again."""
    reasons: dict[str, str] = field(default_factory=dict)
    """Why `image`, `setup` and `checks` are what they are, for people."""
