"""The installed command, over both transports."""

import os
import re
import signal
import socket
import subprocess
from functools import partial
from pathlib import Path

import httpx2
import pytest
from mcp import StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from orchestra.core.errors import UsageError
from orchestra.mcp_server.http import TOKEN_VARIABLE, serve
from tests.support.assistant import connected
from tests.support.providers import say
from tests.support.repos import git
from tests.support.runs import CHECK, FINISH, FIX, MODEL, command, serving

pytestmark = pytest.mark.slow

OTHER = "anthropic/claude-haiku-4-5"


def script(asked):
    if "Stall" in asked.task:
        return FINISH.after(600)
    if "`fixer`" in asked.system:
        return FIX + FINISH
    if "rubric" in asked.system:
        return say('{"reason": "Polite.", "score": 0.9}')
    return say(f"Bonjour from {asked.model}, reply {asked.step + 1}")


async def test_a_client_drives_every_tool_over_stdio(buggy, home, tmp_path):
    home.config_file.write_text(f"sandbox: host\nmodel: {MODEL}\nsetup: []\n")
    program, *arguments = command("orchestra", "mcp", "--repo", buggy)
    with serving(script) as fake:
        server = StdioServerParameters(command=program, args=arguments, env=dict(os.environ), cwd=tmp_path)
        async with connected(server) as orchestra:
            await define(orchestra, buggy)
            await run(orchestra, buggy)
            await examine(orchestra, fake)
            await talk(orchestra, fake)
            await delete(orchestra, buggy)
    manual = (Path(__file__).parents[2] / "docs/guides/mcp.md").read_text()
    documented = re.findall(
        r"`(\w+)`", "".join(re.findall(r"^\| `[^|]*", manual.split("## Resources")[0], re.M))
    )
    assert orchestra.used == set(orchestra.tools) == set(documented)
    assert all(
        tool.output_schema and tool.description and tool.annotations for tool in orchestra.tools.values()
    )


async def define(orchestra, repo):
    await orchestra.define_agent(id="greeter", instruction="Greet in {tongue}.", tools=[], output_key="hello")
    await orchestra.define_agent(id="fixer", role="Fixes bugs")
    await orchestra.define_workflow(id="welcome", agents=["greeter"], state={"tongue": "Dutch"})
    text = (repo / ".orchestra/agents/greeter.yaml").read_text()
    assert (await orchestra.get_agent(id="greeter"))["text"] == text and "tools: []" in text
    assert "topology: sequential" in (await orchestra.get_workflow(id="welcome"))["text"]
    fixer = {"id": "fixer", "role": "Fixes bugs", "path": ".orchestra/agents/fixer.yaml"}
    assert fixer in (await orchestra.list_agents())["agents"]
    assert {"welcome", "research"} <= {each["id"] for each in (await orchestra.list_workflows())["workflows"]}


async def run(orchestra, repo):
    stalled = await orchestra.run_goal(goal="Stall", options={"read_only": True})
    assert stalled["status"] in ("queued", "running")
    status = await orchestra.get_run_status(run_id=stalled["id"][:6], wait_seconds=0.1)
    assert status["status"] in ("queued", "running")
    assert (await orchestra.cancel_run(run_id=stalled["id"]))["status"] == "cancelled"

    options = {"checks": [CHECK], "max_budget": 2}
    fixed = await orchestra.run_agent(agent_id="fixer", goal="Fix add", options=options, wait_seconds=250)
    assert fixed["checks"] == [{"command": CHECK, "base": "failed", "head": "passed"}]
    assert fixed["verified"] and "Stopped: succeeded" in fixed["recent"][-1]
    assert any("fixer: finish" in message for message in orchestra.progress)
    patch = (await orchestra.read(fixed["patch_uri"])).text
    subprocess.run(["git", "apply", "--check"], cwd=repo, input=patch, text=True, check=True)
    assert "+    return a + b" in patch and "a + b" in git(repo, "show", f"{fixed['branch']}:calc.py")
    assert "the checks pass" in (await orchestra.read(fixed["report_uri"])).text
    assert fixed["report_uri"] in [each.uri for each in (await orchestra.client.list_resources()).resources]

    greeted = await orchestra.run_workflow(
        workflow_id="welcome", goal="Greet", options={"state": {"tongue": "French"}}, wait_seconds=250
    )
    assert greeted["state"] == {"tongue": "French", "hello": "Bonjour from claude-sonnet-5-5, reply 1"}
    assert [each["goal"] for each in (await orchestra.list_runs())["runs"]] == ["Greet", "Fix add", "Stall"]
    assert [each["id"] for each in (await orchestra.list_runs(status="cancelled"))["runs"]] == [stalled["id"]]


async def examine(orchestra, fake):
    def case(name, word):
        return {
            "name": name,
            "input": {"prompt": "Hi", "state": {"tongue": name}},
            "expected": {"contains": word},
        }

    await orchestra.create_test_suite(
        id="manners", agent_id="greeter", test_cases=[case("French", "BONJOUR")]
    )
    saved = await orchestra.add_test_case(suite_id="manners", case=case("German", "hallo"))
    assert saved["cases"] == ["French", "German"]
    result = await orchestra.run_test_suite(suite_id="manners")
    assert [each["status"] for each in result["cases"]] == ["passed", "failed"]
    assert "German: failed" in orchestra.progress
    assert any("Greet in German." in asked.system for asked in fake.requests)
    for which in ({"suite_id": "manners"}, {"result_id": result["id"]}):
        assert await orchestra.get_test_results(**which) == {"results": [result]}

    expected = {"json_path": {"$.ok": True}, "judge": "It is polite.", "max_length": 3}
    judged = await orchestra.evaluate_response(response='{"ok": true}', expected=expected)
    verdicts = {each["kind"]: each["passed"] for each in judged["assertions"]}
    assert (judged["passed"], verdicts) == (False, {"json_path": True, "judge": True, "max_length": False})

    models = [MODEL, OTHER, "azure/keyless"]
    rows = (await orchestra.compare_providers(models=models, prompt="Hi", expected={"contains": "haiku"}))[
        "rows"
    ]
    assert [(row["pass_rate"], bool(row["error"])) for row in rows] == [(0, False), (1, False), (None, True)]
    [row] = (await orchestra.compare_providers(models=[OTHER], suite_id="manners"))["rows"]
    assert (row["model"], row["pass_rate"]) == ("claude-haiku-4-5", 0.5)


async def talk(orchestra, fake):
    offers = (await orchestra.list_available_models())["models"]
    assert any(each["usable"] and each["price"] for each in offers if each["provider"] == "anthropic")
    answer = await orchestra.ai_prompt(prompt="Hi", model=OTHER, system="Be brief.")
    assert "haiku" in answer["text"] and answer["cost_usd"] > 0 and fake.requests[-1].system == "Be brief."

    id = (await orchestra.spawn_session(name="French"))["id"]
    replies = [await orchestra.send_message(session_id=id, message=text) for text in ("One", "Two")]
    assert [each.text for each in fake.requests[-1].messages] == ["One", replies[0]["text"], "Two"]
    status = await orchestra.session_status(session_id=id)
    assert status["last_turns"] == [{"message": "Two", "reply": replies[1]["text"]}]
    assert status["cost_usd"] == pytest.approx(sum(each["cost_usd"] for each in replies))
    assert [(each["name"], each["turns"]) for each in (await orchestra.list_active())["sessions"]] == [
        ("French", 2)
    ]
    await orchestra.kill_session(session_id=id)
    assert await orchestra.list_active() == {"sessions": []}


async def delete(orchestra, repo):
    assert "greeter" in (await orchestra.delete_workflow(id="welcome"))["text"]
    assert "Fixes bugs" in (await orchestra.delete_agent(id="fixer"))["text"]
    assert git(repo, "status", "--porcelain", "-uall").split()[1::2] == [
        ".orchestra/agents/greeter.yaml",
        ".orchestra/suites/manners.yaml",
    ]


async def test_http_serves_only_those_who_hold_the_token(buggy):
    hello = {"jsonrpc": "2.0", "id": 1, "method": "initialize"}
    hello["params"] = {
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": {"name": "t", "version": "1"},
    }
    serving_http = command("orchestra", "mcp", "--http", "--port", 0)
    # A test run that a shell started in the background hands down an ignored SIGINT.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        serving_http, cwd=buggy, stdout=subprocess.PIPE, text=True, preexec_fn=heed
    ) as process:
        try:
            url = process.stdout.readline().strip()
            token = dict([process.stdout.readline().strip().split(": ")])
            assert url.startswith("http://127.0.0.1:")
            async with httpx2.AsyncClient(trust_env=False, timeout=60) as http:
                for headers, status in [
                    (token, 200),
                    ({}, 401),
                    ({"Authorization": token["Authorization"][:-1]}, 401),
                    ({"Authorization": "Bearer é".encode()}, 401),
                    ({**token, "Host": "rebound.example"}, 421),
                    ({**token, "Origin": "https://page.example"}, 403),
                ]:
                    assert (await http.post(url, json=hello, headers=headers)).status_code == status
                http.headers.update(token)
                for mode in ("auto", "legacy"):
                    async with connected(
                        streamable_http_client(url, http_client=http), mode=mode
                    ) as orchestra:
                        assert (await orchestra.define_agent(id=mode, role="r"))["needs_trust"] == []
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 130
    assert sorted(os.listdir(buggy / ".orchestra/agents")) == ["auto.yaml", "legacy.yaml"]


def test_a_weak_token_and_a_taken_port_are_refused(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for token, said in [
            ("short", "16 or more"),
            ("long-enough-to-be-a-token", "Choose another with --port"),
        ]:
            monkeypatch.setenv(TOKEN_VARIABLE, token)
            with pytest.raises(UsageError, match=said):
                serve(None, taken.getsockname()[1], print)
