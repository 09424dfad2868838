import asyncio
import base64
import json
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from hypothesis import given as for_all
from hypothesis import strategies as st

from orchestra.core.errors import UsageError
from orchestra.core.status import Status
from orchestra.tools.mcp_shapes import offered_schema
from tests.support import samples
from tests.support.needs import program, shared_data
from tests.support.providers import call, finish, say
from tests.support.repos import commit_files
from tests.support.runs import by_agent, events_of, resume, run, serving, speaker, team_file
from tests.support.tools import given, results

pytestmark = pytest.mark.slow

AWKWARD = Path(__file__).with_name("awkward_server.py")
TOKEN = "t0ken-of-the-graph-server"


@pytest.fixture
def starts(tmp_path):
    path = tmp_path / "starts"
    path.touch()
    return path


@pytest.fixture
def awkward(starts):
    return {"command": sys.executable, "args": ["-S", str(AWKWARD), str(starts)]}


@pytest.fixture(scope="module")
def graph_url():
    """The SDK's own server, over HTTP, behind a bearer token."""
    import uvicorn
    from mcp.server import MCPServer
    from mcp.server.mcpserver import Context
    from starlette.responses import Response

    graph = MCPServer("graph", log_level="WARNING")

    @graph.tool()
    def write_cypher(query: str) -> str:
        return f"Ran {query} for {TOKEN}"

    @graph.tool()
    async def export(context: Context) -> str:
        await context.report_progress(1)
        return "row\n" * 400_000

    app, older = graph.streamable_http_app(), graph.sse_app()

    async def guarded(scope, receive, send):
        allowed = (
            scope["type"] != "http" or (b"authorization", f"Bearer {TOKEN}".encode()) in scope["headers"]
        )
        chosen = older if scope.get("path", "").startswith(("/sse", "/messages")) else app
        await (chosen if allowed else Response(status_code=401))(scope, receive, send)

    server = uvicorn.Server(uvicorn.Config(guarded, log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        server.should_exit = True
        thread.join()


def using(**servers):
    return {**given(*(f"{name}_mcp_client" for name in servers)), "mcp_servers": servers}


def wait_until_gone(*pids):
    def alive(pid):
        state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout
        return state.strip()[:1] not in ("", "Z")

    deadline = time.monotonic() + 30
    while any(map(alive, pids)):
        assert time.monotonic() < deadline
        time.sleep(0.05)


async def test_a_published_server_from_mcp_json_needs_trust_and_then_works(buggy):
    server = {
        "type": "stdio",
        "command": program("mcp-server-time"),
        "args": ["--local-timezone=${ZONE:-UTC}"],
    }
    files = team_file({"id": "lead", "tools": ["time_mcp_client"]})
    commit_files(buggy, files | {".mcp.json": json.dumps({"mcpServers": {"time": server}})})
    with pytest.raises(UsageError, match="orchestra trust"):
        await run(buggy)
    convert = {"source_timezone": "UTC", "time": "12:00"}
    run_state, (tokyo, nowhere) = await results(
        buggy,
        call("mcp__time__convert_time", **convert, target_timezone="Asia/Tokyo"),
        call("mcp__time__convert_time", **convert, target_timezone="Middle/Earth"),
        trust=True,
    )
    assert "T21:00:00+09:00" in tokyo
    assert "Middle/Earth" in nowhere
    assert [event.payload.result.is_error for event in events_of(run_state, "tool")[:2]] == [False, True]
    assert run_state.spec.sandbox is None


async def test_a_servers_picture_is_shown_to_the_model(buggy, awkward):
    shot = base64.b64encode(samples.picture()).decode()
    with serving([call("mcp__a__show", shot=shot), finish("Done.")]) as fake:
        await run(buggy, **using(a=awkward))
    [file] = fake.requests[-1].last.files
    assert (file.media_type, file.image.getpixel((0, 0))) == ("image/png", samples.RED)


async def test_results_timeouts_and_a_server_that_dies(buggy, awkward, starts, capfd):
    names = ("show", "refuse", "spawn", "die", "echo", "spawn")
    run_state, texts = await results(buggy, *(call(f"mcp__a__{name}") for name in names), **using(a=awkward))
    shown, refused, first_child, died, echoed, second_child = texts
    assert shown.split("\n") == [
        "[image: image/png, 3,000 bytes that cannot be shown]",
        "[resource_link: chart, file:///chart.png]",
        "A note.",
        '{"rows": 2}',
    ]
    assert refused == "No such table."
    assert "stopped, perhaps after acting" in died
    assert "out of cheese\n[exit code 1]" in died
    assert echoed == "echo {}"
    assert run_state.status is Status.SUCCEEDED
    assert len(starts.read_text().split()) == 2
    wait_until_gone(first_child, second_child, *starts.read_text().split())
    assert capfd.readouterr().err == ""

    _, (late,) = await results(buggy, call("mcp__a__hang"), **using(a=awkward | {"timeout": 1}))
    assert "did not answer within 1 s" in late


@pytest.mark.parametrize(
    "model", ["anthropic/claude-sonnet-5-5", "openai/gpt-6.2-sol", "gemini/gemini-4-neon"]
)
async def test_every_page_is_offered_under_names_and_schemas_that_providers_take(buggy, awkward, model):
    def script(asked):
        odd = next(name for name in asked.tools if "files_read" in name)
        calls = call(odd, _filter__=[1]) + call("mcp__a__b__echo") + call("mcp__a__b__echo_2")
        return finish("Done.") if asked.step else calls

    with serving(script) as fake:
        await run(buggy, model=model, **using(a=awkward, a__b=awkward | {"tools": ["echo"]}))
    assert len(fake.requests[0].tools) == 10 + 1 + len(["finish"])
    odd, first, second = (result.text for result in fake.requests[-1].results)
    assert odd.startswith("files.read/xxx")
    assert odd.endswith('{"$filter[]": [1]}')
    assert (first, second) == ("b__echo {}", "echo {}")


async def test_a_server_gets_only_its_own_variables_and_its_secrets_are_hidden(buggy, awkward, monkeypatch):
    monkeypatch.setenv("INNOCENT", "correct-horse-battery")
    monkeypatch.setenv("REGION", "far-north-east-1")
    monkeypatch.setenv("NODE_EXTRA_CA_CERTS", "/certs/office.pem")
    env = {"DB_PASSWORD": "${INNOCENT}", "WHERE": "${env:REGION}", "DB": "postgres://me:open-sesame-9@db/x"}
    run_state, (text,) = await results(buggy, call("mcp__a__surroundings"), **using(a=awkward | {"env": env}))
    seen = json.loads(text)
    assert (seen["DB_PASSWORD"], seen["DB"]) == ("[redacted]", "postgres://me:[redacted]@db/x")
    assert (seen["WHERE"], seen["NODE_EXTRA_CA_CERTS"]) == ("far-north-east-1", "/certs/office.pem")
    assert not {"ANTHROPIC_API_KEY", "INNOCENT"} & seen.keys()
    assert "correct-horse" not in repr(events_of(run_state))


async def test_only_the_repositorys_own_server_starts_in_the_repository(buggy, awkward):
    async def folder(**settings):
        _, (text,) = await results(buggy, call("mcp__a__surroundings"), **settings)
        return Path(json.loads(text)["cwd"])

    assert await folder(**using(a=awkward)) == Path.home().resolve()
    assert await folder(**using(a=awkward | {"cwd": "."})) == buggy.resolve()
    commit_files(buggy, {".orchestra/config.yaml": json.dumps(using(a=awkward))})
    assert await folder(trust=True) == buggy.resolve()


async def test_a_read_only_run_lacks_the_tools_that_say_they_change_things(buggy, awkward):
    calls = call("mcp__a__drop"), call("mcp__a__echo")
    assert (await results(buggy, *calls, **using(a=awkward)))[1] == ["drop {}", "echo {}"]
    calls += (call("mcp__a__surroundings"),)
    _, (dropped, echoed, unmarked) = await results(buggy, *calls, read_only=True, **using(a=awkward))
    assert "You have no tool" in dropped and "You have no tool" in unmarked
    assert echoed == "echo {}"


async def test_tools_that_change_things_wait_for_the_plans_approval(buggy, awkward):
    script = [call("mcp__a__drop") + call("mcp__a__echo"), call("update_plan", steps=["Drop it"])]
    script.append(finish("Planned."))
    with serving(script) as fake:
        run_state = await run(buggy, approve_plan=True, **using(a=awkward))
    dropped, echoed = (result.text for result in fake.requests[1].results)
    assert "off until the plan is approved" in dropped
    assert (echoed, run_state.status) == ("echo {}", Status.WAITING)


async def test_agents_share_a_connection_and_a_resume_connects_only_for_a_new_call(buggy, awkward, starts):
    echo = call("mcp__a__echo")
    team = [{"id": name, "tools": ["a_mcp_client"]} for name in ("lead", "aide")]
    script = by_agent(
        lead=[
            echo,
            call("delegate", agent="aide", task="Echo"),
            call("mcp__a__absent"),
            echo,
            finish("Done."),
        ],
        aide=[echo, say("Echoed.")],
    )
    with serving(script) as fake:
        run_state = await run(buggy, agents=team, mcp_servers={"a": awkward}, max_steps=4)
        assert (run_state.status, len(starts.read_text().split())) == (Status.LIMIT_REACHED, 1)
        run_state = await resume(run_state, max_steps=5)
        assert (len(fake.requests), len(starts.read_text().split())) == (5, 1)
        run_state = await resume(run_state, max_steps=10)
    assert (run_state.status, len(starts.read_text().split())) == (Status.SUCCEEDED, 2)
    assert fake.requests[-1].last.text == "echo {}"


async def test_what_cannot_work_is_refused_before_the_run(buggy):
    servers = {
        "a": {"command": "npx -y thing"},
        "b": {"command": "sh", "env": {"KEY": "${NOT_SET_ANYWHERE}"}},
        "c": {"url": "localhost/mcp"},
        "d": {"command": "sh", "cwd": "absent"},
    }
    with serving([]), pytest.raises(UsageError) as refusal:
        await run(buggy, **using(**servers))
    causes = ["under `args`", "NOT_SET_ANYWHERE, which is not set", "must start with https://", "no folder"]
    assert all(cause in str(problem) for cause, problem in zip(causes, refusal.value.problems, strict=True))


async def test_a_server_that_will_not_start_fails_the_run_resumably(buggy, awkward, tmp_path):
    ready = tmp_path / "ready"
    script = f'[ -e {ready} ] && exec "$@"; echo "no login with $PASSWORD" >&2; exit 7'
    server = {"command": "sh", "args": ["-c", script, "sh", sys.executable, *awkward["args"]]}
    with serving([finish("Done.")]) as fake:
        run_state = await run(buggy, **using(a=server | {"env": {"PASSWORD": "open-sesame-9"}}))
        assert (run_state.status, fake.requests) == (Status.FAILED, [])
        assert "`a` did not start" in run_state.reason
        assert "no login with [redacted]\n[exit code 7]" in run_state.reason
        ready.touch()
        assert (await resume(run_state)).status is Status.SUCCEEDED


async def test_a_listing_that_never_ends_or_lacks_a_wanted_tool_fails_the_run(buggy, awkward):
    with serving([]):
        endless = await run(buggy, **using(a=awkward | {"args": [*awkward["args"], "--endless"]}))
        misspelt = await run(buggy, **using(a=awkward | {"tools": ["ecko"]}))
    assert "more than 100 pages" in endless.reason
    assert "no tool `ecko`. Did you mean `echo`?" in misspelt.reason


async def test_cancelling_ends_a_server_that_never_answers(buggy, starts):
    mute = {"command": "sh", "args": ["-c", f"trap '' TERM; echo $$ > {starts}; exec sleep 600"]}
    with serving([]):
        running = asyncio.create_task(run(buggy, **using(a=mute)))
        while not (starts.read_text() or running.done()):
            await asyncio.sleep(0.05)
        running.cancel()
        assert (await running).status is Status.CANCELLED
    wait_until_gone(starts.read_text().strip())


@pytest.mark.parametrize("path", ["/mcp", "/sse"])
async def test_either_http_transport_carries_a_large_result(buggy, graph_url, path):
    server = {"url": graph_url.replace("/mcp", path), "headers": {"Authorization": f"Bearer {TOKEN}"}}
    _, (text,) = await results(buggy, call("mcp__a__export"), read_only=True, **using(a=server))
    assert text.startswith("row\nrow\n")


async def test_an_http_server_that_refuses_or_is_down(buggy, graph_url):
    with serving([]), socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        refused = await run(buggy, **using(a={"url": graph_url}))
        headers = {"Authorization": f"Bearer {TOKEN}"}
        lost = await run(buggy, **using(a={"url": f"{graph_url}-typo", "headers": headers}))
        down = await run(buggy, **using(a={"url": f"http://127.0.0.1:{silent.getsockname()[1]}/mcp"}))
    assert "(HTTP 401). Check its `headers`." in refused.reason
    assert "`a` cannot be reached" in down.reason
    assert "(HTTP 404). Check its `url`." in lost.reason


async def test_the_sample_manifest_runs_once_its_server_is_set_up(buggy, home, graph_url, monkeypatch):
    manifest = shared_data("examples/orchestration-manifest.json").read_text()
    commit_files(buggy, {"orchestration-manifest.json": manifest, "specs/bike.txt": "wheel\n"})
    with pytest.raises(UsageError, match="needs an MCP server called `neo4j`"):
        await run(buggy, goal=None)

    monkeypatch.setenv("GRAPH_LOGIN", TOKEN)
    server = {"url": graph_url, "headers": {"Authorization": "Bearer ${GRAPH_LOGIN}"}}
    home.config_file.write_text(json.dumps({"mcp_servers": {"neo4j": server}}))
    query = "MERGE (p:Part {id: 'wheel'})"
    load = call("mcp__neo4j__write_cypher", query=query) + call(
        "write_file", path="load.cypher", content=query
    )
    script = by_agent(
        Planner=[
            call("list_files", path="specs"),
            call("delegate", agent="Loader", task="Load"),
            finish("Done."),
        ],
        Loader=[load, say("Loaded.")],
    )
    with serving(script) as fake:
        run_state = await run(buggy, goal=None)
    assert run_state.status is Status.SUCCEEDED
    assert run_state.head
    loader = [asked for asked in fake.requests if speaker(asked) == "Loader"]
    assert loader[-1].results[0].text == f"Ran {query} for [redacted]"


def test_a_schema_is_mended_where_providers_would_refuse_it():
    inner = {
        "properties": {"tags": {"type": ["array", "null"], "required": True}},
        "required": ["tags", "gone"],
    }
    schema, renamed = offered_schema({"$ref": "#/$defs/In", "$defs": {"In": inner}, "not": {}})
    assert schema.keys() == {"type", "properties", "required", "$defs"}
    assert schema["properties"] == {"tags": {"type": ["array", "null"], "items": {}}}
    assert (schema["required"], renamed) == (["tags"], {})


@for_all(st.sets(st.text("a_2$ é", max_size=3)))
def test_renamed_arguments_always_find_their_way_back(names):
    schema, renamed = offered_schema({"properties": {name: {"title": name} for name in names}})
    assert {renamed.get(name, name): field["title"] for name, field in schema["properties"].items()} == {
        name: name for name in names
    }
    assert all(name and not set(name) - set("a_0123456789") for name in schema["properties"])
