"""Chooses a recipe: the one that was kept, the first detected one that works, or the set-up agent's."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from orchestra.config.risks import Risk, environment_risks, risks_of
from orchestra.config.run_settings import environment_settings
from orchestra.config.schema import Team
from orchestra.core.environment import Environment
from orchestra.core.errors import UsageError
from orchestra.core.notes import ProgressNote
from orchestra.core.text import one_line
from orchestra.environment.detect import BASE_IMAGE_VARIABLE, recipes
from orchestra.environment.services import connection_variables
from orchestra.recipes.breakage import is_code, unnoticed_breakage
from orchestra.recipes.kept import KeptRecipes, KnownRecipes, digest_of
from orchestra.recipes.trial import Trial, Trials, packages_for, without_failing_projects

AskAgent = Callable[[Sequence[Trial]], Awaitable[Environment | None]]
"""Given the failed trials, best first, returns a recipe that has proved itself, or None."""


class RecipeChooser:
    """Finds the recipe for one base commit. `detected` is what its manifests call for, which the user trusts."""

    def __init__(self, trials: Trials, team: Team, detected: Environment) -> None:
        self.trials = trials
        self.tried: list[Trial] = []
        """Every trial so far, in order."""
        self.linters = detected.linters
        self._detected = detected
        self._settings = environment_settings(team)
        self._files = trials.checkpoints.files(trials.checkpoints.base)
        where = trials.sandbox, trials.network, os.environ.get(BASE_IMAGE_VARIABLE)
        self._kept = KeptRecipes(trials.home, trials.checkpoints, detected, self._settings, where)

    async def choose(self, ask_agent: AskAgent | None = None, *, afresh: bool = False) -> Trial:
        """Return the trial of the first recipe that works or, with its `doubt` set, of the best of the others.

        A detected recipe is returned as soon as its tests have run, for `finish_proof` to complete. With
        `afresh`, nothing that was kept is taken on trust, and the proof is completed here.
        """
        known = KnownRecipes() if afresh else await asyncio.to_thread(self._kept.current)
        if known.proven:
            return Trial(known.proven)
        if afresh and ask_agent and (earlier := (await asyncio.to_thread(self._kept.current)).failed):
            self.tried += earlier
        elif trial := await self._by_rules(afresh, known):
            return trial
        elif afresh:
            await self._keep(lambda findings: replace(findings, proven=None, failed=tuple(self.tried)))
        failed = sorted(self.tried, key=_merit, reverse=True)
        has_code = any(map(is_code, self._files.paths()))
        # No proposal can replace a setup that the user set.
        can_help = failed[0].started and (failed[0].setup_worked or self._settings.setup is None)
        if ask_agent and has_code and can_help and not known.agent_failed:
            if proposed := await ask_agent(failed):
                return Trial(proposed)
            await self._keep(lambda findings: replace(findings, agent_failed=True))
        # Not a refused proposal, which may pass more tests only by leaving others out.
        best = failed[0]
        return replace(
            best, recipe=replace(best.recipe, stage="final", doubt=best.problem if has_code else "")
        )

    async def _by_rules(self, completely: bool, known: KnownRecipes) -> Trial | None:
        """Return the trial of the first detected recipe that works, for all projects or else for some."""
        parts: list[Environment] = []
        for recipe in await asyncio.to_thread(self.candidates):
            if not any(_fails_alike(recipe, earlier) for earlier in self.tried):
                trial = await self._try_with_remedies(recipe, completely, known)
                if not trial.problem:
                    return trial
                parts += filter(None, [without_failing_projects(trial)])
        if (
            parts
            and not (trial := await self.try_recipe(parts[0], completely=completely, known=known)).problem
        ):
            return trial
        return None

    async def _try_with_remedies(self, recipe: Environment, completely: bool, known: KnownRecipes) -> Trial:
        """Try a recipe, and try it again if its failure has an obvious remedy."""
        trial = await self.try_recipe(recipe, completely=completely, known=known)
        if not trial.started and recipe.services and not self._settings.services:
            # One of its services cannot start here, and most tests may not need it.
            implied = connection_variables(recipe.services)
            env = {name: value for name, value in recipe.env.items() if implied.get(name) != value}
            recipe = replace(recipe, services=(), env=env)
            trial = await self.try_recipe(recipe, completely=completely, known=known)
        if self.trials.sandbox == "docker" and (lacking := packages_for(trial)):
            origins = recipe.origins | dict.fromkeys(lacking, "the tests looked for it")
            recipe = replace(recipe, packages=(*recipe.packages, *lacking), origins=origins)
            trial = await self.try_recipe(recipe, completely=completely, known=known)
        return trial

    async def try_recipe(
        self, recipe: Environment, *, completely: bool, known: KnownRecipes | None = None, at_least: int = 0
    ) -> Trial:
        """Try one recipe, which has to pass `at_least` so many tests. If it proves itself `completely`, it is kept."""
        if recipe.checks:
            self._say(f"Trying a recipe from the {recipe.source}: {'; '.join(recipe.checks)}")
        trial = await self.trials.run(recipe)
        if not trial.problem and trial.passed < at_least:
            problem = (
                f"It passes {trial.passed:,} tests, and another recipe passed twice as many. Run them all."
            )
            trial = replace(trial, problem=problem)
        elif not trial.problem and known and (blind := known.blind.get(digest_of(trial.recipe))):
            trial = replace(trial, problem=blind)
        elif not trial.problem and completely:
            problem = await self.finish_proof(trial.recipe, trial)
            trial = replace(trial, recipe=replace(trial.recipe, stage="final"), problem=problem)
        elif not trial.problem:
            trial = replace(trial, recipe=replace(trial.recipe, stage="tried"))
        if trial.problem and recipe.checks:
            last_line = "" if trial.setup_worked else trial.log.strip().rpartition("\n")[2]
            self._say(f"That recipe does not prove itself. {trial.problem} {last_line}")
        self.tried.append(trial)
        return trial

    async def finish_proof(self, recipe: Environment, trial: Trial | None = None) -> str:
        """Break the code to see that the tests notice, and keep the finding. Return the problem, or ""."""
        problem = await unnoticed_breakage(self.trials, recipe, trial.runs if trial else ())
        if not problem:
            await self._keep(lambda findings: KnownRecipes(proven=replace(recipe, stage="final")))
        elif problem.lasts:
            blind = {digest_of(recipe): problem.reason}
            await self._keep(lambda findings: replace(findings, proven=None, blind=findings.blind | blind))
        return problem.reason if problem else ""

    def candidates(self) -> list[Environment]:
        """Return the recipes to try, in order. It calls Git, so run it in a thread."""
        found = []
        for recipe in recipes(self._files):
            if self.trials.sandbox != "docker":
                recipe = replace(recipe, services=())
            with suppress(UsageError):
                found.append(self.vetted(recipe))
        earlier = self._kept.last_proven()
        if earlier and earlier.source == "set-up agent":
            # It was paid for, and a new lock file rarely makes it wrong.
            found.insert(0, replace(earlier, checks=earlier.test_checks, stage="detected"))
        distinct = {digest_of(recipe): recipe for recipe in reversed(found)}
        return [distinct[digest] for digest in dict.fromkeys(map(digest_of, found))] or [self._detected]

    def vetted(self, recipe: Environment) -> Environment:
        """Return a recipe with the user's settings in it. Raise `UsageError` if it would need their trust."""
        applied = self._settings.applied_to(recipe, self._files)
        self.refuse_risks(applied)
        return applied

    def refuse_risks(self, recipe: Environment) -> None:
        """Raise `UsageError` if the recipe reaches further outside the sandbox than the user has allowed."""
        allowed = self._risks(self._detected)
        if risks := [risk for risk in self._risks(recipe) if risk not in allowed]:
            raise UsageError(*(f"{risk.description} Only the user can allow that." for risk in risks))

    def _risks(self, recipe: Environment) -> list[Risk]:
        pulled = Team().model_copy(update={"image": recipe.image, "services": recipe.services})
        return [*environment_risks(recipe, self._files), *risks_of(pulled)]

    async def _keep(self, change: Callable[[KnownRecipes], KnownRecipes]) -> None:
        await asyncio.to_thread(lambda: self._kept.save(change(self._kept.current())))

    def _say(self, text: str) -> None:
        self.trials.note(ProgressNote(self.trials.redact(one_line(text, 400))))


def _fails_alike(recipe: Environment, trial: Trial) -> bool:
    """Return whether the recipe has the image, or starts with the very steps, that an earlier one failed on."""
    other = trial.recipe
    if not trial.started:
        return all(
            getattr(recipe, name) == getattr(other, name)
            for name in ("image", "programs", "packages", "services")
        )
    if trial.setup_worked:
        return False
    steps = other.setup[: other.setup.index(trial.failing[0]) + 1]
    same = all(
        getattr(recipe, name) == getattr(other, name) for name in ("image", "packages", "env", "services")
    )
    return same and recipe.setup[: len(steps)] == steps


def _merit(trial: Trial) -> tuple[bool, int, bool, bool]:
    return trial.started, trial.passed, bool(trial.recipe.checks), trial.setup_worked
