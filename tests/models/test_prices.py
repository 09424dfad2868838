import genai_prices
import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestra.core.accounts import Price
from orchestra.core.home import OrchestraHome
from orchestra.core.messages import Usage
from orchestra.core.model import Endpoint
from orchestra.models.pricing import Catalogue, lowered_prices

MODELS = [("anthropic", "claude-haiku-5-5"), ("openai", "gpt-6.2-sol"), ("google", "gemini-4-neon")]
TOKENS = st.integers(0, 200_000)


@pytest.fixture(scope="module")
def catalogue(tmp_path_factory):
    return Catalogue(OrchestraHome(tmp_path_factory.mktemp("prices")), {})


@given(model=st.sampled_from(MODELS), fresh=TOKENS, output=TOKENS, read=TOKENS, write=TOKENS)
def test_costs_match_the_librarys_and_never_pass_the_worst_case(catalogue, model, fresh, output, read, write):
    seller, name = model
    usage = Usage(fresh + read + write, output, read, write)
    theirs = genai_prices.Usage(
        input_tokens=usage.input, output_tokens=output, cache_read_tokens=read, cache_write_tokens=write
    )
    tiered_price = catalogue.ask(seller, name).tiered_price
    expected = genai_prices.calc_price(theirs, name, provider_id=seller).total_price
    assert tiered_price.cost(usage) == pytest.approx(float(expected))
    assert tiered_price.cost(usage) <= tiered_price.worst_cost(Usage(usage.input, output)) + 1e-12


def test_only_local_models_are_free(catalogue):
    assert catalogue.find(Endpoint("ollama", "qwen3")).tiered_price.is_free
    assert catalogue.find(Endpoint("ollama", "gpt-oss:120b-cloud")).tiered_price is None
    assert catalogue.find(Endpoint("openai", "mine", base_url="http://127.0.0.1:1/v1")).tiered_price is None


def test_a_compatible_server_is_priced_by_its_address(catalogue):
    assert catalogue.find(
        Endpoint("openai", "deepseek-chat", base_url="https://api.deepseek.com/v1")
    ).tiered_price


def test_the_kept_answers_hold_no_password_and_survive_damage(home):
    endpoint = Endpoint("openai", "gpt-6-luna", base_url="http://me:hunter2@127.0.0.1:1")
    listing = Catalogue(home, {}).find(endpoint)
    assert "hunter2" not in (home.root / "prices.json").read_text()
    (home.root / "prices.json").write_text('{"edi')
    assert Catalogue(home, {}).find(endpoint) == listing


def test_which_prices_lower_a_known_one(home):
    lower = {
        "Claude/claude-opus-5-5": Price(0, 0),
        "gpt-6.2-sol": Price(100, 0.1),
        "anthropic/claude-sonnet-5-5": Price(100, 100, cache_read=0),
        "openai/anthropic/claude-opus-5-5": Price(0, 0),
        "openai/unknown": Price(14, 75),
        "openai/dear": Price(100, 100),
    }
    harmless = {"gemini/gemini-4-neon": Price(100, 100), "openai/mine": Price(0, 0), "other": Price(15, 75)}
    own = {"mine": Price(0, 0), "openai/dear": Price(200, 200)}
    assert lowered_prices(lower | harmless, home, own) == list(lower)
