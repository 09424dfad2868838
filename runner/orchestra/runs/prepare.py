"""Turning a request into a stored run. Every problem that can be foreseen is raised here, before any
spending.
"""

import asyncio
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from orchestra.config import trust
from orchestra.config.run_request import RunRequest
from orchestra.config.run_settings import RunSettings, resolve_settings
from orchestra.config.schema import USER_ONLY, Team
from orchestra.config.user_settings import user_settings
from orchestra.core import attachments
from orchestra.core.codec import to_data
from orchestra.core.environment import Environment
from orchestra.core.errors import UsageError
from orchestra.core.events import Event
from orchestra.core.extensions import Extensions
from orchestra.core.home import OrchestraHome
from orchestra.core.media import Attachment
from orchestra.core.notes import ProgressNote, PublishWarning, WarningNote
from orchestra.core.payload import Payload
from orchestra.core.secrets import Redactor, secret_values
from orchestra.core.spec import VERDICT_VERSION, RunSpec, Skill
from orchestra.core.text import encodable
from orchestra.journal.media import keep
from orchestra.journal.ownership import Ownership
from orchestra.journal.store import Store, new_id
from orchestra.publish.local_work import as_last_fetched, require_consent
from orchestra.publish.push_checks import dry_run_push, extra_commits_warning, refuse_secrets_in_base
from orchestra.records.run_secrets import keep_env
from orchestra.repo.checkpoints import CheckpointRepo
from orchestra.repo.committed import is_committed
from orchestra.repo.repository import Repository
from orchestra.report.artifacts import artifacts_folder
from orchestra.report.commit_message import branch_name
from orchestra.runs import preflight
from orchestra.runs.host_paths import attach_hint
from orchestra.runs.issue_request import with_issue
from orchestra.runs.task_start import TaskStart

MAX_GOAL_LENGTH = 200_000
MAX_ATTEMPTS = 16


class NoGoal(UsageError):
    """Neither the request nor the team's file has a goal."""


@dataclass(frozen=True)
class Prepared:
    """A run that has been checked, and is ready for `create` to store."""

    spec: RunSpec
    team: Team
    warnings: tuple[WarningNote, ...]
    env: dict[str, str]
    files: tuple[Attachment, ...] = ()
    """The attachments, which `create` stores and adds to the spec."""


async def prepare(
    request: RunRequest,
    extensions: Extensions,
    home: OrchestraHome,
    adjust: Callable[[Prepared], Prepared] = lambda prepared: prepared,
) -> Prepared:
    """Resolve a request's settings, and check that this machine can execute the run.

    `adjust` may change the run between those two steps.
    """
    prepared = adjust(await asyncio.to_thread(_resolve, request, extensions, home))
    sandbox = await preflight.check(prepared.spec, prepared.team, extensions, home)
    if request.pr or request.allow_local:
        prepared = await asyncio.to_thread(_check_publishing, prepared, request, home, ask_remote=request.pr)
    return replace(prepared, spec=replace(prepared.spec, sandbox=sandbox))


def prepare_for_workers(request: RunRequest, home: OrchestraHome) -> Prepared:
    """Resolve a request's settings for a fleet. The workers check their own keys, accounts and sandbox."""
    prepared = _resolve(request, Extensions(), home)
    # Workers get the base through the remote, with or without a pull request.
    # A watcher never moves the tracking refs, so it has to ask what the remote has.
    prepared = _check_publishing(prepared, request, home, ask_remote=request.team_from is not None)
    own = user_settings(home).accounts
    accounts = tuple(account for account in prepared.team.accounts if account not in own)
    team = prepared.team.model_copy(update={"accounts": accounts})
    sandbox = (team.sandbox or "docker") if preflight.uses_sandbox(team) else None
    spec = replace(prepared.spec, team=team.model_dump(mode="json", exclude=set(USER_ONLY)), sandbox=sandbox)
    return replace(prepared, spec=spec, team=team)


def create(prepared: Prepared, home: OrchestraHome, *, listed_under: str | None = None) -> Ownership:
    """Store a prepared run, and return its ownership, which is taken before anyone else can see the run.

    It is listed under `listed_under`, by default its repository's root.
    """
    spec = prepared.spec
    if prepared.files:
        checkpoints = CheckpointRepo(Repository.open(spec.repository, home), home, spec.id, spec.base)
        spec = replace(spec, attachments=tuple(keep(checkpoints, file) for file in prepared.files))
    payloads: list[Payload] = [spec, *prepared.warnings]
    if spec.earlier and not spec.prove_only:
        _catch_up_branch(spec, home)
        task = f"pull request {spec.pull}" if spec.pull else "the task"
        payloads.append(
            ProgressNote(f"{'Updating' if spec.is_update else 'Continuing'} {task} on {spec.branch}")
        )
    events = [
        Event(seq, time.time(), 0.0, payload.kind, to_data(payload))
        for seq, payload in enumerate(payloads, 1)
    ]
    with Store(home) as store, ExitStack() as on_failure:
        ownership = on_failure.enter_context(Ownership.take(home, spec.id))
        keep_env(prepared.env, home, spec.id)
        store.create(spec.id, listed_under or spec.repository, spec.goal, events)
        on_failure.pop_all()
    return ownership


def _catch_up_branch(spec: RunSpec, home: OrchestraHome) -> None:
    """Fast-forward a task's local branch to where the run starts, or a resume would take it for the user's work."""
    repository, ref = Repository.open(spec.repository, home), f"refs/heads/{spec.branch}"
    tip = repository.find(ref)
    if tip and spec.start and tip not in spec.start.parents and not repository.checked_out(spec.branch):
        for parent in spec.start.parents:
            if repository.is_ancestor(tip, parent):
                repository.git("update-ref", "-m", "orchestra", "--", ref, parent, tip)
                return


def base_commit(request: RunRequest, repository: Repository) -> str:
    """Return the commit that the request starts from."""
    if request.include_dirty:
        return repository.commit_dirty()
    return (None if request.base else repository.head.commit) or repository.resolve(request.base or "HEAD")


def trusted_settings(
    request: RunRequest, repository: Repository, extensions: Extensions, home: OrchestraHome
) -> tuple[str, RunSettings]:
    """Return the request's base, and its settings there. Raise `UsageError` if they need the user's trust."""
    base = base_commit(request, repository)
    settings = resolve_settings(request, repository, base, home, extensions)
    if not request.trust:
        trust.require(home, repository.git_dir, settings.risks)
    return base, settings


def _check_publishing(
    prepared: Prepared, request: RunRequest, home: OrchestraHome, *, ask_remote: bool
) -> Prepared:
    """Refuse a run whose push would publish a secret, or local work that the user has not allowed."""
    spec, team = prepared.spec, prepared.team
    repository = Repository.open(spec.repository, home)
    if ask_remote:
        remote = dry_run_push(spec, team, repository)
        refuse_secrets_in_base(repository, spec, remote, home)
    else:
        remote = as_last_fetched(repository, team.pull_request.remote, spec.base_branch)
    spec, warnings = require_consent(repository, spec, remote, allow=request.allow_local)
    return replace(prepared, spec=spec, warnings=(*prepared.warnings, *map(WarningNote, warnings)))


def _resolve(request: RunRequest, extensions: Extensions, home: OrchestraHome) -> Prepared:
    _refuse_contradictions(request)
    repository = Repository.open(request.repo, home)
    base, settings = trusted_settings(request, repository, extensions, home)
    # Neither an issue nor a client may learn from a hint which files this machine has.
    own_words = "" if request.team_from or request.from_client else request.goal or ""
    request = with_issue(request, repository, settings.loaded.team)
    goal = _clean_goal(request.goal if request.goal is not None else settings.loaded.team.goal)
    secrets = [*secret_values(os.environ), *secret_values(request.env)]
    redact = Redactor(secrets, partial(is_committed, repository.git, base))
    goal = redact.with_notice(goal)
    if placed := TaskStart(request, repository, settings.loaded.team, home).placed(goal):
        request, goal = placed, redact(placed.goal or goal)
        base, settings = trusted_settings(request, repository, extensions, home)
    files = attachments.load(request.attach, redact)
    run_id, (team, engine_warnings) = new_id(), _with_engines(request, settings.loaded.team)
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
        environment=_needed_environment(settings.environment, request),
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
        skills=_committed_skills(settings.loaded.skills, repository, base),
        repository_servers=tuple(
            name for name in team.mcp_servers if settings.loaded.from_repository(f"mcp_servers.{name}")
        ),
        attempts=_count_attempts(request),
        models=tuple(request.models),
        engines=tuple(request.engine) if len(request.engine) > 1 else (),
        must_pass=_must_pass(request, settings.environment),
        setup_only=request.setup_only,
        pull=request.pull,
        after_pull=request.after_pull,
        earlier=request.earlier,
        is_update=request.is_update,
        prove_only=request.prove_only,
        verdict_version=VERDICT_VERSION,
    )
    fetched = as_last_fetched(repository, team.pull_request.remote, spec.base_branch)
    spec = replace(spec, remote_tips=tuple(fetched.target))
    warnings = [WarningNote(str(warning)) for warning in (*settings.loaded.warnings, *engine_warnings)]
    warnings += (WarningNote(redact(text)) for text in request.warnings)
    warnings += _warnings(request, spec, team, repository)
    if hint := attach_hint(own_words, repository.root, files):
        warnings.append(WarningNote(redact(hint)))
    return Prepared(spec, team, tuple(warnings), dict(request.env), tuple(files))


def _with_engines(request: RunRequest, team: Team) -> tuple[Team, list[str]]:
    """Return a trusted team with its plug-in engines' default models, and the warnings of its attempts' engines."""
    if not (request.engine or any(agent.engine for agent in team.all_agents())):
        return team, []
    from orchestra.config.engines import variants, with_default_models
    from orchestra.runs.engines import engine_info

    warnings: list[str] = []
    for variant in variants(request.engine, request.models) if len(request.engine) > 1 else ():
        variant.applied_to(team, warnings.append)
    return with_default_models(team, engine_info), list(dict.fromkeys(warnings))


def _warnings(
    request: RunRequest, spec: RunSpec, team: Team, repository: Repository
) -> Iterator[WarningNote]:
    if not request.include_dirty and not request.base and repository.is_dirty():
        yield WarningNote(
            "The run will not see your uncommitted changes. Commit them, or pass --include-dirty."
        )
    if spec.pr and spec.base_branch and spec.remote_tips and not (spec.from_ci or request.base_branch):
        upstream = f"{team.pull_request.remote}/{spec.base_branch}"
        if text := extra_commits_warning(repository.git, spec.base, spec.remote_tips, upstream):
            yield PublishWarning(text)
    if team.sandbox == "host":
        yield WarningNote("The sandbox is `host`: commands run on this machine, with no isolation.")


def _committed_skills(skills: list[Skill], repository: Repository, base: str) -> tuple[Skill, ...]:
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
        ("--after", "--base", request.after and request.base),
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


def _clean_goal(text: str | None) -> str:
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
        return repository.head.branch
    name = str(base).removeprefix("origin/")
    return name if repository.refs(f"refs/heads/{name}", f"refs/remotes/origin/{name}") else None


def _needed_environment(environment: Environment, request: RunRequest) -> Environment:
    if request.read_only:
        environment = replace(environment, setup=(), services=(), indexes=(), setup_is_detected=False)
    if request.read_only or request.no_checks:
        return replace(environment, checks=(), linters=(), stage="final")
    return environment


def _count_attempts(request: RunRequest) -> int:
    kinds, listed = len(request.models), f"--model lists {len(request.models)} models"
    if len(request.engine) > 1:
        from orchestra.config.engines import variants

        kinds = len(variants(request.engine, request.models))
        listed = f"--engine makes {kinds} pairs of an engine and a model"
    attempts = max(kinds, 1) if request.attempts is None else request.attempts
    if not 1 <= attempts <= MAX_ATTEMPTS:
        raise UsageError(f"--attempts takes a number from 1 to {MAX_ATTEMPTS}, not {attempts}.")
    if attempts < kinds:
        raise UsageError(f"{listed}, too many for --attempts {attempts}. Raise it.")
    return attempts
