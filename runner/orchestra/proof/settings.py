"""The settings that decide what counts as proof."""

from dataclasses import dataclass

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
    TEAM_SETTINGS,
)


@dataclass(frozen=True)
class ProofSettings:
    check_timeout: float = 1800
    known_failures: tuple[str, ...] = ()
    protected: tuple[str, ...] = DEFAULT_PROTECTED
