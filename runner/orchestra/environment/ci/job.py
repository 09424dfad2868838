"""A CI job, in terms that are the same for every CI service."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from orchestra.core.environment import Service
from orchestra.environment.versions import LanguageTool

UNKNOWN = "\ue000"
"""Stands in text for a value that only the CI service knows."""
SECRET = "\ue001"
"""Stands in text for a secret or token."""
WORKSPACE = "\ue002"
"""Stands in text for the repository's root."""
MAX_TEXT = 20_000
"""The longest script or value that is read, in characters."""
MAX_STEPS = 100
MAX_JOBS = 200
MAX_WORK = 2 * 2**20
"""The limit on reading one kind of file, with all that those call. See `Project.limited`."""


def is_known(text: str) -> bool:
    return UNKNOWN not in text and SECRET not in text


@dataclass(frozen=True)
class DeclaredStep:
    """A shell script."""

    script: str
    folder: str = ""
    env: Mapping[str, str] = field(default_factory=dict)


@dataclass
class DeclaredJob:
    """One job, with one entry of its matrix filled in."""

    path: str
    name: str
    steps: list[DeclaredStep] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    services: list[Service] = field(default_factory=list)
    """Their names are the host names that the job uses, and their ports those that it connects to."""
    versions: dict[LanguageTool, str] = field(default_factory=dict)
    label: str = ""
    """Other words that describe it, such as its title and its matrix entry."""
    is_routine: bool = True
    """Whether it runs for every change, and has to pass."""

    @property
    def description(self) -> str:
        return " ".join([self.path.rpartition("/")[2], self.name, self.label, *self.versions.values()])

    @property
    def origin(self) -> str:
        return f"{self.path}, {self.name}" if self.name else self.path
