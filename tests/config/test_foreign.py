import json

import pytest

from tests.support.needs import shared_data
from tests.support.teams import CONFIG, load, problems

SUBAGENT = """\
---
name: checker
description: Use when: anything breaks.\\nReally: anything
tools: Read, Grep, Bash(git diff:*, git log:*), WebFetch, mcp__db__query, mcp__absent__x
model: sonnet
color: red
---
Check it.
"""
SERVERS = json.dumps({"mcpServers": {"db": {"type": "stdio", "command": "db"}, "unused": {"command": "x"}}})


def test_a_claude_subagent_joins_as_it_is():
    loaded = load({".claude/agents/file.md": SUBAGENT, ".mcp.json": SERVERS, CONFIG: "agents: [checker]"})
    [agent] = loaded.team.agents
    assert (agent.role, agent.instruction) == ("Use when: anything breaks.\nReally: anything", "Check it.")
    assert agent.tools == ("read_file", "search", "shell", "db_mcp_client")
    assert agent.model.startswith("anthropic/claude-sonnet")
    assert "WebFetch" in loaded.warnings[0] and "`absent`" in loaded.warnings[1]
    assert [(risk.setting, risk.file) for risk in loaded.risks] == [("mcp_servers.db", ".mcp.json")]


def test_its_model_gives_way_where_the_user_has_only_another_provider(monkeypatch):
    files = {".claude/agents/a.md": "---\nmodel: opus\n---\nGo.", CONFIG: "model: openai/o\nagents: [a]"}
    loaded = load(files)
    assert (loaded.team.agents[0].model, len(loaded.warnings)) == ("openai/o", 1)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "test")
    assert load(files).team.agents[0].model.startswith("anthropic/claude-opus")


def test_an_empty_agent_file_is_refused():
    assert "is empty" in problems({".github/agents/a.agent.md": ""}, agent="a")[0]


def test_denied_tools_are_taken_away():
    files = {".claude/agents/a.md": "---\ndisallowedTools: Write, Edit, Bash\n---\nGo."}
    assert load(files, agent="a").team.agents[0].tools == (
        "read_file",
        "search",
        "update_plan",
        "save_artifact",
    )


@pytest.mark.parametrize("text", [SERVERS, "{ not json"])
def test_an_mcp_json_that_no_agent_asks_for_changes_nothing(text):
    assert load({".mcp.json": text}) == load({})


def test_skills_are_listed_and_a_broken_one_is_passed_over():
    loaded = load(
        {
            ".claude/skills/pdf/SKILL.md": "---\ndescription: >\n  Reads\n  PDFs\n---\nBody",
            ".github/skills/bad/SKILL.md": b"\xff",
            "docs/SKILL.md": "not a skill",
        }
    )
    assert [vars(skill) for skill in loaded.skills] == [
        {"name": "pdf", "description": "Reads PDFs", "path": ".claude/skills/pdf/SKILL.md"}
    ]
    assert "left out" in loaded.warnings[0]


@pytest.mark.parametrize("maker", ["claude", "github"])
def test_real_agent_files(maker):
    agents = {}
    for path in shared_data(f"data/real-files/agent-files/{maker}").iterdir():
        name = path.name.split("__")[-1]
        id = name.split(".")[0]
        loaded = load({f".{maker}/agents/{name}": path.read_bytes()}, agent=id)
        [agents[id]] = loaded.team.agents
        assert agents[id].role and agents[id].tools and len(agents[id].instruction) > 200
        assert bool(loaded.risks) == (id == "arm-migration")
    reader = agents["planner" if maker == "claude" else "business-lead"]
    assert set(reader.tools) == {"read_file", "search", "list_files"}


def test_real_skills_and_servers():
    folder = shared_data("data/real-files/agent-files")
    skills = {f".agents/skills/{n}/SKILL.md": p.read_bytes() for n, p in enumerate(folder.glob("skills/*"))}
    assert {skill.name for skill in load(skills).skills} >= {"git-commit", "qdrant-monitoring"}
    for path in folder.glob("mcp/*"):
        names = list(json.loads(path.read_bytes())["mcpServers"])
        config = json.dumps({"agents": [{"id": "a", "tools": [f"{name}_mcp_client" for name in names]}]})
        loaded = load({".mcp.json": path.read_bytes(), CONFIG: config})
        assert (list(loaded.team.mcp_servers), len(loaded.risks)) == (names, len(names))
