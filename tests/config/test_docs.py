import re
from pathlib import Path

from orchestra.config.library import built_in_entries
from orchestra.config.schema import Agent, Team
from orchestra.tools.registry import TOOL_GROUPS, TOOLS
from tests.support.teams import load

DOCS = Path(__file__).parents[2] / "docs"


def page(name):
    return (DOCS / f"{name}.md").read_text("utf-8")


def test_the_examples_load():
    text = page("guides/teams")
    markdown = re.search(r"````markdown\n(.*?)````", text, re.S)[1]
    assert [agent.id for agent in load({"AGENTS.md": markdown}).team.agents] == ["planner", "coder"]
    manifest = re.search(r"```json\n(.*?)```", text, re.S)[1]
    assert load({"orchestration-manifest.json": manifest}).team.max_budget == 3
    files = dict(re.findall(r"```yaml\n# (\.orchestra/\S+)\n(.*?)```", text + page("guides/packs"), re.S))
    assert len(list(load(files, workflow="ship").team.all_agents())) == 3
    assert load(files, agent="code-reviewer").team.agents[0].max_budget == 1


def test_every_setting_tool_and_pack_is_named():
    for name, words in {
        "reference/settings": [*Team.model_fields, *Agent.model_fields],
        "reference/tools": [*TOOLS, *TOOL_GROUPS],
        "guides/packs": [entry.id for entry in built_in_entries()],
    }.items():
        assert [word for word in words if not re.search(rf"`{word}[`(]", page(name))] == []
