"""Remembers what was found out about a repository's recipes, until the files that they came from change."""

import hashlib
import json
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace

from orchestra.core.atomic import write_atomically
from orchestra.core.codec import from_data, to_json
from orchestra.core.environment import Environment
from orchestra.core.home import OrchestraHome
from orchestra.recipes.trial import Trial
from orchestra.repo.checkpoints import CheckpointRepo

# Raise it when the rules change enough for old findings to be worth finding again.
_FORMAT = 1
_RECIPE_FILES = re.compile(
    r"\.(?:github|gitea|forgejo)/(?:workflows|actions)/.*|\.gitlab-ci\.yml|\.cursor/environment\.json"
    r"|\.devcontainer.*|(?:.*/)?(?:tox\.(?:ini|toml)|noxfile\.py|hatch\.toml|(?:GNU)?[Mm]akefile|\.?[Jj]ustfile"
    r"|\.?mise\.toml|\.pre-commit-config\.yaml|\.tool-versions)"
)


@dataclass(frozen=True)
class KnownRecipes:
    """What is known of the recipes for one state of their inputs."""

    inputs: str = ""
    """A digest of those inputs."""
    proven: Environment | None = None
    blind: dict[str, str] = field(default_factory=dict)
    """By `digest_of` a recipe, why its tests did not notice broken code. Other failures may be an outage's."""
    agent_failed: bool = False
    """Whether the set-up agent has been paid for these inputs, and found nothing."""
    failed: tuple[Trial, ...] = ()
    """The rules' last trials, which `orchestra setup` hands to the run of its agent."""


class KeptRecipes:
    """The findings for one repository, under one set of settings. Its methods block."""

    def __init__(
        self, home: OrchestraHome, checkpoints: CheckpointRepo, detected: Environment, *settings: object
    ) -> None:
        self._path = home.recipes / f"{_digest(_FORMAT, str(checkpoints.repository.git_dir), *settings)}.json"
        self._checkpoints = checkpoints
        self._detected = detected

    def current(self) -> KnownRecipes:
        """Return the findings that still hold."""
        found = self._read()
        return found if found.inputs == self._inputs(found.proven) else KnownRecipes()

    def last_proven(self) -> Environment | None:
        """Return the last recipe that proved itself, even if its inputs have changed since."""
        return self._read().proven

    def save(self, findings: KnownRecipes) -> None:
        """Store the findings. Errors are ignored, since they can be found again."""
        stamped = replace(findings, inputs=self._inputs(findings.proven))
        with suppress(OSError):
            write_atomically(self._path, to_json(stamped).encode(), private=True)

    def _read(self) -> KnownRecipes:
        try:
            return from_data(KnownRecipes, json.loads(self._path.read_bytes()))
        except (OSError, ValueError):
            return KnownRecipes()

    def _inputs(self, proven: Environment | None) -> str:
        entries = self._checkpoints.files(self._checkpoints.base).entries
        paths: Iterable[str] = {
            *self._detected.dependency_files,
            *(proven.dependency_files if proven else ()),
            *filter(_RECIPE_FILES.fullmatch, entries),
        }
        return _digest(
            self._detected, [(path, entries[path].id) for path in sorted(paths) if path in entries]
        )


def digest_of(recipe: Environment) -> str:
    """Return a digest of what a recipe runs, apart from its linters."""
    return _digest(recipe.image, recipe.setup, recipe.test_checks, recipe.env)


def _digest(*values: object) -> str:
    return hashlib.sha256(to_json(values).encode()).hexdigest()[:32]
