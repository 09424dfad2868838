import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestra.config.formats.convert import convert
from orchestra.core.errors import UsageError
from tests.support.teams import Files, load

MANIFEST = "orchestration-manifest.json"
MARKDOWN = [
    "## Agent: x",
    "# Title",
    "```",
    "```yaml",
    "role: r",
    "---",
    "===",
    "<!--",
    "  a",
    "",
    "\r",
    "é {k}",
]
TEXT = st.text(max_size=20) | st.lists(st.sampled_from(MARKDOWN), max_size=4).map("\n".join)
AGENT = st.fixed_dictionaries(
    {"agent_id": st.sampled_from(["a", "Big Boss", "007", "true", "é_1"])},
    optional={"role": TEXT, "system_instruction": TEXT, "tools": st.lists(st.just("shell"), max_size=1)},
)
GROUP = st.fixed_dictionaries({"topology": st.just("vote"), "agents": st.just([{"ref": "reviewer"}])})
MANIFESTS = st.fixed_dictionaries(
    {
        "manifest_version": st.sampled_from(["1.0.0", "1.1"]),
        "team": st.lists(AGENT | GROUP, min_size=1, max_size=3),
    },
    optional={
        "$schema": st.just("schema.json"),
        "global_goal": TEXT,
        "orchestration": st.just({"max_routing_loops": 3}),
        "state": st.dictionaries(TEXT, TEXT | st.integers(-9, 9), max_size=2),
    },
)


def to_markdown(manifest, existing=None, force=False):
    source = manifest if isinstance(manifest, str) else json.dumps(manifest)
    return convert(
        source.encode(), MANIFEST, existing and existing.encode(), "AGENTS.md", Files(), force=force
    )


def to_manifest(markdown):
    return convert(markdown.encode(), "AGENTS.md", None, MANIFEST, Files(), force=False)


@given(MANIFESTS)
def test_there_and_back_loses_nothing(manifest):
    markdown = to_markdown(manifest, "# Ours\n\nBe kind.\n")
    assert json.loads(to_manifest(markdown)) == manifest
    assert "# Ours\n\nBe kind." in markdown
    assert to_markdown(manifest, markdown) == markdown


def test_both_files_load_as_the_same_team():
    manifest = '{"env": {"PYTHON": 3.10}, "team": [{"agent_id": "a", "system_instruction": "Do it."}]}'
    markdown = to_markdown(manifest)
    assert markdown.endswith("## Agent: a\n\nDo it.\n")
    assert load({"AGENTS.md": markdown.encode()}).team == load({MANIFEST: manifest}).team


def test_other_front_matter_settings_and_line_endings_are_kept():
    plain = to_markdown({"max_steps": 1}, "---\r\nowner: us\r\n---\r\nProse\r\n")
    assert plain == "---\r\nowner: us\r\norchestra:\r\n  max_steps: 1\r\n---\r\n\r\nProse\r\n"
    assert to_markdown({"pids": 2}, plain) == plain.replace("1\r\n", "1\r\n  pids: 2\r\n")


def test_a_different_value_is_replaced_only_by_force():
    existing = to_markdown({"max_steps": 1})
    with pytest.raises(UsageError, match="already sets `max_steps`"):
        to_markdown({"max_steps": 2}, existing)
    assert "max_steps: 2" in to_markdown({"max_steps": 2}, existing, force=True)


@pytest.mark.parametrize("prose", ["## Agent: our mascot\n", "```\nnever closed\n"])
def test_prose_that_would_change_the_team_is_refused(prose):
    with pytest.raises(UsageError, match="would not mean the same"):
        to_markdown({"team": [{"agent_id": "a"}]}, prose)


def test_an_invalid_source_is_not_converted():
    with pytest.raises(UsageError, match="Did you mean `max_steps`"):
        to_markdown({"max_stepz": 1})
