"""Claude Code as a plain model: one turn a call, no tools of its own, and its calls handed back to us."""

import json
import re
from collections.abc import AsyncIterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

import claude_agent_sdk as sdk

from orchestra.core.messages import Message, Reply, ToolResult
from orchestra.core.model import Endpoint, Model, Request
from orchestra.core.text import encodable
from orchestra.models.adapters.anthropic import content_block
from orchestra.models.adapters.claude_code_turn import SERVER, TOOL_PREFIX, ClaudeCodeTurn
from orchestra.models.adapters.transcript import captioned
from orchestra.models.media_fitting import media_in

_TRANSCRIPT_NOTE = (
    "The user's message is this conversation so far: <you> marks your own earlier turns, and <result> what"
    f" your tools returned. Take the next turn, calling tools as usual. Their names begin with {TOOL_PREFIX}."
)
# Retries, compaction and second tries would be requests that no budget has reserved.
_ONE_REQUEST = {
    "CLAUDE_CODE_MAX_RETRIES": "0",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK": "1",
    "CLAUDE_CODE_DISABLE_REFUSAL_FALLBACK": "1",
    "CLAUDE_CODE_DISABLE_REFUSAL_RETRY": "1",
    "DISABLE_COMPACT": "1",
}
# The CLI's own notes would tell the model of the host and of `_NO_SECOND_REQUEST`, and spoil the cache.
_NOTHING_ADDED = {
    "CLAUDE_CODE_DISABLE_ATTACHMENTS": "1",
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
    "CLAUDE_CODE_DISABLE_CURRENT_DATE": "1",
    "CLAUDE_CODE_DISABLE_ENVIRONMENT_INFO": "1",
    "CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS": "1",
    "ENABLE_TOOL_SEARCH": "false",
    "FORCE_PROMPT_CACHING_5M": "1",
}
# Whatever `max_turns` says, the CLI asks again after an empty or broken reply, unless its budget is spent.
_NO_SECOND_REQUEST = 1e-6
_EFFORTS = {"none": None, "minimal": "low"}


class ClaudeCodeModel:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        # Started in an empty folder, the CLI finds no project whose settings or hooks it might obey.
        self._folder = TemporaryDirectory(prefix="orchestra-claude-")

    async def complete(self, request: Request) -> Reply:
        turn, stderr_lines = ClaudeCodeTurn(request.max_output_tokens), list[str]()
        with TemporaryDirectory(dir=self._folder.name) as scratch:
            options = self._options(request, Path(scratch) / "system.md", turn)
            options.stderr = stderr_lines.append
            try:
                async with sdk.ClaudeSDKClient(options) as client:
                    await client.query(_prompt(request))
                    async for message in client.receive_response():
                        turn.add(message)
            except Exception as error:  # The SDK also raises bare `Exception`.
                turn.error = turn.error or " ".join([str(error), *stderr_lines[-3:]])
        return turn.reply()

    async def close(self) -> None:
        self._folder.cleanup()

    def _options(self, request: Request, system_file: Path, turn: ClaudeCodeTurn) -> sdk.ClaudeAgentOptions:
        # A file, because an argument has a length limit and shows in every process list.
        system_file.write_text(encodable(f"{request.system}\n\n{_TRANSCRIPT_NOTE}"), encoding="utf-8")
        tools = [
            sdk.SdkMcpTool(tool.name, tool.description, {"properties": {}, **tool.parameters}, turn.hold)
            for tool in request.tools
        ]
        return sdk.ClaudeAgentOptions(
            model=self._endpoint.name,
            system_prompt={"type": "file", "path": str(system_file)},
            tools=[],
            mcp_servers={SERVER: sdk.create_sdk_mcp_server(SERVER, tools=tools)} if tools else {},
            strict_mcp_config=True,
            setting_sources=[],
            permission_mode="dontAsk",
            allowed_tools=[TOOL_PREFIX + tool.name for tool in tools],
            # Otherwise an `@/path` in a tool's output makes the CLI read that file from the host.
            verbatim_prompts=True,
            max_turns=1,
            max_budget_usd=_NO_SECOND_REQUEST,
            include_partial_messages=True,
            max_buffer_size=64 * 2**20,
            effort=cast(Any, _EFFORTS.get(request.reasoning_effort or "none", request.reasoning_effort)),
            cwd=self._folder.name,
            env=self._environment(request),
            extra_args={"no-session-persistence": None},
        )

    def _environment(self, request: Request) -> dict[str, str]:
        env = {
            **_ONE_REQUEST,
            **_NOTHING_ADDED,
            "CLAUDE_CODE_MAX_OUTPUT_TOKENS": str(request.max_output_tokens),
        }
        if self._endpoint.base_url:
            env["ANTHROPIC_BASE_URL"] = self._endpoint.base_url
        if key := self._endpoint.api_key:
            # The CLI prefers an API key to a token, and would bill the wrong account.
            env |= dict.fromkeys(("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"), "")
            env["ANTHROPIC_API_KEY" if key.startswith("sk-ant-api") else "CLAUDE_CODE_OAUTH_TOKEN"] = key
        return env


async def _prompt(request: Request) -> AsyncIterator[dict[str, Any]]:
    # A block for each message keeps the earlier ones a stable prefix, which the prompt cache needs.
    blocks = [
        content_block(part, request.read)
        for message in request.messages
        for part in (encodable(_spell(message)), *captioned(media_in([message])))
    ]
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
    """Escape a tool's output, so that it cannot end its own block and speak as the user."""
    return re.sub(r"</(result>\s*<(?:user|you|result)\b)", r"<\\/\1", output)


def create(endpoint: Endpoint) -> Model:
    return ClaudeCodeModel(endpoint)
