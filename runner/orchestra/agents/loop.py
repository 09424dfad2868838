"""The agent loop."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial

from orchestra.agents import reply_errors
from orchestra.agents.compaction import MessageHistory
from orchestra.agents.loop_detector import LoopDetector
from orchestra.agents.outcome import Outcome
from orchestra.agents.prompt_files import prompt
from orchestra.agents.second_ask import SecondAsk
from orchestra.agents.services import RunServices
from orchestra.agents.tool_executor import ToolExecutor
from orchestra.config.schema import Agent
from orchestra.core.codec import to_json
from orchestra.core.effects import AgentStarted, AgentStopped, Announced, Compacted, ModelCalled, Remembered
from orchestra.core.errors import AgentFailed
from orchestra.core.messages import Reply, Stop, ToolResult, UserMessage
from orchestra.core.model import AgentModel, Fault, ProviderError, Request
from orchestra.journal.scope import Scope
from orchestra.tools.artifacts import plan_of

DEFAULT_OUTPUT_TOKENS = 16_000
# Faults of one agent's own model or conversation. Any other means that the provider is failing the run.
_AGENT_FAULTS = (Fault.UNKNOWN_MODEL, Fault.REJECTED, Fault.NO_TOOLS)


class AgentLoop:
    """One agent's context. Whatever depends on timing is decided inside an effect, and so recorded."""

    def __init__(
        self,
        services: RunServices,
        agent: Agent,
        scope: Scope,
        model: AgentModel,
        caps: Sequence[str],
        started: AgentStarted,
        actions: ToolExecutor,
        *,
        may_fail: bool,
        may_ask_again: Callable[[], Awaitable[bool]] | None = None,
    ) -> None:
        """With `may_fail`, someone will carry on without this agent, so its failure is a result to record.

        `may_ask_again` says whether an agent that stops with plain text is to be asked for its outcome.
        """
        self._may_ask_again = may_ask_again
        self._scope = scope
        self._services = services
        self._agent = agent
        self._model = model
        self._caps = tuple(caps)
        self._started = started
        self._actions = actions
        self._may_fail = may_fail
        self._transcript = MessageHistory(len(to_json(started)))
        self._progress = LoopDetector()
        self._known_messages = set(started.old_messages)
        self._warned: set[str] = set()
        self._output_tokens = agent.max_output_tokens or DEFAULT_OUTPUT_TOKENS
        self._live = False

    async def turn(self, task: str) -> Outcome:
        self._transcript.pin(task)
        ask: SecondAsk | None = None
        while True:
            reply = await self._next_reply(ask)
            if isinstance(reply, Outcome):
                return reply
            objection = reply_errors.to_reply(reply, self._agent.output_schema)
            if self._live:
                self._progress.replied(reply, objection)
            if objection:
                self._object(reply, objection)
                continue

            self._transcript.add(reply)
            if reply.stop is Stop.PAUSED:
                continue
            if not reply.calls:
                if ask or not (ask := await self._ask_again(reply)):
                    return self._answer(Outcome(reply.text))
                continue

            if ask:
                ask.went_on = True
            results, outcome = await self._actions.perform(reply.calls)
            self._absorb(reply, results)
            if self._services.planner is self._scope and any(map(_sets_plan, results)):
                return Outcome(reply.text, signal="update_plan")
            if outcome:
                return self._answer(outcome)

    async def _ask_again(self, reply: Reply) -> SecondAsk | None:
        if not self._may_ask_again or self._services.planner or not await self._may_ask_again():
            return None
        self._transcript.add(UserMessage(prompt("second_ask")))
        changed = await self._scope.effect("second_ask", self._has_changed_files)
        return SecondAsk(
            self._agent.id, reply.text, self._services.limits, self._services.redact, changed.value
        )

    async def _has_changed_files(self) -> Remembered:
        history = self._services.history
        return Remembered(
            bool(await asyncio.to_thread(history.changes, history.base, self._actions.workspace.head))
        )

    async def _next_reply(self, ask: SecondAsk | None) -> Reply | Outcome:
        while True:
            self._live = False
            step = await self._scope.effect(
                "step", partial(self._step, ask), inputs=self._transcript.messages[-1], overlaps=True
            )
            if isinstance(step, Announced):
                assert ask
                return Outcome(ask.answer)
            if isinstance(step, AgentStopped):
                raise AgentFailed(step.reason)
            if isinstance(step, Compacted):
                self._transcript.apply(step)
                continue
            for message in step.messages:
                self._known_messages.add(message.id)
                self._transcript.pin(_from_user(message.text))
            if step.notice:
                self._transcript.add(UserMessage(step.notice))
            return step.reply

    async def _step(self, ask: SecondAsk | None) -> ModelCalled | Compacted | AgentStopped | Announced:
        self._live = True
        try:
            return await (ask.step(self._advance) if ask else self._advance())
        except AgentFailed as failure:
            if not self._may_fail:
                raise
            return AgentStopped(str(failure))

    async def _advance(self) -> ModelCalled | Compacted:
        if self._progress.verdict:
            raise AgentFailed(f"`{self._agent.id}` was stopped: {self._progress.verdict}")
        room = self._room()
        if self._transcript.tokens > room and (compacted := self._compaction(room)):
            return compacted
        return await self._call_model()

    async def _call_model(self) -> ModelCalled | Compacted:
        await self._services.before_call()
        try:
            with self._services.limits.step(self._agent):
                messages = self._services.people.steering(self._known_messages)
                messages = tuple(replace(each, text=self._services.redact(each.text)) for each in messages)
                notice = self._notice()
                news = [*(_from_user(each.text) for each in messages), *filter(None, [notice])]
                start = time.monotonic()
                reply = await self._model.complete(self._request(news))
                return ModelCalled(reply, notice, messages, self._caps, round(time.monotonic() - start, 3))
        except ProviderError as error:
            if error.fault is Fault.OVERFLOW:
                if compacted := self._compaction(min(self._room(), int(self._transcript.tokens * 0.8))):
                    return compacted
                raise AgentFailed(
                    f"The instructions, tools and task of `{self._agent.id}` alone overflow the context window of"
                    f" {self._model.name}. Shorten them, or use another model. {error}"
                ) from error
            if self._may_fail and error.fault in _AGENT_FAULTS:
                raise AgentFailed(str(error)) from error
            raise

    def _request(self, news: Sequence[str]) -> Request:
        return Request(
            system=self._started.system,
            messages=[*self._transcript.messages, *map(UserMessage, news)],
            tools=self._started.tools,
            max_output_tokens=self._output_limit(),
            temperature=self._agent.temperature,
            reasoning_effort=self._agent.reasoning_effort,
            provider_options=self._agent.provider_options,
            conversation=f"{self._services.journal.run_id}/{self._scope.path}",
        )

    def _room(self) -> int:
        return int((self._model.context_window - self._output_limit()) * 0.9)

    def _output_limit(self) -> int:
        share = 2 if self._agent.max_output_tokens else 4
        return min(self._output_tokens, self._model.context_window // share)

    def _notice(self) -> str:
        warnings = self._services.limits.warnings(self._agent)
        if failures := self._services.base_failures():
            warnings["base"] = failures
        notices = [text for name, text in warnings.items() if name not in self._warned]
        self._warned.update(warnings)
        notices += filter(None, [self._progress.warning(), *self._actions.workspace.take_notices()])
        return self._services.redact("\n".join(f"[Runner] {each}" for each in notices))

    def _compaction(self, tokens: int) -> Compacted | None:
        return self._transcript.compaction(tokens, plan_of(self._services.journal, self._agent.id))

    def _object(self, reply: Reply, objection: str) -> None:
        if reply.stop is Stop.CUT and not self._agent.max_output_tokens:
            self._output_tokens = 2 * DEFAULT_OUTPUT_TOKENS
        if reply.stop is Stop.DONE and reply.text.strip():
            self._transcript.add(reply)
        self._transcript.add(UserMessage(f"[Runner] {objection}"))

    def _answer(self, outcome: Outcome) -> Outcome:
        schema = self._agent.output_schema
        if (
            not schema
            or outcome.signal
            or (outcome.is_incomplete and not reply_errors.fits(outcome.text, schema))
        ):
            return outcome
        data = reply_errors.json_in(outcome.text)
        return replace(outcome, text=json.dumps(data, ensure_ascii=False), data=data)

    def _absorb(self, reply: Reply, results: Sequence[ToolResult]) -> None:
        for result in results:
            self._transcript.add(result)
        if self._live:
            self._progress.acted(reply.calls, results, self._actions.workspace.head)


def _from_user(text: str) -> str:
    return f"[Message from the user] {text}"


def _sets_plan(result: ToolResult) -> bool:
    return result.name == "update_plan" and not result.is_error
