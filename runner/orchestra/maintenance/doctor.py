"""`orchestra doctor`: checking each thing that a run needs from this machine."""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from orchestra.agents.model_choice import choice_of
from orchestra.config import trust
from orchestra.config.engines import variants
from orchestra.config.run_request import RunRequest
from orchestra.config.run_settings import RunSettings, resolve_settings
from orchestra.config.schema import Team
from orchestra.core.environment import Environment
from orchestra.core.errors import OrchestraError, RunFailed
from orchestra.core.extensions import Extensions
from orchestra.core.home import OrchestraHome
from orchestra.core.notes import NetworkRefused, ProgressNote, WarningNote
from orchestra.core.payload import Payload
from orchestra.core.secrets import Redactor, secret_values
from orchestra.journal.store import new_id
from orchestra.maintenance import doctor_live
from orchestra.maintenance.setup import try_environment
from orchestra.proof.feedback import listed
from orchestra.proof.results import CheckRun
from orchestra.publish.destination import Destination, destination_of
from orchestra.repo.checkpoints import CheckpointRepo
from orchestra.repo.git import Git
from orchestra.repo.repository import Repository
from orchestra.report.phrases import verdict
from orchestra.runs import engines
from orchestra.runs.preflight import uses_sandbox
from orchestra.runs.prepare import base_commit
from orchestra.runs.resources import host_variables, model_pool, open_workspaces, unchecked_pool
from orchestra.workspace.pool import SandboxWorkspaces
from orchestra_sandbox import launch
from orchestra_sandbox.errors import SandboxUnavailable

_LOGIN_IN_URL = re.compile(r"://[^/\s]+@")


@dataclass(frozen=True)
class Diagnostic:
    """The result of checking one thing."""

    subject: str
    ok: bool
    detail: str
    required: bool = True
    """Whether a run needs it."""


class Doctor:
    """Checks as much as it can: a failure skips only what depends on it."""

    def __init__(self, request: RunRequest, home: OrchestraHome) -> None:
        self._request = request
        self._home = home
        self.repository: Repository | None = None
        self.base = ""
        self.settings: RunSettings | None = None
        self.sandbox: str | None = None
        self._destination: Destination | None = None
        self._redact = Redactor([*secret_values(os.environ), *secret_values(request.env)])
        self._progress: Callable[[str], None] = lambda text: None

    async def findings(
        self, try_setup: bool, progress: Callable[[str], None], *, live: bool = False
    ) -> AsyncIterator[Diagnostic]:
        """Yield a diagnostic for each thing checked. Secrets are removed from them and from the progress.

        `try_setup` also runs the setup and the checks, and `live` calls the models and the forge.
        """
        self._progress = progress
        async for diagnostic in self._diagnostics(try_setup, live):
            yield replace(diagnostic, detail=self._without_secrets(diagnostic.detail))

    async def _diagnostics(self, try_setup: bool, live: bool) -> AsyncIterator[Diagnostic]:
        optional = ("Forge", "Keys") if try_setup and not live else ("Forge",)
        if live:
            yield Diagnostic("Versions", True, doctor_live.versions(), required=False)
        for subject, probe in (
            ("Git", self._git),
            ("Repository", self._repository),
            ("Team", self._team),
            ("Sandbox", self._sandbox),
            ("Keys", partial(self._keys, live)),
            ("Engines", self._engines),
            ("Forge", self._forge),
        ):
            if diagnostic := await _diagnose(subject, asyncio.to_thread(probe), subject not in optional):
                yield diagnostic
        if not (self.repository and self.settings):
            return
        if live:
            async for diagnostic in self._try_services(self.repository, self.settings, try_setup):
                yield diagnostic
        if try_setup and self.sandbox:
            for diagnostic in await self._try_setup(self.repository, self.settings, self.sandbox):
                yield diagnostic

    async def _try_services(
        self, repository: Repository, settings: RunSettings, try_setup: bool
    ) -> AsyncIterator[Diagnostic]:
        for diagnostic in await self._try_models(settings.loaded.team):
            yield diagnostic
        if self._destination:
            rights = asyncio.to_thread(doctor_live.publishing_rights, self._destination, self.base)
            if found := await _diagnose("Publishing", rights):
                yield found
        starts = (not try_setup and uses_sandbox(settings.loaded.team)) or self._teams_with_engines()
        if (
            starts
            and self.sandbox
            and (found := await _diagnose("Workspace", self._start(repository, settings, self.sandbox)))
        ):
            yield found

    async def _try_models(self, team: Team) -> list[Diagnostic]:
        pool = unchecked_pool(f"doctor-{new_id()}", team, Extensions(), self._home, (), self._note)
        try:
            self._redact.add(*pool.secrets())
            if round_trips := await asyncio.to_thread(doctor_live.round_trips_of, team, pool):
                self._progress(self._without_secrets(doctor_live.cost_notice(round_trips)))
            found = await asyncio.gather(
                *(_diagnose("Model", round_trip.run(pool.attempt)) for round_trip in round_trips)
            )
        finally:
            await pool.close()
        return [diagnostic for diagnostic in found if diagnostic]

    async def _start(self, repository: Repository, settings: RunSettings, kind: str) -> str:
        """Start a sandbox with no setup, and run one command in it."""
        bare = replace(settings.environment, setup=(), checks=(), setup_is_detected=False)
        async with self._workspaces(repository, settings.loaded.team, bare, kind) as workspaces:
            workspaces.engines = needed = engines.sandbox_engines(self._teams_with_engines())
            done = await workspaces.open("doctor", self.base).run("git rev-parse HEAD", timeout=60)
        if done.exit_code != 0:
            raise RunFailed(
                f"Git fails in the sandbox: {done.output.strip()}\nTry without the `image` setting, if you have one."
            )
        return f"started, and ran a command in its clone ({kind})" + "; its engines are in place" * bool(
            needed
        )

    async def _try_setup(self, repository: Repository, settings: RunSettings, kind: str) -> list[Diagnostic]:
        def say(text: str) -> None:
            self._progress(self._without_secrets(text))

        trial = await try_environment(
            repository, self.base, settings, kind, self._request.env, self._home, say
        )
        recipe = trial.recipe
        if not trial.setup_worked:
            return [Diagnostic("Setup", False, trial.log or trial.problem)]
        worked = f"worked: {'; '.join(recipe.setup)}" if recipe.setup else "nothing to install"
        found = [Diagnostic("Setup", True, worked)]
        # A linter's old findings fail no run.
        found += (
            replace(_check_diagnostic(run), required=run.command in recipe.test_checks) for run in trial.runs
        )
        if trial.problem:
            remedy = "Run `orchestra setup`, or set `setup` and `checks`."
            return [*found, Diagnostic("Recipe", False, f"{trial.problem} {remedy}")]
        proven = Diagnostic("Recipe", True, f"from the {recipe.source}; its tests notice broken code")
        return found if recipe.source == "settings" else [*found, proven]

    @asynccontextmanager
    async def _workspaces(
        self, repository: Repository, team: Team, environment: Environment, kind: str
    ) -> AsyncIterator[SandboxWorkspaces]:
        name = f"doctor-{new_id()}"
        variables = {**environment.env, **host_variables(team), **self._request.env}
        self._redact.add(*secret_values(variables))
        checkpoints = CheckpointRepo(repository, self._home, name, self.base)
        environment = replace(environment, env=variables)
        workspaces = open_workspaces(
            checkpoints, environment, kind, team, self._redact, self._note, self._home
        )
        try:
            yield workspaces
        finally:
            await workspaces.close()
            CheckpointRepo.remove(repository, self._home, name)

    def _note(self, payload: Payload) -> None:
        if isinstance(payload, ProgressNote | WarningNote | NetworkRefused):
            self._progress(self._without_secrets(payload.text))

    def _without_secrets(self, text: str) -> str:
        return _LOGIN_IN_URL.sub("://", self._redact(text))

    def _git(self) -> str:
        return Git(Path.cwd())("--version").text

    def _repository(self) -> str:
        repository, request = Repository.open(self._request.repo, self._home), self._request
        self.base = base_commit(request, repository)
        self.repository = repository
        unseen = repository.is_dirty() and not request.include_dirty
        return (
            f"{repository.root} at {self.base[:12]}" + "; runs will not see its uncommitted changes" * unseen
        )

    def _team(self) -> str | None:
        if not self.repository:
            return None
        settings = resolve_settings(self._request, self.repository, self.base, self._home, Extensions())
        if not self._request.trust:
            trust.require(self._home, self.repository.git_dir, settings.risks)
        self.settings = settings
        team, environment = settings.loaded.team, settings.environment
        self._redact.add(*secret_values(environment.env))
        return "\n".join(
            [
                f"{team.topology}: {', '.join(agent.title for agent in team.all_agents())}",
                f"setup: {'; '.join(environment.setup) or 'none'}",
                f"checks: {'; '.join(environment.checks) or 'none, so changes will not be verified'}",
                *(
                    ["A run tries what the project's CI does too, and takes what works."]
                    * (environment.stage == "detected")
                ),
                *settings.loaded.warnings,
            ]
        )

    def _sandbox(self) -> str:
        kind = self.settings.loaded.team.sandbox if self.settings else self._request.settings.get("sandbox")
        if kind:
            asyncio.run(launch.check(kind))
        self.sandbox = kind or asyncio.run(launch.first_isolated())
        return "host, with no isolation" if self.sandbox == "host" else self.sandbox

    def _keys(self, live: bool) -> str:
        team = (
            self.settings.loaded.team if self.settings else Team.model_validate({"agents": [{"id": "lead"}]})
        )
        pool = model_pool("doctor", team, Extensions(), self._home)
        names = (pool.for_agent(choice_of(agent)).name for agent in team.all_agents() if not agent.kind)
        return f"set for {', '.join(dict.fromkeys(names))}" + " (no call was made)" * (not live)

    def _engines(self) -> str | None:
        """Check the team's engines, or else name those that are installed."""
        if not self.settings:
            return None
        if not (teams := self._teams_with_engines()):
            return (names := engines.installed_programs()) and f"none in use; installed: {names}"
        engines.check_programs(teams, self.sandbox)
        for team in teams:
            engines.check_models(
                team, unchecked_pool("doctor", team, Extensions(), self._home, (), self._note)
            )
        return engines.describe(teams)

    def _teams_with_engines(self) -> list[Team]:
        if not self.settings:
            return []
        asked, team = self._request.engine, self.settings.loaded.team
        pairs = variants(asked if len(asked) > 1 else (), self._request.models)
        teams = (pair.applied_to(team) for pair in pairs)
        return [team for team in teams if any(agent.engine for agent in team.all_agents())]

    def _forge(self) -> str | None:
        if not (self.repository and self.settings):
            return None
        destination = self._destination = destination_of(self.repository, self.settings.loaded.team)
        if destination.forge is None:
            return f"`{destination.remote}` is on no known forge, so --pr will only push"
        self._redact.add(destination.forge.token)
        return f"a token is set for {destination.forge.repository} on {destination.forge.server.web_url}"


async def _diagnose(subject: str, probe: Awaitable[str | None], required: bool = True) -> Diagnostic | None:
    """Return a probe's result or error as a diagnostic, or None if it had nothing to check."""
    try:
        detail = await probe
    except (OrchestraError, SandboxUnavailable) as error:
        return Diagnostic(subject, False, str(error), required)
    return Diagnostic(subject, True, detail, required) if detail else None


def _check_diagnostic(run: CheckRun) -> Diagnostic:
    passed = run.verdict == "passed"
    log = [] if passed else run.log.rstrip().splitlines()[-20:]
    # Some runners print a failure where it happens, far from the end of the log.
    names = [f"Failing: {listed(run.failing)}"] if run.failing else []
    heading = f"{run.command}: {verdict(run.verdict, run.counts)}"
    return Diagnostic("Check", passed, "\n".join([heading, *log, *names]))
