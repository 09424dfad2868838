"""Executes the tool calls in a model's reply."""

import asyncio
import time
from collections.abc import Sequence
from itertools import groupby

from orchestra.agents.attached import SandboxCopies
from orchestra.agents.control_tools import ControlTool, FinalTool, Handled
from orchestra.agents.outcome import Outcome
from orchestra.agents.services import RunServices
from orchestra.agents.touched_paths import touched_paths
from orchestra.core.attachments import MAX_FILES
from orchestra.core.effects import ToolUsed
from orchestra.core.errors import ToolError
from orchestra.core.media import BadMedia
from orchestra.core.messages import ToolCall, ToolResult
from orchestra.core.text import clip, encodable, inert, one_line, suggest
from orchestra.core.tool import Tool, ToolOutput, needs_approval
from orchestra.core.workspace import Workspace
from orchestra.journal.scope import Scope
from orchestra.tools.toolbox import needs_sandbox


class ToolExecutor:
    """Executes one agent's tool calls, and records each result with its secrets redacted."""

    def __init__(
        self,
        services: RunServices,
        scope: Scope,
        workspace: Workspace,
        tools: Sequence[Tool],
        controls: Sequence[ControlTool],
        output_limit: int,
    ) -> None:
        self.workspace = workspace
        self.attachments = SandboxCopies(services.toolbox.media, workspace)
        self._services = services
        self._scope = scope
        self._tools = {tool.spec.name: tool for tool in tools}
        self._controls = {control.spec.name: control for control in controls}
        self._output_limit = output_limit
        self._guides_seen: set[str] = set()

    async def execute(self, calls: Sequence[ToolCall]) -> tuple[list[ToolResult], Outcome | None]:
        """Return a result for each call, in order, and the outcome if one of the calls ended the turn."""
        results: dict[str, ToolResult] = {}
        outcome = None
        final_tools_last = sorted(
            calls, key=lambda call: isinstance(self._controls.get(call.name), FinalTool)
        )
        for name, neighbours in groupby(final_tools_last, key=lambda call: call.name):
            batch = list(neighbours)
            if name not in self._controls:
                for call in batch:
                    results[call.id] = await self._use_tool(call)
                continue
            await self._scope.settle()
            for call, handled in zip(
                batch, await self._controls[name].handle(batch, self._scope), strict=True
            ):
                if isinstance(handled, Outcome) and any(result.is_error for result in results.values()):
                    handled = ToolError("Your turn goes on, because another call in this reply failed.")
                if isinstance(handled, Outcome):
                    outcome = outcome or handled
                results[call.id] = await self._record_control_result(call, handled)
        return [results[call.id] for call in calls], outcome

    async def _use_tool(self, call: ToolCall) -> ToolResult:
        tool = self._tools.get(call.name)

        async def use() -> ToolUsed:
            start = time.monotonic()
            answer = await self._call(tool, call)
            guides = self._new_guides(call)
            extra = "".join(f"\n\n[Guidance from {path}]\n{text}" for path, text in guides.items())
            return ToolUsed(
                self._result(call, answer, extra), round(time.monotonic() - start, 3), tuple(guides)
            )

        used = await self._scope.effect(
            "tool", use, inputs=call, workspace=self.workspace, changes_files=bool(tool and tool.writes)
        )
        self._guides_seen.update(used.guides)
        return used.result

    async def _call(self, tool: Tool | None, call: ToolCall) -> str | ToolOutput | ToolError:
        if tool is None:
            return ToolError(
                f"You have no tool `{call.name}`. {suggest(call.name, self._tools | self._controls)}"
            )
        if self._services.planner and needs_approval(tool):
            return ToolError(f"`{call.name}` is off until the plan is approved. Read and search, then plan.")
        try:
            if needs_sandbox([call.name]):
                await self.attachments.ensure()
            answer = await tool.call(call.arguments, self.workspace)
        except ToolError as error:
            return error
        return await self._stored(answer) if isinstance(answer, ToolOutput) and answer.files else answer

    async def _stored(self, output: ToolOutput) -> ToolOutput:
        """Store a tool's files. The model is told of any that cannot be shown."""
        texts, media = [output.text], list(output.media)
        for file in output.files[:MAX_FILES]:
            name = one_line(inert(self._services.redact(file.name)), 200)
            try:
                media.append(await asyncio.to_thread(self._services.toolbox.media.put, name, file.data))
            except BadMedia as error:
                texts.append(f"[{name} cannot be shown. {error}]")
        if len(output.files) > MAX_FILES:
            texts.append(f"[Only the first {MAX_FILES} of {len(output.files)} files are shown.]")
        return ToolOutput("\n".join(texts), tuple(media))

    async def _record_control_result(self, call: ToolCall, handled: Handled) -> ToolResult:
        async def answer() -> ToolUsed:
            return ToolUsed(self._result(call, "Done." if isinstance(handled, Outcome) else handled))

        return (await self._scope.effect("tool", answer, inputs=call)).result

    def _result(self, call: ToolCall, answer: str | ToolOutput | ToolError, extra: str = "") -> ToolResult:
        output = answer if isinstance(answer, ToolOutput) else ToolOutput(str(answer))
        # Most tools shorten their own output and say how to see the rest. This limits those that do not.
        text = clip(self._services.redact(output.text), self._output_limit + 1000) + self._services.redact(
            extra
        )
        return ToolResult(
            call.id, call.name, encodable(text) or "[No output]", isinstance(answer, ToolError), output.media
        )

    def _new_guides(self, call: ToolCall) -> dict[str, str]:
        """Return the guidance files and lessons, by name, that apply to a call and are new to the agent."""
        found = (guide for path in touched_paths(call) for guide in self._services.guides_for(path))
        return {path: text for path, text in found if path not in self._guides_seen}
