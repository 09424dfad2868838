"""The parts of one run, put together from its journal."""

import asyncio
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import cache, partial

from orchestra.agents.context import Context
from orchestra.agents.inbox import Inbox
from orchestra.agents.limits import TeamLimits
from orchestra.agents.parallel_workspaces import ParallelWorkspaces
from orchestra.agents.services import RunServices
from orchestra.agents.warm_up import WarmUp
from orchestra.agents.whiteboard import subscribe
from orchestra.config.guidance import Guidance
from orchestra.core.codec import from_data
from orchestra.core.home import OrchestraHome
from orchestra.core.secrets import Redactor, secret_values
from orchestra.core.spec import RunSpec
from orchestra.journal.journal import Journal
from orchestra.journal.scope import Scope
from orchestra.proof.markers import has_hidden_something
from orchestra.proof.settings import ProofSettings
from orchestra.proof.verifier import CheckVerifier
from orchestra.records.run_secrets import private_env, run_secrets
from orchestra.records.stored_settings import spends_of, team_of
from orchestra.records.trust import require_trust
from orchestra.repo.checkpoints import CheckpointRepo
from orchestra.repo.committed import is_committed
from orchestra.repo.repository import Repository
from orchestra.runs.delivery import Delivery
from orchestra.runs.extensions import Extensions
from orchestra.runs.preflight import host_variables, model_pool
from orchestra.runs.sandboxes import open_workspaces
from orchestra.runs.surroundings import surroundings
from orchestra.runs.tooling import open_toolbox
from orchestra_sandbox.sweep import sweep

MAIN_WORKSPACE = "main"


class RunParts:
    def __init__(self, journal: Journal, home: OrchestraHome, extensions: Extensions) -> None:
        if journal.imported:
            require_trust(journal.run_id, home)
        self.journal = journal
        self.extensions = extensions
        self.spec = spec = from_data(RunSpec, journal.events[0].data)
        team = team_of(journal.events)
        variables = {**spec.environment.env, **host_variables(team), **private_env(home, spec.id)}
        environment = replace(spec.environment, env=variables)
        models = model_pool(spec.id, team, extensions, home, spends_of(journal.events), journal.note)

        history = CheckpointRepo(Repository.open(spec.repository, home), home, spec.id, spec.base)
        secrets = [*run_secrets(home, spec.id), *secret_values(variables), *models.secrets()]
        redact = Redactor(secrets, partial(is_committed, history.git, spec.base))
        self._workspaces = open_workspaces(
            history, environment, spec.sandbox or "docker", team, redact, journal.note, home
        )
        start = spec.start.commit if spec.start else spec.base
        if spec.start and not journal.last_checkpoint(MAIN_WORKSPACE):
            history.copy_in(start)
        workspace = self._workspaces.open(MAIN_WORKSPACE, journal.last_checkpoint(MAIN_WORKSPACE) or start)
        self._verifier = verifier = CheckVerifier(
            self._workspaces,
            history,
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
            lambda: has_hidden_something(redact, journal.events, history),
        )
        files = history.files(spec.base)
        self._warm_up = WarmUp(self._start_sandboxes if spec.sandbox else None)
        known_at_start = verifier.base_failures()
        services = RunServices(
            team=team,
            guidance=spec.guidance,
            guides_for=cache(Guidance(files).for_path),
            surroundings=surroundings(spec, team, known_at_start),
            journal=journal,
            models=models,
            toolbox=open_toolbox(spec, team, extensions, journal, history, redact, home),
            workspaces=self._workspaces,
            forks=ParallelWorkspaces(journal, self._workspaces, history, team.max_parallel),
            plugins=extensions.plugins,
            home=home,
            history=history,
            verifier=verifier,
            limits=TeamLimits(journal, team.max_steps, team.timeout),
            people=Inbox(journal),
            redact=redact,
            before_call=self._warm_up.before_call,
            base_failures=lambda: "" if known_at_start else verifier.base_failures(),
        )
        subscribe(journal, extensions.subscribers)
        self.workspace = workspace
        scope = Scope(journal, stand_in=extensions.recording.stand_in if extensions.recording else None)
        self.context = Context(services, scope, workspace, dict(team.state))
        self.delivery = Delivery(spec, self.context, verifier, self._warm_up.finish)

    async def _start_sandboxes(self) -> None:
        await asyncio.gather(self.workspace.start(), sweep())
        if not self.spec.read_only:
            self._verifier.start()

    async def close(self) -> None:
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self.context.services.models.close)
            stack.push_async_callback(self.context.services.toolbox.servers.close)
            stack.push_async_callback(self._workspaces.close)
            stack.push_async_callback(self._verifier.close)
            stack.push_async_callback(self._warm_up.abandon)
