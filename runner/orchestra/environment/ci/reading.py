"""Finds, for each project in a repository, the CI job or the task that tests it."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from orchestra.core.environment import Service
from orchestra.core.errors import UsageError
from orchestra.environment.ci.actions import JobCommand, actions_of
from orchestra.environment.ci.github import copilot_job, github_jobs
from orchestra.environment.ci.gitlab import gitlab_jobs
from orchestra.environment.ci.job import MAX_WORK, DeclaredJob, DeclaredStep
from orchestra.environment.ci.matrix import Preferred, distance, oddity
from orchestra.environment.ci.tasks import task_file
from orchestra.environment.compose import propose_services
from orchestra.environment.layout import Part
from orchestra.environment.project import Project, string
from orchestra.environment.versions import LanguageTool, tool_of

_CURSOR = ".cursor/environment.json"
_TEST_TASKS = ("test", "tests", "unit", "test-unit", "unittest", "pytest", "check")


@dataclass(frozen=True)
class Reading:
    """A job, and those of its commands that may be taken."""

    project: Project
    job: DeclaredJob
    actions: Sequence[JobCommand]

    def having(self, *kinds: str) -> list[JobCommand]:
        return [action for action in self.actions if action.kind in kinds]

    @property
    def is_ordinary(self) -> bool:
        """Whether it is an everyday job that starts a test runner itself, and so gives a result for each test."""
        is_direct = any(action.ecosystem for action in self.having("test"))
        return is_direct and self.job.is_routine and not oddity(self.job.description)

    @cached_property
    def services(self) -> list[Service]:
        """Those that the job declares, or else those that it starts with Compose."""
        if not self.job.services and self.having("compose"):
            with suppress(UsageError):
                return propose_services(self.project.files)
        return self.job.services


def ecosystem_of(part: Part) -> str:
    """Return the name by which the table of known commands calls a project's language."""
    name = part.language.name.lower()
    return {"bun": "node", ".net": "dotnet"}.get(name, name)


def owner_of(action: JobCommand, parts: Sequence[Part]) -> Part | None:
    """Return the project that a command works on: the innermost of its language that holds its folder."""
    folder = f"{action.command.folder}/"
    kin = [part for part in parts if action.ecosystem == ecosystem_of(part)]
    if not action.ecosystem:
        kin = [part for part in parts if action.command.folder in (part.folder, "")]
    holders = [part for part in kin if folder.startswith(part.project.prefix)]
    # As in `pytest backend/tests`, from the root.
    named = [part for part in kin if part.folder and part.folder in action.command.text]
    by_fit = sorted(holders, key=lambda part: (-len(part.folder), not part.toolchain.checks))
    return next(iter(by_fit or named or (kin if len(kin) == 1 else [])), None)


def preferred_versions(parts: Iterable[Part]) -> Preferred:
    """Return the release that the manifests choose for each tool."""
    found: dict[LanguageTool, str] = {}
    for part in parts:
        image = part.toolchain.image
        if (tool := tool_of(image)) and (image or ecosystem_of(part) == "python"):
            found.setdefault(tool, tool.release_in(image))
    return found


def ci_readings(project: Project, parts: Sequence[Part]) -> list[Reading]:
    """Return the repository's CI jobs, the most ordinary first."""
    preferred = preferred_versions(parts)

    def rank(job: DeclaredJob) -> tuple[bool, int, bool, int, int]:
        far = sum(distance(tool, job.versions.get(tool, ""), preferred) for tool in preferred)
        is_named = re.search(r"(?<![a-z])(test|unit|spec|build|linux)", job.name, re.I)
        return not job.is_routine, oddity(job.description), not is_named, far, len(job.services)

    jobs = [job for read in (github_jobs, gitlab_jobs) for job in read(project.limited(MAX_WORK), preferred)]
    return _read(project, sorted(jobs, key=rank))


def task_readings(project: Project, parts: Sequence[Part]) -> list[Reading]:
    """Return the test task of each Makefile, justfile or mise.toml beside a project."""
    jobs = []
    for folder in dict.fromkeys([*(part.folder for part in parts), ""]):
        for runner in ("make", "just", "mise run"):
            if file := task_file(project.within(folder), runner.split()[0], {}):
                for name in [name for name in _TEST_TASKS if name in file.tasks][:1]:
                    jobs.append(
                        DeclaredJob(
                            posixpath.join(folder, file.path),
                            name,
                            [DeclaredStep(f"{runner} {name}", folder)],
                        )
                    )
    return _read(project, jobs)


def agent_readings(project: Project, parts: Sequence[Part]) -> list[Reading]:
    """Return the steps that prepare GitHub Copilot's agent, and Cursor's."""
    jobs = [copilot_job(project.limited(MAX_WORK), preferred_versions(parts))]
    if _CURSOR in project.paths:
        import json5

        jobs.append(
            DeclaredJob(_CURSOR, "", [DeclaredStep(string(project.parse(_CURSOR, json5.loads), "install"))])
        )
    return _read(project, filter(None, jobs))


def _read(project: Project, jobs: Iterable[DeclaredJob]) -> list[Reading]:
    limited = project.limited(MAX_WORK)
    return [Reading(project, job, actions_of(limited, job)) for job in jobs]


def best_for_each(
    readings: Sequence[Reading], parts: Sequence[Part], *kinds: str
) -> dict[int | None, Reading]:
    """Return, by each project's place in `parts`, the first reading with a command of these kinds for it.

    Where there is no project in a known language, the key is None.
    """
    found: dict[int | None, Reading] = {}
    for reading in readings:
        for action in reading.having(*kinds):
            if owner := owner_of(action, parts):
                found.setdefault(parts.index(owner), reading)
            elif not parts:
                found.setdefault(None, reading)
    return found
