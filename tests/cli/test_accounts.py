import json

import pytest
from click.testing import CliRunner

from orchestra.cli.accounts import accounts
from orchestra.cli.models import models
from orchestra.cli.user_config import read_accounts, read_prices
from orchestra.core.accounts import Account, Price
from orchestra.core.errors import UsageError
from orchestra.models.choice import ModelChoice
from tests.support.ollama import free_port
from tests.support.pools import Scripted, ask, open_pool

WORK = "add work --provider Claude --key-env WORK_KEY --daily-budget $5 --requests-per-minute 5"


def run(command, line):
    result = CliRunner().invoke(command, line, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


async def test_an_account_is_added_listed_with_its_spending_and_removed(home, monkeypatch):
    monkeypatch.setenv("WORK_KEY", "the-key-itself")
    run(accounts, WORK)
    async with open_pool(home, {"x/m": Scripted()}, accounts=read_accounts()) as (pool, _):
        await pool.for_agent(ModelChoice("a", model="x/m", account_id="work")).complete(ask())
    [listed] = json.loads(run(accounts, "list --json"))
    assert (listed["provider"], listed["monthly_spent"], listed["key_is_set"]) == ("anthropic", 1.0, True)
    assert "$1.00 of $5.00" in run(accounts, "list")
    assert "the-key-itself" not in home.config_file.read_text() + run(accounts, "list --json")
    run(accounts, "remove work")
    assert run(accounts, "list --json").strip() == "[]"


async def test_spending_at_an_unknown_price_is_not_zero(home):
    run(accounts, "add work --provider openai")
    async with open_pool(home, {"x/m": Scripted()}, accounts=read_accounts(), prices={}) as (pool, _):
        await pool.for_agent(ModelChoice("a", model="x/m", account_id="work")).complete(ask())
    assert json.loads(run(accounts, "list --json"))[0]["daily_spent"] is None
    assert "unknown" in run(accounts, "list")


def test_dollars_and_keywords_are_read_as_people_type_them(home):
    account = "{id: 2026, provider: OpenAI, auth: API_KEY, monthly_budget: $20}"
    home.config_file.write_text(f"accounts: [{account}]\nprices: {{a/b: {{input: $1, output: $2.50}}}}")
    assert read_accounts() == [Account("2026", "openai", "api_key", monthly_budget=20)]
    assert read_prices() == {"a/b": Price(1, 2.5)}


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("own", ["", "accounts:\n- id: old\n  provider: ollama\n"])
def test_the_rest_of_the_file_stays_as_typed(home, newline, own):
    text = f"# Mine\nmodel:   manual  # for now\n{own}\n# Limits\nmax_steps: 007\n".replace("\n", newline)
    (config := home.config_file).write_bytes(text.encode())
    run(accounts, WORK)
    assert [account.id for account in read_accounts()] == ["old"] * bool(own) + ["work"]
    run(accounts, "remove work")
    assert config.read_bytes() == text.encode()


def test_accounts_written_as_a_mapping_are_kept(home):
    home.config_file.write_text("\ufeffaccounts:\n  old: {provider: ollama}")
    run(accounts, WORK)
    assert [account.id for account in read_accounts()] == ["old", "work"]


@pytest.mark.parametrize(
    ("before", "line", "cause"),
    [
        ("", "add a --provider opnai", "Did you mean `openai`"),
        ("", "add a --provider openai --key-env AIzaSyD_secret", "never the key"),
        ("", "add a --provider openai --base-url https://me:secret@host/v1", "--key-env"),
        ("", "add a --provider openai --base-url host/v1", "https://"),
        ("", "add a --provider openai --base-url http://host:99999/v1", "not an address"),
        ("", "add a --provider openai --auth none --key-env KEY", "reads no key"),
        ("", "add a --provider anthropic --auth login", "takes a key"),
        ("", "add a --provider openai --daily-budget -1", "from 0 up"),
        ("", "add a --provider openai --daily-budget nan", "finite"),
        ("accounts: [{id: Work, provider: openai}]", WORK, "already"),
        ("accounts: [{id: work, provider: openai}]", "remove wrok", "Did you mean `work`"),
        ("accounts: [{id: a, provider: openai, daily_budgt: 1}]", WORK, "daily_budgt"),
        ("model: x\naccounts: [{id: a}]", "list", "config.yaml:2"),
        ("model: [", WORK, "not valid YAML"),
        ("{model: manual}", WORK, "by hand"),
    ],
)
def test_bad_input_is_explained_and_changes_nothing(home, before, line, cause):
    home.config_file.write_text(before)
    with pytest.raises(UsageError, match=cause) as caught:
        run(accounts, line)
    assert "secret" not in str(caught.value)
    assert home.config_file.read_text() == before


@pytest.mark.slow
def test_models_lists_what_is_usable_with_prices_and_why_the_rest_is_not(home, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", f"127.0.0.1:{free_port()}")
    monkeypatch.setenv("OPENAI_API_KEY", "made-up")
    home.config_file.write_text("prices: {openai/mine: {input: 1, output: 2}}\n")
    run(accounts, WORK)
    offers = json.loads(run(models, "--json"))
    assert [offer["model"] for offer in offers if offer["default"]] == ["openai/gpt-6.2-sol"]
    assert [offer["price"]["output"] for offer in offers if offer["model"] == "openai/mine"] == [2]
    text = run(models, "")
    assert "Set ANTHROPIC_API_KEY" in text
    assert "Set WORK_KEY" in text
    assert "Set AZURE_OPENAI_ENDPOINT" in text and "azure/NAME" not in text
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", "https://mine.example")
    assert "azure/NAME" in run(models, "").partition("Not usable")[0]
    assert "openai/gpt-6-luna" not in text
    assert "openai/gpt-6-luna" in run(models, "--all")
