"""Answers the model calls of one launch of an engine's program, and records each as a step."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from orchestra.agents.engines.conversation import ConversationFiles, moved
from orchestra.agents.engines.final_message import find_error
from orchestra.agents.engines.history import ASIDE, SAVE, STEP, TOOL, added_text
from orchestra.agents.engines.member import EngineMember
from orchestra.agents.second_ask import SecondAsk
from orchestra.core.concurrency import background, uninterrupted
from orchestra.core.effects import AgentStopped, Effect, EngineSaved, ModelCalled, ToolUsed
from orchestra.core.errors import AgentFailed, ToolError
from orchestra.core.messages import Reply, ToolResult, UserMessage
from orchestra.core.model import Fault, ProviderError
from orchestra.core.programs import ProgramHost
from orchestra.core.text import clip, encodable
from orchestra.core.workspace import Workspace

if TYPE_CHECKING:
    from orchestra.models.gateway.call import GatewayCall

E = TypeVar("E", bound=Effect)
_MAX_RESULT_LENGTH = 30_000
# A program can cure these itself, by a summary or a plainer request.
_CURABLE = (Fault.OVERFLOW, Fault.REJECTED)
_MAX_CURES = 3


class TurnOver(Exception):
    """A recorded step says that the program goes no further. The text is why it failed, if it did."""


class Steps:
    """The steps of one launch."""

    def __init__(
        self,
        member: EngineMember,
        workspace: Workspace,
        sandbox: ProgramHost,
        files: ConversationFiles,
        ask: SecondAsk | None,
    ) -> None:
        self.calls = 0
        self.last: Reply | None = None
        """The last step's reply, as the program got it. None from when it asks for the next."""
        self.had_tools = False
        """Whether the program has offered its model any tool."""
        self.errors: list[ProviderError] = []
        """The provider's refusals since the last step."""
        self._member = member
        self._scope = member.context.scope
        self._services = member.context.services
        self._history = member.history
        self._workspace = workspace
        self._keeps_files = workspace is member.context.workspace
        self._sandbox = sandbox
        self._files = files
        self._ask = ask
        self._paid_for = member.history.unsaved
        """Replies whose work was lost with the last sandbox. They are served again, and not bought again."""
        self._answered_at = time.monotonic()
        self._is_paid = False
        self._has_attachments = False

    async def serve(self, call: "GatewayCall") -> None:
        """Answer one call. Raises whatever stops the agent or the run."""
        self.calls += 1
        series = ASIDE if self._is_aside(call) else STEP
        self.had_tools |= bool(call.tools)
        before, self.last = self.last, None if series == STEP else self.last
        results = await self._record_results(call, before)
        if again := next((each for each in self._paid_for if each.series == series), None):
            self._paid_for.remove(again)
            called = again.called
        else:
            try:
                called = await self._take_step(call, series, results)
            except ProviderError as error:
                self.errors.append(error)
                if error.fault not in _CURABLE or len(self.errors) > _MAX_CURES:
                    raise
                call.refuse(error)
                return
        if called.attached or not self._has_attachments:
            await self._member.briefing.copy_attachments(self._workspace)
            self._has_attachments = True
        reply = _at(called, self._sandbox.workdir)
        if series == STEP:
            self.last, self.errors = reply, []
        self._answered_at = time.monotonic()
        call.answer(reply)

    async def snapshot(self, awaited: Sequence[str] = ()) -> EngineSaved:
        """Checkpoint the files and store the conversation. Raises if the sandbox has died."""
        calls = len(self._history.calls)
        if self._keeps_files:
            await self._workspace.checkpoint()
        conversation = await self._files.save(awaited)
        # A workspace whose sandbox dies takes no checkpoint, and does not raise.
        if not self._sandbox.alive:
            raise ToolError("The sandbox ended unexpectedly.")
        return EngineSaved(conversation, calls, self._sandbox.workdir)

    def _is_aside(self, call: "GatewayCall") -> bool:
        said = "\n".join(message.text for message in call.new[-2:] if isinstance(message, UserMessage))
        # The first request holds the task, which may quote anything.
        is_known = len(call.new) < len(call.messages) and any(
            phrase in said for phrase in self._member.engine.side_requests
        )
        return is_known or (self.had_tools and not call.tools)

    async def _record_results(self, call: "GatewayCall", reply: Reply | None) -> list[ToolResult]:
        """Record the tool results that a call brings, and return them."""
        results = [message for message in call.new if isinstance(message, ToolResult)]
        new = [result for result in results if result.call_id in self._history.unanswered]
        # The program does not say how long each took.
        seconds = round((time.monotonic() - self._answered_at) / max(1, len(new)), 3)
        for result in map(self._member.engine.read_result, new):
            text = encodable(clip(result.text, _MAX_RESULT_LENGTH)) or "[No output]"
            used = partial(known, ToolUsed(replace(result, text=text, media=()), seconds))
            await self._scope.effect(TOOL, used, workspace=self._workspace if self._keeps_files else None)
        self._history.catch_up()
        if reply and reply.calls and results:
            self._member.detector.record_calls(reply.calls, results, self._workspace.head)
        return results

    async def _take_step(
        self, call: "GatewayCall", series: str, results: Sequence[ToolResult]
    ) -> ModelCalled:
        """Save the program's work while the model is called, and record both before the program goes on."""
        self._is_paid = False
        async with background() as start:
            saving = start(self._save(results) if series == STEP else asyncio.sleep(0))
            step = start(self._scope.effect(series, lambda: self._step(call, series, saving), overlaps=True))
            try:
                await asyncio.wait([step, saving])
            except asyncio.CancelledError:
                # A reply that is paid for is recorded, however the run stops.
                if self._is_paid:
                    await uninterrupted(asyncio.gather(step, return_exceptions=True))
                raise
        self._history.catch_up()
        taken = step.result()
        saving.result()
        if not isinstance(taken, ModelCalled):
            # Only a replay is handed an `AgentStopped` here.
            raise TurnOver(taken.reason if isinstance(taken, AgentStopped) else "")
        return taken

    async def _save(self, results: Sequence[ToolResult]) -> None:
        if any(call.series == STEP for call in self._history.unsaved):
            mark = self._member.engine.result_mark
            awaited = [mark.replace("{}", result.call_id) for result in results[-1:] if mark]
            await record_save(self._member, self._workspace, await self.snapshot(awaited))

    async def _step(self, call: "GatewayCall", series: str, saving: asyncio.Task[None]) -> Effect:
        if self._ask and series == STEP:
            self._ask.continued = self._history.has_used_tools
            taken = await self._ask.step(lambda: self._forward(call, series))
        else:
            taken = await self._forward(call, series)
        self._is_paid = True
        await asyncio.wait([saving])
        return taken

    async def _forward(self, call: "GatewayCall", series: str) -> ModelCalled:
        member = self._member
        if member.detector.stop_reason:
            raise AgentFailed(f"{member.label} was stopped: {member.detector.stop_reason}")
        with self._services.limits.step(member.agent):
            news = ModelCalled(Reply())
            if series == STEP:
                news = member.briefing.next(self._workspace, self._sandbox, member.detector.warning())
            added = [(call.place, text)] if (text := added_text(news)) else []
            start = time.monotonic()
            reply = await call.forward([*self._history.added, *added])
            seconds = round(time.monotonic() - start, 3)
        if series == STEP:
            member.detector.record_reply(reply, find_error(reply, member.agent.output_schema))
        caps = tuple(cap.name for cap in member.context.caps)
        return replace(news, reply=reply, caps=caps, seconds=seconds, place=call.place if added else "")


async def known(result: E) -> E:
    """Return an effect's result that is at hand already."""
    return result


async def record_save(member: EngineMember, workspace: Workspace, saved: EngineSaved) -> None:
    """Record a conversation in the middle of a prompt, together with the workspace's files."""
    scope, keeps_files = member.context.scope, workspace is member.context.workspace
    # It takes the number of the step that follows, so that a replay's saves can be compared with these.
    scope.advance_to({SAVE: member.history.position[STEP]})
    await scope.effect(
        SAVE, partial(known, saved), workspace=workspace if keeps_files else None, changes_files=keeps_files
    )
    await scope.settle()
    member.history.catch_up()


def _at(called: ModelCalled, workdir: str) -> Reply:
    """Return a step's reply for a clone at `workdir`, which may not be where it was when the reply was made."""

    def move(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: move(item) for key, item in value.items()}
        if isinstance(value, list):
            return [move(item) for item in value]
        return moved(value, called.workdir, workdir) if isinstance(value, str) else value

    reply = called.reply
    calls = tuple(replace(call, arguments=move(call.arguments)) for call in reply.calls)
    return reply if calls == reply.calls else replace(reply, calls=calls, raw={})
