import pytest

from orchestra.config.flowchart import mermaid
from orchestra.config.library import built_in_entries
from tests.support.teams import CONFIG, load, problems

AGENTS, WORKFLOWS = ".orchestra/agents", ".orchestra/workflows"


def test_keys_beside_a_ref_override_it_or_else_are_the_definition():
    team = load(
        {
            f"{AGENTS}/a.yaml": "role: r\nprovider: claude\nmodel: m",
            ".projects/p/agents/file-name.yml": "id: declared",
            CONFIG: "agents: [{ref: a, model: gemini/g}, a, declared, {ref: new, instruction: Go.}]",
        }
    ).team
    assert [(a.id, a.role, a.provider, a.model) for a in team.agents] == [
        ("a", "r", None, "gemini/g"),
        ("a-2", "r", "claude", "m"),
        ("declared", "", None, None),
        ("new", "", None, None),
    ]


def test_the_repositorys_definition_hides_a_built_in_one_and_may_build_on_it():
    built_in = load({}, agent="code-reviewer").team.agents[0]
    own = load({f"{AGENTS}/code-reviewer.yaml": "ref: code-reviewer\nrole: Ours"}, agent="code-reviewer")
    assert (own.team.agents[0].role, own.team.agents[0].instruction) == ("Ours", built_in.instruction)


def test_the_default_teams_readers_are_always_the_built_in_ones():
    files = {".claude/agents/reviewer.md": "Fix what you find."}
    assert load(files).team == load({}).team
    assert load(files, agent="reviewer").team.agents[0].instruction == "Fix what you find."


def test_a_broken_definition_matters_only_when_used():
    files = {f"{AGENTS}/bad.yaml": "role: r\ntoolz: []"}
    assert load(files).warnings == []
    assert problems(files, agent="bad") == [
        f"{AGENTS}/bad.yaml:2: Unknown setting `toolz`. Did you mean `tools`?"
    ]


def test_a_workflows_agents_must_be_a_list():
    [problem] = problems({f"{WORKFLOWS}/w.yaml": "type: loop\nagents: reviewer"}, workflow="w")
    assert problem == f"{WORKFLOWS}/w.yaml:2: `agents` cannot be `reviewer`. Write a list."


def test_a_cycle_is_named():
    files = {
        f"{WORKFLOWS}/a.yaml": "type: loop\nagents: [b]",
        f"{WORKFLOWS}/b.yaml": "type: loop\nagents: [a]",
    }
    [problem] = problems(files, workflow="a")
    assert problem.startswith(f"{WORKFLOWS}/b.yaml:2:") and "a → b → a" in problem


def test_references_cannot_multiply_without_end():
    files = {f"{WORKFLOWS}/w{n}.yaml": f"type: vote\nagents: [{f'w{n + 1}, ' * 9}]" for n in range(9)}
    assert "over 500 members" in problems(files | {f"{AGENTS}/w9.yaml": "role: r"}, workflow="w0")[0]


def test_unknown_ids_get_the_nearest():
    assert "Did you mean `doc-writer`?" in problems("agents: [doc-writter]")[0]
    assert "Is it `doc-writer`?" in load("agents: [{ref: doc-writter, max_steps: 3}]").warnings[0]
    assert "Did you mean `fix-issue`?" in problems({}, workflow="fix-isue")[0]
    assert "Use --workflow" in problems({}, agent="fix-issue")[0]


def test_one_agent_or_workflow_keeps_the_run_settings_but_not_the_teams_shape():
    text = "max_steps: 7\ntopology: vote\nsupervisor: b\nagents: [{id: a, model: gemini/g}, {id: b}]"
    alone = load(text, agent="a", flags={"model": "openai/o"}).team
    assert (alone.topology, alone.supervisor, alone.max_steps) == ("hierarchical", "a", 7)
    assert [agent.model for agent in alone.agents] == ["openai/o"]
    workflow = load(text, workflow="research", flags={"state": {"k": "v"}}).team
    assert (workflow.topology, workflow.max_steps, set(workflow.state)) == (
        "sequential",
        7,
        {"k", "evaluation"},
    )


@pytest.mark.parametrize("entry", built_in_entries(), ids=lambda entry: entry.id)
def test_every_built_in_definition_loads_cleanly(entry):
    loaded = load({}, **{entry.kind: entry.id})
    assert (loaded.warnings, loaded.risks) == ([], [])
    assert all(agent.role and agent.instruction for agent in loaded.team.all_agents())


def test_the_graph_follows_the_topologies():
    team = load("agents: [{id: boss}, {type: loop, agents: [{id: a, output_key: k}, {id: end}]}]").team
    assert mermaid(team).splitlines() == [
        "flowchart TD",
        '    n1["boss"]',
        '    subgraph n2 ["loop"]',
        '        n3["a"]',
        '        n4["end"]',
        '        n3 -->|"k"| n4',
        "        n4 -.->|again| n3",
        "    end",
        "    n1 -->|delegates| n2",
    ]
