"""What a project needs in order to be built and checked."""

import re
from dataclasses import dataclass, field
from typing import Literal

# An image's name is in lower case up to its tag, so only a lower-case file name needs the leading `./`.
_DOCKERFILE = re.compile(r"\.{1,2}/.*|\.[^:]*|[^:]*(Dockerfile|Containerfile)[^:]*|[^:]*\.dockerfile")
# Docker's official images, and those of a toolchain's own makers: no repository can choose what is in them.
_OFFICIAL = re.compile(
    r"((docker\.io/)?library/|mcr\.microsoft\.com/((vscode/)?devcontainers|dotnet)/)?[^/]+"
    r"|(oven/bun|denoland/deno)(:[^/]+)?"
)

PLAIN_PACKAGE = re.compile(r"[a-z0-9][a-z0-9+._-]{0,100}[a-z0-9+]")
"""A system package's name and no more. apt would read a trailing hyphen as "remove"."""
SETUP_AGENT = "auto-setup"
"""The id of the agent that works out an environment where the rules find none."""
RecipeSource = Literal["settings", "agent files", "rules", "set-up agent"]
RecipeStage = Literal["detected", "tried", "final"]
"""`detected`: nothing has been run yet. `tried`: its setup and tests run, and its checks have yet to notice a
broken source file. `final`: there is nothing more to find out."""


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
class Linter:
    """One of a project's linters, type checkers or formatters. It is used only if it works on the base."""

    command: str
    """Its check. Empty for a formatter that has none."""
    setup: tuple[str, ...] = ()
    """Commands that install it, where the project's setup does not."""
    formats: dict[str, str] = field(default_factory=dict)
    """For a glob of paths from the repository's root, the command that formats the files named after it."""


@dataclass(frozen=True)
class Environment:
    """The image, setup commands, checks and services of a project. One that the user did not set is a recipe."""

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
    origins: dict[str, str] = field(default_factory=dict)
    """For each command, package, variable's name and service's image, the file that it came from."""
    linters: tuple[Linter, ...] = ()
    """Once the recipe is tried, only those that work are left, and their commands are in `setup` and `checks`."""
    formatters: dict[str, str] = field(default_factory=dict)
    """Like `Linter.formats`. They are run on the files that the team changes."""
    source: RecipeSource = "settings"
    stage: RecipeStage = "final"
    doubt: str = ""
    """Why the recipe does not prove itself. A change is then verified only by a test that it makes pass."""

    @property
    def test_checks(self) -> tuple[str, ...]:
        """The checks other than those of `linters`."""
        linters = {linter.command for linter in self.linters}
        return tuple(command for command in self.checks if command not in linters)

    @property
    def dockerfile(self) -> str | None:
        """The repository's Dockerfile that would be built, which needs the user's trust."""
        return self.image if self.image and _DOCKERFILE.fullmatch(self.image) else None

    @property
    def foreign_image(self) -> str | None:
        """An image that anyone may have published. Adding packages to it runs its code, which needs trust."""
        return self.image if self.image and not (self.dockerfile or _OFFICIAL.fullmatch(self.image)) else None
