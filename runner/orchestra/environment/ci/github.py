"""Reads the jobs of GitHub Actions workflows. Gitea and Forgejo use the same format."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from orchestra.core.environment import Service
from orchestra.environment.ci.expressions import Partial, holds, render, resolve
from orchestra.environment.ci.job import (
    MAX_JOBS,
    MAX_STEPS,
    SECRET,
    WORKSPACE,
    DeclaredJob,
    DeclaredStep,
    is_known,
)
from orchestra.environment.ci.matrix import (
    OTHER_SYSTEM,
    Preferred,
    best_entry,
    describe,
    entries,
    oddity,
    ordinal,
    work_of,
)
from orchestra.environment.ci.yaml_file import read_yaml, text_of
from orchestra.environment.project import Project, items, string, table
from orchestra.environment.versions import tool_named, version_in

MAX_WORKFLOWS = 40
COPILOT = "copilot-setup-steps"
_MAX_NESTING = 3
_MAX_VARIABLES = 100
_ROUTINE_EVENTS = {"pull_request", "push", "merge_group", "workflow_call"}
_CONTEXTS = {
    "secrets": SECRET,
    "github": Partial(token=SECRET, event_name="pull_request", workspace=WORKSPACE, ref="refs/pull/1/merge"),
    "runner": Partial(os="Linux", arch="X64"),
}
_VERSION_INPUT = re.compile(r"(python|node|go|java|ruby|php|elixir|swift)-version")
_SERVER_ACTION = re.compile(
    r"[\w-]+/(?:actions?-)?(?:setup-)?(redis|mongo|postgres)(?:db|ql)?(?:-github)?(?:-action)?"
)
# The actions that stand for a command.
_INSTALLS = {
    "ramsey/composer-install": "composer install",
    "php-actions/composer": "composer install",
    "bahmutov/npm-install": "npm install",
}


def github_jobs(project: Project, preferred: Preferred) -> list[DeclaredJob]:
    """Return the jobs that can run on Linux, apart from those that deploy."""
    paths = project.matching(r"\.(github|gitea|forgejo)/workflows/[^/]+\.ya?ml")
    paths.sort(key=lambda path: (not re.search(r"test|\bci\b", path, re.I), oddity(path)))
    workflows = (path for path in paths[:MAX_WORKFLOWS] if COPILOT not in path)
    jobs = (job for path in workflows for job in _jobs(project, path, preferred, None))
    return list(filter(None, islice(jobs, MAX_JOBS)))


def copilot_job(project: Project, preferred: Preferred) -> DeclaredJob | None:
    """Return the job that prepares the environment of GitHub Copilot's agent."""
    paths = project.present(*(f".github/workflows/{COPILOT}.{suffix}" for suffix in ("yml", "yaml")))
    jobs = (job for path in paths for job in islice(_jobs(project, path, preferred, None), MAX_JOBS))
    return next((job for job in jobs if job and job.name == COPILOT), None)


def _jobs(
    project: Project, path: str, preferred: Preferred, given: Mapping[str, Any] | None
) -> Iterator[DeclaredJob | None]:
    """Yield each job of a workflow, or None in its place. `given` is the inputs from a workflow that calls it."""
    workflow = read_yaml(project, path)
    triggers = workflow.get("on")
    events = set(triggers if isinstance(triggers, dict) else map(text_of, items(triggers)))
    if set(table(triggers, "push")) == {"tags"}:
        events.discard("push")
    inputs = _inputs(table(triggers, "workflow_call"), given or {})
    for name, settings in table(workflow, "jobs").items():
        settings = table(settings)
        if not project.spend(100 + len(str([settings, workflow.get("env")]))):
            return
        contexts: dict[str, Any] = {**_CONTEXTS, "inputs": inputs}
        entry = _entry(project, settings, contexts, preferred)
        contexts["matrix"] = entry
        called = string(settings, "uses").removeprefix("./")
        if entry is None or holds(settings.get("if"), contexts) is False:
            yield None
        elif called in project.paths and given is None:
            yield from _jobs(project, called, preferred, _values(settings, "with", contexts))
        else:
            is_optional = holds(settings.get("continue-on-error", False), contexts)
            job = DeclaredJob(path, name, label=f"{render(settings.get('name'), contexts)} {describe(entry)}")
            job.is_routine = bool(events & _ROUTINE_EVENTS) and not is_optional
            yield _fill(project, job, workflow, settings, contexts)


def _entry(
    project: Project, settings: dict[str, Any], contexts: dict[str, Any], preferred: Preferred
) -> dict[str, Any] | None:
    matrix = resolve(table(settings, "strategy").get("matrix"), contexts)
    if isinstance(matrix, str):
        return Partial()
    axes = {key: resolve(values, contexts) for key, values in table(matrix).items()}
    return best_entry(entries(axes), preferred) if project.spend(work_of(axes)) else None


def _fill(
    project: Project,
    job: DeclaredJob,
    workflow: dict[str, Any],
    settings: dict[str, Any],
    contexts: dict[str, Any],
) -> DeclaredJob | None:
    machine = " ".join(render(label, contexts) for label in items(settings.get("runs-on"))[:10])
    if OTHER_SYSTEM.search(machine) or re.search("prod|pypi|release|pages", str(settings.get("environment"))):
        return None
    container = settings.get("container")
    for scope in (workflow, container, settings):
        job.env |= _variables(scope, contexts | {"env": job.env})
    contexts |= {"env": job.env}
    job.versions |= version_in(render(table(container).get("image", container), contexts))
    services = dict(islice(table(settings, "services").items(), 20))
    job.services = [_service(name, service, contexts) for name, service in services.items()]
    ports = {
        name: {"ports": {port: port for _, port in _ports(service, contexts)}}
        for name, service in services.items()
    }
    contexts["job"] = Partial(services=ports)
    folders = (table(scope, "defaults", "run").get("working-directory") for scope in (settings, workflow))
    reader = _StepReader(project, job)
    reader.read(settings.get("steps"), contexts, render(next(filter(None, folders), ""), contexts), {}, 0)
    return None if reader.tests_another_repository else job


class _StepReader:
    """Adds steps to a job, with those of the repository's own composite actions."""

    def __init__(self, project: Project, job: DeclaredJob) -> None:
        self._project = project
        self._job = job
        self._left = MAX_STEPS
        self._checkout = ""
        self.tests_another_repository = False

    def read(
        self, steps: Any, contexts: dict[str, Any], folder: str, env: dict[str, str], depth: int
    ) -> None:
        for step in map(table, items(steps)):
            self._left -= 1
            if self._left < 0 or not self._project.spend(len(str(step))):
                return
            own = env | _variables(step, contexts)
            # `env` may also hold what an earlier step wrote to $GITHUB_ENV.
            inner = contexts | {"env": Partial(self._job.env | own)}
            if not _runs(step.get("if"), inner):
                continue
            if "uses" in step:
                self._action(step, inner, own, depth)
            elif re.match("(ba)?sh|$", string(step, "shell")):
                where = render(step.get("working-directory"), inner) or folder
                self._add(render(step.get("run"), inner), where, own)

    def _add(self, script: str, folder: str, env: dict[str, str]) -> None:
        folder = posixpath.normpath(folder.replace(WORKSPACE, "."))
        if self._checkout and f"{folder}/".startswith(f"{self._checkout}/"):
            folder = folder[len(self._checkout) + 1 :]
        self._job.steps.append(DeclaredStep(script, folder, env))

    def _action(
        self, step: dict[str, Any], contexts: dict[str, Any], env: dict[str, str], depth: int
    ) -> None:
        action, _, ref = string(step, "uses").partition("@")
        values = _values(step, "with", contexts)
        if action.startswith("./"):
            folder = posixpath.normpath(action)
            files = (posixpath.normpath(f"{folder}/action.{suffix}") for suffix in ("yml", "yaml"))
            for path in self._project.present(*files)[: depth < _MAX_NESTING]:
                settings = read_yaml(self._project, path)
                inner = contexts | {"inputs": _inputs(settings, values)}
                self.read(table(settings, "runs").get("steps"), inner, "", env, depth + 1)
            return
        action = "/".join(action.lower().split("/")[-2:])
        given = {key: render(value, {}) for key, value in values.items()}
        if action == "actions/checkout" and is_known(other := given.get("repository", "")) and other:
            self.tests_another_repository |= not given.get("path")
        elif action == "actions/checkout" and given.get("path"):
            self._checkout = posixpath.normpath(given["path"])
        self._job.versions |= {
            tool: version for name, version in _versions(action, ref, given) if (tool := tool_named(name))
        }
        if server := _SERVER_ACTION.fullmatch(action):
            self._job.services.append(_server(server[1], given))
        if script := _script_for(action, given):
            self._add(script, given.get("working-directory", ""), env)


def _runs(condition: Any, contexts: dict[str, Any]) -> bool:
    """Return whether a step runs. Of the conditions that cannot be known, only a missed cache is assumed."""
    outcome = holds(condition, contexts)
    if outcome is None:
        return bool(re.search(r"cache-hit *!= *'true'|! *steps\.[\w-]+\.outputs\.cache-hit", condition))
    return outcome


def _versions(action: str, ref: str, given: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    if "rust" in action or action == "actions-rs/toolchain":
        named = ref if action == "dtolnay/rust-toolchain" and re.match(r"1\.|nightly|beta", ref) else ""
        if version := given.get("toolchain") or named:
            yield "rust", version
    for key, value in given.items():
        if (match := _VERSION_INPUT.fullmatch(key)) and value.split():
            yield match[1], max(value.split(), key=ordinal)


def _server(name: str, given: Mapping[str, str]) -> Service:
    """Return the service that an action such as `setup-redis` starts."""
    version = next((value for key, value in given.items() if key.endswith("version")), "")
    settings = (
        {"USER": "user(name)?", "PASSWORD": "password", "DB": "db|database"} if name == "postgres" else {}
    )
    env = {
        f"POSTGRES_{setting}": value
        for setting, pattern in settings.items()
        for key, value in given.items()
        if re.fullmatch(rf"(postgres(ql)?[ _-])?({pattern})", key)
    }
    return Service(name, f"{name}:{version}" if re.fullmatch(r"\d+(\.\d+)*", version) else name, env)


def _script_for(action: str, given: Mapping[str, str]) -> str:
    if action == "actions-rs/cargo":
        return f"cargo {given.get('command', '')} {given.get('args', '')}"
    if action == "awalsh128/cache-apt-pkgs-action":
        return "apt-get install " + " ".join(given.get("packages", "").split())
    if action.startswith("ruby/setup-ruby") and given.get("bundler-cache") == "true":
        return "bundle install"
    return _INSTALLS.get(action, "")


def _inputs(owner: dict[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    defaults = {name: table(spec).get("default") for name, spec in table(owner, "inputs").items()}
    return _values({"inputs": defaults}, "inputs", _CONTEXTS) | dict(given)


def _values(owner: Any, key: str, contexts: Mapping[str, Any]) -> dict[str, Any]:
    pairs = islice(table(owner, key).items(), _MAX_VARIABLES)
    return {name: resolve(value, contexts) for name, value in pairs}


def _variables(owner: Any, contexts: Mapping[str, Any]) -> dict[str, str]:
    return {name: render(value, {}) for name, value in _values(owner, "env", contexts).items()}


def _ports(service: Any, contexts: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Return each published port, with the container's own."""
    specs = (render(port, contexts) for port in items(table(service).get("ports"))[:10])
    matches = (re.search(r"(?:(\d{1,5}):)?(\d{1,5})(/tcp)?$", spec[-30:]) for spec in specs)
    return [(match[1] or match[2], match[2]) for match in matches if match]


def _service(name: str, settings: Any, contexts: Mapping[str, Any]) -> Service:
    image = render(table(settings).get("image", settings), contexts)
    port = next((int(published) for published, _ in _ports(settings, contexts)), None)
    return Service(name, image, _variables(settings, contexts), port=port)
