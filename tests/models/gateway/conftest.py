from functools import partial

import pytest

from tests.support.gateways import served


@pytest.fixture
def serve(home, monkeypatch):
    monkeypatch.setenv("ORCHESTRA_RETRY_SECONDS", "0")
    return partial(served, home, monkeypatch)
