"""The agent loop: call the model, run its tool calls, and repeat until it finishes."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial

from orchestra.agents import reply_errors
from orchestra.agents.attached import introduce
from orchestra.agents.compaction import MessageHistory
from orchestra.agents.inbox import from_user
from orchestra.agents.loop_detector import LoopDetector
from orchestra.agents.notices import Notices
from orchestra.agents.outcome import Outcome
from orchestra.agents.prompt_files import prompt
from orchestra.agents.second_ask import SecondAsk
from orchestra.agents.services import RunServices
from orchestra.agents.tool_executor import ToolExecutor
from orchestra.config.schema import Agent
from orchestra.core.codec import to_json
from orchestra.core.effects import AgentStarted, AgentStopped, Announced, Compacted, ModelCalled, Remembered
from orchestra.core.errors import AgentFailed
from orchestra.core.media import Media
from orchestra.core.messages import Reply, Stop, ToolResult, UserMessage
from orchestra.core.model import AgentModel, Fault, ProviderError, Request
from orchestra.core.spec import RunSpec
from orchestra.journal.scope import Scope
from orchestra.tools.artifacts import plan_of

DEFAULT_OUTPUT_TOKENS = 16_000
# Faults of one agent's own model or conversation. Any other means that the provider is failing the run.
AGENT_FAULTS = (Fault.UNKNOWN_MODEL, Fault.REJECTED, Fault.NO_TOOLS)


class AgentLoop:
    """One agent's conversation with its model.

    Whatever depends on timing is decided inside an effect, so a resumed run rebuilds the same conversation.
    """

    def __init__(
        self,
        services: RunServices,
        agent: Agent,
        scope: Scope,
        model: AgentModel,
        caps: Sequence[str],
        started: AgentStarted,
        executor: ToolExecutor,
        *,
        may_fail: bool,
        may_ask_again: Callable[[], Awaitable[bool]] | None = None,
        media: Sequence[Media] = (),
        sees_attachments: bool = True,
    ) -> None:
        """With `may_fail`, the team can continue without this agent, so its failure is recorded as a result.

        `may_ask_again` says whether an agent that stops with plain text should be asked for its outcome.
        `media` is shown with the first task, after the run's attachments.
        """
        self._may_ask_again = may_ask_again
        self._scope = scope
        self._services = services
        self._agent = agent
        self._model = model
        self._caps = tuple(caps)
        self._started = started
        self._executor = executor
        self._may_fail = may_fail
        self._history = MessageHistory(len(to_json(started)), model.context_window)
        self._media = tuple(media)
        self._sees_attachments = sees_attachments
        self._detector = LoopDetector()
        self._known_messages = set(started.old_messages)
        self._notices = Notices(services, agent)
        self._output_tokens = agent.max_output_tokens or DEFAULT_OUTPUT_TOKENS
        self._live = False
        """Whether the current step is happening now, as opposed to being read back from the journal."""

    async def turn(self, task: str) -> Outcome:
        """Work on a task until the agent ends its turn."""
        self._pin_task(task)
        ask: SecondAsk | None = None
        while True:
            reply = await self._next_reply(ask)
            if isinstance(reply, Outcome):
                return reply
            error = reply_errors.find_error(reply, self._agent.output_schema)
            if self._live:
                self._detector.record_reply(reply, error)
            if error:
                self._reject(reply, error)
                continue

            self._history.add(reply)
            if reply.stop is Stop.PAUSED:
                continue
            if not reply.calls:
                if ask or not (ask := await self._ask_again(reply)):
                    return self._with_parsed_answer(Outcome(reply.text))
                continue

            if ask:
                ask.continued = True
            results, outcome = await self._executor.execute(reply.calls)
            self._add_results(reply, results)
            if self._services.planner is self._scope and any(map(_sets_plan, results)):
                return Outcome(reply.text, signal="update_plan")
            if outcome:
                return self._with_parsed_answer(outcome)

    def _pin_task(self, task: str) -> None:
        """Add a task to the history. The first one comes with the goal's attachments."""
        if self._history.messages:
            self._history.pin(task)
            return
        specs = self._services.journal.payloads(RunSpec) if self._sees_attachments else []
        if files := [media for spec in specs for media in spec.attachments]:
            note = self._introduction(files)
            self._executor.attachments.files += files
            self._history.pin(f"{task}\n\n{note.text}", (*note.media, *self._media))
        else:
            self._history.pin(task, self._media)

    def _introduction(self, files: Sequence[Media]) -> UserMessage:
        tools = [tool.name for tool in self._started.tools]
        return UserMessage(*introduce(files, tools, self._model.context_window))

    def _new_attachments(self) -> tuple[Media, ...]:
        """Return the files that people have sent, and that this agent has not been told of."""
        sent = self._services.inbox.attachments.values() if self._sees_attachments else ()
        return tuple(media for media in sent if media not in self._executor.attachments.files)

    async def _ask_again(self, reply: Reply) -> SecondAsk | None:
        """Ask an agent that stopped with plain text to call `finish` or continue, if that is allowed."""
        if not self._may_ask_again or self._services.planner or not await self._may_ask_again():
            return None
        self._history.add(UserMessage(prompt("second_ask")))
        changed = await self._scope.effect("second_ask", self._has_changed_files)
        return SecondAsk(
            self._agent.id, reply.text, self._services.limits, self._services.redact, changed.value
        )

    async def _has_changed_files(self) -> Remembered:
        checkpoints = self._services.checkpoints
        return Remembered(
            bool(
                await asyncio.to_thread(checkpoints.changes, checkpoints.base, self._executor.workspace.head)
            )
        )

    async def _next_reply(self, ask: SecondAsk | None) -> Reply | Outcome:
        """Return the model's next reply, or the earlier plain answer if a second ask was cut short."""
        while True:
            self._live = False
            step = await self._scope.effect(
                "step", partial(self._step, ask), inputs=self._history.messages[-1], overlaps=True
            )
            if isinstance(step, Announced):
                assert ask
                return Outcome(ask.answer)
            if isinstance(step, AgentStopped):
                raise AgentFailed(step.reason)
            if isinstance(step, Compacted):
                self._history.apply(step)
                continue
            for message in step.messages:
                self._known_messages.add(message.id)
                self._history.pin(from_user(message.text))
            if step.attached:
                note = self._introduction(step.attached)
                self._executor.attachments.files += step.attached
                self._history.pin(note.text, note.media)
            if step.notice:
                self._history.add(UserMessage(step.notice))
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
        """Compact the history if it is too long. Otherwise call the model."""
        if self._detector.stop_reason:
            raise AgentFailed(f"`{self._agent.id}` was stopped: {self._detector.stop_reason}")
        limit = self._input_limit()
        if self._history.tokens > limit and (compacted := self._compaction(limit)):
            return compacted
        return await self._call_model()

    async def _call_model(self) -> ModelCalled | Compacted:
        await self._services.before_call()
        try:
            with self._services.limits.step(self._agent):
                messages = self._services.inbox.steering(self._known_messages)
                messages = tuple(
                    replace(message, text=self._services.redact(message.text)) for message in messages
                )
                notice, attached = self._notice(), self._new_attachments()
                extra_messages = [
                    *(UserMessage(from_user(message.text)) for message in messages),
                    *([self._introduction(attached)] if attached else []),
                    *([UserMessage(notice)] if notice else []),
                ]
                start = time.monotonic()
                reply = await self._model.complete(self._request(extra_messages))
                seconds = round(time.monotonic() - start, 3)
                return ModelCalled(reply, notice, messages, self._caps, seconds, attached)
        except ProviderError as error:
            if error.fault is Fault.OVERFLOW:
                if compacted := self._compaction(min(self._input_limit(), int(self._history.tokens * 0.8))):
                    return compacted
                raise AgentFailed(
                    f"The instructions, tools and task of `{self._agent.id}` alone overflow the context window of"
                    f" {self._model.name}. Shorten them, or use another model. {error}"
                ) from error
            if self._may_fail and error.fault in AGENT_FAULTS:
                raise AgentFailed(str(error)) from error
            raise

    def _request(self, extra_messages: Sequence[UserMessage]) -> Request:
        return Request(
            system=self._started.system,
            messages=[*self._history.messages, *extra_messages],
            tools=self._started.tools,
            max_output_tokens=self._output_limit(),
            temperature=self._agent.temperature,
            reasoning_effort=self._agent.reasoning_effort,
            provider_options=self._agent.provider_options,
            conversation=f"{self._services.journal.run_id}/{self._scope.path}",
            read=self._services.toolbox.media.get,
            redact=self._services.redact,
        )

    def _input_limit(self) -> int:
        return int((self._model.context_window - self._output_limit()) * 0.9)

    def _output_limit(self) -> int:
        share = 2 if self._agent.max_output_tokens else 4
        return min(self._output_tokens, self._model.context_window // share)

    def _notice(self) -> str:
        """Return what the runner has to tell the agent before this step, such as a near limit."""
        return self._notices.take(self._detector.warning(), *self._executor.workspace.take_notices())

    def _compaction(self, tokens: int) -> Compacted | None:
        return self._history.compaction(tokens, plan_of(self._services.journal, self._agent.id))

    def _reject(self, reply: Reply, error: str) -> None:
        """Tell the model why its reply could not be used."""
        if reply.stop is Stop.CUT and not self._agent.max_output_tokens:
            self._output_tokens = 2 * DEFAULT_OUTPUT_TOKENS
        if reply.stop is Stop.DONE and reply.text.strip():
            self._history.add(reply)
        self._history.add(UserMessage(f"[Runner] {error}"))

    def _with_parsed_answer(self, outcome: Outcome) -> Outcome:
        return reply_errors.with_parsed_answer(outcome, self._agent.output_schema)

    def _add_results(self, reply: Reply, results: Sequence[ToolResult]) -> None:
        for result in results:
            self._history.add(result)
        if self._live:
            self._detector.record_calls(reply.calls, results, self._executor.workspace.head)


def _sets_plan(result: ToolResult) -> bool:
    return result.name == "update_plan" and not result.is_error
