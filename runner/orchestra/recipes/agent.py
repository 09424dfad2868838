"""The set-up agent, which works out a recipe where the rules find none. It sees the base, and never the goal."""

import asyncio
import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from orchestra.agents.context import Context
from orchestra.agents.control_tools import FINISH, FinalTool
from orchestra.agents.inbox import NoMessages
from orchestra.agents.loop import AgentLoop
from orchestra.agents.members import MAX_RESULT_LENGTH
from orchestra.agents.model_choice import choice_of
from orchestra.agents.outcome import Outcome
from orchestra.agents.prompt_files import prompt
from orchestra.agents.tool_executor import ToolExecutor
from orchestra.config.schema import Agent
from orchestra.config.user_settings import from_flags
from orchestra.core.codec import from_data, to_data
from orchestra.core.effects import AgentStarted, Remembered, TaskEnded, TaskGiven
from orchestra.core.environment import SETUP_AGENT, Environment
from orchestra.core.errors import AgentFailed, ToolError, UsageError
from orchestra.environment.image import describe_image
from orchestra.environment.services import expand_services
from orchestra.journal.scope import Scope
from orchestra.models.choice import Cap
from orchestra.proof.commands import only_lints
from orchestra.recipes.choose import RecipeChooser
from orchestra.recipes.trial import Trial
from orchestra.workspace.pool import SandboxWorkspaces

MAX_PROPOSALS = 5
MAX_STEPS = 40
RUN_SHARE = 1 / 5
"""How much of a run's budget and steps it may use."""
_TOOLS = ("shell", "read_file", "search", "list_files")
_NEED_DOCKER = ("packages", "image", "services")
_SHOWN_TRIALS = 3
_ORIGIN = "proposed by the set-up agent"


def propose_environment(
    setup: list[str],
    checks: list[str],
    packages: list[str] | None = None,
    image: str | None = None,
    services: list[str] | None = None,
    env: dict[str, str] | None = None,
) -> Outcome:
    """Propose the recipe, which is then tried in a fresh sandbox. `setup` installs the dependencies, and `checks`
    run the tests. Each command runs in a shell of its own, at the repository's root. `packages` are system
    packages. `image` is an official Docker image, such as `python:3.10`; leave it out to keep this one.
    `services` are images, such as `postgres:16`, that answer on 127.0.0.1. `env` is set for every command.
    """
    if all(map(only_lints, checks)):
        raise ToolError("`checks` needs a command that runs the project's tests.")
    given = {
        "setup": setup,
        "checks": checks,
        "packages": packages,
        "image": image,
        "services": services,
        "env": env,
    }
    return Outcome(
        "", signal="propose_environment", details={key: value for key, value in given.items() if value}
    )


class SetupAgent:
    """Has a model propose recipes until one proves itself. `share` is its part of the run's budget and steps."""

    def __init__(self, context: Context, chooser: RecipeChooser, agent: Agent, share: float) -> None:
        self._services = services = context.services
        self._scope = context.scope.child(SETUP_AGENT)
        self._chooser = chooser
        steps = max(1, min(MAX_STEPS, int(services.team.max_steps * share)))
        self._agent = agent.model_copy(update={"id": SETUP_AGENT, "max_steps": steps})
        self._cap = Cap("agent", SETUP_AGENT, services.team.budget * share)

    async def ask(self, failed: Sequence[Trial]) -> Environment | None:
        """Return a recipe that proved itself, or None. `failed` are the rules' trials, best first."""
        best = failed[0]
        async with self._chooser.trials.workspaces(best.recipe) as workspaces:
            # It tries what setup would do, and so reaches what setup reaches.
            workspaces.network = "all"
            try:
                recipe, ending = await self._converse(workspaces, failed)
            except AgentFailed as failure:
                recipe, ending = None, str(failure)
            finally:
                await self._scope.settle_all()

        async def end() -> TaskEnded:
            return TaskEnded(self._services.redact(ending), failed=recipe is None)

        await self._scope.effect("task_end", end)
        return recipe

    async def _converse(
        self, workspaces: SandboxWorkspaces, failed: Sequence[Trial]
    ) -> tuple[Environment | None, str]:
        """Return the recipe, if one proves itself, and a sentence on how the work ended."""

        async def give() -> TaskGiven:
            text = await asyncio.to_thread(_task, failed, self._chooser.trials.sandbox)
            return TaskGiven(self._services.redact(text), self._services.checkpoints.base)

        message = (await self._scope.effect("task", give)).text
        loop = await self._start(workspaces, self._scope)
        for _ in range(MAX_PROPOSALS):
            outcome = await loop.turn(message)
            if outcome.signal == "propose_environment":
                # What it has installed to try things is what its recipe needs.
                packages = [*workspaces.packages, *outcome.details.get("packages", ())]
                in_docker = (
                    {"packages": list(dict.fromkeys(packages))}
                    if self._chooser.trials.sandbox == "docker"
                    else {}
                )
                recipe, message = await self._judge(outcome.details | in_docker, failed[0])
                if recipe:
                    return recipe, "Its recipe proves itself."
            elif outcome.outcome in ("blocked", "partial"):
                return None, outcome.text
            else:
                message = (
                    "[Runner] Call `propose_environment`, or `finish` as `blocked` if no recipe can work."
                )
        return None, f"None of its recipes proved itself in {MAX_PROPOSALS} tries."

    async def _start(self, workspaces: SandboxWorkspaces, scope: Scope) -> AgentLoop:
        toolbox = self._services.toolbox
        toolbox = replace(toolbox, add_packages=toolbox.add_packages and workspaces.add_packages)
        workspace = workspaces.open(SETUP_AGENT, self._services.checkpoints.base)
        services = replace(
            self._services,
            toolbox=toolbox,
            inbox=NoMessages(self._services.journal),
            before_call=workspace.start,
            base_failures=str,
        )
        model = services.models.for_agent(choice_of(self._agent), [self._cap])
        output_limit = min(MAX_RESULT_LENGTH, model.context_window * 3 // 4)
        tools = await toolbox.tools(SETUP_AGENT, _TOOLS, output_limit)
        propose = FinalTool(propose_environment)
        if self._chooser.trials.sandbox != "docker":
            schema = propose.spec.parameters
            usable = {name: value for name, value in schema["properties"].items() if name not in _NEED_DOCKER}
            description = (
                propose.spec.description.partition("`packages`")[0] + "`env` is set for every command."
            )
            propose.spec = replace(
                propose.spec, description=description, parameters={**schema, "properties": usable}
            )
        controls = [propose, FINISH]

        async def start() -> AgentStarted:
            system = prompt(
                "set_up",
                identity=f"`{SETUP_AGENT}`",
                steps=str(self._agent.max_steps),
                proposals=str(MAX_PROPOSALS),
            )
            return AgentStarted(system, (*(tool.spec for tool in tools), *(tool.spec for tool in controls)))

        started = await scope.effect("start", start)
        executor = ToolExecutor(services, scope, workspace, tools, controls, output_limit)
        return AgentLoop(
            services,
            self._agent,
            scope,
            model,
            [self._cap.name],
            started,
            executor,
            may_fail=False,
            sees_attachments=False,
        )

    async def _judge(self, proposal: dict[str, Any], best: Trial) -> tuple[Environment | None, str]:
        """Try a proposal, once however often the run is resumed. Return its recipe, or else what to tell the agent."""

        async def judge() -> Remembered:
            try:
                recipe = await asyncio.to_thread(self._recipe, proposal, best.recipe)
            except UsageError as error:
                return Remembered({"refusal": self._services.redact(str(error))})
            trial = await self._chooser.try_recipe(recipe, completely=True, at_least=best.passed // 2)
            if trial.problem:
                return Remembered({"refusal": f"{trial.problem}\n\n{trial.log}".strip()})
            return Remembered({"recipe": to_data(trial.recipe)})

        result = (await self._scope.effect("proposal", judge, inputs=proposal)).value
        if "recipe" in result:
            # A fetched record could claim any recipe here.
            recipe = from_data(Environment, result["recipe"])
            await asyncio.to_thread(self._chooser.refuse_risks, recipe)
            return recipe, ""
        return None, f"[Runner] The recipe was refused. {result['refusal']}"

    def _recipe(self, proposal: dict[str, Any], best: Environment) -> Environment:
        """Return a proposal as a recipe. Raise `UsageError` if it is not valid, or would need the user's trust."""
        if self._services.redact(text := json.dumps(proposal)) != text:
            raise UsageError("It holds a secret. Name the variable instead.")
        given = from_flags(proposal)
        if self._chooser.trials.sandbox != "docker" and (given.image or given.packages or given.services):
            raise UsageError("`image`, `packages` and `services` need Docker, and this sandbox is not.")
        services = expand_services(given.services)
        lines = [*(given.setup or ()), *(given.checks or ()), *given.packages, *given.env]
        image = Environment(given.image) if given.image else best
        recipe = replace(
            image,
            programs=best.programs,
            indexes=best.indexes,
            dependency_files=best.dependency_files,
            setup=given.setup or (),
            setup_is_detected=False,
            checks=given.checks or (),
            linters=self._chooser.linters,
            formatters={},
            packages=given.packages,
            services=services,
            env={name: value or "" for name, value in given.env.items()},
            source="set-up agent",
            reasons={"image": _ORIGIN} | image.reasons | {"setup": _ORIGIN, "checks": _ORIGIN},
            origins=best.origins | dict.fromkeys([*lines, *(service.image for service in services)], _ORIGIN),
        )
        return self._chooser.vetted(recipe)


def _task(failed: Sequence[Trial], sandbox: str) -> str:
    def describe(trial: Trial) -> str:
        recipe = trial.recipe
        parts = {
            "setup": recipe.setup,
            "checks": recipe.test_checks,
            "packages": recipe.packages,
            "services": [service.image for service in recipe.services],
            "env": recipe.env,
        }
        lines = [f"{name}: {json.dumps(value)}" for name, value in parts.items() if value]
        return "\n".join([*lines, trial.problem, trial.log]).strip()

    where = (
        f"Docker, on {describe_image(failed[0].recipe)}"
        if sandbox == "docker"
        else f"`{sandbox}`, not Docker"
    )
    distinct = [
        trial
        for index, trial in enumerate(failed)
        if trial.log not in (other.log for other in failed[:index])
    ]
    tried = "\n\n---\n\n".join(map(describe, distinct[:_SHOWN_TRIALS]))
    return prompt("set_up_task", sandbox=where, tried=tried)
