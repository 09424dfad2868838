"""A run's environment, which is chosen before the team starts and can gain system packages later."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace

from orchestra.agents.context import Context
from orchestra.core.effects import EnvironmentChosen, TaskGiven
from orchestra.core.environment import Environment
from orchestra.core.notes import PackagesAdded, WarningNote
from orchestra.core.spec import RunSpec
from orchestra.journal.journal import Journal
from orchestra.proof.review.choose_model import ReviewerChoice
from orchestra.recipes.agent import RUN_SHARE, SetupAgent
from orchestra.recipes.choose import RecipeChooser
from orchestra.recipes.trial import Trial
from orchestra.records.stored_settings import environment_of
from orchestra.report.phrases import unproven_recipe
from orchestra.runs.preflight import uses_engines
from orchestra.workspace.pool import SandboxWorkspaces


class RunEnvironment:
    """Holds the environment in force. Each of `listeners` is told when that changes."""

    def __init__(
        self,
        spec: RunSpec,
        journal: Journal,
        workspaces: SandboxWorkspaces,
        chooser: Callable[[], RecipeChooser],
    ) -> None:
        self.current = environment_of(journal.events)
        self.listeners: list[Callable[[Environment], None]] = []
        self._spec = spec
        self._journal = journal
        self._workspaces = workspaces
        self._chooser = chooser
        self._trial: Trial | None = None
        self._proving: asyncio.Task[str] | None = None

    async def choose(self, context: Context, models: ReviewerChoice) -> None:
        """Choose the recipe, and see that the run's engines start in it before the team is paid for."""
        spec, team = self._spec, context.services.team
        has_begun = any(not event.path for event in self._journal.of_kind(TaskGiven.kind))
        if uses_engines(spec, team):
            from orchestra.runs.engines import sandbox_engines, teams_of

            self._workspaces.engines = await asyncio.to_thread(sandbox_engines, teams_of(spec, team))
        is_checked = self._workspaces.engines and not has_begun
        if is_checked and team.image:
            # The set-up agent is paid for too, and cannot choose another image than the user's.
            await self._workspaces.builder()
        await self._choose_recipe(context, models, has_begun)
        if is_checked:
            await context.workspace.start()

    async def _choose_recipe(self, context: Context, models: ReviewerChoice, has_begun: bool) -> None:
        """Choose the recipe, unless the user set one or this run has chosen already."""
        spec, team = self._spec, context.services.team
        needs_checks = spec.setup_only or (spec.sandbox and context.writes(team))
        if self.current.stage != "detected" or spec.trial or has_begun or not needs_checks:
            return
        chooser = await asyncio.to_thread(self._chooser)
        agent = models.on_top_model(team, context.services.models, any_model=spec.setup_only)
        may_ask = spec.setup_only or (team.auto_setup and team.network != "none" and not spec.prove_only)
        share = 1 if spec.setup_only else RUN_SHARE
        ask = SetupAgent(context, chooser, agent, share).ask if agent and may_ask else None
        self._trial = await chooser.choose(ask, afresh=spec.setup_only)
        recipe = self._trial.recipe

        async def chosen() -> EnvironmentChosen:
            return EnvironmentChosen(recipe)

        self._use((await context.scope.effect("environment", chosen)).environment)
        if recipe.doubt and recipe.checks and not spec.setup_only:
            self._warn(recipe.doubt)

    def start_proof(self) -> None:
        """Begin the last step of the recipe's proof, beside the team's work, if it is still to be done."""

        async def prove(recipe: Environment) -> str:
            chooser = await asyncio.to_thread(self._chooser)
            trial = self._trial if self._trial and self._trial.recipe == recipe else None
            if problem := await chooser.finish_proof(recipe, trial):
                self._warn(problem)
            return problem

        if self.current.stage == "tried" and not self._proving:
            self._proving = asyncio.create_task(prove(self.current))

    async def doubt(self) -> str:
        """Return why the recipe does not prove itself, or "". This waits for its proof to end."""
        self.start_proof()
        return await asyncio.shield(self._proving) if self._proving else self.current.doubt

    async def add_packages(self, names: Sequence[str]) -> None:
        """Add system packages to the sandboxes that start from now on, those of the checks included."""
        if added := await self._workspaces.add_packages(names):
            packages = (*self.current.packages, *added)
            text = (
                f"The team added system packages, which the change may need too: {', '.join(added)}."
                f" To have them in every run, put `packages: [{', '.join(packages)}]` in .orchestra/config.yaml."
            )
            self._journal.note(PackagesAdded(text, added))
            self._use(replace(self.current, packages=packages))

    async def close(self) -> None:
        if self._proving:
            self._proving.cancel()
            await asyncio.gather(self._proving, return_exceptions=True)

    def _use(self, environment: Environment) -> None:
        self.current = environment
        for listener in self.listeners:
            listener(environment)

    def _warn(self, problem: str) -> None:
        self._journal.note(WarningNote(unproven_recipe(problem)))
