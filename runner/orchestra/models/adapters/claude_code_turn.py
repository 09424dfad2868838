"""One reply of Claude Code, built from the API's own events: its messages pass a cut-off call as whole."""

import asyncio
import json
import re
from contextlib import suppress
from typing import Any

import claude_agent_sdk as sdk

from orchestra.core.messages import Reply, Stop, ToolCall, Usage
from orchestra.core.model import Fault, ProviderError

SERVER = "team"
TOOL_PREFIX = f"mcp__{SERVER}__"
_STOPS = {
    "end_turn": Stop.DONE,
    "stop_sequence": Stop.DONE,
    "tool_use": Stop.TOOLS,
    "max_tokens": Stop.CUT,
    "model_context_window_exceeded": Stop.CUT,
    "refusal": Stop.REFUSED,
    "pause_turn": Stop.PAUSED,
    "schema_enforcement_failed": Stop.BAD_CALL,
}
_FAULTS = {400: Fault.REJECTED, 401: Fault.AUTH, 402: Fault.QUOTA, 403: Fault.AUTH, 404: Fault.UNKNOWN_MODEL}
_LONGEST_REPLY_SECONDS = 1800


class ClaudeCodeTurn:
    def __init__(self, max_output_tokens: int) -> None:
        self.error = ""
        self._status: int | None = None
        self._limit = max_output_tokens
        self._text, self._stop = "", ""
        self._calls: dict[int, dict[str, str]] = {}
        self._counts: dict[str, Any] = {}
        self._refused = False
        self._ended = asyncio.Event()

    async def hold(self, arguments: object) -> dict[str, Any]:
        """Answer any tool call once the reply has ended.

        An earlier answer could make the CLI drop the rest.
        """
        with suppress(TimeoutError):
            await asyncio.wait_for(self._ended.wait(), _LONGEST_REPLY_SECONDS)
        return {"content": [{"type": "text", "text": "Orchestra runs this call."}]}

    def add(self, message: object) -> None:
        match message:
            case sdk.StreamEvent(event=event):
                self._add_event(event)
            case sdk.SystemMessage(subtype=subtype) if "refusal" in subtype:
                self._refused = True
            case sdk.AssistantMessage(error=str()):
                self._ended.set()
            case sdk.ResultMessage():
                self._add_result(message)

    def reply(self) -> Reply:
        stop = _STOPS.get(self._stop)
        if stop is None:
            text = self.error or (f"it stopped with `{self._stop}`" if self._stop else "the reply broke off")
            begun = bool(self._counts) or "was lost" in text
            fault = _fault(text, self._status)
            raise ProviderError(f"Claude Code: {text}", fault, usage=self._usage(), maybe_billed=begun)
        if stop is not Stop.TOOLS:
            return Reply(self._text, stop=stop, usage=self._usage())
        with suppress(ValueError):
            calls = [
                ToolCall(c["id"], c["name"], json.loads(c["json"] or "{}")) for c in self._calls.values()
            ]
            if calls and all(isinstance(call.arguments, dict) for call in calls):
                return Reply(self._text, tuple(calls), Stop.TOOLS, usage=self._usage())
        return Reply(self._text, stop=Stop.BAD_CALL, usage=self._usage())

    def _add_event(self, event: dict[str, Any]) -> None:
        match event:
            case {"type": "message_start", "message": message}:
                self._counts = dict(message.get("usage") or {})
            case {"content_block": {"type": "tool_use", "id": call_id, "name": name}, "index": index}:
                self._calls[index] = {"id": call_id, "name": name.removeprefix(TOOL_PREFIX), "json": ""}
            case {"delta": {"type": "text_delta", "text": text}}:
                self._text += text
            case {"delta": {"partial_json": part}, "index": index} if index in self._calls:
                self._calls[index]["json"] += part
            case {"type": "message_delta", "delta": delta}:
                self._stop = delta.get("stop_reason") or ""
                self._counts |= {name: n for name, n in (event.get("usage") or {}).items() if n is not None}
            case {"type": "message_stop"}:
                self._ended.set()

    def _add_result(self, result: sdk.ResultMessage) -> None:
        self.error, self._status = (result.result or "") if result.is_error else "", result.api_error_status
        written = sum(usage["outputTokens"] for usage in (result.model_usage or {}).values())
        # On a refusal or a cut-off call, the CLI may keep the stream's last event to itself.
        if not self._stop and not self.error and (self._refused or written >= self._limit):
            self._counts["output_tokens"] = written
            self._stop = "refusal" if self._refused else "max_tokens"

    def _usage(self) -> Usage | None:
        names = ("input", "output", "cache_read_input", "cache_creation_input")
        fresh, output, read, write = (self._counts.get(f"{name}_tokens") or 0 for name in names)
        return Usage(fresh + read + write, output, read, write) if self._counts else None


def _fault(text: str, status: int | None) -> Fault:
    if re.search(r"prompt is too long|context window", text, re.I):
        return Fault.OVERFLOW
    if re.search(r"(?<!not your )(usage|spend|weekly|session|your)[ _]limit|credit balance", text, re.I):
        return Fault.QUOTA
    if re.search(r"/login|not logged in", text, re.I):
        return Fault.AUTH
    return Fault.RATE_LIMIT if status == 429 else _FAULTS.get(status or 0, Fault.TRANSIENT)
