import subprocess
import sys

import pytest

from orchestra.core.accounts import Account, Price
from orchestra.core.errors import LimitReached, UsageError
from orchestra.core.model import Fault, ProviderError
from orchestra.core.ollama_host import ollama_url
from orchestra.models.choice import ModelChoice
from orchestra.models.pricing import Catalogue
from orchestra.models.registry import BUILT_IN
from orchestra.models.routes import ModelResolver
from tests.support.ollama import free_port
from tests.support.pools import PER_OUTPUT, Scripted, ask, new_pool, open_pool

KEYS = ("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY")


@pytest.fixture(autouse=True)
def keys_and_no_ollama(home, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", f"127.0.0.1:{free_port()}")
    for name in KEYS:
        monkeypatch.setenv(name, f" key-of-{name}\n")


def routes(home, *accounts, **choice):
    return ModelResolver(accounts, Catalogue(home, {}), ()).routes(ModelChoice("a", **choice))


@pytest.mark.parametrize(
    ("provider", "model", "name"),
    [
        (None, "Claude/claude-opus-5-5", "anthropic/claude-opus-5-5"),
        ("google", None, "gemini/gemini-4-neon"),
        (None, "claude-code", "claude-code/claude-sonnet-5-5"),
        (None, "manual", "manual/you"),
        (None, "gpt-6-luna", "openai/gpt-6-luna"),
        (None, "ollama/hf.co/org/model:Q4", "ollama/hf.co/org/model:Q4"),
        ("openai", "google/gemma-3", "openai/google/gemma-3"),
        ("openai", "openai/gpt-6-luna", "openai/gpt-6-luna"),
        ("openai", "manual", "manual/you"),
        ("anthropic", "openai/gpt-6-luna", "openai/gpt-6-luna"),
        (None, "openai/openai/gpt-oss-20b", "openai/openai/gpt-oss-20b"),
    ],
)
def test_spellings_of_a_model(home, provider, model, name):
    assert routes(home, provider=provider, model=model)[0].name == name


def test_a_fallback_of_another_maker_does_not_stay_with_the_first_provider(home):
    assert routes(home, provider="anthropic", fallback=["gpt-6-luna"])[1].name == "openai/gpt-6-luna"
    assert routes(home, model="ollama/a", fallback=["gpt-oss"])[1].name == "ollama/gpt-oss"
    with pytest.raises(UsageError, match="Did you mean `openai`"):
        routes(home, provider="anthropic", fallback=["opnai/gpt-6-luna"])


@pytest.mark.parametrize(
    ("window", "windows"), [(900_000, [900_000, 32_768, 200_000]), (64_000, [64_000, 32_768, 64_000])]
)
def test_another_providers_fallback_gets_no_more_than_its_own_window(home, window, windows):
    found = routes(home, model="gemini", fallback=["ollama/a", "claude-haiku-4-5"], context_window=window)
    assert [route.endpoint.context_window for route in found] == windows


def test_the_default_is_the_first_provider_with_a_key(home, monkeypatch):
    for variable, provider in zip(KEYS, ("anthropic", "openai", "gemini"), strict=True):
        [route] = routes(home)
        assert route.name == f"{provider}/{BUILT_IN[provider].default_model}"
        assert route.tiered_price.base.output > 0
        assert route.endpoint.api_key == f"key-of-{variable}"
        monkeypatch.delenv(variable)
    with pytest.raises(UsageError, match="no model to use"):
        routes(home)


def test_a_provider_names_the_extra_that_it_lacks(home, monkeypatch):
    monkeypatch.setitem(sys.modules, "botocore", None)
    with pytest.raises(UsageError, match=r"install .*'anthropic\[bedrock\]'"):
        routes(home, model="bedrock/any")


def test_with_only_an_account_the_error_says_how_to_use_it(home, monkeypatch):
    for variable in KEYS:
        monkeypatch.delenv(variable)
    with pytest.raises(UsageError, match="--account work"):
        routes(home, Account("work", "openai", key_env="WORK_KEY"))


def test_openais_own_address_is_no_other_server(home, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "https://api.openai.com/v1")
    assert routes(home, model="gpt-6-luna", api="chat")[0].endpoint.api == "chat"
    with pytest.raises(UsageError, match="Remove `api: chat`"):
        routes(home, provider="openai", api="chat")
    monkeypatch.delenv("OPENAI_API_KEY")
    with pytest.raises(UsageError, match="no key for openai"):
        routes(home, provider="openai")
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:1/v1")
    assert routes(home, provider="openai", api="chat")[0].endpoint.api == "chat"


def test_an_account_covers_the_fallbacks_of_its_own_provider(home, monkeypatch):
    monkeypatch.setenv("WORK", "work-key")
    account = Account("work", "claude", key_env="WORK", default_model="claude-opus-5-5")
    found = routes(home, account, account_id="work", fallback=["claude-haiku-5-5", "openai"])
    assert [(route.name, route.account, route.endpoint.api_key) for route in found] == [
        ("anthropic/claude-opus-5-5", account, "work-key"),
        ("anthropic/claude-haiku-5-5", account, "work-key"),
        ("openai/gpt-6.2-sol", None, "key-of-OPENAI_API_KEY"),
    ]


USUAL = Account("usual", "openai")
TEAM = Account("team", "openai", key_env="TEAM_KEY")
CLIENT = Account("client", "openai", key_env="CLIENT_KEY")


@pytest.mark.parametrize(
    ("accounts", "in_use", "payer", "key"),
    [
        ([TEAM], None, TEAM, "team-key"),
        ([CLIENT, USUAL], None, USUAL, "key-of-OPENAI_API_KEY"),
        ([USUAL, CLIENT, TEAM], "team", TEAM, "team-key"),
        ([CLIENT, TEAM], None, None, "key-of-OPENAI_API_KEY"),
        ([Account("unset", "openai", key_env="UNSET_KEY")], None, None, "key-of-OPENAI_API_KEY"),
        ([Account("local", "openai", base_url="http://127.0.0.1:9/v1")], None, None, "key-of-OPENAI_API_KEY"),
        ([Account("other", "gemini")], "other", None, "key-of-OPENAI_API_KEY"),
    ],
)
def test_a_fallback_to_another_provider_uses_that_providers_account(
    home, monkeypatch, accounts, in_use, payer, key
):
    monkeypatch.setenv("TEAM_KEY", "team-key")
    monkeypatch.setenv("CLIENT_KEY", "client-key")
    pool, _ = new_pool(home, accounts=accounts)
    choice = ModelChoice("a", "anthropic", fallback=["openai"])
    pool.check([choice, ModelChoice("b", account_id=in_use)])
    first, fallback = pool.routes(choice)
    assert (first.account, fallback.account, fallback.endpoint.api_key) == (None, payer, key)


async def test_a_fallback_to_another_provider_is_stopped_by_its_accounts_budget(home, monkeypatch):
    models = {"anthropic": Scripted(ProviderError("No credit.", Fault.QUOTA)), "openai": Scripted()}
    monkeypatch.setattr("orchestra.models.client.create_adapter", lambda endpoint: models[endpoint.provider])
    accounts = [Account("work", "openai", daily_budget=1)]
    async with open_pool(home, accounts=accounts, prices={"a": PER_OUTPUT, "b": PER_OUTPUT}) as (pool, _):
        agent = pool.for_agent(ModelChoice("coder", model="anthropic/a", fallback=["openai/b"]))
        assert (await agent.complete(ask())).model == "openai/b"
        with pytest.raises(LimitReached, match="daily budget of account `work`"):
            await agent.complete(ask())


@pytest.mark.parametrize("provider", ["openai", "anthropic", "gemini", "azure", "bedrock", "claude-code"])
def test_the_usual_key_goes_to_an_accounts_own_address_only_when_named(home, provider):
    def key(**more):
        account = Account("x", provider, base_url="http://127.0.0.1:1", **more)
        return routes(home, account, account_id="x", model="m")[0].endpoint.api_key

    assert key() == "not-needed"
    assert key(key_env="OPENAI_API_KEY") == "key-of-OPENAI_API_KEY"


def test_check_lists_every_problem_once(home, monkeypatch):
    monkeypatch.delenv("GEMINI_API_KEY")
    monkeypatch.setenv("ORCHESTRA_RETRY_SECONDS", "soon")
    accounts = [Account("work", "openai", key_env="UNSET_KEY")]
    pool, _ = new_pool(home, accounts=accounts, budget_is_set=True)
    choices = [
        ModelChoice("a", model="antropic/x", fallback=["gemini"]),
        ModelChoice("b", provider="gemini"),
        ModelChoice("c", account_id="wrok"),
        ModelChoice("d", account_id="work"),
        ModelChoice("e", account_id="work", provider="anthropic"),
        ModelChoice("f", model="openai/brand-new"),
        ModelChoice("g", model="llama3"),
    ]
    with pytest.raises(UsageError) as caught:
        pool.check(choices)
    remedies = ["`anthropic`?", "GEMINI_API_KEY", "`work`?", "UNSET_KEY", "is for openai"]
    remedies += ['prices: {"openai/brand-new"', "names no provider", "ORCHESTRA_RETRY_SECONDS"]
    for remedy, problem in zip(remedies, caught.value.problems, strict=True):
        assert remedy in str(problem)


def test_an_unknown_price_is_refused_under_any_budget_that_the_user_set(home):
    new, account = ModelChoice("a", model="openai/brand-new"), Account("work", "openai", daily_budget=0)
    new_pool(home)[0].check([new])
    new_pool(home, budget_is_set=True, prices={"brand-new": Price(1, 2)})[0].check([new])
    with pytest.raises(UsageError, match="no known price"):
        new_pool(home)[0].check([new], capped=["a"])
    with pytest.raises(UsageError, match="no known price"):
        new_pool(home, accounts=[account])[0].check([ModelChoice("a", None, "brand-new", (), "work")])


def test_check_imports_no_sdk_and_no_price_list_once_it_has_asked(home):
    script = (
        "import sys, pathlib; from orchestra.models.pool import *;"
        f"home = OrchestraHome(pathlib.Path({str(home)!r}));"
        "pool = ModelPool('r', home, max_budget=1, budget_is_set=True, note=print);"
        "pool.check([ModelChoice('a', fallback=['openai', 'gemini', 'claude-code'])]);"
        "print(*{'anthropic', 'openai', 'google.genai', 'claude_agent_sdk', 'genai_prices'} & {*sys.modules})"
    )
    imported = [subprocess.check_output([sys.executable, "-c", script], text=True).split() for _ in range(2)]
    assert imported == [["genai_prices"], []]


def test_secrets_include_accounts_keys_whatever_their_variables_are_called(home, monkeypatch):
    monkeypatch.setenv("WORK", "work-key")
    pool, _ = new_pool(home, accounts=[Account("work", "openai", key_env="WORK")])
    assert {"work-key", "key-of-GEMINI_API_KEY"} <= set(pool.secrets())


async def test_a_provider_plugs_in_by_entry_point(home, tmp_path, monkeypatch):
    (tmp_path / "acme_models.py").write_text(
        "from tests.support.pools import Reply, Scripted\n"
        "def create(endpoint): return Scripted(Reply(endpoint.name))"
    )
    (info := tmp_path / "acme-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: acme\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[orchestra.providers]\nacme = acme_models:create\n")
    monkeypatch.syspath_prepend(tmp_path)
    async with open_pool(home) as (pool, _):
        reply = await pool.for_agent(ModelChoice("a", model="acme/big/one")).complete(ask())
    assert (reply.text, reply.model, reply.cost_usd) == ("big/one", "acme/big/one", None)


@pytest.mark.parametrize(
    ("host", "url"),
    [
        (None, "http://127.0.0.1:11434"),
        ("0.0.0.0", "http://127.0.0.1:11434"),
        (":99", "http://127.0.0.1:99"),
        ("::", "http://[::1]:11434"),
        ("[fe80::1]:5", "http://[fe80::1]:5"),
        ("http://box", "http://box:80"),
        (' "https://box/llm/" ', "https://box:443/llm"),
    ],
)
def test_ollama_host_is_read_as_ollama_reads_it(host, url):
    assert ollama_url(host) == url
