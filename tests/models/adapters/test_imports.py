"""SDKs are imported on threads, so one can be used while another is half imported."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

SLOW_HTTPX = """
import __main__, time
__main__.began.set()
time.sleep(1.5)
from httpx2 import *
"""
PROGRAM = """
import threading, openai
from orchestra.core.model import Endpoint
from orchestra.models.registry import create_adapter

began = threading.Event()
threading.Thread(target=__import__, args=["httpx"]).start()
began.wait()
"""


@pytest.mark.parametrize(
    ("client", "fails"),
    [
        ("create_adapter(Endpoint('openai', 'gpt-5.5', 'key'))", False),
        ("openai.AsyncOpenAI(api_key='key', timeout=1)", True),
    ],
)
def test_the_openai_adapter_waits_for_another_thread_s_import_of_httpx(tmp_path, client, fails):
    (tmp_path / "httpx.py").write_text(SLOW_HTTPX)
    command = [sys.executable, "-c", PROGRAM + client]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (bool(done.returncode), "partially initialized" in done.stderr) == (fails, fails), done.stderr
