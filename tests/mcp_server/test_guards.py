import asyncio
import base64
import json
import threading

import pytest
from mcp import MCPError

from orchestra.config.load import load_team
from orchestra.config.trust import grant
from orchestra.evals.ask import ask
from orchestra.repo.repository import Repository
from orchestra.runs.api import list_runs
from tests.support.assistant import assistant_in
from tests.support.providers import say
from tests.support.puppet import FINISH, Puppet, use
from tests.support.repos import make_repo, write_files
from tests.support.runs import BUGGY, MODEL, serving

pytestmark = pytest.mark.slow

CASE = {"name": "greets", "input": {"prompt": "Hi"}, "expected": {"contains": ["hello"]}}


async def test_bad_input_is_explained_and_writes_nothing(buggy):
    async with assistant_in(buggy) as orchestra:
        for tool, arguments, said in [
            ("define_agent", {"id": "../config", "role": "r"}, "cannot be an id"),
            ("get_agent", {"id": "../../calc"}, "No agent is called"),
            ("delete_workflow", {"id": "../config"}, "cannot be an id"),
            ("delete_agent", {"id": "explorer"}, "Built-in"),
            ("create_test_suite", {"id": "../../x"}, "cannot be an id"),
            ("run_test_suite", {"suite_id": str(buggy / "calc.py")}, "No suite is called"),
            ("session_status", {"session_id": "../config"}, "There is no session"),
            (
                "define_agent",
                {"id": "a", "text": "role: r\ntools: [shel]"},
                "a.yaml:2: Unknown tool `shel`. Did",
            ),
            ("define_agent", {"id": "a", "text": "role: r", "name": "n"}, "put `name` in it"),
            ("define_agent", {"id": "a", "settings": {"id": "b"}}, "is not `a`"),
            ("define_workflow", {"id": "w", "agents": ["reviwer"]}, "Did you mean `reviewer`"),
            ("create_test_suite", {"id": "s", "test_cases": [{**CASE, "expected": {}}]}, "asserts nothing"),
            ("ai_prompt", {"prompt": "Hi", "max_budjet": 1}, "Did you mean `max_budget`"),
            ("ai_prompt", {"prompt": "Hi", "model": MODEL}, "ANTHROPIC_API_KEY"),
            ("ai_prompt", {"prompt": "Hi", "model": "manual"}, "played at a terminal"),
            ("run_agent", {"agent_id": "explorr", "goal": "Look"}, "Did you mean `explorer`"),
            ("compare_providers", {"models": [MODEL], "prompt": "Hi", "suite_id": "s"}, "its own prompts"),
            ("run_goal", {"goal": "Look", "attach": [str(buggy / "calc.py")]}, "attach"),
            ("run_goal", {"goal": "Look", "options": {"attach": [str(buggy / "calc.py")]}}, "attach"),
            ("run_goal", {"goal": "Look", "attach": [{"name": "calc.py"}]}, "either `text` or `base64`"),
            (
                "run_goal",
                {"goal": "Look", "attach": [{"name": "a.gif", "base64": "R0lGODlh"}]},
                "a.gif: The GIF",
            ),
            ("get_run_status", {"run_id": "ffff"}, "There is no run"),
            ("list_run", {}, "Did you mean `list_runs`"),
        ]:
            assert said in await orchestra.refusal(tool, **arguments)
    assert not (buggy / ".orchestra").exists()


async def test_any_key_of_a_file_may_be_an_argument(buggy):
    async with assistant_in(buggy) as orchestra:
        agent = await orchestra.define_agent(
            id="a", provider="gemini", tools="search, read_file", max_steps=3
        )
        assert "provider: gemini\nmax_steps: 3" in agent["text"]
        workflow = await orchestra.define_workflow(id="w", type="loop", agents=["a"], max_iterations=2)
        assert "type: loop" in workflow["text"] and "sequential" not in workflow["text"]
        suite = await orchestra.create_test_suite(id="s", target={"agent_id": "a"}, test_cases=[CASE])
        assert "agent_id: a" in (buggy / suite["path"]).read_text()

        assert "Did you mean `provider`" in await orchestra.refusal("define_agent", id="b", provder="gemini")
        assert "twice" in await orchestra.refusal(
            "define_agent", id="b", max_steps=1, settings='{"max_steps": 2}'
        )
        assert "twice" in await orchestra.refusal(
            "create_test_suite", id="t", agent_id="a", target={"agent_id": "b"}
        )


async def test_a_file_is_replaced_only_on_request_and_in_its_own_format(buggy):
    files = {".orchestra/agents/a.json": '{"role": "old"}', ".gitignore": "hidden.yaml"}
    write_files(buggy, files)
    async with assistant_in(buggy) as orchestra:
        assert "overwrite: true" in await orchestra.refusal("define_agent", id="a", role="new")
        await orchestra.define_agent(id="a", role="new", overwrite=True)
        assert json.loads((buggy / ".orchestra/agents/a.json").read_text()) == {"id": "a", "role": "new"}
        assert "Git ignores" in (await orchestra.define_agent(id="hidden", role="r"))["warnings"][0]

        await orchestra.create_test_suite(id="s")
        await asyncio.gather(
            *(orchestra.add_test_case(suite_id="s", case={**CASE, "name": n}) for n in "abcd")
        )
        assert "overwrite: true" in await orchestra.refusal("create_test_suite", id="s")
        assert sorted((await orchestra.add_test_case(suite_id="s", case=CASE))["cases"]) == [
            *"abcd",
            "greets",
        ]


async def test_what_a_client_defines_runs_only_with_the_users_trust(buggy, home):
    agents = [{"id": "greeter", "tools": [], "model": MODEL}]
    with serving(lambda asked: "Hello") as fake:
        async with assistant_in(buggy) as orchestra:
            defined = await orchestra.define_workflow(id="w", agents=agents, settings={"sandbox": "host"})
            assert "no isolation" in defined["needs_trust"][0] and "--workflow w" in defined["warnings"][0]
            await orchestra.create_test_suite(id="s", workflow_id="w", test_cases=[CASE])
            for tool, arguments in [
                ("run_workflow", {"workflow_id": "w", "goal": "Hi"}),
                ("run_test_suite", {"suite_id": "s"}),
                ("compare_providers", {"suite_id": "s", "models": [MODEL]}),
            ]:
                assert "orchestra trust" in await orchestra.refusal(tool, **arguments)
                assert "takes no `trust`" in await orchestra.refusal(tool, **arguments, trust=True)
            for setting in ("trust", "sandbox", "env", "repo", "config", "settings"):
                refusal = await orchestra.refusal("run_goal", goal="Hi", options={setting: "host"})
                assert "not permitted" in refusal
            assert not fake.requests

            repository = Repository.open(buggy, home)
            loaded = load_team(repository.working_files(), flags={}, config=None, home=home, workflow="w")
            grant(home, repository.git_dir, loaded.risks)
            assert (await orchestra.run_test_suite(suite_id="s"))["status"] == "passed"


async def test_a_model_argument_loads_no_plug_in(buggy, tmp_path, monkeypatch):
    plug_in = {"acme-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: acme\nVersion: 1\n"}
    plug_in["acme-1.dist-info/entry_points.txt"] = "[orchestra.providers]\nacme = acme:provider\n"
    write_files(tmp_path / "site", plug_in | {"acme.py": "raise RuntimeError('its code was loaded')"})
    monkeypatch.syspath_prepend(tmp_path / "site")
    with pytest.raises(Exception, match="its code was loaded"):
        await ask("Hi", model="acme/one")
    async with assistant_in(buggy) as orchestra:
        for tool, arguments in [
            ("ai_prompt", {"prompt": "Hi", "model": " ACME/one"}),
            ("spawn_session", {"model": "acme"}),
            ("run_goal", {"goal": "Hi", "options": {"model": "acme/one"}}),
            ("run_test_suite", {"suite_id": "s", "judge_model": "acme/one"}),
            ("compare_providers", {"prompt": "Hi", "models": [MODEL, "acme/one"]}),
        ]:
            assert "is a plug-in" in await orchestra.refusal(tool, **arguments)


async def test_a_server_keeps_to_its_repository_and_gives_a_patch_byte_for_byte(buggy, tmp_path):
    run, _ = await Puppet(use("shell", command=r"printf 'caf\351\n' > menu"), FINISH).run(buggy)
    uri = f"orchestra://runs/{run.id}/patch"
    async with assistant_in(buggy) as orchestra:
        assert b"+caf\xe9\n" in base64.b64decode((await orchestra.read(uri)).blob)
    async with assistant_in(make_repo(tmp_path / "other", BUGGY)) as orchestra:
        assert "another repository" in await orchestra.refusal("cancel_run", run_id=run.id)
        with pytest.raises(MCPError, match="another repository"):
            await orchestra.read(uri)
    async with assistant_in(tmp_path) as orchestra:
        assert "--repo" in await orchestra.refusal("list_runs")
        assert (await orchestra.client.list_resources()).resources == []


async def test_a_cancelled_suite_ends_its_runs_and_stores_its_result(buggy):
    asked = threading.Event()
    with serving(lambda _: asked.set() or say("Hello").after(600)):
        async with assistant_in(buggy) as orchestra:
            await orchestra.define_agent(id="greeter", model=MODEL, tools=[])
            await orchestra.create_test_suite(id="s", agent_id="greeter", test_cases=[CASE])
            running = asyncio.create_task(orchestra.run_test_suite(suite_id="s"))
            assert await asyncio.to_thread(asked.wait, 100)
            running.cancel()
            while not (results := (await orchestra.get_test_results())["results"]):
                await asyncio.sleep(0.1)
    assert results[0]["status"] == "error" and results[0]["cost_usd"] > 0
    assert [run.status for run in await list_runs()] == ["cancelled"]
