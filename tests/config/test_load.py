import json

import jsonschema
import yaml

from orchestra.config.json_schema import settings_schema
from orchestra.config.library import BUILT_IN
from orchestra.config.resolve import complete, with_model
from orchestra.config.rules import find_violations
from orchestra.config.schema import Agent, Group, Team
from orchestra.tools.registry import DEFAULT_TOOLS
from tests.support.needs import shared_data
from tests.support.teams import CONFIG, load

EVERYTHING = """
    model: anthropic/a
    timeout: 1h30m
    memory: 4g
    network: [API.example.com]
    env: {A: 3.10, B: true, C: }
    services: [postgres, {image: "redis:7", port: 6380, command: redis-server --port 6380}]
    prices: {x/y: {input: 1, output: 2.50}}
    accounts: [{id: work, provider: anthropic, daily_budget: 3}]
    mcp_servers: {docs: {command: serve, args: [--port, 80]}}
    agents:
      - id: boss
        tools: [docs_mcp_client, file_writer, read_file, finish]
        output_schema: {type: object}
        team: [{id: worker}]
      - type: Peer-to-Peer
        agents: [{id: a}, {id: b, tools: []}]
"""


def test_the_default_team_is_a_lead_with_two_readers():
    team = load({}).team
    assert [(agent.id, agent.tools) for agent in team.agents] == [
        ("lead", DEFAULT_TOOLS),
        ("explorer", ("read_file", "search", "list_files")),
        ("reviewer", ("read_file", "search", "list_files")),
    ]
    assert (team.topology, team.supervisor, team.max_steps, team.timeout) == (
        "hierarchical",
        "lead",
        200,
        7200,
    )
    assert (team.max_budget, team.budget, team.setup, team.checks) == (None, 10, None, None)


def test_values_are_read_as_people_type_them():
    team = load(EVERYTHING).team
    assert (team.timeout, team.memory, team.network) == (5400, 4 * 2**30, ("api.example.com",))
    assert team.env == {"A": "3.10", "B": "true", "C": None}
    assert team.services[1].command == ("redis-server", "--port", "6380")
    assert team.mcp_servers["docs"].args == ("--port", "80")
    assert team.agents[0].tools == ("docs_mcp_client", "read_file", "write_file", "edit_file")
    assert (team.agents[1].id, team.agents[1].topology) == ("Peer-to-Peer", "mesh")
    assert team.agents[0].team.supervisor is None
    assert [agent.id for agent in team.all_agents()] == ["boss", "worker", "a", "b"]
    assert team.agents[1].member("b").tools == ()


def test_a_resolved_team_survives_json_and_resolving_again():
    team = load(EVERYTHING).team
    assert Team.model_validate(json.loads(json.dumps(team.model_dump(mode="json")))) == team
    assert not list(find_violations(team, (), ()))
    assert complete(team) == team


def test_earlier_layers_win_key_by_key():
    loaded = load(
        {
            "orchestration-manifest.json": '{"max_steps": 2, "max_repairs": 2, "env": {"A": "manifest"}}',
            "AGENTS.md": "---\norchestra:\n  max_repairs: 3\n  pids: 3\n---\nBe brief.\n",
            CONFIG: "pids: 4\ncpus: 4\nenv: [A=config, B=config]\n",
        },
        user="cpus: 5\nmax_budget: 5\n",
        flags={"max_steps": 1, "max_budget": None, "checks": []},
    )
    team = loaded.team
    assert (team.max_steps, team.max_repairs, team.pids, team.cpus, team.max_budget) == (1, 2, 3, 4, 5)
    assert (team.env, team.checks, loaded.guidance) == ({"A": "manifest", "B": "config"}, (), "Be brief.")
    assert [str(loaded.sources[key]) for key in ("max_steps", "pids", "env.B")] == [
        "--max-steps",
        "AGENTS.md:4",
        f"{CONFIG}:3",
    ]


def test_config_replaces_the_manifest(tmp_path):
    (tmp_path / "other.yaml").write_text("max_repairs: 7")
    team = load({"orchestration-manifest.json": '{"max_steps": 2}'}, config=tmp_path / "other.yaml").team
    assert (team.max_steps, team.max_repairs) == (200, 7)


def test_agents_come_whole_from_one_layer_without_another_lists_supervisor():
    files = {
        "orchestration-manifest.json": '{"team": [{"agent_id": "m"}]}',
        CONFIG: "supervisor: y\nagents: [{id: x}, {id: y}]",
    }
    team = load(files).team
    assert ([agent.id for agent in team.agents], team.supervisor) == (["m"], "m")


def test_a_flags_model_does_not_keep_the_files_provider():
    agent = load("provider: ollama\nmodel: qwen", flags={"model": "openai/x"}).team.agents[0]
    assert (agent.provider, agent.model) == (None, "openai/x")


def test_what_belongs_to_one_provider_stays_with_it():
    team = load("""
        model: anthropic/big
        account_id: work
        context_window: 9000
        temperature: 0
        accounts: [{id: work, provider: claude}]
        agents: [{id: same}, {id: smaller, model: anthropic/small}, {id: other, model: gemini/g}]
    """).team
    assert [(a.model, a.account_id, a.context_window, a.temperature) for a in team.agents] == [
        ("anthropic/big", "work", 9000, 0),
        ("anthropic/small", "work", None, 0),
        ("gemini/g", None, None, 0),
    ]
    assert {(a.model, a.account_id) for a in with_model(team, "openai/o").agents} == {("openai/o", None)}


def test_only_manual_overrides_an_agents_own_model():
    text = "agents: [{id: a}, {id: b, model: gemini/g}]"
    assert [a.model for a in load(text, flags={"model": "openai/o"}).team.agents] == ["openai/o", "gemini/g"]
    assert [a.model for a in load(text, flags={"model": "manual"}).team.agents] == ["manual", "manual"]


def test_a_team_built_in_code_is_checked_too():
    team = Team(agents=[Agent(id="a", tools=["mine"]), Group(id="g", type="vote", agents=[Agent(id="b")])])
    assert not list(find_violations(team, ["mine"], ()))
    assert complete(team).supervisor == "a"
    assert [violation.cause for violation in find_violations(team, (), ())] == ["Unknown tool `mine`."]


def test_the_four_example_files_load():
    folder = shared_data("examples")
    user = "accounts: [{id: team-claude, provider: anthropic}]\nmcp_servers: {neo4j: {command: serve}}"
    files = {
        "AGENTS.md": (folder / "AGENTS.md").read_bytes(),
        ".orchestra/agents/api-reviewer.yaml": (folder / "agent.yaml").read_bytes(),
        ".orchestra/workflows/release-prep.yaml": (folder / "workflow.yaml").read_bytes(),
    }
    assert load(files, user=user).team.setup == ('pip install -e ".[test]"',)
    manifest = load(files, config=folder / "orchestration-manifest.json")
    assert (manifest.team.supervisor, manifest.team.max_routing_loops, manifest.risks) == ("Planner", 6, [])
    assert load(files, agent="api-reviewer").team.agents[0].max_budget == 2.5
    workflow = load(files, workflow="release-prep").team
    assert [(a.id, a.provider, a.model) for a in workflow.all_agents()] == [
        ("api-reviewer", "claude", "claude-sonnet-5-5"),
        ("risk-rater", "gemini", "gemini-3.8-flash"),
        ("doc-writer", "ollama", "qwen3-coder"),
        ("test-generator", None, "anthropic/claude-sonnet-5-5"),
    ]


def test_the_json_schema_takes_what_the_loader_takes_and_describes_every_setting():
    schema = settings_schema()
    validator = jsonschema.Draft202012Validator(schema)
    manifest = {"global_goal": "g", "orchestration": {"supervisor": "a"}, "team": [{"agent_id": "a"}]}
    workflows = [yaml.safe_load(path.read_text()) for path in (BUILT_IN / "workflows").iterdir()]
    for settings in (yaml.safe_load(EVERYTHING.replace("--port, 80", "x")), manifest, *workflows):
        validator.validate(settings)
    assert not validator.is_valid({"max_stepz": 1})
    assert not validator.is_valid({"agents": [{"id": "a", "toolz": []}]})
    for part in (schema, schema["$defs"]["Agent"], schema["$defs"]["Group"]):
        assert all("description" in field for field in part["properties"].values())
