"""Gives an engine its tasks: starts its program, judges how that ended, and starts it again if need be.

A task is one or more prompts, each recorded as an `answer` effect. While the program works on one, every model
call saves its conversation and files. A resume therefore starts the program again from the last save.
"""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from orchestra.agents.context import Context
from orchestra.agents.engines.briefing import Briefing
from orchestra.agents.engines.conversation import ConversationFiles
from orchestra.agents.engines.engine import EngineFailed, Launch
from orchestra.agents.engines.final_message import find_error, read_outcome
from orchestra.agents.engines.history import STEP, History
from orchestra.agents.engines.member import EngineMember
from orchestra.agents.engines.registry import find_engine
from orchestra.agents.engines.steps import Steps, TurnOver, known, record_save
from orchestra.agents.loop import AGENT_FAULTS, DEFAULT_OUTPUT_TOKENS
from orchestra.agents.loop_detector import LoopDetector
from orchestra.agents.model_choice import choice_of
from orchestra.agents.outcome import Outcome
from orchestra.agents.prompt_files import engine_prompt, prompt
from orchestra.agents.reply_errors import with_parsed_answer
from orchestra.agents.second_ask import SecondAsk
from orchestra.agents.state import fill
from orchestra.config.schema import Agent
from orchestra.core.concurrency import background
from orchestra.core.effects import AgentStarted, AgentStopped, EngineSaved, TaskGiven
from orchestra.core.errors import AgentFailed, RunFailed, Suspension, ToolError
from orchestra.core.messages import Reply, Stop
from orchestra.core.model import Fault, ProviderError
from orchestra.core.notes import WarningNote
from orchestra.core.programs import ProgramHost
from orchestra.core.text import encodable, inert, one_line
from orchestra.core.workspace import Workspace
from orchestra.models.gateway.call import GatewayCall
from orchestra.models.gateway.gateway import Gateway

# How long a program may go without a model call: at its start, while its tools run, and after its answer.
START_SECONDS = 180
TOOL_SECONDS = 1800
EXIT_SECONDS = 60
MAX_RESTARTS = 2


async def start_engine(
    context: Context, agent: Agent, may_ask_again: Callable[[], Awaitable[bool]] | None
) -> "EngineDriver":
    """Begin an engine's conversation. `may_ask_again` says whether to ask for an outcome that is missing."""
    services, engine = context.services, find_engine(str(agent.engine))

    async def start() -> AgentStarted:
        instruction, writes = fill(agent.instruction, context.state), _writes(context, agent)
        system = engine_prompt(agent, instruction, services.surroundings, services.guidance, writes=writes)
        return AgentStarted(
            services.redact(system), (), tuple(sorted(services.inbox.delivered)), engine.info.name
        )

    started = await context.scope.effect("start", start, inputs=agent.id)
    history = History(context.scope)
    member = EngineMember(
        context, agent, engine, history, Briefing(services, agent, started, history), LoopDetector()
    )
    return EngineDriver(member, started.system, await _model_facts(member), may_ask_again)


@dataclass(frozen=True)
class _Broken:
    """A launch that ended without an answer."""

    cause: str
    has_called: bool
    has_lost_sandbox: bool = False


class EngineDriver:
    """One engine's conversation with its model."""

    def __init__(
        self,
        member: EngineMember,
        instructions: str,
        model_facts: dict[str, Any],
        may_ask_again: Callable[[], Awaitable[bool]] | None,
    ) -> None:
        self._member = member
        self._context = member.context
        self._services = member.context.services
        self._history = member.history
        self._instructions = instructions
        self._model_facts = model_facts
        self._may_ask_again = may_ask_again

    async def turn(self, task: str) -> Outcome:
        """Work on a task until the engine gives an answer that can be used."""
        context, agent = self._context, self._member.agent
        if _writes(context, agent) and not self._services.planner:
            return await self._turn(task, context.workspace)
        # An engine's tools cannot be taken away, so one that may not write gets a sandbox that is thrown away.
        workspace = self._services.workspaces.open(context.scope.path, context.workspace.head)
        try:
            return await self._turn(task, workspace)
        finally:
            await workspace.close()

    async def _turn(self, text: str, workspace: Workspace) -> Outcome:
        scope, schema = self._context.scope, self._member.agent.output_schema
        keeps_files = workspace is self._context.workspace
        ask: SecondAsk | None = None
        while True:
            ended = await scope.effect(
                "answer",
                partial(self._answer, text, workspace, ask),
                inputs=text,
                workspace=workspace if keeps_files else None,
                changes_files=keeps_files,
            )
            await scope.settle()
            if ended.answer is None:
                if ask and not ended.stopped:
                    return Outcome(ask.answer)
                raise AgentFailed(ended.stopped)
            if error := find_error(ended.answer, schema):
                text = f"[Runner] {error}"
                continue
            outcome = read_outcome(ended.answer.text)
            if outcome.outcome or ask or not (ask := await self._ask_again(outcome.text)):
                return with_parsed_answer(outcome, schema)
            text = prompt("engine_second_ask")

    async def _ask_again(self, answer: str) -> SecondAsk | None:
        services, scope = self._services, self._context.scope
        if not self._may_ask_again or services.planner or not await self._may_ask_again():
            return None
        has_changed = scope.last("answer").checkpoint != TaskGiven.of(scope.last("task")).head
        return SecondAsk(self._member.agent.id, answer, services.limits, services.redact, has_changed)

    async def _answer(self, text: str, workspace: Workspace, ask: SecondAsk | None) -> EngineSaved:
        """Have the program answer one prompt. Its failure is a result only if the team can do without it."""
        self._history.catch_up()
        try:
            return await self._launch_until_answered(text, workspace, ask)
        except TurnOver as over:
            reason = str(over)
        except (AgentFailed, ProviderError) as error:
            if isinstance(error, ProviderError) and error.fault not in (*AGENT_FAULTS, Fault.OVERFLOW):
                raise
            if not self._context.may_fail:
                raise
            reason = self._services.redact(str(error))
            await self._context.scope.effect(STEP, partial(known, AgentStopped(reason)))
        return replace(self._last_save(), stopped=reason)

    async def _launch_until_answered(
        self, text: str, workspace: Workspace, ask: SecondAsk | None
    ) -> EngineSaved:
        label, history = self._member.label, self._history
        restarts, cause, continues, files = 0, "", True, workspace.head
        while True:
            if self._member.detector.stop_reason:
                raise AgentFailed(f"{label} was stopped: {self._member.detector.stop_reason}")
            before = history.saved
            told = prompt("engine_restarted", cause=cause, task=text) if history.is_interrupted else text
            ended = await self._launch(told, workspace, ask, before if continues else None)
            if isinstance(ended, EngineSaved):
                return ended
            if not (ended.has_called or ended.has_lost_sandbox):
                if not (continues and before and before.conversation):
                    raise RunFailed(f"{label} never called its model. {ended.cause}")
                continues = False
                self._warn(
                    f"{label} could not continue its conversation, so it gets a summary. {ended.cause}"
                )
                continue
            if restarts == MAX_RESTARTS:
                error = RunFailed if ended.has_lost_sandbox else AgentFailed
                raise error(
                    f"{label} broke off {restarts + 1} times. Its finished steps are kept. {ended.cause}"
                )
            restarts, continues = restarts + 1, continues or history.saved is not before
            self._warn(f"{label} broke off, and is started again. {ended.cause}")
            cause = ""
            if ended.has_lost_sandbox:
                # The files go back to the last save, which a later checkpoint may have passed.
                await workspace.close()
                await workspace.restore(self._services.journal.last_checkpoint(workspace.name) or files)
                if history.saved is before and restarts > 1 and history.unsaved:
                    cause = "The sandbox died twice during your last step, so that step was undone. "
                    await record_save(self._member, workspace, self._last_save())

    def _last_save(self) -> EngineSaved:
        """Return the last saved conversation, as one that gives up the replies since."""
        self._history.catch_up()
        saved = self._history.saved or EngineSaved(None, 0)
        return EngineSaved(saved.conversation, len(self._history.calls), saved.workdir)

    async def _launch(
        self, text: str, workspace: Workspace, ask: SecondAsk | None, saved: EngineSaved | None
    ) -> EngineSaved | _Broken:
        """Start the program once, and return its answer with its saved work, or else what went wrong."""
        if not self._services.toolbox.read_only:
            await self._services.before_call()
        try:
            async with workspace.programs() as sandbox:
                return await self._launch_in(sandbox, text, workspace, ask, saved)
        except ToolError as error:
            return _Broken(self._clean(str(error)), has_called=True, has_lost_sandbox=True)

    async def _launch_in(
        self,
        sandbox: ProgramHost,
        text: str,
        workspace: Workspace,
        ask: SecondAsk | None,
        saved: EngineSaved | None,
    ) -> EngineSaved | _Broken:
        member, services, agent = self._member, self._services, self._member.agent
        folder = (
            f"{sandbox.scratch}/engines/{hashlib.sha256(self._context.scope.path.encode()).hexdigest()[:12]}"
        )
        files = ConversationFiles(
            sandbox, folder, member.engine.conversation(agent), services.checkpoints, services.redact
        )
        steps = Steps(member, workspace, sandbox, files, ask)
        facts = self._model_facts if services.is_replay else None
        gateway, window = _open_gateway(member, facts)
        async with gateway, sandbox.forward(gateway.connect) as port:
            launch = Launch(
                agent=agent,
                sandbox=sandbox,
                folder=folder,
                saved=await files.restore(saved),
                instructions=encodable(self._instructions),
                prompt=encodable(text),
                recap=encodable(self._history.recap()),
                url=f"http://127.0.0.1:{port}",
                key=gateway.key,
                api=gateway.api,
                model=gateway.model,
                context_window=window,
                max_output_tokens=agent.max_output_tokens or min(2 * DEFAULT_OUTPUT_TOKENS, window // 4),
                calls=lambda: steps.calls,
            )
            said, problem, is_delivered = await self._serve(launch, gateway, steps)
        if steps.errors:
            raise steps.errors[-1]
        last = steps.last
        if last and is_delivered and (last.stop is not Stop.TOOLS or said):
            answer = Reply(last.text, stop=last.stop, stop_detail=last.stop_detail)
            if last.stop is Stop.TOOLS:
                answer = Reply(services.redact(encodable(str(said))))
            return replace(await steps.snapshot(), answer=answer)
        if not sandbox.alive:
            raise ToolError("The sandbox ended unexpectedly.")
        if last and is_delivered:
            # Its last tools may be what ended it, so they are not run again, and what they did is kept.
            await record_save(member, workspace, await steps.snapshot())
        cause = " ".join([*gateway.refusals[-1:], problem or "It ended without an answer."])
        return _Broken(self._clean(cause), has_called=steps.calls > 0)

    async def _serve(self, launch: Launch, gateway: Gateway, steps: Steps) -> tuple[str | None, str, bool]:
        """Answer the program's calls until it ends.

        Return its own answer, what went wrong, and whether it was still there to take the last reply.
        """

        async def run() -> str | None:
            return await self._member.engine.run(launch)

        async with background() as start:
            program = start(run())
            is_delivered = True
            while is_delivered and (call := await _next_call(gateway, program, _patience(steps))):
                await steps.serve(call)
                is_delivered = not program.done()
            if not program.done():
                return None, f"It made no model call for {_patience(steps)} s, and did not end.", True
            try:
                return program.result(), "", is_delivered
            except (Suspension, AgentFailed):
                raise
            except Exception as error:
                kind = "" if isinstance(error, EngineFailed) else f"{type(error).__name__}: "
                return None, f"{kind}{error}", is_delivered

    def _clean(self, text: str) -> str:
        """Return a program's words on one line, with its middle cut out if it is long."""
        text = " ".join(inert(self._services.redact(text)).split())
        return text if len(text) <= 1200 else f"{one_line(text, 300)} {text[-900:]}"

    def _warn(self, text: str) -> None:
        self._services.journal.note(WarningNote(text))


def _writes(context: Context, agent: Agent) -> bool:
    return context.writes(agent) and not context.services.toolbox.read_only


async def _next_call(gateway: Gateway, program: asyncio.Task[Any], seconds: float) -> GatewayCall | None:
    """Wait for the program's next call. Return None if it ends first, or takes longer than `seconds`."""
    async with background() as start:
        calling = start(gateway.next_call())
        await asyncio.wait([program, calling], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        return calling.result() if calling.done() and not program.done() else None


def _patience(steps: Steps) -> int:
    if not steps.calls:
        return START_SECONDS
    return EXIT_SECONDS if steps.had_tools and steps.last and not steps.last.calls else TOOL_SECONDS


def _open_gateway(member: EngineMember, recorded: dict[str, Any] | None) -> tuple[Gateway, int]:
    """Return a gateway to the agent's model, and that model's window. A replay has only `recorded` facts."""
    services = member.context.services
    model = services.models.for_agent(choice_of(member.agent), member.context.caps)
    if recorded:
        return Gateway(model, [recorded["api"]], services.redact, model_name=recorded["name"]), recorded[
            "window"
        ]
    return Gateway(model, member.engine.info.apis, services.redact), model.context_window


async def _model_facts(member: EngineMember) -> dict[str, Any]:
    """Record what the program is told of its model, which decides the tools that it offers in a replay."""

    async def find() -> dict[str, Any]:
        gateway, window = _open_gateway(member, None)
        return {"name": gateway.model, "api": gateway.api, "window": window}

    facts: dict[str, Any] = await member.context.remember("model", find)
    return facts
