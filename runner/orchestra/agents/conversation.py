"""The agent loop."""

import json
import time
from collections.abc import Sequence
from dataclasses import replace

from orchestra.agents import objections
from orchestra.agents.actions import Actions
from orchestra.agents.crew import Crew
from orchestra.agents.outcome import Outcome
from orchestra.agents.progress import Progress
from orchestra.agents.transcript import Transcript
from orchestra.core.codec import to_json
from orchestra.core.effects import AgentStarted, AgentStopped, Compacted, ModelCalled
from orchestra.core.errors import AgentFailed
from orchestra.core.messages import Reply, Stop, ToolResult, UserMessage
from orchestra.core.model import AgentModel, Fault, ProviderError, Request
from orchestra.journal.scope import Scope
from orchestra.team.schema import Agent
from orchestra.tools.artifacts import plan_of

DEFAULT_OUTPUT_TOKENS = 16_000
# Faults of one agent's own model or conversation. Any other means that the provider is failing the run.
_AGENT_FAULTS = (Fault.UNKNOWN_MODEL, Fault.REJECTED, Fault.NO_TOOLS)


class Conversation:
    """One agent's context. Whatever depends on timing is decided inside an effect, and so recorded."""

    def __init__(
        self,
        crew: Crew,
        agent: Agent,
        scope: Scope,
        model: AgentModel,
        caps: Sequence[str],
        started: AgentStarted,
        actions: Actions,
        *,
        may_fail: bool,
    ) -> None:
        """With `may_fail`, someone will carry on without this agent, so its failure is a result to record."""
        self._scope = scope
        self._crew = crew
        self._agent = agent
        self._model = model
        self._caps = tuple(caps)
        self._started = started
        self._actions = actions
        self._may_fail = may_fail
        self._transcript = Transcript(len(to_json(started)))
        self._progress = Progress()
        self._known_messages = set(started.old_messages)
        self._warned: set[str] = set()
        self._output_tokens = agent.max_output_tokens or DEFAULT_OUTPUT_TOKENS
        self._live = False

    async def turn(self, task: str) -> Outcome:
        self._transcript.pin(task)
        while True:
            reply = await self._next_reply()
            objection = objections.to_reply(reply, self._agent.output_schema)
            if self._live:
                self._progress.replied(reply, objection)
            if objection:
                self._object(reply, objection)
                continue

            self._transcript.add(reply)
            if reply.stop is Stop.PAUSED:
                continue
            if not reply.calls:
                return self._answer(Outcome(reply.text))

            results, outcome = await self._actions.perform(reply.calls)
            self._absorb(reply, results)
            if self._crew.planner is self._scope and any(map(_sets_plan, results)):
                return Outcome(reply.text, signal="update_plan")
            if outcome:
                return self._answer(outcome)

    async def _next_reply(self) -> Reply:
        while True:
            self._live = False
            step = await self._scope.effect(
                "step", self._step, inputs=self._transcript.messages[-1], overlaps=True
            )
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

    async def _step(self) -> ModelCalled | Compacted | AgentStopped:
        self._live = True
        try:
            if self._progress.verdict:
                raise AgentFailed(f"`{self._agent.id}` was stopped: {self._progress.verdict}")
            room = int((self._model.context_window - self._output_limit()) * 0.9)
            if self._transcript.tokens > room and (compacted := self._compaction(room)):
                return compacted
            return await self._call_model()
        except AgentFailed as failure:
            if not self._may_fail:
                raise
            return AgentStopped(str(failure))

    async def _call_model(self) -> ModelCalled | Compacted:
        await self._crew.before_call()
        try:
            with self._crew.limits.step(self._agent):
                messages = self._crew.people.steering(self._known_messages)
                messages = tuple(replace(each, text=self._crew.redact(each.text)) for each in messages)
                notice = self._notice()
                news = [*(_from_user(each.text) for each in messages), *filter(None, [notice])]
                start = time.monotonic()
                reply = await self._model.complete(self._request(news))
                return ModelCalled(reply, notice, messages, self._caps, round(time.monotonic() - start, 3))
        except ProviderError as error:
            if error.fault is Fault.OVERFLOW:
                if compacted := self._compaction(int(self._transcript.tokens * 0.8)):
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
            conversation=f"{self._crew.journal.run_id}/{self._scope.path}",
        )

    def _output_limit(self) -> int:
        share = 2 if self._agent.max_output_tokens else 4
        return min(self._output_tokens, self._model.context_window // share)

    def _notice(self) -> str:
        warnings = self._crew.limits.warnings(self._agent)
        notices = [text for name, text in warnings.items() if name not in self._warned]
        self._warned.update(warnings)
        notices += filter(None, [self._progress.warning(), *self._actions.workspace.take_notices()])
        return self._crew.redact("\n".join(f"[Runner] {each}" for each in notices))

    def _compaction(self, tokens: int) -> Compacted | None:
        return self._transcript.compaction(tokens, plan_of(self._crew.journal, self._agent.id))

    def _object(self, reply: Reply, objection: str) -> None:
        if reply.stop is Stop.CUT and not self._agent.max_output_tokens:
            self._output_tokens = 2 * DEFAULT_OUTPUT_TOKENS
        if reply.stop is Stop.DONE and reply.text.strip():
            self._transcript.add(reply)
        self._transcript.add(UserMessage(f"[Runner] {objection}"))

    def _answer(self, outcome: Outcome) -> Outcome:
        if self._agent.output_schema and not outcome.signal:
            return replace(outcome, text=json.dumps(objections.json_in(outcome.text), ensure_ascii=False))
        return outcome

    def _absorb(self, reply: Reply, results: Sequence[ToolResult]) -> None:
        for result in results:
            self._transcript.add(result)
        if self._live:
            self._progress.acted(reply.calls, results, self._actions.workspace.head)


def _from_user(text: str) -> str:
    return f"[Message from the user] {text}"


def _sets_plan(result: ToolResult) -> bool:
    return result.name == "update_plan" and not result.is_error
