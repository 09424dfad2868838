import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestra.config.schema import Agent, Team
from orchestra.core.errors import UsageError
from tests.support.teams import CONFIG, load, problems


def test_every_problem_is_listed_at_once_with_its_line_and_the_nearest_name():
    assert problems("""\
        max_step: 5
        supervisor: leed
        sandbox: dokcer
        timeout: soon
        agents:
          - id: lead
            tools:
              - shell
              - reed_file
            instructions: Go.
          - id: Lead
            checks: [x]
    """) == [
        f"{CONFIG}:1: Unknown setting `max_step`. Did you mean `max_steps`?",
        f"{CONFIG}:2: `supervisor` names `leed`, who is not here. Did you mean `Lead`?",
        f"{CONFIG}:3: `sandbox` cannot be `dokcer`. Did you mean `docker`?",
        f"{CONFIG}:4: `timeout` cannot be `soon`. Write seconds, or a time such as 90s, 30m, 2h or 1h30m.",
        f"{CONFIG}:9: Unknown tool `reed_file`. Did you mean `read_file`?",
        f"{CONFIG}:10: Unknown setting `instructions`. Did you mean `instruction`?",
        f"{CONFIG}:11: Two agents here are called `Lead`. Rename one.",
        f"{CONFIG}:12: `checks` is a setting of the whole run. Move it up, beside `agents` or under `orchestra:`.",
    ]


def test_a_manifests_problems_have_lines_too():
    manifest = {"team": [{"agent_id": "a", "system_instructions": "x"}, {"role": "r"}], "max_steps": 0}
    found = problems({"orchestration-manifest.json": json.dumps(manifest, indent="\t").encode()})
    assert [problem.removeprefix("orchestration-manifest.json:") for problem in found] == [
        "5: Unknown setting `system_instructions`. Did you mean `system_instruction`?",
        "7: `id` is missing here. Add it.",
        "11: `max_steps` cannot be `0`. It must be greater than or equal to 1.",
    ]


def test_each_unparsable_file_is_reported():
    found = problems({"orchestration-manifest.json": '{\n"a": 1,\n}', CONFIG: "a: 1\nb: c: d\n"})
    assert [problem.split(" ")[0] for problem in found] == [f"{CONFIG}:2:", "orchestration-manifest.json:3:"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("max_steps: 1\nmax_steps: 2", ":2: `max_steps` is already set, on line 1"),
        ("goal: a\nglobal_goal: b", ":2: `goal` is already set"),
        ("max_steps: true", "Write a number"),
        ("max_budget: -1", "greater than or equal to 0"),
        ("max_budget: nan", "Write a number"),
        ("memory: 4", "with its unit"),
        ("network: non", "Write none, setup, all"),
        ("topology: paralel", "Did you mean `parallel`?"),
        ("model: antropic/x", "Did you mean `anthropic`?"),
        ("account_id: work", "There is no account `work`"),
        ("accounts: [{id: a, provider: openai, key: x}]", "Did you mean `key_env`?"),
        ("accounts: [{id: a, provider: openai}, {id: a, provider: gemini}]", "Two accounts"),
        ("prices: {m: {input: -1, output: 1}}", "from 0 up"),
        ("prices: {m: {input: 1}}", "`output` is missing"),
        ("packages: ['a; b']", "a package's name"),
        ("pull_request: {label: [a]}", "Did you mean `labels`?"),
        ("notify: {command: x}", "a setting of yours"),
        ("manifest_version: 2.0.0", "manifest version 2.0.0"),
        ("orchestra: {max_steps: 1}", "only in AGENTS.md"),
        ("- a", "These are not settings"),
        ("agents: []", "no agents"),
        ("agents: [{id: a/b}]", "`id` cannot be `a/b`"),
        ("agents: [{id: a, kind: robot}]", "Unknown kind `robot`"),
        ("agents: [{id: a, tools: [db_mcp_client]}]", "needs an MCP server called `db`"),
        ("mcp_servers: {db: {}}\nagents: [{id: a, tools: [db_mcp_client]}]", "either a `command` or a `url`"),
        ("agents: [{id: a, output_schema: {type: wrong}}]", "Write a JSON Schema"),
        ("agents: [{id: a, output_schema: {items: {$ref: other.json}}}]", "only point inside"),
        ("agents: [{type: vote, agents: [{id: a}]}]", "cannot supervise"),
        ("topology: consensus\nquorum: 4", "cannot be met by 3"),
        ("topology: loop\nuntil: judge", "no judge"),
        ("topology: router\nstrategy: keyword", "`keywords`"),
    ],
)
def test_one_mistake_is_one_problem(text, said):
    [problem] = problems(text)
    assert problem.startswith(f"{CONFIG}:")
    assert said in problem


def test_a_flag_is_named_as_it_was_typed():
    assert problems({}, flags={"timeout": "x"})[0].startswith("--timeout: ")


STEPS = "agents: [{id: first, instruction: 'Use {b} in {\"x\": {y}}'}, {id: second, output_key: b}]"


@pytest.mark.parametrize("topology", ["sequential", "parallel", "vote"])
def test_reading_a_later_or_parallel_output_is_an_error(topology):
    [problem] = problems(f"topology: {topology}\n{STEPS}")
    assert "`first` reads {b}, which `second` writes later or in parallel" in problem


@pytest.mark.parametrize(
    "top",
    [
        "type: loop",
        "type: hierarchical",
        "type: sequential\nstate: {b: x}",
        "type: parallel\nsynthesizer: first",
    ],
)
def test_reading_what_may_already_be_there_is_not(top):
    assert load(f"{top}\n{STEPS}").team.agents[0].instruction == 'Use {b} in {"x": {y}}'


NAMES = st.sampled_from([*Team.model_fields, *Agent.model_fields, "ref", "type", "orchestration", "x"])
ATOMS = st.sampled_from([None, True, 0, -1, 1.5, "", "a", "reviewer", "a_mcp_client", "host", "A=b"])
NESTING = st.sampled_from(["agents", "agents", "team", "id", "ref", "tools", "accounts", "mcp_servers"])
VALUES = st.recursive(
    ATOMS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES | NESTING, inner, max_size=3)
)


@given(st.dictionaries(NAMES | NESTING, VALUES, max_size=4), st.lists(VALUES, max_size=3))
def test_any_settings_either_load_or_are_refused_with_a_place(settings, agents):
    for variant in (settings, {"agents": agents}):
        try:
            team = load({"orchestration-manifest.json": json.dumps(variant)}).team
        except UsageError as error:
            assert all(problem.file and problem.remedy for problem in error.problems)
        else:
            assert Team.model_validate(team.model_dump(mode="json")) == team
