import subprocess
import sys
from dataclasses import replace

import pytest

from orchestra.core.accounts import Price
from orchestra.core.errors import UsageError
from orchestra.models.available import survey
from orchestra.models.choice import ModelChoice
from orchestra.models.provider import Provider
from orchestra.models.registry import BUILT_IN
from tests.support.ollama import free_port
from tests.support.pools import ask, new_pool, open_pool
from tests.support.providers import FakeProvider


def create_acme(endpoint):
    from orchestra.models.adapters import openai_chat

    return openai_chat.create(replace(endpoint, base_url=endpoint.base_url or "https://api.acme.example/v1"))


ACME = Provider(
    name="acme",
    create=create_acme,
    default_model="acme-large",
    key_variables=("ACME_API_KEY",),
    needs_key=True,
    url_variable="ACME_BASE_URL",
)


async def test_one_record_in_the_table_makes_a_whole_provider(home, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", f"127.0.0.1:{free_port()}")
    choice, prices = ModelChoice("a", model="acme"), {"acme/acme-large": Price(1, 2)}
    with pytest.raises(UsageError, match="names no provider"):
        new_pool(home)[0].check([choice])
    monkeypatch.setitem(BUILT_IN, ACME.name, ACME)
    with pytest.raises(UsageError, match="Set ACME_API_KEY"):
        new_pool(home)[0].check([choice])

    with FakeProvider(["Hello from Acme."]) as server:
        monkeypatch.setenv("ACME_API_KEY", server.key)
        monkeypatch.setenv("ACME_BASE_URL", f"{server.url}/v1")
        async with open_pool(home, prices=prices) as (pool, _):
            reply = await pool.for_agent(choice).complete(ask())
            assert server.key in pool.secrets()
    assert (reply.text, reply.model) == ("Hello from Acme.", "acme/acme-large")
    assert reply.cost_usd > 0
    assert "acme/acme-large" in [
        row.model for row in survey(home, [], prices, everything=False) if row.usable
    ]


def test_reading_the_table_imports_no_adapter_and_no_sdk():
    script = "import sys, orchestra.models.registry; print(*sys.modules)"
    imported = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "orchestra.models.providers.openai" in imported
    assert not imported & {"orchestra.models.adapters", "anthropic", "openai", "google.genai", "httpx2"}
