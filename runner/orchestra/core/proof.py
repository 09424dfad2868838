"""What the runner's own checks showed about a change."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Literal, Protocol

Verdict = Literal["passed", "failed"]
FlagKind = Literal[
    "tests_weakened", "tests_prove_nothing", "flaky", "protected_path", "secret", "binary", "large_change"
]
MAX_NAMES = 20
TEAM_SETTINGS = "AGENTS.md#orchestra"
"""Stands for the team that AGENTS.md defines. The file's prose is no part of it."""
DEFAULT_PROTECTED = (
    ".github/workflows/",
    ".github/actions/",
    ".gitea/workflows/",
    ".forgejo/workflows/",
    ".gitlab-ci.yml",
    ".gitlab/ci/",
    ".circleci/",
    ".buildkite/",
    ".travis.yml",
    "azure-pipelines.yml",
    "bitbucket-pipelines.yml",
    "Jenkinsfile",
    "/.orchestra/",
    ".projects/*/agents/",
    ".projects/*/workflows/",
    "/orchestration-manifest.*",
    "/.mcp.json",
    TEAM_SETTINGS,
)


@dataclass(frozen=True)
class Flag:
    kind: FlagKind
    detail: str

    @property
    def blocks_push(self) -> bool:
        return self.kind in ("secret", "protected_path")


@dataclass(frozen=True)
class Counts:
    passed: int = 0
    failed: int = 0
    skipped: int = 0


@dataclass(frozen=True)
class Tests:
    """How many tests there are of some kind, and the first few by name."""

    count: int = 0
    names: tuple[str, ...] = ()

    @classmethod
    def of(cls, names: Collection[str]) -> "Tests":
        return cls(len(names), tuple(sorted(names)[:MAX_NAMES]))

    def __bool__(self) -> bool:
        return self.count > 0


@dataclass(frozen=True)
class Crossing:
    """One side's tests, run on the other side's code."""

    verdict: Verdict
    counts: Counts | None = None


@dataclass(frozen=True)
class Check:
    command: str
    base: Verdict | None = None
    head: Verdict | None = None
    """Stays `failed` where every failure is excused; `excused` then names them."""
    base_counts: Counts | None = None
    head_counts: Counts | None = None
    """None for a command with no per-test results."""
    fixed: Tests = Tests()
    """They fail on the old code and pass on the new."""
    broken: Tests = Tests()
    """They fail now, and did not on the base."""
    still_failing: Tests = Tests()
    """They fail on both sides, with no excuse."""
    excused: Tests = Tests()
    """They fail on both sides, and are not held against the change."""
    corrected: Tests = Tests()
    """They passed on the base, and now expect something else: a reviewer should read them."""
    new_tests_on_base: Crossing | None = None
    old_tests_on_head: Crossing | None = None


@dataclass(frozen=True)
class Proof:
    commit: str
    passed: bool | None
    """None where there was nothing to run: the change is not verified. Flags have no part in it."""
    checks: tuple[Check, ...] = ()
    flags: tuple[Flag, ...] = ()
    feedback: str = ""
    """What the team must repair, worded for a model. Empty when there is nothing to repair."""
    logs: dict[str, str] = field(default_factory=dict)
    """Check logs by file name."""
    created: tuple[str, ...] = ()
    """Untracked paths that running the checks created: no part of anyone's change."""


class Verifier(Protocol):
    async def verify(self, commit: str) -> Proof: ...
