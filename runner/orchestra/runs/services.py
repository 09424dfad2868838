"""Builds everything that one run works with: the agents' `RunServices`, and the `ActiveRun` around them."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from functools import cache, partial

from orchestra.agents import members
from orchestra.agents.context import Context
from orchestra.agents.inbox import Inbox
from orchestra.agents.limits import TeamLimits
from orchestra.agents.parallel_workspaces import ParallelWorkspaces
from orchestra.agents.services import RunServices
from orchestra.agents.warm_up import WarmUp
from orchestra.agents.whiteboard import subscribe
from orchestra.config.guidance import Guidance
from orchestra.core.environment import Environment
from orchestra.core.extensions import Extensions
from orchestra.core.home import OrchestraHome
from orchestra.core.notes import WarningNote
from orchestra.core.secrets import Redactor, secret_values
from orchestra.core.spec import RunSpec
from orchestra.journal.journal import Journal
from orchestra.journal.scope import Scope
from orchestra.lessons.for_run import RunLessons
from orchestra.proof.goal import Goal
from orchestra.proof.markers import has_hidden_something
from orchestra.proof.review.choose_model import ReviewerChoice
from orchestra.proof.settings import ProofSettings
from orchestra.proof.verifier import CheckVerifier
from orchestra.recipes.choose import RecipeChooser
from orchestra.records.run_branch import MAIN_WORKSPACE
from orchestra.records.run_secrets import private_env, run_secrets
from orchestra.records.stored_settings import environment_of, spends_of, team_of
from orchestra.records.trust import require_trust
from orchestra.repo.checkpoints import CheckpointRepo
from orchestra.repo.committed import is_committed
from orchestra.repo.repository import Repository
from orchestra.runs.delivery import Delivery
from orchestra.runs.environment import RunEnvironment
from orchestra.runs.resources import (
    host_variables,
    model_pool,
    open_toolbox,
    open_trials,
    open_workspaces,
    reviewer_choice,
)
from orchestra.runs.surroundings import describe_layout, describe_surroundings
from orchestra.workspace.workspace import SandboxWorkspace
from orchestra_sandbox.sweep import sweep


@dataclass(frozen=True)
class ActiveRun:
    """A run that this process is executing, with everything that it works with."""

    spec: RunSpec
    journal: Journal
    context: Context
    environment: RunEnvironment
    workspace: SandboxWorkspace
    """The main workspace, whose files become the run's change."""
    delivery: Delivery
    reviewer: ReviewerChoice
    close: Callable[[], Awaitable[None]]
    """Stops the run's sandboxes, MCP servers and model clients."""


def build_services(journal: Journal, home: OrchestraHome, extensions: Extensions) -> ActiveRun:
    """Build a run's models, tools, workspaces and verifier from its journal. No sandbox is started yet."""
    if journal.imported:
        require_trust(journal.run_id, home)
    spec = RunSpec.of(journal.events[0])
    team = team_of(journal.events)
    variables = {**host_variables(team), **private_env(home, spec.id)}

    def with_variables(environment: Environment) -> Environment:
        return replace(environment, env={**environment.env, **variables})

    environment = with_variables(environment_of(journal.events))
    models = model_pool(spec.id, team, extensions, home, spends_of(journal.events), journal.note)

    checkpoints = CheckpointRepo(Repository.open(spec.repository, home), home, spec.id, spec.base)
    secrets = [
        *run_secrets(home, spec.id),
        *secret_values(spec.environment.env | variables),
        *models.secrets(),
    ]
    redact = Redactor(secrets, partial(is_committed, checkpoints.git, spec.base))
    workspaces = open_workspaces(
        checkpoints, environment, spec.sandbox or "docker", team, redact, journal.note, home
    )
    workspaces.on_setup_failure = (
        "repair" if Goal(spec.goal).is_about_setup else "go on" if team.setup is None else "stop"
    )

    def chooser() -> RecipeChooser:
        trials = open_trials(
            checkpoints, spec.sandbox or "docker", team, variables, redact, journal.note, home
        )
        return RecipeChooser(trials, team, spec.environment)

    run_environment = RunEnvironment(spec, journal, workspaces, chooser)
    workspace = workspaces.open(MAIN_WORKSPACE, _current_files(spec, journal, checkpoints))
    verifier = CheckVerifier(
        workspaces,
        checkpoints,
        spec.base,
        environment,
        ProofSettings(
            team.check_timeout,
            team.known_failures,
            team.protected,
            spec.start,
            goal=spec.goal,
            must_pass=spec.must_pass,
        ),
        f"{spec.sandbox} {team.network}",
        redact,
        journal.note,
        home,
        lambda: has_hidden_something(redact, journal.events, checkpoints),
        run_environment.doubt,
    )

    async def start_sandboxes() -> None:
        await asyncio.gather(workspace.start(), sweep())
        if not spec.read_only:
            verifier.start()
            run_environment.start_proof()
            if team.preview:
                workspaces.prepare_browser()

    warm_up = WarmUp(start_sandboxes if spec.sandbox else None)
    toolbox = open_toolbox(spec, team, extensions, journal, checkpoints, redact, home)
    if spec.sandbox == "docker" and team.network != "none":
        toolbox = replace(toolbox, add_packages=run_environment.add_packages)
    base_files = checkpoints.files(spec.base)
    guidance = Guidance(base_files)
    lessons = RunLessons(checkpoints.repository, base_files, lambda text: journal.note(WarningNote(text)))
    services = RunServices(
        team=team,
        guidance=spec.guidance,
        guides_for=cache(lambda path: [*guidance.for_path(path), *lessons.for_path(path)]),
        surroundings="",
        journal=journal,
        models=models,
        toolbox=toolbox,
        workspaces=workspaces,
        forks=ParallelWorkspaces(journal, workspaces, checkpoints, team.max_parallel),
        plugins=extensions.plugins,
        home=home,
        checkpoints=checkpoints,
        verifier=verifier,
        limits=TeamLimits(journal, team.max_steps, team.timeout),
        inbox=Inbox(journal),
        redact=redact,
        before_call=warm_up.before_call,
        is_replay=extensions.recording is not None,
    )

    layout = describe_layout(base_files.paths()) if spec.sandbox else ""

    def tell_agents(current: Environment) -> None:
        known_failures = verifier.base_failures()
        services.surroundings = describe_surroundings(
            replace(spec, environment=current), team, layout, known_failures
        )
        services.base_failures = lambda: "" if known_failures else verifier.base_failures()
        services.toolbox = replace(toolbox, checks=current.checks)

    tell_agents(run_environment.current)
    run_environment.listeners += [
        lambda current: workspaces.use(with_variables(current)),
        lambda current: verifier.use(with_variables(current)),
        tell_agents,
    ]
    subscribe(journal, extensions.subscribers)
    scope = Scope(journal, stand_in=extensions.recording.stand_in if extensions.recording else None)
    context = Context(services, members, scope, workspace, dict(team.state))
    delivery = Delivery(spec, context, verifier, warm_up.finish, lambda: run_environment.current.formatters)

    # These run last to first, and each runs even if an earlier one fails.
    cleanup = AsyncExitStack()
    for close in (
        models.close,
        services.toolbox.servers.close,
        workspaces.close,
        verifier.close,
        run_environment.close,
        warm_up.abandon,
    ):
        cleanup.push_async_callback(close)
    return ActiveRun(
        spec,
        journal,
        context,
        run_environment,
        workspace,
        delivery,
        reviewer_choice(extensions),
        cleanup.aclose,
    )


def _current_files(spec: RunSpec, journal: Journal, checkpoints: CheckpointRepo) -> str:
    """Return the commit to open the main workspace at: its last checkpoint, or where the run starts."""
    if last := journal.last_checkpoint(MAIN_WORKSPACE):
        return last
    if spec.start:
        checkpoints.copy_in(spec.start.commit)
        return spec.start.commit
    return spec.base
