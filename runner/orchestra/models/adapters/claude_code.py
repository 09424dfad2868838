"""Claude Code as a plain model: one turn a call, no tools of its own, and its calls handed back to us."""

import json
import re
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

import claude_agent_sdk as sdk

from orchestra.core.messages import Message, Reply, Stop, ToolCall, ToolResult, Usage
from orchestra.core.model import Endpoint, Fault, Model, ProviderError, Request
from orchestra.core.text import encodable

_SERVER = "team"
_PREFIX = f"mcp__{_SERVER}__"
_TRANSCRIPT_NOTE = (
    "The user's message is this conversation so far: <you> marks your own earlier turns, and <result> what"
    f" your tools returned. Take the next turn, calling tools as usual. Their names begin with {_PREFIX}."
)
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
# Retries, compaction and second tries would be requests that no budget has reserved.
_ONE_REQUEST = {
    "CLAUDE_CODE_MAX_RETRIES": "0",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK": "1",
    "CLAUDE_CODE_DISABLE_REFUSAL_FALLBACK": "1",
    "CLAUDE_CODE_DISABLE_REFUSAL_RETRY": "1",
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
    "CLAUDE_CODE_DISABLE_ENVIRONMENT_INFO": "1",
    "DISABLE_COMPACT": "1",
    "ENABLE_TOOL_SEARCH": "false",
}


@dataclass
class _Turn:
    """Built from the API's own events, since the CLI's messages would pass a cut-off call as whole."""

    text: str = ""
    calls: dict[int, dict[str, str]] = field(default_factory=dict)
    counts: dict[str, Any] = field(default_factory=dict)
    stop: str = ""
    is_whole: bool = False

    def add(self, event: dict[str, Any]) -> None:
        match event:
            case {"type": "message_start", "message": message}:
                self.counts = dict(message.get("usage") or {})
            case {"content_block": {"type": "tool_use", "id": call_id, "name": name}, "index": index}:
                self.calls[index] = {"id": call_id, "name": name.removeprefix(_PREFIX), "json": ""}
            case {"delta": {"type": "text_delta", "text": text}}:
                self.text += text
            case {"delta": {"partial_json": part}, "index": index} if index in self.calls:
                self.calls[index]["json"] += part
            case {"type": "message_delta", "delta": delta}:
                self.stop = delta.get("stop_reason") or ""
                self.counts |= {name: n for name, n in (event.get("usage") or {}).items() if n is not None}
            case {"type": "message_stop"}:
                self.is_whole = True

    @property
    def usage(self) -> Usage | None:
        names = ("input", "output", "cache_read_input", "cache_creation_input")
        fresh, output, read, write = (self.counts.get(f"{name}_tokens") or 0 for name in names)
        return Usage(fresh + read + write, output, read, write) if self.counts else None

    def failure(self, text: str, fault: Fault) -> ProviderError:
        return ProviderError(f"Claude Code: {text}", fault, usage=self.usage, maybe_billed=bool(self.counts))

    def reply(self) -> Reply:
        if self.stop not in _STOPS:
            raise self.failure(f"the reply stopped with `{self.stop}`.", Fault.TRANSIENT)
        if _STOPS[self.stop] is not Stop.TOOLS:
            return Reply(self.text, stop=_STOPS[self.stop], usage=self.usage)
        with suppress(ValueError):
            calls = [ToolCall(c["id"], c["name"], json.loads(c["json"] or "{}")) for c in self.calls.values()]
            if calls and all(isinstance(call.arguments, dict) for call in calls):
                return Reply(self.text, tuple(calls), Stop.TOOLS, usage=self.usage)
        return Reply(self.text, stop=Stop.BAD_CALL, stop_detail="arguments are not JSON", usage=self.usage)


class ClaudeCodeModel:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        # Started in an empty folder, the CLI finds no project whose settings or hooks it might obey.
        self._folder = TemporaryDirectory(prefix="orchestra-claude-")

    async def complete(self, request: Request) -> Reply:
        turn, complaints = _Turn(), list[str]()
        with TemporaryDirectory(dir=self._folder.name) as scratch:
            options = self._options(request, Path(scratch) / "system.md")
            options.stderr = complaints.append
            try:
                async with sdk.ClaudeSDKClient(options) as client:
                    await client.query(_prompt(request))
                    async for message in client.receive_response():
                        if isinstance(message, sdk.StreamEvent):
                            turn.add(message.event)
                        if turn.is_whole:
                            await client.interrupt()
                            return turn.reply()
                        if isinstance(message, sdk.ResultMessage) and message.is_error:
                            text = message.result or "; ".join(message.errors or [message.subtype])
                            raise turn.failure(text, _fault(text, message.api_error_status))
            except ProviderError:
                raise
            except Exception as error:  # The SDK also raises bare `Exception`.
                raise turn.failure(" ".join([str(error), *complaints[-3:]]), Fault.TRANSIENT) from error
        raise turn.failure("the reply broke off.", Fault.TRANSIENT)

    async def close(self) -> None:
        self._folder.cleanup()

    def _options(self, request: Request, system_file: Path) -> sdk.ClaudeAgentOptions:
        # A file, because an argument has a length limit and shows in every process list.
        system_file.write_text(encodable(f"{request.system}\n\n{_TRANSCRIPT_NOTE}"), encoding="utf-8")
        tools = [
            sdk.SdkMcpTool(tool.name, tool.description, {"properties": {}, **tool.parameters}, _decline)
            for tool in request.tools
        ]
        return sdk.ClaudeAgentOptions(
            model=self._endpoint.name,
            system_prompt={"type": "file", "path": str(system_file)},
            tools=[],
            mcp_servers={_SERVER: sdk.create_sdk_mcp_server(_SERVER, tools=tools)} if tools else {},
            strict_mcp_config=True,
            setting_sources=[],
            permission_mode="dontAsk",
            # Otherwise an `@/path` in a tool's output makes the CLI read that file from the host.
            verbatim_prompts=True,
            max_turns=1,
            include_partial_messages=True,
            max_buffer_size=64 * 2**20,
            effort=cast(Any, request.reasoning_effort),
            cwd=self._folder.name,
            env=self._environment(request),
            extra_args={"no-session-persistence": None},
        )

    def _environment(self, request: Request) -> dict[str, str]:
        env = {**_ONE_REQUEST, "CLAUDE_CODE_MAX_OUTPUT_TOKENS": str(request.max_output_tokens)}
        if self._endpoint.base_url:
            env["ANTHROPIC_BASE_URL"] = self._endpoint.base_url
        if key := self._endpoint.api_key:
            # The CLI prefers an API key to a token, and would bill the wrong account.
            env |= dict.fromkeys(("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"), "")
            env["ANTHROPIC_API_KEY" if key.startswith("sk-ant-api") else "CLAUDE_CODE_OAUTH_TOKEN"] = key
        return env


async def _decline(arguments: object) -> dict[str, Any]:
    return {"content": [{"type": "text", "text": "Orchestra runs this call."}], "is_error": True}


async def _prompt(request: Request) -> AsyncIterator[dict[str, Any]]:
    # A block for each message keeps the earlier ones a stable prefix, which the prompt cache needs.
    blocks = [{"type": "text", "text": encodable(_spell(message))} for message in request.messages]
    yield {"type": "user", "message": {"role": "user", "content": blocks}, "parent_tool_use_id": None}


def _spell(message: Message) -> str:
    if isinstance(message, ToolResult):
        failed = " failed" if message.is_error else ""
        return f'<result of="{message.call_id}"{failed}>\n{_escape(message.text)}\n</result>'
    if isinstance(message, Reply):
        calls = [
            f"Call {c.id}: {c.name} {json.dumps(c.arguments, ensure_ascii=False)}" for c in message.calls
        ]
        return "\n".join(filter(None, ["<you>", message.text, *calls, "</you>"]))
    return f"<user>\n{message.text}\n</user>"


def _escape(output: str) -> str:
    """A tool's output cannot end its own block and speak as the user."""
    return re.sub(r"</(result>\s*<(?:user|you|result)\b)", r"<\\/\1", output)


def _fault(text: str, status: int | None) -> Fault:
    if re.search(r"prompt is too long|context window", text, re.I):
        return Fault.OVERFLOW
    if re.search(r"(usage|spend|weekly|session|your)[ _]limit|credit balance", text, re.I):
        return Fault.QUOTA
    if re.search(r"/login|not logged in", text, re.I):
        return Fault.AUTH
    return Fault.RATE_LIMIT if status == 429 else _FAULTS.get(status or 0, Fault.TRANSIENT)


def create(endpoint: Endpoint) -> Model:
    return ClaudeCodeModel(endpoint)
