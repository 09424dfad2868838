import pytest

from orchestra.config.guidance import MAX_GUIDANCE
from tests.support.needs import shared_data
from tests.support.teams import load, problems

TEAM = """\
---
other-tool: not: yaml
orchestra:
  max_steps: 9
---
# Title

Intro.

## AGENT: `lead`

```yaml
role: Leads
```

Lead well.

### Detail

```
## Agent: quoted
```

## agent:coder
Code.

## Releasing

Tag it.
"""


@pytest.mark.parametrize(
    "saved",
    [
        TEAM,
        "\ufeff" + TEAM,
        TEAM.replace("\n", "\r\n"),
        "\n\n" + TEAM,
        TEAM.replace("orchestra:", "Orchestra:"),
    ],
    ids=["clean", "byte order mark", "CRLF", "blank lines", "capital"],
)
def test_sections_define_agents_and_the_rest_is_guidance(saved):
    loaded = load({"AGENTS.md": saved.encode()})
    assert [(agent.id, agent.role, agent.instruction) for agent in loaded.team.agents] == [
        ("lead", "Leads", "Lead well.\n\n### Detail\n\n```\n## Agent: quoted\n```"),
        ("coder", "", "Code."),
    ]
    assert (loaded.team.max_steps, loaded.guidance) == (9, "# Title\n\nIntro.\n\n## Releasing\n\nTag it.")


def test_a_title_may_stand_above_the_front_matter():
    loaded = load({"AGENTS.md": "# Top\n\n" + TEAM})
    assert str(loaded.sources["max_steps"]) == "AGENTS.md:6"
    assert loaded.guidance.startswith("# Top\n\n# Title")


@pytest.mark.parametrize("marks", ["###  ", "# ", "##", "##\u00a0"])
def test_a_heading_that_nearly_defines_an_agent_gets_a_warning(marks):
    assert load({"AGENTS.md": TEAM}).warnings == []
    [warning] = load({"AGENTS.md": f"{TEAM}\n{marks}Agent: tester\n"}).warnings
    assert warning.startswith("AGENTS.md:31: This defines no agent")


def test_lines_count_from_the_top_of_the_file():
    found = problems({"AGENTS.md": TEAM.replace("max_steps", "max_stepz").replace("role:", "rol:")})
    assert [problem.split(" ")[0] for problem in found] == ["AGENTS.md:4:", "AGENTS.md:13:"]


def test_without_the_key_it_is_all_guidance_and_says_so():
    text = TEAM[TEAM.index("# Title") :]
    loaded = load({"AGENTS.md": text})
    assert (loaded.guidance, loaded.team.agents[1].id) == (text.strip(), "explorer")
    assert "guidance only" in loaded.warnings[0]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("---\norchestra:\n  max_steps: 1\n# Title\n", ":1: The front matter never ends"),
        ("---\norchestra: yes\n---\n", ":2: `orchestra:` must hold settings"),
        ("---\norchestra:\nmax_steps: 1\n---\n", ":3: `max_steps` is not under `orchestra:`"),
        ("---\norchestra:\n  agents: [reviewer]\n---\n## Agent: a\n", ":3: Agents are defined both"),
        ("---\norchestra:\n---\n## Agent: a\n```yaml\nid: b\n```\n", ":6: The heading already gives"),
    ],
)
def test_refusals(text, said):
    [problem] = problems({"AGENTS.md": text})
    assert said in problem


def test_real_files_load_as_guidance():
    paths = list(shared_data("data/real-files/agents-md").iterdir())
    assert paths
    for path in paths:
        loaded, text = load({"AGENTS.md": path.read_bytes()}), path.read_text("utf-8").strip()
        assert loaded.team == load({}).team
        assert (loaded.guidance == text) == (len(text) <= MAX_GUIDANCE) == (not loaded.warnings), path.name


def test_long_guidance_is_cut_and_both_user_and_agent_are_told():
    loaded = load({"AGENTS.md": "A rule.\n" * 10_000})
    assert loaded.guidance.endswith("A rule.\n\n[The guidance is cut here. Read AGENTS.md for the rest.]")
    assert len(loaded.guidance) < MAX_GUIDANCE + 100
    assert "was cut" in loaded.warnings[0]
