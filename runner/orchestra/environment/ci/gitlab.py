"""Reads the jobs of a GitLab CI pipeline."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import islice
from typing import Any

from orchestra.core.environment import Service
from orchestra.environment.ci.job import (
    MAX_JOBS,
    MAX_TEXT,
    SECRET,
    UNKNOWN,
    WORKSPACE,
    DeclaredJob,
    DeclaredStep,
)
from orchestra.environment.ci.matrix import OTHER_SYSTEM, Preferred, best_entry, describe, entries, work_of
from orchestra.environment.ci.shell import expand
from orchestra.environment.ci.yaml_file import Reference, read_yaml, text_of
from orchestra.environment.project import Project, items, string, table
from orchestra.environment.versions import version_in

MAX_INCLUDES = 20
_MAX_PARENTS = 30
_MAX_LINES = 500
_MAX_VARIABLES = 100
_DEFAULTS = ("image", "services", "before_script")
_PREDEFINED = {
    "CI_PROJECT_DIR": WORKSPACE,
    "CI_JOB_TOKEN": SECRET,
    "CI_DEPENDENCY_PROXY_GROUP_IMAGE_PREFIX": "docker.io",
    "CI_DEPENDENCY_PROXY_DIRECT_GROUP_IMAGE_PREFIX": "docker.io",
}
_FOR_SERVICES = ("POSTGRES_", "MYSQL_", "MARIADB_", "MONGO_INITDB_", "RABBITMQ_DEFAULT_")


def gitlab_jobs(project: Project, preferred: Preferred) -> list[DeclaredJob]:
    """Return the jobs that can run on Linux, apart from those that deploy."""
    pipeline: dict[str, Any] = {}
    homes: dict[str, str] = {}
    for path, settings in _files(project, ".gitlab-ci.yml", set()):
        pipeline = _merged(pipeline, settings)
        homes |= dict.fromkeys(settings, path)
    defaults = {key: table(pipeline, "default").get(key, pipeline.get(key)) for key in _DEFAULTS}
    jobs = []
    for name in islice((name for name in pipeline if not name.startswith(".")), MAX_JOBS):
        settings = _extended(pipeline, name, [])
        if table(settings, "inherit").get("default") is not False:
            settings = defaults | settings
        matrices = items(table(settings, "parallel").get("matrix"))[:10]
        work = len(str([settings, pipeline.get("variables")])) + sum(
            work_of(table(each)) for each in matrices
        )
        if not project.spend(work):
            break
        if job := _job(DeclaredJob(homes[name], name), pipeline, settings, preferred):
            jobs.append(job)
    return jobs


def _files(project: Project, path: str, seen: set[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield a file after those that it includes from the repository."""
    if path in seen or len(seen) > MAX_INCLUDES:
        return
    seen.add(path)
    settings = read_yaml(project, path)
    for entry in items(settings.get("include"))[:MAX_INCLUDES]:
        pattern = (text_of(entry) or string(entry, "local"))[:200].removeprefix("./").lstrip("/")
        for included in project.matching(r".*\.ya?ml") if "*" in pattern else project.present(pattern):
            if fnmatchcase(included, pattern):
                yield from _files(project, included, seen)
    yield path, settings


def _merged(base: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    both = (key for key in over if isinstance(over[key], dict) and isinstance(base.get(key), dict))
    return base | over | {key: _merged(base[key], over[key]) for key in both}


def _extended(pipeline: dict[str, Any], name: str, visited: list[str]) -> dict[str, Any]:
    visited.append(name)
    own, inherited = table(pipeline, name), dict[str, Any]()
    for parent in items(own.get("extends"))[:_MAX_PARENTS]:
        if len(visited) < _MAX_PARENTS:
            inherited = _merged(inherited, _extended(pipeline, text_of(parent), visited))
    return _merged(inherited, own)


def _lines(pipeline: dict[str, Any], script: Any) -> Iterator[str]:
    """Yield a script's lines, with nested lists and references spelt out."""
    pending, extended = [script], dict[str, Any]()
    for _ in range(_MAX_LINES):
        if not pending:
            return
        value = pending.pop()
        if isinstance(value, Reference):
            keys = [text_of(key) for key in value[:10]] or [""]
            if keys[0] not in extended:
                extended[keys[0]] = _extended(pipeline, keys[0], [])
            pending.append(table(extended[keys[0]], *keys[1:-1]).get(keys[-1]))
        elif isinstance(value, list):
            pending += reversed(value[:_MAX_LINES])
        elif isinstance(value, str):
            yield value if len(value) <= MAX_TEXT else UNKNOWN


def _job(
    job: DeclaredJob, pipeline: dict[str, Any], settings: dict[str, Any], preferred: Preferred
) -> DeclaredJob | None:
    deploys = settings.keys() & {"environment", "release", "trigger", "secrets", "id_tokens", "pages"}
    tags = " ".join(map(text_of, items(settings.get("tags"))))
    matrices = items(table(settings, "parallel").get("matrix"))[:10] or [{}]
    entry = best_entry((entry for matrix in matrices for entry in entries(table(matrix))), preferred)
    if "script" not in settings or deploys or entry is None or OTHER_SYSTEM.search(f"{tags} {job.name}"):
        return None
    declared = table(pipeline, "variables") | table(settings, "variables") | entry
    values = {
        name: text_of(table(value).get("value", value))
        for name, value in islice(declared.items(), _MAX_VARIABLES)
    }
    # A value may name a variable that is set after it, and that one another.
    job.env = values
    for _ in range(2):
        job.env = {name: expand(value, _PREDEFINED | job.env) for name, value in values.items()}
    variables = _PREDEFINED | job.env
    image = expand(text_of(table(settings, "image").get("name", settings.get("image"))), variables)
    job.versions = version_in(image)
    job.label = f"{text_of(settings.get('stage'))} {describe(entry)}"
    job.is_routine = settings.get("when") != "manual" and settings.get("allow_failure") is not True
    job.services = [_service(service, variables) for service in items(settings.get("services"))[:20]]
    # They share one shell, so a `cd` or `export` lasts.
    lines = _lines(pipeline, [settings.get("before_script"), settings["script"]])
    job.steps = [DeclaredStep("\n".join(lines))]
    return job


def _service(settings: Any, variables: dict[str, str]) -> Service:
    image = expand(text_of(table(settings).get("name", settings)), variables)
    env = {name: value for name, value in variables.items() if name.startswith(_FOR_SERVICES)}
    own = islice(table(settings, "variables").items(), _MAX_VARIABLES)
    env |= {name: expand(text_of(value), variables) for name, value in own}
    default = re.split("[:@]", image.removeprefix("docker.io/"))[0].replace("/", "-")
    return Service(re.split("[, ]", string(settings, "alias"))[0] or default, image, env)
