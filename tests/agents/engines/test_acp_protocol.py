"""The `acp` engine against an agent that plays a script, in a real sandbox and without a model."""

import asyncio
import json
import os
import shlex
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from orchestra.agents.engines.acp import ENGINE, session
from orchestra.agents.engines.acp.start import SESSION_FILE
from orchestra.agents.engines.engine import EngineFailed, Launch
from orchestra.config.schema import Agent
from orchestra.environment.engines.installed import install_prefix
from tests.support import acp_scripted
from tests.support.repos import write_files
from tests.support.sandboxes import until
from tests.support.workspaces import Project

pytestmark = [pytest.mark.anyio, pytest.mark.slow]

END = {"result": {"stopReason": "end_turn"}}
LOGIN = {"error": {"code": -32000, "message": "Authentication required"}}
TERMINAL = {"terminalId": "terminal-1"}


def ask(method, **params):
    return {"ask": method, "params": params}


def says(text):
    return {"update": {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}}}


def uses(kind):
    return {"update": {"sessionUpdate": "tool_call", "toolCallId": "1", "title": "Work", "kind": kind}}


def permission(*kinds):
    options = [{"optionId": kind, "name": kind, "kind": kind} for kind in kinds]
    return ask("session/request_permission", toolCall={"toolCallId": "1", "kind": "execute"}, options=options)


def about(**fields):
    return {"initialize": [{"result": {"protocolVersion": 1, **fields}}]}


def on_prompt(*steps):
    return {"session/prompt": list(steps)}


class Scripted:
    """Runs the scripted agent, as often as wanted, in one sandbox."""

    def __init__(self, sandbox, folder):
        self.sandbox = sandbox
        self.workdir, self.home = Path(sandbox.workdir), Path(sandbox.scratch, "conversation")
        self.script, self.log = folder / "script.json", folder / "log.jsonl"
        self.command = shlex.join(
            [sys.executable, "-IS", acp_scripted.__file__, str(self.script), str(self.log)]
        )

    async def run(self, script, *, settings=None, saved=None, **changes):
        self.script.write_text(json.dumps(script))
        self.log.write_text("")
        await self.sandbox.empty(str(self.home))
        write_files(self.home, saved or {})
        launch = Launch(
            agent=Agent(id="coder", engine="acp", acp={"command": self.command, **(settings or {})}),
            sandbox=self.sandbox,
            folder=str(self.home),
            saved=list(saved or ()),
            instructions="RULES",
            prompt="TASK",
            recap="RECAP",
            url="http://gateway.invalid",
            key="dummy",
            api="chat",
            model="small",
            context_window=1000,
            max_output_tokens=100,
            calls=lambda: 1,
        )
        return await ENGINE.run(replace(launch, **changes))

    async def failure(self, script, **options):
        with pytest.raises(EngineFailed) as failed:
            await self.run(script, **options)
        return str(failed.value)

    @property
    def heard(self):
        return [json.loads(line) for line in self.log.read_text().splitlines()]

    @property
    def methods(self):
        return [message["method"] for message in self.heard if "method" in message]

    @property
    def answers(self):
        """The result of each of the agent's requests, or the code of its error."""
        replies = [message for message in self.heard if "method" not in message]
        return [reply["error"]["code"] if "error" in reply else reply["result"] for reply in replies]

    @property
    def prompt(self):
        sent = self.heard[-1]["params"]
        return sent["sessionId"], sent["prompt"][0]["text"].split()


@pytest.fixture
async def agent(buggy, home, tmp_path):
    project = Project(buggy, home, env={"GEMINI_API_KEY": "the project's", "COLOUR": "red"})
    try:
        async with project.main.programs() as sandbox:
            yield Scripted(sandbox, tmp_path)
    finally:
        await project.pool.close()


def has_ended(pid_file):
    try:
        os.kill(int(pid_file.read_text()), 0)
    except ProcessLookupError:
        return True
    status = Path("/proc", pid_file.read_text().strip(), "status")
    return status.exists() and "zombie" in status.read_text()


async def test_permissions_and_files_need_no_person(agent):
    write_files(agent.workdir, {"lines.txt": "one\r\ntwo\fpage\nthree", "large.txt": "x\n" * 2**21 + "y"})
    (agent.workdir / "latin.txt").write_bytes(b"caf\xe9")
    new = str(agent.workdir / "made/new.txt")
    steps = [
        (
            permission("reject_once", "allow_always", "allow_once"),
            {"outcome": "selected", "optionId": "allow_once"},
        ),
        (permission("reject_once"), {"outcome": "cancelled"}),
        (ask("fs/read_text_file", path="lines.txt"), "one\r\ntwo\fpage\nthree"),
        (ask("fs/read_text_file", path="lines.txt", line=2, limit=1), "two\fpage\n"),
        (ask("fs/read_text_file", path="lines.txt", line=10**30), ""),
        (ask("fs/read_text_file", path="large.txt", limit=1), "x\n"),
        (ask("fs/read_text_file", path="large.txt"), -32603),
        (ask("fs/read_text_file", path="latin.txt"), -32603),
        (ask("fs/read_text_file", path=new), -32002),
        (ask("fs/write_text_file", path=new, content="né\r\n"), {}),
        (ask("fs/write_text_file", path="made", content=""), -32603),
        (ask("fs/write_text_file"), -32602),
        (ask("_acme/question"), -32601),
    ]
    noise = [{"print": "Loading...\n"}, {"update": {"sessionUpdate": "from_the_future"}}]
    talk = [says("Looking."), uses("read"), says("All "), says("done.")]
    assert await agent.run(on_prompt(*noise, *(step for step, _ in steps), *talk, END)) == "All done."
    plain = [next(iter(each.values())) if each and isinstance(each, dict) else each for each in agent.answers]
    assert plain == [expected for _, expected in steps]
    assert Path(new).read_bytes() == "né\r\n".encode()


async def test_terminals_run_in_the_sandbox_and_end_with_the_task(agent):
    second = {"terminalId": "terminal-2"}
    script = 'cat; echo "$1 $COLOUR $SIZE ${GATEWAY_KEY-keyless}" ../*; echo éé >&2; exit 3'
    (agent.workdir / "a b").mkdir()
    await agent.run(
        on_prompt(
            ask(
                "terminal/create",
                command="sh",
                args=["-c", script, "sh", "éé$HOME;"],
                env=[{"name": "SIZE", "value": "big"}],
                cwd=str(agent.workdir / "a b"),
                outputByteLimit=61,
            ),
            ask("terminal/wait_for_exit", **TERMINAL),
            ask("terminal/output", **TERMINAL),
            ask("terminal/release", **TERMINAL),
            ask("terminal/output", **TERMINAL),
            ask("terminal/create", command="sleep 600"),
            ask("terminal/output", **second),
            ask("terminal/kill", **second),
            ask("terminal/wait_for_exit", **second),
            ask("terminal/create", command="echo $$ >pid; exec sleep 600"),
            {"shell": "until [ -s pid ]; do sleep 0.01; done"},
            END,
        )
    )
    output = "é$HOME; red big keyless ../a b ../calc.py ../check.py\néé\n"
    assert agent.answers[1:-1] == [
        {"exitCode": 3},
        {"output": output, "truncated": True, "exitStatus": {"exitCode": 3}},
        {},
        -32002,
        second,
        {"output": "", "truncated": False},
        {},
        {"signal": "SIGKILL"},
    ]
    await until(lambda: has_ended(agent.workdir / "pid"))


async def test_settings_lead_the_agent_to_the_gateway_and_leave_the_project_as_it_was(agent):
    home = Path(agent.sandbox.home)
    program = f"{install_prefix(['make'])}/bin/small-agent"
    theirs = {".tool/cache": "kept", ".config/other/rc": "kept", ".config/small/rc": "", ".small/old": ""}
    write_files(home, theirs | {program: f'#!/bin/sh\necho "$@" >arguments\nexec {agent.command}'})
    (home / program).chmod(0o755)
    settings = {
        "install": "make",
        "command": "small-agent --model $GATEWAY_MODEL",
        "env": {"SMALL_URL": "${GATEWAY_URL}/v1 $COLOUR `id` $UNKNOWN"},
        "files": {"~/.config/small/rc": '"$schema" $GATEWAY_KEY'},
        "state": ".small",
    }
    await agent.run(on_prompt({"shell": "env >variables"}, END), settings=settings)
    variables = dict(
        line.partition("=")[::2] for line in (agent.workdir / "variables").read_text().splitlines()
    )
    assert (agent.workdir / "arguments").read_text() == "--model small\n"
    assert variables["SMALL_URL"] == "http://gateway.invalid/v1 red `id` $UNKNOWN"
    assert (variables["OPENAI_BASE_URL"], variables["OPENAI_API_KEY"]) == (
        "http://gateway.invalid/v1",
        "dummy",
    )
    assert variables["PATH"] == agent.sandbox.variables["PATH"]
    assert "GEMINI_API_KEY" in agent.sandbox.variables and "GEMINI_API_KEY" not in variables
    seen = {path: Path(variables["HOME"], path) for path in theirs}
    assert {path: file.read_text() for path, file in seen.items() if file.exists()} == {
        ".tool/cache": "kept",
        ".config/other/rc": "kept",
        ".config/small/rc": '"$schema" dummy',
    }
    assert {path: (home / path).read_text() for path in theirs} == theirs


async def test_a_session_is_loaded_where_it_can_be_and_a_new_one_is_told_everything(agent):
    def saved(is_working=False):
        return {SESSION_FILE: json.dumps({"session": "old", "is_working": is_working}), "state": ""}

    loads = about(agentCapabilities={"loadSession": True}) | {
        "session/load": [says("Old."), {"result": None}]
    }
    resumes = about(agentCapabilities={"sessionCapabilities": {"resume": {}}})
    forgets = loads | {"session/load": [{"error": {"code": -32002, "message": "Not found"}}]}
    anew = ("new", ["RULES", "RECAP", "TASK"])
    for script, files, expected in [
        (loads, saved(), ("old", ["TASK"])),
        (resumes | {"session/resume": [{"result": {}}]}, saved(), ("old", ["TASK"])),
        (loads, saved(is_working=True), ("old", ["RECAP", "TASK"])),
        (loads, {SESSION_FILE: saved()[SESSION_FILE]}, anew),
        (loads, saved() | {SESSION_FILE: "{"}, anew),
        (forgets, saved(), anew),
        ({}, saved(), anew),
    ]:
        assert await agent.run(script, saved=files) is None
        assert agent.prompt == expected
    await agent.run(loads, saved=saved(), prompt="/src is wrong")
    assert agent.prompt == ("old", ["Message:", "/src", "is", "wrong"])


async def test_only_a_login_by_api_key_is_tried(agent):
    browser, key = {"id": "oauth", "name": "Log in"}, {"id": "acme-api-key", "name": "Use a key"}
    typed = {"id": "enter-api-key", "name": "Type it in", "type": "terminal"}
    script = {
        "session/new": [LOGIN],
        "session/new again": acp_scripted.USUAL["session/new"],
        "authenticate": [{"result": {}}],
    }
    await agent.run(script | about(authMethods=[browser, typed, key]))
    assert agent.heard[2]["params"] == {"methodId": "acme-api-key"}
    assert "asks for a login" in await agent.failure(script | about(authMethods=[browser, typed]))
    assert agent.methods == ["initialize", "session/new"]


async def test_each_bad_ending_says_what_happened(agent, monkeypatch):
    def stops(reason):
        return on_prompt(says("Sorry\x1b[2J."), {"result": {"stopReason": reason}})

    flood = [ask("terminal/wait_for_exit", **TERMINAL) | {"wait": False}] * 100
    for script, expected in [
        (stops("max_tokens"), "It reached its limit on tokens.\nSorry."),
        (stops("max_turn_requests"), "its own limit on model calls"),
        (stops("refusal"), "refused to go on"),
        (stops("cancelled"), "cancelled the task itself"),
        (stops("bored"), "the protocol does not allow (stopReason: "),
        (on_prompt({"error": {"code": -32603, "message": "Broke", "data": "badly"}}), "error: Broke badly."),
        (
            on_prompt({"print": "Bye"}, {"exit": "No disk"}),
            "exited with 1 before the task was done.\nBye\nNo disk",
        ),
        (on_prompt({"shell": "head -c 9000000 /dev/zero"}), "a message of more than 8 MiB"),
        (on_prompt(ask("terminal/create", command="sleep 600"), *flood), "more than 64 requests open"),
        (about(protocolVersion=7), "speaks version 7 of the protocol"),
    ]:
        assert expected in await agent.failure(script)
    assert "install it with `acp.install`" in await agent.failure({}, settings={"command": "no-such-agent"})
    monkeypatch.setattr(session, "START_SECONDS", 0.05)
    assert "starts it in its ACP mode" in await agent.failure({"initialize": []})


async def test_an_agent_that_works_without_the_gateway_is_stopped(agent):
    cancels = {"session/cancel": [{"exit": 0}]}
    for step in (uses("edit"), permission("allow_once"), ask("fs/write_text_file", path="new", content="")):
        failure = await agent.failure(on_prompt(step | {"wait": False}) | cancels, calls=lambda: 0)
        assert "outside the budget" in failure
        assert "allow_once" not in agent.log.read_text() and not (agent.workdir / "new").exists()
    await agent.run(on_prompt(uses("other"), END), calls=lambda: 0)
    await agent.run(on_prompt(uses("edit"), END), calls=lambda: 1)


async def test_a_cancelled_agent_is_told_and_then_killed(agent):
    pid = agent.workdir / "pid"
    script = on_prompt({"shell": "echo $PPID >pid"}) | {"session/cancel": [{"shell": "sleep 600"}]}
    running = asyncio.create_task(agent.run(script))
    await until(lambda: running.done() or (pid.exists() and pid.read_text()))
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    assert agent.methods[-1] == "session/cancel"
    await until(lambda: has_ended(pid))
