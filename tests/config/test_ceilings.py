"""A repository may tighten the user's limits, and loosens them only with trust."""

import json

import pytest

import orchestra
from orchestra.config import trust
from orchestra.config.user_limits import CEILINGS, loosened
from orchestra.core.errors import UsageError
from orchestra.evals.run_suite import plan_suite
from orchestra.records.trust import risks_in
from orchestra.repo.repository import Repository
from tests.support.puppet import Puppet
from tests.support.teams import CONFIG, load

# The setting, the user's value, a tighter one and a looser one.
CASES = [
    ("max_budget", 0.5, 0.25, 500),
    ("max_steps", 10, 9, 11),
    ("timeout", "1h", "59m", "61m"),
    ("check_timeout", 60, 1, 61),
    ("max_parallel", 2, 1, 3),
    ("max_repairs", 1, 0, 2),
    ("max_routing_loops", 3, 2, 4),
    ("max_output_tokens", 1000, 999, 1001),
    ("memory", "1g", "512m", "2g"),
    ("cpus", 1, 0.5, 2),
    ("pids", 100, 99, 101),
    ("disk", "2g", "1g", "3g"),
    ("network", "none", "none", "setup"),
    ("network", "setup", "none", ["a.example.com"]),
    ("network", ["*.example.com"], ["a.example.com"], ["a.example.com", "example.org"]),
    ("network", ["a.example.com"], "setup", "all"),
    ("protected", ["keys/"], ["keys/", "docs/"], ["docs/"]),
    ("protected", ["keys/"], ["keys/"], []),
]
CAPPED = "accounts: [{id: mine, provider: anthropic, daily_budget: 1}]\naccount_id: mine"
OTHER = "accounts: [{id: other, provider: anthropic}]\n"


def settings_of(loaded):
    return [risk.setting for risk in dict.fromkeys(loaded.risks)]


def test_every_ceiling_has_a_case():
    assert {case[0] for case in CASES} | {"account_id"} == set(CEILINGS)


@pytest.mark.parametrize(("key", "own", "tighter", "looser"), CASES)
def test_only_loosening_needs_trust(key, own, tighter, looser):
    user = json.dumps({key: own})
    for value in (own, tighter):
        assert load(json.dumps({key: value}), user=user).risks == []
    loaded = load(json.dumps({key: looser}), user=user)
    [risk] = loaded.risks
    assert (risk.setting, risk.file, risk.line) == (key, CONFIG, 1)
    assert [each for _, each in loosened(loaded.team, loaded.own)] == [risk]
    assert load(json.dumps({key: looser}), user=user, flags={key: looser}).risks == []


def test_of_the_defaults_only_the_budget_is_a_ceiling():
    assert load("max_budget: 10\nmax_steps: 999\nnetwork: all").risks == []
    assert settings_of(load("max_budget: 10.01")) == ["max_budget"]
    assert load("max_budget: 20", user="max_budget: 30").risks == []


def test_workflows_agents_and_nested_teams_are_held_too():
    user = "max_budget: 1\nmax_routing_loops: 2\nmax_output_tokens: 500"
    inner = {"id": "a", "max_output_tokens": 501, "max_budget": 99}
    flow = {"max_budget": 2, "type": "sequential", "agents": [{"max_routing_loops": 3, "agents": [inner]}]}
    loaded = load({".orchestra/workflows/w.yaml": json.dumps(flow)}, user=user, workflow="w")
    assert settings_of(loaded) == ["max_budget", "max_routing_loops", "max_output_tokens"]
    assert load({}, user=user, workflow="fix-issue").risks == []


@pytest.mark.parametrize("text", ["account_id: other", "agents: [{id: a, account_id: other}]"])
def test_an_account_without_the_users_limits_needs_trust(text):
    assert settings_of(load(OTHER + text, user=CAPPED)) == ["account_id"]
    assert load(OTHER + text, user=CAPPED, flags={"account": "mine"}).risks == []
    assert load(OTHER + text, user=CAPPED, flags={"account": "other"}).risks == []
    assert load("agents: [{id: a}, {id: b, model: gemini/g}]", user=CAPPED).risks == []


def test_trust_is_asked_again_when_the_user_lowers_their_limit(home, tmp_path):
    trust.grant(home, tmp_path, load("max_budget: 20").risks)
    trust.require(home, tmp_path, load("max_budget: 20").risks)
    with pytest.raises(UsageError, match=r"above your own limit \(0.5\)"):
        trust.require(home, tmp_path, load("max_budget: 20", user="max_budget: 0.5").risks)


@pytest.mark.slow
async def test_a_run_is_refused_before_it_spends_and_its_record_is_vetted(buggy, home):
    home.config_file.write_text("max_budget: 0.5\nnetwork: none")
    (buggy / "AGENTS.md").write_text("---\norchestra:\n  max_budget: 500\n  network: all\n---\n")
    agents = [{"id": "lead", "tools": []}]
    with pytest.raises(orchestra.UsageError, match=r"(?s)AGENTS.md:3.*--max-budget.*AGENTS.md:4.*--network"):
        await Puppet("Done.").run(buggy, agents=agents)
    for way, expected in (
        ({"max_budget": 0.5, "network": "none"}, set()),
        ({"trust": True}, {"max_budget", "network"}),
    ):
        run, _ = await Puppet("Done.").run(buggy, agents=agents, **way)
        risks = risks_in(await run.events(), Repository.open(buggy, home), home)
        assert {risk.setting for risk in risks} & set(CEILINGS) == expected


async def test_a_suite_cannot_raise_the_budget_by_itself(buggy):
    case = {"name": "a", "input": {"prompt": "Hi"}, "expected": {"contains": "x"}}
    (folder := buggy / ".orchestra/suites").mkdir(parents=True)
    (folder / "s.yaml").write_text(json.dumps({"max_budget": 500, "test_cases": [case]}))
    with pytest.raises(UsageError, match=r"from \$10.00 to \$500.00"):
        await plan_suite("s", repo=buggy)
    # Past that, the next thing to be refused is the model.
    for way in ({"max_budget": 500}, {"trust": True}):
        with pytest.raises(UsageError, match="names no provider"):
            await plan_suite("s", repo=buggy, model="nameless", sandbox="host", **way)
