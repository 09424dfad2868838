"""`--account`, and what becomes of an account when the model changes."""

import pytest

from orchestra.config.resolve import with_model
from orchestra.core.errors import UsageError
from orchestra.runs.resume_options import changed
from tests.support.teams import load

USER = """
accounts:
  - {id: work, provider: anthropic, daily_budget: 1}
  - {id: play, provider: anthropic}
  - {id: local, provider: openai, base_url: 'http://localhost:8000/v1'}
"""
TEAM = "agents: [{id: a}, {id: b, account_id: play}, {id: c, model: gemini/g}]"


def payers(team):
    return [agent.account_id for agent in team.all_agents()]


def test_it_covers_every_agent_of_its_provider(home):
    team = load(TEAM, user=USER).team
    assert payers(team) == [None, "play", None]
    assert payers(load(TEAM, flags={"account": "work"}).team) == ["work", "work", None]
    assert payers(changed(team, {"account": "work"}, home)) == ["work", "work", None]


@pytest.mark.parametrize("model", ["llama3", "openai/m", "meta-llama/llama-3", "google/gemma-3"])
def test_a_compatible_server_may_have_any_makers_model(model):
    assert set(payers(load({}, user=USER, flags={"account": "local", "model": model}).team)) == {"local"}


@pytest.mark.parametrize(
    ("account", "said"), [("wrok", "Did you mean `work`"), ("local", "no agent's model is")]
)
def test_one_that_would_pay_for_nothing_is_refused(account, said):
    with pytest.raises(UsageError, match=said):
        load("model: anthropic/m", user=USER, flags={"account": account})


def test_it_stays_with_another_model_of_its_provider():
    team = load(TEAM, user=USER, flags={"account": "work"}).team
    assert payers(with_model(team, "anthropic/other")) == ["work"] * 3
    assert payers(with_model(team, "openai/other")) == [None] * 3
