"""What the runner's own checks showed about a change."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

Verdict = Literal["passed", "failed"]
FlagKind = Literal[
    "tests_weakened",
    "checks_weakened",
    "tests_prove_nothing",
    "unchecked",
    "flaky",
    "stray_files",
    "left_out",
    "app_broken",
    "protected_path",
    "secret",
    "redacted",
    "binary",
    "large_change",
]
EvidenceLevel = Literal["proven", "partial", "covered", "untested", "no_code", "unknown"]
TeamOutcome = Literal["done", "answered", "not_needed", "partial", "blocked"]
"""What the team says of the goal, through `finish`."""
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
    """Something about a change that a person should look at, such as a weakened test."""

    kind: FlagKind
    detail: str

    @property
    def blocks_push(self) -> bool:
        return self.kind in ("secret", "redacted", "protected_path")

    @property
    def is_weakening(self) -> bool:
        return self.kind in ("tests_weakened", "checks_weakened")

    @property
    def casts_doubt(self) -> bool:
        """Whether the flag keeps a change from being verified. The others only ask for a closer look."""
        return self.kind not in ("binary", "large_change")


@dataclass(frozen=True)
class Counts:
    """How many tests passed, failed and were skipped."""

    passed: int = 0
    failed: int = 0
    skipped: int = 0


@dataclass(frozen=True)
class Tests:
    """A number of tests, with the first few by name."""

    count: int = 0
    names: tuple[str, ...] = ()

    @classmethod
    def of(cls, names: Collection[str]) -> "Tests":
        return cls(len(names), tuple(sorted(names)[:MAX_NAMES]))

    def __bool__(self) -> bool:
        return self.count > 0


@dataclass(frozen=True)
class Crossing:
    """The result of running the new tests on the old code, or the old tests on the new code."""

    verdict: Verdict
    counts: Counts | None = None


@dataclass(frozen=True)
class OldFailure:
    """Tests that fail on both sides with the same first error, and are not held against the change."""

    error: str
    tests: Tests = Tests()
    remedy: str = ""
    """A setting that would make them run, such as `packages: [less]`."""


@dataclass(frozen=True)
class Check:
    """One check command's results on the base and on the change."""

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
    old_failures: tuple[OldFailure, ...] = ()
    """The `excused` tests, grouped by cause."""
    old_findings: int = 0
    """How many of a linter's findings the base has too. They are not held against the change."""
    new_findings: Tests = Tests()
    """A linter's findings that the base does not have."""
    no_worse: bool = False
    """The command fails, but only for what `excused` and `old_findings` hold."""


@dataclass(frozen=True)
class Gap:
    """A changed line that no test runs, or that can be broken without any test failing."""

    path: str
    line: int
    why: str


@dataclass(frozen=True)
class Evidence:
    """How much the tests show about the changed lines."""

    level: EvidenceLevel = "unknown"
    tests: tuple[str, ...] = ()
    """Tests that fail without the change and pass with it: at most `MAX_NAMES`."""
    gaps: tuple[Gap, ...] = ()
    not_tried: str = ""
    """A sentence on what was not measured, and why."""


@dataclass(frozen=True)
class Review:
    """The reviewer's opinion of whether the change meets the goal."""

    meets_goal: bool
    findings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Proof:
    """The results of all the checks on one commit."""

    commit: str
    passed: bool | None
    """None where there was nothing to run: the change is not verified. Flags have no part in it."""
    checks: tuple[Check, ...] = ()
    flags: tuple[Flag, ...] = ()
    feedback: str = ""
    """The failed checks and the flags that stop a push, worded for a model. Empty when there are none."""
    logs: dict[str, str] = field(default_factory=dict)
    """Check logs by file name."""
    created: tuple[str, ...] = ()
    """Untracked paths that running the checks created: no part of anyone's change."""
    evidence: Evidence = Evidence()


class Verifier(Protocol):
    """Runs the checks on a commit."""

    async def verify(self, commit: str, follow_ups: Sequence[str] = ()) -> Proof:
        """Check a commit against the base. `follow_ups` are later requests, which count as part of the goal."""
