"""Puts the user's settings in place of what was detected, and checks the result."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from orchestra.core.environment import Environment, Service
from orchestra.core.errors import Problem, UsageError
from orchestra.core.files import FileTree
from orchestra.environment.services import IMAGE_NAME, connection_variables, expand_services

FROM_SETTINGS = "set in the settings"
_PACKAGE_NAME = re.compile(r"[A-Za-z0-9][\w.+:=~-]{0,200}", re.A)


@dataclass(frozen=True, kw_only=True)
class EnvironmentSettings:
    """What the user has set of an environment. None means unset."""

    image: str | None = None
    setup: Sequence[str] | None = None
    checks: Sequence[str] | None = None
    formatters: Mapping[str, str] | None = None
    packages: Sequence[str] = ()
    services: Sequence[Service | str] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    trusted: bool = False
    """Whether the user vouches for the image."""

    def applied_to(self, found: Environment, files: FileTree) -> Environment:
        """Return a detected environment with these settings in it. Raise `UsageError` if they cannot work."""
        if self.image is not None:
            found = replace(found, image=self.image.strip(), only_if_present=False)
            found = replace(found, build_context=None, build_args={}, build_target=None)
        if self.setup is not None:
            # The user's setup stands for all that the detected one needed, and installs no linter of ours.
            found = replace(found, setup=tuple(self.setup), setup_is_detected=False, packages=(), linters=())
            found = replace(found, services=(), indexes=found.indexes if self.setup else ())
        if self.checks is not None:
            found = replace(found, checks=tuple(self.checks), linters=(), source="settings", stage="final")
        services = expand_services(self.services or found.services)
        given = {"image": self.image, "setup": self.setup, "checks": self.checks}
        lines = [*(self.setup or ()), *(self.checks or ()), *self.packages, *self.env]
        environment = replace(
            found,
            trusted=self.trusted,
            programs=found.programs if None in given.values() else (),
            packages=tuple(dict.fromkeys([*self.packages, *found.packages])),
            services=services,
            env={**connection_variables(services), **found.env, **self.env},
            formatters=dict(self.formatters or {}),
            linters=tuple(
                linter if self.formatters is None else replace(linter, formats={}) for linter in found.linters
            ),
            reasons=found.reasons | {key: FROM_SETTINGS for key, value in given.items() if value is not None},
            origins=found.origins | dict.fromkeys(lines, FROM_SETTINGS),
        )
        if problems := _problems(environment, files):
            raise UsageError(*problems)
        return replace(environment, dependency_files=_dependency_files(environment, files))


def _problems(environment: Environment, files: FileTree) -> list[Problem]:
    problems = [
        Problem(f"{name!r} is not the name of a system package.", "Give one name per entry of `packages`.")
        for name in environment.packages
        if not _PACKAGE_NAME.fullmatch(name)
    ]
    source = f"({environment.reasons.get('image', 'detected')})"
    if dockerfile := environment.dockerfile:
        if files.read(posixpath.normpath(dockerfile)) is None:
            cause = f"The Dockerfile {dockerfile!r} {source} is not in the repository."
            problems.append(Problem(cause, "Commit it, or set `image` to a path from the repository's root."))
    elif environment.image is not None and not IMAGE_NAME.fullmatch(environment.image):
        cause = f"{environment.image!r} {source} is not an image's name."
        problems.append(Problem(cause, "Set `image` to one such as `python:3.12`, or to `./Dockerfile`."))
    return problems


def _dependency_files(environment: Environment, files: FileTree) -> tuple[str, ...]:
    """Return the detected dependency files, and every file that a setup command names."""
    words = {posixpath.normpath(word) for word in re.findall(r"[\w./@+-]+", " ".join(environment.setup))}
    if "make" in words:
        words.add("Makefile")
    return tuple(sorted({*environment.dependency_files, *words.intersection(files.paths())}))
