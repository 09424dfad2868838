"""From a request to a run's spec. Whatever can be known to be wrong is found here, before anything is spent."""

import asyncio
import os
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from orchestra.config import trust
from orchestra.config.run_request import RunRequest
from orchestra.config.run_settings import resolve_settings
from orchestra.config.schema import USER_ONLY, Team
from orchestra.config.user_settings import user_settings
from orchestra.core.codec import to_data
from orchestra.core.environment import Environment
from orchestra.core.errors import UsageError
from orchestra.core.events import Event
from orchestra.core.home import OrchestraHome
from orchestra.core.secrets import Redactor, secret_values
from orchestra.core.spec import VERDICT_VERSION, RunSpec, Skill
from orchestra.core.text import encodable
from orchestra.forges.errors import ForgeError
from orchestra.forges.threads import issue_goal
from orchestra.journal.ownership import Ownership
from orchestra.journal.store import Store, new_id
from orchestra.publish.destination import destination_of
from orchestra.publish.local_work import as_last_fetched, settle
from orchestra.publish.push_checks import also_sends, refuse_secrets_in_base, rehearse
from orchestra.records.run_secrets import keep_env
from orchestra.repo.committed import is_committed
from orchestra.repo.repository import Repository
from orchestra.report.artifacts import artifacts_folder
from orchestra.report.commit_message import branch_name
from orchestra.runs import preflight
from orchestra.runs.extensions import Extensions

MAX_GOAL_LENGTH = 200_000
MAX_ATTEMPTS = 16


class NoGoal(UsageError):
    """Neither the request nor the team's file has one."""


@dataclass(frozen=True)
class Prepared:
    spec: RunSpec
    team: Team
    warnings: tuple[str, ...]
    env: dict[str, str]


async def prepare(
    request: RunRequest,
    extensions: Extensions,
    home: OrchestraHome,
    adjust: Callable[[Prepared], Prepared] = lambda prepared: prepared,
) -> Prepared:
    """`adjust` may change the run before this machine is checked for what it needs."""
    prepared = adjust(await asyncio.to_thread(_prepare, request, extensions, home))
    sandbox = await preflight.check(prepared.spec, prepared.team, extensions, home)
    if request.pr or request.allow_local:
        prepared = await asyncio.to_thread(
            _cleared_to_publish, prepared, request, home, ask_remote=request.pr
        )
    return replace(prepared, spec=replace(prepared.spec, sandbox=sandbox))


def prepare_for_workers(request: RunRequest, home: OrchestraHome) -> Prepared:
    """Blocks. Keys, accounts and the sandbox are the workers' own, so they are checked there."""
    prepared = _prepare(request, Extensions(), home)
    # Workers get the base through the remote, with or without a pull request.
    prepared = _cleared_to_publish(prepared, request, home, ask_remote=False)
    own = user_settings(home).accounts
    accounts = tuple(account for account in prepared.team.accounts if account not in own)
    team = prepared.team.model_copy(update={"accounts": accounts})
    sandbox = (team.sandbox or "docker") if preflight.uses_sandbox(team) else None
    spec = replace(prepared.spec, team=team.model_dump(mode="json", exclude=set(USER_ONLY)), sandbox=sandbox)
    return replace(prepared, spec=spec, team=team)


def create(prepared: Prepared, home: OrchestraHome, *, listed_under: str | None = None) -> Ownership:
    """The caller owns the new run from before anyone can see it. It is listed under its repository's root."""
    spec = prepared.spec
    notes = [("run_created", to_data(spec)), *(("warning", {"text": text}) for text in prepared.warnings)]
    events = [Event(seq, time.time(), 0.0, kind, data) for seq, (kind, data) in enumerate(notes, 1)]
    with Store(home) as store, ExitStack() as on_failure:
        ownership = on_failure.enter_context(Ownership.take(home, spec.id))
        keep_env(prepared.env, home, spec.id)
        store.create(spec.id, listed_under or spec.repository, spec.goal, events)
        on_failure.pop_all()
    return ownership


def _cleared_to_publish(
    prepared: Prepared, request: RunRequest, home: OrchestraHome, *, ask_remote: bool
) -> Prepared:
    spec, team = prepared.spec, prepared.team
    repository = Repository.open(spec.repository, home)
    if ask_remote:
        remote = rehearse(spec, team, repository)
        refuse_secrets_in_base(repository, spec, remote, home)
    else:
        remote = as_last_fetched(repository, team.pull_request.remote, spec.base_branch)
    spec, warnings = settle(repository, spec, remote, allow=request.allow_local)
    return replace(prepared, spec=spec, warnings=prepared.warnings + warnings)


def _prepare(request: RunRequest, extensions: Extensions, home: OrchestraHome) -> Prepared:
    _refuse_contradictions(request)
    repository = Repository.open(request.repo, home)
    base = repository.commit_dirty() if request.include_dirty else repository.resolve(request.base or "HEAD")
    settings = resolve_settings(request, repository, base, home, extensions)
    if not request.trust:
        trust.require(home, repository.git_dir, settings.risks)
    team = settings.loaded.team

    run_id, goal = new_id(), _goal(_asked(request, repository, team))
    secrets = [*secret_values(os.environ), *secret_values(request.env)]
    goal = Redactor(secrets, partial(is_committed, repository.git, base)).with_notice(goal)
    spec = RunSpec(
        id=run_id,
        goal=goal,
        repository=str(repository.root),
        base=base,
        base_branch=request.base_branch or _base_branch(repository, request.base),
        branch=request.branch or branch_name(goal, run_id),
        artifacts=str(artifacts_folder(Path.cwd() if repository.bare else repository.root, home, run_id)),
        team=team.model_dump(mode="json", exclude=set(USER_ONLY)),
        guidance=settings.loaded.guidance,
        environment=_needed(settings.environment, request),
        sandbox=team.sandbox,
        subfolder=repository.subfolder,
        read_only=request.read_only,
        approve_plan=request.approve_plan,
        pr=request.pr,
        start=request.start,
        issue=request.issue,
        from_ci=request.team_from is not None,
        python_tools=tuple(tool.spec.name for tool in extensions.tools),
        label=request.label,
        skills=_committed(settings.loaded.skills, repository, base),
        repository_servers=tuple(
            name for name in team.mcp_servers if settings.loaded.from_repository(f"mcp_servers.{name}")
        ),
        attempts=_count_attempts(request),
        models=tuple(request.models),
        must_pass=_must_pass(request, settings.environment),
        verdict_version=VERDICT_VERSION,
    )
    fetched = as_last_fetched(repository, team.pull_request.remote, spec.base_branch)
    spec = replace(spec, remote_tips=tuple(fetched.target))
    warnings = [str(warning) for warning in settings.loaded.warnings]
    if not request.include_dirty and not request.base and repository.is_dirty():
        warnings.append(
            "The run will not see your uncommitted changes. Commit them, or pass --include-dirty."
        )
    if spec.pr and spec.base_branch and fetched.target and not spec.from_ci:
        upstream = f"{team.pull_request.remote}/{spec.base_branch}"
        warnings += filter(None, [also_sends(repository.git, base, fetched.target, upstream)])
    if team.sandbox == "host":
        warnings.append("The sandbox is `host`: commands run on this machine, with no isolation.")
    return Prepared(spec, team, tuple(warnings), dict(request.env))


def _committed(skills: list[Skill], repository: Repository, base: str) -> tuple[Skill, ...]:
    files = repository.files(base)
    return tuple(skill for skill in skills if skill.path in files.entries or files.read(skill.path))


def _refuse_contradictions(request: RunRequest) -> None:
    for first, second, both in (
        ("--read-only", "--pr", request.read_only and request.pr),
        ("--read-only", "--approve-plan", request.read_only and request.approve_plan),
        ("--attempts", "--approve-plan", request.approve_plan and _count_attempts(request) > 1),
        ("--no-checks", "--check", request.no_checks and request.settings.get("checks")),
        ("--no-checks", "--must-pass", request.no_checks and request.must_pass),
        ("--read-only", "--must-pass", request.read_only and request.must_pass),
        ("--agent", "--workflow", request.agent and request.workflow),
        ("--include-dirty", "--base", request.include_dirty and request.base not in (None, "HEAD")),
    ):
        if both:
            raise UsageError(f"{first} and {second} do not go together. Drop one of them.")


def _must_pass(request: RunRequest, environment: Environment) -> tuple[str, ...]:
    given = request.must_pass or ()
    names = given if isinstance(given, list | tuple) else [given]
    if not all(isinstance(name, str) and name.strip() for name in names):
        raise UsageError("--must-pass takes a test's name, such as tests/test_calc.py::test_add.")
    if names and not environment.checks:
        raise UsageError("--must-pass needs a check that runs the test, and this run has none. Pass --check.")
    return tuple(dict.fromkeys(encodable(str(name).strip()) for name in names))


def _asked(request: RunRequest, repository: Repository, team: Team) -> str | None:
    # In CI the goal holds the issue already, as it stood in the event.
    if request.issue is None or request.team_from:
        return request.goal if request.goal is not None else team.goal
    return _issue_goal(repository, team, request.issue, request.goal or "")


def _goal(text: str | None) -> str:
    goal = encodable(text or "").replace("\r\n", "\n").strip()
    if not goal:
        raise NoGoal('There is no goal. Pass --goal "…", or set `goal` in the team\'s file.')
    if len(goal) > MAX_GOAL_LENGTH:
        raise UsageError(
            f"The goal has {len(goal):,} characters, and the limit is {MAX_GOAL_LENGTH:,}."
            " Commit the material as a file, and name it in the goal."
        )
    return goal


def _base_branch(repository: Repository, base: str | None) -> str | None:
    if base in (None, "HEAD"):
        return repository.current_branch()
    name = str(base).removeprefix("origin/")
    return name if repository.refs(f"refs/heads/{name}", f"refs/remotes/origin/{name}") else None


def _needed(environment: Environment, request: RunRequest) -> Environment:
    if request.read_only:
        return replace(environment, setup=(), checks=(), services=(), indexes=(), setup_is_detected=False)
    return replace(environment, checks=()) if request.no_checks else environment


def _issue_goal(repository: Repository, team: Team, number: int, words: str) -> str:
    forge = destination_of(repository, team).require_forge("read issues")
    try:
        issue = forge.issue(number)
        if "/pull" in issue.url.removeprefix(f"{forge.server.web_url}/{forge.repository}"):
            raise UsageError(
                f"{number} is a pull request, not an issue. To review it: orchestra review {number}"
            )
        return issue_goal(forge, issue, words)
    except ForgeError as error:
        raise UsageError(f"Could not read issue {number}. {error}") from None


def _count_attempts(request: RunRequest) -> int:
    models = len(request.models)
    attempts = max(models, 1) if request.attempts is None else request.attempts
    if not 1 <= attempts <= MAX_ATTEMPTS:
        raise UsageError(f"--attempts takes a number from 1 to {MAX_ATTEMPTS}, not {attempts}.")
    if attempts < models:
        raise UsageError(f"--model lists {models} models, too many for --attempts {attempts}. Raise it.")
    return attempts
