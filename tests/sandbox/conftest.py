import os
from contextlib import closing

import pytest

from orchestra_sandbox.backends.daemon import connect
from orchestra_sandbox.launch import KINDS
from tests.support.docker import base_image
from tests.support.sandboxes import start


@pytest.fixture(scope="module")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="module", params=KINDS)
async def shared_sandbox(request):
    async with await start(request.param) as sandbox:
        yield sandbox


@pytest.fixture
def daemon():
    base_image()
    with closing(connect()) as client:
        yield client


@pytest.fixture
def no_host_proxy(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
