import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestra.config.formats.write import to_yaml
from orchestra.config.formats.yaml_json import read_json, read_yaml
from orchestra.config.located import Findings, Location, plain
from tests.support.teams import CONFIG, load, problems

TEXT = st.text(max_size=12) | st.sampled_from(
    ["no", "1e3", "tRuE", "007", "a\n", "a\n\n", " a\nb", "<<", "~"]
)
DATA = st.recursive(
    st.none() | st.booleans() | st.integers(-(10**20), 10**20) | st.floats(-1e30, 1e30) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
)


@given(DATA)
def test_what_is_written_is_read_back(value):
    assert plain(read_json(json.dumps(value), Location("f"), Findings())) == value
    assert plain(read_yaml(to_yaml({"key": value}), Location("f"), Findings())) == {"key": value}


def test_words_that_old_yaml_mistakes_stay_text():
    assert load("state: {a: no, b: 007, c: 1:30, d: 2026-01-02}").team.state == {
        "a": "no",
        "b": "007",
        "c": "1:30",
        "d": "2026-01-02",
    }


def test_commands_may_hold_brackets_in_a_one_line_list():
    team = load("""setup: [pip install -e ".[a,b]", 'x, y', pip install .[c]]  # why\nchecks: [true]""").team
    assert (team.setup, team.checks) == (('pip install -e ".[a,b]"', "x, y", "pip install .[c]"), ("true",))


def test_anchors_and_merges_work():
    team = load("agents:\n- &base {id: a, role: r}\n- {<<: *base, id: b}").team
    assert [(agent.id, agent.role) for agent in team.agents] == [("a", "r"), ("b", "r")]


DOUBLING = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        (CONFIG, DOUBLING, "aliases spelt out"),
        (CONFIG, "```yaml\ngoal: a\n```", "Remove the code fence"),
        (CONFIG, b"env:\n\tA: b", "not tabs"),
        (CONFIG, "goal:\u00a0a\nmax_steps: 1", "no-break space"),
        (CONFIG, "a: &a [*a]", "names no anchor"),
        (CONFIG, "a: " + "[" * 60 + "]" * 60, "nested more than 50"),
        (CONFIG, "a: " + "[" * 5000 + "]" * 5000, "nest"),
        (CONFIG, "a: !!python/name:os.getcwd", "tags are not supported"),
        (CONFIG, "goal: " + "x" * 2**20, "larger than 1 MiB"),
        (CONFIG, "goal: a\n---\ngoal: b", ":3: A second document"),
        (CONFIG, "a: 1\ngoal: é".encode("latin-1"), ":2: This is not UTF-8"),
        (CONFIG, "goal: a\0", "control character"),
        ("orchestration-manifest.json", "\n", "is empty"),
        ("orchestration-manifest.json", "[" * 5000 + "]" * 5000, "nested more than 50"),
        ("orchestration-manifest.json", '{"goal": "a",\n"goal": "b"}', ":2: `goal` is already set"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_refusals(name, content, said):
    [problem] = problems({name: content})
    assert said in problem
