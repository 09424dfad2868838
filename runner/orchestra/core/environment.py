"""What a project needs in order to be built and checked."""

import re
from dataclasses import dataclass, field

# An image's name is in lower case up to its tag, so only a lower-case file name needs the leading `./`.
_DOCKERFILE = re.compile(r"\.{1,2}/.*|\.[^:]*|[^:]*(Dockerfile|Containerfile)[^:]*|[^:]*\.dockerfile")
# Docker's official images and the development containers' own: no repository can choose what is in them.
_OFFICIAL = re.compile(r"((docker\.io/)?library/|mcr\.microsoft\.com/(vscode/)?devcontainers/)?[^/]+")


@dataclass(frozen=True)
class Service:
    """A container, such as a database, that the sandbox reaches on its own loopback address."""

    name: str
    image: str
    env: dict[str, str] = field(default_factory=dict)
    command: tuple[str, ...] = ()
    port: int | None = None
    """Commands wait until this port accepts connections."""


@dataclass(frozen=True)
class Environment:
    """The image, setup commands, checks and services of a project."""

    image: str | None = None
    """An image's name, or the path of a Dockerfile in the repository. None is Orchestra's own image."""
    build_context: str | None = None
    build_args: dict[str, str] = field(default_factory=dict)
    build_target: str | None = None
    only_if_present: bool = False
    """Rather than pull `image`, use Orchestra's own."""
    trusted: bool = True
    """False where only the repository vouches for `image`: its code then never runs outside a sandbox."""
    packages: tuple[str, ...] = ()
    """System packages to add to the image."""
    programs: tuple[str, ...] = ()
    """Toolchains (`cargo`, `go`, `npm`) to add to an image that lacks them."""
    setup: tuple[str, ...] = ()
    checks: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    services: tuple[Service, ...] = ()
    dependency_files: tuple[str, ...] = ()
    """The files whose change makes the setup worth running again."""
    indexes: tuple[str, ...] = ()
    """The package indexes (`pypi`, `npm`, `cargo`, `go`) that a change may add a dependency from."""
    setup_is_detected: bool = False
    """Whether `setup` was detected. If so, a commit that declares other dependencies gets its own setup."""
    reasons: dict[str, str] = field(default_factory=dict)
    """Why `image`, `setup` and `checks` are what they are, for people."""

    @property
    def dockerfile(self) -> str | None:
        """The repository's Dockerfile that would be built, which needs the user's trust."""
        return self.image if self.image and _DOCKERFILE.fullmatch(self.image) else None

    @property
    def foreign_image(self) -> str | None:
        """An image that anyone may have published. Adding packages to it runs its code, which needs trust."""
        return self.image if self.image and not (self.dockerfile or _OFFICIAL.fullmatch(self.image)) else None
