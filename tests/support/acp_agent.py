"""A small ACP agent on the official SDK. Its model has one tool, which runs in the client's terminal."""

import asyncio
import json
import os
import urllib.request
from pathlib import Path

import acp
from acp import schema

SAVED = Path.home() / ".small/messages.json"
SHELL = {
    "name": "sh",
    "description": "Run a command.",
    "input_schema": {"type": "object", "properties": {"command": {"type": "string"}}},
}


def ask_model(messages):
    body = {
        "model": os.environ["ANTHROPIC_MODEL"],
        "max_tokens": 1000,
        "tools": [SHELL],
        "messages": messages,
    }
    request = urllib.request.Request(
        f"{os.environ['ANTHROPIC_BASE_URL']}/v1/messages",
        json.dumps(body).encode(),
        {"x-api-key": os.environ["ANTHROPIC_API_KEY"], "content-type": "application/json"},
    )
    with urllib.request.urlopen(request) as response:
        return json.load(response)["content"]


class Agent:
    def on_connect(self, client):
        self.client = client

    async def initialize(self, **_):
        offered = schema.AgentCapabilities(load_session=True)
        return schema.InitializeResponse(protocol_version=acp.PROTOCOL_VERSION, agent_capabilities=offered)

    async def new_session(self, **_):
        self.messages = []
        return schema.NewSessionResponse(session_id="only")

    async def load_session(self, **_):
        self.messages = json.loads(SAVED.read_text())

    async def prompt(self, session_id, prompt, **_):
        content = [{"type": "text", "text": block.text} for block in prompt]
        while content:
            self.remember("user", content)
            reply = await asyncio.to_thread(ask_model, self.messages)
            self.remember("assistant", reply)
            content = [await self.use(session_id, block) for block in reply if block["type"] == "tool_use"]
        return schema.PromptResponse(stop_reason="end_turn")

    async def use(self, session, call):
        action = schema.ToolCallUpdate(tool_call_id=call["id"], kind="execute")
        yes = schema.PermissionOption(option_id="yes", name="Yes", kind="allow_once")
        answer = await self.client.request_permission(session_id=session, tool_call=action, options=[yes])
        assert answer.outcome.option_id == "yes"
        created = await self.client.create_terminal(session_id=session, command=call["input"]["command"])
        terminal = {"session_id": session, "terminal_id": created.terminal_id}
        await self.client.wait_for_terminal_exit(**terminal)
        output = (await self.client.terminal_output(**terminal)).output
        await self.client.release_terminal(**terminal)
        return {"type": "tool_result", "tool_use_id": call["id"], "content": output or "No output."}

    def remember(self, role, content):
        self.messages.append({"role": role, "content": content})
        SAVED.parent.mkdir(exist_ok=True)
        SAVED.write_text(json.dumps(self.messages))


if __name__ == "__main__":
    asyncio.run(acp.run_agent(Agent()))
